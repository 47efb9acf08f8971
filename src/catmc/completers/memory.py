"""What a fit needs in memory, and what this process may still take."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from catmc.data.cells import Layout
from catmc.errors import InputError
from catmc.kernels.jit import Array
from catmc.kernels.lanes import WIDTH, padded
from catmc.model.factors.gaussians import packed_size
from catmc.solvers.variational.fit import Settings
from catmc.solvers.variational.state import OFFSETS

LEAST_RANK = 14  # where the rank starts; a lower limit costs accuracy
_RANKS = (62, 46, 30, 22, LEAST_RANK)
_TRIFLE = 200e6  # bytes that are not worth asking about
# Unless max_rank says otherwise, posteriors take this many bytes, or this many per cell if more.
_POSTERIORS, _POSTERIORS_PER_CELL = 3e9, 30
_COPIES_PER_CELL = 22  # bytes: the fitted cells by row and by column, and one number for each
# Bytes in the convex solver: by whether it learns the link, and for each number in its factors.
_PER_SCORE, _PER_FACTOR = {False: 90, True: 130}, 24
_ON_A_CLUSTER = (
    "Free some memory, fit a sample of the rows and fold in the rest, or use a Dask cluster "
    "(catmc fit --scheduler, or a Dask dataframe)."
)


@dataclass(frozen=True)
class Job:
    """The size of a fit."""

    cells: int
    rows: int
    slots: int  # one for each ordered column, and one for each category of an unordered column
    levels: int
    features: int  # of a row

    @classmethod
    def of(cls, cells: int, rows: int, layout: Layout, given: Array | None) -> "Job":
        """`given` is the user's row features."""
        slots = np.where(layout.ordered | (layout.levels < 3), 1, layout.levels)
        features = 2 + Settings().directions + (0 if given is None else given.shape[1])
        return cls(cells, rows, int(slots[layout.column_scale].sum()), layout.width, features)

    def posteriors(self, rank: int) -> int:
        """Bytes for the rows before and after a sweep, and for the columns and their sums."""
        size = min(rank, self.slots, self.rows) + OFFSETS
        each = 4 * (padded(size) + padded(packed_size(size)) + WIDTH + padded(self.levels))
        return each * (2 * self.rows + 8 * self.slots)

    def needs(self, rank: int) -> int:
        """Bytes at the peak, beyond the observations themselves."""
        fixed = _COPIES_PER_CELL * self.cells + 4 * self.features * (self.rows + 4 * self.slots)
        return fixed + self.posteriors(rank)

    def usual_rank(self, most: int) -> int:
        """The limit on the rank that keeps memory in proportion to the cells."""
        budget = max(_POSTERIORS, _POSTERIORS_PER_CELL * self.cells)
        ranks = (rank for rank in _RANKS if self.posteriors(rank) <= budget)
        return min(most, next(ranks, LEAST_RANK))


@dataclass(frozen=True)
class Room:
    """The bytes that each of `holders` processes may take, and how to get more."""

    free: float
    remedy: str = _ON_A_CLUSTER
    holders: int = 1


def affordable_rank(job: Job, most: int, room: Room | None = None) -> int:
    """`most`, or a lower limit on the rank if only that fits. Refuses a job that cannot fit."""
    if room is None and job.needs(most) < _TRIFLE:
        return most
    room = room or Room(available())
    share = replace(job, cells=job.cells // room.holders, rows=-(-job.rows // room.holders))
    for rank in (most, *(rank for rank in _RANKS if rank < most)):
        if share.needs(rank) <= room.free:
            return rank
    lower = next((rank for rank in range(LEAST_RANK, 0, -1) if share.needs(rank) <= room.free), 0)
    raise InputError(
        f"Fitting {job.cells:,} cells in {job.rows:,} rows needs about "
        f"{size_text(share.needs(min(most, LEAST_RANK)))} of memory"
        f"{' on each worker' * (room.holders > 1)}, and {size_text(room.free)} is free. "
        f"{room.remedy}{f' Or limit the rank to {lower}, with max_rank.' * bool(lower)}"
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
    _check_floor(f"Fitting the {lines:,} lines of {name}", needs, _ON_A_CLUSTER)


def check_convex(scores: int, shape: tuple[int, int], learned: bool) -> None:
    """Refuse a convex fit that cannot start. Its rank, and so its peak, is not known yet."""
    needs = _PER_SCORE[learned] * scores + _PER_FACTOR * min(32, *shape) * sum(shape)
    remedy = "Use the default method, which needs far less."
    _check_floor("A convex fit of this data", needs, remedy)


def _check_floor(job: str, needs: float, remedy: str) -> None:
    if needs > _TRIFLE and needs > (free := available()):
        raise InputError(
            f"{job} needs at least {size_text(needs)} of memory, and {size_text(free)} is free. "
            f"{remedy}"
        )


def available() -> int:
    """Bytes that this process may still take: by the machine, its container and `ulimit -v`."""
    import psutil

    process = psutil.Process()
    free = [psutil.virtual_memory().available]
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - process.memory_info().vms)
    free += [limit - process.memory_info().rss for limit in _container_limits()]
    return max(0, int(min(free)))


def _container_limits() -> list[int]:
    """The memory limits of this process's control group and of those above it, on Linux."""
    groups = Path("/proc/self/cgroup")
    files = []
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            inner = Path(group.lstrip("/"))
            files += [
                Path("/sys/fs/cgroup", controller, at, name) for at in (inner, *inner.parents)
            ]
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdigit()]


def size_text(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
