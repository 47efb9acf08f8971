"""Local residual draws: a prediction, plus the residual of a row whose prediction is close.

The result is the nearest observed value. Donors are matched on the predicted spread too, which
keeps a U-shaped relation, and are picked by their bootstrap weights.
"""

from typing import NamedTuple

import numpy as np

from catmc.methods.chained.variables import Variable
from catmc.runtime.jit import Array, kernel

STRATUM = 80  # the fewest donors in a stratum of spread
_MAX_STRATA = 8
_WINDOW = 16  # donors open to one hole
_WIDE_WINDOW = 96  # and to one whose value other cells restrict
# A key holds a stratum, a prediction, and a position that is scrambled so that ties have no order.
_SCRAMBLE, _UNSCRAMBLE, _LOW_BITS = 2654435761, 244002641, 0xFFFFFFFF


class Matching(NamedTuple):
    """A number's regressions, evaluated in every row."""

    variable: Variable
    donors: Array  # the observed rows
    weights: Array
    means: Array
    spreads: Array | None

    def draw(self, rows: Array, uniforms: Array) -> Array:
        """Return a position in the column's support for each row."""
        donors, firsts, window = self._windows(rows, _WINDOW)
        return self._moved(rows, _pick(donors, firsts, window, self.weights, uniforms))

    def distribution(self, rows: Array) -> tuple[Array, Array]:
        """Return (rows, points) positions in the column's support, and their probabilities."""
        donors, firsts, window = self._windows(rows, _WIDE_WINDOW)
        donors = donors[firsts[:, None] + np.arange(window)]
        codes, weights = self._moved(rows.repeat(window), donors.ravel()), self.weights[donors]
        return codes.reshape(donors.shape), weights / weights.sum(axis=1, keepdims=True)

    def _windows(self, rows: Array, window: int) -> tuple[Array, Array, int]:
        """Return the donors in order, where each row's window of them begins, and its width."""
        spreads, edges = self.means, self.means[:0]
        if self.spreads is not None:
            spreads, count = self.spreads, min(len(self.donors) // STRATUM, _MAX_STRATA)
            sample = np.sort(spreads[self.donors[:: len(self.donors) // 1000 + 1]])
            edges = sample[len(sample) * np.arange(1, count) // count]
        keys = _keys(np.append(rows, self.donors), self.means, spreads, edges)
        keys.sort()
        window = min(window, max(len(self.donors) // 4, 3), len(self.donors))
        return *_merge(keys, self.donors, window), window

    def _moved(self, rows: Array, donors: Array) -> Array:
        one = self.variable
        return _move(
            one.codes[donors], self.means[rows] - self.means[donors], one.scale, one.spikes
        )


@kernel
def _keys(rows: Array, means: Array, spreads: Array, edges: Array) -> Array:
    keys = np.zeros(len(rows), np.int64)
    for n in range(len(rows)):
        stratum = 0
        for k in range(len(edges)):
            stratum += spreads[rows[n]] > edges[k]
        mean = int((min(max(float(means[rows[n]]), -30.0), 30.0) + 32) * (1 << 20))
        keys[n] = stratum << 58 | mean << 32 | n * _SCRAMBLE & _LOW_BITS
    return keys


@kernel
def _merge(keys: Array, donors: Array, window: int) -> tuple[Array, Array]:
    """Split sorted keys, of holes and then donors. A window stays within its stratum if it can."""
    holes = len(keys) - len(donors)
    ordered, firsts = np.zeros(len(donors), np.int64), np.zeros(holes, np.int64)
    strata, bounds, passed = np.zeros(holes, np.int64), np.zeros(_MAX_STRATA + 1, np.int64), 0
    for key in keys:
        n = (key & _LOW_BITS) * _UNSCRAMBLE & _LOW_BITS
        if n < holes:
            firsts[n], strata[n] = passed - window // 2, key >> 58
        else:
            ordered[passed] = donors[n - holes]
            passed += 1
            bounds[(key >> 58) + 1] = passed
    for k in range(_MAX_STRATA):
        bounds[k + 1] = max(bounds[k], bounds[k + 1])
    for n in range(holes):
        firsts[n] = max(min(max(firsts[n], bounds[strata[n]]), bounds[strata[n] + 1] - window), 0)
    return ordered, firsts


@kernel
def _pick(donors: Array, firsts: Array, window: int, weights: Array, uniforms: Array) -> Array:
    masses, chosen = np.zeros(len(donors) + 1), np.zeros(len(firsts), np.int64)
    for n in range(len(donors)):
        masses[n + 1] = masses[n] + weights[donors[n]]
    for n in range(len(firsts)):
        place = first = firsts[n]
        mass = masses[first] + uniforms[n] * (masses[first + window] - masses[first])
        for k in range(1, window):
            place += masses[first + k] <= mass
        chosen[n] = donors[place]
    return chosen


@kernel
def _move(codes: Array, gaps: Array, scale: Array, spikes: Array) -> Array:
    """Move each donor's value by the gap between the predictions, unless it is a spike."""
    for n in range(len(codes)):
        code = codes[n]
        if not spikes[code]:
            twice = 2 * (scale[code] + gaps[n])
            while code + 1 < len(scale) and scale[code] + scale[code + 1] < twice:
                code += 1
            while code > 0 and scale[code - 1] + scale[code] > twice:
                code -= 1
            codes[n] = code
    return codes
