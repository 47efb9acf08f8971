"""Fit without some cells, predict them, and score the predictions."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from catmc.errors import InputError
from catmc.estimators.base import BaseCompleter
from catmc.estimators.lists import liked_categories
from catmc.estimators.recipes import make_completer
from catmc.evaluation import by_time, lists, scoring, splits
from catmc.evaluation import numbers as numeric
from catmc.evaluation.report import Evaluation
from catmc.evaluation.results import CategoryScores, ColumnScores
from catmc.evaluation.scoring import Calibration, Measures, Scores
from catmc.evaluation.splits import Split, observations_of
from catmc.methods import scores
from catmc.methods.frequencies import FrequencyModel
from catmc.methods.ranking.clicks import refusal
from catmc.options import RandomState, seed_of, share, whole_number
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Progress
from catmc.runtime.pool import even_edges, open_pool
from catmc.schema.observations import Observations, as_observations

_BLOCK = 1 << 18  # probabilities held at a time


def evaluate(
    data: Any,
    test: Any = None,
    *,
    holdout: float | None = None,
    folds: int | None = None,
    split: str = "auto",
    top: int | None = None,
    liked: Any = None,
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
    """Measure how well hidden cells are predicted, beside a baseline.

    Parameters
    ----------
    data : table, sparse matrix or Observations
    test : optional
        `Observations` of further cells, the same table with holes known, or a table of other rows.
    holdout, folds : optional
        A share of the cells to hide, or a number of folds; give at most one of these and `test`.
        The default is five fits up to 50,000 cells, and one above that.
    split : {"auto", "random", "time"}
        Hide cells like a table's own holes, random cells, or the latest cells of long data.
    top : int, optional
        For long data: also score each row's list of this length. Clicks have only these scores,
        for lists of 10 by default.
    liked : label, optional
        As for `Completer.top`. A list's hits are the test cells that their rows liked.
    method : {"auto", "convex"} or completer
        A completer only lends its options, and is not changed.
    level : float
        Of the prediction sets.
    schema, missing, numbers, groups, time, weights, row_features, column_features, progress
        As for `Completer.fit`.
    random_state, n_jobs
        As for `Completer`.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import catmc
    >>> result = catmc.evaluate(catmc.datasets.house_votes().select([0, 4]), holdout=0.2)
    >>> result.overall.log_loss < result.baseline.log_loss
    True
    """
    level = share("level", level, 0.9)
    if isinstance(method, str):
        method = make_completer(method, random_state=random_state, n_jobs=n_jobs)
    settings = {"numbers": numbers, "groups": groups, "time": time, "weights": weights}
    source = method.read(data, schema, missing, **settings)
    clicks = isinstance(source, Observations) and source.is_clicks
    top = _list_length(source, 10 if clicks and top is None else top, liked)
    if isinstance(source, Observations) and (listed := as_observations(test)) is not None:
        test = listed.on_levels(source.scales[0])
    if split not in ("auto", "random", "time"):
        raise InputError(f"split is {split!r}. Use 'auto', 'random' or 'time'.")
    if split != "time":
        # Not the completer's own stream, which would hold out related cells.
        rng = np.random.default_rng([seed_of(random_state), 1])
        protocol = splits.choose(source, test, holdout, folds, split, rng)
    elif test is None and folds is None:
        protocol = by_time.latest(source, holdout)
    else:
        raise InputError("A split by time hides the latest cells. Leave out test and folds.")

    fit = partial(_fit, method, row_features=row_features, column_features=column_features)

    parts, judged, errors, count = [], [], [], 0
    for number, part in enumerate(protocol.splits):

        def report(stage: str, done: float, number: int = number) -> None:
            if progress is not None:
                progress(stage, (number + done) / protocol.count)

        if part.new_rows is not None and row_features is not None:
            raise InputError(
                "row_features do not cover a table of other rows. Use holdout or folds."
            )
        completer = fit(part.train, progress=report)
        count += len(part.rows)
        parts += [] if clicks or not len(part.rows) else _score(completer, part, level)
        errors += numeric.measure(completer, part, level)
        judged += [] if top is None else [lists.judge(completer, part, top, liked)]
    whole_fit = completer if part.train is source else partial(fit, source)
    ranking = [lists.ListScores.of(top, one) for one in np.concatenate(judged, 2)] if top else []
    measured = numeric.by_column(source, errors)
    if not parts:
        none, empty = Scores(count, {}), np.zeros(0)
        return (_ClickEvaluation if clicks else Evaluation)(
            protocol.description, protocol.notes, level, none, none,
            Calibration(0.0, 0.0, empty, empty, empty), (), (), source, method.METHOD, whole_fit,
            *ranking, numbers=measured,
        )  # fmt: skip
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
        whole_fit,
        *ranking,
        numbers=measured,
    )


class _ClickEvaluation(Evaluation):
    def report(self, path: str | Path, *, title: str = "") -> None:
        raise refusal("the report")


def _list_length(data: splits.Data, top: int | None, liked: Any) -> int | None:
    """Return the length of the lists to judge, or refuse, before any fit, to judge them."""
    if top is None:
        if liked is not None:
            raise InputError("liked says which cells the lists should find. Give top too.")
        return None
    if not isinstance(data, Observations) or len(data.scales) > 1:
        raise InputError("top scores lists of ratings or clicks. Give long data, or leave it out.")
    liked_categories(data.scales[0], liked)
    return whole_number("top", top, 1)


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
    times = None if split.test is None or train.times is None else split.test.times
    numbers = None if split.test is None else split.test.numbers

    def block(start: int, stop: int) -> tuple[Measures, Measures, Measures]:
        rows, columns, truth = (values[start:stop] for values in split[1:4])
        when, exact = (None if part is None else part[start:stop] for part in (times, numbers))
        found = completer.predictions_at(places[0][start:stop], places[1][start:stop], time=when)
        columns, inside = np.maximum(columns, -1), found.in_set(level)
        values = category_numbers[layout.scales_of(columns)]
        ours = scoring.measure(found.probabilities, truth, values, exact)
        baseline = scoring.measure(frequencies.probabilities(columns), truth, values, exact)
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
