"""Columns that are computed from others: recodes, bands and formulas."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.relations.base import Context, Definition
from catmc.schema.relations.expressions import Expression
from catmc.schema.relations.variables import Values, lookup

_BRACKETS = 64  # in which a formula that is not linear is searched for roots
_BISECTIONS = 48


@dataclass(frozen=True, eq=False)
class Recode(Definition):
    """Each category of the source stands for one value."""

    table: Array  # the derived value for each of the source's categories, or NaN

    @property
    def is_total(self) -> bool:
        return not np.isnan(self.table).any()

    @property
    def is_one_to_one(self) -> bool:
        return len(np.unique(self.table)) == len(self.table)

    def compute(self, values: Values) -> Array:
        return lookup(self.table, values[self.sources[0]])

    def invert(self, values: Values) -> Iterator[tuple[int, Array, Array]]:
        if self.is_total:
            results, firsts, counts = np.unique(self.table, return_index=True, return_counts=True)
            rows = np.flatnonzero(np.isnan(values[self.sources[0]]))
            given = values[self.derived][rows]
            places = np.minimum(np.searchsorted(results, given), len(results) - 1)
            alone = (results[places] == given) & (counts[places] == 1)
            yield self.sources[0], rows, np.where(alone, firsts[places], np.nan)

    def describe(self) -> str:
        derived, source = (self.variables[one] for one in self.members)
        order = np.arange(len(self.table))
        if derived.labels == source.labels and np.array_equal(self.table, order):
            return f"{derived.name} is a copy of {source.name}"
        if derived.labels == source.labels and np.array_equal(self.table, order[::-1]):
            return f"{derived.name} is {source.name} reversed"
        return f"{derived.name} is a recode of {source.name}"


@dataclass(frozen=True, eq=False)
class Bands(Definition):
    """The source's range is cut into bands, each of which begins at its cut."""

    cuts: Array
    table: Array  # the derived value of each band

    @property
    def is_total(self) -> bool:
        return not np.isnan(self.table).any()

    def compute(self, values: Values) -> Array:
        amounts = self.amounts(values)[self.sources[0]]
        return np.where(
            np.isnan(amounts), np.nan, self.table[np.searchsorted(self.cuts, amounts, "right")]
        )

    def nearest(self, variable: int, values: Values) -> Array:
        step, own = self.variables[variable].step, values[variable]
        firsts = np.ceil(self.cuts / step - 1e-6) * step
        lows, highs = np.append(-np.inf, firsts), np.append(firsts - step, np.inf)
        inside = values[self.derived][:, None] == self.table
        band = inside.argmax(axis=1)
        moved = inside.any(axis=1) & (variable != self.derived)
        return np.where(moved, own.clip(lows[band], highs[band]), own)

    def describe(self) -> str:
        cuts = ", ".join(f"{cut:g}" for cut in self.cuts[:8]) + ", ..." * (len(self.cuts) > 8)
        return "{} is a band of {}, cut at {}".format(*self.names(), cuts)


@dataclass(frozen=True, eq=False)
class Formula(Definition):
    """The derived variable is an expression of the sources, rounded as its column is."""

    text: str
    expression: Expression

    @cached_property
    def linear(self) -> tuple[float, dict[int, float]] | None:
        return self.expression.linear()

    @property
    def tolerance(self) -> float:
        return self.variables[self.derived].tolerance

    def compute(self, values: Values) -> Array:
        return self.variables[self.derived].value(self.expression(self.amounts(values)))

    def violated(self, values: Values) -> Array:
        amounts = self.amounts(values)
        exact, given = self.expression(amounts), amounts[self.derived]
        broken = np.abs(exact - given) > self.tolerance
        if self.variables[self.derived].labels is not None:  # it must give one of the categories
            broken |= np.isfinite(exact) & np.isnan(self.variables[self.derived].value(exact))
        if self.linear is None:
            return np.asarray(broken)
        low, high = self._reach(amounts)
        return np.asarray(broken | (given < low - self.tolerance) | (given > high + self.tolerance))

    def invert(self, values: Values) -> Iterator[tuple[int, Array, Array]]:
        unknown = sum(np.isnan(values[one]).astype(int) for one in self.members)
        for source in self.sources:
            if not len(rows := np.flatnonzero((unknown == 1) & np.isnan(values[source]))):
                continue
            if self.variables[source].labels is None:
                roots = self._roots(source, {one: values[one][rows] for one in self.members})
                yield source, rows, np.where(np.isnan(roots[:, 1]), roots[:, 0], np.nan)
            yield from self.eliminate(source, values, rows)

    def likelihood(self, variable: int, context: Context) -> Array | float:
        """Return the density of what the other unknown terms must add up to, taken as Gaussian."""
        amounts = self.amounts(context.values)
        if self.linear is None or variable == self.derived or np.isnan(amounts[self.derived]).all():
            return 1.0
        rest, variance = amounts[self.derived] - self.linear[0], np.asarray(self.tolerance**2 / 3)
        for source, slope in self.linear[1].items():
            term = amounts[source]
            if source != variable and (unknown := np.isnan(term)).any():
                support, probabilities = context.belief(source)
                points = self.variables[source].amount(support)
                mean = (points * probabilities).sum(axis=1, keepdims=True)
                spread = ((points - mean) ** 2 * probabilities).sum(axis=1, keepdims=True)
                term, variance = (
                    np.where(unknown, mean, term),
                    variance + unknown * slope**2 * spread,
                )
            rest = rest - slope * term
        logs = np.nan_to_num(-(rest**2) / (2 * variance))
        return np.asarray(np.exp(logs - logs.max(axis=1, keepdims=True)) + 1e-12)

    def nearest(self, variable: int, values: Values) -> Array:
        own = values[variable]
        if variable == self.derived:
            return own
        if self.linear is not None:  # leave the other unknown terms room within their ranges
            amounts = self.amounts(values) | {variable: np.zeros(len(own))}
            ends = (amounts[self.derived] - np.array(self._reach(amounts))) / self.linear[1][
                variable
            ]
            return np.asarray(np.fmin(np.fmax(own, ends.min(axis=0)), ends.max(axis=0)))
        roots = self._roots(variable, values)
        best = roots[
            np.arange(len(own)),
            np.nan_to_num(np.abs(roots - own[:, None]), nan=np.inf).argmin(axis=1),
        ]
        return np.where(np.isnan(best), own, best)

    def describe(self) -> str:
        return f"{self.variables[self.derived].name} = {self.text}"

    def _reach(self, amounts: Values) -> tuple[Array, Array]:
        """Return the least and the most of a linear formula, over its unknown terms' ranges."""
        assert self.linear is not None
        low = high = np.asarray(self.linear[0])
        for source, slope in self.linear[1].items():
            ends, term = slope * np.array(self.variables[source].span[:2]), slope * amounts[source]
            low = low + np.where(np.isnan(term), ends.min(), term)
            high = high + np.where(np.isnan(term), ends.max(), term)
        return low, high

    def _roots(self, source: int, values: Values) -> Array:
        """Return (rows, 2) the lowest and any other value of a numeric source that satisfies it."""
        variable = self.variables[source]
        amounts = {one: own[:, None] for one, own in self.amounts(values).items()}

        def excess(points: Array) -> Array:
            return np.asarray(self.expression(amounts | {source: points}) - amounts[self.derived])

        if self.linear is not None:
            root = -excess(np.zeros(1)) / self.linear[1][source]
            return variable.value(np.hstack([root, np.full_like(root, np.nan)]))
        low, high = variable.span[:2]
        ends = (
            (low / 64 if low >= 0 else 4 * low - high),
            (4 * high - min(low, 0) if high > 0 else 0),
        )
        points = np.unique(np.r_[np.linspace(low, high, _BRACKETS), ends[0], ends[1]])
        signs = np.sign(excess(points))
        crossed = (signs[:, :-1] * signs[:, 1:] < 0) | (signs[:, :-1] == 0)
        first, last = crossed.argmax(axis=1), len(points) - 2 - crossed[:, ::-1].argmax(axis=1)
        brackets = np.column_stack([first, last])
        left, right, side = (
            points[brackets],
            points[brackets + 1],
            np.take_along_axis(signs, brackets, 1),
        )
        for _ in range(_BISECTIONS):
            middle = (left + right) / 2
            same = (np.sign(excess(middle)) == side) & (side != 0)
            left, right = np.where(same, middle, left), np.where(same, right, middle)
        found = np.column_stack([crossed.any(axis=1), crossed.any(axis=1) & (last > first)])
        return variable.value(np.where(found, left, np.nan))
