"""`catmc predict`: chosen cells, from a saved model."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from catmc.cli import options
from catmc.cli.console import counted, session
from catmc.cli.source import check_outputs, split_names
from catmc.errors import InputError

if TYPE_CHECKING:
    from catmc.completers.base import BaseCompleter
    from catmc.files import Document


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
    threads: options.Threads = None,
    quiet: options.Quiet = False,
) -> None:
    """Predict chosen cells, with the probability of every category."""
    check_outputs([output], [model, cells])
    with session(quiet) as tell:
        from catmc.completers.recipes import load
        from catmc.files import ReadOptions, open_document, save_table, writing

        completer = load(model, n_jobs=threads)
        document = open_document(cells, ReadOptions(header, encoding))
        table = predictions(completer, document, _positions(completer, document, long), rule)
        with writing(output) as path:
            remarks = save_table(table, path)
        tell(f"Predicted {counted(table.num_rows, 'cell')}.", *remarks)


def _positions(completer: "BaseCompleter", document: "Document", long: str | None) -> list[int]:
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


def predictions(
    completer: "BaseCompleter", document: "Document", positions: list[int], rule: Any
) -> Any:
    """An Arrow table with a line for each of the document's."""
    import numpy as np

    from catmc.files import listings
    from catmc.files.long import read_ids
    from catmc.model import rules

    fitted = completer.observations_
    (row_ids, rows), (column_ids, columns) = (
        read_ids(document, document.names[position], column, like)
        for position, column, like in zip(
            positions, document.columns(positions), (fitted.rows, fitted.columns), strict=True
        )
    )
    chances = completer.predict_proba(row_ids.ids[rows], column_ids.ids[columns])
    layout = fitted.cells.layout
    scales = layout.scales_of(fitted.columns.positions(column_ids.ids))[columns]
    categories = rules.decide(chances, str(rule), layout.ordered[scales])  # type: ignore[arg-type]
    places = {
        fitted.rows.name or "row": listings.take(row_ids.ids, rows),
        fitted.columns.name or "column": listings.take(column_ids.ids, columns),
    }
    labels = [scale.labels for scale in fitted.scales]
    table = listings.chances(places, "prediction", labels, scales, categories, chances)
    if any(scale.numbers is None for scale in fitted.scales):
        return table
    worth = np.zeros((len(labels), chances.shape[1]))
    for line, own in zip(worth, labels, strict=True):
        line[: len(own)] = own
    expected = np.einsum("ck,ck->c", chances, worth[scales]).round(6)
    return table.add_column(4, "expected", [expected])
