"""Fitted rows that live on the workers. The client holds only their ids and the column side."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from operator import getitem
from typing import Any, Self

import numpy as np

from catmc.completers.cluster.tasks import Cluster, Future
from catmc.completers.rows import Rows, RowStore
from catmc.data.cells import Cells
from catmc.data.vocabulary import Vocabulary
from catmc.kernels.compressed import Compressed, pointers_of
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool, balanced_edges
from catmc.model.large_arrays import Pieces
from catmc.solvers.variational.shards import SHARD_CELLS

# `Rows` without the column side, as named arrays that join end to end.
Block = dict[str, Any]
_BY_CELL = ("columns", "categories")  # the others have an entry for each row


def block_of(rows: Rows) -> Block:
    pointers, columns, categories = rows.cells.by_row
    block = {name: getattr(rows.model, name) for name in rows.model.ROW_FIELDS}
    block |= {"ids": rows.ids.ids, "counts": np.diff(pointers)}
    block |= {"columns": columns, "categories": categories}
    return block if rows.features is None else block | {"features": rows.features}


def rows_of(block: Block, like: Rows) -> Rows:
    by_row = Compressed(pointers_of(block["counts"]), block["columns"], block["categories"])
    return Rows(
        Vocabulary(block["ids"], like.ids.name),
        Cells(by_row, like.cells.layout),
        replace(like.model, **{name: block[name] for name in like.model.ROW_FIELDS}),
        block.get("features"),
    )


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
        blocks = [cluster.send(block_of(rows.take(np.arange(*span)))) for span in pairwise(edges)]
        none = rows.take(np.zeros(0, np.int32))
        return cls(none, cluster=cluster, blocks=blocks, edges=edges, ids=rows.ids)

    @cached_property
    def like(self) -> Future:
        """`settled` on the workers."""
        return self.cluster.send(self.settled)

    def locate(self, ids: Any) -> Array:
        return self.ids.positions(ids, "row")

    def probabilities(self, positions: Array, columns: Array, pool: Pool) -> Array:
        result = np.empty((len(positions), self.settled.model.layout.width))
        unseen = positions < 0
        result[unseen] = self.settled.model.probabilities(positions[unseen], columns[unseen], pool)
        places, futures = [], []
        for number, where, own in self._routed(positions):
            asked = self.cluster.send((own, columns[where]))
            futures.append(self.cluster.submit(_chances, self.blocks[number], self.like, asked))
            places.append(where)
        for where, chances in zip(places, self.cluster.gather(futures), strict=True):
            result[where] = chances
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
            newer = self.cluster.send(block_of(rows.take(where)))
            blocks[number] = self.cluster.submit(_overlaid, blocks[number], self.like, newer)
        return grown

    def merged(self) -> RowStore:
        """Every row, brought to this process."""
        return RowStore(self._joined(self.blocks))

    def in_pieces(self) -> RowStore:
        """A store that can only be saved: its arrays arrive block by block as they are written."""
        counts = np.concatenate(list(self.cluster.stream(getitem, self.blocks, "counts")))
        block: Block = {
            name: Pieces(
                (int(counts.sum()) if name in _BY_CELL else len(counts), *empty.shape[1:]),
                empty.dtype,
                self.cluster.stream(getitem, self.blocks, name),
            )
            for name, empty in block_of(self.settled).items()
        }
        return RowStore(rows_of(block | {"ids": self.ids.ids, "counts": counts}, self.settled))

    def _routed(self, positions: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each block in use, with which of the positions are in it, and their places there."""
        numbers = np.searchsorted(self.edges, positions, "right") - 1
        order = np.argsort(numbers, kind="stable")
        cuts = np.searchsorted(numbers[order], np.arange(len(self.edges)))
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            where = order[cuts[number] : cuts[number + 1]]
            yield number, where, (positions[where] - self.edges[number]).astype(np.int32)

    def _joined(self, futures: list[Future]) -> Rows:
        blocks = [block_of(self.settled), *self.cluster.gather(futures)]
        block = {name: np.concatenate([one[name] for one in blocks]) for name in blocks[0]}
        return rows_of(block, self.settled)


def _chances(block: Block, like: Rows, asked: tuple[Array, Array]) -> Array:
    return rows_of(block, like).model.probabilities(*asked, Pool())


def _taken(block: Block, like: Rows, positions: Array) -> Block:
    return block_of(rows_of(block, like).take(positions))


def _overlaid(block: Block, like: Rows, newer: Block) -> Block:
    return block_of(rows_of(block, like).overlaid(rows_of(newer, like)))
