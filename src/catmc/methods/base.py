"""What every fitted model can do, whichever method made it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from catmc.data.cells import Layout
from catmc.data.dataset import Dataset
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """Probabilities for the cells of a matrix, by position.

    A model has a row side, which is `row_arrays`, and a column side, which is `record`. The
    column side may be shared without revealing a row. Both are file format.
    """

    KIND: ClassVar[str]  # its name in model files

    layout: Layout

    @abstractmethod
    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        """Return (cells, layout.width) probabilities, zero-padded, for int32 positions.

        Position -1 is a row or column never seen, predicted from the prior. An unseen column is
        on scale 0.
        """

    def probabilities_at(
        self, rows: Array, columns: Array, times: Array | None, pool: Pool
    ) -> Array:
        """Return `probabilities` for cells at these times, which most models do not use."""
        return self.probabilities(rows, columns, pool)

    @abstractmethod
    def fold_in(self, data: Dataset, pool: Pool) -> Self:
        """Return a model with these columns, unchanged, and the rows of `data` alone.

        Each row's result depends on that row only.
        """

    @abstractmethod
    def row_arrays(self) -> dict[str, Array]:
        """Return the rows' parameters as unpadded arrays with one entry for each row."""

    @abstractmethod
    def with_rows(self, arrays: Mapping[str, Array], data: Dataset) -> Self:
        """Return these columns with other rows, given by their `row_arrays` and their data."""

    @abstractmethod
    def record(self) -> Fields:
        """Return the column side, unpadded, with every constant that predictions depend on."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        """Return the model with this column side, checked against the layout, and no rows."""

    def widen_sets(
        self, sets: Array, probabilities: Array, rows: Array, columns: Array, level: float
    ) -> Array:
        """Return prediction sets, widened for any cells that are unlike the held-out ones."""
        return sets

    def screen(self, rows: Array, columns: Array) -> Array | None:
        """Return (rows, columns) cheap scores that rise with the expected category, if any.

        `top` uses them to pick the few columns whose probabilities are worth computing.
        """
        return None
