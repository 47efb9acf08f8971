"""The paper's model (equation 1) as a source of data, one block of rows at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.links import Link
from catmc.options import RandomState, seed_of
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array, kernel
from catmc.schema.observations import Observations
from catmc.theory.assumptions import Interval, check_cells, checked_shape, ends

Sampling = Literal["bernoulli", "heavy-tailed"]

# Standard deviations of the log activity of rows and of the log popularity of columns.
_SPREADS = {"bernoulli": (0.0, 0.0), "heavy-tailed": (1.1, 1.7)}
_CHUNK = 1 << 14


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """A matrix of scores and a rule for observing it. Cells are drawn only when asked for.

    Cell (i, j) is observed with probability min(1, row_weights[i] * column_weights[j]).

    Attributes
    ----------
    link : Link
    interval : pair of float
        In which the scores lie.
    row_factors, column_factors : ndarray
        The scores are their product.
    row_weights, column_weights : ndarray
    shape : pair of int
    n_blocks : int
    nuclear_norm : float

    Examples
    --------
    >>> from catmc import links, theory
    >>> truth = theory.simulate((30, 20), 2, links.CumulativeLogit([0.0]), 300)
    >>> truth.shape, truth.n_blocks
    ((30, 20), 1)
    """

    link: Link
    interval: tuple[float, float]
    row_factors: Array  # (rows, rank)
    column_factors: Array  # (columns, rank)
    row_weights: Array
    column_weights: Array
    edges: Array  # block b holds rows edges[b]:edges[b + 1]
    random_state: int

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return len(self.row_factors), len(self.column_factors)

    @property
    def n_blocks(self) -> int:
        """The number of blocks of rows."""
        return len(self.edges) - 1

    @property
    def nuclear_norm(self) -> float:
        """The nuclear norm of the true scores, found without forming them."""
        left, right = np.linalg.qr(self.row_factors).R, np.linalg.qr(self.column_factors).R
        return float(np.linalg.norm(left @ right.T, "nuc"))

    def latent(self) -> Array:
        """Return the whole matrix M.

        Returns
        -------
        (rows, columns) ndarray

        Examples
        --------
        >>> from catmc import links, theory
        >>> truth = theory.simulate((30, 20), 2, links.CumulativeLogit([0.0]), 300)
        >>> truth.latent().shape
        (30, 20)
        """
        return np.asarray(np.clip(self.row_factors @ self.column_factors.T, *self.interval))

    def scores(self, rows: Array, columns: Array) -> Array:
        """Return M at these cells.

        Parameters
        ----------
        rows, columns : ndarray of int
            One position of each for every cell.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from catmc import links, theory
        >>> truth = theory.simulate((30, 20), 2, links.CumulativeLogit([0.0]), 300)
        >>> truth.scores([0, 1], [5, 5]).shape
        (2,)
        """
        scores = np.einsum("ij,ij->i", self.row_factors[rows], self.column_factors[columns])
        return np.asarray(np.clip(scores, *self.interval))

    def block(self, number: int) -> tuple[Array, Array, Array]:
        """Return the observed cells of one block of rows, in row order.

        A block has its own random stream, so blocks can be made in any order, on any machine.

        Parameters
        ----------
        number : int
            From 0 to `n_blocks - 1`.

        Returns
        -------
        rows, columns, categories : ndarray
            Positions and category codes, from 0.

        Examples
        --------
        >>> from catmc import links, theory
        >>> truth = theory.simulate((30, 20), 2, links.CumulativeLogit([0.0]), 300)
        >>> rows, columns, categories = truth.block(0)
        >>> sorted(set(categories.tolist()))
        [0, 1]
        """
        rows, columns, categories = self._cells(number).triples()
        return rows + np.int32(self.edges[number]), columns, categories

    def blocks(self) -> Iterator[tuple[Array, Array, Array]]:
        """Return each `block` in turn.

        Returns
        -------
        iterator of (rows, columns, categories)

        Examples
        --------
        >>> from catmc import links, theory
        >>> truth = theory.simulate((30, 20), 2, links.CumulativeLogit([0.0]), 300)
        >>> len(list(truth.blocks()))
        1
        """
        return map(self.block, range(self.n_blocks))

    def observations(self) -> Observations:
        """Return all observed cells, with positions as ids and the labels 1 to K.

        Returns
        -------
        Observations

        Examples
        --------
        >>> from catmc import links, theory
        >>> truth = theory.simulate((30, 20), 2, links.CumulativeLogit([0.0]), 300)
        >>> truth.observations().shape
        (30, 20)
        """
        layout = Layout.uniform(self.shape[1], self.link.levels)
        capacity = _capacity(_expected(self.row_weights, self.column_weights).sum())
        columns, categories = np.empty(capacity, np.int32), np.empty(capacity, layout.code_type)
        pointers = np.zeros(self.shape[0] + 1, np.int64)
        for number, first in enumerate(self.edges[:-1]):
            part, start = self._cells(number).by_row, pointers[first]
            pointers[first : first + len(part.pointers)] = start + part.pointers
            place = slice(start, start + len(part.indices))
            columns[place], categories[place] = part.indices, part.values
        cells = Cells(
            Compressed(pointers, columns[: pointers[-1]], categories[: pointers[-1]]), layout
        )
        scale = Scale(tuple(range(1, self.link.levels + 1)), ordered=True, declared=True)
        row_ids, column_ids = map(Vocabulary.range, self.shape)
        return Observations(cells, row_ids, column_ids, (scale,))

    def _cells(self, number: int) -> Cells:
        if not 0 <= number < self.n_blocks:
            raise InputError(f"There is no block {number}; they run to {self.n_blocks - 1}.")
        rng = np.random.default_rng([self.random_state, 1, number])
        first = self.edges[number]
        weights = self.row_weights[first : self.edges[number + 1]]
        order = np.argsort(-self.column_weights, kind="stable").astype(np.int32)
        places = np.empty(_capacity(_expected(weights, self.column_weights).sum()), np.int32)
        counts = np.zeros(len(weights), np.int64)
        _observe(weights, self.column_weights[order], rng, places, counts)
        rows = np.repeat(np.arange(len(weights), dtype=np.int32), counts)
        columns = order[places[: len(rows)]]
        layout = Layout.uniform(self.shape[1], self.link.levels)
        categories = np.empty(len(rows), layout.code_type)
        for start in range(0, len(rows), _CHUNK):
            part = slice(start, start + _CHUNK)
            probabilities = self.link.probabilities(self.scores(rows[part] + first, columns[part]))
            below = np.cumsum(probabilities.T[:-1], axis=0)
            categories[part] = (below <= rng.random(len(probabilities))).sum(axis=0)
        return Cells.from_triples(rows, columns, categories, len(weights), layout)


def simulate(
    shape: tuple[int, int],
    rank: int,
    link: Link,
    cells: float,
    *,
    bound: Interval | None = None,
    sampling: Sampling = "bernoulli",
    random_state: RandomState = 0,
    block_cells: int = 1 << 20,
) -> Simulation:
    """Return a random low-rank matrix of scores, and a rule for observing its cells.

    A score is `bound` times the product of two random unit vectors, so its standard deviation is
    bound / sqrt(rank). The scores depend on the seed, shape, rank and bound alone.

    Parameters
    ----------
    shape : pair of int
    rank : int
    link : Link
    cells : float
        The expected number of observed cells.
    bound : float or pair, optional
        By default sqrt(rank), for scores of variance 1. An interval that is not centred on zero
        adds its middle to every score, and so one to the rank.
    sampling : {"bernoulli", "heavy-tailed"}
        One probability for all cells, as in the paper, or log-normal weights for rows and columns,
        as in ratings.
    random_state : int or NumPy generator
        The seed. None means 0.
    block_cells : int
        About how many cells a block holds.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> from catmc import links, theory
    >>> truth = theory.simulate((30, 20), 2, links.CumulativeLogit([0.0]), 300)
    >>> bool(abs(truth.latent()).max() <= 2**0.5)
    True
    """
    rows, columns = checked_shape(shape, rank)
    check_cells(shape, cells)
    if sampling not in _SPREADS:
        raise InputError(f"sampling is {sampling!r}; use 'bernoulli' or 'heavy-tailed'.")
    low, high = ends(math.sqrt(rank) if bound is None else bound)
    seed = seed_of(random_state)
    rng = np.random.default_rng([seed, 0])
    left, right = (rng.standard_normal((size, rank)) for size in (rows, columns))
    left *= (high - low) / 2 / np.linalg.norm(left, axis=1, keepdims=True)
    right /= np.linalg.norm(right, axis=1, keepdims=True)
    if low != -high:
        left = np.column_stack([left, np.full(rows, (low + high) / 2)])
        right = np.column_stack([right, np.ones(columns)])

    activity, popularity = map(rng.lognormal, (0, 0), _SPREADS[sampling], (rows, columns))
    if sampling == "bernoulli":
        activity *= cells / (rows * columns)
    else:
        activity *= _scale_for(cells, activity, popularity)
    work = np.cumsum(_expected(activity, popularity))
    cuts = np.searchsorted(work, np.arange(block_cells, work[-1], block_cells))
    edges = np.unique([0, *cuts, rows])
    return Simulation(link, (low, high), left, right, activity, popularity, edges, seed)


def _expected(row_weights: Array, column_weights: Array) -> Array:
    """Each row's expected number of cells, sum_j min(1, a_i b_j)."""
    rising = np.sort(column_weights)
    uncertain = np.searchsorted(rising, 1 / row_weights)
    totals = np.append(0.0, np.cumsum(rising))
    return np.asarray(row_weights * totals[uncertain] + len(rising) - uncertain)


def _scale_for(cells: float, activity: Array, popularity: Array) -> float:
    """The factor on the weights at which `cells` cells are expected."""
    from scipy.optimize import brentq

    rising = np.sort(activity)
    least, most = cells / activity.sum() / popularity.sum(), 1 / rising[0] / popularity.min()

    def excess(log_scale: float) -> float:
        return float(_expected(rising * math.exp(log_scale), popularity).sum() - cells)

    return math.exp(brentq(excess, math.log(least) - 1, math.log(most) + 1, xtol=1e-9))


def _capacity(expected: float) -> int:
    """A count that a sum of independent coins exceeds with probability below 1e-20."""
    return int(expected + 10 * math.sqrt(expected) + 100)


@kernel
def _observe(
    row_weights: Array, falling: Array, rng: np.random.Generator, places: Array, counts: Array
) -> None:
    """Toss every cell's coin in time proportional to the cells observed.

    Along falling weights the last probability bounds all later ones: skip a geometric number of
    columns at that rate, and accept the landing place with the ratio of the two.
    """
    total = 0
    for row in range(len(row_weights)):
        place, ceiling = 0, min(1.0, row_weights[row] * falling[0])
        while total < len(places):
            if ceiling < 1.0:
                skip = math.log(1.0 - rng.random()) / math.log1p(-ceiling)
                place += int(min(skip, len(falling)))
            if place >= len(falling):
                break
            probability = min(1.0, row_weights[row] * falling[place])
            if rng.random() * ceiling < probability:
                places[total] = place
                total += 1
                counts[row] += 1
            place, ceiling = place + 1, probability
