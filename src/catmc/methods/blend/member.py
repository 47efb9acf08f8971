"""What a member of the blend is: its model, its learner, and the table that it learns from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from catmc.data.cells import Layout
from catmc.data.dataset import Dataset
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record


@dataclass(frozen=True, eq=False)
class RowValues:
    """Rows as the members read them."""

    codes: Array  # (rows, columns) int16, with -1 for a hole
    layout: Layout
    # Exact values of the last columns, with NaN for a hole.
    numbers: Array | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, data: Dataset) -> "RowValues":
        return cls(data.cells.codes(), data.cells.layout, numbers=data.numbers)

    def take(self, rows: Array) -> "RowValues":
        """Return just these rows. Position -1 is a row with no cells."""
        codes = np.full((len(rows), self.codes.shape[1]), -1, np.int16)
        codes[rows >= 0] = self.codes[rows[rows >= 0]]
        numbers = None
        if self.numbers is not None:
            numbers = np.full((len(rows), self.numbers.shape[1]), np.nan)
            numbers[rows >= 0] = self.numbers[rows[rows >= 0]]
        return RowValues(codes, self.layout, numbers=numbers)

    def without(self, columns: Array) -> "RowValues":
        """Return the rows with a hole in each of the marked columns."""
        numbers = self.numbers
        if numbers is not None:
            numbers = np.where(columns[len(columns) - numbers.shape[1] :], np.nan, numbers)
        return RowValues(np.where(columns, np.int16(-1), self.codes), self.layout, numbers=numbers)


@dataclass(frozen=True, eq=False)
class Table(RowValues):
    """The rows that a member learns from."""

    positions: list[Array | None]  # each scale's categories on a line, or None if it has no order
    base: Array  # (all categories,) each column's smoothed shares
    cells: int
    stopped: Callable[[], object]  # true once the member should return what it has


class Member(Protocol):
    """Predicts a cell from the rest of its row, so it has no parameters for rows."""

    KIND: ClassVar[str]  # its name in model files

    def predict(self, table: RowValues, rows: Array, columns: Array, out: Array) -> None:
        """Write each cell's probabilities, given the rest of its row, into the zeroed `out`.

        `rows` are int32 positions in `table`, and the cells come grouped by row. `out` is as
        wide as the asked columns, which may be narrower than the table's widest.
        """

    def record(self) -> Fields: ...

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self: ...

    @classmethod
    def learners(cls, table: Table, rng: np.random.Generator, pool: Pool) -> list["Learner"]:
        """Return the learners of this kind that could help the table."""


class Learner(ABC):
    """Fits one member: first without the held-out cells, then on from there with them.

    What it remembers in between is its attributes, which `final` may replace but not alter.
    """

    rng: np.random.Generator

    @abstractmethod
    def first(self, table: Table) -> Member: ...

    @abstractmethod
    def final(self, table: Table) -> Member: ...

    def pilot(self) -> "tuple[Learner, Array] | None":
        """Return a cheap stand-in and the columns that it predicts, if this one is costly."""
        return None


def ask(member: Member, table: RowValues, rows: Array, columns: Array, width: int) -> Array:
    """Return a member's (cells, width) probabilities, for cells that come grouped by row."""
    out = np.zeros((len(rows), width), np.float32)
    member.predict(table, rows.astype(np.int32), columns, out)
    return out


def memory_of(learner: Learner) -> dict[str, Any]:
    """Its attributes, in a form that a checkpoint can hold."""
    return vars(learner) | {"rng": learner.rng.bit_generator.state}


def recall(learner: Learner, memory: dict[str, Any]) -> None:
    learner.rng.bit_generator.state = memory["rng"]
    vars(learner).update(memory, rng=learner.rng)
