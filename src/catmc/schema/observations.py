"""Observed cells with the user's own ids and labels."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.data.frames import encode_numpy, named_columns
from catmc.data.scale import MAX_LEVELS, Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema.decoding import states_of
from catmc.schema.long import Duplicates as Duplicates
from catmc.schema.long import Ids, Values, check_names, read_ids, stated_categories
from catmc.schema.partitioned import Partitioned, is_dask_frame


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
    """The known cells of a matrix of categories, with the user's ids and labels.

    Make one with `from_long` or `from_sparse`.

    Examples
    --------
    >>> import pyarrow as pa
    >>> lines = pa.table({"row": [1, 1, 2], "column": ["a", "b", "a"], "value": [5, 3, 4]})
    >>> Observations.from_long(lines)
    Observations(3 cells in 2 x 2)
    """

    cells: Cells
    rows: Vocabulary
    columns: Vocabulary
    scales: tuple[Scale, ...]  # column j is on scales[cells.layout.column_scale[j]]
    # The same lines with any numbers that were taken for codes, such as 99, read as labels. A few
    # new lines cannot show their whole scale, so a fitted model reads these by its own.
    literal: "Observations | None" = None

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
    ) -> "Observations":
        """Read a frame with one line per cell.

        Parameters
        ----------
        frame : pandas, polars, pyarrow or Dask dataframe
            A line with no value only names a row and a column. A Dask dataframe is not read
            here: the result describes it, for `Completer.fit`.
        row, column, value : str
            The names of its columns.
        categories : sequence, optional
            The labels, in order. By default they are read as a table's column is.
        duplicates : {"error", "first", "last"}
            Which value wins when a cell is given twice with different values.

        Returns
        -------
        Observations

        Examples
        --------
        >>> import pyarrow as pa
        >>> lines = pa.table({"user": [1, 2], "item": [7, 7], "liking": ["Good", "Poor"]})
        >>> Observations.from_long(lines, "user", "item", "liking").scales[0].labels
        ('Poor', 'Good')
        """
        names, stated = (row, column, value), stated_categories(categories)
        if is_dask_frame(frame):
            return cast(Observations, Partitioned(frame, names, stated, duplicates))
        if not hasattr(frame, "columns"):
            raise InputError(
                f"Long data must be a pandas, polars or pyarrow frame, not {type(frame).__name__}."
            )
        check_names(getattr(frame, "column_names", frame.columns), *names)
        rows, columns, values = named_columns(frame, names)
        sides = read_ids(row, rows), read_ids(column, columns)
        return cls.from_lines(*sides, Values.read(value, values, stated), duplicates)

    @classmethod
    def from_sparse(
        cls,
        matrix: Any,
        *,
        categories: Sequence[Any] | None = None,
        duplicates: Duplicates = "error",
    ) -> "Observations":
        """Read a SciPy sparse matrix, whose ids are its positions.

        Parameters
        ----------
        matrix : SciPy sparse matrix or array
            A stored zero is observed. An absent entry, or a stored NaN, is a hole.
        categories, duplicates
            As for `from_long`.

        Returns
        -------
        Observations

        Examples
        --------
        >>> from scipy.sparse import coo_array
        >>> Observations.from_sparse(coo_array([[5, 0, 3], [0, 4, 0]]))
        Observations(3 cells in 2 x 3)
        """
        if matrix.ndim != 2:
            raise InputError(f"The sparse matrix has shape {matrix.shape}; it must have two axes.")
        entries = matrix.tocoo()
        height, width = map(Vocabulary.range, entries.shape)
        values = Values.read("value", encode_numpy(entries.data), stated_categories(categories))
        return cls.from_lines((height, entries.row), (width, entries.col), values, duplicates)

    @classmethod
    def from_lines(
        cls, rows: Ids, columns: Ids, values: Values, duplicates: Duplicates
    ) -> "Observations":
        """Keep the lines of long data that hold an answer."""

        def cells(values: Values, duplicates: Duplicates) -> Observations:
            lines = rows[1], columns[1], values.by_line()
            if min(values.states, default=0) < 0:
                seen = lines[2] >= 0
                lines = lines[0][seen], lines[1][seen], lines[2][seen]
            ids = rows[0], columns[0]
            return cls.from_positions(*ids, values.scale, *lines, duplicates=duplicates)

        spec, found = values.spec, cells(values, duplicates)
        codes = tuple(code for code in spec.skip if not isinstance(code, str))
        if not codes:
            return found
        spec = replace(spec, categories=(*found.scales[0].labels, *codes), skip=())
        literal = Values(values.column, spec, states_of(values.column, spec))
        return replace(found, literal=cells(literal, "first" if duplicates == "first" else "last"))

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

    def as_dataset(self, rows: int, columns: int) -> Dataset:
        """Return the cells as a method takes them, with any further rows and columns empty."""
        cells = self.cells
        if (rows, columns) != cells.shape:
            cells = cells.append_rows(Cells.empty(rows - cells.shape[0], cells.layout))
            scales = np.pad(cells.layout.column_scale, (0, columns - cells.shape[1]))
            cells = Cells(cells.by_row, replace(cells.layout, column_scale=scales))
        return Dataset(cells)

    def warn_of_codes(self) -> None:
        """Warn if numbers far off the scale were read as codes for no answer."""
        if self.literal is not None and len(self.literal) > len(self):
            codes = self.literal.scales[0].labels[len(self.scales[0]) :]
            warnings.warn(
                f"{len(self.literal) - len(self):,} lines hold {', '.join(map(str, codes))}, far "
                "off the scale of the rest, and are read as no answer. To fit them, list all the "
                "categories.",
                stacklevel=3,
            )

    def select(self, keep: Array) -> Self:
        """The cells marked in the boolean `keep` (row order), with the same ids and scales."""
        return replace(self, cells=self.cells.select(keep), literal=None)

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


def as_observations(data: Any) -> Observations | None:
    """Return long or sparse data as `Observations`, and None for a table."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(data):
        return Observations.from_sparse(data)
    return data if isinstance(data, Observations) else None
