"""The best unobserved columns for each row, in blocks."""

from typing import NamedTuple

import numpy as np

from catmc.methods.rows import Rows
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges

_BLOCK_CELLS = 1 << 19


class Ranked(NamedTuple):
    rows: Array
    ranks: Array
    columns: Array
    expected: Array


def rank(
    rows: Rows, n: int, candidates: Array, trusted: Array, category_numbers: Array, pool: Pool
) -> Ranked:
    """Each row's `n` unobserved candidates of highest expected worth, `trusted` ones first.

    `category_numbers` is (scales, width): the value of each category.
    """
    model, length = rows.model, 4 * n + 60  # of the shortlist, whose expected worth is worked out
    common, rare = candidates[trusted], np.ones(rows.cells.shape[1], np.int8)
    rare[common] = 0

    def block(start: int, stop: int) -> Ranked:
        here, cells = np.arange(start, stop, dtype=np.int32), rows.cells.by_row.block(start, stop)
        enough = len(common) > length + np.diff(cells.pointers).max()
        scores = model.screen(here, common) if enough else None
        among = candidates if scores is None else common
        place = np.full(len(rare), -1)
        place[among] = np.arange(len(among))
        seen = place[cells.indices]
        seen = (cells.owners() * np.int64(len(among)) + seen)[seen >= 0]
        marks = (
            np.ones(len(here) * len(among), bool) if scores is None else _best(scores, seen, length)
        )
        marks[seen] = False
        owners, places = np.divmod(np.flatnonzero(marks), len(among))
        columns = among[places]
        probabilities = model.probabilities(here[owners], columns, Pool())
        expected = np.einsum(
            "ck,ck->c", probabilities, category_numbers[model.layout.scales_of(columns)]
        )

        starts = np.searchsorted(owners, np.arange(len(here) + 1))
        listed = np.arange(np.diff(starts).max()) < np.diff(starts)[:, None]
        keys, tiers = np.zeros(listed.shape), np.full(listed.shape, 2, np.int8)
        keys[listed], tiers[listed] = -expected, rare[columns]
        owners, ranks = np.nonzero(listed[:, :n])
        best = starts[owners] + np.lexsort((keys, tiers))[owners, ranks]
        return Ranked(here[owners], ranks + 1, columns[best], expected[best])

    size = max(1, _BLOCK_CELLS // max(1, len(candidates)))
    parts = pool.blocks(block, even_edges(len(rows.ids), size)) if len(candidates) else []
    none = np.zeros(0, np.int32)
    empty = Ranked(none, none, none, np.zeros(0))
    return Ranked(*map(np.concatenate, zip(empty, *parts, strict=True)))


def _best(scores: Array, left_out: Array, count: int) -> Array:
    """Flat marks on each row's `count` best scores, or a few more, apart from some flat places.

    The cut is found among the maxima of groups, which are far fewer than the scores.
    """
    scores.put(left_out, -np.inf)
    depth = max(1, scores.shape[1] // (6 * count))
    groups = scores[:, : scores.shape[1] // depth * depth].reshape(len(scores), depth, -1)
    cut = np.partition(groups.max(axis=1), -count)[:, -count, None]
    return np.asarray(scores >= cut).ravel()
