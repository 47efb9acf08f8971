"""The largest few entries in each line of a block of scores."""

import numpy as np

from catmc.runtime.jit import Array

_BLOCK_CELLS = 1 << 19  # scores at a time, so that they stay in the cache
_LEAST_ROWS = 64  # with fewer, a matrix product waits on memory


def block_rows(columns: int) -> int:
    """Return how many rows to score at a time against this many columns."""
    return max(_LEAST_ROWS, _BLOCK_CELLS // max(1, columns))


def shortlist(scores: Array, left_out: Array, count: int) -> tuple[Array, Array]:
    """Return the lines and places of each line's `count` best scores, or a few more, in order.

    The scores at the flat places `left_out` become minus infinity, and are never listed. The cut
    is found among the maxima of groups, which are far fewer than the scores.
    """
    scores.put(left_out, -np.inf)
    width, cut = scores.shape[1], np.finfo(scores.dtype).min
    if count < width:
        depth = max(1, width // (6 * count))
        groups = scores[:, : width // depth * depth].reshape(len(scores), depth, -1)
        cut = np.maximum(np.partition(groups.max(axis=1), -count)[:, -count, None], cut)
    return np.divmod(np.flatnonzero(scores >= cut), width)


def leading(owners: Array, n: int, *keys: Array) -> tuple[Array, Array]:
    """Return the places and ranks, from 1, of each owner's `n` entries with the largest keys.

    `owners` is sorted. Earlier keys count first, and ties keep their order.
    """
    counts = np.bincount(owners)
    listed = np.arange(counts.max(initial=0)) < counts[:, None]
    tables = np.full((len(keys), *listed.shape), np.inf)
    tables[:, listed] = np.negative(keys[::-1])
    lines, ranks = np.nonzero(listed[:, :n])
    return (np.cumsum(counts) - counts)[lines] + np.lexsort(tables)[lines, ranks], ranks + 1


def discounts(ranks: Array) -> Array:
    """Return what a hit at each rank adds to the discounted cumulative gain."""
    return np.asarray(1 / np.log2(ranks + 1))


def normalised_gains(owners: Array, ranks: Array, wanted: Array, n: int) -> Array:
    """Return each row's NDCG at `n`, from its hits' ranks and how many hits it could have had."""
    ideal = np.cumsum(discounts(np.arange(1, min(n, wanted.max(initial=1)) + 1)))
    gains = np.bincount(owners, discounts(ranks), len(wanted))
    return np.asarray(gains / ideal[np.clip(wanted, 1, n) - 1])
