"""The memory that this process may still take."""

from pathlib import Path

from catmc.errors import InputError

MIN_CHECKED_BYTES = 200e6  # a smaller job is not worth the cost of asking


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
