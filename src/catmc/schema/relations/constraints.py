"""Relations that restrict their members without computing one: groups, bounds and gates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.relations.base import Context, Relation, listed
from catmc.schema.relations.variables import NOT_ASKED, Values, lookup


@dataclass(frozen=True, eq=False)
class OneHot(Relation):
    """Of some two-level columns, one is on in each row: exactly one, or else at most one."""

    exhaustive: bool

    def violated(self, values: Values) -> Array:
        on = sum((values[one] == 1).astype(int) for one in self.members)
        off = sum((values[one] == 0).astype(int) for one in self.members)
        return np.asarray((on > 1) | ((off == len(self.members)) & self.exhaustive))

    def likelihood(self, variable: int, context: Context) -> Array | float:
        """Weigh "off" by the odds that another member is the one."""
        odds = [np.full(context.values[variable][:, :1].shape, float(not self.exhaustive))]
        for other in set(self.members) - {variable}:
            if (unknown := np.isnan(context.values[other])).any():
                off, on = np.hsplit(context.belief(other).probabilities + 1e-6, 2)
                odds.append(unknown * on / off)
        rest = reduce(np.maximum if context.greedy else np.add, odds) + 1e-12
        return np.asarray(np.where(context.values[variable] == 1, 1, rest) / np.maximum(rest, 1))

    def describe(self) -> str:
        return f"{'exactly' if self.exhaustive else 'at most'} one of {listed(self.names())} is on"


@dataclass(frozen=True, eq=False)
class Ranking(Relation):
    """No label occurs twice in a row."""

    @cached_property
    def _label_numbers(self) -> dict[int, Array]:
        numbers: dict[object, int] = {}
        return {
            one: np.array(
                [numbers.setdefault(x, len(numbers)) for x in self.variables[one].labels or ()]
            )
            for one in self.members
        }

    def violated(self, values: Values) -> Array:
        labels = [lookup(self._label_numbers[one], values[one]) for one in self.members]
        return np.asarray(reduce(np.logical_or, (a == b for a, b in combinations(labels, 2))))

    def likelihood(self, variable: int, context: Context) -> Array | float:
        """Weigh a label by the chance that no other unknown member takes it."""
        free, numbers = np.ones(context.values[variable].shape), self._label_numbers
        for other in set(self.members) - {variable}:
            if (unknown := np.isnan(context.values[other])).any():
                same = numbers[other][:, None] == numbers[variable]
                free *= 1 - 0.99 * unknown * (context.belief(other).probabilities @ same)
        return free

    def describe(self) -> str:
        return f"{listed(self.names())} are a ranking, in which nothing occurs twice"


@dataclass(frozen=True, eq=False)
class AtMost(Relation):
    """The first member never exceeds the second, or if `strict` never reaches it."""

    strict: bool

    def violated(self, values: Values) -> Array:
        small, large = self.amounts(values).values()
        return np.asarray(small >= large if self.strict else small > large)

    def nearest(self, variable: int, values: Values) -> Array:
        small, large = self.amounts(values).values()
        step, margin = self.variables[variable].step, 1e-6 if self.strict else -1e-6
        if variable == self.members[0]:
            return np.asarray(np.fmin(small, np.floor(large / step - margin) * step))
        return np.asarray(np.fmax(large, np.ceil(small / step + margin) * step))

    def describe(self) -> str:
        small, large = self.names()
        return f"{small} {'is less than' if self.strict else 'never exceeds'} {large}"


@dataclass(frozen=True, eq=False)
class Implies(Relation):
    """One answer of the second member fixes the first: who never smoked smokes none a day."""

    when: float
    then: float
    only: bool  # whether the first member has that value after no other answer

    def violated(self, values: Values) -> Array:
        value, answer = (values[one] for one in self.members)
        fixed, given = value == self.then, answer == self.when
        broken = (given & ~fixed) | (fixed & ~given & self.only)
        return np.asarray(broken & np.isfinite(value + answer + self.when + self.then))

    def deduce(self, values: Values) -> Iterator[tuple[int, Array, Array]]:
        rows = np.flatnonzero(values[self.members[1]] == self.when)
        yield self.members[0], rows, np.full(len(rows), self.then)
        yield from super().deduce(values)

    def describe(self) -> str:
        own, other = (self.variables[one] for one in self.members)
        if np.isnan(self.when + self.then):
            return f"{own.name} depends on an answer of {other.name} that does not occur"
        when = (
            f"{'just when' if self.only else 'whenever'} {other.name} is {other.label(self.when)}"
        )
        return f"{own.name} is {own.label(self.then)} {when}"


@dataclass(frozen=True, eq=False)
class Constant(Relation):
    """One member has one value in all the rows of a group. That is kept by `Ties`."""

    def violated(self, values: Values) -> Array:
        return np.zeros(values[self.members[0]].shape, bool)

    def deduce(self, values: Values) -> Iterator[tuple[int, Array, Array]]:
        yield from ()

    def describe(self) -> str:
        return f"{self.names()[0]} is constant within each group"


def commonest_in_group(groups: Array, values: Array) -> Array:
    """Return the commonest known value of each row's group, or NaN."""
    known = np.isfinite(values) & (groups >= 0)
    if not known.any():
        return np.full(len(groups), np.nan)
    (names, owners), (distinct, codes) = (
        np.unique(one[known], return_inverse=True) for one in (groups, values)
    )
    pairs, counts = np.unique(owners * len(distinct) + codes, return_counts=True)
    best, pairs = np.empty(len(names)), pairs[np.argsort(counts, kind="stable")]
    best[pairs // len(distinct)] = distinct[pairs % len(distinct)]
    places = np.minimum(np.searchsorted(names, groups), len(names) - 1)
    return np.where(names[places] == groups, best[places], np.nan)


@dataclass(frozen=True, eq=False)
class Gate(Relation):
    """Some values of the first member mean that the others, its follow-ups, are not asked."""

    closes: tuple[Callable[[Array], Array], ...]  # for each follow-up
    # How often a row that was asked leaves every follow-up blank.
    blank_when_open: float = 1.0

    def closed(self, gate: Array) -> list[Array]:
        """Mark, for each follow-up, the gate's values that close it."""
        known = np.isfinite(gate)
        return [known & closes(np.where(known, gate, 0)) for closes in self.closes]

    def violated(self, values: Values) -> Array:
        pairs = zip(self.closed(values[self.members[0]]), self.members[1:], strict=True)
        return np.asarray(
            reduce(np.logical_or, (shut & np.isfinite(values[one]) for shut, one in pairs))
        )

    def deduce(self, values: Values) -> Iterator[tuple[int, Array, Array]]:
        gate = values[self.members[0]]
        yield from self.eliminate(self.members[0], values, np.flatnonzero(np.isnan(gate)))
        for shut, follow_up in zip(self.closed(gate), self.members[1:], strict=True):
            rows = np.flatnonzero((shut | (gate == NOT_ASKED)) & np.isnan(values[follow_up]))
            yield follow_up, rows, np.full(len(rows), NOT_ASKED)

    def likelihood(self, variable: int, context: Context) -> Array | float:
        """Weigh down the values under which a row would have left its follow-ups blank."""
        if variable != self.members[0]:
            return 1.0
        pairs = list(zip(self.closed(context.values[variable]), self.members[1:], strict=True))
        unexplained = reduce(np.logical_or, (~shut & context.blank(one) for shut, one in pairs))
        answered = reduce(np.logical_or, (np.isfinite(context.values[one]) for _, one in pairs))
        return np.where(unexplained & ~answered, self.blank_when_open, 1.0)

    def describe(self) -> str:
        return f"{self.names()[0]} decides who is asked {listed(self.names()[1:])}"
