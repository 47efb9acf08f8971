"""The least value of a function of one or two scores, however steep the link behind it."""

from collections.abc import Callable

import numpy as np

from catmc.links import Link, ProbabilityTable
from catmc.runtime.jit import Array

_CANDIDATES = 24
_MOST_POINTS = 1 << 14


def link_grid(link: Link, low: float, high: float, points: int, step: float) -> Array:
    """An even grid, halved until the Hellinger distance between neighbours is below `step`."""
    grid = np.linspace(low, high, points)
    if isinstance(link, ProbabilityTable):
        grid = np.union1d(grid, np.clip(link.points, low, high))
    for _ in range(40):
        moves = np.linalg.norm(np.diff(np.sqrt(link.probabilities(grid)), axis=0), axis=1)
        wide = np.flatnonzero(moves > step)
        if not len(wide) or len(grid) > _MOST_POINTS:
            break
        grid = np.union1d(grid, (grid[wide] + grid[wide + 1]) / 2)
    return grid


def least(function: Callable[..., Array], grid: Array, values: Array) -> float:
    """The minimum of `function` over a line or a square, from its `values` on a grid.

    The lowest local minima of the grid are each followed by a window that shrinks around its
    best point. That needs no derivative, so it also finds kinks and ends.
    """
    axes = values.ndim
    padded = np.pad(values, 1, constant_values=np.inf)
    local = np.ones(values.shape, bool)
    for shift in np.ndindex(*(3,) * axes):
        local &= values <= padded[tuple(slice(first, first + len(grid)) for first in shift)]
    places = np.argwhere(local)[np.argsort(values[local], kind="stable")[:_CANDIDATES]]
    gaps = np.pad(np.diff(grid), 1)
    centres, reach = grid[places], np.maximum(gaps[places], gaps[places + 1])
    ticks = 17 if axes == 1 else 5
    offsets = np.array(list(np.ndindex(*(ticks,) * axes))) * 2 / (ticks - 1) - 1
    best = float(values.min())
    for _ in range(14 if axes == 1 else 30):
        window = np.clip(centres[:, None] + reach[:, None] * offsets, grid[0], grid[-1])
        found = function(*np.moveaxis(window, -1, 0))
        best = min(best, float(found.min()))
        centres = window[np.arange(len(window)), found.argmin(axis=1)]
        reach = reach * 2 / (ticks - 1)
    return best
