"""What a fit knows of its numeric columns beyond the probabilities of their levels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from catmc.data.cells import Layout
from catmc.data.dataset import Dataset
from catmc.data.numbers import Grid
from catmc.methods.numbers.column import NumberColumn, Regressed
from catmc.methods.numbers.fit import fit_columns
from catmc.methods.numbers.predictions import NumberPredictions
from catmc.methods.numbers.refill import Refiller
from catmc.methods.numbers.scores import NumberScores, relative_errors
from catmc.methods.rows import Rows
from catmc.methods.solution import Solution
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool, even_edges
from catmc.runtime.record import Fields, Record

__all__ = ["NumberModel", "NumberPredictions"]

_BLOCK = 4096  # cells predicted in one task


@dataclass(frozen=True, eq=False)
class NumberModel:
    """Numeric columns count from 0 here. They are the last columns of the cells.

    Attributes
    ----------
    held_out : tuple of NumberScores or None
        Each column's errors on the cells that the fit held out, if it held out any.
    holes : tuple of int
        How many holes each column had.
    """

    columns: tuple[NumberColumn, ...]
    refillers: tuple[Refiller, ...]
    held_out: tuple[NumberScores | None, ...]
    holes: tuple[int, ...]

    @classmethod
    def fit(
        cls,
        data: Dataset,
        solution: Solution,
        pool: Pool,
        wanted: Array | None = None,
        seed: int = 0,
        monitor: Monitor | None = None,
    ) -> Self:
        """Fit after the method. Only the `wanted` columns get a regression, and scores."""
        assert data.numbers is not None
        count = data.numbers.shape[1]
        wanted = np.ones(count, bool) if wanted is None else wanted
        holes = np.isnan(data.numbers) if data.holes is None else data.holes[:, -count:]
        rng, monitor = np.random.default_rng([seed, 2]), monitor or Monitor(None, None)
        found = fit_columns(data, solution, wanted, rng, pool, monitor)
        return cls(*found, tuple(holes.sum(axis=0).tolist()))

    @property
    def grids(self) -> tuple[Grid, ...]:
        return tuple(column.grid for column in self.columns)

    def predict(self, fitted: Rows, rows: Array, column: int, pool: Pool) -> NumberPredictions:
        """Predict one column in the rows at these int32 positions, where -1 is an unseen row."""
        own, place = self.columns[column], fitted.cells.shape[1] - len(self.columns) + column
        levels = fitted.model.probabilities(rows, np.full(len(rows), place, np.int32), pool)
        levels = levels[:, : len(own.marginal.shares)]

        def block(start: int, stop: int) -> NumberPredictions:
            regressed = self._regressed(fitted.data, rows[start:stop], own, place)
            return own.predict(levels[start:stop], regressed)

        parts = pool.blocks(block, even_edges(max(len(rows), 1), _BLOCK))
        support = np.vstack([part.support for part in parts])
        probabilities = np.vstack([part.probabilities for part in parts])
        return NumberPredictions(support, probabilities, own.grid, own.calibration)

    def _regressed(
        self, data: Dataset, rows: Array, own: NumberColumn, place: int
    ) -> Regressed | None:
        if own.trees is None:
            return None
        refiller, known = self.refillers[own.panel], rows >= 0
        values = np.full((len(rows), refiller.coding.starts[-1]), np.nan, np.float32)
        if data.numbers is not None:
            codes = data.cells.take_rows(rows[known]).codes()
            values[known] = refiller.coding.values(codes, data.numbers[rows[known]])
        inputs, scores, spreads, means = refiller.refill(values, place, own.marginal.bounds)
        steps = own.marginal.spread * own.trees.predict(inputs)[:, 0].astype(float)
        return Regressed(means, steps, scores, spreads, refiller.coding.transform_of(place))

    def describe(self) -> list[str]:
        """Return the held-out errors of the columns with holes, as sentences."""
        pairs = [(s, n) for s, n in zip(self.held_out, self.holes, strict=True) if s and n]
        if not pairs:
            return []
        scores, holes = zip(*pairs, strict=True)
        cells, (rmse, mae) = sum(one.cells for one in scores), relative_errors(scores, holes)
        return [
            f"Error on {cells:,} held-out number{'s' * (cells != 1)}: RMSE {rmse:.0%} of that of "
            f"each column's mean, and MAE {mae:.0%} of that of its median."
        ]

    def record(self) -> Fields:
        return {
            "columns": [column.record() for column in self.columns],
            "refillers": [refiller.record() for refiller in self.refillers],
            "held_out": [scores and list(scores) for scores in self.held_out],
            "holes": list(self.holes),
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        refillers = tuple(Refiller.from_record(one, layout) for one in record.parts("refillers"))
        sizes, parts = [int(one.coding.starts[-1]) for one in refillers], record.parts("columns")
        first, columns = len(layout.column_scale) - len(parts), []
        record.require(first >= 0, "columns")
        for place, part in enumerate(parts, first):
            columns.append(
                own := NumberColumn.from_record(part, layout.column_levels[place], sizes)
            )
            part.require(own.panel < 0 or place in refillers[own.panel].coding.columns, "panel")
        held_out = tuple(one and NumberScores(*one) for one in record["held_out"])
        return cls(tuple(columns), refillers, held_out, tuple(record["holes"]))
