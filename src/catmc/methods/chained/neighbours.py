"""Which columns may predict each column, the most informative first."""

from collections.abc import Sequence

import numpy as np

from catmc.data.cells import Layout
from catmc.methods.association import nearest_columns
from catmc.methods.chained.variables import HOLE, Kind, Variable
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool

_TIGHT = 0.45  # a squared correlation
_MAX_ROWS = 3000
_BINS, _COARSE_BINS = 5, 3  # by which associations are measured; coarse ones take a quarter as long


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


def closest(
    variables: Sequence[Variable], barred: Array, count: int, coarse: bool, pool: Pool
) -> list[Array]:
    """Return for each column up to `count` others, but never the second of a `barred` pair."""
    if len(variables) < 2:
        return [np.zeros(0, np.int64)]
    codes = np.array([_binned(variable, coarse) for variable in variables])
    levels, yes = np.maximum(codes.max(axis=1) + 1, 1).astype(np.int32), np.ones(len(codes), bool)
    layout = Layout(np.arange(len(codes), dtype=np.int32), levels, yes, yes)
    found = list(nearest_columns(codes.T, layout, count, pool).astype(np.int64))
    barred = barred[np.argsort(barred[:, 0])]
    edges = barred[:, 0].searchsorted(np.arange(len(found) + 1))
    for column in np.unique(barred[:, 0]):
        others = barred[edges[column] : edges[column + 1], 1]
        found[column] = found[column][~np.isin(found[column], others)]
    return found


def tight_pairs(variables: Sequence[Variable], neighbours: Sequence[Array]) -> dict[int, int]:
    """Return disjoint pairs of columns that have holes together, and say much about each other.

    Drawn one at a time, such holes would hold each other where they started.
    """
    strengths = {}
    for column, one in enumerate(variables):
        for other in neighbours[column][:2].tolist():
            pair = min(column, other), max(column, other)
            if (
                pair not in strengths
                and ((one.codes == HOLE) & (variables[other].codes == HOLE)).any()
            ):
                mutual = column in neighbours[other]
                strengths[pair] = _canonical(one, variables[other]) if mutual else 0.0
    pairs: dict[int, int] = {}
    for pair in sorted(strengths, key=strengths.__getitem__, reverse=True):
        if strengths[pair] > _TIGHT and {*pairs, *pairs.values()}.isdisjoint(pair):
            pairs[pair[0]] = pair[1]
    return pairs


def _canonical(first: Variable, second: Variable) -> float:
    """Return the largest squared canonical correlation of two columns, less what chance gives."""
    rows = np.flatnonzero((first.codes >= 0) & (second.codes >= 0))[:_MAX_ROWS]
    if len(rows) < 10 or not (first.usual and second.usual):
        return 0.0
    bases = []
    for one in (first, second):
        values = one.features[one.codes[rows], : one.usual].astype(float)
        values -= values.mean(axis=0)
        sizes, vectors = np.linalg.eigh(values.T @ values)
        bases.append(values @ (vectors / np.sqrt(np.maximum(sizes, 0) + 1)))
    chance = (first.usual + second.usual) / len(rows)
    return float(np.linalg.norm(bases[0].T @ bases[1], 2) ** 2 - chance)


def _binned(variable: Variable, coarse: bool) -> Array:
    bins = np.arange(len(variable.support))
    if variable.kind == Kind.NUMERIC or (
        coarse and variable.kind == Kind.ORDERED and len(bins) > 3
    ):
        middles = 2 * variable.counts.cumsum() - variable.counts
        bins = middles * (_COARSE_BINS if coarse else _BINS) // (2 * variable.counts.sum())
    return np.asarray(np.append(bins, [-1, -1]).astype(np.int16)[variable.codes])
