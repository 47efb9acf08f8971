"""A column of a frame or a file, as its distinct values.

A column is read as its distinct values and one code per row, so that whatever is decided about
a value is decided once. Arrays cross to and from Arrow through their buffers, because
`pa.array` and `to_numpy` import pandas, which takes longer than a small fit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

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
