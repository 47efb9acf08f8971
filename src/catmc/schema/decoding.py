"""A column's cells as category codes, by a complete schema."""

from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa

from catmc.data.columns import Column
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.non_answers import is_reason
from catmc.schema.spec import ColumnSchema


class CellStatus(IntEnum):
    """What a cell is, if it is not an answer."""

    HOLE = -1
    SKIP_CODE = -2
    NOT_ASKED = -3
    FOLLOW_UP = -4
    FORMULA = -5
    UNSEEN = -6
    UNDECIDED = -7  # a follow-up whose gate is itself a hole: it is a hole if that opens it
    EMPTY_ROW = -8  # in a file's row that has no answer at all


# For comparing with arrays: NumPy widens a whole array to 64 bits to meet a member of an enum.
HOLE, UNDECIDED = int(CellStatus.HOLE), int(CellStatus.UNDECIDED)


def states_of(column: Column, spec: ColumnSchema) -> list[int]:
    """The category code or the `CellStatus` of each distinct value."""
    labels = spec.categories or ()
    keep_case = words.case_matters(labels)
    decimal_comma = words.uses_decimal_comma(column.values)
    exact = {label: code for code, label in enumerate(labels) if isinstance(label, str)}
    by_key: dict[Any, int] = {}
    for code, label in enumerate(labels):
        key = words.key(label, keep_case, decimal_comma)
        by_key[key] = CellStatus.UNSEEN if key in by_key else code
    coded = dict.fromkeys(map(words.key, spec.skip), CellStatus.SKIP_CODE)
    if "" in coded:
        coded[""] = CellStatus.NOT_ASKED
    coded |= dict.fromkeys(map(words.key, spec.missing), CellStatus.HOLE)

    def state(value: Any) -> int:
        if isinstance(value, str) and value in exact:
            return exact[value]
        if coded and (found := coded.get(words.key(value, False, decimal_comma))) is not None:
            return found
        if words.is_hole(value):
            return CellStatus.HOLE
        code = by_key.get(words.key(value, keep_case, decimal_comma), CellStatus.UNSEEN)
        if code == CellStatus.UNSEEN and isinstance(value, str) and is_reason(value):
            return CellStatus.SKIP_CODE
        return code

    return [state(value) for value in column.values]


def refuse_unlisted(name: Any, column: Column, states: list[int]) -> None:
    """Refuse a value that the stated categories lack."""
    for place, state in enumerate(states):
        if state == CellStatus.UNSEEN and column.counts[place]:
            raise InputError(
                f"Column {name!r} holds {column.values[place]!r} in data row "
                f"{int(np.argmax(column.codes == place)) + 1}, which the schema's "
                f"columns.{name}.categories lacks. Add it to categories, missing or skip."
            )


def spellings_of(column: Column, states: list[int]) -> dict[int, list[Any]]:
    """The spellings of each category that the column holds, the commonest first."""
    spellings: dict[int, list[Any]] = {}
    for place in np.argsort(-column.counts, kind="stable").tolist():
        if states[place] >= 0:
            spellings.setdefault(states[place], []).append(column.values[place])
    return spellings


def numbers_of(column: Column, spec: ColumnSchema) -> Array:
    """The cells as floats, with NaN for the rest. A tick is 1, and no tick is 0."""
    if spec.kind == "tick-box":
        return np.array([not words.is_hole(value) for value in column.values], float)[column.codes]
    if column.many and isinstance(column.distinct, pa.Array):
        numbers = _cast(column.distinct, words.uses_decimal_comma(column.sample))
    elif (plain := words.plain_numbers(column.values)) is not None:
        numbers = plain
    else:
        numbers = np.array(words.amounts(column.values), float)
    if spec.fill:
        numbers = _with_implied(column, spec, numbers)
    codes = words.amounts(spec.missing + spec.skip)
    unusable = ~np.isfinite(numbers) | np.isin(numbers, np.array(codes, float))
    return np.asarray(np.where(unusable, np.nan, numbers)[column.codes])


def _with_implied(column: Column, spec: ColumnSchema, numbers: Array) -> Array:
    """Count "90+" as 90. Without such answers, no fill would reach that end of the range."""
    places = np.flatnonzero(np.isnan(numbers))
    values, coded = column.take(places), {words.key(code) for code in spec.missing + spec.skip}
    if not any(isinstance(one, str) and any(map(str.isdigit, one)) for one in values):
        return numbers
    decimal_comma, numbers = words.uses_decimal_comma(column.sample), numbers.copy()
    numbers[places] = [
        None if words.key(one) in coded else words.implied_amount(one, decimal_comma)
        for one in values
    ]
    return numbers


def _cast(values: Any, decimal_comma: bool) -> Array:
    """Many values as floats, without a Python object for each."""
    import pyarrow.compute as pc

    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        grouping = r"\." if decimal_comma else ","
        text = pc.replace_substring_regex(
            values.cast(pa.string()), f"{words.AMOUNT_SIGNS}|{grouping}", ""
        )
        text = pc.replace_substring(text, ",", ".") if decimal_comma else text
        valid = pc.match_substring_regex(text, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
        values = pc.if_else(valid, text, None)
    return np.asarray(values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
