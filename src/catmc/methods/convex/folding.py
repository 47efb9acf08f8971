"""New rows, with the columns fixed.

At the optimum, with X = U V^T balanced, each row u of U minimises its own loss plus
penalty * |u|^2 / 2, where the penalty is the multiplier of the nuclear-norm constraint. A new row
solves that same problem, here by preconditioned conjugate gradients, for all rows side by side.
"""

from collections.abc import Callable

import numpy as np

from catmc.runtime.jit import Array
from catmc.runtime.pattern import Pattern, sample
from catmc.runtime.pool import Pool

_MOST_ITERATIONS = 200
_LINE_STEPS = 16


def fold_rows(
    pattern: Pattern,
    slopes_at: Callable[[Array], Array],
    right: Array,
    penalties: Array,
    curvature: float,
    pool: Pool,
) -> Array:
    """(rows, factors) minimisers of loss(right @ u) + penalties @ u^2 / 2, one for each row.

    `slopes_at` is the loss's gradient, and `curvature` its typical second derivative.
    """
    count = pattern.shape[0]
    diagonal = penalties + pattern.matrix(np.full(len(pattern), curvature)) @ right**2
    left, direction, previous = np.zeros((3, count, right.shape[1]))
    scores, energy = np.zeros(len(pattern)), np.ones(count)
    slopes, moving, stuck = slopes_at(scores), np.ones(count, bool), np.zeros(count, int)
    for _ in range(_MOST_ITERATIONS):
        gradient = pattern.matrix(slopes) @ right + penalties * left
        scaled = gradient / diagonal
        memory = np.maximum(_dots(scaled, gradient - previous) / energy, 0)  # Polak-Ribiere
        previous, energy = gradient, _dots(scaled, gradient) + 1e-300
        moving &= (energy > 1e-7) & (stuck < 3)
        if not moving.any():
            break
        direction = memory[:, None] * direction - scaled
        downhill = _dots(direction, gradient) < -0.1 * energy
        direction = np.where(downhill[:, None], direction, -scaled)
        direction[~moving] = 0
        along = sample(pattern.rows, pattern.columns, direction, right, pool)
        lengths, slopes, found = _search(
            pattern.rows,
            lambda moves, scores=scores: slopes_at(scores + moves),  # type: ignore[misc]
            along,
            _dots(direction, gradient),
            _dots(direction, penalties * left),
            _dots(direction, penalties * direction),
        )
        left += lengths[:, None] * direction
        stuck += ~found  # at a corner of the loss, the gradient never gets small
        scores = scores + lengths[pattern.rows] * along
    return np.asarray(left)


def _search(
    rows: Array,
    slopes_after: Callable[[Array], Array],
    along: Array,
    start: Array,
    linear: Array,
    quadratic: Array,
) -> tuple[Array, Array, Array]:
    """Each row's step length, the slopes there, and whether it met the aim.

    The aim is a small derivative along the row's line, where at length 0 it is `start`.
    """
    low, at_low = np.zeros(len(start)), start
    high, at_high = np.full((2, len(start)), np.inf)
    guess = np.ones(len(start))
    for _ in range(_LINE_STEPS):
        lengths = guess
        slopes = slopes_after(lengths[rows] * along)
        value = np.bincount(rows, slopes * along, len(start)) + linear + lengths * quadratic
        done = abs(value) <= -0.2 * start
        if done.all():
            break
        short = value < 0
        with np.errstate(all="ignore"):
            onward = lengths * np.clip(np.nan_to_num(start / (start - value), nan=4), 1.2, 4)
            low, at_low = np.where(short, lengths, low), np.where(short, value, at_low)
            high, at_high = np.where(short, high, lengths), np.where(short, at_high, value)
            between = low + (high - low) * np.clip(at_low / (at_low - at_high), 0.1, 0.9)
        guess = np.where(done, lengths, np.where(np.isinf(high), onward, between))
    return lengths, slopes, done


def _dots(left: Array, right: Array) -> Array:
    return np.asarray((left * right).sum(axis=1))
