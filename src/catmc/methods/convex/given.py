"""One given link for every cell, as in the paper; and the squared loss that it is compared with."""

import math
from dataclasses import dataclass

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.errors import InputError
from catmc.links import Link
from catmc.links.base import DirectLink
from catmc.links.stored import link_from_record, link_record
from catmc.methods.convex.response import Box, Loss, Response
from catmc.methods.scores import of_truth
from catmc.runtime.jit import Array, kernel
from catmc.runtime.pattern import Pattern
from catmc.runtime.pool import Pool, even_edges
from catmc.runtime.record import Fields, Record
from catmc.runtime.roots import MOST_STEPS, newton_step, settled

_NODES = 2049
_BLOCK = 1 << 15


@dataclass(frozen=True, eq=False)
class GivenLink(Response):
    """With `numbers`, the loss is the squared distance to a category's number, halved."""

    link: Link
    columns: int
    numbers: Array | None = None

    def record(self) -> Fields:
        return {"link": link_record(self.link)}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> "GivenLink":
        link = link_from_record(record["link"])
        record.require((layout.levels == link.levels).all(), "link")
        return cls(link, len(layout.column_scale))

    def slots(self, columns: Array) -> tuple[Array, Array]:
        return np.arange(len(columns)), np.where(columns < 0, self.columns, columns)

    def loss(self, cells: Cells, offsets: Array, box: Box) -> Loss:
        rows, columns, categories = cells.triples()
        pattern = Pattern(rows, columns, cells.shape)
        if self.numbers is None:
            return LinkLoss(pattern, self.link, categories.astype(np.int32), box)
        return SquaredLoss(pattern, self.numbers[categories])

    def probabilities(self, scores: Array, columns: Array, offsets: Array) -> Array:
        return np.ascontiguousarray(self.link.probabilities(scores))


@dataclass(eq=False)
class SquaredLoss(Loss):
    pattern: Pattern
    numbers: Array

    def value(self, scores: Array, pool: Pool) -> float:
        return float(np.square(scores - self.numbers).sum() / 2)

    def slopes(self, scores: Array, pool: Pool) -> Array:
        return np.asarray(scores - self.numbers)

    def prox(self, target: Array, weight: float, box: Box, near: Array, pool: Pool) -> Array:
        return np.asarray(((self.numbers + weight * target) / (1 + weight)).clip(*box))


class LinkLoss(Loss):
    """-log f_k(x), for any link.

    `prox` reads slopes from a table, so one kernel serves every link. The table only rises: what
    it leaves out (rounding, and any concave part of the loss) is a constant tilt per cell, set by
    `recentre`. Fixed points are therefore those of the true loss.
    """

    def __init__(self, pattern: Pattern, link: Link, categories: Array, box: Box) -> None:
        self.pattern, self.link, self.categories, self.box = pattern, link, categories, box
        self.convex = link.log_concave
        self.curvature, self._peaks = _curvature_and_modes(link, box)
        self._grid, self._table, self._falls, self._tilts = np.zeros((4, 0))

    def value(self, scores: Array, pool: Pool) -> float:
        return -sum(
            float(of_truth(self.link.log_probabilities(scores[a:b]), self.categories[a:b]).sum())
            for a, b in self._spans()
        )

    def slopes(self, scores: Array, pool: Pool) -> Array:
        slopes = np.empty(len(scores))
        for a, b in self._spans():
            slopes[a:b] = of_truth(self._all_slopes(scores[a:b]), self.categories[a:b])
        return slopes

    def prox(self, target: Array, weight: float, box: Box, near: Array, pool: Pool) -> Array:
        out, first, step = near.copy(), self._grid[0], self._grid[1] - self._grid[0]
        right_sides = weight * target - self._tilts
        pool.blocks(
            lambda a, b: _prox(
                self._table, first, step, self.categories[a:b], right_sides[a:b], weight, out[a:b]
            ),
            even_edges(len(out), _BLOCK),
        )
        return out.clip(*box, out=out)

    def recentre(self, scores: Array, slopes: Array) -> None:
        low, high = scores.min(), scores.max()
        if not len(self._grid) or low < self._grid[0] or high > self._grid[-1]:
            margin = max(high - low, 4 / math.sqrt(self.curvature))
            self._tabulate(max(low - margin, self.box[0]), min(high + margin, self.box[1]))
        places = (scores - self._grid[0]) / (self._grid[1] - self._grid[0])
        nodes = np.minimum(places.astype(np.intp), _NODES - 2)
        places -= nodes
        nodes += self.categories * _NODES

        def read(table: Array) -> Array:
            return np.asarray((1 - places) * table.take(nodes) + places * table.take(nodes + 1))

        # At a corner the exact slope jumps with every move, so there the table's is kept.
        self._tilts = slopes - read(self._table) if self.convex else -read(self._falls)

    def _spans(self) -> list[tuple[int, int]]:
        step = max(1, 4 * _BLOCK // self.link.levels)
        return [(first, first + step) for first in range(0, len(self.categories), step)]

    def _tabulate(self, low: float, high: float) -> None:
        grid = np.linspace(low, high, _NODES)
        slopes = np.ascontiguousarray(self._all_slopes(grid).T)
        if self.convex and isinstance(self.link, DirectLink):
            self._check_convex(grid, slopes)
        falls = np.zeros(slopes.shape)
        np.cumsum(np.maximum(-np.diff(slopes, axis=1), 0), axis=1, out=falls[:, 1:])
        self._grid, self._table, self._falls = grid, slopes + falls, falls

    def _check_convex(self, grid: Array, slopes: Array) -> None:
        # A user's function loses its digits where it is tiny, so only the rest is judged.
        judged = np.where(self.link.probabilities(grid).T > 1e-6, slopes, np.nan)
        falls = np.nan_to_num(np.fmax.accumulate(judged, axis=1) - judged)
        if falls.max() > 1e-4 * np.nanmax(abs(judged)):
            category, node = np.unravel_index(falls.argmax(), falls.shape)
            raise InputError(
                f"The link is declared log-concave, but log f of category {category} is not "
                f"concave near score {grid[node]:g}. Set log_concave=False, or narrow the bound."
            )

    def _all_slopes(self, scores: Array) -> Array:
        """(scores, K) slopes. Where a category is impossible, they lead steeply to its peak."""
        slopes = -self.link.log_derivatives(scores)
        if isinstance(self.link, DirectLink):
            steep = 1000 * math.sqrt(self.curvature)
            walls = np.where(scores[:, None] > self._peaks, steep, -steep)
            slopes = slopes if self.convex else slopes.clip(-steep, steep)
            slopes = np.where(self.link.probabilities(scores) == 0, walls, slopes)
        return np.asarray(slopes)


def _curvature_and_modes(link: Link, box: Box) -> tuple[float, Array]:
    """The link's Fisher information where it changes, and each category's likeliest score."""
    low, high = box
    grid = np.linspace(max(low, min(high, 0) - 20), min(high, max(low, 0) + 20), 401)
    probabilities = link.probabilities(grid)
    slopes = np.where(probabilities > 1e-9, link.log_derivatives(grid), 0)
    information = np.sort((probabilities * slopes**2).sum(axis=1))
    lengths = np.sqrt(information).cumsum()
    typical = float(information[np.searchsorted(lengths, lengths[-1] / 2)])
    return max(typical, 1e-12), grid[probabilities.argmax(axis=0)]


@kernel
def _prox(
    table: Array,
    first: float,
    step: float,
    categories: Array,
    right_sides: Array,
    weight: float,
    x: Array,
) -> None:
    """Solve table(x) + weight x = b for each cell, in place. The table is flat past its ends."""
    last, density = table.shape[1] - 1, 1 / step
    for cell in range(len(x)):
        start = guess = x[cell]
        low, high = -np.inf, np.inf
        for count in range(MOST_STEPS):
            here = guess
            place = (here - first) * density
            inside = min(max(place, 0.0), last)
            node = min(int(inside), last - 1)
            below = table[categories[cell], node]
            rise = table[categories[cell], node + 1] - below
            value = below + (inside - node) * rise + weight * here - right_sides[cell]
            slope = weight + (rise * density if inside == place else 0.0)
            guess, low, high = newton_step(here, value, slope, weight, low, high, count)
            if settled(start, here, guess):
                break
        x[cell] = guess
