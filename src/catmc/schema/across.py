"""What columns say about each other: tick boxes, shared scales, and levels seen elsewhere."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from catmc.data.columns import Column
from catmc.schema.batteries import hint_at_zeros, settle_codes
from catmc.schema.guessing import Draft, Verdict
from catmc.schema.languages import pattern, plain
from catmc.schema.words import fold, is_hole

_TICKS = {"x", "X", "✓", "✔", "☑", "checked", "selected", "ticked", "on", "mentioned"}
_TICKS_OR_ANSWERS = {1, "yes", "y", "true"}
_MOST_SCALES_COMPARED = 200


def settle(drafts: Sequence[Draft], names: Sequence[Any], columns: Sequence[Column]) -> None:
    """Apply every rule of this module to the drafts, in place."""
    _find_write_ins(drafts, columns)
    _settle_doubts(drafts)
    settle_codes(drafts, names)
    _find_tick_boxes(drafts, names, columns)
    _share_scales(drafts)
    hint_at_zeros(drafts)


def _demote(draft: Draft, verdict: Verdict) -> None:
    if verdict.kind == "numeric":
        draft.spec = replace(draft.spec, kind="numeric", categories=None).because(kind=verdict.why)
    else:
        draft.spec = replace(draft.spec, kind=verdict.kind, categories=None, fill=None)
        draft.spec = replace(draft.spec, why={"kind": verdict.why})
    draft.counts, draft.open = {}, False


def _find_write_ins(drafts: Sequence[Draft], columns: Sequence[Column]) -> None:
    """Text that is given only after the answer "Other" to the column before is a write-in."""
    for place, draft in enumerate(drafts[1:], 1):
        if draft.doubt or not (draft.guessed and draft.open and draft.blanks) or draft.spec.ordered:
            continue
        before, column = columns[place - 1], columns[place]
        if not drafts[place - 1].spec.is_category or draft.blanks < sum(draft.counts.values()):
            continue
        labels = [plain(str(before.notes.labels.get(one, one))) for one in before.values]
        other = np.array([bool(pattern("answers", "other").match(one)) for one in labels])
        given = np.array([not is_hole(value) for value in column.values])[column.codes]
        if other[before.codes[given]].mean() >= 0.9:
            draft.doubt = Verdict("text", 'it is a write-in for "Other" in the column before')
            draft.typed = True


def _settle_doubts(drafts: Sequence[Draft]) -> None:
    """Values that seldom repeat in their column are still categories if other columns use them."""
    doubted = [draft for draft in drafts if draft.doubt]
    if not doubted:
        return
    users = Counter(key for draft in drafts for key in draft.counts)
    sure = {key for draft in drafts if not draft.doubt for key in draft.counts}
    for draft in doubted:
        # "None" in three comments, or one name under two headings, makes no scale.
        shared = not draft.typed
        known = sum(key in sure or (shared and users[key] > 2) for key in draft.counts)
        if draft.doubt and (4 * known < 3 * len(draft.counts) or (draft.typed and known < 3)):
            _demote(draft, draft.doubt)


def _find_tick_boxes(
    drafts: Sequence[Draft], names: Sequence[Any], columns: Sequence[Column]
) -> None:
    """A column of one tick-like value or nothing, unless it is a question all answered alike."""
    lone = {
        position: next(iter(draft.counts))
        for position, draft in enumerate(drafts)
        if len(draft.counts) == 1 and draft.blanks and draft.guessed
    }
    lone_counts = Counter(lone.values())
    others = defaultdict(list)  # the columns where the value is one answer of several
    for draft in drafts if lone else ():
        for key in draft.counts.keys() & lone_counts.keys() if len(draft.counts) > 1 else ():
            others[key].append(draft)
    most_blank = {key: _usual_blank_share(others[key], lone_counts[key]) for key in others}
    most_given = {key: max(_share(draft, key) for draft in others[key]) for key in others}
    shares = [_blank_share(draft) for draft in drafts if lone and len(draft.counts) > 1]
    typical = statistics.median(shares or [-1])
    for position, key in lone.items():
        if key in others and key not in _TICKS:
            draft = drafts[position]
            could_agree = most_given[key] >= 0.6 or most_given[key] ** draft.counts[key] > 1e-4
            margin = 0.05 + (draft.blanks + draft.counts[key]) ** -0.5
            in_a_matrix = isinstance(names[position], int)
            if in_a_matrix or (could_agree and _blank_share(draft) <= most_blank[key] + margin):
                continue
        header = fold(f"{names[position]} {columns[position].notes.title}")
        named = isinstance(key, str) and len(key) > 2 and key in header
        # Neighbouring options, unless they are constant columns with the table's usual holes.
        run = [place for place in (position - 1, position + 1) if lone.get(place, key) != key]
        blanks = max(_blank_share(drafts[place]) for place in [position, *run])
        in_a_run = key not in others and run and blanks > typical + 0.2
        if key in _TICKS or key in _TICKS_OR_ANSWERS or named or in_a_run:
            _demote(drafts[position], Verdict("tick-box", "it holds one tick or nothing"))


def _usual_blank_share(others: Sequence[Draft], lone: int) -> float:
    """The most blanks that holes explain, in a table where such columns are the rule."""
    shares = [_blank_share(draft) for draft in others]
    return max(shares) if len(shares) > lone and 2 * sum(map(bool, shares)) >= len(shares) else -9


def _share(draft: Draft, key: Any) -> float:
    return draft.counts[key] / max(1, sum(draft.counts.values()))


def _blank_share(draft: Draft) -> float:
    return draft.blanks / max(1, draft.blanks + sum(draft.counts.values()))


def _share_scales(drafts: Sequence[Draft]) -> None:
    """Give one list of categories to columns that plainly use one scale."""
    own = {place: frozenset(draft.counts) for place, draft in enumerate(drafts) if draft.open}
    groups: dict[frozenset[Any], _Group] = {}
    for place, keys in own.items():
        group = groups.setdefault(keys, _Group(keys, [], Counter()))
        group.members.append(place)
        group.counts.update(drafts[place].counts)
    common = sorted(groups.values(), key=lambda one: (-len(one.members), -len(one.keys)))
    common = common[:_MOST_SCALES_COMPARED]
    scale_of: dict[frozenset[Any], Draft] = {}  # the column whose categories a group takes
    for group in sorted(groups.values(), key=lambda one: len(one.keys), reverse=True):
        wider = (one for one in common if group.keys < one.keys and _belongs(group, one, own))
        found = next(wider, None)
        scale_of[group.keys] = scale_of[found.keys] if found else drafts[group.members[0]]
    for place, keys in own.items():
        draft, model = drafts[place], scale_of[keys]
        if draft.spec.kind == "binary" and len(model.counts) > 2:
            continue
        kind = model.spec.kind if draft.guessed and model.guessed else draft.spec.kind
        if (kind, model.spec.categories) != (draft.spec.kind, draft.spec.categories):
            draft.spec = replace(draft.spec, kind=kind, categories=model.spec.categories)


class _Group(NamedTuple):
    """The columns that show the same levels."""

    keys: frozenset[Any]
    members: list[int]
    counts: Counter[Any]


def _belongs(group: _Group, wider: _Group, own: dict[int, frozenset[Any]]) -> bool:
    """Whether these columns are on the wider scale, though they never show some of its levels."""
    size, members, others = len(group.keys), group.members, wider.members
    proven = len(members) > 1 and group.counts.total() >= 10 * size
    if len(others) == 1 and (proven or _has_gap(wider.keys)):
        return False  # one count that reaches 8 adds no points to a battery of 1-5
    share = sum(wider.counts[key] for key in group.keys) / max(1, wider.counts.total())
    cells = group.counts.total() / len(members)
    # Too few cells to show every level. Half of them count, as columns differ in their shares.
    if share ** (cells / 2) > 1e-3 and (size > 2 or cells < 20) and (size > 2 or len(others) > 1):
        return cells < 20 * len(wider.keys) or len(others) > len(members)
    beside = sum(wider.keys in (own.get(place - 1), own.get(place + 1)) for place in members)
    if size <= 2:
        between = any(own.get(place - 1) == wider.keys == own.get(place + 1) for place in members)
        # A yes-or-no question among rating scales keeps its own.
        fits = beside > 0 if size == 1 else between and len(wider.keys) == 3
        return fits and len(others) >= 4 * len(members)
    if 2 * size <= len(wider.keys):
        return False
    if all(isinstance(key, str) for key in group.keys):
        return len(others) > 1
    return len(others) > len(members) and 2 * beside >= len(members)


def _has_gap(keys: frozenset[Any]) -> bool:
    """Whether whole numbers skip some between their ends."""
    return all(isinstance(key, int) for key in keys) and max(keys) - min(keys) >= len(keys)
