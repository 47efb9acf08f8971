"""Frames and arrays in, and the same kind of thing out."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from catmc.data.columns import (
    Column,
    _compact,
    _plain,
    encode,
    encode_numpy,
    encode_objects,
    to_arrow,
)
from catmc.errors import InputError
from catmc.runtime.jit import Array


class Change(NamedTuple):
    """New cells of one column: `rows[i]` gets `values[choices[i]]`."""

    rows: Array
    choices: Array
    values: list[Any]


Changes = Mapping[int, Change]


class Frame(ABC):
    """A table of any library."""

    names: Sequence[Any]
    row_count: int
    named = True  # false where the names are only positions
    from_file = False

    @abstractmethod
    def columns(self) -> Iterator[Column]:
        """Each column in turn."""

    @abstractmethod
    def changed(self, changes: Changes) -> Any:
        """A copy of the table with new cells, by column position."""

    def row_ids(self) -> Any:
        return np.arange(self.row_count)


def as_frame(table: Any) -> Frame:
    """Wrap a pandas, polars or Arrow table, a 2-D array or a list of rows."""
    if isinstance(table, Frame):
        return table
    if isinstance(table, pa.Table):
        return ArrowFrame(table)
    if isinstance(table, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        return PandasFrame(table)
    if isinstance(table, getattr(sys.modules.get("polars"), "DataFrame", ())):
        return PolarsFrame(table)
    if type(table).__module__.startswith(("dask", "catmc.schema.partitioned")):
        raise InputError(
            "Only Completer().fit takes a Dask dataframe, of one line per cell. For anything "
            "else, call its compute() first."
        )
    if isinstance(table, list | tuple):
        return ArrayFrame(np.array(table, dtype=object))
    if hasattr(table, "__array__"):
        return ArrayFrame(table if isinstance(table, np.ma.MaskedArray) else np.asarray(table))
    raise InputError(
        f"A {type(table).__name__} is not a table. Give a pandas, polars or pyarrow table, "
        "or a 2-D NumPy array."
    )


def _holding(dtype: np.dtype[Any], values: list[Any]) -> np.dtype[Any]:
    """A type for an array that must take these values as well."""
    if dtype.kind in "mM":
        return dtype
    if dtype.kind in "US":
        return np.result_type(dtype, np.array(values, dtype.kind).dtype)
    fits = all(isinstance(value, int if dtype.kind in "biu" else int | float) for value in values)
    return dtype if fits and dtype.kind in "biuf" else np.dtype(object)


class ArrayFrame(Frame):
    """A 2-D NumPy array. Masked cells are missing."""

    named = False

    def __init__(self, array: Array) -> None:
        if array.ndim != 2:
            raise InputError(f"A table has rows and columns, but this has shape {array.shape}.")
        self.array = array
        self.row_count, self.names = array.shape[0], range(array.shape[1])

    def columns(self) -> Iterator[Column]:
        step = 64  # neighbouring columns share cache lines
        for first in range(0, len(self.names), step):
            block = self.array[:, first : first + step]
            if isinstance(block, np.ma.MaskedArray):
                block = np.where(np.ma.getmaskarray(block), np.array(None), block.data)
            yield from map(encode_numpy, np.ascontiguousarray(block.T))

    def changed(self, changes: Changes) -> Array:
        values = list({value for change in changes.values() for value in change.values})
        result = self.array.astype(_holding(self.array.dtype, values))
        for position, (rows, choices, values) in changes.items():
            result[rows, position] = np.array(values, result.dtype)[choices]
        return result


class ArrowFrame(Frame):
    """A pyarrow table."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.row_count, self.names = table.num_rows, table.column_names

    def columns(self) -> Iterator[Column]:
        return map(encode, self.table.columns)

    def changed(self, changes: Changes) -> Any:
        arrays, fields = self.table.columns, list(self.table.schema)
        for position, change in changes.items():
            arrays[position] = _changed_array(arrays[position].combine_chunks(), change)
            fields[position] = fields[position].with_type(arrays[position].type)
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields, self.table.schema.metadata))


def _changed_array(array: Any, change: Change) -> Any:
    rows, choices, values = change
    if pa.types.is_dictionary(array.type):
        levels = array.dictionary.to_pylist()
        levels += [value for value in dict.fromkeys(values) if value not in levels]
        places = Change(rows, choices, [levels.index(value) for value in values])
        return pa.DictionaryArray.from_arrays(
            _changed_array(array.indices, places),
            pa.array(levels).cast(array.type.value_type),
            ordered=array.type.ordered,
        )
    if array.type == pa.string_view():
        return _changed_array(array.cast(pa.large_string()), change).cast(array.type)
    new = pa.array(values)
    try:
        new = new.cast(array.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # new rows that gave no type to go by
        array = array.cast(new.type)
    sources = np.arange(len(array))
    sources[rows] = len(array) + choices.astype(np.int64)
    return pa.concat_arrays([array, new]).take(to_arrow(sources))


class PolarsFrame(ArrowFrame):
    """A polars frame."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame.to_arrow())
        self.frame = frame

    def changed(self, changes: Changes) -> Any:
        polars, table = sys.modules["polars"], super().changed(changes)
        series = []
        for position in changes:
            name, array = self.names[position], table.column(position)
            if pa.types.is_dictionary(array.type):
                text = polars.Series(name, array.cast(pa.large_string()))
                series.append(text.cast(self.frame.dtypes[position]))
            else:
                series.append(polars.Series(name, array))
        return self.frame.with_columns(series)


class PandasFrame(Frame):
    """A pandas frame."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.row_count, self.names = len(frame), frame.columns.tolist()

    @cached_property
    def series(self) -> list[Any]:
        return [series for _, series in self.frame.items()]

    def row_ids(self) -> Any:
        return self.frame.index if self.frame.index.is_unique else super().row_ids()

    def columns(self) -> Iterator[Column]:
        return map(_encode_series, self.series)

    def changed(self, changes: Changes) -> Any:
        pandas, columns = sys.modules["pandas"], dict(enumerate(self.series))
        for position, change in changes.items():
            cells = _changed_series(self.series[position], change)
            if cells.dtype == object:  # or pandas would guess another type
                cells = pandas.Series(cells, self.frame.index, object, copy=False)
            columns[position] = cells
        result = pandas.DataFrame(columns, index=self.frame.index, copy=True)
        result.columns, result.attrs = self.frame.columns, self.frame.attrs
        return result


def named_columns(table: Any, names: Sequence[Any]) -> list[Column]:
    """Return just these columns of a pandas, polars or pyarrow frame."""
    if hasattr(table, "iloc"):
        return [_encode_series(table[name]) for name in names]
    return list(as_frame(table.select(list(names))).columns())


def _encode_series(series: Any) -> Column:
    if series.dtype.name == "category":
        levels = [*map(_plain, series.dtype.categories.tolist()), None]
        codes = series.array.codes.astype(np.int32) % len(levels)
        return Column(levels, _compact(codes, len(levels)), bool(series.dtype.ordered))
    if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM":
        return encode_numpy(series.to_numpy())
    try:
        return encode(pa.array(series))
    except (pa.ArrowException, TypeError):  # sparse, and others that Arrow does not know
        return encode_objects(series.tolist())


def _changed_series(series: Any, change: Change) -> Any:
    rows, choices, values = change
    pandas = sys.modules["pandas"]
    if isinstance(series.dtype, np.dtype):
        cells = series.to_numpy().astype(_holding(series.dtype, values))
        cells[rows] = np.array(values, cells.dtype)[choices]
        return cells
    cells = series.array
    if series.dtype.name == "category":
        if new := [one for one in values if one not in cells.categories]:
            cells = cells.add_categories(new)
        codes = cells.codes.copy()
        codes[rows] = np.array([cells.categories.get_loc(one) for one in values])[choices]
        return pandas.Categorical.from_codes(codes, dtype=cells.dtype, validate=False)
    sources = np.arange(len(cells))
    sources[rows] = len(cells) + choices.astype(np.int64)
    # The method is part of pandas's documented extension interface, and far cheaper than concat.
    return cells._concat_same_type([cells, pandas.array(values, cells.dtype)]).take(sources)


class ColumnFrame(Frame):
    """Columns that a file reader has already encoded. It comes back as another of its kind."""

    from_file = True

    def __init__(self, names: Sequence[Any], columns: Sequence[Column], named: bool = True) -> None:
        self.names, self.encoded, self.named = names, columns, named
        self.row_count = len(columns[0].codes) if columns else 0

    def columns(self) -> Iterator[Column]:
        return iter(self.encoded)

    def changed(self, changes: Changes) -> "ColumnFrame":
        columns = list(self.encoded)
        for position, (rows, choices, values) in changes.items():
            old = columns[position]
            codes = old.codes.astype(np.int32)
            codes[rows] = len(old.distinct) + choices.astype(np.int32)
            columns[position] = replace(old, distinct=old.values + values, codes=codes)
        return ColumnFrame(self.names, columns, self.named)
