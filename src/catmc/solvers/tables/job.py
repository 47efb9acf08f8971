"""What every member is fitted to, and how each one is asked."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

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
    """Fits one member: first without the held-out cells, then on from there with them."""

    def first(self, table: Table) -> Member: ...

    def final(self, table: Table) -> Member: ...
