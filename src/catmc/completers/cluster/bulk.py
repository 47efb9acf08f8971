"""Predictions and top lists for very many rows, made where the rows are."""

from dataclasses import replace
from typing import Any

import numpy as np

from catmc.completers.cluster.store import Block, ClusterStore, rows_of
from catmc.completers.cluster.tasks import Call, Future, by_shard, mapped
from catmc.completers.predictor import Predictor
from catmc.completers.rows import RowStore
from catmc.completers.state import State
from catmc.data.long import check_names, read_ids
from catmc.data.partitioned import is_dask_frame
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError, require
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool
from catmc.model import rules
from catmc.model.rules import Rule

_BLOCK = "catmc block"  # the name of a working column


def predict(state: State, frame: Any, row: Any, column: Any, rule: Rule) -> Any:
    """The Dask dataframe, grouped by block of rows, with columns of predictions added."""
    if not is_dask_frame(frame):
        raise InputError("predict_frame takes a Dask dataframe. For other cells, use predict.")
    if len(state.columns.scales) > 1:
        raise InputError("predict_frame needs one scale for all columns. Use predict_proba.")
    store = ClusterStore.of(state.store)
    names = row or store.ids.name or "row", column or state.columns.ids.name or "column"
    check_names(list(frame.columns), *names)
    bare, cluster = replace(state, store=RowStore(store.settled)), store.cluster
    empty, where = frame._meta, (store.ids, store.edges, names[0])
    meta = _predicted(empty, 0, None, (bare, names, rule))
    routed = mapped(_routed, frame, _routed(empty, 0, where), cluster.send(where))
    grouped = by_shard(routed, _BLOCK, len(store.blocks))
    return mapped(_predicted, grouped, meta, store.blocks, cluster.send((bare, names, rule)))


def top(state: State, options: dict[str, Any]) -> Any:
    """`Predictor.top` of every row, as a Dask dataframe."""
    store, asked = _top_request(state, options)
    call = require("dask", "cluster").delayed(Call(_top_frame, hold=False))
    parts = [call(block, asked) for block in store.blocks]
    return require("dask.dataframe", "cluster").from_delayed(parts, verify_meta=False)


def top_table(state: State, options: dict[str, Any]) -> Any:
    """The same as one Arrow table."""
    import pyarrow as pa

    store, asked = _top_request(state, options)
    return pa.concat_tables(store.cluster.stream(_top, store.blocks, asked))


def _top_request(state: State, options: dict[str, Any]) -> tuple[ClusterStore, Future]:
    store = ClusterStore.of(state.store)
    return store, store.cluster.send((replace(state, store=RowStore(store.settled)), options))


def _top(block: Block, asked: tuple[State, dict[str, Any]]) -> Any:
    state, options = asked
    rows = rows_of(block, state.store.settled)
    return predictor_of(replace(state, store=RowStore(rows))).top(**options)


def predictor_of(state: State) -> Predictor:
    """For use inside a task, which has one thread."""
    predictor = Predictor()
    predictor.n_jobs, predictor._state = 1, state
    return predictor


def _top_frame(block: Block, asked: tuple[State, dict[str, Any]]) -> Any:
    return _top(block, asked).to_pandas()


def _positions(frame: Any, name: Any, known: Vocabulary, what: str) -> Array:
    import narwhals.stable.v2 as nw

    ids, places = read_ids(nw.from_native(frame[name], series_only=True))
    return np.asarray(known.positions(ids.ids, what)[places])


def _routed(frame: Any, number: int, where: tuple[Vocabulary, Array, Any]) -> Any:
    """An unseen row can go to any block, so those of each partition go to another one."""
    ids, edges, name = where
    positions = _positions(frame, name, ids, "row")
    blocks = np.searchsorted(edges, positions, "right") - 1
    return frame.assign(**{_BLOCK: np.where(positions < 0, number % (len(edges) - 1), blocks)})


def _predicted(frame: Any, number: int, block: Block | None, asked: tuple[State, Any, Rule]) -> Any:
    state, names, rule = asked
    own = state.store.settled if block is None else rows_of(block, state.store.settled)
    rows = _positions(frame, names[0], own.ids, "row")
    columns = _positions(frame, names[1], state.columns.ids, "column")
    scale = state.columns.scales[0]
    chances = own.model.probabilities(rows, columns, Pool())[:, : len(scale)]
    codes = rules.decide(chances, rule, np.full(len(rows), scale.ordered))
    added = {"prediction": state.columns.labels[0][codes]}
    added["probability"] = chances[np.arange(len(codes)), codes]
    if scale.numbers is not None:
        added["expected"] = chances @ scale.numbers
    added |= {f"p({label})": chances[:, code] for code, label in enumerate(scale.labels)}
    added["seen"] = (rows >= 0) & (columns >= 0)
    if taken := [name for name in added if name in frame]:
        raise InputError(f"The frame already has a column {taken[0]!r}. Rename it, or drop it.")
    return frame.reset_index(drop=True).assign(**added)
