"""`ColumnLoss` for ordered cells, whose category k has the weight `weights[k] * exp(k * tilt)`.

The certificate needs float64, so these are plain loops over a batch of cells, simple enough for
LLVM to vectorise. `work` is flat: the fields below, then each level's weights counted from the
bottom, from the top, and as used, each `BATCH` long.
"""

import math
from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array, helper, kernel
from catmc.runtime.roots import MOST_STEPS, newton_step, settled

BATCH = 32
_FIELDS = range(0, 17 * BATCH, BATCH)
SCORE, OFFSET, STEP, TRUTH, TOP, TILT, RATIO, POWER, TOTAL, MEAN, VARIANCE = _FIELDS[:11]
START, TARGET, LOW, HIGH, OPEN, LEVELS = _FIELDS[11:]
RISING, FALLING, TERM, LEVEL = range(0, 4 * BATCH, BATCH)
_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


class Links(NamedTuple):
    """Every column's link and every row's offset, laid out for the kernels."""

    weights: Array  # (columns, width) the exponentials of `intercepts`
    intercepts: Array
    steps: Array
    levels: Array
    offsets: Array


class CellList(NamedTuple):
    """Cells of one kind."""

    rows: Array
    columns: Array
    categories: Array
    places: Array  # of each cell's first score


def scratch(width: int) -> Array:
    return np.zeros(LEVELS + LEVEL * width)


@helper
def _exp(x: float) -> float:
    """For x <= 0, to the last digit or so. The library's own does not vectorise."""
    whole = np.floor(max(x, -700.0) / math.log(2) + 0.5)
    rest, series = max(x, -700.0) - whole * math.log(2), 0.0
    for coefficient in _SERIES:
        series = series * rest + coefficient
    return float(series * np.int64((np.int64(whole) + 1023) << 52).view(np.float64))


@helper
def _load(cells: CellList, first: int, links: Links, x: Array, work: Array) -> int:
    """Load a batch, repeating the last cell to fill it, and return its most levels."""
    most = 0
    for n in range(BATCH):
        most = max(most, links.levels[np.uint32(cells.columns[_cell(cells, first + n)])])
    for n in range(BATCH):
        cell = _cell(cells, first + n)
        column = np.uint32(cells.columns[cell])
        top = links.levels[column] - 1
        work[SCORE + n] = x[np.uint64(cells.places[cell])]
        work[OFFSET + n] = links.offsets[np.uint32(cells.rows[cell])]
        work[STEP + n], work[TOP + n] = links.steps[column], top
        work[TRUTH + n] = cells.categories[cell]
        for k in range(most):
            place = LEVELS + k * LEVEL + n
            rising = links.weights[column, np.uint64(k)] if k <= top else 0.0
            falling = links.weights[column, np.uint64(top - k)] if k <= top else 0.0
            work[np.uint64(place + RISING)], work[np.uint64(place + FALLING)] = rising, falling
    return most


@helper
def _cell(cells: CellList, position: int) -> np.uint64:
    """Unsigned indices spare Numba's test for negative ones."""
    return np.uint64(min(position, len(cells.rows) - 1))


@helper
def _weigh(work: Array, levels: int) -> None:
    """The sum of the terms, and the mean and variance of k.

    It takes one exponential: powers fall from 1 at whichever end is favoured.
    """
    for n in range(BATCH):
        work[TILT + n] = work[STEP + n] * (work[SCORE + n] + work[OFFSET + n])
        work[RATIO + n], work[POWER + n] = _exp(-abs(work[TILT + n])), 1.0
        work[TOTAL + n] = work[MEAN + n] = work[VARIANCE + n] = 0.0
    for k in range(levels):
        level = work[LEVELS + k * LEVEL :]
        for n in range(BATCH):
            rising, falling = level[RISING + n], level[FALLING + n]
            level[TERM + n] = term = (falling if work[TILT + n] > 0 else rising) * work[POWER + n]
            work[POWER + n] *= work[RATIO + n]
            work[TOTAL + n] += term
            work[MEAN + n] += term * k
            work[VARIANCE + n] += term * (k * k)
    for n in range(BATCH):
        mean, top = work[MEAN + n] / work[TOTAL + n], work[TOP + n]
        work[VARIANCE + n] = max(work[VARIANCE + n] / work[TOTAL + n] - mean * mean, 0.0)
        work[MEAN + n] = top - mean if work[TILT + n] > 0 else mean


@kernel
def moments(
    cells: CellList,
    links: Links,
    x: Array,
    slopes: Array,
    curvatures: Array,
    sums: Array,
    valued: bool,
    work: Array,
) -> float:
    """The loss, if `valued`. Unless `sums` is empty, it gains each column's p and p (1 - p)."""
    value = 0.0
    for first in range(0, len(cells.rows), BATCH):
        _weigh(work, _load(cells, first, links, x, work))
        for n in range(min(BATCH, len(cells.rows) - first)):
            cell, step, tilt = _cell(cells, first + n), work[STEP + n], work[TILT + n]
            place, column = np.uint64(cells.places[cell]), np.uint32(cells.columns[cell])
            slopes[place] = step * (work[MEAN + n] - work[TRUTH + n])
            curvatures[place] = step * step * work[VARIANCE + n]
            if valued:
                value += math.log(work[TOTAL + n]) + max(tilt, 0.0) * work[TOP + n]
                value -= links.intercepts[column, cells.categories[cell]] + tilt * work[TRUTH + n]
            share, levels = 1 / work[TOTAL + n], links.levels[column] if len(sums) else 0
            for k in range(levels):
                probability = work[np.uint64(LEVELS + k * LEVEL + TERM + n)] * share
                category = np.uint64(levels - 1 - k if tilt > 0 else k)
                sums[column, category, 0] += probability
                sums[column, category, 1] += probability * (1 - probability)
    return value


@kernel
def prox(
    cells: CellList,
    links: Links,
    target: Array,
    weight: float,
    lower: float,
    upper: float,
    x: Array,
    work: Array,
) -> None:
    """A cell that has settled stays put, so its result does not depend on its batch."""
    for first in range(0, len(cells.rows), BATCH):
        levels = _load(cells, first, links, x, work)
        for n in range(BATCH):
            work[TARGET + n] = target[np.uint64(cells.places[_cell(cells, first + n)])]
            work[START + n], work[OPEN + n] = work[SCORE + n], 1.0
            work[LOW + n], work[HIGH + n] = -np.inf, np.inf
        for count in range(MOST_STEPS):
            _weigh(work, levels)
            if not _improve(work, weight, count):
                break
        for n in range(BATCH):
            place = np.uint64(cells.places[_cell(cells, first + n)])
            x[place] = min(max(work[SCORE + n], lower), upper)


@helper
def _improve(work: Array, weight: float, count: int) -> float:
    """One Newton step for each open cell. Returns how many stay open."""
    left = 0.0
    for n in range(BATCH):
        here, step, moving = work[SCORE + n], work[STEP + n], work[OPEN + n]
        value = step * (work[MEAN + n] - work[TRUTH + n]) + weight * (here - work[TARGET + n])
        slope = step * step * work[VARIANCE + n] + weight
        guess, work[LOW + n], work[HIGH + n] = newton_step(
            here, value, slope, weight, work[LOW + n], work[HIGH + n], count
        )
        work[SCORE + n] = guess if moving else here
        work[OPEN + n] = 0.0 if settled(work[START + n], here, guess) else moving
        left += work[OPEN + n]
    return left
