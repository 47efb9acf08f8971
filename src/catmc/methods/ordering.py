"""Finding the order of text labels that many columns share, such as "agree" and "disagree".

If the labels lie on one line, the association between any two columns is mostly the product of
one vector of positions with itself. So that vector leads the pooled squared cross-tabulations.
"""

import numpy as np

from catmc.data.cells import Cells
from catmc.runtime.jit import Array

_LEAST_COLUMNS = 3
_MOST_INDICATORS = 720
_MOST_ROWS = 4000
_LEAD = 1.5  # times the mean eigenvalue, which is all that labels with no order would reach
# Association that every pair of columns shows may be response style, so it counts for less.
_COMMON_WEIGHT = 0.1


def category_positions(cells: Cells) -> list[Array | None]:
    """For each scale, its categories' positions on a line, or None if it has no order."""
    layout = cells.layout
    columns = np.bincount(layout.column_scale, minlength=len(layout.levels))
    positions: list[Array | None] = []
    for scale, levels in enumerate(layout.levels.tolist()):
        if layout.ordered[scale] or levels <= 2:
            positions.append(np.arange(levels, dtype=float))
        elif not layout.declared[scale] and columns[scale] >= _LEAST_COLUMNS and levels <= 20:
            positions.append(_discover(_densest(cells, scale, _MOST_INDICATORS // levels), levels))
        else:
            positions.append(None)
    return positions


def _densest(cells: Cells, scale: int, most: int) -> Array:
    """Codes of the best-observed rows and columns of a scale."""
    layout = cells.layout
    counts = layout.column_totals(cells.category_counts())
    own = np.flatnonzero(layout.column_scale == scale)
    chosen = own[np.argsort(-counts[own], kind="stable")[:most]]
    place = np.full(cells.shape[1], -1)
    place[chosen] = np.arange(len(chosen))
    busiest = np.argsort(-np.diff(cells.by_row.pointers), kind="stable")[:_MOST_ROWS]
    rows, columns, values = cells.take_rows(busiest).triples()
    codes = np.full((len(busiest), len(chosen) + 1), -1, np.int16)
    codes[rows, place[columns]] = values
    return codes[:, :-1]


def _discover(codes: Array, levels: int) -> Array | None:
    count = codes.shape[1]
    seen = (codes >= 0).astype(np.float32)
    marks = (codes[:, :, None] == np.arange(levels)).astype(np.float32)
    shares = (marks.sum(axis=(0, 1)) + 0.5) / (seen.sum() + levels / 2)
    own = marks.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)[:, None]
    marks = ((marks - own) * seen[:, :, None] / np.sqrt(shares)).astype(np.float32)
    flat = marks.reshape(len(codes), -1)
    pairs = seen.T @ seen * (1 - np.eye(count))
    tables = (flat.T @ flat).reshape(count, levels, count, levels).transpose(0, 2, 1, 3)
    tables = tables * (pairs > 0)[:, :, None, None]
    common = tables.sum(axis=(0, 1)) / max(pairs.sum(), 1)
    tables -= (1 - np.sqrt(_COMMON_WEIGHT)) * pairs[:, :, None, None] * common
    lines = tables.transpose(2, 0, 1, 3).reshape(levels, -1)
    # What independent columns would give: each table's entries have the variance of its margins.
    margins = marks.transpose(1, 2, 0) @ marks.transpose(1, 0, 2)
    margins /= np.maximum(seen.sum(axis=0), 1)[:, None, None]
    noise = np.tensordot(pairs @ np.trace(margins, axis1=1, axis2=2), margins, 1)
    values, vectors = np.linalg.eigh(lines @ lines.T - noise)
    # Three labels lose little on a line, since response styles supply the other direction.
    if levels > 3 and values[-1] <= _LEAD * np.abs(values).sum() / (levels - 1):
        return None
    found = vectors[:, -1] / np.sqrt(shares)
    ranks = np.argsort(np.argsort(found, kind="stable")).astype(float)
    return ranks if ranks[0] <= ranks[-1] else levels - 1 - ranks
