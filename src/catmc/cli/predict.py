"""`catmc predict`: chosen cells, from a saved model."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from catmc.cli import options
from catmc.cli.console import counted, session
from catmc.cli.fit import Scheduler
from catmc.cli.source import check_outputs, split_names
from catmc.errors import InputError

if TYPE_CHECKING:
    from catmc.completers.predictor import Predictor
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
    header: options.Header = None,
    encoding: options.Encoding = None,
    scheduler: Scheduler = None,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Predict chosen cells, with the probability of every category."""
    check_outputs([output], [model, cells])
    with session(quiet) as tell, ExitStack() as stack:
        from catmc.completers.recipes import load
        from catmc.files import ReadOptions, open_document, writing
        from catmc.files.partitions import PartitionedDocument, save_tables

        completer: Predictor
        if scheduler is None:
            completer = load(model, n_jobs=threads)
            document = open_document(cells, ReadOptions(header, encoding))
            blocks = _blocks(completer, document, _positions(completer, document, long), rule)
        else:
            from catmc.cli.cluster import connected, open_model

            completer, whole = open_model(model), PartitionedDocument.open(cells)
            asked = Path(model).resolve(), tuple(_positions(completer, whole, long)), rule
            cluster = stack.enter_context(connected(scheduler))
            blocks = chain.from_iterable(cluster.stream(_part, whole.parts(), *asked))
        with writing(output) as path:
            count, remarks = save_tables(_tables(completer, blocks), path)
        tell(f"Predicted {counted(count, 'cell')}.", *remarks)


def _positions(completer: "Predictor", document: "Document", long: str | None) -> list[int]:
    fitted = completer.observations_
    names = [fitted.rows.name or "row", fitted.columns.name or "column"]
    if long is not None:  # the same --long as for `fit` will do
        form = "ROW,COLUMN,VALUE" if long.count(",") == 2 else "ROW,COLUMN"
        return [document.position(name) for name in split_names(long, form)[:2]]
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


def _tables(completer: "Predictor", blocks: Iterator[Block]) -> Iterator[Any]:
    """The blocks' tables, with the same columns throughout, and then one warning for them all."""
    import pyarrow as pa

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
    if rows or columns:
        warnings.warn(
            f"{len(rows):,} row ids and {len(columns):,} column ids were not seen in fitting; "
            "their cells are predicted from the prior.",
            stacklevel=2,
        )


def _part(document: "Document", model: Path, positions: Sequence[int], rule: Any) -> list[Block]:
    """A worker's task."""
    from catmc.cli.cluster import open_model

    return list(_blocks(open_model(model), document, positions, rule))


def _blocks(
    completer: "Predictor", document: "Document", positions: Sequence[int], rule: Any
) -> Iterator[Block]:
    """The predictions for the document's lines, in order."""
    import numpy as np

    from catmc.data.scale import worth_of
    from catmc.files import listings
    from catmc.files.long import read_ids
    from catmc.kernels.pool import open_pool
    from catmc.model import rules

    fitted, model = completer.observations_, completer.model_
    (row_ids, rows), (column_ids, columns) = (
        read_ids(document, document.names[position], column, like)
        for position, column, like in zip(
            positions, document.columns(positions), (fitted.rows, fitted.columns), strict=True
        )
    )
    own_rows = fitted.rows.positions(row_ids.ids, "row")
    own_columns = completer._fit.columns.locate(column_ids.ids)
    unseen = row_ids.ids[own_rows < 0].tolist(), column_ids.ids[own_columns < 0].tolist()
    row_names, column_names = (
        listings.take(ids.ids, np.arange(len(ids))) for ids in (row_ids, column_ids)
    )
    labels = [scale.labels for scale in fitted.scales]
    width, numeric = max(map(len, labels)), all(s.numbers is not None for s in fitted.scales)
    worth = worth_of(fitted.scales, width)

    step = max(1, _BLOCK // width if len(labels) == 1 else len(rows))
    for first in range(0, max(len(rows), 1), step):
        here, there = rows[first : first + step], columns[first : first + step]
        with open_pool(completer.n_jobs) as pool:
            chances = model.probabilities(own_rows[here], own_columns[there], pool)[:, :width]
        scales = model.layout.scales_of(own_columns[there])
        categories = rules.decide(chances, str(rule), model.layout.ordered[scales])  # type: ignore[arg-type]
        places = {
            fitted.rows.name or "row": row_names.take(here),
            fitted.columns.name or "column": column_names.take(there),
        }
        table = listings.chances(places, "prediction", labels, scales, categories, chances)
        if numeric:
            expected = np.einsum("ck,ck->c", chances, worth[scales]).round(6)
            table = table.add_column(4, "expected", [expected])
        yield table, *(([], []) if first else unseen)
