"""The values that a numeric column can hold."""

from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array

_MOST_DECIMALS = 10


class Grid(NamedTuple):
    """A column's observed range, and the decimals to which it is written."""

    low: float
    high: float
    decimals: int

    @classmethod
    def of(cls, values: Array) -> "Grid":
        """Return the grid of a column's values, in which NaN is a hole."""
        seen = np.unique(values[np.isfinite(values)])
        if not len(seen):
            return cls(0.0, 0.0, 0)
        exact = (k for k in range(_MOST_DECIMALS) if np.allclose(seen.round(k), seen, 1e-12, 0))
        return cls(float(seen[0]), float(seen[-1]), next(exact, _MOST_DECIMALS))

    def nearest(self, values: Array) -> Array:
        """Return the nearest values that the column could hold."""
        return np.asarray(np.round(values, self.decimals).clip(self.low, self.high))
