"""A whole fit on a cluster: read, shuffle, sweep, and leave the rows where they are."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from catmc.cluster.loading import Source
from catmc.cluster.shards import ClusterShards
from catmc.cluster.store import ClusterStore
from catmc.cluster.tasks import Cluster, Future
from catmc.data import splitting
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.data.features import FeatureCoding, learn_features
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.methods.factors import ratings
from catmc.methods.factors.fit import FactorFit, Settings
from catmc.methods.factors.memory import FitSize, MemoryBudget, warn_if_cramped
from catmc.methods.factors.shards import Shard
from catmc.methods.ordering import category_positions
from catmc.methods.ranking import clicks
from catmc.methods.rows import Block, Rows
from catmc.methods.solution import FitReport, ValidationPredictions
from catmc.runtime.compressed import Compressed, pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool
from catmc.schema.observations import Observations, layout_of
from catmc.schema.partitioned import Partitioned

_USABLE = 0.5  # of a worker's memory: a little above that, Dask moves data to disk


class ClusterFit(NamedTuple):
    store: ClusterStore
    columns: Vocabulary
    scale: Scale
    category_counts: Array
    column_coding: FeatureCoding | None
    row_coding: FeatureCoding | None
    report: FitReport
    validation: ValidationPredictions | None


def fit(
    data: Partitioned,
    features: tuple[Any, Any],
    plan: Callable[[FitSize, MemoryBudget], tuple[Settings, int]],
    seed: int,
    pool: Pool,
    monitor: Monitor,
) -> ClusterFit:
    """`features` are those of rows and of columns. `plan` gives the settings for a job's size."""
    cluster = Cluster.current()
    monitor.report("Reading", 0.0)
    source = Source.read(cluster, data)
    given = data.features(*features, source.rows, source.columns)
    rows, row_coding, by_row = learn_features(given[0], source.rows, "row", True)
    ids, coding, by_column = learn_features(given[1], source.columns, "column", True)
    source, scales = source.widened(rows, ids), (source.scale,)
    layout = layout_of(scales, np.zeros(len(ids)))
    job = FitSize.of(int(source.counts.sum()), len(rows), layout, by_row)
    settings, wanted = plan(job, _room(cluster))

    monitor.report("Grouping by row", 0.0)
    edges, parts = source.shuffled(data.duplicates)
    del source
    no_features = None if by_row is None else by_row[:0].copy()
    no_rows, no_data = (
        Vocabulary(rows.ids[:0], rows.name),
        Dataset(Cells.empty(0, layout), no_features, by_column),
    )
    if layout.width == 1:
        parts_given = _features_by_block(cluster, by_row, edges)
        blocks = cluster.each(_click_block, parts, parts_given)
        totals = cluster.total(cluster.each(_category_counts, parts), np.add)
        like = Rows(no_rows, no_data, clicks.ClickModel(layout))
        store = ClusterStore(
            like, cluster=cluster, blocks=blocks, edges=edges, ids=rows
        ).with_picks()
        return ClusterFit(store, ids, scales[0], totals, coding, row_coding, clicks.REPORT, None)

    orders = cluster.gather([cluster.submit(_orders, parts[0])])[0]
    shards, held = _shards(cluster, parts, edges, by_row, seed)
    row_ids = cluster.each(_ids, parts)
    del parts
    fitting = FactorFit(shards, settings, seed, pool, monitor)
    del shards
    fitting.begin(layout, orders, (0 if by_row is None else by_row.shape[1], by_column))
    trial, neighbours = None, None
    if len(held.indices):
        probabilities, neighbours = ratings.trial(fitting, held.values)
        trial = ValidationPredictions(Cells(held, layout), probabilities)
    model, report = fitting.finish()
    model = ratings.extended(fitting, model, no_data, neighbours, fitting.cells)
    warn_if_cramped(report.rank, settings.max_rank, wanted)

    last = fitting.state.shards
    assert isinstance(last, ClusterShards)
    like = Rows(no_rows, no_data, model)
    blocks = cluster.each(_block, last.futures, row_ids, shared=[cluster.send(like)])
    store = ClusterStore(like, cluster=cluster, blocks=blocks, edges=edges, ids=rows).with_picks()
    totals = fitting.census.categories
    return ClusterFit(store, ids, scales[0], totals, coding, row_coding, report, trial)


def _room(cluster: Cluster) -> MemoryBudget:
    limits = cluster.memory()
    free = _USABLE * min(limits) if limits and all(limits) else np.inf
    return MemoryBudget(free, "Add workers, or give each more memory.", max(1, len(limits)))


def _shards(
    cluster: Cluster, parts: list[Future], edges: Array, features: Array | None, seed: int
) -> tuple[ClusterShards, Compressed]:
    """The shards, and the cells that they hold out: the same ones as on one machine."""
    starts = pointers_of(np.array(cluster.gather(cluster.each(len, parts))))
    total = int(starts[-1])
    count = splitting.validation_count(total, weighing=False)
    places = splitting.random_places(total, count, np.random.default_rng(seed))
    cuts = np.searchsorted(places, starts)
    held = [places[cuts[k] : cuts[k + 1]] - starts[k] for k in range(len(parts))]
    futures = cluster.each(_shard, parts, held, _features_by_block(cluster, features, edges))
    triples = cluster.gather(cluster.each(_held, futures, edges[:-1].tolist()))
    rows, columns, categories = map(np.concatenate, zip(*triples, strict=True))
    pointers = np.searchsorted(rows, np.arange(edges[-1] + 1))
    return ClusterShards(cluster, futures), Compressed(pointers, columns, categories)


def _features_by_block(cluster: Cluster, features: Array | None, edges: Array) -> list[Any]:
    return [None if features is None else cluster.send(features[a:b]) for a, b in pairwise(edges)]


def _category_counts(part: Observations) -> Array:
    return part.cells.category_counts()


def _click_block(part: Observations, given: Array | None) -> Block:
    return {"ids": part.rows.ids} | Dataset(part.cells, given).row_arrays()


def _orders(part: Observations) -> list[Array | None]:
    return category_positions(part.cells)


def _ids(part: Observations) -> Array:
    return part.rows.ids


def _shard(part: Observations, places: Array, given: Array | None) -> Shard:
    return Shard.of(part.cells, splitting.marks(len(part), places), given)


def _held(shard: Shard, first: int) -> tuple[Array, Array, Array]:
    rows, columns, categories = shard.held.triples()
    return rows + first, columns, categories


def _block(shard: Shard, ids: Array, like: Rows) -> Block:
    parameters = dict(zip(like.model.row_arrays(), shard.parameters, strict=True))
    model = replace(like.model, **parameters)  # type: ignore[arg-type]
    return Rows(Vocabulary(ids), Dataset(shard.cells, shard.given), model).block()
