"""Numbers that must mean the same in every column of a battery of questions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from catmc.schema.guessing import Draft

_ACROSS = "a code in the columns like it"


def settle_codes(drafts: Sequence[Draft], names: Sequence[Any]) -> None:
    """Make each number a code in all columns of a battery, or a level in all, in place."""
    coded = {code for draft in drafts for code in draft.codes}
    batteries = defaultdict(list)
    for name, draft in zip(names, drafts, strict=True) if coded else ():
        if draft.open and draft.guessed and str not in map(type, draft.counts):
            batteries[re.sub(r"\d+[a-z]?\b|\d+", "", str(name).lower())].append(draft)
    for code in sorted(coded, reverse=True):
        for battery in batteries.values():
            _settle(code, battery)
    _spread_by_scale([draft for battery in batteries.values() for draft in battery], drafts)


def _settle(code: Any, battery: Sequence[Draft]) -> None:
    """Decide one number among columns whose names differ only in their numbers."""
    as_code = [draft for draft in battery if code in draft.codes]
    as_level = [draft for draft in battery if code in draft.counts] if as_code else []
    on_scale = [draft for draft in as_level if _is_on_scale(code, draft)]
    if 2 * len(on_scale) <= len(as_code) + len(as_level):
        for draft in as_level:
            if not _is_on_scale(code, draft):
                _make_code(draft, code)
        return
    for draft in as_code:
        if sum(draft.counts.values()) < 100:  # so few answers may miss the levels next to it
            _make_level(draft, code)


def _is_on_scale(code: Any, draft: Draft) -> bool:
    """Say whether a column's other levels lead up to a number, or go on past it."""
    inward = 1 if code < 0 else -1
    near = sum(code + inward * step in draft.counts for step in (1, 2, 3))
    levels = [level for level in draft.counts if level not in (7, 8, 9)]
    return near == 3 or any((level - code) * inward < 0 for level in levels)


def _spread_by_scale(open_drafts: Sequence[Draft], drafts: Sequence[Draft]) -> None:
    """A code that is off the scale of one column is so in others that are on that scale."""
    scales: dict[Any, set[frozenset[Any]]] = defaultdict(set)
    for draft in drafts:
        for code in draft.spec.skip if len(draft.counts) > 1 else ():
            if isinstance(code, int) and (code in draft.codes or code not in range(10)):
                scales[code].add(frozenset(draft.counts))
    for draft in open_drafts:
        codes = draft.counts.keys() & scales.keys()
        rest = draft.counts.keys() - codes
        fits = rest and all(any(rest <= one for one in scales[code]) for code in codes)
        if fits and (sum(draft.counts.values()) >= 20 or codes.isdisjoint(range(10))):
            for code in sorted(codes):
                _make_code(draft, code)


def _make_code(draft: Draft, code: Any) -> None:
    draft.codes[code] = draft.counts.pop(code)
    spec = replace(draft.spec, categories=tuple(draft.counts), skip=(*draft.spec.skip, code))
    draft.spec = spec.because(skip=spec.why.get("skip", _ACROSS))
    if not draft.counts:
        draft.spec, draft.open = replace(draft.spec, kind="empty", categories=None), False


def _make_level(draft: Draft, code: Any) -> None:
    draft.counts = dict(sorted({**draft.counts, code: draft.codes.pop(code)}.items()))
    skip = tuple(one for one in draft.spec.skip if one != code)
    draft.spec = replace(draft.spec, categories=tuple(draft.counts), skip=skip)


def hint_at_zeros(drafts: Sequence[Draft]) -> None:
    """Note a rare 0 below scales such as 1-5 in columns that have no other way to be blank."""
    batteries = defaultdict(list)
    for draft in drafts:
        labels = draft.spec.categories or ()
        if draft.open and 5 <= len(labels) <= 8 and labels == tuple(range(len(labels))):
            batteries[len(labels) - 1].append(draft)
    for top, battery in batteries.items():
        zeros = sum(draft.counts.get(0, 0) for draft in battery)
        cells = sum(sum(draft.counts.values()) for draft in battery)
        unmarked = not any(draft.blanks or draft.spec.missing for draft in battery)
        if len(battery) > 1 and unmarked and zeros * (top + 1) < cells:
            for draft in battery:
                draft.spec = draft.spec.because(zero=f"1-{top}")
