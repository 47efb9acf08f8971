"""Fit without some cells, predict them, and score the predictions."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from catmc.errors import InputError
from catmc.estimators.base import BaseCompleter
from catmc.estimators.recipes import make_completer
from catmc.evaluation import scoring, splits
from catmc.evaluation.report import Evaluation
from catmc.evaluation.results import CategoryScores, ColumnScores
from catmc.evaluation.scoring import Calibration, Measures
from catmc.evaluation.splits import Split, observations_of
from catmc.methods import scores
from catmc.methods.frequencies import FrequencyModel
from catmc.options import RandomState, seed_of, share
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Progress
from catmc.runtime.pool import even_edges, open_pool
from catmc.schema.observations import Observations

_BLOCK = 1 << 18  # probabilities held at a time


def evaluate(
    data: Any,
    test: Any = None,
    *,
    holdout: float | None = None,
    folds: int | None = None,
    split: str = "auto",
    method: str | BaseCompleter = "auto",
    level: float = 0.9,
    schema: Any = None,
    missing: Sequence[Any] = (),
    numbers: bool | None = None,
    groups: Any = None,
    time: Any = None,
    weights: Any = None,
    row_features: Any = None,
    column_features: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """How well the holes of a table, a sparse matrix or `Observations` can be filled.

    Give at most one of `test`, `holdout` (a share of the cells) and `folds`. The default is five
    folds up to 50,000 cells, and a holdout of a fifth above that. `test` is `Observations` of
    further cells, the same table with holes known, or a table of other rows.

    `method` is "auto", "convex", or a completer whose options are used; it is not changed.
    Features are as for `Completer.fit`.
    """
    level = share("level", level, 0.9)
    if isinstance(method, str):
        method = make_completer(method, random_state=random_state, n_jobs=n_jobs)
    settings = {"numbers": numbers, "groups": groups, "time": time, "weights": weights}
    source = method.read(data, schema, missing, **settings)
    # Not the completer's own stream, which would hold out related cells.
    protocol = splits.choose(
        source, test, holdout, folds, split, np.random.default_rng([seed_of(random_state), 1])
    )

    fit = partial(_fit, method, row_features=row_features, column_features=column_features)

    parts = []
    for number, part in enumerate(protocol.splits):

        def report(stage: str, done: float, number: int = number) -> None:
            if progress is not None:
                progress(stage, (number + done) / protocol.count)

        if part.new_rows is not None and row_features is not None:
            raise InputError(
                "row_features do not cover a table of other rows. Use holdout or folds."
            )
        completer = fit(part.train, progress=report)
        parts += _score(completer, part, level)
    cells, ours, baseline = (_joined(column) for column in zip(*parts, strict=True))
    rows, everyone = cells["row"], np.zeros(len(cells["row"]), np.int8)
    observations = observations_of(source)
    return Evaluation(
        protocol.description,
        protocol.notes,
        level,
        scoring.summarise(ours, everyone, 1, rows)[0],
        scoring.summarise(baseline, everyone, 1, rows)[0],
        Calibration.measure(cells["confidence"], ours["accuracy"]),
        _by_column(observations, cells["column"], ours, baseline),
        _by_category(observations, cells, ours, baseline),
        source,
        method.METHOD,
        completer if part.train is source else partial(fit, source),
    )


def _fit(method: BaseCompleter, data: splits.Data, **options: Any) -> BaseCompleter:
    fitted = copy.copy(method).fit(data, **options)
    if fitted.report_.status == "interrupted":
        raise KeyboardInterrupt
    return fitted


def _score(
    completer: BaseCompleter, split: Split, level: float
) -> list[tuple[Measures, Measures, Measures]]:
    """For each block of test cells: where they are, the model's losses and the baseline's."""
    train = observations_of(split.train)
    layout, category_numbers = train.cells.layout, scoring.ordered_values(train.scales)
    frequencies, completer = FrequencyModel.fit(train.cells), completer.calibrate()
    places = splits.fitted_positions(split, completer.observations_)
    if split.new_rows is not None:
        completer = completer.for_table(split.new_rows)

    def block(start: int, stop: int) -> tuple[Measures, Measures, Measures]:
        rows, columns, truth = (values[start:stop] for values in split[1:4])
        found = completer.predictions_at(places[0][start:stop], places[1][start:stop])
        columns, inside = np.maximum(columns, -1), found.in_set(level)
        values = category_numbers[layout.scales_of(columns)]
        ours = scoring.measure(found.probabilities, truth, values)
        baseline = scoring.measure(frequencies.probabilities(columns), truth, values)
        ours["coverage"] = scores.of_truth(inside, truth)
        ours["set_size"] = inside.sum(axis=1, dtype=np.int16)
        ours["gain"] = baseline["log_loss"] - ours["log_loss"]
        confidence = found.probabilities.max(axis=1)
        return (
            {"row": rows, "column": columns, "truth": truth, "confidence": confidence},
            ours,
            baseline,
        )

    with open_pool(completer.n_jobs) as pool:
        return pool.blocks(block, even_edges(len(split.rows), _BLOCK // layout.width))


def _joined(parts: Sequence[Measures]) -> Measures:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _by_column(
    observations: Observations, columns: Array, ours: Measures, baseline: Measures
) -> tuple[ColumnScores, ...]:
    count, layout = observations.shape[1], observations.cells.layout
    shown = np.add.reduceat(observations.cells.category_counts() > 0, layout.starts[:-1], dtype=int)
    groups = np.where(columns < 0, count, columns)
    both = (scoring.summarise(m, groups, count + 1, None)[:count] for m in (ours, baseline))
    return tuple(map(ColumnScores, observations.columns.ids.tolist(), *both, (shown == 1).tolist()))


def _by_category(
    observations: Observations, cells: Measures, ours: Measures, baseline: Measures
) -> tuple[CategoryScores, ...]:
    scales = observations.scales
    starts = np.cumsum([0, *map(len, scales)])
    groups = starts[observations.cells.layout.scales_of(cells["column"])] + cells["truth"]
    both = (scoring.summarise(m, groups, starts[-1], cells["row"]) for m in (ours, baseline))
    names = [(number, label) for number, scale in enumerate(scales) for label in scale.labels]
    found = (CategoryScores(*name, *pair) for name, *pair in zip(names, *both, strict=True))
    return tuple(category for category in found if category.model.cells)
