"""The distributions of numeric cells, and the means, fills and intervals that follow from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from catmc.data.numbers import Grid
from catmc.methods.rules import Rule
from catmc.runtime.jit import Array

_SHARP = 0.15  # of the column's standard deviation; such cells are calibrated apart from the rest
_PRIOR_CELLS = 20  # held-out cells' worth of trust in the uncalibrated distribution
_FAR = 0.02  # the tail, beyond which probabilities are extrapolated
_FAR_TAILS = 4.0  # degrees of freedom of that extrapolation


class Calibration(NamedTuple):
    """The least central shares that held the truth of a column's held-out cells."""

    spread: float  # the column's standard deviation
    wide: Array
    sharp: Array  # for cells that the rest of their row all but decides

    def shares(self, level: float) -> tuple[float, float]:
        """Return the central shares that cover a share `level` of wide cells, and of sharp ones."""
        prior = (np.arange(_PRIOR_CELLS) + 1) / _PRIOR_CELLS
        wide, sharp = (np.sort(np.append(own, prior)) for own in (self.wide, self.sharp))
        first, second = (
            float(np.interp(level * len(own), np.arange(len(own) + 1), np.append(0, own)))
            for own in (wide, sharp)
        )
        return first, second


@dataclass(frozen=True, eq=False)
class NumberPredictions:
    """The distributions of some cells of one numeric column."""

    support: Array  # (cells, points) rising values
    probabilities: Array  # (cells, points)
    grid: Grid
    calibration: Calibration | None = None

    def expected(self) -> Array:
        return np.asarray(np.vecdot(self.support, self.probabilities))

    def fill(self, rule: Rule) -> Array:
        """Return the mean, or the median by `rule`, as a value that the column could hold."""
        return self.grid.nearest(self.quantile(0.5) if rule == "median" else self.expected())

    def quantile(self, share: float | Array) -> Array:
        """Return each cell's quantile, between the points that have any probability."""
        return self._between(self._middles(), self.support, np.asarray(share), "left")

    def interval(self, level: float) -> Array:
        """Return (cells, 2) bounds that hold the truth for a share `level` of cells."""
        share = np.array(level)
        if self.calibration is not None:
            wide, sharp = self.calibration.shares(level)
            share = np.where(self._is_sharp(self.calibration.spread), sharp, wide)
        ends = [self.quantile((1 + side * share) / 2) for side in (-1, 1)]
        return self.grid.nearest(np.column_stack(ends))

    def calibrated(self, truth: Array, spread: float) -> Calibration:
        """Return the calibration that these cells give, if the fit did not see their truth."""
        shares, sharp = (1 - 2 * self._tail(truth)).astype(np.float32), self._is_sharp(spread)
        return Calibration(spread, np.sort(shares[~sharp]), np.sort(shares[sharp]))

    def surprise(self, truth: Array) -> Array:
        """Return the probability of a value at least as far out as each one, on either side."""
        low, median, high = (self.quantile(share) for share in (_FAR, 0.5, 1 - _FAR))
        spread = 0.0 if self.calibration is None else self.calibration.spread
        spike = (low == median) | (high == median)  # which says nothing of how far others go
        least = np.maximum(np.where(spike, 1.0, 0.1) * spread, max(self.grid.step, 1e-300))
        reach = np.where(truth < median, median - low, high - median)
        reach = np.maximum(np.maximum(reach, (high - low) / 2), least)  # the range may cut it short
        far = stdtr(_FAR_TAILS, stdtrit(_FAR_TAILS, _FAR) * np.abs(truth - median) / reach)
        near = self._tail(truth)
        return np.asarray(2 * np.where(near > _FAR, near, far))

    def _tail(self, truth: Array) -> Array:
        """Return the lesser of the probabilities of at most each value, and of at least it."""
        middles, slack = self._middles(), 0.499 * self.grid.step
        above, below = truth + slack, truth - slack
        at_most = self._between(self.support, middles, above, "right")
        at_least = 1 - self._between(self.support, middles, below, "left")
        return np.asarray(np.minimum(np.minimum(at_most, at_least), 0.5))

    def _is_sharp(self, spread: float) -> Array:
        gaps = (self.support - self.expected()[:, None]) / (spread or 1.0)
        return np.asarray(np.vecdot(gaps**2, self.probabilities) < _SHARP**2)

    def _middles(self) -> Array:
        return np.asarray(self.probabilities.cumsum(axis=1) - self.probabilities / 2)

    def _between(self, known: Array, wanted: Array, at: Array, side: str) -> Array:
        """Interpolate each row of `wanted` at its own place on its rising row of `known`."""
        possible, places = self.probabilities > 0, np.arange(known.shape[1])
        before = known < at[..., None] if side == "left" else known <= at[..., None]
        lower = np.where(possible & before, places, -1).max(axis=1)
        upper = np.where(possible & ~before, places, len(places)).min(axis=1)
        lower = np.where(lower < 0, np.minimum(upper, places[-1]), lower)
        upper, rows = np.where(upper == len(places), lower, upper), np.arange(len(known))
        span = known[rows, upper] - known[rows, lower]
        part = np.divide(at - known[rows, lower], span, out=np.zeros(len(span)), where=span > 0)
        return np.asarray(wanted[rows, lower] + part * (wanted[rows, upper] - wanted[rows, lower]))
