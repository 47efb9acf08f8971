"""Telling long data from a table."""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from catmc.data.frames import Column
from catmc.schema import words

_ROW_NAME = re.compile(r"(?:user|row|customer|person|rater|reviewer|voter|u)[ _.]?(?:id)?")
_COLUMN_NAME = re.compile(
    r"(?:item|col|column|movie|film|product|book|song|question|variable|i)[ _.]?(?:id)?"
)


def long_columns(names: Sequence[Any], columns: Sequence[Column]) -> tuple[int, int, int] | None:
    """The row, column and value positions, if a table is plainly one line per cell.

    Two columns must name each line between them, far more often than by chance or under telling
    names, and just one other column must hold categories.
    """
    if not 3 <= len(columns) <= 6:
        return None
    count = len(columns[0].codes)
    for row, column in combinations(range(len(columns)), 2):
        pair = columns[row], columns[column]
        if any(words.is_blank(value) for one in pair for value in one.sample):
            continue
        folded = [words.fold(str(names[position])) for position in (row, column)]
        if _ROW_NAME.fullmatch(folded[1]):
            row, column, folded = column, row, folded[::-1]
        told = bool(_ROW_NAME.fullmatch(folded[0]) and _COLUMN_NAME.fullmatch(folded[1]))
        others = [position for position in range(len(columns)) if position not in (row, column)]
        few = [p for p in others if len(columns[p].distinct) <= min(101, max(count / 2, 6))]
        if len(few) != 1 and not (told and (few or len(others) == 1)):
            continue
        cells = pair[0].codes[:200_000].astype(np.int64) << 32 | pair[1].codes[:200_000]
        repeats = len(cells) - len(np.unique(cells))
        shares = [np.bincount(one.codes[:200_000]) / len(cells) for one in pair]
        by_chance = len(cells) ** 2 / 2 * np.prod([share @ share for share in shares])
        sizes = [len(one.distinct) for one in pair]
        both_ids = min(sizes) > 100 and max(sizes) < count / 2 and repeats <= by_chance / 3
        if (told and 10 * repeats < len(cells) and len(few) < 3) or both_ids:
            return row, column, (few or others)[0]
        if by_chance >= 8 and repeats <= 0.03 * by_chance:
            return row, column, few[0] if few else others[0]
    return None
