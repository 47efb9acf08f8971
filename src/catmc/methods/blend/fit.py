"""Fits a table's members, weighs them on held-out cells, and refits those that help."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from catmc.data import ragged, splitting
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.data.gaps import Forms
from catmc.methods.blend.member import Member, RowValues
from catmc.methods.blend.model import Blend
from catmc.methods.blend.trial import Fold, Trials
from catmc.methods.blend.trust import with_forms
from catmc.methods.blend.weights import Evidence, matter, mend_ties, weigh
from catmc.methods.factors.checkpoint import Stages
from catmc.methods.factors.fit import MESSAGES, FactorFit, Settings
from catmc.methods.factors.model import FactorModel
from catmc.methods.frequencies import FrequencyModel
from catmc.methods.ordering import category_positions
from catmc.methods.solution import FitReport, Solution, ValidationPredictions
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool

_LEAST_CELLS = 20
_FEW_CELLS = 1000  # held out, after which a further fold is fitted only for the sake of the weights
# A member lighter than this is not refitted, as the held-out cells would barely move the blend.
_REFIT_WEIGHT, _REFIT_CELLS = 0.2, 100_000  # the weight is lower for fewer cells
# Members read rows as whole vectors. A table is held that way already; long data must be this
# dense, or on an ordered scale, where the factors alone do nearly as well, this dense.
_DENSE, _DENSE_RATINGS = 0.02, 0.15
_NARROW = 100  # columns of long data, up to which the lower density applies


def suits(data: Dataset) -> bool:
    """Say whether the data gets a blend, and not the factors alone."""
    cells, (rows, columns) = data.cells, data.cells.shape
    if data.times is not None:
        return False
    ratings = columns > _NARROW or (len(cells.layout.levels) == 1 and cells.layout.ordered[0])
    density = 0 if data.holes is not None else _DENSE_RATINGS if ratings else _DENSE
    return columns > 1 and len(cells) >= max(density * rows * columns, _LEAST_CELLS)


def solve(
    data: Dataset, settings: Settings, seed: int, pool: Pool, monitor: Monitor, stages: Stages
) -> Solution:
    """Fit the members, weight them on held-out cells, and refit the useful ones on every cell.

    Repeated rows are fitted once, since their copies are no further evidence.
    """
    if settings.link == "auto":  # the other members are all multinomial, so this one adds more
        settings = replace(settings, link="cumulative")
    rng = np.random.default_rng(seed)
    fitted, held, rows = splitting.validation_folds(data, rng)
    positions = category_positions(fitted.cells)
    trials = Trials(fitted, positions, settings, seed, rng, pool, monitor, stages)
    blend, report, trial = _solve(trials, held)
    if rows is not None:
        tested, columns, truth = trial.cells.triples()
        cells = Cells.from_triples(rows[tested], columns, truth, data.cells.shape[0], blend.layout)
        blend, trial = blend.fold_in(data, pool), replace(trial, cells=cells)
    return Solution(blend, _ending(report, monitor), trial)


def within_forms(solution: Solution, data: Dataset, pool: Pool) -> Solution:
    """Make the factors alone as wary as a blend is of columns that were never seen together."""
    if data.holes is None or (forms := Forms.find(data.cells.codes())) is None:
        return solution
    assert isinstance(solution.model, FactorModel)
    alone = _blend(data, solution.model, (), np.ones((data.cells.shape[1], 1)))
    return solution._replace(model=with_forms(alone, forms, data.holes, pool))


def _solve(trials: Trials, held: list[Array]) -> tuple[Blend, FitReport, ValidationPredictions]:
    data, stages = trials.data, trials.stages
    places, numbers, evidence, fold = _validate(trials, held)
    both = _weights(data, evidence)
    weights = both[0]
    ties, probabilities = mend_ties(evidence, evidence.blended(both))
    order = np.argsort(places)
    trial = ValidationPredictions(
        data.cells.select(splitting.marks(len(data.cells), places)),
        probabilities[ragged.entries(evidence.starts[order], evidence.levels[order])],
        numbers[order],
    )

    factors, learners, firsts = fold.factors, fold.learners, fold.members
    del fold, evidence
    used = np.count_nonzero(weights, axis=0) > 0
    used[0] |= data.row_features is not None or data.column_features is not None
    model, report = stages.stage(
        "factors", factors.finish if used[0] else partial(_dropped, factors)
    )
    stages.follow(None)
    del factors
    trials.monitor.report("Refitting with every cell", 0.0)
    mean = both.sum(axis=1).max(axis=0) / np.maximum(np.count_nonzero(weights, axis=0), 1)
    chosen = list(compress(zip(learners.values(), firsts, mean[1:], strict=True), used[1:]))
    del learners, firsts
    used[0] = True
    blend = _blend(data, model, (), weights[:, used])
    if not np.array_equal(*both):
        blend = replace(blend, short_weights=both[1][:, used])
    table = trials.table(blend.table, blend.frequencies)

    def final(number: int) -> Member:
        learner, first, weight = chosen[number]
        if weight < _REFIT_WEIGHT * min(table.cells / _REFIT_CELLS, 1) ** 0.5:
            return first
        return stages.stage(f"final {number}", partial(learner.final, table))

    blend = replace(blend, members=tuple(trials.pool.map(final, range(len(chosen)))))
    blend = replace(blend, ties=ties, short=trials.short)
    return with_forms(blend, Forms.find(blend.table.codes), data.holes, trials.pool), report, trial


def _validate(trials: Trials, held: list[Array]) -> tuple[Array, Array, Evidence, Fold]:
    """Fit as many folds as are needed. Return them `_joined`, and the first, to carry on from."""
    first, filled = trials.fold(held[0], None), _filled(trials.data)
    folds = [(first.places, first.evidence)]
    places, numbers, evidence = _joined(folds)

    def further(marked: Array, rng: np.random.Generator) -> tuple[Array, Evidence]:
        fold = replace(trials, rng=rng, stages=Stages()).fold(marked, list(first.learners))
        return fold.places, fold.evidence

    for marked in held[1:]:
        enough = np.count_nonzero(filled[evidence.columns]) >= _FEW_CELLS
        if trials.monitor.stop or (enough and not matter(evidence)):
            break
        work = partial(further, marked, *trials.rng.spawn(1))
        folds.append(trials.stages.stage(f"fold {len(folds)}", work))
        places, numbers, evidence = _joined(folds)
    return places, numbers, evidence, first


def _filled(data: Dataset) -> Array:
    """Mark the columns that have holes to fill."""
    return np.ones(data.cells.shape[1], bool) if data.holes is None else data.holes.sum(axis=0) > 0


def _weights(data: Dataset, evidence: Evidence) -> Array:
    """Weigh the members for columns of categories and for levels of numbers, apart."""
    count, filled = data.cells.shape[1], _filled(data)
    if data.numbers is None:
        return weigh(evidence, filled)
    numeric = np.arange(count) >= count - data.numbers.shape[1]
    weights = np.zeros((2, count, len(evidence.lifts)))
    for kind in (numeric, ~numeric):
        if kind.any():
            cells = np.flatnonzero(kind[evidence.columns])
            own = evidence.take(cells) if len(cells) else evidence
            weights[:, kind] = weigh(own, filled)[:, kind]
    return weights


def _blend(
    data: Dataset, factors: FactorModel | None, members: tuple[Member, ...], weights: Array
) -> Blend:
    values, frequencies = RowValues.of(data), FrequencyModel.fit(data.cells)
    empty = np.append(values.codes.max(axis=0) < 0, True)
    given = data.row_features
    return Blend(
        values.layout, values, frequencies, factors, members, weights, empty, row_features=given
    )


def _joined(folds: list[tuple[Array, Evidence]]) -> tuple[Array, Array, Evidence]:
    """Return the folds' cells, each once, with the fold that each is from, and the evidence."""
    numbers = np.repeat(np.arange(len(folds)), [len(own) for own, _ in folds])
    if len(folds) == 1:
        return folds[0][0], numbers, folds[0][1]
    places = np.concatenate([own for own, _ in folds])
    names = "columns", "levels", "truth", "short", "base", "lifts"
    every = Evidence(*(np.hstack([getattr(one, name) for _, one in folds]) for name in names))
    firsts = np.unique(places, return_index=True)[1]
    firsts = firsts[np.argsort(every.columns[firsts], kind="stable")]
    return places[firsts], numbers[firsts], every.take(firsts)


def _dropped(factors: FactorFit) -> tuple[FactorModel | None, FitReport]:
    return None, factors.report()


def _ending(report: FitReport, monitor: Monitor) -> FitReport:
    status = monitor.stop
    return report if status is None else replace(report, status=status, message=MESSAGES[status])
