"""`catmc top`: each row's best unobserved columns, from a saved model."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from catmc.cli import options
from catmc.cli.console import counted, session
from catmc.cli.source import check_outputs
from catmc.errors import InputError

if TYPE_CHECKING:
    from catmc.data.vocabulary import Vocabulary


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
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """List each row's best unobserved columns, by expected value."""
    check_outputs([output], [model, rows, candidates])
    with session(quiet) as tell:
        from catmc.completers.recipes import load
        from catmc.files import save_table, writing

        completer = load(model, n_jobs=threads)
        fitted = completer.observations_
        if not len(fitted.rows) and rows is None:
            raise InputError(f"{model} was saved without its rows. Fit it again with --rows.")
        wanted = _listed_ids(rows, fitted.rows), _listed_ids(candidates, fitted.columns)
        table = completer.top(count, *wanted, min_count=min_count)
        with writing(output) as path:
            remarks = save_table(table, path)
        tell(f"Listed {counted(table.num_rows, 'cell')}.", *remarks)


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
