"""A multinomial logit link (equation 2) of its own for each column.

logit_k = intercept_jk + step_j * k * (score_ij + offset_i)      an ordered or binary column
logit_k = intercept_jk + step_j * score_ijk                      an unordered one
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from catmc.data.cells import Cells
from catmc.kernels.compressed import pointers_of
from catmc.kernels.jit import Array
from catmc.kernels.pattern import Pattern
from catmc.kernels.pool import Pool, even_edges
from catmc.model.convex import logits
from catmc.model.convex.response import Box, Loss, Response
from catmc.model.storage import stored

# Intercepts stay within this of their column's largest, so that their exponentials are normal.
DEPTH = 300.0


@stored("column-links")
@dataclass(frozen=True, eq=False)
class ColumnLinks(Response):
    """Each array has a last line for a column never seen."""

    intercepts: Array  # (columns + 1, width), -inf past a column's levels
    steps: Array  # (columns + 1,)
    widths: Array  # (columns + 1,) int32: the number of slots
    gains: tuple[float, float] = (1.0, 1.0)  # on scores and on offsets, when predicting

    @cached_property
    def starts(self) -> Array:
        """(columns + 2,) each column's first slot."""
        return pointers_of(self.widths)

    def slots(self, columns: Array) -> tuple[Array, Array]:
        firsts, widths = self.starts[:-1][columns], self.widths[columns]
        owners = np.repeat(np.arange(len(columns)), widths)
        return owners, (firsts - pointers_of(widths)[:-1])[owners] + np.arange(len(owners))

    def loss(self, cells: Cells, offsets: Array, box: Box) -> "ColumnLoss":
        return ColumnLoss(cells, self, offsets)

    def probabilities(self, scores: Array, columns: Array, offsets: Array) -> Array:
        moves = self.moves(self.gains[0] * scores, columns, self.gains[1] * offsets)
        return softmax(self.intercepts[columns] + moves)

    def moves(self, scores: Array, columns: Array, offsets: Array) -> Array:
        """(cells, width) logits less their intercepts."""
        widths, order = self.widths[columns], np.arange(self.intercepts.shape[1])
        moves = np.outer(scores[pointers_of(widths)[:-1]] + offsets, order)
        if len(scores) > len(columns):
            own = (order < widths[:, None]) & (widths > 1)[:, None]
            moves[own] = scores[np.repeat(widths > 1, widths)]
        return np.asarray(moves * self.steps[columns, None])


def softmax(values: Array) -> Array:
    weights = np.exp(values - values.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class Moments(NamedTuple):
    value: float
    slopes: Array  # (slots,)
    curvatures: Array  # (slots,), zero for unordered columns
    expected: Array  # (columns, width): the sum of p_k over each column's cells
    variances: Array  # (columns, width): the sum of p_k (1 - p_k)


class ColumnLoss(Loss):
    def __init__(self, cells: Cells, links: ColumnLinks, offsets: Array) -> None:
        self.rows, self.columns, categories = cells.triples()
        self.categories = categories.astype(np.int32)
        self.levels = cells.layout.column_levels.astype(np.int32)
        self.places = pointers_of(links.widths[self.columns])  # each cell's first score
        owners, slots = links.slots(self.columns)
        shape = cells.shape[0], int(links.starts[-2])
        self.pattern = Pattern(self.rows[owners], slots.astype(np.int32), shape)
        # Each block sums a table of its own, so blocks are few.
        self._edges = even_edges(len(cells), max(1 << 15, -(-len(cells) // 16)))
        self.use(links, offsets)

    def use(self, links: ColumnLinks, offsets: Array) -> None:
        """Change the link parameters and the row offsets."""
        intercepts = links.intercepts - links.intercepts.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(intercepts, -DEPTH))
        self._link = weights, np.log(weights), links.steps, self.levels, offsets

    def value(self, scores: Array, pool: Pool) -> float:
        return self.moments(scores, pool).value

    def slopes(self, scores: Array, pool: Pool) -> Array:
        return self.moments(scores, pool).slopes

    def moments(self, scores: Array, pool: Pool) -> Moments:
        slopes, curvatures = np.empty(len(scores)), np.zeros(len(scores))
        width = self._link[0].shape[1]

        def block(a: int, b: int) -> tuple[float, Array]:
            sums = np.zeros((len(self.levels), width, 2))
            outputs = slopes, curvatures, sums, np.empty(width)
            return logits.moments(*self._cells(a, b), *self._link, scores, *outputs), sums

        parts = pool.blocks(block, self._edges)
        sums = sum((part[1] for part in parts), np.zeros((len(self.levels), width, 2)))
        value = float(sum(part[0] for part in parts))
        return Moments(value, slopes, curvatures, sums[..., 0], sums[..., 1])

    def prox(self, target: Array, weight: float, box: Box, near: Array, pool: Pool) -> Array:
        out = near.copy()

        def block(a: int, b: int) -> None:
            scratch = np.empty((2, self._link[0].shape[1]))
            logits.prox(*self._cells(a, b), *self._link, target, weight, *box, out, *scratch)

        pool.blocks(block, self._edges)
        return out

    def _cells(self, a: int, b: int) -> tuple[Array, Array, Array, Array]:
        return self.rows[a:b], self.columns[a:b], self.categories[a:b], self.places[a : b + 1]
