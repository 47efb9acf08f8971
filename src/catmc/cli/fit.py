"""`catmc fit`: a model file, for `predict`, `top` and `complete --model`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from catmc.cli import options
from catmc.cli.console import session
from catmc.cli.outputs import check_outputs
from catmc.cli.source import Source, reads_data
from catmc.errors import InputError
from catmc.prose import counted

if TYPE_CHECKING:
    from catmc.data.vocabulary import Vocabulary
    from catmc.estimators.base import BaseCompleter

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on this Dask cluster, whose workers see the same files."),
]
RowFeatures = Annotated[
    str | None, Option(metavar="FILE", help="A line for each row id: age, region and so on.")
]
ColumnFeatures = Annotated[
    str | None, Option(metavar="FILE", help="A line for each column id: year, genres.")
]


@reads_data
def fit(
    source: Source,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="The model file.")],
    method: options.Method = options.MethodName.auto,
    row_features: RowFeatures = None,
    column_features: ColumnFeatures = None,
    max_time: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="Stop then, and keep the model so far.")
    ] = None,
    max_rank: Annotated[
        int | None, Option(min=0, metavar="N", help="A limit on the rank, and so on memory.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Trade a little accuracy for speed.")] = False,
    rows: Annotated[
        bool,
        Option("--rows/--no-rows", help="Whether the model holds each row's id and cells."),
    ] = True,
    checkpoint: Annotated[
        bool,
        Option(help="Whether a long fit keeps MODEL.checkpoint, to resume from if it is killed."),
    ] = True,
    checkpoint_every: Annotated[
        float, Option(min=0, metavar="SECONDS", help="The time between checkpoints.")
    ] = 60,
    scheduler: Scheduler = None,
) -> None:
    """Fit a model and save it. Ctrl-C stops the fit early, and still saves it."""
    check_outputs([output], [source.file, source.schema, row_features, column_features])
    if output == "-":
        raise InputError("A model cannot go to standard output. Name a file with -o.")
    settings: dict[str, Any] = {"max_time": max_time}
    if method == "auto":
        settings |= {"quick": quick, "max_rank": max_rank}
    elif quick or row_features or column_features or scheduler or max_rank is not None:
        raise InputError(
            "--quick, --max-rank, --scheduler and features belong to the default method. "
            "Leave out --method."
        )
    device = Path(output).exists() and not Path(output).is_file()
    if method == "auto" and checkpoint and scheduler is None and not device:
        settings |= {"checkpoint": f"{output}.checkpoint", "checkpoint_every": checkpoint_every}
    features = {
        "row_features": partial(features_in, row_features, source),
        "column_features": partial(features_in, column_features, source),
    }
    with session(source.quiet) as tell:
        from catmc.cli.fit_summary import describe_fit

        if scheduler is None:
            model = _fit_here(source, method, settings, features, tell)
            model.save(output, rows=rows)
        else:
            from catmc.cluster.connection import connected

            ratings = source.partitions()
            with connected(scheduler) as cluster:
                model = source.fit(ratings, method, settings, **features)
                model.save(output, rows=rows)
                cells, workers = int(model.column_counts_.sum()), len(cluster.workers())
                tell(f"Fitted {counted(cells, 'cell')} on {counted(workers, 'worker')}.")
        held = "every row's id and cells (--no-rows leaves them out)" if rows else "no rows"
        tell(*describe_fit(model), f"Wrote {output}, which holds {held}.")


def _fit_here(
    source: Source,
    method: str,
    settings: dict[str, Any],
    features: dict[str, Any],
    tell: Callable[..., None],
) -> "BaseCompleter":
    from catmc.cli.summary import describe_file
    from catmc.methods.factors.memory import check_reading

    # Parquet says how many lines it has, so a job that is far too large need not be read.
    if source.long and (source.file.endswith(".parquet") or Path(source.file).is_dir()):
        check_reading(source.file, source.open().row_count)
    data = source.load()
    tell(*describe_file(data))
    sides = zip(features, (data.observations.rows, data.observations.columns), strict=True)
    frames = {side: frame for side, ids in sides if (frame := features[side](ids)) is not None}
    fittable = data.fittable
    del data  # a large file's bytes need not stay in memory during the fit
    if "checkpoint" in settings and Path(settings["checkpoint"]).is_file():
        tell(f"Found {settings['checkpoint']}, from a fit that did not finish.")
    return source.fit(fittable, method, settings, **frames)


def features_in(path: str | None, source: Source, ids: "Vocabulary") -> Any:
    """Return a file's frame of features for these ids, or None for no file."""
    from catmc.files import ReadOptions, open_document
    from catmc.files.long import read_features

    if path is None:
        return None
    return read_features(open_document(path, ReadOptions(encoding=source.encoding)), ids)
