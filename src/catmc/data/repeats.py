"""Rows that are stored more than once, as against rows that agree by chance."""

import numpy as np

from catmc.runtime.jit import Array

_PROBES = 100  # rows that are searched for a fuller look-alike
_LEAST_SHARE = 0.02  # of the rows with holes that must be repeats


def find(codes: Array, holes: Array, rng: np.random.Generator) -> Array | None:
    """Return a number for each row that its twins share, or None if rows are not repeated.

    Rows that agree by chance, as in a narrow table, have more neighbours one cell away than twins.
    Rows that agree by a rule have fuller look-alikes. A repeated row with holes has neither.
    """
    values = codes.astype(np.uint16)
    factors = np.array(np.random.default_rng(0).integers(1 << 62, size=codes.shape[1]), np.uint64)
    digests = np.einsum("rc,c->r", values, factors)
    _, kinds, sizes = np.unique(digests, return_inverse=True, return_counts=True)
    holed, twins = np.flatnonzero(holes.any(axis=1) & (codes.max(axis=1) >= 0)), sizes[kinds]
    least = _LEAST_SHARE * len(holed) + 2
    if np.count_nonzero(twins[holed] > 1) <= least:
        return None
    neighbours = np.zeros(len(holed), np.int64)
    for column, factor in zip(values.T, factors, strict=True):
        _, alike, counts = np.unique(digests - column * factor, False, True, True)
        neighbours += counts[alike[holed]] - twins[holed]
    isolated = holed[(twins[holed] > 1) & (neighbours == 0)]
    least += np.count_nonzero((twins[holed] == 1) & (neighbours == 1))
    if len(isolated) <= least:
        return None
    by_column, tried = np.ascontiguousarray(codes.T), rng.permutation(isolated)[:_PROBES]
    alone = np.mean([_matches(by_column, codes[row]) == twins[row] for row in tried])
    return np.asarray(kinds) if alone * len(isolated) > least else None


def originals(kinds: Array) -> Array:
    """Return the rows that remain once repeats are dropped, given a number for each kind of row.

    A kind with several times the usual number of copies is that many rows which agree by chance.
    """
    sizes, order = np.bincount(kinds), np.argsort(kinds, kind="stable")
    ranks = np.arange(len(kinds)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[ranks % max(int(np.median(sizes)), 2) == 0])


def _matches(by_column: Array, row: Array) -> int:
    """Count the rows that have all of this row's cells."""
    known, step = np.flatnonzero(row >= 0), 2
    alike = np.flatnonzero(by_column[known[0]] == row[known[0]])
    while len(known):
        part, known, step = known[:step], known[step:], 4 * step
        alike = alike[(by_column[part[:, None], alike] == row[part, None]).all(axis=0)]
    return len(alike)
