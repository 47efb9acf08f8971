"""One given link for every cell, as in the paper; and the squared loss that it is compared with."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from catmc.data.cells import Cells
from catmc.errors import InputError
from catmc.kernels.jit import Array, kernel
from catmc.kernels.pattern import Pattern
from catmc.kernels.pool import Pool, even_edges
from catmc.kernels.roots import MOST_STEPS, newton_step, settled
from catmc.links import CumulativeLogit, CumulativeProbit, Link, MultinomialLogit, ProbabilityTable
from catmc.links.base import DirectLink
from catmc.model.convex.response import Box, Loss, Response
from catmc.model.scores import of_truth
from catmc.model.storage import stored

stored("multinomial-logit")(MultinomialLogit)
stored("cumulative-logit")(CumulativeLogit)
stored("cumulative-probit")(CumulativeProbit)
stored("probability-table")(ProbabilityTable)

_NODES = 2049
_BLOCK = 1 << 15


@stored("given-link")
@dataclass(frozen=True, eq=False)
class GivenLink(Response):
    """With `numbers`, the loss is the squared distance to a category's number, halved."""

    link: Link
    columns: int
    numbers: Array | None = None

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
        self._grid = self._table = self._tilts = np.zeros(0)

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
        pulls = weight * target - self._tilts
        pool.blocks(
            lambda a, b: _prox(
                self._table, first, step, self.categories[a:b], pulls[a:b], weight, out[a:b]
            ),
            even_edges(len(out), _BLOCK),
        )
        return out.clip(*box, out=out)

    def recentre(self, scores: Array, slopes: Array) -> None:
        low, high = scores.min(), scores.max()
        if not len(self._grid) or low < self._grid[0] or high > self._grid[-1]:
            margin = max(high - low, self._natural_scale)
            self._tabulate(max(low - margin, self.box[0]), min(high + margin, self.box[1]))
        places = (scores - self._grid[0]) / (self._grid[1] - self._grid[0])
        nodes = np.minimum(places.astype(np.intp), _NODES - 2)
        places -= nodes
        nodes += self.categories * _NODES
        below = self._table.take(nodes)
        self._tilts = slopes - below - places * (self._table.take(nodes + 1) - below)

    def _spans(self) -> list[tuple[int, int]]:
        step = max(1, 4 * _BLOCK // self.link.levels)
        return [(first, first + step) for first in range(0, len(self.categories), step)]

    @cached_property
    def _natural_scale(self) -> float:
        """A distance over which the link changes much."""
        middle = np.clip([0.0], *self.box)
        information = self.link.probabilities(middle) @ self._all_slopes(middle).T ** 2
        return float(4 / np.sqrt(information.item() + 1e-4))

    def _tabulate(self, low: float, high: float) -> None:
        grid = np.linspace(low, high, _NODES)
        slopes = self._all_slopes(grid).T
        falls = np.cumsum(np.maximum(-np.diff(slopes, axis=1), 0), axis=1)
        if self.convex and isinstance(self.link, DirectLink):
            self._check_convex(grid, slopes)
        table = slopes.copy()
        table[:, 1:] += falls
        self._grid, self._table = grid, table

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
            impossible = self.link.probabilities(scores) == 0
            if impossible.any():
                peaks, steep = self._peaks
                walls = np.where(scores[:, None] > peaks, steep, -steep)
                slopes = np.where(impossible, walls, slopes)
        return np.asarray(slopes)

    @cached_property
    def _peaks(self) -> tuple[Array, float]:
        """Each category's likeliest score, and a slope steeper than the table can show."""
        low, high = self.box
        grid = np.linspace(max(low, min(high, 0) - 50), min(high, max(low, 0) + 50), _NODES)
        return grid[self.link.probabilities(grid).argmax(axis=0)], 2 / (grid[1] - grid[0])


@kernel
def _prox(
    table: Array,
    first: float,
    step: float,
    categories: Array,
    pulls: Array,
    weight: float,
    x: Array,
) -> None:
    """Solve table(x) + weight x = pull for each cell, in place. The table is flat past its ends."""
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
            value = below + (inside - node) * rise + weight * here - pulls[cell]
            slope = weight + (rise * density if inside == place else 0.0)
            guess, low, high = newton_step(here, value, slope, weight, low, high, count)
            if settled(start, here, guess):
                break
        x[cell] = guess
