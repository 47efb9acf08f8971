"""Fits a table's members, weighs them on held-out cells, and refits those that help."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from catmc.data import splitting
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.methods.blend.member import Learner, Member, RowValues, Table, ask, memory_of, recall
from catmc.methods.blend.members import MEMBERS
from catmc.methods.blend.model import Blend, lift
from catmc.methods.blend.weights import pooled, weigh
from catmc.methods.factors import local
from catmc.methods.factors.checkpoint import Stages
from catmc.methods.factors.fit import MESSAGES, FactorFit, Settings
from catmc.methods.factors.model import FactorModel
from catmc.methods.frequencies import FrequencyModel
from catmc.methods.ordering import category_positions
from catmc.methods.scores import log_loss
from catmc.methods.solution import FitReport, Solution, ValidationPredictions
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool

_DENSE = 0.15  # the share of cells observed, from which rows can be read as whole vectors
_MOST_ROWS = 50_000  # that members other than the factors learn from
_FIRST_RANK = 14
_PILOT_WEIGHT = 0.25  # that a costly member's pilot must earn beside the factors
_MAX_LOSS_RATIO = 1.15  # times the best member's loss, at which a higher rank is not tried


def suits(cells: Cells) -> bool:
    rows, columns = cells.shape
    return columns > 1 and len(cells) >= max(_DENSE * rows * columns, 20)


class _Fold(NamedTuple):
    factors: FactorFit
    learners: list[Learner]
    probabilities: Array  # (held-out cells, 1 + members, width)
    base: Array  # (held-out cells, width)


def solve(
    data: Dataset, settings: Settings, seed: int, pool: Pool, monitor: Monitor, stages: Stages
) -> Solution:
    """Fit the members, weight them on held-out cells, and refit the useful ones on every cell."""
    cells = data.cells
    if settings.link == "auto":  # the other members are all multinomial, so this one adds more
        settings = replace(settings, link="cumulative")
    rng = np.random.default_rng(seed)
    picks = splitting.validation_folds(data, rng)
    positions = category_positions(cells)  # once, so that every fold gets the same members
    folds: list[_Fold] = []
    kept = stages if len(picks) == 1 else Stages()  # a table small enough for folds takes a second
    for places in picks:
        held = splitting.marks(len(cells), places)
        folds.append(_try(data, held, positions, settings, seed, rng, pool, monitor, kept))
        if monitor.stop:
            break

    places = np.concatenate(picks[: len(folds)])
    order = np.argsort(places)
    held[places] = True
    tested = cells.select(held)
    _, columns, truth = tested.triples()
    base = np.vstack([fold.base for fold in folds])[order]
    probabilities = np.vstack([fold.probabilities for fold in folds])[order]
    lifts = lift(probabilities, base[:, None]).astype(np.float32)
    weights = weigh(lifts, base, truth, columns, cells.shape[1])
    trial = ValidationPredictions(tested, pooled(lifts, base, weights[columns]))

    factors, learners = folds[-1][:2]
    del folds
    used = np.count_nonzero(weights, axis=0) > 0
    used[0] |= data.row_features is not None or data.column_features is not None
    model, report = kept.stage("factors", factors.finish if used[0] else partial(_dropped, factors))
    kept.follow(None)
    del factors
    monitor.report("Refitting with every cell", 0.0)
    values, frequencies = RowValues.of(data), FrequencyModel.fit(cells)
    table = _table(values, positions, frequencies, rng, monitor)
    chosen = [learner for learner, keep in zip(learners, used[1:], strict=True) if keep]

    def final(number: int) -> Member:
        return kept.stage(f"final {number}", partial(chosen[number].final, table))

    members = tuple(pool.map(final, range(len(chosen))))
    used[0] = True
    empty = np.append(values.codes.max(axis=0) < 0, True)
    blend = Blend(cells.layout, values, frequencies, model, members, weights[:, used], empty)
    return Solution(blend, _ending(report, monitor), trial)


def _dropped(factors: FactorFit) -> tuple[FactorModel | None, FitReport]:
    return None, factors.report()


def _ending(report: FitReport, monitor: Monitor) -> FitReport:
    status = monitor.stop
    return report if status is None else replace(report, status=status, message=MESSAGES[status])


def _try(
    data: Dataset,
    held: Array,
    positions: list[Array | None],
    settings: Settings,
    seed: int,
    rng: np.random.Generator,
    pool: Pool,
    monitor: Monitor,
    stages: Stages,
) -> _Fold:
    """Fit every member without the marked cells, and predict them."""
    kept, layout = data.select(~held), data.cells.layout
    rows, columns, truth = data.cells.select(held).triples()
    values, frequencies = RowValues.of(kept), FrequencyModel.fit(kept.cells)
    base = frequencies.probabilities(columns)
    table = _table(values, positions, frequencies, rng, monitor)
    learners = [learner for kind in MEMBERS for learner in kind.learners(table, rng, pool)]
    del kept
    distinct, lines = np.unique(rows, return_inverse=True)
    values = values.take(distinct)
    modest = replace(settings, max_rank=min(settings.max_rank, _FIRST_RANK))
    factors = local.begin(data, None, held, modest, seed, pool, monitor, stages)
    own = stages.stage("modest trial", factors.trial)
    monitor.report("Fitting classes and regressions", 0.0)

    def probabilities(learner: Learner) -> Array:
        return ask(learner.first(table), values, lines, columns, layout.width)

    def promising(learner: Learner) -> bool:
        if (found := learner.pilot()) is None:
            return True
        pilot, some = found[0], np.isin(columns, found[1])
        lifts = lift(
            np.stack([own, stages.stage("pilot", partial(probabilities, pilot))], 1), base[:, None]
        )
        weights = weigh(lifts[some], base[some], truth[some], 0 * columns[some], 1)
        return bool(weights[0, 1] >= _PILOT_WEIGHT)

    def attempt(number: int) -> Array:
        learner = learners[number]
        found, memory = stages.stage(
            f"first {number}", lambda: (probabilities(learner), memory_of(learner))
        )
        recall(learner, memory)
        return found

    learners = list(filter(promising, learners))
    others = pool.map(attempt, range(len(learners)))
    if all(log_loss(own, truth) < _MAX_LOSS_RATIO * log_loss(other, truth) for other in others):
        factors.settings = settings
        own = stages.stage("trial", factors.trial)
    return _Fold(factors, learners, np.stack([own, *others], axis=1, dtype=np.float32), base)


def _table(
    values: RowValues,
    positions: list[Array | None],
    frequencies: FrequencyModel,
    rng: np.random.Generator,
    monitor: Monitor,
) -> Table:
    if len(values.codes) > _MOST_ROWS:
        values = values.take(np.sort(rng.choice(len(values.codes), _MOST_ROWS, replace=False)))
    shares = frequencies.shares[:-1]
    base, cells = shares[shares > 0].astype(np.float32), int((values.codes >= 0).sum())
    return Table(
        **vars(values), positions=positions, base=base, cells=cells, stopped=lambda: monitor.stop
    )
