"""Which columns may predict each column, the most informative first."""

from collections.abc import Sequence

import numpy as np

from catmc.data.cells import Layout
from catmc.methods.association import nearest_columns
from catmc.methods.chained.variables import HOLE, Kind, Variable
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool

_BINS = 5  # of a number, when its associations are measured


def never_together(variables: Sequence[Variable]) -> Array:
    """Return the (pairs, 2) columns that share no observed row, because of their holes.

    Nothing in the data bears on how such a pair is related, given the other columns.
    """
    rows = len(variables[0].codes)
    counts = np.array([one.counts.sum() if len(one.support) > 1 else rows for one in variables])
    sparse = np.flatnonzero(counts + counts.min() <= rows)
    codes = np.array([variables[column].codes for column in sparse.tolist()]).reshape(
        len(sparse), rows
    )
    seen = (codes >= 0).astype(np.float32)
    crossed = seen @ (codes == HOLE).astype(np.float32).T > 0
    return np.asarray(sparse[np.argwhere(np.triu((seen @ seen.T == 0) & (crossed | crossed.T)))])


def closest(variables: Sequence[Variable], apart: Array, count: int, pool: Pool) -> list[Array]:
    """Return for each column up to `count` others, never one that it is `apart` from."""
    if len(variables) < 2:
        return [np.zeros(0, np.int64)]
    codes = np.array([_binned(variable) for variable in variables])
    levels, yes = np.maximum(codes.max(axis=1) + 1, 1).astype(np.int32), np.ones(len(codes), bool)
    layout = Layout(np.arange(len(codes), dtype=np.int32), levels, yes, yes)
    found = list(nearest_columns(codes.T, layout, count, pool).astype(np.int64))
    both = np.vstack([apart, apart[:, ::-1]])
    both = both[np.argsort(both[:, 0])]
    edges = both[:, 0].searchsorted(np.arange(len(found) + 1))
    for column in np.unique(both[:, 0]):
        barred = both[edges[column] : edges[column + 1], 1]
        found[column] = found[column][~np.isin(found[column], barred)]
    return found


def _binned(variable: Variable) -> Array:
    bins = np.arange(len(variable.support))
    if variable.kind == Kind.NUMERIC:
        bins = (variable.counts.cumsum() - variable.counts) * _BINS // variable.counts.sum()
    return np.asarray(np.append(bins, [-1, -1]).astype(np.int16)[variable.codes])
