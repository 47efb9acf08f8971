"""Work on very many rows, done where the rows are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from catmc.cluster.store import ClusterStore
from catmc.cluster.tasks import Call, by_shard, mapped
from catmc.data.frames import named_columns
from catmc.data.vocabulary import Vocabulary
from catmc.errors import require
from catmc.methods.rows import Block, Rows
from catmc.runtime.jit import Array
from catmc.schema.long import read_ids

_BLOCK = "catmc block"  # the name of a working column


def map_lines(store: ClusterStore, frame: Any, row: Any, work: Callable[[Rows, Any], Any]) -> Any:
    """Return `work(rows, lines)` as a Dask dataframe, each line having gone to its row's block.

    The row ids of the Dask dataframe `frame` are in its column `row`.
    """
    empty, where = frame._meta, (store.ids, store.edges, row)
    routed = mapped(_routed, frame, _routed(empty, 0, where), store.cluster.send(where))
    grouped = by_shard(routed, _BLOCK, len(store.blocks))
    shared = store.like, store.cluster.send(work)
    return mapped(_on_lines, grouped, work(store.settled, empty), store.blocks, *shared)


def map_rows(store: ClusterStore, work: Callable[[Rows], Any], lazily: bool) -> Any:
    """Return the Arrow tables `work(rows)` of every block, as one, or as a Dask dataframe."""
    import pyarrow as pa

    shared = store.like, store.cluster.send(work)
    if not lazily:
        return pa.concat_tables(store.cluster.stream(_on_rows, store.blocks, *shared))
    call = require("dask", "cluster").delayed(Call(_as_frame, hold=False))
    parts = [call(block, *shared) for block in store.blocks]
    return require("dask.dataframe", "cluster").from_delayed(parts, verify_meta=False)


def _routed(frame: Any, number: int, where: tuple[Vocabulary, Array, Any]) -> Any:
    """Add each line's block. Any will do for unseen rows, so each partition's go to another."""
    known, edges, name = where
    ids, places = read_ids(name, named_columns(frame, [name])[0])
    positions = known.positions(ids.ids, "row")[places]
    blocks = np.searchsorted(edges, positions, "right") - 1
    return frame.assign(**{_BLOCK: np.where(positions < 0, number % (len(edges) - 1), blocks)})


def _on_lines(frame: Any, number: int, block: Block, like: Rows, work: Callable[..., Any]) -> Any:
    return work(like.with_block(block), frame)


def _on_rows(block: Block, like: Rows, work: Callable[[Rows], Any]) -> Any:
    return work(like.with_block(block))


def _as_frame(block: Block, like: Rows, work: Callable[[Rows], Any]) -> Any:
    return _on_rows(block, like, work).to_pandas()
