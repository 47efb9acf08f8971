"""`catmc predict`: chosen cells, from a saved model."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from catmc.cli import options
from catmc.cli.console import session
from catmc.cli.fit import Scheduler
from catmc.cli.outputs import check_outputs
from catmc.cli.source import split_names
from catmc.errors import InputError
from catmc.prose import counted

if TYPE_CHECKING:
    from catmc.data.vocabulary import Vocabulary
    from catmc.estimators.base import BaseCompleter
    from catmc.files import Document

# An Arrow table of predictions, and the ids of rows and of columns that the fit did not see.
Block = tuple[Any, list[Any], list[Any]]
_BLOCK = 1 << 21  # probabilities held at a time


def predict(
    model: options.ModelFile,
    cells: Annotated[
        str, Argument(metavar="CELLS", help="A file with a row id and a column id on each line.")
    ],
    output: options.Output = "-",
    rule: options.Rule = options.RuleName.mode,
    long: Annotated[
        str | None,
        Option(
            metavar="ROW,COLUMN",
            help="Where the ids are. By default, under the fitted names, or first and second.",
        ),
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="When each cell is rated, if the fit had times.")
    ] = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    scheduler: Scheduler = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Predict chosen cells, with the probability of every category."""
    check_outputs([output], [model, cells])
    with session(quiet) as tell, ExitStack() as stack:
        from catmc.estimators.recipes import load
        from catmc.files import ReadOptions, open_document, writing
        from catmc.files.partitions import PartitionedDocument, save_tables
        from catmc.files.saving import check_format

        check_format(output)
        if time is not None and scheduler is not None:
            raise InputError("A cluster cannot use times. Leave out --time or --scheduler.")
        if scheduler is None:
            completer = load(model, n_jobs=threads)
            document = open_document(cells, ReadOptions(header, encoding))
            fitted, positions = completer.observations_, _positions(completer, document, long)
            ids = _ids(document, positions, fitted.rows, fitted.columns)
            blocks = _blocks(completer, ids, rule, _times(document, time))
        else:
            from catmc.cluster.connection import connected

            completer, whole = load(model, rows=[]), PartitionedDocument.open(cells)
            asked = Path(model).resolve(), tuple(_positions(completer, whole, long)), rule
            cluster = stack.enter_context(connected(scheduler))
            blocks = chain.from_iterable(cluster.stream(_part, whole.parts(), *asked))
        with writing(output) as path:
            count, remarks = save_tables(_tables(completer, blocks), path)
        tell(f"Predicted {counted(count, 'cell')}.", *remarks)


def _positions(completer: "BaseCompleter", document: "Document", long: str | None) -> list[int]:
    fitted = completer.observations_
    names = [fitted.rows.name or "row", fitted.columns.name or "column"]
    if long is not None:  # the same --long as for `fit` will do
        return [document.position(name) for name in split_names(long)[:2]]
    if set(names) <= set(document.names):
        return [document.names.index(name) for name in names]
    if completer.schema_ is not None and len(set(fitted.columns.ids) & set(document.names)) > 1:
        raise InputError(
            f"{document.name} is a table of answers, not a list of cells. To fill it, run "
            "`catmc complete FILE --model MODEL`."
        )
    if len(document.names) < 2:
        raise InputError(f"{document.name} has one column. Give a row id and a column id a line.")
    return [0, 1]


def _tables(completer: "BaseCompleter", blocks: Iterator[Block]) -> Iterator[Any]:
    """The blocks' tables, with the same columns throughout, and then one warning for them all."""
    import pyarrow as pa

    from catmc.estimators.cells import warn_unseen

    rows, columns, held = set(), set(), []
    for table, unseen_rows, unseen_columns in blocks:
        rows.update(unseen_rows)
        columns.update(unseen_columns)
        if len(completer.observations_.scales) > 1:  # its columns depend on the labels in use
            held.append(table)
        else:
            yield table
    if held:
        yield pa.concat_tables(held, promote_options="default")
    warn_unseen(list(rows), list(columns), stacklevel=2)


def _part(document: "Document", model: Path, positions: Sequence[int], rule: Any) -> list[Block]:
    """A worker's task."""
    from catmc.estimators.recipes import load
    from catmc.estimators.saving import saved_row_ids

    columns = load(model, rows=[]).observations_.columns
    ids = _ids(document, positions, saved_row_ids(model), columns)
    return list(_blocks(load(model, n_jobs=1, rows=ids[0][0].ids), ids, rule))


def _ids(document: "Document", positions: Sequence[int], *fitted: "Vocabulary") -> list[Any]:
    """Read the document's row and column ids, typed as the fitted ones are."""
    from catmc.files.long import read_ids

    sides = zip(positions, document.columns(positions), fitted, strict=True)
    return [read_ids(document, document.names[at], column, like) for at, column, like in sides]


def _times(document: "Document", name: str | None) -> Any:
    from catmc.schema.long import read_times

    if name is None:
        return None
    return read_times(name, document.columns([document.position(name)])[0])


def _blocks(
    completer: "BaseCompleter", ids: list[Any], rule: Any, times: Any = None
) -> Iterator[Block]:
    """Predict the lines that have these ids, in order."""
    import numpy as np

    from catmc.files import listings

    fitted, ((row_ids, rows), (column_ids, columns)) = completer.observations_, ids
    own_rows, own_columns = completer.locate(row_ids.ids, column_ids.ids)
    unseen = row_ids.ids[own_rows < 0].tolist(), column_ids.ids[own_columns < 0].tolist()
    row_names, column_names = (listings.take(side.ids, np.arange(len(side))) for side, _ in ids)
    labels = [scale.labels for scale in fitted.scales]

    step = max(1, _BLOCK // len(labels[0]) if len(labels) == 1 else len(rows))
    for first in range(0, max(len(rows), 1), step):
        here, there = rows[first : first + step], columns[first : first + step]
        when = None if times is None else times[first : first + step]
        found = completer.predictions_at(own_rows[here], own_columns[there], time=when)
        places = {
            fitted.rows.name or "row": row_names.take(here),
            fitted.columns.name or "column": column_names.take(there),
        }
        decided = found.scales, found.codes(rule), found.probabilities
        table = listings.with_probabilities(places, "prediction", labels, *decided)
        if all(scale.numbers is not None for scale in fitted.scales):
            table = table.add_column(4, "expected", [found.expected().round(6)])
        yield table, *(([], []) if first else unseen)
