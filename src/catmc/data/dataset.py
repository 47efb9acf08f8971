"""The cells together with all that belongs to their rows and columns: what a method fits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from catmc.data.cells import Cells
from catmc.runtime.compressed import Compressed, pointers_of
from catmc.runtime.jit import Array


@dataclass(frozen=True, eq=False)
class Dataset:
    """Observed cells and their side information, which every selection keeps aligned.

    A new array joins by a field here, and its name in `ROW_FIELDS` or `CELL_FIELDS`.
    """

    # Each with its value for "unknown".
    ROW_FIELDS: ClassVar[dict[str, float]] = {
        "row_features": 0.0,
        "numbers": np.nan,
        "holes": False,
        "groups": -1,
        "tied": np.nan,
    }
    CELL_FIELDS: ClassVar[tuple[str, ...]] = ("times",)  # in row order

    cells: Cells
    row_features: Array | None = None  # (rows, features) float32, standardised
    column_features: Array | None = None  # (columns, features)
    numbers: Array | None = None  # exact values of the last columns, whose cells are their levels
    holes: Array | None = None  # (rows, columns) bool: the cells of a table that will be filled
    groups: Array | None = None  # (rows,) int64: a number for each group, or -1
    tied: Array | None = None  # (rows, tied columns) the table's own values where relations hold
    times: Array | None = None  # (cells,) float64, or NaN; with times a cell may repeat
    ties: Array | None = None  # (columns,) a number shared by columns that give each other away

    def distinct_cells(self) -> Cells:
        """Return the cells, with one of each that was observed at several times."""
        return self.cells if self.times is None else self.cells.select(~self.cells.repeats()[:-1])

    def with_features(self, by_row: Array | None, by_column: Array | None) -> Self:
        """Return the data with these features. Columns beyond the last line count as average."""
        if by_column is not None:
            by_column = np.pad(by_column, ((0, self.cells.shape[1] - len(by_column)), (0, 0)))
        return replace(self, row_features=by_row, column_features=by_column)

    def select(self, keep: Array) -> Self:
        """Return the cells marked in the boolean `keep` (row order), with all the rows."""
        kept = {name: values[keep] for name, values in self._present(self.CELL_FIELDS).items()}
        if self.numbers is not None:
            rows, columns, _ = self.cells.select(~keep).triples()
            places = columns - (self.cells.shape[1] - self.numbers.shape[1])
            kept["numbers"] = self.numbers.copy()
            kept["numbers"][rows[places >= 0], places[places >= 0]] = np.nan
        return replace(self, cells=self.cells.select(keep), **kept)

    def with_row_fields(self, other: "Dataset", positions: Array) -> Self:
        """Return the data with what `other` knows of the rows at these positions, cells aside."""
        merged = self._present(self.ROW_FIELDS)
        for name, new in other._present(self.ROW_FIELDS).items():
            unknown, shape = self.ROW_FIELDS[name], (self.cells.shape[0], *new.shape[1:])
            old = merged[name].copy() if name in merged else np.full(shape, unknown, new.dtype)
            old[positions] = np.where((new == unknown) | (new != new), old[positions], new)
            merged[name] = old
        return replace(self, **merged)

    def take_rows(self, rows: Array) -> Self:
        """Return just these rows, in this order."""
        taken = {name: values[rows] for name, values in self._present(self.ROW_FIELDS).items()}
        for name, values in self._present(self.CELL_FIELDS).items():
            taken[name] = values[self.cells.places_of(rows)[1]]
        return replace(self, cells=self.cells.take_rows(rows), **taken)

    def append_rows(self, other: "Dataset") -> Self:
        """Return these rows, then the other's."""
        joined: dict[str, Any] = {
            name: np.concatenate([values, getattr(other, name)])
            for name, values in self._present((*self.ROW_FIELDS, *self.CELL_FIELDS)).items()
        }
        return replace(self, cells=self.cells.append_rows(other.cells), **joined)

    def without_cells(self, rows: int) -> Self:
        """Return these columns with this many rows, of which nothing is known."""
        empty: dict[str, Any] = {k: v[:0] for k, v in self._present(self.CELL_FIELDS).items()}
        for name, values in self._present(self.ROW_FIELDS).items():
            empty[name] = np.full((rows, *values.shape[1:]), self.ROW_FIELDS[name], values.dtype)
        return replace(self, cells=Cells.empty(rows, self.cells.layout), **empty)

    def row_arrays(self) -> dict[str, Array]:
        """Return all that belongs to the rows, as named arrays that join end to end."""
        pointers, columns, categories = self.cells.by_row
        cells = {"counts": np.diff(pointers), "columns": columns, "categories": categories}
        return cells | self._present((*self.ROW_FIELDS, *self.CELL_FIELDS))

    def with_rows(self, arrays: Mapping[str, Any]) -> Self:
        """Return these columns with other rows, given as `row_arrays` gives them."""
        by_row = Compressed(pointers_of(arrays["counts"]), arrays["columns"], arrays["categories"])
        given = {name: arrays.get(name) for name in (*self.ROW_FIELDS, *self.CELL_FIELDS)}
        return replace(self, cells=Cells(by_row, self.cells.layout), **given)

    @classmethod
    def is_by_cell(cls, name: str) -> bool:
        """Say whether one of `row_arrays` has an entry for each cell, and not for each row."""
        return name in ("columns", "categories", *cls.CELL_FIELDS)

    def _present(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: values for name in names if (values := getattr(self, name)) is not None}
