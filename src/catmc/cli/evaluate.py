"""`catmc evaluate`: how well hidden cells are predicted."""

import json
import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from catmc.cli import options
from catmc.cli.console import printable, progress_bar, session
from catmc.cli.fit import ColumnFeatures, RowFeatures, features_in
from catmc.cli.outputs import check_outputs
from catmc.cli.source import Data, Source, reads_data
from catmc.cli.top import Liked, as_label
from catmc.errors import InputError

Json = Annotated[bool, Option("--json", help="Print every figure as JSON.")]


class SplitName(StrEnum):
    auto = "auto"
    random = "random"
    time = "time"


@reads_data
def evaluate(
    source: Source,
    test: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Score these cells: lines of row, column and value, or a table like FILE.",
        ),
    ] = None,
    holdout: Annotated[
        float | None, Option(metavar="SHARE", help="Hide this share of the cells, such as 0.2.")
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="K", help="Hide every cell once, in K fits.")
    ] = None,
    split: Annotated[
        SplitName,
        Option(help="Hide cells like a table's own holes, random cells, or the latest by --time."),
    ] = SplitName.auto,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="Also score each row's list of N columns.")
    ] = None,
    liked: Liked = None,
    row_features: RowFeatures = None,
    column_features: ColumnFeatures = None,
    method: options.Method = options.MethodName.auto,
    level: Annotated[float, Option(metavar="SHARE", help="Of the prediction sets.")] = 0.9,
    as_json: Json = False,
    report: Annotated[
        str | None, Option(metavar="HTML", help="Also write a self-contained page with plots.")
    ] = None,
) -> None:
    """Score the fills on hidden cells, beside a baseline.

    By default: five folds up to 50,000 known cells, and a holdout of 20% above that.
    """
    check_outputs([report], [source.file, source.schema, test, row_features, column_features])
    if report == "-" or test == source.file == "-":
        raise InputError("- can stand for only one input here, and not for the report.")
    with session(source.quiet) as tell:
        from catmc import evaluation
        from catmc.cli.summary import describe_file
        from catmc.files.long import LongData
        from catmc.files.pages import check_report_extra
        from catmc.methods.ranking.clicks import refusal

        if report is not None:
            check_report_extra()
        data = source.load()
        tell(*describe_file(data))
        if (
            report is not None
            and isinstance(data.content, LongData)
            and data.observations.is_clicks
        ):
            raise refusal("--report")
        cells = None if test is None else _read_test(replace(source, file=test), data)
        with progress_bar(source.quiet) as progress:
            result = evaluation.evaluate(
                data.fittable,
                cells,
                holdout=holdout,
                folds=folds,
                split=split.value,
                top=top,
                liked=as_label(liked, data.observations),
                row_features=features_in(row_features, source, data.observations.rows),
                column_features=features_in(column_features, source, data.observations.columns),
                method=str(method),
                level=level,
                random_state=source.seed,
                n_jobs=source.threads,
                progress=progress,
            )
        if report is not None:
            result.report(report, title=f"How well can {Path(data.document.name).name} be filled?")
            tell(f"Wrote {report}.")
        show(result.to_dict() if as_json else str(result))


def show(result: str | dict[str, Any]) -> None:
    """Print a result. Letters that the terminal lacks become escapes, and are no error."""
    text = printable(result) if isinstance(result, str) else json.dumps(result, indent=2)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _read_test(source: Source, data: Data) -> Any:
    """The test file, read as the data's file was."""
    from catmc.files.long import read_listed_cells
    from catmc.schema import EncodedTable

    if not isinstance(data.content, EncodedTable):
        return source.load().observations
    document, columns = source.open(), data.observations.columns.ids.tolist()
    if len(document.names) == 3 and not set(columns) <= set(document.names):
        return read_listed_cells(document, data.content, source.duplicates.value)
    return document.frame()
