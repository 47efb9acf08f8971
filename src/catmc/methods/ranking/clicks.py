"""The model of clicks: cells that are observed, and have no values to predict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from catmc.data.cells import Layout
from catmc.data.dataset import Dataset
from catmc.errors import InputError
from catmc.methods.base import Model
from catmc.methods.solution import FitReport
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record

REPORT = FitReport("converged", "Read as clicks: there are no values to fit.", (), "nothing", 0)


def refusal(question: str) -> InputError:
    """Return the error for a question that needs ratings."""
    return InputError(
        f"The data is clicks (it has no values, or only one), and {question} needs ratings. "
        "Use top or similar, or fit a column of values that differ."
    )


@dataclass(frozen=True, eq=False)
class ClickModel(Model):
    """It has no parameters: lists come from the pattern of cells, as for any fit."""

    KIND: ClassVar[str] = "clicks"

    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        raise refusal("predicting a cell's value")

    def fold_in(self, data: Dataset, pool: Pool) -> Self:
        return self

    def row_arrays(self) -> dict[str, Array]:
        return {}

    def with_rows(self, arrays: Mapping[str, Array], data: Dataset) -> Self:
        return self

    def record(self) -> Fields:
        return {}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        return cls(layout)
