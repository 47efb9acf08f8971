"""What a fit knows of its numeric columns beyond the probabilities of their levels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from catmc.data.cells import Layout
from catmc.data.dataset import Dataset
from catmc.data.numbers import Grid
from catmc.methods.rows import Rows
from catmc.methods.rules import Rule
from catmc.methods.solution import Solution
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record


@dataclass(frozen=True, eq=False)
class NumberPredictions:
    """The distributions of some cells of one numeric column."""

    support: Array  # (cells, points) rising values
    probabilities: Array  # (cells, points)
    grid: Grid

    def expected(self) -> Array:
        return np.asarray((self.support * self.probabilities).sum(axis=1))

    def quantile(self, share: float) -> Array:
        places = (self.probabilities.cumsum(axis=1) >= share).argmax(axis=1)
        return np.asarray(self.support[np.arange(len(places)), places])

    def interval(self, level: float) -> Array:
        """Return (cells, 2) bounds that hold the truth for a share `level` of cells."""
        return np.column_stack([self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)])

    def fill(self, rule: Rule) -> Array:
        """Return the mean, or the median by `rule`, as a value that the column could hold."""
        return self.grid.nearest(self.quantile(0.5) if rule == "median" else self.expected())


@dataclass(frozen=True, eq=False)
class NumberModel:
    """Numeric columns count from 0 here. They are the last columns of the cells."""

    level_values: tuple[Array, ...]
    grids: tuple[Grid, ...]

    @classmethod
    def fit(cls, data: Dataset, solution: Solution, pool: Pool) -> Self:
        assert data.numbers is not None
        count = data.numbers.shape[1]
        codes, levels = data.cells.codes()[:, -count:], data.cells.layout.column_levels[-count:]
        values = []
        for numbers, own, size in zip(data.numbers.T, codes.T, levels, strict=True):
            sums, counts = (np.bincount(own[own >= 0], w, size) for w in (numbers[own >= 0], None))
            values.append(sums / np.maximum(counts, 1))
        return cls(tuple(values), tuple(map(Grid.of, data.numbers.T)))

    def predict(self, fitted: Rows, rows: Array, column: int, pool: Pool) -> NumberPredictions:
        """Predict one column in the rows at these int32 positions, where -1 is an unseen row."""
        values, place = self.level_values[column], fitted.cells.shape[1] - len(self.grids) + column
        found = fitted.model.probabilities(rows, np.full(len(rows), place, np.int32), pool)
        support = np.broadcast_to(values, (len(rows), len(values)))
        return NumberPredictions(support, found[:, : len(values)], self.grids[column])

    def record(self) -> Fields:
        return {"level_values": self.level_values, "grids": [list(grid) for grid in self.grids]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        values, grids = tuple(record["level_values"]), tuple(Grid(*g) for g in record["grids"])
        sizes = layout.column_levels[-len(grids) :].tolist()
        record.require([len(one) for one in values] == sizes, "level_values")
        return cls(values, grids)
