"""Markers that are holes in one column and answers in another: `NA`, `.` and `-`."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from catmc.data.columns import Column
from catmc.schema import words

_AMBIGUOUS = frozenset({"NA", "."})
DASHES = frozenset({"-", "--", "---", "\u2013", "\u2014", " -"})


def possible_answers(values: Sequence[Any]) -> set[str]:
    """Return the markers that look like a column's other values.

    `NA` does among two-letter codes, unless these are genotypes, and `.` among symbols.
    """
    present = _AMBIGUOUS.intersection(values)
    others = [str(one).strip() for one in values if not words.is_hole(one)] if present else []
    if len(others) < 2:
        return set()
    codes = [one for one in others if re.fullmatch("[A-Z]{2}", one)]
    alleles = len(set("".join(codes))) <= 4 and any(one[0] == one[1] for one in codes)
    found = {"NA"} if len(codes) >= max(2, 0.75 * len(others)) and not alleles else set()
    if not any(map(str.isalnum, "".join(others))):
        found.add(".")
    return found & present


class Markers:
    """How the columns of one table write their holes."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns

    def answers(self, column: Column) -> tuple[str, ...]:
        """Return the markers that are answers in this column.

        One that looks like an answer is still a hole where other columns write their holes so,
        unless this column's own holes are blank.
        """
        possible = possible_answers(column.sample)
        if possible and not any(map(words.is_blank, column.sample)):
            possible -= self._plain_holes
        return tuple(sorted(possible))

    def dashes(self, column: Column) -> list[str]:
        """Return the dashes that are holes: among words, or among numbers in a table of such."""
        present = sorted(DASHES.intersection(column.sample))
        if present and (_among_words(column) or (self._dashed and _among_numbers(column))):
            return present
        return []

    @cached_property
    def _plain_holes(self) -> set[str]:
        return {
            marker
            for column in self._columns
            for marker in _AMBIGUOUS.intersection(column.sample) - possible_answers(column.sample)
        }

    @cached_property
    def _dashed(self) -> bool:
        return any(not DASHES.isdisjoint(one.sample) and _among_words(one) for one in self._columns)


def _others(column: Column) -> list[Any]:
    return [one for one in column.sample if one not in DASHES and not words.is_hole(one)]


def _among_words(column: Column) -> bool:
    """Say whether the other values are words. Beside just one, "+" or "2+", a dash means no."""
    others = _others(column)
    worded = all(any(map(str.isalnum, str(one))) for one in others)
    graded = {"1+", "2+"}.issubset(others)
    plain = worded and not graded and not _among_numbers(column)
    return column.ordered is None and len(others) > 1 and plain


def _among_numbers(column: Column) -> bool:
    amounts = words.amounts(_others(column))
    return 2 * amounts.count(None) < len(amounts) > 1
