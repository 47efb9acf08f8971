"""Telling long data from a table."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from catmc.data.columns import Column
from catmc.runtime.jit import Array
from catmc.schema import words

_ROW_NAME = re.compile(r"(?:user|row|customer|person|rater|reviewer|voter|u)[ _.]?(?:id)?")
_COLUMN_NAME = re.compile(
    r"(?:item|col|column|movie|film|product|book|song|question|variable|i)[ _.]?(?:id)?"
)
_FEW_ROWS = 5
_LINES = 200_000  # those that are looked at


def long_columns(names: Sequence[Any], columns: Sequence[Column]) -> tuple[int, int, int] | None:
    """The row, column and value positions, if a table is plainly one line per cell.

    Two columns must name each line between them, far more often than by chance or under telling
    names, and just one other column must hold categories. The first must identify rows.
    """
    if not 3 <= len(columns) <= 6:
        return None
    count = len(columns[0].codes)
    folded = [words.fold(str(name)) for name in names]
    for row, column in combinations(range(len(columns)), 2):
        if any(words.is_blank(value) for one in (row, column) for value in columns[one].sample):
            continue
        short = len(columns[row].distinct) < min(_FEW_ROWS, len(columns[column].distinct))
        if _ROW_NAME.fullmatch(folded[column]) or (short and not _ROW_NAME.fullmatch(folded[row])):
            row, column = column, row
        told = bool(_ROW_NAME.fullmatch(folded[row]) and _COLUMN_NAME.fullmatch(folded[column]))
        others = [position for position in range(len(columns)) if position not in (row, column)]
        few = [p for p in others if len(columns[p].distinct) <= min(101, max(count / 2, 6))]
        if len(few) != 1 and not (told and (few or len(others) == 1)):
            continue
        value = (few or others)[0]
        if not told and not _could_be_long(columns[row], columns[column], columns[value]):
            continue
        if _name_lines(columns[row], columns[column], told and len(few) < 3):
            return row, column, value
    return None


def _could_be_long(row: Column, column: Column, value: Column) -> bool:
    """Say whether two columns could be ids, and a third the cells.

    Ids recur, unlike a line's number or a measurement. Rows are many, unlike a trial's arms. And a
    cell's value is not fixed by either id, as a patient's arm is.
    """
    most = max(len(row.distinct), len(column.distinct))
    if len(row.distinct) < _FEW_ROWS or 1.2 * most > len(row.codes):
        return False
    if any(amount % 1 for one in (row, column) for amount in words.amounts(one.sample) if amount):
        return False
    return len(value.distinct) == 1 or not (_fixes(row, value) or _fixes(column, value))


def _fixes(ids: Column, value: Column) -> bool:
    """Say whether each id has just one value, blanks apart."""
    blank = np.flatnonzero([words.is_hole(one) for one in value.sample])
    given = ~np.isin(value.codes[:_LINES], blank)
    return len(np.unique(_pairs(ids, value)[given])) == len(np.unique(ids.codes[:_LINES][given]))


def _pairs(first: Column, second: Column) -> Array:
    return np.asarray(first.codes[:_LINES].astype(np.int64) << 32 | second.codes[:_LINES])


def _name_lines(row: Column, column: Column, told: bool) -> bool:
    """Say whether pairs of two columns' values repeat too seldom for chance."""
    cells = _pairs(row, column)
    repeats = len(cells) - len(np.unique(cells))
    shares = [np.bincount(one.codes[:_LINES]) / len(cells) for one in (row, column)]
    by_chance = len(cells) ** 2 / 2 * np.prod([share @ share for share in shares])
    sizes = len(row.distinct), len(column.distinct)
    both_ids = min(sizes) > 100 and max(sizes) < len(row.codes) / 2 and repeats <= by_chance / 3
    rare = by_chance >= 8 and repeats <= 0.03 * by_chance
    return bool((told and 10 * repeats < len(cells)) or both_ids or rare)
