"""Numeric columns join a fit as ordered columns of quantile levels, after the categories."""

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.runtime.jit import Array
from catmc.schema import EncodedTable, Schema, panels

_MOST_LEVELS = 16  # one set of lanes; finer detail is left to `methods.numbers`
_ROWS_PER_VALUE = 10


def bin_edges(table: EncodedTable, groups: bool = False) -> tuple[Array, ...]:
    """Return the inner edges of each numeric column's levels. A level includes its upper edge.

    With `groups`, further columns hold what each row's group says. They are never filled.
    """
    return tuple(_edges(column[np.isfinite(column)]) for column in _numbers(table, groups).T)


def _numbers(table: EncodedTable, groups: bool) -> Array:
    if not (groups and panels.predictor_count(table.schema)):
        return table.numeric
    return np.hstack([table.numeric, panels.group_predictors(table)])


def _edges(values: Array) -> Array:
    """Give a level to each of a few values, or else to equal shares: more for more values."""
    distinct = np.unique(values)
    if len(distinct) < 2:
        return distinct if len(distinct) else np.zeros(1)
    if len(distinct) <= min(_MOST_LEVELS, len(values) // _ROWS_PER_VALUE):
        return distinct[:-1]
    levels = int(np.clip(len(values) ** (1 / 3), 2, _MOST_LEVELS))
    inner = np.quantile(values, np.arange(1, levels) / levels, method="lower")
    return np.unique(np.minimum(inner, distinct[-2]))  # a spike at the top is a level of its own


def filled_columns(schema: Schema | None, count: int) -> Array:
    """Mark, among `count` numeric columns of a fit, those whose holes are filled."""
    specs = [] if schema is None else [one for one in schema.columns.values() if one.is_feature]
    filled = [spec.kind == "numeric" and spec.is_filled for spec in specs][:count]
    return np.pad(np.array(filled, bool), (0, count - len(filled)))


def dataset_of(table: EncodedTable, edges: tuple[Array, ...]) -> Dataset:
    """Return a table as a method takes it."""
    scored = table.scored_holes()
    if not edges:
        holes = np.ascontiguousarray(scored[:, : table.holes.shape[1]])
        return Dataset(table.observations.cells, holes=holes, groups=table.groups)
    numbers = _numbers(table, len(edges) > table.numeric.shape[1])
    cells = _with_bins(table.observations.cells, numbers, edges)
    holes = np.zeros(cells.shape, bool)
    holes[:, : len(table.schema.variables)] = scored
    return Dataset(cells, numbers=numbers, holes=holes, groups=table.groups)


def _with_bins(cells: Cells, numeric: Array, edges: tuple[Array, ...]) -> Cells:
    """The cells, followed by one column of bins for each numeric column."""
    old, ones = cells.layout, np.ones(len(edges), bool)
    if not cells.shape[1]:  # its one scale is a placeholder
        old = Layout(old.column_scale, old.levels[:0], old.ordered[:0], old.declared[:0])
    layout = Layout(
        np.append(old.column_scale, len(old.levels) + np.arange(len(edges))).astype(np.int32),
        np.append(old.levels, [len(inner) + 1 for inner in edges]).astype(np.int32),
        np.append(old.ordered, ones),
        np.append(old.declared, ones),
    )
    bins = [
        np.where(np.isnan(values), -1, np.searchsorted(inner, values)).astype(np.int16)
        for inner, values in zip(edges, numeric.T, strict=True)
    ]
    return Cells.from_codes(np.column_stack([cells.codes(), *bins]), layout)


def without_bins(cells: Cells, count: int) -> Cells:
    """The cells without their last `count` columns."""
    if not count:
        return cells
    old = cells.layout
    layout = Layout(
        old.column_scale[:-count], old.levels[:-count], old.ordered[:-count], old.declared[:-count]
    )
    return Cells(cells.select(cells.by_row.indices < cells.shape[1] - count).by_row, layout)
