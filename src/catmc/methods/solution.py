"""What a fit returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, final

import numpy as np

from catmc.data import ragged
from catmc.data.cells import Cells
from catmc.methods.base import Model
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record


@dataclass(frozen=True)
class FitReport:
    """How a fit ended."""

    status: str  # "converged", "max_iter", "max_time", "interrupted", or a solver's own
    message: str  # the same in a sentence, with the remedy if there is one
    trace: tuple[float, ...]  # one value per iteration
    trace_name: str  # what those values are
    rank: int

    @classmethod
    def from_record(cls, record: Record) -> "FitReport":
        trace = tuple(record.array("trace", float, None).tolist())
        return replace(cls(**record.fields), trace=trace)

    def record(self) -> Fields:
        return vars(self) | {"trace": np.array(self.trace, float)}


@final
@dataclass(frozen=True, eq=False)
class ValidationPredictions:
    """Cells that were predicted without being fitted, in row order."""

    cells: Cells
    probabilities: Array  # (cells, width); or each cell's levels end to end, with no padding
    folds: Array | None = None  # (cells,) which fit left each one out, if there were several

    def of_cells(self, places: Array) -> Array:
        """Return these cells' probabilities, zero-padded to the widest of their columns."""
        levels = self.cells.layout.column_levels[self.cells.by_row.indices[places]]
        width = int(levels.max(initial=1))
        if self.probabilities.ndim == 2:
            return np.asarray(self.probabilities[places, :width])
        real, table = ragged.real(levels, width), np.zeros((len(places), width))
        table[real] = self.probabilities[ragged.entries(self._starts[places], levels)]
        return table

    def of_columns(self, column: int) -> tuple[Array, Array, Array]:
        """Return one column's held-out rows, true categories and (cells, levels) probabilities."""
        rows, columns, truth = self.cells.triples()
        own, levels = np.flatnonzero(columns == column), self.cells.layout.column_levels[column]
        return rows[own], truth[own], self.of_cells(own) if len(own) else np.zeros((0, levels))

    @cached_property
    def _starts(self) -> Array:
        return pointers_of(self.cells.layout.column_levels[self.cells.by_row.indices])


class Solution(NamedTuple):
    """`trial` calibrates prediction sets; without it, they cost one more fit on first use."""

    model: Model
    report: FitReport
    trial: ValidationPredictions | None = None
