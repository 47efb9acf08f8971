"""Which observed cells are held out. Every such choice in catmc is made here.

A split is a boolean mark on each observed cell, in row order.
"""

import numpy as np

from catmc.data.dataset import Dataset
from catmc.runtime.jit import Array

_MOST_VALIDATION_CELLS = 20_000  # more would settle no further choice
_ENOUGH_VALIDATION_CELLS = 2000  # a small table is tried on several folds to reach it
_MOST_VALIDATION_FOLDS = 5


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


def validation(data: Dataset, rng: np.random.Generator, weighing: bool = True) -> Array:
    """Mark the cells on which a fit chooses its settings and calibrates its sets."""
    return random_cells(len(data.cells), validation_count(len(data.cells), weighing), rng)


def validation_folds(data: Dataset, rng: np.random.Generator) -> list[Array]:
    """Return the sorted places of disjoint validation sets: several, if the table is small."""
    size = validation_count(len(data.cells))
    count = min(-(-_ENOUGH_VALIDATION_CELLS // size), _MOST_VALIDATION_FOLDS)
    return list(np.sort(rng.choice(len(data.cells), (count, size), replace=False), axis=1))


def marks(cells: int, places: Array) -> Array:
    """Return a boolean mark on each of the cells, true at these places."""
    marked = np.zeros(cells, bool)
    marked[places] = True
    return marked
