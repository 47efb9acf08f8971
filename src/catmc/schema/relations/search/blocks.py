"""Finding one-hot groups and rankings, which are runs of neighbouring columns."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, takewhile

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.relations.base import Relation
from catmc.schema.relations.constraints import OneHot, Ranking
from catmc.schema.relations.search import evidence
from catmc.schema.relations.search.evidence import Sample
from catmc.schema.relations.variables import lookup

_MOST_MEMBERS = 300
_SWITCHES = {(0, 1), ("false", "true"), ("no", "yes"), ("n", "y"), ("unchecked", "checked")}
# The share of independent columns' clashes that correlation alone would still leave among three
# or more, which cannot all be opposed to each other.
_RIVAL_SHARE = 0.3


def find_one_hot(sample: Sample) -> Iterator[Relation]:
    on, off = sample.ranks == 1, sample.ranks == 0

    def is_switch(place: int) -> bool:
        labels = sample.variable(place).labels or ()
        return tuple(map(words.key, labels[:3])) in _SWITCHES and bool(on[place].any())

    def exclusive(run: list[int], new: int) -> bool:
        clashes = int((on[run].any(axis=0) & on[new]).sum())
        return clashes <= min(max(evidence.MOST_ERRORS * on.shape[1], 1), 0.2 * on[new].sum())

    def relation(run: list[int]) -> Relation | None:
        whole = (on[run] | off[run]).all(axis=0)
        none = np.logical_and.accumulate(off[run][:, whole]).sum(axis=1)
        shares = on[run].sum(axis=1) / (on[run] | off[run]).sum(axis=1)
        # Exactly one: the shortest part of the run that leaves the fewest rows with none.
        part = run[: int(none.argmin()) + 1]
        stem = _stem([sample.variable(k).name for k in part])
        whole = (on[part] | off[part]).all(axis=0)
        rows, own = int(whole.sum()), shares[: len(part)]
        exceptions = int((whole & off[part].all(axis=0)).sum() + (on[part].sum(axis=0) > 1).sum())
        by_chance = 1 - np.prod(1 - own + 1e-9) * np.sum(own / (1 - own + 1e-9))
        if len(part) > 2 and np.sort(on[part].sum(axis=1))[-3] >= 2:
            sign = bool(stem) or sample.blank_twins(part[0])[part].all()
            if evidence.convincing(exceptions, rows, _RIVAL_SHARE * by_chance * rows, 2.0 * sign):
                return OneHot(sample.variables, tuple(sample.members[k] for k in part), True)
        # At most one: dummies without their reference, which only their names can vouch for.
        names = [str(sample.variable(k).name) for k in run]
        stem, seen = _stem(names), on[run] | off[run]
        numbered = any(name[len(stem) :].isdecimal() for name in names)
        if stem and not (numbered and len(run) < 4):
            # One common column can oppose all the others, so among numbered ones it proves nothing.
            counted = np.argsort(shares)[: len(run) - numbered]
            by_chance = sum(
                shares[a] * shares[b] * (seen[a] & seen[b]).sum()
                for a, b in combinations(counted, 2)
            )
            clashes = int((on[run].sum(axis=0) > 1).sum())
            if evidence.convincing(clashes, on.shape[1], _RIVAL_SHARE * by_chance):
                return OneHot(sample.variables, tuple(sample.members[k] for k in run), False)
        return None

    return _runs(sample, is_switch, exclusive, relation)


def find_rankings(sample: Sample) -> Iterator[Relation]:
    numbers: dict[object, int] = {}

    def labels_of(place: int) -> Array:
        own = [numbers.setdefault(one, len(numbers)) for one in sample.variable(place).labels or ()]
        return lookup(np.array(own), sample.values[place])

    def clashes(first: int, second: int) -> tuple[int, int, float, float]:
        """Return the equal rows, all rows, those equal by chance, and the rarer order's share."""
        left, right = labels_of(first), labels_of(second)
        both = np.isfinite(left + right)
        left, right, rows = left[both].astype(np.intp), right[both].astype(np.intp), int(both.sum())
        chance = np.bincount(left, minlength=len(numbers)) @ np.bincount(
            right, minlength=len(numbers)
        )
        rarer = min((left < right).sum(), (left > right).sum())
        return int((left == right).sum()), rows, float(chance) / max(rows, 1), rarer / max(rows, 1)

    def never_equal(run: list[int], new: int) -> bool:
        shared = set(sample.variable(run[0]).labels or ()) & set(sample.variable(new).labels or ())
        pairs = (clashes(old, new) for old in run)
        return len(shared) > 1 and all(
            equal <= min(max(0.01 * rows, 1), chance / 4) and chance > 0.02 * rows / len(shared)
            for equal, rows, chance, _ in pairs
        )

    def relation(run: list[int]) -> Relation | None:
        equal, rows, chance, mixed = np.array([clashes(*pair) for pair in combinations(run, 2)]).T
        # Shifted or opposed scales seldom meet either, but at most two of them can cross.
        unordered = (
            not any(sample.variable(k).is_quantity for k in run) and sample.distinct[run].min() > 3
        )
        crossing = (mixed > 0.1).sum() >= min(3, len(mixed)) and (mixed > 0.1).mean() > 0.7
        rival = _RIVAL_SHARE * chance.sum() * (1 if len(run) > 2 else 0.2 * unordered)
        if crossing and evidence.convincing(int(equal.sum()), int(rows.sum()), rival):
            return Ranking(sample.variables, tuple(sample.members[k] for k in run))
        return None

    return _runs(sample, lambda k: len(sample.variable(k).labels or ()) > 2, never_equal, relation)


def _runs(
    sample: Sample,
    eligible: Callable[[int], bool],
    joins: Callable[[list[int], int], bool],
    relation: Callable[[list[int]], Relation | None],
) -> Iterator[Relation]:
    """Yield the relation of each run of eligible columns in which every one joins the earlier."""
    places, start = [k for k in range(len(sample.members)) if eligible(k)], 0
    while start < len(places):
        run = [places[start]]
        for new in places[start + 1 : start + _MOST_MEMBERS]:
            if not joins(run, new):
                break
            run.append(new)
        found = relation(run) if len(run) > 1 else None
        start += max(1, len(run) - 3) if found is None else len(found.members)
        if found is not None:
            yield found


def _stem(names: Sequence[object]) -> str:
    """Return what the names share up to a separator, such as "region_"."""
    shared = takewhile(lambda one: len(set(one)) == 1, zip(*map(str, names), strict=False))
    found = re.match(r".{2,}[\W_]", "".join(letters[0] for letters in shared))
    return found[0] if found else ""
