"""The cells of a numeric column that hold no number, and how a new number is written."""

from typing import Any

import numpy as np

from catmc.data.frames import Column
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.decoding import CellStatus
from catmc.schema.spec import ColumnSchema


def number_states(column: Column, spec: ColumnSchema, numbers: Array) -> Array:
    """Return 0 for each cell that holds one of `numbers`, and a `CellStatus` for the others."""
    states, empty = np.zeros(len(numbers), np.int8), np.isnan(numbers)
    places, which = np.unique(column.codes[empty], return_inverse=True)
    distinct = column.distinct
    values = (
        [distinct[k] for k in places]
        if isinstance(distinct, list)
        else distinct.take(places).to_pylist()
    )
    missing, skip = ({words.key(code) for code in codes} for codes in (spec.missing, spec.skip))

    def state(value: Any) -> int:
        if words.key(value) in missing:
            return CellStatus.HOLE
        if words.is_blank(value) and "" in skip:
            return CellStatus.NOT_ASKED
        return CellStatus.HOLE if words.is_hole(value) else CellStatus.SKIP_CODE

    states[empty] = np.array([state(value) for value in values], np.int8)[which]
    return states


def spell_numbers(column: Column, numbers: Array) -> list[Any]:
    """Return the numbers as this column would hold them."""
    values = [int(one) if one.is_integer() else one for one in numbers.tolist()]
    if not any(isinstance(value, str) and not words.is_hole(value) for value in column.sample):
        return values
    comma = words.uses_decimal_comma(column.sample)
    return [str(value).replace(".", ",") if comma else str(value) for value in values]
