"""Observed cells with the user's own ids and labels."""

import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Any, Self, cast

import numpy as np

from catmc.data.cells import Cells, Layout, row_order
from catmc.data.columns import encode_numpy
from catmc.data.dataset import Dataset
from catmc.data.frames import named_columns
from catmc.data.scale import MAX_LEVELS, Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema.continuous import levels_of
from catmc.schema.decoding import states_of
from catmc.schema.long import (
    CLICK,
    Ids,
    Values,
    check_names,
    read_ids,
    read_times,
    stated_categories,
)
from catmc.schema.long import Duplicates as Duplicates
from catmc.schema.partitioned import NO_TIME_ON_A_CLUSTER, Partitioned, is_dask_frame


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
    times: Array | None = None  # of each cell, in row order
    numbers: Array | None = None  # each cell's exact value, where the scale is of quantile levels

    @classmethod
    def from_long(
        cls,
        frame: Any,
        row: str = "row",
        column: str = "column",
        value: str | EllipsisType | None = ...,
        *,
        time: str | None = None,
        categories: Sequence[Any] | None = None,
        duplicates: Duplicates = "error",
    ) -> "Observations":
        """Read a frame with one line per cell.

        Parameters
        ----------
        frame : pandas, polars, pyarrow or Dask dataframe
            A line with no value only names a row and a column. A Dask dataframe is not read
            here: the result describes it, for `Completer.fit`.
        row, column : str
            The names of its columns of ids.
        value : str or None, optional
            The name of its column of values: by default "value", if it has one. Lines with no
            such column, or with only one value in it, are clicks. Continuous values become
            quantile levels, each labelled with its mean.
        time : str, optional
            The name of a column of numbers or dates. A cell may then be given at several times.
        categories : sequence, optional
            The labels, in order. By default they are read as a table's column is.
        duplicates : {"error", "first", "last"}
            Which value wins when a cell is given twice, at one time, with different values.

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
        if not hasattr(frame, "columns"):
            raise InputError(
                f"Long data must be a pandas, polars or pyarrow frame, not {type(frame).__name__}."
            )
        present, stated = (
            getattr(frame, "column_names", frame.columns),
            stated_categories(categories),
        )
        if value is ...:
            value = "value" if "value" in present or categories is not None else None
        names = (row, column) if value is None else (row, column, value)
        if is_dask_frame(frame):
            if time is not None:
                raise InputError(NO_TIME_ON_A_CLUSTER)
            return cast(Observations, Partitioned(frame, names, stated, duplicates))
        check_names(present, *names, *([] if time is None else [time]))
        rows, columns, *given = named_columns(frame, names)
        values = Values.read(value, given[0], stated) if given else Values.clicks(len(rows.codes))
        times = None if time is None else read_times(time, named_columns(frame, [time])[0])
        return cls.from_lines(
            read_ids(row, rows), read_ids(column, columns), values, duplicates, times
        )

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
        cls,
        rows: Ids,
        columns: Ids,
        values: Values,
        duplicates: Duplicates,
        times: Array | None = None,
    ) -> "Observations":
        """Keep the lines of long data that hold an answer."""

        def cells(values: Values, duplicates: Duplicates) -> Observations:
            numbers = None if values.numbers is None else values.numbers[values.column.codes]
            lines: list[Any] = [rows[1], columns[1], values.by_line(), times, numbers]
            if min(values.states, default=0) < 0:
                seen = lines[2] >= 0
                lines = [None if part is None else part[seen] for part in lines]
            ids = rows[0], columns[0]
            return cls.from_positions(*ids, values.scale, *lines, duplicates=duplicates)

        spec, found = values.spec, cells(values, duplicates)
        codes = tuple(code for code in spec.skip if not isinstance(code, str))
        if not codes or values.numbers is not None:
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
        times: Array | None = None,
        numbers: Array | None = None,
        *,
        duplicates: Duplicates = "error",
    ) -> Self:
        """From one position and category code per cell, with all columns on one scale."""
        check_levels(len(scale))
        layout = layout_of([scale], np.zeros(len(column_ids)))
        if times is not None or numbers is not None:
            order = row_order(rows, columns, (len(row_ids), len(column_ids)), times)
            rows, columns, categories = rows[order], columns[order], categories[order]
            times, numbers = (None if part is None else part[order] for part in (times, numbers))
        cells = Cells.from_triples(rows, columns, categories, len(row_ids), layout)
        found = cls(cells, row_ids, column_ids, (scale,), None, times, numbers)
        return found.without_repeats(duplicates)

    def __len__(self) -> int:
        return len(self.cells)

    def __repr__(self) -> str:
        return f"Observations({len(self):,} cells in {self.shape[0]:,} x {self.shape[1]:,})"

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.shape

    @property
    def is_clicks(self) -> bool:
        """Whether the cells have no values, or all have the same one."""
        return len(self.scales) == 1 and len(self.scales[0]) == 1

    @property
    def has_values(self) -> bool:
        """Whether the lines came with a column of values."""
        return self.scales[0].labels != (CLICK,)

    def on_levels(self, scale: Scale) -> Self:
        """Return the cells on another scale's quantile levels, if either scale has such levels.

        Otherwise their labels already say what they are.
        """
        own, by_row, numbers = self.scales[0], self.cells.by_row, self.numbers
        if len(self.scales) > 1 or own == scale or not (scale.edges or own.edges):
            return self
        if numbers is None and own.numbers is None:
            raise InputError(
                f"The fitted values are numbers, and these include {own.labels[-1]!r}."
            )
        if numbers is None:
            numbers = cast(Array, own.numbers)[by_row.values]
        if scale.edges:
            codes = levels_of(scale, numbers)
        else:  # a value that the scale lacks takes one further label, which nothing matches
            values, places = np.unique(numbers, return_inverse=True)
            codes = scale.codes(values.tolist())[places] % (len(scale) + 1)
            scale = Scale((*scale.labels, None), scale.ordered)
        layout = layout_of([scale], self.cells.layout.column_scale)
        cells = Cells(by_row._replace(values=codes.astype(layout.code_type)), layout)
        return replace(self, cells=cells, scales=(scale,), literal=None, numbers=numbers)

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
        return Dataset(cells, times=self.times)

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
        times, numbers = (
            None if part is None else part[keep] for part in (self.times, self.numbers)
        )
        return replace(
            self, cells=self.cells.select(keep), literal=None, times=times, numbers=numbers
        )

    def without_repeats(self, duplicates: Duplicates) -> Self:
        """Return each cell once for each of its times, by the given policy."""
        if duplicates not in ("error", "first", "last"):
            raise InputError(f"duplicates is {duplicates!r}; use 'error', 'first' or 'last'.")
        pointers, columns, values = self.cells.by_row
        repeated = self.cells.repeats()
        if self.times is not None:
            later, earlier = self.times[1:], self.times[:-1]
            repeated[1:-1] &= (later == earlier) | (np.isnan(later) & np.isnan(earlier))
        places = np.flatnonzero(repeated)
        if not len(places):
            return self
        values = values if self.numbers is None else self.numbers
        clashes = places[values[places] != values[places - 1]]
        if duplicates == "error" and len(clashes):
            place = clashes[0]
            row = self.rows.ids.item(np.searchsorted(pointers, place, "right") - 1)
            both = values[place - 1 : place + 1].tolist()
            if self.numbers is None:
                both = [self.scale_of(columns[place]).labels[code] for code in both]
            raise InputError(
                f"The cell in row {row!r}, column {self.columns.ids.item(columns[place])!r} is "
                f"given as both {both[0]!r} and {both[1]!r} "
                f"({len(clashes):,} such in all). Remove one, or set duplicates to first or last."
            )
        return self.select(~(repeated[1:] if duplicates == "last" else repeated[:-1]))


def as_observations(data: Any) -> Observations | None:
    """Return long or sparse data as `Observations`, and None for a table."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(data):
        return Observations.from_sparse(data)
    return data if isinstance(data, Observations) else None
