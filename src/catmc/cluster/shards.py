"""Shards as chains of futures. A lost one is rebuilt by running its steps again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from catmc.cluster.tasks import Cluster, Future
from catmc.methods.factors.shards import Change, Shard, Step, add
from catmc.runtime.jit import Array
from catmc.runtime.pool import open_pool


@dataclass(frozen=True)
class ClusterShards:
    """A step's arguments go to each worker once, and its totals are added on the workers."""

    cluster: Cluster
    futures: list[Future]

    def changed(self, step: Change, *arguments: Any) -> Self:
        return replace(self, futures=self._each(step, arguments))

    def summed(self, step: Callable[..., Any], *arguments: Any) -> Any:
        return self.cluster.total(self._each(step, arguments), add)

    def run(self, step: Step, *arguments: Any) -> tuple[Self, Any]:
        cluster, pairs = self.cluster, self._each(step, arguments)
        shards, totals = (cluster.each(half, pairs, priority=1) for half in (_shard, _totals))
        del pairs
        return replace(self, futures=shards), cluster.total(totals, add)

    def _each(self, step: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Future]:
        return self.cluster.each(_step, self.futures, shared=[self.cluster.send((step, arguments))])

    def rows(self) -> tuple[Array, ...]:
        """No rows, since they stay on the workers."""
        return tuple(self.cluster.gather([self.cluster.submit(_no_rows, self.futures[0])])[0])


def _step(shard: Shard, call: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
    step, arguments = call
    with open_pool(1) as pool:
        return step(shard, pool, *arguments)


def _shard(pair: tuple[Shard, Any]) -> Shard:
    return pair[0]


def _totals(pair: tuple[Shard, Any]) -> Any:
    return pair[1]


def _no_rows(shard: Shard) -> list[Array]:
    return [part[:0].copy() for part in shard.parameters]
