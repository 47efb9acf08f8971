"""Numeric columns join a fit as ordered columns of quantile levels, after the categories."""

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.runtime.jit import Array
from catmc.schema import EncodedTable


def bin_edges(table: EncodedTable) -> tuple[Array, ...]:
    """Return the inner edges of each numeric column's levels: more levels for more values."""
    edges = []
    for column in table.numeric.T:
        values = column[np.isfinite(column)]
        bins = int(np.clip(len(values) ** (1 / 3), 2, 16))
        shares = np.arange(1, bins) / bins
        inner = np.unique(np.quantile(values, shares)) if len(values) else np.zeros(1)
        if len(values) and values.min() < inner[-1] == values.max():  # such as a much-ticked box
            inner = np.unique(np.append(inner[:-1], values[values < inner[-1]].max()))
        edges.append(inner)
    return tuple(edges)


def dataset_of(table: EncodedTable, edges: tuple[Array, ...]) -> Dataset:
    """Return a table as a method takes it."""
    cells = _with_bins(table.observations.cells, table.numeric, edges)
    if not edges:
        return Dataset(cells, holes=table.holes, groups=table.groups)
    holes = np.hstack([table.holes, table.numeric_holes])
    return Dataset(cells, numbers=table.numeric, holes=holes, groups=table.groups)


def _with_bins(cells: Cells, numeric: Array, edges: tuple[Array, ...]) -> Cells:
    """The cells, followed by one column of bins for each numeric column."""
    if not edges:
        return cells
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
