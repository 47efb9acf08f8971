"""What a factor fit needs in memory, and the rank that it can afford."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from catmc.data.cells import Layout
from catmc.data.splitting import validation_count
from catmc.errors import InputError
from catmc.methods.factors.fit import Settings
from catmc.methods.factors.gaussians import packed_size
from catmc.methods.factors.state import OFFSETS
from catmc.runtime import memory
from catmc.runtime.jit import Array
from catmc.runtime.lanes import WIDTH, padded
from catmc.runtime.memory import size_text

LEAST_RANK = 14  # where the rank starts; a lower limit costs accuracy
_RANKS = (62, 46, 30, 22, LEAST_RANK)
# Unless max_rank says otherwise, posteriors take this many bytes, or this many per cell if more.
_POSTERIORS, _POSTERIORS_PER_CELL = 3e9, 30
_COPIES_PER_CELL = 22  # bytes: the fitted cells by row and by column, and one number for each
# Bytes in a blend: for each place in the table, again in the rows that members learn from, for each
# category, and for each category of each held-out cell.
_PER_PLACE, _PER_LEARNED_PLACE, _PER_CATEGORY, _PER_HELD = 12, 30, 16_000, 130
_ON_A_CLUSTER = (
    "Free some memory, fit a sample of the rows and fold in the rest, or use a Dask cluster "
    "(catmc fit --scheduler, or a Dask dataframe)."
)


@dataclass(frozen=True)
class FitSize:
    """The size of a fit."""

    cells: int
    rows: int
    slots: int  # one for each ordered column, and one for each category of an unordered column
    levels: int  # of the widest ordered scale
    features: int  # of a row
    blend: int = 0  # bytes for the other members of a table's blend, and their validation

    @classmethod
    def of(
        cls, cells: int, rows: int, layout: Layout, given: Array | None, blended: bool = False
    ) -> "FitSize":
        """`given` is the user's row features."""
        slots = np.where(layout.ordered | (layout.levels < 3), 1, layout.levels)
        features = 2 + Settings().directions + (0 if given is None else given.shape[1])
        others = _blend_bytes(cells, rows, layout) if blended else 0
        levels = int(layout.levels[slots == 1].max(initial=2))
        return cls(cells, rows, int(slots[layout.column_scale].sum()), levels, features, others)

    def posteriors(self, rank: int) -> int:
        """Bytes for the rows before and after a sweep, and for the columns and their sums."""
        size = min(rank, self.slots, self.rows) + OFFSETS
        each = 4 * (padded(size) + padded(packed_size(size)) + WIDTH + padded(self.levels))
        return each * (2 * self.rows + 8 * self.slots)

    def needs(self, rank: int) -> int:
        """Bytes at the peak, beyond the observations themselves."""
        fixed = _COPIES_PER_CELL * self.cells + 4 * self.features * (self.rows + 4 * self.slots)
        return fixed + self.blend + self.posteriors(rank)

    def usual_rank(self, most: int) -> int:
        """The limit on the rank that keeps memory in proportion to the cells."""
        budget = max(_POSTERIORS, _POSTERIORS_PER_CELL * self.cells)
        ranks = (rank for rank in _RANKS if self.posteriors(rank) <= budget)
        return min(most, next(ranks, LEAST_RANK))


def _blend_bytes(cells: int, rows: int, layout: Layout) -> int:
    """Return the bytes for a table's whole rows, its members, and their held-out predictions."""
    columns, categories = len(layout.column_scale), int(layout.starts[-1])
    whole = _PER_PLACE * rows * columns + _PER_LEARNED_PLACE * min(rows, 50_000) * columns
    held = validation_count(cells) * categories // columns
    return whole + _PER_CATEGORY * categories + 8 * columns * min(columns, 1000) + _PER_HELD * held


@dataclass(frozen=True)
class MemoryBudget:
    """The bytes that each of `holders` processes may take, and how to get more."""

    free: float
    remedy: str = _ON_A_CLUSTER
    holders: int = 1


def affordable_rank(size: FitSize, most: int, budget: MemoryBudget | None = None) -> int:
    """`most`, or a lower limit on the rank if only that fits. Refuses a job that cannot fit."""
    if budget is None and size.needs(most) < memory.MIN_CHECKED_BYTES:
        return most
    budget = budget or MemoryBudget(memory.available())
    share = replace(size, cells=size.cells // budget.holders, rows=-(-size.rows // budget.holders))
    for rank in (most, *(rank for rank in _RANKS if rank < most)):
        if share.needs(rank) <= budget.free:
            return rank
    lower = next((rank for rank in range(LEAST_RANK, 0, -1) if share.needs(rank) <= budget.free), 0)
    raise InputError(
        f"Fitting {size.cells:,} cells in {size.rows:,} rows needs about "
        f"{size_text(share.needs(min(most, LEAST_RANK)))} of memory"
        f"{' on each worker' * (budget.holders > 1)}, and {size_text(budget.free)} is free. "
        f"{budget.remedy}{f' Or limit the rank to {lower}, with max_rank.' * bool(lower)}"
    )


def warn_if_cramped(rank: int, limit: int, wanted: int) -> None:
    """Say so if a fit reached a limit on its rank that free memory had lowered."""
    if limit < wanted and rank >= limit:
        warnings.warn(
            f"Free memory limited the rank to {limit}, and the fit used all of it. With more "
            "memory it may be more accurate.",
            stacklevel=2,
        )


def check_reading(name: str, lines: int) -> None:
    """Refuse a long file, before it is read, whose cells alone would not fit."""
    needs = (5 + _COPIES_PER_CELL) * lines
    memory.check_floor(f"Fitting the {lines:,} lines of {name}", needs, _ON_A_CLUSTER)
