"""Finding the entries of a low-rank matrix that leave the box, without forming the matrix."""

from typing import NamedTuple

import numpy as np

from catmc.methods.convex.response import Box
from catmc.methods.convex.thresholding import LowRank
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges

_BLOCK_ENTRIES = 1 << 21
_BLOCKS_AT_ONCE = 16


class BoxViolations(NamedTuple):
    keys: Array  # flat positions, rising, of entries outside the box or within rounding of its edge
    excess_norm: float  # bounds the nuclear norm of the excess in the entries left unlisted


def find_violations(matrix: LowRank, box: Box, capacity: int, pool: Pool) -> BoxViolations:
    """List up to `capacity` entries outside the box, skipping factors too short to reach it."""
    left, right = matrix.factors(matrix.left.dtype)
    row_norms, column_norms = np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1)
    rounding = 4 * np.finfo(left.dtype).eps * (matrix.rank + 2)
    margin = float(rounding * row_norms.max() * column_norms.max())
    lower, upper = box[0] + margin, box[1] - margin
    reach = min(-lower, upper)
    rows = np.flatnonzero(row_norms * column_norms.max() >= reach)
    rows, columns = rows[np.argsort(-row_norms[rows])], np.argsort(-column_norms)
    right, column_norms = right[columns], column_norms[columns]

    def block(start: int, stop: int) -> BoxViolations:
        count = np.count_nonzero(row_norms[rows[start]] * column_norms >= reach)
        entries = left[rows[start:stop]] @ right[:count].T
        places = np.flatnonzero((entries < lower) | (entries > upper))
        found = entries.ravel()[places].astype(np.float64)
        down, across = np.divmod(places, count)
        excess = np.maximum(lower - found, found - upper)
        excess_norm = float(np.sqrt(np.bincount(down, excess**2)).sum())
        return BoxViolations(rows[start + down] * len(right) + columns[across], excess_norm)

    edges = even_edges(len(rows), max(16, _BLOCK_ENTRIES // len(right)))
    keys, excess_norm = [np.zeros(0, np.int64)], 0.0
    for first in range(0, len(edges) - 1, _BLOCKS_AT_ONCE):
        for part in pool.blocks(block, edges[first : first + _BLOCKS_AT_ONCE + 1]):
            if len(part.keys) <= capacity:
                keys.append(part.keys)
                capacity -= len(part.keys)
            else:
                excess_norm += part.excess_norm
    return BoxViolations(np.sort(np.concatenate(keys)), excess_norm)
