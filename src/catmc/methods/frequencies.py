"""The baseline: each column's own category frequencies."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record


@dataclass(frozen=True, eq=False)
class FrequencyModel:
    """Counts plus one half, normalised. An unseen column gets the pooled counts of scale 0."""

    layout: Layout
    shares: Array  # (columns + 1, width); the last line is for an unseen column

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        return cls.from_counts(cells.layout, cells.category_counts())

    @classmethod
    def from_counts(cls, layout: Layout, counts: Array) -> Self:
        """From `Cells.category_counts`, or a difference of two."""
        table = layout.spread(counts)
        table = np.vstack([table, table[layout.column_scale == 0].sum(axis=0)])
        table += 0.5 * _real(layout)
        return cls(layout, table / table.sum(axis=1, keepdims=True))

    def probabilities(self, columns: Array) -> Array:
        """Return (cells, width) probabilities, which do not depend on the row."""
        return np.asarray(self.shares[columns])

    def record(self) -> Fields:
        return {"shares": self.shares[_real(self.layout)]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        real = _real(layout)
        shares = np.zeros(real.shape)
        shares[real] = record.array("shares", float, int(real.sum()))
        return cls(layout, shares)


def _real(layout: Layout) -> Array:
    """Mark the entries of `shares` that are not padding."""
    levels = np.append(layout.column_levels, layout.levels[0])
    return np.asarray(np.arange(layout.width) < levels[:, None])
