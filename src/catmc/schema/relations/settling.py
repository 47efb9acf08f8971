"""Choosing values for the unknown cells of tied columns, one variable at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np

from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema.relations.base import Belief, Context, Definition, Relation, listed
from catmc.schema.relations.constraints import AtMost, Constant, Gate, Implies, commonest_in_group
from catmc.schema.relations.definitions import Formula
from catmc.schema.relations.variables import NOT_ASKED, Values

Sheet = dict[int, Array]  # each variable's values in the same rows
# A variable's distribution in some rows, by a model that knows nothing of the relations.
Beliefs = Callable[[int, Array], Belief]
# The value to take from a distribution, where none is drawn at random.
Decide = Callable[[int, Belief], Array]

_RETRIES = 12  # of a row in which earlier choices left a later variable no value
_SAMPLES = 64  # of the sources, for the distribution of a formula of several
_FORBIDDEN = 1e-30  # the weight of a value that breaks a rule, which decides if all values do


@dataclass(frozen=True, eq=False)
class Component:
    """Relations that share variables, and so are settled together."""

    relations: Sequence[Relation]

    @cached_property
    def definitions(self) -> dict[int, Definition]:
        return {one.derived: one for one in self.relations[::-1] if isinstance(one, Definition)}

    @cached_property
    def constants(self) -> list[int]:
        return [one.members[0] for one in self.relations if isinstance(one, Constant)]

    @cached_property
    def order(self) -> list[int]:
        """The variables, with sources before what they give, and gates before follow-ups."""
        members = sorted({member for one in self.relations for member in one.members})
        before = {k: set(getattr(self.definitions.get(k), "sources", ())) for k in members}
        try:
            order = list(TopologicalSorter(before).static_order())
        except CycleError as error:
            names = listed(self.relations[0].names(error.args[1][1:]))
            raise InputError(
                f"In the schema, {names} would each be computed from itself. Drop one formula."
            ) from None
        for one in self.relations:
            asked_first = one.members[::-1] if isinstance(one, Implies) else one.members
            for follow_up in asked_first[1:] if isinstance(one, Gate | Implies) else ():
                if follow_up not in _ancestors(before, asked_first[0]):
                    before[follow_up].add(asked_first[0])
                    order = []
        return order or list(TopologicalSorter(before).static_order())

    def propagate(self, sheet: Sheet, groups: Array | None) -> None:
        """Write every value that the known ones determine."""
        changed = set(self.order)
        while changed:
            touched, changed = changed, set()
            for relation in self.relations:
                if touched.isdisjoint(relation.members):
                    continue
                values = sheet if isinstance(relation, Gate) else asked(sheet, relation.members)
                found = list(relation.deduce(values))
                if isinstance(relation, Constant) and groups is not None:
                    one = relation.members[0]
                    found = [(one, np.arange(len(groups)), commonest_in_group(groups, sheet[one]))]
                for variable, rows, new in found:
                    if (fresh := np.isnan(sheet[variable][rows]) & ~np.isnan(new)).any():
                        sheet[variable][rows[fresh]] = new[fresh]
                        changed.add(variable)

    def broken(self, sheet: Values) -> Array:
        """Count the relations that each row breaks."""
        values = asked(sheet, self.order)
        return np.asarray(sum(one.violated(values).astype(int) for one in self.relations))

    def settle(
        self,
        sheet: Sheet,
        groups: Array | None,
        beliefs: Beliefs,
        choice: Decide | np.random.Generator,
        proposed: Values,
        computed: Iterable[int],
    ) -> None:
        """Give each unknown cell a value: by `choice`, unless its proposed one is allowed.

        The `computed` variables have no beliefs, and only follow from their sources.
        """
        start, free = (
            {k: v.copy() for k, v in sheet.items()},
            [k for k in self.order if k not in computed],
        )
        self._choose(sheet, groups, beliefs, choice, proposed, free)
        rng = choice if isinstance(choice, np.random.Generator) else np.random.default_rng(0)
        before, after = self.broken(start), self.broken(sheet)
        for _ in range(0 if self.constants else _RETRIES):
            if not len(rows := np.flatnonzero(after > before)):
                break
            again = {k: v[rows] for k, v in start.items()}
            self._choose(again, None, within(beliefs, rows), rng, {}, free)
            counts = self.broken(again)
            better = counts < after[rows]
            after[rows[better]] = counts[better]
            for variable, values in again.items():
                sheet[variable][rows[better]] = values[better]

    def distribution(
        self, sheet: Values, variable: int, rows: Array, beliefs: Beliefs, computed: Iterable[int]
    ) -> Belief:
        """Return a variable's distribution in these rows, given all that is known of them."""
        own, definition = sheet[variable][rows, None], self.definitions.get(variable)
        if definition is None or variable not in computed:
            support, probabilities = self._restricted(sheet, variable, rows, beliefs, False)[1]
        else:
            parts = {
                k: self.distribution(sheet, k, rows, beliefs, computed) for k in definition.sources
            }
            probabilities = parts[definition.sources[0]].probabilities
            points = {k: part.support for k, part in parts.items()}
            if len(parts) > 1:
                rng, shares = np.random.default_rng(0), (np.arange(_SAMPLES) + 0.5) / _SAMPLES
                points = {k: _quantiles(part, rng.permutation(shares)) for k, part in parts.items()}
                probabilities = np.full((len(rows), _SAMPLES), 1 / _SAMPLES)
            support = definition.compute(points | {variable: own})
            probabilities = _normalised(probabilities * np.isfinite(support))
            support = np.nan_to_num(support, nan=definition.variables[variable].grid.low)
        return Belief(np.where(np.isfinite(own), own, support), probabilities)

    def _choose(
        self,
        sheet: Sheet,
        groups: Array | None,
        beliefs: Beliefs,
        choice: Decide | np.random.Generator,
        proposed: Values,
        free: Sequence[int],
    ) -> None:
        for variable in free:
            rows = np.flatnonzero(np.isnan(sheet[variable]))
            if groups is not None and variable in self.constants:  # one row speaks for its group
                keys = np.where(groups[rows] < 0, -1 - rows, groups[rows])
                rows = rows[np.sort(np.unique(keys, return_index=True)[1])]
            if not len(rows):
                continue
            greedy = not isinstance(choice, np.random.Generator)
            weights, belief = self._restricted(sheet, variable, rows, beliefs, greedy)
            if isinstance(choice, np.random.Generator):
                chosen = _quantiles(belief, choice.random((len(rows), 1)))[:, 0]
                if variable in proposed:  # rejection sampling, with the proposal as its first try
                    offered = proposed[variable][rows]
                    nearest = np.abs(belief.support - np.nan_to_num(offered)[:, None]).argmin(
                        axis=1
                    )
                    kept = (
                        choice.random(len(rows)) * weights.max(axis=1)
                        < weights[np.arange(len(rows)), nearest]
                    )
                    chosen = np.where(kept & np.isfinite(offered), offered, chosen)
            else:
                chosen = choice(variable, belief)
            sheet[variable][rows] = self._on_grid(sheet, variable, rows, chosen, belief)
            self.propagate(sheet, groups)

    def _on_grid(
        self, sheet: Values, variable: int, rows: Array, chosen: Array, belief: Belief
    ) -> Array:
        """Return chosen numbers as values that the column can hold and the relations allow."""
        own = self.relations[0].variables[variable]
        if own.labels is not None:
            return chosen
        values = asked({k: v[rows] for k, v in sheet.items()}, self.order)
        values[variable] = own.grid.nearest(chosen)
        before = self.broken(values | {variable: np.full(len(rows), np.nan)})
        likeliest = own.grid.nearest(
            belief.support[np.arange(len(rows)), belief.probabilities.argmax(axis=1)]
        )
        for relation in (one for one in self.relations if variable in one.members):
            values[variable] = own.value(relation.nearest(variable, values))
        # A mean can fall between allowed values, where the likeliest one cannot.
        counts = self.broken(values)
        worse = (counts > before) & (self.broken(values | {variable: likeliest}) < counts)
        return np.where(worse, likeliest, values[variable])

    def _restricted(
        self, sheet: Values, variable: int, rows: Array, beliefs: Beliefs, greedy: bool
    ) -> tuple[Array, Belief]:
        """Return the relations' weights on a variable's values, and its belief so weighed."""
        belief = cache(lambda k: beliefs(k, rows))
        support, probabilities = belief(variable)
        known = asked({k: v[rows, None] for k, v in sheet.items()}, self.order)
        own = self.relations[0].variables[variable]
        # A regression has learned a bound already, so cutting its tail off would count it twice.
        bounds = [
            one
            for one in self.relations
            if isinstance(one, AtMost) and variable in one.members and own.labels is None
        ]
        for bound in bounds:
            support = bound.nearest(variable, known | {variable: support})
        values, moved = (
            known | {variable: support if own.labels else own.value(support)},
            {variable},
        )
        for derived in self.order:
            definition = self.definitions.get(derived)
            if (
                definition is not None
                and derived != variable
                and not moved.isdisjoint(definition.sources)
            ):
                given = values[derived]
                values[derived] = np.where(np.isnan(given), definition.compute(values), given)
                moved.add(derived)
        context = Context(values, belief, lambda k: np.isnan(sheet[k][rows, None]), greedy)
        weights = np.ones(support.shape)
        for relation in (one for one in self.relations if not moved.isdisjoint(one.members)):
            for member in moved.intersection(relation.members):
                if member == variable or isinstance(relation, Gate):
                    weights = weights * relation.likelihood(member, context)
            # A number's points seldom hit a formula exactly; its likelihood and `nearest` do that.
            if own.labels or not isinstance(relation, Formula) or variable == relation.derived:
                weights = weights * np.where(relation.violated(values), _FORBIDDEN, 1.0)
        return weights, Belief(support, _normalised((probabilities + 1e-7) * weights))


def components(relations: Sequence[Relation]) -> list[Component]:
    """Return the relations in groups that share no variable."""
    group_of: dict[int, list[int]] = {}
    for number, relation in enumerate(relations):
        joined = sorted({number, *(k for one in relation.members for k in group_of.get(one, ()))})
        group_of |= {member: joined for k in joined for member in relations[k].members}
    return [
        Component([relations[k] for k in own])
        for own in dict.fromkeys(map(tuple, group_of.values()))
    ]


def within(beliefs: Beliefs, rows: Array) -> Beliefs:
    """Return beliefs whose rows count among these."""
    return lambda variable, some: beliefs(variable, rows[some])


def asked(sheet: Values, variables: Iterable[int]) -> Sheet:
    """Return these variables' values, with NaN also where they were not asked."""
    return {k: np.where(sheet[k] == NOT_ASKED, np.nan, sheet[k]) for k in variables}


def _ancestors(before: Mapping[int, set[int]], variable: int) -> set[int]:
    found, waiting = {variable}, [variable]
    while waiting:
        new = before[waiting.pop()] - found
        found |= new
        waiting += new
    return found


def _normalised(weights: Array) -> Array:
    weights = weights + 1e-300
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _quantiles(belief: Belief, shares: Array) -> Array:
    """Return the points at these shares of the running probability: (points,) or (rows, 1)."""
    count, size = belief.support.shape
    offsets = 2 * np.arange(count)[:, None]
    places = np.searchsorted(
        (belief.probabilities.cumsum(axis=1) + offsets).ravel(), shares + offsets
    )
    return np.take_along_axis(belief.support, np.minimum(places - offsets // 2 * size, size - 1), 1)
