"""What every relation can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.relations.variables import Values, Variable


class Belief(NamedTuple):
    """One variable's distribution in some rows."""

    support: Array  # (rows, points) codes from 0, or rising numbers
    probabilities: Array  # (rows, points)


@dataclass(frozen=True, eq=False)
class Context:
    """What is known of some rows while one variable's values are weighed."""

    values: Values  # (rows, 1) each; the weighed variable's are (rows, points)
    belief: Callable[[int], Belief]  # of another variable, in the same rows
    blank: Callable[[int], Array]  # (rows, 1) marks cells that are blank, though not closed
    greedy: bool  # whether the likeliest value will be taken, and not a random one


@dataclass(frozen=True, eq=False)
class Relation(ABC):
    """A rule that some variables keep in every row. NaN stands for a value that is not known."""

    variables: Sequence[Variable] = field(repr=False)  # all those of the table
    members: tuple[int, ...]

    @abstractmethod
    def violated(self, values: Values) -> Array:
        """Mark the rows that break the rule, whatever their unknown values are."""

    @abstractmethod
    def describe(self) -> str:
        """Return the rule in plain words."""

    def deduce(self, values: Values) -> Iterator[tuple[int, Array, Array]]:
        """Yield a variable, rows where it is unknown, and its one possible value there or NaN."""
        for member in self.members:
            yield from self.eliminate(member, values, np.flatnonzero(np.isnan(values[member])))

    def eliminate(
        self, member: int, values: Values, rows: Array
    ) -> Iterator[tuple[int, Array, Array]]:
        """Deduce a member of categories in these rows, by trying each category."""
        if (labels := self.variables[member].labels) is not None and len(rows):
            trial = {one: values[one][rows, None] for one in self.members}
            allowed = ~self.violated(trial | {member: np.arange(len(labels), dtype=float)})
            yield member, rows, np.where(allowed.sum(axis=1) == 1, allowed.argmax(axis=1), np.nan)

    def likelihood(self, variable: int, context: Context) -> Array | float:
        """Return how well each value of a member suits the others that are still unknown."""
        return 1.0

    def nearest(self, variable: int, values: Values) -> Array:
        """Return the values of a numeric member, moved to the nearest that the rule allows."""
        return values[variable]

    def names(self, members: Sequence[int] | None = None) -> list[Any]:
        return [self.variables[one].name for one in members or self.members]

    def amounts(self, values: Values) -> dict[int, Array]:
        return {one: self.variables[one].amount(values[one]) for one in self.members}


class Definition(Relation):
    """A relation whose first member is computed from the others, which are its sources."""

    @property
    def derived(self) -> int:
        return self.members[0]

    @property
    def sources(self) -> tuple[int, ...]:
        return self.members[1:]

    @property
    def is_total(self) -> bool:
        """Whether any values of the sources give the derived variable one."""
        return True

    @abstractmethod
    def compute(self, values: Values) -> Array:
        """Return the derived variable's values."""

    def violated(self, values: Values) -> Array:
        return np.asarray(np.abs(self.compute(values) - values[self.derived]) > 0)

    def deduce(self, values: Values) -> Iterator[tuple[int, Array, Array]]:
        rows = np.flatnonzero(np.isnan(values[self.derived]))
        yield self.derived, rows, self.compute({one: values[one][rows] for one in self.members})
        yield from self.invert(values)

    def invert(self, values: Values) -> Iterator[tuple[int, Array, Array]]:
        """Yield what `deduce` can tell of the sources."""
        yield from ()


def listed(names: Sequence[Any]) -> str:
    """Return names as prose, with the middle of a long list left out."""
    texts = [str(name) for name in names]
    if len(texts) > 8:
        return f"the {len(texts)} columns from {texts[0]} to {texts[-1]}"
    return texts[0] if len(texts) == 1 else f"{', '.join(texts[:-1])} and {texts[-1]}"
