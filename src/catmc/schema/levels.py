"""A column's answers as levels, apart from its holes and its codes for no answer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from catmc.data.columns import Column
from catmc.schema import non_answers, words
from catmc.schema.order import known_order
from catmc.schema.spec import ColumnSchema

# More distinct numbers than this are too many for the points of a scale.
MOST_ORDINAL_NUMBERS = 20
_END = 30  # the values that are kept at each end of a long range


@dataclass
class Level:
    """The spellings of one answer."""

    value: Any  # the commonest spelling
    top: int  # how often that occurs
    count: int
    spellings: int = 0


Levels = dict[Any, Level]  # by key; see `words.key`


def condensed(column: Column) -> Column:
    """Return a column of many measurements with just its words and the ends of its range.

    The rules look at no more, and one value in the middle takes the count of all the others.
    Whole numbers that never repeat may be ids, so they stay as they are.
    """
    if column.ordered is not None or column.notes.labels or column.notes.measure == "ordinal":
        return column
    if column.notes.missing or (numbers := words.plain_numbers(column.sample)) is None:
        return column
    counts, known = column.counts[: len(numbers)], np.isfinite(numbers)
    order = np.flatnonzero(known)[np.argsort(numbers[known])]
    if len(order) < 3 * _END or (counts[known].max() == 1 and not (numbers[known] % 1).any()):
        return column
    middle = order[_END:-_END]
    kept = np.sort(np.concatenate([np.flatnonzero(~known), order[:_END], order[-_END:]]))
    values = [column.sample[place] for place in [*kept.tolist(), middle[len(middle) // 2]]]
    return Column.tallied(values, np.append(counts[kept], counts[middle].sum()), None, column.notes)


def with_declared_codes(column: Column, stated: ColumnSchema) -> ColumnSchema:
    """Add the codes that an SPSS or Stata file declares missing, or labels as no answer."""
    notes = column.notes
    if not (notes.missing or notes.labels):
        return stated
    taken = {words.key(one) for one in (*stated.missing, *stated.skip, *(stated.categories or ()))}
    present = set(column.sample)
    missing: list[Any] = []
    skip: list[Any] = []
    codes_non_response = False
    for value in sorted(notes.missing | notes.labels.keys(), key=str):
        label = notes.labels.get(value, "")
        reason = non_answers.is_reason(label) and not non_answers.says_missing(label)
        declared = value in notes.missing
        if not (declared or reason or non_answers.says_missing(label)):
            continue
        if not declared and non_answers.has_counterpart(label, notes.labels.values()):
            continue
        codes_non_response |= (
            declared and value in present and non_answers.codes_non_response(label)
        )
        if words.key(value) not in taken:
            (missing if declared and not reason else skip).append(label_of(value))
    if codes_non_response and "" not in taken:
        skip.append("")
    spec = replace(stated, missing=(*stated.missing, *missing), skip=(*stated.skip, *skip))
    why = {"missing": "the file declares them"} if missing else {}
    return spec.because(**why, **({"skip": "by the file's own codes"} if skip else {}))


def label_of(value: Any) -> Any:
    """Return a stored number as a whole one where it can be, and anything else as it is."""
    found = words.number(value)
    return value if found is None or isinstance(value, str) else found


def levels_of(
    column: Column, stated: ColumnSchema, answers: tuple[str, ...]
) -> tuple[Levels, tuple[Any, ...], int]:
    """Return the answers, the reasons given in place of one, and the number of holes.

    `answers` are markers of holes that are answers here.
    """
    values = column.sample
    keys = words.keys(values)
    if column.ordered is not None or column.notes.labels:  # declared levels are never merged
        given = [key for key, value in zip(keys, values, strict=True) if not words.is_hole(value)]
        if len(set(given)) < len(given):
            keys = [value if isinstance(value, str) else words.key(value) for value in values]
    coded = {words.key(code) for code in stated.missing + stated.skip}
    listed = stated.categories or tuple(one for one in answers if words.key(one) not in coded)
    if "DK" in values and sum(len(str(one)) == 2 and str(one).isupper() for one in values) > 3:
        listed += ("DK",)  # Denmark, among other countries
    levels: Levels = {}
    reasons: dict[Any, str] = {}
    blanks = 0
    for value, key, count in zip(values, keys, column.counts[: len(keys)].tolist(), strict=True):
        if value in listed:
            pass
        elif (
            isinstance(key, str)
            and words.is_hole(value)
            and (value != "NA" or column.ordered is None)
        ):
            blanks += count
            continue
        elif coded and words.key(value) in coded:
            continue
        elif isinstance(key, str) and isinstance(value, str) and _is_reason(value, values):
            reasons.setdefault(words.key(value), value.strip())
            continue
        level = levels.setdefault(key, Level(value, count, 0))
        level.count += count
        level.spellings += 1
        if level.spellings > 1 and (count, str(level.value)) > (level.top, str(value)):
            level.value, level.top = value, count
    for label in listed:
        reasons.pop(words.key(label), None)
    return levels, tuple(reasons.values()), blanks


def _is_reason(text: str, labels: Iterable[Any]) -> bool:
    return non_answers.is_reason(text) and not non_answers.has_counterpart(text, labels)


def cell_count(levels: Levels) -> int:
    return sum(level.count for level in levels.values())


def are_amounts(levels: Levels) -> bool:
    """Say whether the values are amounts, too many to be the points of a scale."""
    if len(levels) <= MOST_ORDINAL_NUMBERS:
        return False
    if str not in map(type, levels):
        return True
    found = words.amounts([level.value for level in levels.values()])
    counts = [one.count for n, one in zip(found, levels.values(), strict=True) if n is not None]
    return len(counts) > MOST_ORDINAL_NUMBERS and sum(counts) >= 0.8 * cell_count(levels)


def answer_a_question(levels: Levels) -> bool:
    """Say whether the levels answer a question such as "Phone?", whatever the column's name."""
    if levels.keys() == {0, 1}:
        return cell_count(levels) > 2
    plain = all(isinstance(key, str) and not re.search(r"\d", key) for key in levels)
    return plain and known_order(tuple(levels)) is not None
