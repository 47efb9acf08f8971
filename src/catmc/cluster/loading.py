"""From partitions in any order to shards of whole rows: one read and one shuffle.

Only the distinct ids, with their counts, come to the client.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from catmc.cluster.tasks import Call, Cluster, Future, WorkerValue, by_shard
from catmc.data.columns import Column, sort_objects
from catmc.data.frames import named_columns
from catmc.data.scale import MAX_LEVELS, Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError, require
from catmc.methods.factors.shards import SHARD_CELLS, shard_cells
from catmc.runtime.compressed import group, pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.pool import balanced_edges
from catmc.schema.long import Values, read_ids
from catmc.schema.observations import Duplicates, Observations, check_levels
from catmc.schema.partitioned import Partitioned

_CELL = np.dtype([("row", np.int32), ("column", np.int32), ("code", np.int16)])


class Coded(NamedTuple):
    """One column of a partition: line i holds `distinct[codes[i]]`, or null for code -1."""

    distinct: Array
    codes: Array


# The levels that a categorical type lists, and whether they are ordered.
Levels = tuple[tuple[Any, ...], bool]


class Part(NamedTuple):
    rows: Coded
    columns: Coded
    values: Coded
    declared: Levels | None


class Tally(NamedTuple):
    """The distinct values in some partitions."""

    rows: Array
    counts: Array  # lines with a value, in each of those rows
    columns: Array
    values: Array
    value_counts: Array
    declared: set[Levels | None]


class Recoding(NamedTuple):
    """From the values in the partitions to positions and category codes."""

    found: Vocabulary
    positions: Array

    def apply(self, coded: Coded, keep: Array) -> Array:
        return np.asarray(self.positions[self.found.positions(coded.distinct)][coded.codes[keep]])


@dataclass(frozen=True, eq=False)
class Source:
    """Partitions that have been read, and what is in them."""

    cluster: Cluster
    parts: list[Future]
    recodings: tuple[Recoding, Recoding, dict[Any, int]]
    rows: Vocabulary
    counts: Array
    columns: Vocabulary
    scale: Scale

    @classmethod
    def read(cls, cluster: Cluster, data: Partitioned) -> Self:
        parts = cluster.partitions(_code, data.frame[list(data.names)], data.names)
        tally = cluster.total(cluster.client.map(Call(_tally), parts, pure=False), _merge)
        # Categories that differ between partitions only compress them.
        declared = tally.declared.pop() if len(tally.declared) == 1 else None
        counts = dict(zip(tally.values.tolist(), tally.value_counts.tolist(), strict=True))
        check_levels(min(len(counts), 1))
        levels, ordered = declared or (tuple(counts), None)
        column = Column.tallied(list(levels), np.array([counts.get(v, 0) for v in levels]), ordered)
        values = (
            Values.read(data.names[2], column, data.stated) if data.names[2:] else Values.clicks(1)
        )
        rows, by_row = data.ids(data.names[0], tally.rows)
        columns, by_column = data.ids(data.names[1], tally.columns)
        recodings = (
            Recoding(Vocabulary(tally.rows), by_row),
            Recoding(Vocabulary(tally.columns), by_column),
            dict(zip(levels, values.states, strict=True)),
        )
        cells = np.bincount(by_row, tally.counts, len(rows)).astype(np.int64)
        return cls(cluster, parts, recodings, rows, cells, columns, values.scale)

    def widened(self, rows: Vocabulary, columns: Vocabulary) -> Self:
        """With further ids, which have no cells, after these."""
        counts = np.pad(self.counts, (0, len(rows) - len(self.rows)))
        return replace(self, rows=rows, counts=counts, columns=columns)

    def shuffled(self, duplicates: Duplicates) -> tuple[Array, list[Future]]:
        """Edges between blocks of rows, and each block's `Observations`.

        The blocks depend on the data alone, so the number of workers never changes a result.
        """
        cluster, pointers = self.cluster, pointers_of(self.counts)
        wanted = min(SHARD_CELLS, int(pointers[-1]) // len(self.parts))
        edges = balanced_edges(pointers, shard_cells(len(self.columns), wanted), 1 << 20)
        plan = self.recodings, edges
        sent = cluster.send(plan)
        parts = [
            cluster.client.submit(Call(_parcels, hold=False), part, number, sent, pure=False)
            for number, part in enumerate(self.parts)
        ]
        nothing = Coded(np.zeros(0, np.int64), np.zeros(0, np.int32))
        meta = _parcels(Part(nothing, nothing, nothing, None), 0, plan)[:0]
        frame = require("dask.dataframe", "cluster").from_delayed(parts, meta, verify_meta=False)
        blocks = cluster.partitions(_arrays, by_shard(frame, "shard", len(edges) - 1))
        ids = [cluster.send(self.rows.ids[start:stop]) for start, stop in pairwise(edges)]
        shared = cluster.send(self.columns), WorkerValue(self.scale, 0), duplicates
        return edges, cluster.each(_cells, blocks, edges[:-1].tolist(), ids, shared=shared)


def _code(frame: Any, number: int, names: tuple[Any, ...]) -> Part:
    row, column, *given = named_columns(frame, names)
    value = given[0] if given else Values.clicks(len(frame)).column
    try:
        sides = [Coded(ids.ids, codes) for ids, codes in map(read_ids, names, (row, column))]
    except InputError as error:
        raise InputError(f"In partition {number}, counted from 0: {error}") from None
    values = Coded(*value.factorize())
    if len(values.distinct) > 2 * MAX_LEVELS:
        raise InputError(
            f"The values take over {2 * MAX_LEVELS:,} distinct levels, which is a cluster's limit. "
            "Check that this is the value column, and round the values, or fit on one machine."
        )
    if value.ordered is None:
        return Part(sides[0], sides[1], values, None)
    levels = tuple(level for level in value.values if level is not None)
    return Part(sides[0], sides[1], values, (levels, value.ordered))


def _tally(part: Part) -> Tally:
    rows, columns, values, declared = part
    given = values.codes >= 0
    counts = np.bincount(rows.codes[given], minlength=len(rows.distinct))
    uses = np.bincount(values.codes[given], minlength=len(values.distinct))
    levels = {declared} if len(values.distinct) else set()
    return Tally(rows.distinct, counts, columns.distinct, values.distinct, uses, levels)


def _merge(left: Tally, right: Tally) -> Tally:
    rows, places = _union(left.rows, right.rows)
    counts = np.bincount(places, np.append(left.counts, right.counts), len(rows))
    values, places = _union(left.values, right.values)
    uses = np.bincount(places, np.append(left.value_counts, right.value_counts), len(values))
    columns, declared = _union(left.columns, right.columns)[0], left.declared | right.declared
    return Tally(rows, counts, columns, values, uses.astype(np.int64), declared)


def _union(left: Array, right: Array) -> tuple[Array, Array]:
    both = np.concatenate([left, right])
    if both.dtype == object:
        return sort_objects(both.tolist())
    return np.unique(both, return_inverse=True)


def _parcels(part: Part, number: int, plan: tuple[Any, Array]) -> Any:
    """A line for each shard, with its cells as bytes: Dask moves those far faster than cells."""
    import pandas as pd
    import pyarrow as pa

    (by_row, by_column, code_of), edges = plan
    table = np.array([*(code_of[value] for value in part.values.distinct.tolist()), -1], np.int16)
    codes = table[part.values.codes]
    keep = codes >= 0
    rows, count = by_row.apply(part.rows, keep), len(edges) - 1
    shard_of = np.repeat(np.arange(count, dtype=np.int32), np.diff(edges))
    places = np.arange(len(rows), dtype=np.int32)
    pointers, order, codes = group(shard_of[rows], places, codes[keep], count)
    fields = rows[order], by_column.apply(part.columns, keep)[order], codes
    buffers = pointers * _CELL.itemsize, np.rec.fromarrays(fields, _CELL).view(np.uint8, np.ndarray)
    cells = pa.Array.from_buffers(pa.large_binary(), count, [None, *map(pa.py_buffer, buffers)])
    parcels = {"shard": np.arange(count), "part": number}
    return pd.DataFrame(parcels | {"cells": pd.arrays.ArrowExtensionArray(cells)})


def _arrays(frame: Any, number: int) -> list[Array]:
    """In the order of the input, which says which of two values is the first."""
    cells = np.frombuffer(b"".join(frame.sort_values("part")["cells"]), _CELL)
    return [cells[name].copy() for name in ("row", "column", "code")]


def _cells(
    lines: list[Array],
    first: int,
    ids: Array,
    columns: Vocabulary,
    scale: Scale,
    policy: Duplicates,
) -> Observations:
    rows, places, codes = lines
    return Observations.from_positions(
        Vocabulary(ids), columns, scale, rows - first, places, codes, duplicates=policy
    )
