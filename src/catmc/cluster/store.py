"""Fitted rows that live on the workers. The client holds only their ids and the column side."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from operator import add, getitem
from typing import Any, Self

import numpy as np

from catmc.cluster.tasks import Cluster, Future
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.data.vocabulary import Vocabulary
from catmc.methods.factors.shards import SHARD_CELLS
from catmc.methods.ranking.picks import LazyPicks
from catmc.methods.rows import Block, Rows, RowStore
from catmc.runtime.compressed import Compressed, pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.large_arrays import Pieces
from catmc.runtime.pool import Pool, balanced_edges, open_pool


@dataclass(frozen=True, eq=False)
class ClusterStore(RowStore):
    """`settled` has no rows. Block k holds those at positions `edges[k]:edges[k + 1]`."""

    cluster: Cluster = field(kw_only=True)
    blocks: list[Future] = field(kw_only=True)
    edges: Array = field(kw_only=True)
    ids: Vocabulary = field(kw_only=True)

    @classmethod
    def of(cls, store: RowStore) -> "ClusterStore":
        """The store itself, or its rows sent to the current cluster."""
        if isinstance(store, ClusterStore):
            return store
        cluster, rows = Cluster.current(), store.merged().settled
        edges = balanced_edges(rows.cells.by_row.pointers, SHARD_CELLS // 8, 1 << 20)
        edges = edges if len(rows.ids) else np.zeros(2, np.int64)
        blocks = [cluster.send(rows.take(np.arange(*span)).block()) for span in pairwise(edges)]
        return cls(rows.none(), cluster=cluster, blocks=blocks, edges=edges, ids=rows.ids)

    def with_picks(self) -> Self:
        """Return the store, ranking by the cells that its blocks now hold."""
        picks = LazyPicks(ClusterPattern(self), self.settled.data.column_features)
        return replace(self, settled=replace(self.settled, inherited_picks=picks))

    @cached_property
    def like(self) -> Future:
        """`settled` on the workers."""
        return self.cluster.send(self.settled.detached())

    def locate(self, ids: Any) -> Array:
        return self.ids.positions(ids, "row")

    def probabilities(
        self, positions: Array, columns: Array, pool: Pool, times: Array | None = None
    ) -> Array:
        """A fit on a cluster has no times."""
        result = np.empty((len(positions), self.settled.model.layout.width))
        unseen = positions < 0
        result[unseen] = self.settled.model.probabilities(positions[unseen], columns[unseen], pool)
        places, futures = [], []
        for number, where, own in self._routed(positions):
            asked = self.cluster.send((own, columns[where]))
            futures.append(
                self.cluster.submit(_probabilities, self.blocks[number], self.like, asked)
            )
            places.append(where)
        for where, probabilities in zip(places, self.cluster.gather(futures), strict=True):
            result[where] = probabilities
        return result

    def gather(self, positions: Array) -> Rows:
        routes = list(self._routed(positions))
        futures = [
            self.cluster.submit(_taken, self.blocks[number], self.like, self.cluster.send(own))
            for number, _, own in routes
        ]
        order = np.concatenate([np.zeros(0, np.int64), *(where for _, where, _ in routes)])
        return self._joined(futures).take(np.argsort(order))

    def added(self, rows: Rows) -> Self:
        """Known rows are replaced in their blocks, and new ones join the last block."""
        ids = self.ids.extended(rows.ids.ids)
        edges, blocks = np.append(self.edges[:-1], len(ids)), list(self.blocks)
        grown = replace(self, blocks=blocks, edges=edges, ids=ids)
        for number, where, _ in grown._routed(ids.positions(rows.ids.ids)):
            newer = self.cluster.send(rows.take(where).block())
            blocks[number] = self.cluster.submit(_overlaid, blocks[number], self.like, newer)
        return grown

    def merged(self) -> RowStore:
        """Return every row, brought to this process, and no longer in need of the cluster."""
        rows = self._joined(self.blocks)
        if rows.picks.follows_from(np.diff(rows.cells.by_row.pointers)):
            return RowStore(rows.detached())
        with open_pool(1) as pool:
            rows.picks.get(pool)
        return RowStore(rows)

    def block(self) -> Block:
        """Return every row, as arrays that arrive block by block while they are written."""
        counts = np.concatenate(list(self.cluster.stream(getitem, self.blocks, "counts")))
        block: Block = {
            name: Pieces(
                (int(counts.sum()) if Dataset.is_by_cell(name) else len(counts), *empty.shape[1:]),
                empty.dtype,
                self.cluster.stream(getitem, self.blocks, name),
            )
            for name, empty in self.settled.block().items()
        }
        return block | {"ids": self.ids.ids, "counts": counts}

    def _routed(self, positions: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each block in use, with which of the positions are in it, and their places there."""
        numbers = np.searchsorted(self.edges, positions, "right") - 1
        order = np.argsort(numbers, kind="stable")
        cuts = np.searchsorted(numbers[order], np.arange(len(self.edges)))
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            where = order[cuts[number] : cuts[number + 1]]
            yield number, where, (positions[where] - self.edges[number]).astype(np.int32)

    def _joined(self, futures: list[Future]) -> Rows:
        blocks = [self.settled.block(), *self.cluster.gather(futures)]
        block = {name: np.concatenate([one[name] for one in blocks]) for name in blocks[0]}
        return self.settled.with_block(block)


@dataclass(frozen=True)
class ClusterPattern:
    """The fitted cells on the workers, from which columns are ranked."""

    store: ClusterStore

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.store.ids), self.store.settled.cells.shape[1]

    def __len__(self) -> int:
        return int(self.summed(_cell_count, Pool())[0])

    def summed(self, step: Callable[..., Array], pool: Pool, *arguments: Any) -> Array:
        cluster = self.store.cluster
        parts = cluster.each(_on_cells, self.store.blocks, shared=[cluster.send((step, arguments))])
        return np.asarray(cluster.total(parts, add))

    def take(self, positions: Array) -> Cells:
        return self.store.gather(positions).cells


def _cell_count(cells: Compressed, pool: Pool) -> Array:
    return cells.pointers[-1:]


def _on_cells(block: Block, call: tuple[Callable[..., Array], tuple[Any, ...]]) -> Array:
    cells = Compressed(pointers_of(block["counts"]), block["columns"], block["categories"])
    with open_pool(1) as pool:
        return call[0](cells, pool, *call[1])


def _probabilities(block: Block, like: Rows, asked: tuple[Array, Array]) -> Array:
    return like.with_block(block).model.probabilities(*asked, Pool())


def _taken(block: Block, like: Rows, positions: Array) -> Block:
    return like.with_block(block).take(positions).block()


def _overlaid(block: Block, like: Rows, newer: Block) -> Block:
    return like.with_block(block).overlaid(like.with_block(newer)).block()
