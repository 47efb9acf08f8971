"""A whole fit on a cluster: read, shuffle, sweep, and leave the rows where they are."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from catmc.completers.base import _side
from catmc.completers.calibration import HeldOut
from catmc.completers.cluster.loading import Source
from catmc.completers.cluster.shards import ClusterShards
from catmc.completers.cluster.store import Block, ClusterStore
from catmc.completers.cluster.tasks import Cluster, Future
from catmc.completers.memory import Job, Room, warn_if_cramped
from catmc.completers.rows import Rows
from catmc.completers.state import Columns, State
from catmc.data.cells import Cells
from catmc.data.observations import Observations, layout_of
from catmc.data.partitioned import Partitioned
from catmc.data.vocabulary import Vocabulary
from catmc.kernels.compressed import Compressed, pointers_of
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool
from catmc.model.factors.model import FactorModel
from catmc.solvers.monitor import Monitor
from catmc.solvers.problem import Trial
from catmc.solvers.variational.fit import FactorFit, Settings
from catmc.solvers.variational.local import trial_count
from catmc.solvers.variational.ordering import category_positions
from catmc.solvers.variational.shards import Shard

_USABLE = 0.5  # of a worker's memory: a little above that, Dask moves data to disk


def fit(
    data: Partitioned,
    features: tuple[Any, Any],
    plan: Callable[[Job, Room], tuple[Settings, int]],
    seed: int,
    pool: Pool,
    monitor: Monitor,
) -> State:
    """`features` are those of rows and of columns. `plan` gives the settings for a job's size."""
    cluster = Cluster.current()
    monitor.report("Reading", 0.0)
    source = Source.read(cluster, data)
    given = data.features(*features, source.rows, source.columns)
    rows, row_coding, by_row = _side(given[0], source.rows, "row", True)
    ids, coding, by_column = _side(given[1], source.columns, "column", True)
    source, scales = source.widened(rows, ids), (source.scale,)
    layout = layout_of(scales, np.zeros(len(ids)))
    job = Job.of(int(source.counts.sum()), len(rows), layout, by_row)
    settings, wanted = plan(job, _room(cluster))

    monitor.report("Grouping by row", 0.0)
    edges, parts = source.shuffled(data.duplicates)
    del source
    orders = cluster.gather([cluster.submit(_orders, parts[0])])[0]
    shards, held = _shards(cluster, parts, edges, by_row, seed)
    row_ids = cluster.each(_ids, parts)
    del parts
    fitting = FactorFit(shards, settings, seed, pool, monitor)
    del shards
    fitting.begin(layout, orders, (0 if by_row is None else by_row.shape[1], by_column))
    trial = Trial(Cells(held, layout), fitting.trial()) if len(held.indices) else None
    model, report = fitting.finish()
    warn_if_cramped(report.rank, settings.max_rank, wanted)

    assert fitting.course.best is not None
    last = fitting.course.best.state.shards
    assert isinstance(last, ClusterShards)
    nothing = Compressed(held.pointers[:1], held.indices[:0], held.values[:0])
    no_rows = Rows(
        Vocabulary(rows.ids[:0], rows.name),
        Cells(nothing, layout),
        model,
        None if by_row is None else by_row[:0].copy(),
    )
    blocks = cluster.each(_block, last.futures, row_ids)
    totals = fitting.census.categories
    counts = layout.column_totals(totals)
    return State(
        Columns(ids, scales, None, (), counts, by_column, coding, row_coding),
        ClusterStore(no_rows, cluster=cluster, blocks=blocks, edges=edges, ids=rows),
        report,
        None if trial is None else HeldOut.measure(trial, totals, len(ids)),
    )


def _room(cluster: Cluster) -> Room:
    limits = cluster.memory()
    free = _USABLE * min(limits) if limits and all(limits) else np.inf
    return Room(free, "Add workers, or give each more memory.", max(1, len(limits)))


def _shards(
    cluster: Cluster, parts: list[Future], edges: Array, features: Array | None, seed: int
) -> tuple[ClusterShards, Compressed]:
    """The shards, and the cells that they hold out: the same ones as on one machine."""
    starts = pointers_of(np.array(cluster.gather(cluster.each(len, parts))))
    total = int(starts[-1])
    rng = np.random.default_rng(seed)
    places = np.sort(rng.choice(total, trial_count(total), replace=False, shuffle=False))
    cuts = np.searchsorted(places, starts)
    held = [places[cuts[k] : cuts[k + 1]] - starts[k] for k in range(len(parts))]
    given = [None if features is None else cluster.send(features[a:b]) for a, b in pairwise(edges)]
    futures = cluster.each(_shard, parts, held, given)
    triples = cluster.gather(cluster.each(_held, futures, edges[:-1].tolist()))
    rows, columns, categories = map(np.concatenate, zip(*triples, strict=True))
    pointers = np.searchsorted(rows, np.arange(edges[-1] + 1))
    return ClusterShards(cluster, futures), Compressed(pointers, columns, categories)


def _orders(part: Observations) -> list[Array | None]:
    return category_positions(part.cells)


def _ids(part: Observations) -> Array:
    return part.rows.ids


def _shard(part: Observations, places: Array, given: Array | None) -> Shard:
    held = np.zeros(len(part), bool)
    held[places] = True
    return Shard.of(part.cells, held, given)


def _held(shard: Shard, first: int) -> tuple[Array, Array, Array]:
    rows, columns, categories = shard.held.triples()
    return rows + first, columns, categories


def _block(shard: Shard, ids: Array) -> Block:
    pointers, columns, categories = shard.cells.by_row
    block = dict(zip(FactorModel.ROW_FIELDS, shard.parameters, strict=True))
    block |= {"ids": ids, "counts": np.diff(pointers), "columns": columns, "categories": categories}
    return block if shard.given is None else block | {"features": shard.given}
