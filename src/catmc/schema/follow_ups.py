"""Follow-up questions: columns that are always blank after a certain answer to an earlier one."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.decoding import CellStatus
from catmc.schema.words import fold

# The chance that a table whose holes fall at random is thought to have any follow-up.
FALSE_ALARM = 1e-3
# A wider table is not a questionnaire, and its pairs of columns are not searched.
MOST_COLUMNS = 10_000
_FEWEST_ROWS = 5
_SCREEN = 32
_NEGATIVE = re.compile(r"(?:no|never|none|not|false|nein|non)\b")


def find_follow_ups(
    states: Array, answers: Sequence[Sequence[Any]]
) -> dict[int, dict[int, list[int]]]:
    """For each follow-up column, the earlier columns and their codes after which it is blank.

    `states` is (columns, rows), and `answers` names each column's categories. An answer given
    n times among N, of which b leave the other column blank, does so every time by chance with
    probability C(b, n) / C(N, n). That must beat `FALSE_ALARM` over all the pairs.
    """
    if len(states) > MOST_COLUMNS:
        return {}
    blank = states < 0
    has_holes = (states == CellStatus.HOLE).any(axis=1)
    pairs = int((np.cumsum([len(one) for one in answers])[:-1] * has_holes[1:]).sum())
    if not pairs:
        return {}
    packed = np.packbits(np.ascontiguousarray(blank.T), axis=1)
    found: dict[int, dict[int, list[int]]] = {}
    for gate, codes in enumerate(states[:-1]):
        for follow_up, always in _always_blank(gate, codes, packed, blank).items():
            if not has_holes[follow_up]:
                continue
            answered = codes >= 0
            total, blanks = int(answered.sum()), int((blank[follow_up] & answered).sum())
            beyond_chance = {
                code: count
                for code, count in always.items()
                if _log_chance(count, blanks, total) < math.log(FALSE_ALARM / pairs)
            }
            # Blocks of holes that merely go with a cluster of rows are not skip logic.
            needed = 0.2 if follow_up == gate + 1 else 0.5 if len(answers[gate]) <= 6 else 0.75
            explains = sum(beyond_chance.values()) > needed * blanks
            chosen = [code for code in beyond_chance if explains or _closes(answers[gate], code)]
            if chosen:
                found.setdefault(follow_up, {})[gate] = chosen
    return found


def _closes(answers: Sequence[Any], code: int) -> bool:
    return len(answers) == 2 or _NEGATIVE.match(fold(str(answers[code]))) is not None


def _always_blank(
    gate: int, codes: Array, packed: Array, blank: Array
) -> dict[int, dict[int, int]]:
    """For later columns: the gate's codes after which they are always blank, with their counts."""
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(int(codes.max()) + 2)).tolist()
    found: dict[int, dict[int, int]] = {}
    for code in range(len(starts) - 1):
        rows = order[starts[code] : starts[code + 1]]
        if len(rows) < _FEWEST_ROWS:
            continue
        screened = np.bitwise_and.reduce(packed[rows[:: len(rows) // _SCREEN + 1]], axis=0)
        for later in (np.flatnonzero(np.unpackbits(screened)[gate + 1 :]) + gate + 1).tolist():
            if blank[later][rows].all():
                found.setdefault(later, {})[code] = len(rows)
    return found


def _log_chance(count: int, blanks: int, total: int) -> float:
    def falling(top: int) -> float:
        return math.lgamma(top + 1) - math.lgamma(top - count + 1)

    return falling(blanks) - falling(total)
