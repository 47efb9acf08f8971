"""The baseline: each column's own category frequencies."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool
from catmc.model.base import Model
from catmc.model.storage import stored


@stored("frequencies")
@dataclass(frozen=True, eq=False)
class FrequencyModel(Model):
    """Counts plus one half, normalised. An unseen column gets the pooled counts of scale 0."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = ()

    shares: Array  # (columns + 1, width); the last line is for an unseen column

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        return cls.from_counts(cells.layout, cells.category_counts())

    @classmethod
    def from_counts(cls, layout: Layout, counts: Array) -> Self:
        """From `Cells.category_counts`, or a difference of two."""
        table = layout.spread(counts)
        table = np.vstack([table, table[layout.column_scale == 0].sum(axis=0)])
        levels = np.append(layout.column_levels, layout.levels[0])
        table += 0.5 * (np.arange(layout.width) < levels[:, None])
        return cls(layout, table / table.sum(axis=1, keepdims=True))

    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        return np.asarray(self.shares[columns])

    def fold_in(self, cells: Cells, pool: Pool, features: Array | None = None) -> Self:
        return self
