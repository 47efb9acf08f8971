"""The compiled loops of `ColumnLoss`. `weights` are the exponentials of `intercepts`."""

import math

import numpy as np

from catmc.kernels.jit import Array, helper, kernel
from catmc.kernels.roots import MOST_STEPS, newton_step, settled


@helper
def _ordered(
    weights: Array, column: int, levels: int, tilt: float, chances: Array
) -> tuple[float, float, float]:
    """The mean and variance of k under weights[k] * exp(k * tilt), after the sum of the terms.

    It takes one exponential: powers fall from 1 at whichever end is favoured. `chances` gets
    the terms.
    """
    ratio, power = math.exp(-abs(tilt)), 1.0
    k, move = (levels - 1, -1) if tilt > 0 else (0, 1)
    total = first = second = 0.0
    for _ in range(levels):
        term = weights[column, k] * power
        chances[k] = term
        total += term
        first += term * k
        second += term * k * k
        power *= ratio
        k += move
    mean = first / total
    return total, mean, max(second / total - mean * mean, 0.0)


@helper
def _unordered(
    intercepts: Array, column: int, levels: int, step: float, x: Array, place: int, chances: Array
) -> float:
    """The log-partition; `chances` gets the probabilities."""
    top, total = -np.inf, 0.0
    for k in range(levels):
        chances[k] = intercepts[column, k] + step * x[place + k]
        top = max(top, chances[k])
    for k in range(levels):
        chances[k] = math.exp(chances[k] - top)
        total += chances[k]
    for k in range(levels):
        chances[k] /= total
    return top + math.log(total)


@kernel
def moments(
    rows: Array,
    columns: Array,
    categories: Array,
    places: Array,
    weights: Array,
    intercepts: Array,
    steps: Array,
    column_levels: Array,
    offsets: Array,
    x: Array,
    slopes: Array,
    curvatures: Array,
    sums: Array,
    chances: Array,
) -> float:
    value = 0.0
    for cell in range(len(rows)):
        column, truth, place = columns[cell], categories[cell], places[cell]
        levels, step, share = column_levels[column], steps[column], 1.0
        value -= intercepts[column, truth]
        if places[cell + 1] - place == 1:
            tilt = step * (x[place] + offsets[rows[cell]])
            total, mean, variance = _ordered(weights, column, levels, tilt, chances)
            value += math.log(total) + max(tilt, 0.0) * (levels - 1) - tilt * truth
            slopes[place], curvatures[place] = step * (mean - truth), step * step * variance
            share = 1 / total
        else:
            value += _unordered(intercepts, column, levels, step, x, place, chances)
            value -= step * x[place + truth]
            for k in range(levels):
                slopes[place + k] = step * (chances[k] - (k == truth))
        for k in range(levels):
            chance = chances[k] * share
            sums[column, k, 0] += chance
            sums[column, k, 1] += chance * (1 - chance)
    return value


@kernel
def prox(
    rows: Array,
    columns: Array,
    categories: Array,
    places: Array,
    weights: Array,
    intercepts: Array,
    steps: Array,
    column_levels: Array,
    offsets: Array,
    target: Array,
    weight: float,
    lower: float,
    upper: float,
    x: Array,
    chances: Array,
    moves: Array,
) -> None:
    for cell in range(len(rows)):
        column, truth, place = columns[cell], categories[cell], places[cell]
        levels, step = column_levels[column], steps[column]
        if places[cell + 1] - place == 1:
            start = guess = x[place]
            low, high = -np.inf, np.inf
            for count in range(MOST_STEPS):
                here = guess
                tilt = step * (here + offsets[rows[cell]])
                _, mean, variance = _ordered(weights, column, levels, tilt, chances)
                value = step * (mean - truth) + weight * (here - target[place])
                slope = step * step * variance + weight
                guess, low, high = newton_step(here, value, slope, weight, low, high, count)
                if settled(start, here, guess):
                    break
            x[place] = min(max(guess, lower), upper)
            continue
        # Projected Newton. The Hessian is diag(step^2 p + weight) - step^2 p p^T, which the
        # Sherman-Morrison formula inverts; a score pressed against the box sits the step out.
        travelled = 0.0
        for _ in range(MOST_STEPS // 4):
            _unordered(intercepts, column, levels, step, x, place, chances)
            across, rest, longest = 0.0, 1.0, 0.0
            for k in range(levels):
                here, chance = x[place + k], chances[k]
                value = step * (chance - (k == truth)) + weight * (here - target[place + k])
                pressed = here <= lower if value > 0 else here >= upper
                inverse = 0.0 if pressed else 1 / (step * step * chance + weight)
                moves[k], chances[k] = value * inverse, step * step * chance * inverse
                across += chance * moves[k]
                rest -= chance * chances[k]
            for k in range(levels):
                moves[k] += chances[k] * across / rest
                longest = max(longest, abs(moves[k]))
            damping = 1 / max(1.0, step * longest)
            for k in range(levels):
                x[place + k] = min(max(x[place + k] - damping * moves[k], lower), upper)
            travelled += damping * longest
            if step * longest < 0.02 or longest < 0.05 * travelled:
                break
