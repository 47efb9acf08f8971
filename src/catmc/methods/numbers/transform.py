"""Johnson's transformation, which makes a skewed or heavy-tailed column roughly normal.

    z = (asinh((x - origin) / width) - centre) / spread

A great width leaves the column as it is, and a tiny one with the origin at 0 takes its logarithm.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from catmc.runtime.jit import Array

_POINTS = 400  # quantiles by which a transformation is judged
_LIMIT = 6.0  # standard deviations, beyond which an outlier says no more
_NEEDED_GAIN = 0.6  # the misfit, relative to a simpler transformation's, that justifies another
_STRAYS, _STRAY_SHARE = 2, 0.002  # cells at each end that may be slips of the pen
_STRAY_REACH = 4.0  # times as far from the median as the rest go


def winsorised(values: Array) -> Array:
    """Return the values with lone wild ones drawn in, so that they move no fill. Tails stay."""
    count = max(_STRAYS, int(_STRAY_SHARE * len(values)))
    if len(values) < 10 * count:
        return values
    places = [count, len(values) // 2, len(values) - 1 - count]
    low, median, high = np.partition(values, places)[places]
    reach = _STRAY_REACH * max(median - low, high - median)
    return values.clip(median - reach, median + reach) if reach else values


class Transform(NamedTuple):
    origin: float
    width: float
    centre: float
    spread: float

    @classmethod
    def of(cls, values: Array) -> "Transform":
        """Return the simplest transformation that straightens the values' normal quantile plot."""
        shares = (np.arange(_POINTS) + 0.5) / _POINTS
        values = winsorised(values) if len(values) else shares
        points = np.quantile(values, shares, method="inverted_cdf")
        low, median, high = points[0], points[_POINTS // 2], points[-1]
        size = float(np.abs(points - median).mean())
        if not size:
            return cls(float(median), float(np.ptp(values)) or 1.0, 0.0, 0.1)
        ranks = points.searchsorted(points) + points.searchsorted(points, "right")
        scores = ndtri(ranks / (2 * _POINTS))
        tiers = [
            [(median, 1e3 * size)],
            [(0.0, low / 100)] if low > 0 else [],
            [(origin, size * ratio) for origin in (low, median, high) for ratio in (0.2, 0.6, 2)],
        ]
        best, least = tiers[0][0], np.inf
        for tier in filter(None, tiers):
            fits = [np.corrcoef(np.arcsinh((points - a) / b), scores)[0, 1] for a, b in tier]
            if (misfit := 1.002 - max(fits)) < _NEEDED_GAIN * least:
                best, least = tier[int(np.argmax(fits))], misfit
        bent = np.arcsinh((points - best[0]) / best[1])
        return cls(*map(float, (*best, bent.mean(), bent.std())))

    def forward(self, values: Array) -> Array:
        bent = np.arcsinh((values - self.origin) / self.width)
        return np.asarray(((bent - self.centre) / self.spread).clip(-_LIMIT, _LIMIT))

    def offsets(self, scores: Array, low: float, high: float) -> Array:
        """Invert scores within bounds, in widths from the origin so that float32 will do."""
        ends = np.arcsinh((np.array([low, high]) - self.origin) / self.width).clip(-80, 80)
        return np.asarray(np.sinh((self.centre + self.spread * scores).clip(*ends.tolist())))

    def inverse(self, scores: Array, low: float, high: float) -> Array:
        return np.asarray(self.origin + self.width * self.offsets(scores, low, high).astype(float))
