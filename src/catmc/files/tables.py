"""A document's cells as an Arrow table, for a file of another format or another shape."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from catmc.data.columns import Column, Nested, to_arrow
from catmc.schema import words
from catmc.schema.markers import possible_answers

_CODE = re.compile(r"[+-]?0\d|\+|\d{16}")  # as a number it would lose digits or a sign


def to_array(column: Column, typed: bool) -> Any:
    """With `typed`, holes become null, and a column of numbers given as text becomes numbers."""
    if isinstance(column.distinct, pa.Array) and not (typed and _is_text(column.distinct)):
        distinct = column.distinct
    else:
        distinct = array_of(typed_values(column.values) if typed else _whole(column.values))
    return distinct.take(to_arrow(column.codes))


def array_of(values: Sequence[Any]) -> Any:
    """Python values as an Arrow array: as text, if they are of mixed types."""
    types = set(map(type, values)) - {type(None)}
    if Nested not in types and (len(types) < 2 or types == {int, float}):
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            pass
    return pa.array([None if value is None else as_text(value) for value in values], pa.string())


def as_text(value: Any) -> str:
    """Return a cell as text. Bytes that are not UTF-8 become hexadecimal."""
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def _is_text(array: Any) -> bool:
    return bool(pa.types.is_string(array.type) or pa.types.is_large_string(array.type))


def _whole(values: Sequence[Any]) -> list[Any]:
    """SPSS stores 3 as 3.0."""
    return [
        int(v) if isinstance(v, float) and v.is_integer() and abs(v) < 2**53 else v for v in values
    ]


def without_holes(values: Sequence[Any]) -> list[Any]:
    """Return a column's values with None for holes. "NA" among countries' codes is none."""
    answers = possible_answers(values)
    return [None if words.is_hole(value) and value not in answers else value for value in values]


def typed_values(values: Sequence[Any]) -> list[Any]:
    """Return cells of text with None for holes, and as numbers if all of them are."""
    values = without_holes(_whole(values))
    decimal_comma = words.uses_decimal_comma(values)
    numbers = [words.number(value, decimal_comma) for value in values]
    for value, number in zip(values, numbers, strict=True):
        if value is not None and (
            number is None or (isinstance(value, str) and _CODE.match(value))
        ):
            return values
    return numbers
