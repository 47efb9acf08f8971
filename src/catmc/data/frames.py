"""Frames and arrays in, and the same kind of thing out.

A column is read as its distinct values and one code per row, so that whatever is decided about
a value is decided once. Arrays cross to and from Arrow through their buffers, because
`pa.array` and `to_numpy` import pandas, which takes longer than a small fit.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from catmc.errors import InputError
from catmc.runtime.jit import Array

# A column with more distinct values than this is judged by its first ones.
SAMPLE = 5000


@dataclass(frozen=True)
class Notes:
    """What a file says about a column, beside its cells."""

    title: str = ""  # the text of further header rows, or the variable's label
    labels: Mapping[Any, str] = field(default_factory=dict)  # value labels
    missing: frozenset[Any] = frozenset()  # values declared missing
    measure: str = ""  # "ordinal", "nominal", "date", "id" or "weight"
    locked: Array | None = None  # rows whose cell holds a formula


@dataclass(frozen=True, eq=False)
class Column:
    """Row i holds `values[codes[i]]`; None stands for null."""

    distinct: Any  # a list, or an Arrow array
    codes: Array
    ordered: bool | None = None  # not None where the type declares the values as levels
    notes: Notes = field(default_factory=Notes)

    @property
    def many(self) -> bool:
        return len(self.distinct) > SAMPLE

    @cached_property
    def values(self) -> list[Any]:
        return _as_list(self.distinct)

    @cached_property
    def sample(self) -> list[Any]:
        return _as_list(self.distinct[:SAMPLE]) if self.many else self.values

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.distinct))

    def take(self, codes: Array) -> list[Any]:
        """Return just these distinct values."""
        if self.many and isinstance(self.distinct, pa.Array):
            return _as_list(self.distinct.take(to_arrow(codes)))
        return [self.values[code] for code in codes.tolist()]

    @classmethod
    def tallied(
        cls, distinct: list[Any], counts: Array, ordered: bool | None, notes: Notes | None = None
    ) -> "Column":
        """A column of which only the distinct values and their counts are known."""
        column = cls(distinct, np.arange(len(distinct)), ordered, notes or Notes())
        vars(column)["counts"] = counts
        return column

    def factorize(self) -> tuple[Array, Array]:
        """Return the sorted values in use, and each row's position among them, or -1 if null."""
        distinct = self.distinct
        typed = isinstance(distinct, pa.Array) and pa.types.is_integer(distinct.type)
        if typed and not distinct.null_count and self.ordered is None:
            labels, places = np.unique(np.from_dlpack(distinct), return_inverse=True)
        else:
            values = self.values
            if self.ordered is not None:  # its type may list levels that no row holds
                values = [v if n else None for v, n in zip(values, self.counts, strict=True)]
            labels, places = sort_objects(values)
        return labels, places.astype(np.int32)[self.codes]


def sort_objects(values: Sequence[Any]) -> tuple[Array, Array]:
    """Return the sorted distinct values, and each one's position among them, or -1 if null."""
    distinct = {value for value in values if value is not None and value == value}
    labels = sorted(distinct, key=lambda label: (isinstance(label, str), label))
    index = {label: code for code, label in enumerate(labels)}
    codes = np.fromiter((index.get(value, -1) for value in values), np.int32, len(values))
    return np.fromiter(map(whole_if_possible, labels), object, len(labels)), codes


def whole_if_possible(label: Any) -> Any:
    """Return 3 for 3.0: a column of whole numbers turns to floats as soon as it has a hole."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


class Nested(tuple[str]):
    """A list or mapping in a cell, as text that can be hashed."""

    def __str__(self) -> str:
        return self[0]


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


def to_arrow(numbers: Array) -> Any:
    """A NumPy array of numbers as an Arrow array."""
    numbers = np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])


def encode(array: Any) -> Column:
    """An Arrow array, chunked or not, as distinct values and codes."""
    if isinstance(array, pa.Array):
        array = pa.chunked_array([array])
    if pa.types.is_null(array.type) or not len(array):
        return Column([None], np.zeros(len(array), np.uint8))
    if pa.types.is_dictionary(array.type):
        whole = array.unify_dictionaries().combine_chunks()
        if not whole.null_count:
            codes = _compact(np.from_dlpack(whole.indices), len(whole.dictionary))
            return Column(whole.dictionary, codes, whole.type.ordered)
        used = encode(whole.indices)
        last = len(whole.dictionary)
        places = np.array([last if place is None else place for place in used.values])
        distinct = pa.concat_arrays([whole.dictionary, pa.nulls(1, whole.type.value_type)])
        return Column(distinct, _compact(places, last + 1)[used.codes], whole.type.ordered)
    try:
        chunks = array.dictionary_encode(null_encoding="encode").chunks
    except pa.ArrowNotImplementedError:  # lists, structs and half floats
        return encode_objects(array.to_pylist())
    distinct = chunks[-1].dictionary
    parts = [_compact(np.from_dlpack(chunk.indices), len(distinct)) for chunk in chunks]
    return Column(distinct, parts[0] if len(parts) == 1 else np.concatenate(parts))


def encode_objects(cells: Sequence[Any]) -> Column:
    """Python values of any mix of types as distinct values and codes."""
    try:
        distinct = list(dict.fromkeys(cells))
    except TypeError:
        return encode_objects([Nested([str(c)]) if c.__hash__ is None else c for c in cells])
    places: dict[Any, int] = {}
    place_of = {one: places.setdefault(_plain(one), len(places)) for one in distinct}
    codes = np.fromiter(map(place_of.__getitem__, cells), np.int32, len(cells))
    return Column(list(places), _compact(codes, len(places)))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return None if isinstance(value, float) and value != value else value


def _as_list(distinct: Any) -> list[Any]:
    if isinstance(distinct, list):
        return distinct
    values: list[Any] = distinct.to_pylist()
    if pa.types.is_float32(distinct.type):  # the number as it was written: 0.1, not 0.100000001
        return [float(str(np.float32(one))) if one and one % 1 > 0 else one for one in values]
    return values


def _compact(codes: Array, count: int) -> Array:
    return codes.astype(np.uint8 if count <= 256 else np.uint16 if count <= 65536 else np.int32)


def encode_numpy(cells: Array) -> Column:
    if cells.dtype.kind == "f" and cells.dtype.itemsize not in (4, 8):
        cells = cells.astype(np.float64)
    return encode(to_arrow(cells)) if cells.dtype.kind in "iuf" else encode_objects(cells.tolist())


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
