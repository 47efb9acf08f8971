"""Running functions on the workers.

Everything reaches a worker through a task, never by `scatter`, so the scheduler can make any
result again after a worker dies.
"""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from catmc.errors import InputError, require
from catmc.runtime import lanes

Future = Any


@dataclass(frozen=True, eq=False)
class WorkerValue:
    """A value on a worker. Dask sees its size, and does not search it for tasks."""

    value: Any
    size: int

    @classmethod
    def of(cls, value: Any) -> "WorkerValue":
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(value, 5, buffer_callback=buffers.append)
        return cls(value, len(rest) + sum(buffer.raw().nbytes for buffer in buffers))

    def __sizeof__(self) -> int:
        return self.size

    def __reduce__(self) -> tuple[Any, ...]:
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self.value, 5, buffer_callback=buffers.append)
        return _arrived, (rest, [np.asarray(buffer.raw()) for buffer in buffers])


def _arrived(rest: bytes, buffers: list[Any]) -> WorkerValue:
    """Kernels want arrays that are writable and start on a cache line, so each is copied."""
    copies = [lanes.empty(-(-len(one) // 4)).view(np.uint8)[: len(one)] for one in buffers]
    for copy, buffer in zip(copies, buffers, strict=True):
        copy[:] = buffer
    return WorkerValue(pickle.loads(rest, buffers=copies), len(rest) + sum(map(len, copies)))


class Call:
    """A function as a task: it unwraps `WorkerValue` arguments, and wraps its own result."""

    def __init__(self, function: Callable[..., Any], hold: bool = True) -> None:
        self.function, self.hold, self.__name__ = function, hold, function.__name__.strip("_")

    def __call__(self, *arguments: Any) -> Any:
        result = self.function(
            *(one.value if isinstance(one, WorkerValue) else one for one in arguments)
        )
        return WorkerValue.of(result) if self.hold else result


@dataclass(frozen=True)
class Cluster:
    """A connection to a scheduler. Its futures hold `WorkerValue` values."""

    connection: Any

    @classmethod
    def current(cls) -> "Cluster":
        try:
            return cls(require("distributed", "cluster").get_client())
        except ValueError:
            raise InputError(
                "A Dask dataframe needs a cluster. Connect with distributed.Client(address), "
                "or call its compute() and work on this machine."
            ) from None

    @property
    def client(self) -> Any:
        if self.connection.status != "running":
            raise InputError(
                "The connection to the cluster is closed, and the model's rows were there. Fit "
                "again, and call save or collect before closing the client."
            )
        return self.connection

    def workers(self) -> dict[str, int]:
        """The threads of each worker, by address."""
        return dict(sorted(self.client.nthreads().items()))

    def memory(self) -> list[int]:
        """Each worker's limit in bytes, or 0 if it has none."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return [worker["memory_limit"] or 0 for worker in workers.values()]

    def send(self, value: Any) -> Future:
        """The value as a future, to be shared by many tasks."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(Call(_sent), WorkerValue(value, 0), pure=False)

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        return self.client.submit(Call(function), *arguments, pure=False, **options)

    def each(
        self,
        function: Callable[..., Any],
        *lists: Sequence[Any],
        shared: Sequence[Any] = (),
        priority: int = 0,
    ) -> list[Future]:
        """`function(*items, *shared)` for each set of items, in runs of neighbours per worker.

        A list of the same length is placed the same way, so shards stay where they are.
        """
        count, workers = len(lists[0]), self.workers()
        threads = [address for address, many in workers.items() for _ in range(many)] or [""]
        futures = []
        for address, run in groupby(range(count), lambda k: threads[k * len(threads) // count]):
            places = list(run)
            futures += self.client.map(
                Call(function),
                *([items[place] for place in places] for items in lists),
                *([one] * len(places) for one in shared),
                pure=False,
                priority=priority,
                **({"workers": [address], "allow_other_workers": True} if address else {}),
            )
        return futures

    def total(self, futures: list[Future], add: Callable[[Any, Any], Any]) -> Any:
        """The sum over a fixed tree, so that it does not matter where or when each part is made."""
        while len(futures) > 2:
            pairs = futures[0:-1:2], futures[1::2]
            sums = self.client.map(Call(add), *pairs, pure=False, priority=2)
            futures = sums + futures[2 * len(sums) :]
        first, *rest = self.gather(futures)
        return add(first, *rest) if rest else first

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        return [held.value for held in self.client.gather(list(futures))]

    def stream(
        self, function: Callable[..., Any], items: Sequence[Any], *shared: Any
    ) -> Iterator[Any]:
        """`function(item, *shared)` for each item in order, with few results in memory at once."""
        ahead = 2 * sum(self.workers().values()) or 2
        futures = [self.submit(function, item, *shared) for item in items[:ahead]]
        for number in range(len(items)):
            futures += [self.submit(function, one, *shared) for one in items[number + ahead :][:1]]
            yield self.gather([futures.pop(0)])[0]

    def partitions(self, function: Callable[..., Any], frame: Any, *shared: Any) -> list[Future]:
        """`function(partition, number, *shared)` for each partition of a Dask dataframe."""
        return list(self.client.compute(_delayed(Call(function), frame, shared)))


def mapped(function: Callable[..., Any], frame: Any, meta: Any, *shared: Any) -> Any:
    """`Cluster.partitions` as a lazy dataframe like `meta`. A list in `shared` has an item each."""
    parts = _delayed(Call(function, hold=False), frame, shared)
    return require("dask.dataframe", "cluster").from_delayed(parts, meta, verify_meta=False)


def _delayed(call: Call, frame: Any, shared: Sequence[Any]) -> list[Any]:
    task = require("dask", "cluster").delayed(call)
    return [
        task(part, number, *(one[number] if isinstance(one, list) else one for one in shared))
        for number, part in enumerate(frame.to_delayed())
    ]


def by_shard(frame: Any, name: str, count: int) -> Any:
    """The frame with partition k holding the lines whose column `name` is k, and k as index."""
    return frame.set_index(name, divisions=list(range(count + 1)))


def _sent(value: Any) -> Any:
    return value
