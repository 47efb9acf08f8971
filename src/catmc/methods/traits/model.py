"""The fitted graded response model."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.methods.traits.levels import Levels
from catmc.methods.traits.propagation import Posteriors, new_sites, sweep
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record

SCALING = 1.702  # logistic(SCALING * x) is close to the normal distribution function
_SCORING_STEPS = (0.5, 0.5, *[0.7] * 8)  # fixed, so that a row's score depends on that row alone


@dataclass(frozen=True, eq=False)
class GradedModel:
    """The column side, for uncorrelated traits in no particular orientation."""

    levels: Levels
    slopes: Array  # (columns, n)
    cuts: Array  # (columns, most levels - 1), rising, and `FAR` past a column's last
    clear: bool = True  # whether the last factor stands out from noise
    chosen: bool = False  # whether the data chose the number of factors

    def record(self) -> Fields:
        return vars(self) | {"levels": self.levels.record()}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        levels = Levels.from_record(record.part("levels"), layout)
        count, width = levels.shares.shape
        slopes = record.array("slopes", float, count, None)
        cuts = record.array("cuts", float, count, width - 1)
        return cls(levels, slopes, cuts, bool(record["clear"]), bool(record["chosen"]))

    @property
    def size(self) -> int:
        return int(self.slopes.shape[1])

    @property
    def loadings(self) -> Array:
        """(columns, n) correlations between the traits and each column's underlying variable."""
        total = SCALING**2 + (self.slopes**2).sum(axis=1, keepdims=True)
        return np.asarray(self.slopes / np.sqrt(total))

    def posteriors(self, cells: Cells, pool: Pool) -> Posteriors:
        """Return the mean and covariance of each row's traits."""
        weights, sites = np.ones(cells.shape[0], np.float32), new_sites(len(cells))
        coded = self.levels.of_cells(cells)
        return sweep(coded, weights, self.slopes, self.cuts, sites, _SCORING_STEPS, pool).posteriors

    def entries(self, columns: Array) -> tuple[Array, Array]:
        """Return the slopes of these columns' entries in the hidden matrix, after their owners.

        An unordered column of three or more categories has an entry for each: the change in that
        category's log probability, to first order.
        """
        levels, layout = self.levels, self.levels.layout
        unfolded = ~layout.is_ordered(columns) & (layout.column_levels[columns] > 2)
        widths = np.where(unfolded, layout.column_levels[columns], 1)
        owners = np.repeat(np.arange(len(columns)), widths)
        places, codes = columns[owners], np.arange(len(owners)) - pointers_of(widths)[owners]
        shares = levels.counts + levels.shares
        middles = (np.cumsum(shares, axis=1) - shares / 2) / shares.sum(axis=1, keepdims=True)
        gains = 2 * middles[places, levels.of_category[layout.starts[places] + codes]] - 1
        return owners, self.slopes[places] * np.where(unfolded[owners], gains, 1)[:, None]
