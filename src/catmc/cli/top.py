"""`catmc top`: each row's best unobserved columns, from a saved model."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from catmc.cli import options
from catmc.cli.console import session
from catmc.cli.fit import Scheduler
from catmc.cli.outputs import check_outputs
from catmc.errors import InputError
from catmc.prose import counted

if TYPE_CHECKING:
    from catmc.data.vocabulary import Vocabulary
    from catmc.estimators.lists import Request
    from catmc.schema.observations import Observations

_TASK_CELLS = 1 << 29  # rows times columns that a worker ranks in one task, in a few seconds

Candidates = Annotated[
    str | None, Option(metavar="FILE", help="Choose among these columns: an id on each line.")
]
Liked = Annotated[
    str | None,
    Option(
        metavar="VALUE",
        help="The lowest liked value. By default, the top quarter of the scale is liked.",
    ),
]


class Order(StrEnum):
    relevance = "relevance"
    expected = "expected"


def top(
    model: options.ModelFile,
    count: Annotated[int, Option("-n", min=1, metavar="N", help="Columns for each row.")] = 10,
    output: options.Output = "-",
    rows: Annotated[
        str | None, Option(metavar="FILE", help="Only these rows: a file with an id on each line.")
    ] = None,
    candidates: Candidates = None,
    exclude: Annotated[
        str | None,
        Option(metavar="FILE", help="Never list these cells: a row id and a column id a line."),
    ] = None,
    by: Annotated[
        Order, Option(help="The chance that the row picks and likes a column, or expected value.")
    ] = Order.relevance,
    liked: Liked = None,
    min_count: Annotated[
        int | None,
        Option(
            min=0, metavar="N", help="Columns with fewer cells rank last. With --by expected, 20."
        ),
    ] = None,
    scheduler: Scheduler = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """List each row's best unobserved columns."""
    check_outputs([output], [model, rows, candidates, exclude])
    with session(quiet) as tell, ExitStack() as stack:
        from catmc.data.vocabulary import as_ids
        from catmc.estimators.lists import prepare
        from catmc.estimators.recipes import load
        from catmc.estimators.saving import saved_row_ids
        from catmc.files import open_document, writing
        from catmc.files.long import read_cells
        from catmc.files.partitions import save_tables
        from catmc.files.saving import check_format

        check_format(output)
        completer = load(model, n_jobs=threads, rows=None if scheduler is None else [])
        fitted = completer.observations_
        known = fitted.rows if scheduler is None else saved_row_ids(model)
        if not len(known) and rows is None:
            raise InputError(f"{model} was saved without its rows. Fit it again with --rows.")
        wanted, among = listed_ids(rows, known), listed_ids(candidates, fitted.columns)
        settings: dict[str, Any] = {"by": by.value, "liked": as_label(liked, fitted)}
        if exclude is not None:
            settings["exclude"] = read_cells(open_document(exclude), known, fitted.columns)
        if scheduler is None:
            tables: Any = [completer.top(count, wanted, among, min_count, **settings)]
        else:
            from catmc.cluster.connection import connected

            cluster = stack.enter_context(connected(scheduler))
            ids = known.ids.tolist() if wanted is None else list(dict.fromkeys(wanted.tolist()))
            step = max(1, _TASK_CELLS // max(len(fitted.columns), 256 * count))
            parts = [as_ids(ids[first : first + step]) for first in range(0, len(ids), step)]
            request = prepare(completer, count, among, min_count, **settings)
            asked = cluster.send((Path(model).resolve(), request))
            tables = cluster.stream(_some_rows, parts, asked)
        with writing(output) as path:
            lines, remarks = save_tables(tables, path)
        tell(f"Listed {counted(lines, 'cell')}.", *remarks)


def as_label(text: str | None, fitted: "Observations") -> Any:
    """Return an option's text as the label that it spells, or else as a number if it is one."""
    from catmc.schema import words

    labels = {str(label): label for scale in fitted.scales for label in scale.labels}
    number = words.number(text)
    return labels.get(str(text), text if number is None else number) if text else None


def _some_rows(ids: Any, asked: tuple[Path, "Request"]) -> Any:
    """A worker's task."""
    from catmc.estimators.lists import answer
    from catmc.estimators.recipes import load

    return answer(load(asked[0], n_jobs=1, rows=ids), asked[1], ids)


def listed_ids(path: str | None, known: "Vocabulary") -> Any:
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
