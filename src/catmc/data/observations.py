"""Observed cells with the user's own ids and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, cast

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.scale import MAX_LEVELS, Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.kernels.jit import Array

Duplicates = Literal["error", "first", "last"]


def layout_of(scales: Sequence[Scale], column_scale: Array) -> Layout:
    """The scales without their labels."""
    return Layout(
        np.asarray(column_scale, np.int32),
        np.array([len(scale) for scale in scales], np.int32),
        np.array([scale.ordered for scale in scales], bool),
        np.array([scale.declared for scale in scales], bool),
    )


def check_levels(count: int) -> None:
    """Refuse long data whose values take no levels, or too many."""
    if count > MAX_LEVELS:
        raise InputError(
            f"The values take {count:,} distinct levels, and the limit is "
            f"{MAX_LEVELS:,}. Check that this is the value column, or round the values."
        )
    if not count:
        raise InputError("There are no observed cells: every value is missing.")


@dataclass(frozen=True, eq=False, repr=False)
class Observations:
    """The known cells of a matrix of categories."""

    cells: Cells
    rows: Vocabulary
    columns: Vocabulary
    scales: tuple[Scale, ...]  # column j is on scales[cells.layout.column_scale[j]]

    @classmethod
    def from_long(
        cls,
        frame: Any,
        row: str = "row",
        column: str = "column",
        value: str = "value",
        *,
        categories: Sequence[Any] | None = None,
        duplicates: Duplicates = "error",
    ) -> Self:
        """From a frame with one line per cell. A line with no value names a row and a column.

        `categories` declares the labels, in order. `duplicates` says which value wins when a
        cell is given twice with different values. A Dask dataframe is not read here: the result
        only describes it, for `Completer.fit`.
        """
        from catmc.data.long import read_long
        from catmc.data.partitioned import Partitioned, is_dask_frame

        if is_dask_frame(frame):
            return cast(Self, Partitioned(frame, (row, column, value), categories, duplicates))
        lines = read_long(frame, row, column, value, categories)
        return cls.from_positions(*lines, duplicates=duplicates)

    @classmethod
    def from_sparse(
        cls,
        matrix: Any,
        *,
        categories: Sequence[Any] | None = None,
        duplicates: Duplicates = "error",
    ) -> Self:
        """From a SciPy sparse matrix: a stored zero is observed, an absent entry is a hole."""
        from catmc.data.long import read_sparse

        return cls.from_positions(*read_sparse(matrix, categories), duplicates=duplicates)

    @classmethod
    def from_positions(
        cls,
        row_ids: Vocabulary,
        column_ids: Vocabulary,
        scale: Scale,
        rows: Array,
        columns: Array,
        categories: Array,
        *,
        duplicates: Duplicates = "error",
    ) -> Self:
        """From one position and category code per cell, with all columns on one scale."""
        check_levels(len(scale))
        layout = layout_of([scale], np.zeros(len(column_ids)))
        cells = Cells.from_triples(rows, columns, categories, len(row_ids), layout)
        return cls(cells, row_ids, column_ids, (scale,)).without_repeats(duplicates)

    def __len__(self) -> int:
        return len(self.cells)

    def __repr__(self) -> str:
        return f"Observations({len(self):,} cells in {self.shape[0]:,} x {self.shape[1]:,})"

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    def scale_of(self, column: int) -> Scale:
        """The scale of the column at this position."""
        return self.scales[int(self.cells.layout.column_scale[column])]

    def select(self, keep: Array) -> Self:
        """The cells marked in the boolean `keep` (row order), with the same ids and scales."""
        return replace(self, cells=self.cells.select(keep))

    def without_repeats(self, duplicates: Duplicates) -> Self:
        """Each cell once, by the given policy."""
        if duplicates not in ("error", "first", "last"):
            raise InputError(f"duplicates is {duplicates!r}; use 'error', 'first' or 'last'.")
        pointers, columns, values = self.cells.by_row
        repeated = np.zeros(len(self) + 1, bool)
        np.equal(columns[1:], columns[:-1], out=repeated[1:-1])
        repeated[pointers] = False
        places = np.flatnonzero(repeated)
        if not len(places):
            return self
        clashes = places[values[places] != values[places - 1]]
        if duplicates == "error" and len(clashes):
            place = clashes[0]
            row = self.rows.ids.item(np.searchsorted(pointers, place, "right") - 1)
            labels = self.scale_of(columns[place]).labels
            raise InputError(
                f"The cell in row {row!r}, column {self.columns.ids.item(columns[place])!r} is "
                f"given as both {labels[values[place - 1]]!r} and {labels[values[place]]!r} "
                f"({len(clashes):,} such in all). Remove one, or set duplicates to first or last."
            )
        return self.select(~(repeated[1:] if duplicates == "last" else repeated[:-1]))
