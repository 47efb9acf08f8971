"""Each column's categories as a few ordered levels, which is all that a graded model can take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.methods.ordering import category_positions
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record

MOST_LEVELS = 24  # beyond which neighbouring categories are merged
_AXES = 4  # of the correspondence analysis that orders unordered categories


@dataclass(frozen=True, eq=False)
class Levels:
    layout: Layout
    of_category: Array  # (all categories,) uint8; see `Layout.starts`
    counts: Array  # (columns, most levels) cells
    shares: Array  # (columns, most levels) expected before a column's own cells are seen

    @classmethod
    def learn(cls, cells: Cells) -> Self:
        """Keep known orders, and order other categories by the rows that give them."""
        layout, counts = cells.layout, cells.category_counts()
        positions, starts = category_positions(cells), layout.starts
        points = _category_points(cells, counts) if any(p is None for p in positions) else counts
        of_category = np.empty(len(counts), np.uint8)
        shares = np.zeros((len(starts) - 1, min(layout.width, MOST_LEVELS)))
        for scale, position in enumerate(positions):
            columns = np.flatnonzero(layout.column_scale == scale)
            places = starts[columns, None] + np.arange(layout.levels[scale])
            if position is not None:
                of_category[places], shares[columns] = _merged(
                    position, counts[places].sum(axis=0), shares.shape[1]
                )
                continue
            for column, own in zip(columns, places, strict=True):
                of_category[own], shares[column] = _merged(
                    _principal_axis(points[own], counts[own]), counts[own], shares.shape[1]
                )
        totals = np.zeros_like(shares)
        owners = np.repeat(np.arange(len(shares)), layout.column_levels)
        np.add.at(totals, (owners, of_category), counts)
        return cls(layout, of_category, totals, shares)

    def record(self) -> Fields:
        return {"of_category": self.of_category, "counts": self.counts, "shares": self.shares}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        shape = len(layout.column_scale), min(layout.width, MOST_LEVELS)
        of_category = record.indices("of_category", range(shape[1]), int(layout.starts[-1]))
        counts, shares = (record.array(name, float, *shape) for name in ("counts", "shares"))
        return cls(layout, of_category.astype(np.uint8), counts, shares)

    @property
    def varied(self) -> Array:
        """(columns,) whether a column's cells are on more than one level."""
        return np.asarray((self.counts > 0).sum(axis=1) > 1)

    def of_cells(self, cells: Cells) -> Compressed:
        """Return the cells by row, with levels in place of categories."""
        pointers, columns, categories = cells.by_row
        levels = self.of_category[self.layout.starts[columns] + categories]
        return Compressed(pointers, columns, levels)

    def members(self, column: int) -> list[Array]:
        """Return the categories on each of a column's levels."""
        own = self.of_category[slice(*self.layout.starts[column : column + 2])]
        return [np.flatnonzero(own == level) for level in range(own.max() + 1)]


def _merged(position: Array, counts: Array, width: int) -> tuple[Array, Array]:
    """Return each category's level, and the levels' smoothed shares, padded to `width`."""
    order = np.argsort(position, kind="stable")
    shares = (counts[order] + 1.0) / (counts + 1.0).sum()
    ranks = np.arange(len(order))
    if len(order) > MOST_LEVELS:
        middles = np.cumsum(shares) - shares / 2
        ranks = np.unique((middles * MOST_LEVELS).astype(int), return_inverse=True)[1]
    return ranks[np.argsort(order)], np.bincount(ranks, shares, width)


def _category_points(cells: Cells, counts: Array) -> Array:
    """Return (all categories, axes) the mean of the rows that give each category.

    Rows are placed by multiple correspondence analysis, by subspace iteration.
    """
    from scipy.sparse import csr_array

    layout, (rows, columns, categories) = cells.layout, cells.triples()
    places, sizes = layout.starts[columns] + categories, np.maximum(counts, 1)[:, None]
    marks = csr_array((np.ones(len(rows)), (rows, places)), (cells.shape[0], len(counts)))
    totals = np.maximum(layout.column_totals(counts), 1)[:, None]
    points = np.random.default_rng(0).standard_normal((len(counts), _AXES))
    for _ in range(12):
        points = np.linalg.qr(points * np.sqrt(sizes))[0] / np.sqrt(sizes)
        points = marks.T @ (marks @ points) / sizes - 0.5 * points
        centres = layout.column_totals(points * counts[:, None]) / totals
        points -= np.repeat(centres, layout.column_levels, axis=0)
    return np.asarray(points * (counts > 0)[:, None])


def _principal_axis(points: Array, counts: Array) -> Array:
    """Return the categories' positions along the line on which they differ most."""
    position = points @ np.linalg.eigh((points.T * counts) @ points)[1][:, -1]
    return np.asarray(position if position[0] <= position[-1] else -position)
