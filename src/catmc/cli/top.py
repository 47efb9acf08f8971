"""`catmc top`: each row's best unobserved columns, from a saved model."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from catmc.cli import options
from catmc.cli.console import counted, session
from catmc.cli.fit import Scheduler
from catmc.cli.outputs import check_outputs
from catmc.errors import InputError

if TYPE_CHECKING:
    from catmc.data.vocabulary import Vocabulary

_TASK_CELLS = 1 << 29  # rows times columns that a worker ranks in one task, in a few seconds


def top(
    model: options.ModelFile,
    count: Annotated[int, Option("-n", min=1, metavar="N", help="Columns for each row.")] = 10,
    output: options.Output = "-",
    rows: Annotated[
        str | None, Option(metavar="FILE", help="Only these rows: a file with an id on each line.")
    ] = None,
    candidates: Annotated[
        str | None, Option(metavar="FILE", help="Choose among these columns: an id on each line.")
    ] = None,
    min_count: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Columns with fewer cells rank last. By default, 20."),
    ] = None,
    scheduler: Scheduler = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """List each row's best unobserved columns, by expected value."""
    check_outputs([output], [model, rows, candidates])
    with session(quiet) as tell, ExitStack() as stack:
        from catmc.data.vocabulary import as_ids
        from catmc.estimators.recipes import load
        from catmc.estimators.saving import saved_row_ids
        from catmc.files import writing
        from catmc.files.partitions import save_tables

        completer = load(model, n_jobs=threads, rows=None if scheduler is None else [])
        fitted = completer.observations_
        known = fitted.rows if scheduler is None else saved_row_ids(model)
        if not len(known) and rows is None:
            raise InputError(f"{model} was saved without its rows. Fit it again with --rows.")
        wanted, among = _listed_ids(rows, known), _listed_ids(candidates, fitted.columns)
        if scheduler is None:
            tables: Any = [completer.top(count, wanted, among, min_count)]
        else:
            from catmc.cluster.connection import connected

            cluster = stack.enter_context(connected(scheduler))
            ids = known.ids.tolist() if wanted is None else list(dict.fromkeys(wanted.tolist()))
            step = max(1, _TASK_CELLS // max(len(fitted.columns), 256 * count))
            parts = [as_ids(ids[first : first + step]) for first in range(0, len(ids), step)]
            asked = cluster.send((Path(model).resolve(), count, among, min_count))
            tables = cluster.stream(_some_rows, parts, asked)
        with writing(output) as path:
            lines, remarks = save_tables(tables, path)
        tell(f"Listed {counted(lines, 'cell')}.", *remarks)


def _some_rows(ids: Any, asked: tuple[Path, int, Any, int | None]) -> Any:
    """A worker's task."""
    from catmc.estimators.recipes import load

    path, count, among, min_count = asked
    return load(path, n_jobs=1, rows=ids).top(count, ids, among, min_count)


def _listed_ids(path: str | None, known: "Vocabulary") -> Any:
    """The first column of a file. Its first line is a header unless that is a known id."""
    from catmc.files import ReadOptions, open_document
    from catmc.files.long import read_ids

    if path is None:
        return None
    document = open_document(path, ReadOptions(header=False))
    column = document.columns([0])[0]
    first = str(column.values[column.codes[0]]).strip()
    if not (document.named or first.isdecimal() or first in set(known.ids.tolist())):
        document = open_document(path, ReadOptions(header=True))
        column = document.columns([0])[0]
    ids, positions = read_ids(document, "id", column, known)
    return ids.ids[positions]
