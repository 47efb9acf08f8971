"""When a rule holds too well for chance, even between columns that are strongly correlated.

Independence is too weak a rival: two answers to nearly the same question also agree almost
always. So a rule must have far fewer exceptions than columns with a latent correlation of 0.99.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri, pdtr

from catmc.runtime.jit import Array
from catmc.schema.relations.variables import Variable

RIVAL_CORRELATION = 0.99
FALSE_ALARM = 1e-3  # the chance that the rival shows as few exceptions
MOST_ERRORS = 0.012  # the share of rows that may be entry errors
MOST_OF_RIVAL = 0.25  # the share of the rival's exceptions that they may be
TELLING_SIGN = 6.0  # nats that a sign of derivation is worth, such as blanks in the same rows


@dataclass(frozen=True, eq=False)
class Sample:
    """Some neighbouring variables, in shuffled rows."""

    variables: Sequence[Variable]  # all those of the table
    members: Sequence[int]  # the ones here, in the table's order of columns
    values: Array  # (members, rows)

    def variable(self, place: int) -> Variable:
        return self.variables[self.members[place]]

    @cached_property
    def ranks(self) -> Array:
        """(members, rows) int16 each value's place among the distinct ones, or -1."""
        ranks = np.full(self.values.shape, -1, np.int16)
        for place, (values, out) in enumerate(zip(self.values, ranks, strict=True)):
            seen = np.isfinite(values)
            codes = (
                values[seen]
                if self.variable(place).labels
                else np.unique(values[seen], return_inverse=True)[1]
            )
            out[seen] = codes
        return ranks

    @cached_property
    def counts(self) -> list[Array]:
        """How often each member shows each rank."""
        return [np.bincount(ranks + 1, minlength=2)[1:] for ranks in self.ranks]

    @cached_property
    def distinct(self) -> Array:
        return np.array([np.count_nonzero(counts) for counts in self.counts])

    @cached_property
    def quantities(self) -> Array:
        """The places of the members that hold numbers, and vary."""
        found = [k for k in range(len(self.members)) if self.variable(k).is_quantity]
        return np.array([k for k in found if self.distinct[k] > 1], np.intp)

    @cached_property
    def amounts(self) -> Array:
        """(quantities, rows) their numbers."""
        lines = [self.variable(k).amount(self.values[k]) for k in self.quantities]
        return np.array(lines).reshape(len(lines), self.values.shape[1])

    def akin(self, place: int) -> Array:
        """Mark the members whose name or blanks suggest that they come from this one."""
        marks = self.blank_twins(place)
        marks[self._namesakes.get(str(self.variable(place).name).casefold(), [])] = True
        return marks

    @cached_property
    def _namesakes(self) -> dict[str, list[int]]:
        """The members by the beginnings and ends of their names: "job" for "job_clerk"."""
        found = defaultdict(list)
        for place in range(len(self.members)):
            name = str(self.variable(place).name).casefold()
            for gap in re.finditer(r"[\W_]+|(?<=\d)(?=[a-z])", name):
                for part in (name[: gap.start()], name[gap.end() :]):
                    if not part.isdecimal():
                        found[part].append(place)
        return found

    def blank_twins(self, place: int) -> Array:
        """Mark the members that are blank in just this one's rows, unless most members are."""
        patterns, counts = self._blank_patterns
        blanks = self.values.shape[1] - self.counts[place].sum()
        telling = blanks >= 3 and 2 * counts[patterns[place]] <= len(patterns) + 1
        return np.asarray((patterns == patterns[place]) & telling)

    @cached_property
    def _blank_patterns(self) -> tuple[Array, Array]:
        keys = np.array([hash(np.packbits(ranks < 0).tobytes()) for ranks in self.ranks])
        return np.unique(keys, return_inverse=True, return_counts=True)[1:]


def rival_error_rate(counts: Array) -> float:
    """Return how often the rival puts a row on the wrong side of a boundary between categories."""
    shares = np.cumsum(counts[counts > 0])[:-1] / max(counts.sum(), 1)
    density = np.exp(-(ndtri(shares) ** 2) / 2).sum() / math.sqrt(2 * math.pi)
    return float(min(density * 2 * math.sqrt((1 - RIVAL_CORRELATION) / math.pi), 0.6))


def few_enough(exceptions: int, rows: int, expected: float) -> bool:
    """Say whether the exceptions could be entry errors, when the rival would show `expected`."""
    return exceptions <= min(max(MOST_ERRORS * rows, min(rows // 40, 2)), MOST_OF_RIVAL * expected)


def convincing(exceptions: int, rows: int, expected: float, nats: float = 0.0) -> bool:
    """Say whether a rule is real. `nats` is any further evidence for it, or against it."""
    chance = float(pdtr(exceptions, max(expected, 0.0)))
    return few_enough(exceptions, rows, expected) and chance < min(
        FALSE_ALARM * math.exp(nats), 0.1
    )
