"""The best unobserved columns for each row, in blocks."""

from typing import NamedTuple

import numpy as np

from catmc.completers.rows import Rows
from catmc.kernels.jit import Array, kernel
from catmc.kernels.pool import Pool, even_edges

_BLOCK_CELLS = 1 << 19
_LAST = 1e6  # subtracted from the screening score of a column that ranks after all others


class Ranked(NamedTuple):
    rows: Array
    ranks: Array
    columns: Array
    expected: Array


def rank(rows: Rows, n: int, candidates: Array, trusted: Array, worth: Array, pool: Pool) -> Ranked:
    """Each row's `n` unobserved candidates of highest expected worth, `trusted` ones first.

    `worth` is (scales, width): the value of each category.
    """
    layout = rows.model.layout
    place = np.full(rows.cells.shape[1], -1, np.int32)
    place[candidates] = np.arange(len(candidates))
    pointers, indices, _ = rows.cells.by_row
    handicap = np.where(trusted, 0, _LAST).astype(np.float32)

    def block(start: int, stop: int) -> Ranked:
        here = np.arange(start, stop, dtype=np.int32)
        scores = rows.model.screen(here, candidates)
        # With few trusted columns the handicap would blur the scores of the rest, so keep all.
        length = 4 * n + 60
        if scores is None or trusted.sum() < length + np.diff(pointers[start : stop + 1]).max():
            scores, length = np.zeros((len(here), len(candidates))), len(candidates)
        short = np.full((len(here), length), -1, np.int32)
        scores = np.asarray(scores - handicap, np.float32)
        _shortlist(scores, pointers[start : stop + 1], indices, place, short)
        owner, slot = np.nonzero(short >= 0)
        columns = candidates[short[owner, slot]]
        chances = rows.model.probabilities(here[owner], columns, Pool())
        expected = np.zeros(short.shape)
        expected[owner, slot] = np.einsum("ck,ck->c", chances, worth[layout.scales_of(columns)])
        tier = np.where(short < 0, 2, ~trusted[short])
        best = np.lexsort((short, -expected, tier))[:, :n]
        owner, ranks = np.nonzero(np.take_along_axis(tier, best, 1) < 2)
        slot = best[owner, ranks]
        return Ranked(here[owner], ranks + 1, candidates[short[owner, slot]], expected[owner, slot])

    size = max(1, _BLOCK_CELLS // max(1, len(candidates)))
    parts = pool.blocks(block, even_edges(len(rows.ids), size)) if len(candidates) else []
    none = np.zeros(0, np.int32)
    empty = Ranked(none, none, none, np.zeros(0))
    return Ranked(*map(np.concatenate, zip(empty, *parts, strict=True)))


@kernel
def _shortlist(scores: Array, pointers: Array, indices: Array, place: Array, out: Array) -> None:
    """Each row's best unobserved candidates, in no order, kept in a min-heap."""
    length = out.shape[1]
    heap = np.empty(length, np.float32)
    for row in range(len(scores)):
        for cell in range(pointers[row], pointers[row + 1]):
            if place[indices[cell]] >= 0:
                scores[row, place[indices[cell]]] = -np.inf
        for node in range(length):
            heap[node] = -np.inf
        for candidate in range(scores.shape[1]):
            score = scores[row, candidate]
            if score <= heap[0]:
                continue
            node, child = 0, 1
            while child < length:
                if child + 1 < length and heap[child + 1] < heap[child]:
                    child += 1
                if heap[child] >= score:
                    break
                heap[node], out[row, node] = heap[child], out[row, child]
                node, child = child, 2 * child + 1
            heap[node], out[row, node] = score, candidate
