"""Ordered cells' links, averaged over their Gaussian scores, with one cell in each lane.

`cells` holds a run of lanes for each field, and each level's line of `planes` one for each plane.
Their places are named here. Fitting returns each cell's expected loss, and leaves its expected
slope g and curvature h in the score; all three are zero past the first `count` lanes. It also adds
to the first `parts` planes of `SUMS`: the log-likelihood's gradient in the logits, the weights of
its curvature, and the same two for the slopes.

The cumulative link shares the multinomial one's parameters: with C_k the running sum of
softmax(logits), P(y <= k) = C_k / D_k, where D_k = C_k + (1 - C_k) e^x. Its thresholds are then
always in order, and P(y = k) = pi_k e^x / (D_k D_(k-1)) has no cancellation.
"""

import math

import numpy as np

from catmc.runtime.jit import Array, helper
from catmc.runtime.lanes import (
    WIDTH,
    Lanes,
    add_to,
    exp,
    first_lanes,
    largest,
    load,
    log,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where_equal,
    where_positive,
)

MEAN, VARIANCE, LEVELS, TRUTH, SLOPE, CURVATURE, PULL = range(0, 7 * WIDTH, WIDTH)
LOGITS, SLOPES, MASS, LOW, HIGH, SUMS = range(0, 6 * WIDTH, WIDTH)
SPARE = SUMS + 4 * WIDTH  # two planes for unordered cells
LEVEL = SPARE + 2 * WIDTH  # the length of a level's line

_ROOT_THREE = math.sqrt(3)
# Prediction takes seven Gauss-Hermite nodes. Above this variance they would be further apart than
# the categories, and it takes an even grid.
_WIDE = 1.0
_FEW = 7
_GRID = np.linspace(-3.9, 3.9, 27)
_RULES = np.zeros((2, 2, len(_GRID)))  # narrow and wide; nodes and weights
_RULES[0, :, :_FEW] = np.polynomial.hermite_e.hermegauss(_FEW)
_RULES[1] = _GRID, np.exp(-(_GRID**2) / 2)
_RULES[:, 1] /= _RULES[:, 1].sum(axis=1, keepdims=True)


@helper
def fit_multinomial(cells: Array, planes: Array, count: int, levels: int, parts: int) -> Lanes:
    """Average over three Gauss-Hermite nodes."""
    mean, limits, truth = load(cells, MEAN), load(cells, LEVELS), load(cells, TRUTH)
    reach, real = sqrt(3 * load(cells, VARIANCE)), first_lanes(count)
    own_logit = own_slope = low = middle = high = drift = spread = splat(0.0)
    for k in range(levels):
        own_logit += where_equal(truth, k, load(planes, k * LEVEL + LOGITS))
        own_slope += where_equal(truth, k, load(planes, k * LEVEL + SLOPES))
    for k in range(levels):
        here, inside = k * LEVEL, limits - k
        slope = load(planes, here + SLOPES) - own_slope
        logit = load(planes, here + LOGITS) - own_logit + slope * mean
        below = where_positive(inside, exp(logit - slope * reach))
        centre = where_positive(inside, exp(logit))
        above = where_positive(inside, exp(logit + slope * reach))
        store(planes, here + LOW, below)
        store(planes, here + MASS, centre)
        store(planes, here + HIGH, above)
        low, middle, high = low + below, middle + centre, high + above
    loss = (log(sqrt(low) * sqrt(high)) + 2 * log(middle)) * real * (1 / 3)
    low, middle, high = real / (6 * low), real / (1.5 * middle), real / (6 * high)
    left, right = mean - reach, mean + reach
    for k in range(levels):
        here = k * LEVEL
        slope = load(planes, here + SLOPES) - own_slope
        below, above = load(planes, here + LOW) * low, load(planes, here + HIGH) * high
        centre, seen = load(planes, here + MASS) * middle, where_equal(truth, k, real)
        mass = below + centre + above
        drift, spread = drift + mass * slope, spread + (above - below) * slope
        if parts:
            add_to(planes, here + SUMS, seen - mass)
            add_to(planes, here + SUMS + WIDTH, mass)
        if parts > 2:
            below, centre, above = below * left, centre * mean, above * right
            add_to(planes, here + SUMS + 2 * WIDTH, seen * mean - (below + centre + above))
            add_to(planes, here + SUMS + 3 * WIDTH, below * left + centre * mean + above * right)
    store(cells, SLOPE, 0 - drift)
    # Stein's lemma gives the curvature from the slopes at the outer nodes.
    store(cells, CURVATURE, maximum(spread * (3 / reach), 0.0))
    return loss


@helper
def fit_cumulative(
    cells: Array, planes: Array, count: int, levels: int, parts: int, steepness: float
) -> Lanes:
    softmax(cells, planes, levels, splat(0.0))
    truth, real = load(cells, TRUTH), first_lanes(count)
    before = own = after = loss = slope = curvature = under = level = over = splat(0.0)
    for k in range(levels):
        share = load(planes, k * LEVEL + LOW)
        before += where_positive(truth - k, share)
        own += where_equal(truth, k, share)
        after += where_positive(k - truth, share)
    for node in range(-1, 2):
        weight = 2 / 3 if node == 0 else 1 / 6
        odds = _odds(steepness * _score(cells, splat(node * _ROOT_THREE)))
        upper, lower = 1 / (before + own + after * odds), 1 / (before + (own + after) * odds)
        high, low = (before + own) * upper, before * lower
        loss -= weight * (log(own * upper) + log(odds * lower))
        slope += weight * (high + low - 1)
        curvature += weight * (high * (1 - high) + low * (1 - low))
        under += weight * (upper + lower)
        level += weight * (upper + lower * odds)
        over += weight * (upper + lower) * odds
    for k in range(levels if parts else 0):
        gain = where_positive(truth - k, under) + where_positive(k - truth, over)
        mass = load(planes, k * LEVEL + LOW) * (gain + where_equal(truth, k, level) - 1) * real
        add_to(planes, k * LEVEL + SUMS, where_equal(truth, k, real) - mass)
        add_to(planes, k * LEVEL + SUMS + WIDTH, mass)
    store(cells, SLOPE, steepness * slope * real)
    store(cells, CURVATURE, maximum(steepness * steepness * curvature * real, 0.0))
    return loss * real


@helper
def predict_multinomial(cells: Array, planes: Array, levels: int) -> None:
    """The mean probabilities, in `MASS`."""
    for k in range(levels):
        store(planes, k * LEVEL + MASS, splat(0.0))
    for step in range(_node_count(cells)):
        node, weight = _rule(cells, step)
        softmax(cells, planes, levels, _score(cells, node))
        for k in range(levels):
            add_to(planes, k * LEVEL + MASS, load(planes, k * LEVEL + LOW) * weight)


@helper
def predict_cumulative(cells: Array, planes: Array, levels: int, steepness: float) -> None:
    softmax(cells, planes, levels, splat(0.0))
    after = splat(0.0)
    for k in range(levels - 1, -1, -1):
        store(planes, k * LEVEL + MASS, splat(0.0))
        store(planes, k * LEVEL + HIGH, after)
        after += load(planes, k * LEVEL + LOW)
    for step in range(_node_count(cells)):
        node, weight = _rule(cells, step)
        odds = _odds(steepness * _score(cells, node))
        before, lower = splat(0.0), odds
        for k in range(levels):
            share = load(planes, k * LEVEL + LOW)
            before += share
            upper = before + load(planes, k * LEVEL + HIGH) * odds
            add_to(planes, k * LEVEL + MASS, weight * (share / upper) * (odds / lower))
            lower = upper


@helper
def _node_count(cells: Array) -> int:
    return len(_GRID) if largest(load(cells, VARIANCE)) > np.float32(_WIDE) else _FEW


@helper
def _rule(cells: Array, step: int) -> tuple[Lanes, Lanes]:
    """Each lane's node and weight, by its own variance alone."""
    wide = where_positive(load(cells, VARIANCE) - _WIDE, 1.0)
    node = wide * _RULES[1, 0, step] + (1 - wide) * _RULES[0, 0, step]
    return node, wide * _RULES[1, 1, step] + (1 - wide) * _RULES[0, 1, step]


@helper
def _score(cells: Array, node: Lanes) -> Lanes:
    return load(cells, MEAN) + node * sqrt(load(cells, VARIANCE))


@helper
def _odds(logit: Lanes) -> Lanes:
    return exp(minimum(maximum(logit, -25.0), 25.0))


@helper
def softmax(cells: Array, planes: Array, levels: int, score: Lanes) -> Lanes:
    """`LOW` becomes the softmax of logits + slopes * score. Returns their log-sum-exp."""
    limits, peak, mass = load(cells, LEVELS), splat(-1e30), splat(0.0)
    for k in range(levels):
        logit = load(planes, k * LEVEL + LOGITS) + load(planes, k * LEVEL + SLOPES) * score
        store(planes, k * LEVEL + LOW, logit)
        peak = maximum(peak, logit - where_positive(k + 1 - limits, 1e30))
    for k in range(levels):
        part = where_positive(limits - k, exp(load(planes, k * LEVEL + LOW) - peak))
        store(planes, k * LEVEL + LOW, part)
        mass += part
    scale = 1 / mass
    for k in range(levels):
        store(planes, k * LEVEL + LOW, load(planes, k * LEVEL + LOW) * scale)
    return peak + log(mass)
