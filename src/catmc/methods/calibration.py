"""What held-out cells say about a fit: its scores, and the thresholds of its prediction sets."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from catmc.data import ragged
from catmc.data.cells import Layout
from catmc.data.dataset import Dataset
from catmc.data.gaps import count_untested
from catmc.methods import rules, scores
from catmc.methods.frequencies import FrequencyModel
from catmc.methods.solution import ValidationPredictions
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record

_LEAST_COLUMN_CELLS = 30  # held out, from which a column has thresholds of its own
_MODEL_CELLS = 600  # what the model's own view of a column's misses is worth, in held-out cells
_MARGIN = 1.0  # standard errors by which a column's sets aim above their level
_DOUBT = 1.5  # standard errors by which its counted misses may exceed the level's
_SLACK = 0.9  # of a probability that many cells share, at which their threshold is put
# The shares of misses for which thresholds are kept. A level between two gets the larger sets.
_MISSES = np.concatenate([np.arange(1, 20) / 200, np.arange(10, 100) / 100])
_BINS = np.array([0.003, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 1.0])  # of conformity


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Scores on cells that were left out of the fit, beside those of column frequencies.

    In a table with holes, the cells were hidden in the shape of those holes, and each column counts
    as much as it has holes.

    Attributes
    ----------
    cells : int
        How many held-out cells were scored.
    accuracy, log_loss, baseline_accuracy, baseline_log_loss : float
    holes : int
        How many holes the scores stand for; 0 if the cells were hidden at random.
    untested : int
        How many of those no held-out cell can test: their column was never observed together with
        anything in their row, or has no cell to spare.
    rmse : pair of float, optional
        For long data of numbers: the error of the expected value, and of the column's mean.

    Examples
    --------
    >>> import catmc
    >>> held_out = catmc.Completer().fit(catmc.datasets.house_votes()).held_out_
    >>> held_out.untested, held_out.accuracy > held_out.baseline_accuracy
    (0, True)
    """

    cells: int
    accuracy: float
    log_loss: float
    baseline_accuracy: float
    baseline_log_loss: float
    conformity: Array  # sorted, for `rules.threshold`
    holes: int = 0
    untested: int = 0
    rmse: tuple[float, float] | None = None
    columns: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # rising
    misses: Array = field(default_factory=lambda: _MISSES)
    thresholds: Array = field(default_factory=lambda: np.zeros((0, len(_MISSES)), np.float32))

    @classmethod
    def measure(
        cls,
        trial: ValidationPredictions,
        counts: Array,
        n_columns: int,
        data: Dataset | None = None,
        values: Array | None = None,
    ) -> Self | None:
        """Score the first `n_columns` columns; the rest are numbers. None for no cells.

        `counts` is `Cells.category_counts` of all cells, the held-out ones included. `data` tells
        where a table's holes are. `values` are the numbers that long data's levels stand for.
        """
        layout, (_, columns, truth) = trial.cells.layout, trial.cells.triples()
        wanted = np.flatnonzero(columns < n_columns)
        if not len(wanted):
            return None
        frequencies = FrequencyModel.from_counts(layout, counts - trial.cells.category_counts())
        measures, parts = np.zeros((5, len(columns))), []
        for group in ragged.groups(ragged.width_classes(layout.column_levels[columns[wanted]])):
            cells = wanted[group]
            fitted, own, right = trial.of_cells(cells), columns[cells], truth[cells]
            for line, found in ((0, fitted), (2, frequencies.shares[own, : fitted.shape[1]])):
                measures[line, cells] = rules.mode(found) == right
                measures[line + 1, cells] = scores.log_losses(found, right)
            conformity = rules.conformity(fitted, layout.is_ordered(own))
            measures[4, cells] = scores.of_truth(conformity, right)
            parts.append(_Scored(own, fitted, conformity, measures[4, cells]))
        measures, columns = measures[:, wanted], columns[wanted]
        tested = np.bincount(columns, minlength=n_columns)
        holes, untested = _holes(data, n_columns)
        weights = (holes / (tested + 1))[columns] if holes[columns].any() else np.ones(len(columns))
        accuracy, loss, plain, plain_loss = np.average(measures[:4], 1, weights).tolist()
        scored, conformity = int(np.count_nonzero(weights)), np.sort(measures[4])
        result = cls(
            scored, accuracy, loss, plain, plain_loss, conformity, int(holes.sum()), untested
        )
        if values is not None:
            means = trial.of_cells(wanted) @ values, frequencies.shares[columns] @ values
            ours, theirs = np.sqrt(np.square(means - values[truth[wanted]]).mean(axis=1)).tolist()
            result = replace(result, rmse=(ours, theirs))
        if len(own := np.flatnonzero(tested >= _LEAST_COLUMN_CELLS)):
            return replace(result, columns=own, thresholds=_thresholds(parts, own))
        return result

    def threshold(self, columns: Array, level: float) -> Array:
        """Return the least conformity that a set holds, in each of these columns."""
        result = np.full(len(columns), rules.threshold(self.conformity, level))
        step = np.searchsorted(self.misses, 1 - level + 1e-9) - 1
        if len(self.columns) and step >= 0:
            lines = np.searchsorted(self.columns[:-1], columns)
            own = self.columns[lines] == columns
            result[own] = self.thresholds[lines[own], step]
        return result

    def record(self) -> Fields:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        found = cls(**record.fields)
        record = Record(found.record(), record.path)
        columns, misses = (
            record.array("columns", np.int64, None),
            record.array("misses", float, None),
        )
        return replace(
            found,
            conformity=record.array("conformity", float, None),
            thresholds=record.array("thresholds", np.float32, len(columns), len(misses)),
        )

    def __repr__(self) -> str:
        return (
            f"HeldOut({self.cells:,} cells: accuracy {self.accuracy:.3f} against "
            f"{self.baseline_accuracy:.3f}, log loss {self.log_loss:.3f} against "
            f"{self.baseline_log_loss:.3f})"
        )


def prediction_sets(
    held_out: HeldOut | None, probabilities: Array, columns: Array, layout: Layout, level: float
) -> Array:
    """Mark the (cells, width) categories in each cell's prediction set at `level`."""
    ordered = layout.is_ordered(columns)
    if held_out is None:
        return rules.sets(probabilities, ordered, np.zeros(0), level)
    least = held_out.threshold(columns, level)
    conformity = rules.conformity(probabilities, ordered)
    if held_out.holes and len(held_out.columns):
        # A column without thresholds of its own may be harder than the rest.
        rest = np.flatnonzero(~np.isin(columns, held_out.columns))
        own = rules.mass_threshold(probabilities[rest], conformity[rest], level)
        least[rest] = np.minimum(least[rest], own)
    return np.asarray(conformity >= least[:, None])


def _holes(data: Dataset | None, count: int) -> tuple[Array, int]:
    """Return the holes in each scored column, and how many of them cannot be tested."""
    if data is None or data.holes is None:
        return np.zeros(count, np.int64), 0
    holes = data.holes & (np.arange(data.holes.shape[1]) < count)
    return holes.sum(axis=0)[:count], count_untested(data.cells.codes(), holes)


class _Scored(NamedTuple):
    """Held-out cells of like width."""

    columns: Array
    probabilities: Array  # (cells, width)
    conformity: Array  # (cells, width)
    of_truth: Array  # (cells,) the conformity of the true category


def _thresholds(parts: list[_Scored], columns: Array) -> Array:
    """Return (columns, misses) thresholds, at which each column's sets miss that often.

    One column's counted misses are noisy. So they are averaged with the misses that the model
    expects there, scaled by how its expectations fared over all columns.
    """
    bins = [np.searchsorted(_BINS, part.conformity, "right") for part in parts]
    expected, counted = np.full((2, len(_BINS) + 1), 10.0)
    for part, own in zip(parts, bins, strict=True):
        expected += np.bincount(own.ravel(), part.probabilities.ravel(), len(expected))
        counted += np.bincount(np.searchsorted(_BINS, part.of_truth, "right"), None, len(counted))
    result, spread = np.zeros((len(columns), len(_MISSES))), np.sqrt(_MISSES * (1 - _MISSES))
    aims = np.stack([_MISSES, 1.25 * _MISSES])
    for part, binned in zip(parts, bins, strict=True):
        masses = part.probabilities * (counted / expected)[binned]
        for cells in ragged.groups(part.columns):
            if (count := len(cells)) < _LEAST_COLUMN_CELLS:
                continue
            steps, mass = part.conformity[cells].ravel(), masses[cells].ravel()
            order = np.argsort(steps)[np.count_nonzero(mass == 0) :]
            steps, mass = steps[order], mass[order]
            # The shares of misses at a threshold just above each step.
            missed = np.searchsorted(np.sort(part.of_truth[cells]), steps, "right") / count
            total = count + _MODEL_CELLS
            blended = (count * missed + _MODEL_CELLS * mass.cumsum() / count) / total
            first = np.searchsorted(blended, aims - _MARGIN * spread / np.sqrt(total))
            second = np.searchsorted(missed, aims + _DOUBT * spread / np.sqrt(count))
            own, further = steps[np.minimum(np.minimum(first, second), len(steps) - 1)]
            # Where many cells share one probability, the final fit must not move it just outside.
            chosen = np.minimum(own, _SLACK * further)
            result[np.searchsorted(columns, part.columns[cells[0]])] = chosen
    return result.astype(np.float32).clip(1e-37)
