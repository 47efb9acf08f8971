"""What a solver is given, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

from catmc.data.cells import Cells
from catmc.kernels.jit import Array
from catmc.model.base import Model
from catmc.model.storage import stored


@dataclass(frozen=True)
class Problem:
    """`start` is an earlier model of the leading rows and columns, for a warm refit."""

    cells: Cells
    row_features: Array | None = None  # (rows, features), standardised
    column_features: Array | None = None
    start: Model | None = None


@stored("fit-report")
@dataclass(frozen=True)
class FitReport:
    """How a fit ended."""

    status: str  # "converged", "max_iter", "max_time", "interrupted", or a solver's own
    message: str  # the same in a sentence, with the remedy if there is one
    trace: tuple[float, ...]  # one value per iteration
    trace_name: str  # what those values are
    rank: int


class Trial(NamedTuple):
    """Cells that were predicted without being fitted, in row order."""

    cells: Cells
    probabilities: Array  # (cells, width)


class Solution(NamedTuple):
    """`trial` calibrates prediction sets; without it, they cost one more fit on first use."""

    model: Model
    report: FitReport
    trial: Trial | None = None


def held_out_count(cells: int) -> int:
    """How many cells to hold out: a tenth, up to a number that settles any choice."""
    return min(cells // 10, 20_000)
