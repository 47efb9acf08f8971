"""What a fit returns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from catmc.data.cells import Cells
from catmc.methods.base import Model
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


class ValidationPredictions(NamedTuple):
    """Cells that were predicted without being fitted, in row order."""

    cells: Cells
    probabilities: Array  # (cells, width)

    def of_columns(self, column: int) -> tuple[Array, Array, Array]:
        """Return one column's held-out rows, true categories and (cells, levels) probabilities."""
        rows, columns, truth = self.cells.triples()
        own, levels = np.flatnonzero(columns == column), self.cells.layout.column_levels[column]
        return rows[own], truth[own], self.probabilities[own, :levels]


class Solution(NamedTuple):
    """`trial` calibrates prediction sets; without it, they cost one more fit on first use."""

    model: Model
    report: FitReport
    trial: ValidationPredictions | None = None
