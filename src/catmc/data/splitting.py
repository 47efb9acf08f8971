"""Which observed cells are held out. Every such choice in catmc is made here.

A split is a boolean mark on each observed cell, in row order.

A cell hidden at random has its neighbours, copies and twins beside it, which a real hole may not.
So a table's cells are hidden in the shape of its own holes. Long data, and a table with no holes,
have no shape to follow, and their cells are hidden at random.
"""

from typing import NamedTuple, Self

import numpy as np

from catmc.data import repeats
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.data.gaps import LEAST_CELLS, Gaps
from catmc.data.ragged import entries
from catmc.runtime.compressed import pointers_of, transpose
from catmc.runtime.jit import Array

_MOST_VALIDATION_CELLS = 20_000  # more would settle no further choice
_ENOUGH_VALIDATION_CELLS = 6000  # a small table is tried on several folds to reach it
_MOST_VALIDATION_FOLDS = 5
_FOLD_BUDGET = 100_000  # cells times folds
_USUAL_SHARE, _MOST_SHARE = 0.2, 0.4  # of a column's cells that one split hides
_CANDIDATES = 6  # rows that are tried for each gap: more match it better, but are less typical
_ROUNDS = 12  # gaps are placed in batches, each of which sees the earlier ones
_SPARE_SHARE = 0.08  # of a column with no holes, which is validated for the sake of later rows


def validation_count(cells: int, weighing: bool = True) -> int:
    """Return how many cells a fit holds out: a tenth, or half that if it only calibrates."""
    return min(cells // 10, _MOST_VALIDATION_CELLS) // (1 if weighing else 2)


def random_places(cells: int, count: int, rng: np.random.Generator) -> Array:
    """Return the sorted places of `count` of the cells, chosen at random."""
    return np.sort(rng.choice(cells, count, replace=False, shuffle=False))


def random_cells(cells: int, count: int, rng: np.random.Generator) -> Array:
    """Mark `count` of the cells, at random."""
    return marks(cells, random_places(cells, count, rng))


def random_folds(cells: int, count: int, rng: np.random.Generator) -> Array:
    """Give each of the cells one of `count` folds of equal size, at random."""
    return rng.permutation(cells) % count


def marks(cells: int, places: Array) -> Array:
    """Return a boolean mark on each of the cells, true at these places."""
    marked = np.zeros(cells, bool)
    marked[places] = True
    return marked


def tie_leaders(cells: Cells, ties: Array | None, rng: np.random.Generator) -> Array | slice:
    """Return an index that gives a row's tied cells the mark of one of them, chosen at random.

    `ties` has a number for each column, shared by those that give each other away.
    """
    if ties is None or len(np.unique(ties)) == len(ties):
        return slice(None)
    rows, columns, _ = cells.triples()
    order = rng.permutation(len(cells))
    keys = (rows * np.int64(ties.max() + 1) + ties[columns])[order]
    _, firsts, units = np.unique(keys, return_index=True, return_inverse=True)
    leaders = np.empty_like(order)
    leaders[order] = order[firsts][units]
    return leaders


def validation(data: Dataset, rng: np.random.Generator, weighing: bool = True) -> Array:
    """Mark the cells on which a fit chooses its settings and calibrates its sets."""
    count = validation_count(len(data.cells), weighing)
    if count and (sampler := HoleSampler.of(data, rng)):
        return sampler.draw(count, spare=True)
    return random_cells(len(data.cells), count, rng)[tie_leaders(data.cells, data.ties, rng)]


class Folds(NamedTuple):
    """Validation sets, which may overlap a little."""

    data: Dataset  # without the repeats of any repeated rows
    held: list[Array]  # a mark on each of its cells, for each fold
    rows: Array | None = None  # its rows' places in the whole, if it lacks some


def validation_folds(data: Dataset, rng: np.random.Generator) -> Folds:
    """Return one validation set, or several if one would be too small."""
    cells = len(data.cells)
    size = validation_count(cells)

    def count(each: float, cells: int) -> int:
        most = min(_MOST_VALIDATION_FOLDS, max(_FOLD_BUDGET // cells, 1))
        return int(np.clip(np.ceil(_ENOUGH_VALIDATION_CELLS / each), 1, most))

    if (sampler := HoleSampler.of(data, rng)) is None:
        picks = rng.choice(cells, (count(size, cells), size), replace=False)
        leaders = tie_leaders(data.cells, data.ties, rng)
        held = [marks(cells, places) for places in picks]
        return Folds(data, [one[leaders] if one[leaders].any() else one for one in held])
    rows = None if sampler.twins is None else repeats.originals(sampler.twins)
    kept = data if rows is None else data.take_rows(rows)
    places = slice(None) if rows is None else data.cells.places_of(rows)[1]
    folds = range(count(sampler.expected(size), len(kept.cells)))
    return Folds(kept, [sampler.draw(size, spare=True)[places] for _ in folds], rows)


class HoleSampler:
    """Hides cells by moving a table's gaps to other rows.

    Each gap goes to a row that has its columns, and that is then left with about as many cells as
    the gap's own row has. Repeated rows lose the same cells. Later draws avoid earlier ones' cells.
    """

    def __init__(self, data: Dataset, codes: Array, holes: Array, rng: np.random.Generator) -> None:
        cells = data.cells
        self._rng, self._all = rng, codes >= 0
        self.twins = repeats.find(codes, holes, rng)  # a number for each row, shared by repeats
        self._seen = self._all
        if self.twins is not None:
            distinct, (rows, columns) = np.unique(self.twins, True)[1], np.nonzero(holes)
            cells, self._seen = cells.take_rows(distinct), self._all[distinct]
            holes = np.zeros(self._seen.shape, bool)
            holes[self.twins[rows], columns] = True
        self._by_column = transpose(cells.by_row, cells.shape[1])
        self._counts, self._holes = np.diff(self._by_column.pointers), holes.sum(axis=0)
        self._most = np.maximum((_MOST_SHARE * self._counts).astype(np.int64), self._counts > 1)
        self._gaps = Gaps.find(holes, self._seen, rng)
        self._leaders = tie_leaders(cells, data.ties, rng)
        self._used = np.zeros(holes.shape, bool)

    @classmethod
    def of(cls, data: Dataset, rng: np.random.Generator) -> Self | None:
        """Return a sampler, or None if no hole is in a column that has cells to spare."""
        if data.holes is None:
            return None
        codes = data.cells.codes()
        holes = data.holes & (codes < 0) & (np.count_nonzero(codes >= 0, axis=0) >= LEAST_CELLS)
        return cls(data, codes, holes, rng) if holes.any() else None

    def expected(self, count: int) -> float:
        """Return about how many distinct cells `draw(count)` hides."""
        return float(np.minimum(self._rate(count) * self._holes, self._most).sum()) + 1e-9

    def draw(self, count: int, spare: bool = False) -> Array:
        """Mark about `count` cells, or fewer if the columns with holes cannot give so many.

        With `spare`, columns with few holes get more than their share, and those with none get
        random cells, mostly in untouched rows.
        """
        hidden = self._hide(count, 0.4 * count / np.count_nonzero(self._all) if spare else 0)
        if spare and len(whole := np.flatnonzero(self._holes == 0)):
            share = min(_SPARE_SHARE, count / 2 / max(self._counts[whole].sum(), 1))
            chances = np.where(hidden.any(axis=1), share / 4, share)[:, None]
            hidden[:, whole] |= self._rng.random((len(hidden), len(whole)), np.float32) < chances
        if not isinstance(self._leaders, slice):
            together = hidden[self._seen][self._leaders]
            hidden[self._seen] = together if together.any() else hidden[self._seen]
        return np.asarray((hidden if self.twins is None else hidden[self.twins])[self._all])

    def _rate(self, count: int) -> float:
        """Return the cells to hide for each hole."""
        holes, counts = self._holes.astype(float), self._counts
        wanted = count * len(self._seen) / len(self._all)
        rate = wanted / holes.sum()
        for _ in range(3):  # nearly empty columns cannot give their share
            rate *= wanted / max(np.minimum(rate * holes, self._most).sum(), 1e-9)
        weights = np.minimum(holes, counts)
        limit = _USUAL_SHARE * (weights @ counts) / (weights @ holes)
        return float(min(rate, limit, 20 * wanted / holes.sum()))

    def _hide(self, count: int, least: float = 0) -> Array:
        """Return a (distinct rows, columns) mark, on the `least` share of each column if it can."""
        gaps, rng = self._gaps, self._rng
        rates = np.maximum(self._rate(count), least * self._counts / np.maximum(self._holes, 1))
        own = gaps.columns[entries(gaps.starts, gaps.holes)]
        uses = np.minimum.reduceat(rates[own], pointers_of(gaps.holes)[:-1])
        ends = np.cumsum(uses * self._holes.sum() / len(own))
        total = max(round(ends[-1]), 1)
        picks = np.searchsorted(ends[:-1], (np.arange(total) + rng.random()) * ends[-1] / total)
        picks = picks[np.argsort(rng.random(total) - gaps.sizes[picks])]
        left, remaining = self._seen.copy(), np.count_nonzero(self._seen, axis=1)
        for batch in np.array_split(picks, min(_ROUNDS, total)):
            rows, columns = self._place(batch, left, remaining)
            remaining -= np.bincount(rows[left[rows, columns]], minlength=len(left))
            left[rows, columns] = False
        hidden = self._seen & ~left
        for column in np.flatnonzero(hidden.sum(axis=0) > self._most):
            rows = rng.permutation(np.flatnonzero(hidden[:, column]))
            hidden[rows[self._most[column] :], column] = False
        self._used |= hidden
        return np.asarray(hidden)

    def _place(self, batch: Array, left: Array, remaining: Array) -> tuple[Array, Array]:
        """Return the rows and columns of these gaps, each in the best of a few rows."""
        gaps, rng, (pointers, owners, _) = self._gaps, self._rng, self._by_column
        sizes, holes = gaps.sizes[batch], gaps.holes[batch]
        firsts, shape = pointers_of(sizes)[:-1], (_CANDIDATES, len(batch))
        columns = gaps.columns[entries(gaps.starts[batch], sizes)]
        anchors = columns[firsts + (rng.random(shape) * holes).astype(np.int64)]
        offsets = (rng.random(shape) * self._counts[anchors]).astype(np.int64)
        candidates = owners[pointers[anchors] + offsets]
        cells = candidates.repeat(sizes, axis=1) * np.int64(left.shape[1]) + columns
        there = left.ravel()[cells]
        taken = np.add.reduceat(there, firsts, axis=1, dtype=np.int64)
        # Only the holes count for a row, or rows that answered the follow-ups would be favoured.
        real = np.arange(len(columns)) < np.repeat(firsts + holes, sizes)
        worth = (there & real) * np.where(self._used.ravel()[cells], 1.0, 1.5)
        context = gaps.context[batch]
        mismatch = np.abs(remaining[candidates] - taken - context) / (context + sizes)
        best = (np.add.reduceat(worth, firsts, axis=1) / holes - mismatch).argmax(axis=0)
        return candidates[best, np.arange(len(batch))].repeat(sizes), columns
