"""The thread pool. Work is cut into blocks by its size alone, so threads never change a result."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from catmc.errors import InputError
from catmc.runtime.jit import Array

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool:
    """Maps a function over items, in order. `Pool()` runs on the calling thread."""

    def __init__(self, executor: ThreadPoolExecutor | None = None, threads: int = 1) -> None:
        self._executor = executor
        self.threads = threads

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply `function` to each item. It must not use this pool itself.

        The caller is one of the threads, since waking it for each result would hold up the others.
        If items fail, the error is that of the first, as on one thread.
        """
        tasks = list(items)
        if self._executor is None or len(tasks) < 2:
            return [function(task) for task in tasks]
        waiting = list(reversed(range(len(tasks))))
        results: dict[int, Result] = {}
        errors: dict[int, Exception] = {}

        def work() -> None:
            with suppress(IndexError):  # from `pop`, when no task is left
                while not errors:
                    place = waiting.pop()
                    try:
                        results[place] = function(tasks[place])
                    except Exception as error:
                        errors[place] = error

        helpers = [self._executor.submit(work) for _ in tasks[1 : self.threads]]
        try:
            work()
        finally:
            waiting.clear()  # after Ctrl-C, nothing more starts
            for helper in helpers:
                helper.result()
        if errors:
            raise errors[min(errors)]
        return [results[place] for place in range(len(tasks))]

    def blocks(self, function: Callable[[int, int], Result], edges: Array) -> list[Result]:
        """Call `function(start, stop)` for each pair of neighbouring edges."""
        return self.map(lambda span: function(*span), pairwise(edges.tolist()))


def even_edges(count: int, size: int) -> Array:
    """Edges that cut `range(count)` into blocks of at most `size`."""
    return np.append(np.arange(0, count, size), count)


def balanced_edges(pointers: Array, cells: int = 16384, most: int = 16, overhead: int = 8) -> Array:
    """Edges that cut compressed rows into blocks of equal work, each of at least `cells` cells.

    A row costs `overhead` cells on top of its own. The number of blocks is a power of two.
    """
    work = pointers + overhead * np.arange(len(pointers))
    count = min(most, 1 << (max(1, int(work[-1]) // cells).bit_length() - 1))
    if count == 1 and len(work) > 1:
        return np.array([0, len(work) - 1])
    return np.unique(np.searchsorted(work, np.linspace(0, work[-1], count + 1)))


def thread_count(n_jobs: int | None) -> int:
    """Return the threads for `n_jobs`.

    -1 means every core that this process may use, within its container's quota. None means the
    same, or `OMP_NUM_THREADS` if that is fewer.
    """
    if n_jobs is None or n_jobs == -1:
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        limit = int(asked) if asked.isdecimal() and n_jobs is None else 0
        return min(limit, _cores()) if limit else _cores()
    if n_jobs < 1:
        raise InputError(f"n_jobs is {n_jobs}; give 1 or more, or None for every core.")
    return n_jobs


def _cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (it brings a second BLAS, which must be loaded to be found)

    return ThreadpoolController()


def _limit_blas() -> Any:
    limit = _controller().limit(limits=1, user_api="blas")
    # threadpoolctl obeys only the thread that last set a limit, and another may have to lift it.
    OpenBLASController.clear_controlling_thread()
    return limit


class _SerialBlas:
    """Holds BLAS to one thread while any pool is open. The limit is process-wide, so count."""

    def __init__(self) -> None:
        self.users = 0
        self.limit: Any = None
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.limit = _limit_blas()
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limit.restore_original_limits()
                OpenBLASController.clear_controlling_thread()


_SERIAL_BLAS = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SERIAL_BLAS.renew_lock)


@contextmanager
def open_pool(n_jobs: int | None) -> Iterator[Pool]:
    """A pool that lives for one call, so that none is inherited across a fork."""
    threads = thread_count(n_jobs)
    # Some builds of BLAS keep a limit for each thread.
    executor = ThreadPoolExecutor(threads - 1, initializer=_limit_blas) if threads > 1 else None
    with _SERIAL_BLAS:
        try:
            yield Pool(executor, threads)
        finally:
            if executor is not None:
                executor.shutdown(cancel_futures=True)
