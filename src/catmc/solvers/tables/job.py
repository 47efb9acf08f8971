"""What every member is fitted to, and how each one is asked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from catmc.data.cells import Layout
from catmc.kernels.jit import Array
from catmc.model.blend import Member
from catmc.model.classes import Marks


@dataclass(frozen=True, eq=False)
class Table:
    codes: Array  # (rows, columns), with -1 for a hole
    layout: Layout
    base: Array  # (all categories,) each column's smoothed shares
    cells: int
    stopped: Callable[[], object]  # true once the member should return what it has

    @cached_property
    def marks(self) -> Marks:
        return Marks.of(self.codes, self.layout.starts)


class Learner(Protocol):
    """Fits one member: first without the held-out cells, then on from there with them.

    What it remembers in between is its attributes, which `final` may replace but not alter.
    """

    rng: np.random.Generator

    def first(self, table: Table) -> Member: ...

    def final(self, table: Table) -> Member: ...


def memory_of(learner: Learner) -> dict[str, Any]:
    """Its attributes, in a form that a checkpoint can hold."""
    return vars(learner) | {"rng": learner.rng.bit_generator.state}


def recall(learner: Learner, memory: dict[str, Any]) -> None:
    learner.rng.bit_generator.state = memory["rng"]
    vars(learner).update(memory, rng=learner.rng)
