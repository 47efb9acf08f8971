"""How near the fills of numeric cells come, beside the column's own mean and median."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from catmc.methods.numbers.predictions import NumberPredictions
from catmc.runtime.jit import Array


class NumberScores(NamedTuple):
    """Errors on cells that a fit did not see, in the column's units.

    Attributes
    ----------
    cells : int
    rmse, baseline_rmse : float
        Of the default fill, and of the column's mean.
    mae, baseline_mae : float
        Of the fill by `rule="median"`, and of the column's median.
    coverage, width : float
        The share of the cells that their intervals held, and the intervals' mean width.
    """

    cells: int
    rmse: float
    baseline_rmse: float
    mae: float
    baseline_mae: float
    coverage: float
    width: float

    @classmethod
    def of(cls, errors: Array) -> "NumberScores":
        """From the lines that `cell_errors` gives."""
        size = float(np.abs(errors[:2]).max()) or 1.0  # so that no square overflows
        roots = size * np.sqrt(np.square(errors[:2] / size).mean(axis=1))
        return cls(errors.shape[1], *roots.tolist(), *np.abs(errors[2:]).mean(axis=1).tolist())


def cell_errors(found: NumberPredictions, truth: Array, known: Array, level: float) -> Array:
    """Return (6, cells) errors in the order of `NumberScores`. `known` is the fitted column."""
    known = known[np.isfinite(known)]
    mean, median = (known.mean(), np.median(known)) if len(known) else (0.0, 0.0)
    low, high = found.interval(level).T
    slack = 1e-6 * found.grid.step
    guesses = found.fill("mode"), mean, found.fill("median"), median
    inside = (low - slack <= truth) & (truth <= high + slack)
    return np.array([*(guess - truth for guess in guesses), inside, high - low])


def relative_errors(
    scores: Sequence[NumberScores], weights: Sequence[float]
) -> tuple[float, float]:
    """Return the RMSE and the MAE as shares of the baselines', over columns of any units."""
    ratios = [
        (s.rmse / s.baseline_rmse, s.mae / s.baseline_mae) if s.baseline_mae else (1.0, 1.0)
        for s in scores
    ]
    squares, sizes = np.transpose(ratios)
    rmse = np.sqrt(np.average(squares**2, weights=weights))
    return float(rmse), float(np.average(sizes, weights=weights))
