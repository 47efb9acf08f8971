"""`catmc fit`: a model file, for `predict`, `top` and `complete --model`."""

from typing import Annotated, Any

from typer import Option

from catmc.cli import options
from catmc.cli.console import session
from catmc.cli.source import Source, check_outputs, reads_data
from catmc.errors import InputError


@reads_data
def fit(
    source: Source,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="The model file.")],
    method: options.Method = options.MethodName.auto,
    row_features: Annotated[
        str | None, Option(metavar="FILE", help="A line for each row id: age, region and so on.")
    ] = None,
    column_features: Annotated[
        str | None, Option(metavar="FILE", help="A line for each column id: year, genres.")
    ] = None,
    max_time: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Stop then, and keep the model so far.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Trade a little accuracy for speed.")] = False,
    rows: Annotated[
        bool,
        Option("--rows/--no-rows", help="Whether the model holds each row's id and cells."),
    ] = True,
) -> None:
    """Fit a model and save it. Ctrl-C stops the fit early, and still saves it."""
    check_outputs([output], [source.file, source.schema, row_features, column_features])
    if output == "-":
        raise InputError("A model cannot go to standard output. Name a file with -o.")
    if method == "convex" and (quick or row_features or column_features):
        raise InputError("--quick and features belong to the default method. Leave out --method.")
    with session(source.quiet) as tell:
        from catmc.cli.summary import describe_file, describe_fit
        from catmc.files import ReadOptions, open_document
        from catmc.files.long import read_features

        data = source.load()
        tell(*describe_file(data))
        sides = {
            "row_features": (row_features, data.observations.rows),
            "column_features": (column_features, data.observations.columns),
        }
        features = {
            side: read_features(open_document(path, ReadOptions(encoding=source.encoding)), ids)
            for side, (path, ids) in sides.items()
            if path is not None
        }
        settings: dict[str, Any] = {"max_time": max_time} | ({"quick": True} if quick else {})
        fittable = data.fittable
        del data  # a large file's bytes need not stay in memory during the fit
        model = source.fit(fittable, method, settings, **features)
        model.save(output, rows=rows)
        held = "every row's id and cells (--no-rows leaves them out)" if rows else "no rows"
        tell(*describe_fit(model), f"Wrote {output}, which holds {held}.")
