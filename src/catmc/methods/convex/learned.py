"""A multinomial logit link (equation 2) of its own for each column.

logit_k = intercept_jk + step_j * k * (score_ij + offset_i)      an ordered or binary column
logit_k = intercept_jk + step_j * score_ijk                      an unordered one
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.methods.convex import ordered, unordered
from catmc.methods.convex.ordered import CellList, Links
from catmc.methods.convex.response import Box, Loss, Response
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.pattern import Pattern
from catmc.runtime.pool import Pool, even_edges
from catmc.runtime.record import Fields, Record

# Intercepts stay within this of their column's largest, so that their exponentials are normal.
DEPTH = 300.0


@dataclass(frozen=True, eq=False)
class LearnedLinks(Response):
    """Each array has a last row for a column never seen."""

    intercepts: Array  # (columns + 1, width), -inf past a column's levels
    steps: Array  # (columns + 1,)
    widths: Array  # (columns + 1,) int32: the number of slots
    gains: tuple[float, float] = (1.0, 1.0)  # on scores and on offsets, when predicting

    @cached_property
    def starts(self) -> Array:
        """(columns + 2,) each column's first slot."""
        return pointers_of(self.widths)

    def record(self) -> Fields:
        return {name: getattr(self, name) for name in ("intercepts", "steps", "widths", "gains")}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> "LearnedLinks":
        levels = np.append(layout.column_levels, layout.levels[0])
        widths = record.array("widths", np.int32, len(levels))
        record.require(((widths == 1) | (widths == levels)).all(), "widths")
        on_scores, on_offsets = map(float, record["gains"])
        intercepts = record.array("intercepts", float, len(levels), layout.width)
        steps = record.array("steps", float, len(levels))
        return cls(intercepts, steps, widths, (on_scores, on_offsets))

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
    value: float  # complete only if it was asked for
    slopes: Array  # (slots,)
    curvatures: Array  # (slots,), zero for unordered columns
    sums: Array  # (columns, width, 2) p_k and p_k (1 - p_k) over each column's cells, or empty


class ColumnLoss(Loss):
    def __init__(self, cells: Cells, links: LearnedLinks, offsets: Array) -> None:
        rows, columns, categories = cells.triples()
        self.levels = cells.layout.column_levels.astype(np.int32)
        widths = links.widths[columns]
        every = CellList(rows, columns, categories.astype(np.int32), pointers_of(widths)[:-1])
        owners, slots = links.slots(columns)
        shape = cells.shape[0], int(links.starts[-2])
        self.pattern = Pattern(rows[owners], slots.astype(np.int32), shape)
        self.ordered, rest = (
            CellList(*(a[own] for a in every)) for own in (widths < 2, widths > 1)
        )
        self._blocks = [(True, part) for part in _cut(self.ordered)]
        self._blocks += [(False, part) for part in _cut(rest)]
        self.use(links, offsets)

    def use(self, links: LearnedLinks, offsets: Array) -> None:
        """Change the link parameters and the row offsets."""
        intercepts = links.intercepts - links.intercepts.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(intercepts, -DEPTH))
        self._links = Links(weights, np.log(weights), links.steps, self.levels, offsets)

    def value(self, scores: Array, pool: Pool) -> float:
        return self.moments(scores, pool, valued=True).value

    def slopes(self, scores: Array, pool: Pool) -> Array:
        return self.moments(scores, pool).slopes

    def moments(
        self, scores: Array, pool: Pool, *, valued: bool = False, summed: bool = False
    ) -> Moments:
        slopes, curvatures = np.empty(len(scores)), np.zeros(len(scores))
        links, shape = self._links, (len(self.levels) * summed, self._links.weights.shape[1], 2)

        def block(task: tuple[bool, CellList]) -> tuple[float, Array]:
            (in_order, cells), sums, work = task, np.zeros(shape), ordered.scratch(shape[1])
            if not in_order:
                return unordered.moments(cells, links, scores, slopes, sums, work), sums
            value = ordered.moments(cells, links, scores, slopes, curvatures, sums, valued, work)
            return value, sums

        parts = pool.map(block, self._blocks)
        sums = sum((part[1] for part in parts), np.zeros(shape))
        return Moments(float(sum(part[0] for part in parts)), slopes, curvatures, sums)

    def prox(self, target: Array, weight: float, box: Box, near: Array, pool: Pool) -> Array:
        out = near.copy()

        def block(task: tuple[bool, CellList]) -> None:
            in_order, cells = task
            solve = ordered.prox if in_order else unordered.prox
            work = ordered.scratch(self._links.weights.shape[1])
            solve(cells, self._links, target, weight, *box, out, work)

        pool.map(block, self._blocks)
        return out


def _cut(cells: CellList) -> list[CellList]:
    """Each block sums a table of its own, so blocks are few."""
    count = len(cells.rows)
    edges = even_edges(count, max(1 << 15, -(-count // 16)))
    return [CellList(*(array[a:b] for array in cells)) for a, b in pairwise(edges)]
