"""Fits each numeric column's regression, and joins it with the levels on held-out cells."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from catmc.data import repeats, splitting
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.data.numbers import Grid
from catmc.methods.association import nearest_columns
from catmc.methods.numbers.coding import Coding
from catmc.methods.numbers.column import Marginal, NumberColumn, Regressed
from catmc.methods.numbers.refill import LEAST_ROWS, Effort, Refiller
from catmc.methods.numbers.scores import NumberScores, cell_errors
from catmc.methods.numbers.trees import MOST_ROWS, Trees, depth_for
from catmc.methods.solution import Solution, ValidationPredictions
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool

_SAMPLE = 60_000  # rows of a long table that are learned from, besides those with held-out cells
_PANEL, _PANEL_TARGETS = 48, 24  # columns that one refiller reads, and predicts, in a wide table
_MOST_TARGETS = 240  # in a wider table, the levels of so many columns say enough
_WORK = 5e5  # rows times squared coordinates, up to which more mixtures are averaged
_STEPS = 14
_SPARED = 0.15  # the share of a column's cells that its trees can do without
_LARGEST_RESIDUAL = 5.0  # standard deviations
# The stacking's candidates, and how much it heeds a column's own cells and the other columns'.
_ODDS, _TREE_STEPS = np.linspace(-4, 4, 9)[:, None], np.linspace(0, 1.2, 5)
_PRIOR = -(((_ODDS - 0.5) / 2) ** 2) / 2 - ((_TREE_STEPS - 0.6) / 0.5) ** 2 / 2
_OWN, _SHARED_CELLS = 0.5, 100


class _Trial(NamedTuple):
    """A column before its stacking, and its held-out cells."""

    column: NumberColumn
    truth: Array
    probabilities: Array
    regressed: Regressed | None


@dataclass(frozen=True)
class _Table:
    """The rows that are learned from, and the cells among them that the method held out."""

    cells: Cells
    numbers: Array
    rows: Array  # their sorted places in the whole
    trial: ValidationPredictions

    @cached_property
    def codes(self) -> Array:
        return self.cells.codes()

    @cached_property
    def folds(self) -> Array:
        """(rows, columns) the fold that held out each cell, or -1."""
        rows, columns, _ = self.trial.cells.triples()
        folds = np.full(self.cells.shape, -1, np.int8)
        own = 0 if self.trial.folds is None else self.trial.folds
        folds[np.searchsorted(self.rows, rows), columns] = own
        return folds

    def held_out(self, place: int) -> tuple[Array, Array]:
        """Return a column's held-out rows, and the probabilities of their levels."""
        rows, _, probabilities = self.trial.of_columns(place)
        rows = np.searchsorted(self.rows, rows)
        # The rows of a format 1 model have levels, and no exact values.
        exact = np.isfinite(self.numbers[rows, place - self.cells.shape[1]])
        return rows[exact], probabilities[exact]


def fit_columns(
    data: Dataset,
    solution: Solution,
    wanted: Array,
    rng: np.random.Generator,
    pool: Pool,
    monitor: Monitor,
) -> tuple[tuple[NumberColumn, ...], tuple[Refiller, ...], tuple[NumberScores | None, ...]]:
    """Return the columns, the refillers that they use, and their held-out scores."""
    assert data.numbers is not None
    (count, width), numbers = data.cells.shape, data.numbers
    first, trial = width - numbers.shape[1], solution.trial or _folded_in(data, solution, rng, pool)
    sample = splitting.random_places(count, min(count, _SAMPLE), rng)
    if data.holes is not None:
        twins = repeats.find(data.cells.take_rows(sample).codes(), data.holes[sample], rng)
        sample = sample if twins is None else sample[repeats.originals(twins)]
    rows = np.union1d(sample, trial.cells.by_row.owners())
    table = _Table(data.cells.take_rows(rows), numbers[rows], rows, trial)
    trials = []
    for place, values in enumerate(numbers.T, first):
        held, probabilities = table.held_out(place)
        cells = np.flatnonzero(data.cells.by_row.indices == place)
        own = values[np.searchsorted(data.cells.by_row.pointers, cells, "right") - 1]
        exact, codes = np.isfinite(own), data.cells.by_row.values[cells]
        marginal = Marginal.of(own[exact], codes[exact], probabilities.shape[1])
        column = NumberColumn(Grid.of(values), marginal)
        trials.append(_Trial(column, values[rows[held]], probabilities, None))

    varied = [one.column.grid.low < one.column.grid.high for one in trials]
    enough = np.isfinite(table.numbers).sum(axis=0) >= LEAST_ROWS
    refillers: list[Refiller] = []
    panels = _panels(table, first + np.flatnonzero(wanted & varied & enough), pool)
    for targets, columns in panels:
        monitor.report("Fitting the numbers", len(refillers) / len(panels))
        if monitor.stop:
            break
        coding = Coding.fit(table.codes, table.numbers, data.cells.layout, columns)
        values = coding.values(table.codes, table.numbers)
        effort = Effort(int(np.clip(_WORK / values.size / values.shape[1], 1, 3)), 4, _STEPS)
        refiller, left_out = Refiller.fit(coding, values, effort, rng, pool, lambda: monitor.stop)
        regress = partial(_regress, table, refiller, len(refillers), values, left_out, monitor)
        tasks = zip(
            targets, [trials[t - first] for t in targets], rng.spawn(len(targets)), strict=True
        )
        for target, found in zip(targets, pool.map(regress, tasks), strict=True):
            trials[target - first] = found
        refillers.append(refiller)

    finished = pool.map(_finish, zip(_stacked(trials), numbers.T, wanted, strict=True))
    return tuple(one[0] for one in finished), tuple(refillers), tuple(one[1] for one in finished)


def _folded_in(
    data: Dataset, solution: Solution, rng: np.random.Generator, pool: Pool
) -> ValidationPredictions:
    """Hide cells from their rows alone, for a method that held out none."""
    held = splitting.validation(data, rng)
    cells, model = data.cells.select(held), solution.model.fold_in(data.select(~held), pool)
    return ValidationPredictions(cells, model.probabilities(*cells.triples()[:2], pool))


def _panels(table: _Table, targets: Array, pool: Pool) -> list[tuple[list[int], Array]]:
    """Return groups of targets, each with the columns to read: itself first, then the nearest."""
    width = table.cells.shape[1]
    if not 0 < len(targets) <= _MOST_TARGETS:
        return []
    nearest = np.tile(np.arange(width), (width if width <= _PANEL else 0, 1))
    groups = [targets]
    if width > _PANEL:
        nearest = nearest_columns(table.codes, table.cells.layout, _PANEL, pool)
        groups = np.array_split(targets, -(-len(targets) // _PANEL_TARGETS))
    seen, panels = table.codes.max(axis=0) >= 0, []
    for group in groups:
        listed = np.append(group, nearest[group].T)
        columns = listed[np.sort(np.unique(listed, return_index=True)[1])]
        panels.append((group.tolist(), columns[seen[columns]][:_PANEL]))
    return panels


def _regress(
    table: _Table,
    refiller: Refiller,
    panel: int,
    values: Array,
    left_out: Array,
    monitor: Monitor,
    task: tuple[int, _Trial, np.random.Generator],
) -> _Trial:
    """Grow a column's trees on the mixtures' residuals, and predict its held-out cells."""
    place, trial, rng = task
    if monitor.stop:
        return trial
    column, numbers = trial.column, table.numbers[:, place - table.cells.shape[1]]
    rows = rng.permutation(np.flatnonzero(np.isfinite(numbers)))[:MOST_ROWS]
    known = refiller.refill(values[rows], place, column.marginal.bounds, left_out[:, rows])
    residuals = (numbers[rows] - known.means) / column.marginal.spread
    residuals = residuals.clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)

    # A held-out cell's row loses what it lost when the method predicted that cell.
    held, coding = table.held_out(place)[0], refiller.coding
    lost = table.folds[held][:, coding.columns] == table.folds[held, place, None]
    asked = np.where(lost.repeat(np.diff(coding.starts), axis=1), np.nan, values[held])
    inputs, scores, spreads, means = refiller.refill(
        asked, place, column.marginal.bounds, left_out[:, held]
    )
    # Trees must not have seen the cells that judge them. If those are many, two sets share them.
    count = 1 if len(held) <= _SPARED * np.isfinite(numbers).sum() else 2
    sides, steps, sets = np.full(len(numbers), -1), np.zeros(len(held)), []
    sides[held] = np.arange(len(held)) % count
    for side in range(count):
        kept, depth = sides[rows] != side, depth_for(len(rows))
        start = np.zeros((int(kept.sum()), 1))
        sets.append(Trees.fit(known.inputs[kept], residuals[kept], start, depth, rng))
        steps[side::count] = sets[-1].predict(inputs[side::count])[:, 0]
    steps *= column.marginal.spread
    return trial._replace(
        column=replace(column, panel=panel, trees=Trees.average(sets)),
        regressed=Regressed(means, steps, scores, spreads, refiller.coding.transform_of(place)),
    )


def _stacked(trials: list[_Trial]) -> list[_Trial]:
    """Give each column the posterior mean of its odds and its trees' step."""
    likelihoods = [_log_likelihoods(trial) for trial in trials]
    cells = sum(len(trial.truth) for trial in trials if trial.regressed)
    shared = _PRIOR + _OWN * sum(likelihoods) * min(_SHARED_CELLS / max(cells, 1), 1)
    result = []
    for trial, own in zip(trials, likelihoods, strict=True):
        posterior = softmax(shared + _OWN * own)
        odds, step = (float((posterior * values).sum()) for values in (_ODDS, _TREE_STEPS))
        result.append(trial._replace(column=replace(trial.column, odds=odds, step=step)))
    return result


def _log_likelihoods(trial: _Trial) -> Array:
    """Return each candidate's, by a squared error that a few wild cells cannot rule."""
    column, truth, probabilities, regressed = trial
    if regressed is None or not len(truth):
        return np.zeros(_PRIOR.shape)
    means, sureness = column.surer(probabilities, regressed)
    own = (regressed.means + _TREE_STEPS[:, None] * regressed.steps).clip(*column.marginal.bounds)
    guesses = means + expit(_ODDS[:, :, None] + sureness) * (own - means)
    squares = ((guesses - truth) / column.marginal.spread) ** 2
    scale = 20 * squares.mean(axis=2).min() + 1e-6
    return np.asarray(-10 * np.log1p(squares / scale).sum(axis=2))


def _finish(task: tuple[_Trial, Array, bool]) -> tuple[NumberColumn, NumberScores | None]:
    """Calibrate a column's intervals, and score it."""
    (column, truth, probabilities, regressed), known, wanted = task
    found = column.predict(probabilities, regressed)
    calibration = found.calibrated(truth, column.marginal.spread)
    scores = None
    if wanted and len(truth):
        errors = cell_errors(replace(found, calibration=calibration), truth, known, 0.9)
        scores = NumberScores.of(errors)
    return replace(column, calibration=calibration), scores
