"""Fits a table's members, weighs them on held-out cells, and refits those that help."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from catmc.data.cells import Cells
from catmc.kernels.jit import Array
from catmc.kernels.lanes import WIDTH
from catmc.kernels.pool import Pool
from catmc.model.blend import Blend, Member, ask, lift
from catmc.model.factors.model import FactorModel
from catmc.model.frequencies import FrequencyModel
from catmc.model.scores import log_loss
from catmc.solvers.monitor import Monitor
from catmc.solvers.problem import FitReport, Problem, Solution, Trial, held_out_count
from catmc.solvers.tables.association import nearest_columns
from catmc.solvers.tables.classes import ClassLearner
from catmc.solvers.tables.job import Learner, Table, memory_of, recall
from catmc.solvers.tables.linear import MOST_COLUMNS, LinearLearner
from catmc.solvers.tables.network import NetworkLearner
from catmc.solvers.tables.weights import pooled, weigh
from catmc.solvers.variational import local
from catmc.solvers.variational.checkpoint import Stages
from catmc.solvers.variational.fit import MESSAGES, FactorFit, Settings
from catmc.solvers.variational.ordering import category_positions

_DENSE = 0.15  # the share of cells observed, from which rows can be read as whole vectors
_ENOUGH_HELD = 2000  # cells; a small table is tried on several folds to reach it
_MOST_FOLDS = 5
_MOST_ROWS = 50_000  # that members other than the factors learn from
_CLASS_COLUMNS = 300  # beyond which no few classes can describe a row
_NETWORK_CATEGORIES = 20_000
_NEIGHBOURS = 12
_MOST_CLASS_FITS = 6
_CLASS_BUDGET = 4e5  # cells times fits
_ROWS_PER_CLASS = 8
_FIRST_RANK = 14
_PILOT_FROM = 5 * MOST_COLUMNS  # ordered columns, from which their Gaussian is first tried on a few
_PILOT_WEIGHT = 0.25  # that it must then earn beside the factors
_HOPELESS = 1.15  # times the best member's loss, at which a higher rank is not tried


def suits(cells: Cells) -> bool:
    rows, columns = cells.shape
    return columns > 1 and len(cells) >= max(_DENSE * rows * columns, 20)


class _Fold(NamedTuple):
    factors: FactorFit
    learners: list[Learner]
    chances: Array  # (held-out cells, 1 + members, width)
    base: Array  # (held-out cells, width)


def solve(
    problem: Problem, settings: Settings, seed: int, pool: Pool, monitor: Monitor, stages: Stages
) -> Solution:
    """A table is always fitted afresh: a warm start has seen the cells to be held out."""
    problem, cells = replace(problem, start=None), problem.cells
    if settings.link == "auto":  # the other members are all multinomial, so this one adds more
        settings = replace(settings, link="cumulative")
    rng = np.random.default_rng(seed)
    size = held_out_count(len(cells))
    count = min(-(-_ENOUGH_HELD // size), _MOST_FOLDS)
    picks = rng.choice(len(cells), (count, size), replace=False)
    picks.sort(axis=1)
    positions = category_positions(cells)  # once, so that every fold gets the same members
    folds: list[_Fold] = []
    kept = stages if count == 1 else Stages()  # a table small enough for folds takes a second
    for places in picks:
        held = np.zeros(len(cells), bool)
        held[places] = True
        folds.append(_try(problem, held, positions, settings, seed, rng, pool, monitor, kept))
        if monitor.stop:
            break

    places = picks[: len(folds)].ravel()
    order = np.argsort(places)
    held[places] = True
    tested = cells.select(held)
    _, columns, truth = tested.triples()
    base = np.vstack([fold.base for fold in folds])[order]
    chances = np.vstack([fold.chances for fold in folds])[order]
    lifts = lift(chances, base[:, None]).astype(np.float32)
    weights = weigh(lifts, base, truth, columns, cells.shape[1])
    trial = Trial(tested, pooled(lifts, base, weights[columns]))

    factors, learners = folds[-1][:2]
    del folds
    used = np.count_nonzero(weights, axis=0) > 0
    used[0] |= problem.row_features is not None or problem.column_features is not None
    model, report = kept.stage("factors", factors.finish if used[0] else partial(_dropped, factors))
    kept.follow(None)
    del factors
    monitor.report("Refitting with every cell", 0.0)
    codes, frequencies = cells.codes(), FrequencyModel.fit(cells)
    table = _table(codes, frequencies, rng, monitor)
    chosen = [learner for learner, keep in zip(learners, used[1:], strict=True) if keep]

    def final(number: int) -> Member:
        return kept.stage(f"final {number}", partial(chosen[number].final, table))

    members = tuple(pool.map(final, range(len(chosen))))
    used[0] = True
    empty = np.append(codes.max(axis=0) < 0, True)
    blend = Blend(cells.layout, codes, frequencies, model, members, weights[:, used], empty)
    return Solution(blend, _ending(report, monitor), trial)


def _dropped(factors: FactorFit) -> tuple[FactorModel | None, FitReport]:
    return None, factors.report()


def _ending(report: FitReport, monitor: Monitor) -> FitReport:
    status = monitor.stop
    return report if status is None else replace(report, status=status, message=MESSAGES[status])


def _try(
    problem: Problem,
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
    cells, layout = problem.cells.select(~held), problem.cells.layout
    rows, columns, truth = problem.cells.select(held).triples()
    codes, frequencies = cells.codes(), FrequencyModel.fit(cells)
    base = frequencies.probabilities(rows, columns, pool)
    table = _table(codes, frequencies, rng, monitor)
    learners = _learners(table, positions, rng, pool)
    del cells
    distinct, lines = np.unique(rows, return_inverse=True)
    codes = codes[distinct]
    modest = replace(settings, max_rank=min(settings.max_rank, _FIRST_RANK))
    factors = local.begin(problem, held, modest, seed, pool, monitor, stages)
    own = stages.stage("modest trial", factors.trial)
    monitor.report("Fitting classes and regressions", 0.0)

    def chances(learner: Learner) -> Array:
        return ask(learner.first(table), codes, layout.starts, lines, columns, layout.width)

    def promising(learner: Learner) -> bool:
        if not isinstance(learner, LinearLearner) or len(learner.columns) < _PILOT_FROM:
            return True
        pilot = learner.pilot()
        some = np.isin(columns, pilot.columns)
        lifts = lift(
            np.stack([own, stages.stage("pilot", partial(chances, pilot))], 1), base[:, None]
        )
        weights = weigh(lifts[some], base[some], truth[some], 0 * columns[some], 1)
        return bool(weights[0, 1] >= _PILOT_WEIGHT)

    def attempt(number: int) -> Array:
        learner = learners[number]
        found, memory = stages.stage(
            f"first {number}", lambda: (chances(learner), memory_of(learner))
        )
        recall(learner, memory)
        return found

    learners = list(filter(promising, learners))
    others = pool.map(attempt, range(len(learners)))
    if all(log_loss(own, truth) < _HOPELESS * log_loss(other, truth) for other in others):
        factors.settings = settings
        own = stages.stage("trial", factors.trial)
    return _Fold(factors, learners, np.stack([own, *others], axis=1, dtype=np.float32), base)


def _table(
    codes: Array, frequencies: FrequencyModel, rng: np.random.Generator, monitor: Monitor
) -> Table:
    if len(codes) > _MOST_ROWS:
        codes = codes[np.sort(rng.choice(len(codes), _MOST_ROWS, replace=False))]
    shares = frequencies.shares[:-1]
    base = shares[shares > 0].astype(np.float32)
    return Table(codes, frequencies.layout, base, int((codes >= 0).sum()), lambda: monitor.stop)


def _learners(
    table: Table, positions: list[Array | None], rng: np.random.Generator, pool: Pool
) -> list[Learner]:
    """The members that could help a table of this shape, slowest first."""
    layout, (rows, columns) = table.layout, table.codes.shape
    learners: list[Learner] = []
    lines = np.zeros((len(positions), layout.width))
    for line, found in zip(lines, positions, strict=True):
        if found is not None:
            line[: len(found)] = found
    ordered = np.flatnonzero(lines[layout.column_scale].any(axis=1))
    if len(ordered) > 1:
        learners.append(LinearLearner(ordered, lines[layout.column_scale[ordered]], *rng.spawn(1)))
    if len(table.base) <= _NETWORK_CATEGORIES:
        neighbours = nearest_columns(table.codes, layout, _NEIGHBOURS, pool)
        learners.append(NetworkLearner(neighbours, *rng.spawn(1)))
    if columns <= _CLASS_COLUMNS:
        fits = int(np.clip(_CLASS_BUDGET / table.cells, 1, _MOST_CLASS_FITS))
        most = int(np.clip(rows // (_ROWS_PER_CLASS * WIDTH), 2, 8))  # in sets of WIDTH classes
        fine = [WIDTH * most, WIDTH * (most // 2 + 1)] * fits
        coarse = [WIDTH] * 2 * fits
        for sizes, smoothing, lean in ((fine, 0.4, 0.6), (fine, 0.4, 0.02), (coarse, 2.0, 0.3)):
            learners.append(ClassLearner(sizes, smoothing, lean, *rng.spawn(1)))
    return learners
