"""The values that a numeric column can hold."""

from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array

_SAMPLE = 5000  # values by which the precision is judged
_DIGITS = 12  # significant ones, beyond which a column is taken to be unrounded
_EXCEPTIONS = 0.01  # the share of cells that may be written more finely than their column


class Grid(NamedTuple):
    """A column's observed range, and the precision to which it is written."""

    low: float
    high: float
    decimals: int
    step: float = 0.0  # its values are multiples of this, such as 0.1, 1 or 25, if it is not 0

    @classmethod
    def of(cls, values: Array) -> "Grid":
        """Return the grid of a column's values, in which NaN is a hole."""
        seen = values[np.isfinite(values)]
        if not len(seen):
            return cls(0.0, 0.0, 0, 1.0)
        low, high, size = float(seen.min()), float(seen.max()), float(np.abs(seen).max())
        seen = seen[seen != 0] if size else seen  # zeros suit any precision
        seen = seen[:: -(-len(seen) // _SAMPLE)]
        single = size < 1e38 and bool((seen.astype(np.float32) == seen).all())
        most = int(np.clip(_DIGITS - np.log10(np.median(np.abs(seen)) or 1), 1, 290))
        for decimals in range(most):
            rounded = seen.round(decimals)
            exact = np.isclose(rounded, seen, 1e-14, 0)
            if single:
                exact |= rounded.astype(np.float32) == seen
            if exact.mean() >= 1 - _EXCEPTIONS:
                units = np.unique(np.rint(rounded[exact] * 10.0**decimals))
                countable = len(units) > 1 and np.abs(units).max() < 2**53
                step = int(np.gcd.reduce(units.astype(np.int64))) if countable else 1
                if single:
                    low, high = (float(str(np.float32(end))) for end in (low, high))
                return cls(low, high, decimals, step / 10**decimals)
        return cls(low, high, most)

    def nearest(self, values: Array) -> Array:
        """Return the nearest values that the column could hold."""
        if self.step:
            values = np.rint(values / self.step) * self.step
        rounded = np.round(values, self.decimals)
        return np.asarray(rounded.clip(self.low, self.high) + 0.0)  # and not -0.0
