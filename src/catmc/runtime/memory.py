"""The memory that this process may still take."""

from itertools import pairwise
from pathlib import Path

from catmc.errors import InputError

MIN_CHECKED_BYTES = 200e6  # a smaller job is not worth the cost of asking
_ROOT = Path("/")
# By a control group's controller (version 2, then 1): its limit, its use, and its figures' prefix.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_CACHED = ("active_file", "inactive_file")


def check_floor(job: str, needs: float, remedy: str) -> None:
    """Refuse a job that needs more bytes than are free."""
    if needs > MIN_CHECKED_BYTES and needs > (free := available()):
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
    return max(0, int(min(free + _free_in_containers())))


def _free_in_containers() -> list[int]:
    """Return what is left to this process's control group and to those above it, on Linux.

    Every process in a group counts against its limit. Cached files, which give way, do not.
    """
    groups, free = _ROOT / "proc/self/cgroup", []
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _GROUP_FILES:
            continue
        limit_file, use_file, prefix = _GROUP_FILES[controller]
        inner = Path(group.lstrip("/"))
        for level in (inner, *inner.parents):
            folder = _ROOT / "sys/fs/cgroup" / controller / level
            if (limit := _words(folder / limit_file)) and limit[0].isdigit():
                used = sum(map(int, _words(folder / use_file)))
                figures = dict(pairwise(_words(folder / "memory.stat")))
                cached = (figures.get(prefix + name, 0) for name in _CACHED)
                free.append(int(limit[0]) - max(0, used - sum(map(int, cached))))
    return free


def _words(file: Path) -> list[str]:
    return file.read_text().split() if file.exists() else []


def size_text(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
