"""Ordered cells' links, averaged over their Gaussian scores, with one cell in each lane.

`cells` is a (FIELDS, lanes) array and `planes` a (planes, levels, lanes) one, with parts named
here. Fitting returns the summed expected loss, and leaves each cell's expected slope g and
curvature h in the score. `MASS` is then what the log-likelihood's gradient in the logits takes
away from the observed category's 1.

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
    total,
    where_positive,
)

MEAN, VARIANCE, LEVELS, TRUTH, SLOPE, CURVATURE, PULL, STEEPNESS = range(8)
FIELDS = 8
LOGITS, SLOPES, MASS, LOW, HIGH = range(5)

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
def at(planes: Array, plane: int, level: int) -> int:
    return int((plane * planes.shape[1] + level) * WIDTH)


@helper
def observed(cells: Array, level: int) -> Lanes:
    """One in the lanes whose cell shows this category."""
    gap = load(cells, TRUTH * WIDTH) - level
    return maximum(1 - gap * gap, 0.0)


@helper
def fit_multinomial(cells: Array, planes: Array, count: int, levels: int) -> float:
    """Three Gauss-Hermite nodes. Also leaves E[x p] in `LOW` and E[x^2 p] in `HIGH`."""
    mean, limits = load(cells, MEAN * WIDTH), load(cells, LEVELS * WIDTH)
    reach = sqrt(3 * load(cells, VARIANCE * WIDTH))
    own_logit = own_slope = low = middle = high = drift = spread = splat(0.0)
    for k in range(levels):
        own_logit += observed(cells, k) * load(planes, at(planes, LOGITS, k))
        own_slope += observed(cells, k) * load(planes, at(planes, SLOPES, k))
    for k in range(levels):
        slope = load(planes, at(planes, SLOPES, k)) - own_slope
        logit = load(planes, at(planes, LOGITS, k)) - own_logit + slope * mean
        below = where_positive(limits - k, exp(logit - slope * reach))
        centre = where_positive(limits - k, exp(logit))
        above = where_positive(limits - k, exp(logit + slope * reach))
        store(planes, at(planes, LOW, k), below)
        store(planes, at(planes, MASS, k), centre)
        store(planes, at(planes, HIGH, k), above)
        low, middle, high = low + below, middle + centre, high + above
    loss = total((log(low) + 4 * log(middle) + log(high)) * first_lanes(count)) / 6
    low, middle, high = 1 / (6 * low), 4 / (6 * middle), 1 / (6 * high)
    left, right = mean - reach, mean + reach
    for k in range(levels):
        slope = load(planes, at(planes, SLOPES, k)) - own_slope
        below = load(planes, at(planes, LOW, k)) * low
        centre = load(planes, at(planes, MASS, k)) * middle
        above = load(planes, at(planes, HIGH, k)) * high
        store(planes, at(planes, MASS, k), below + centre + above)
        drift += (below + centre + above) * slope
        spread += (above - below) * slope
        below, centre, above = below * left, centre * mean, above * right
        store(planes, at(planes, LOW, k), below + centre + above)
        store(planes, at(planes, HIGH, k), below * left + centre * mean + above * right)
    store(cells, SLOPE * WIDTH, 0 - drift)
    # Stein's lemma gives the curvature from the slopes at the outer nodes.
    store(cells, CURVATURE * WIDTH, maximum(3 * spread / reach, 0.0))
    return float(loss)


@helper
def fit_cumulative(cells: Array, planes: Array, count: int, levels: int) -> float:
    softmax(cells, planes, levels, splat(0.0))
    truth = load(cells, TRUTH * WIDTH)
    before = own = after = loss = slope = curvature = under = level = over = splat(0.0)
    for k in range(levels):
        share = load(planes, at(planes, LOW, k))
        before += where_positive(truth - k, share)
        own += observed(cells, k) * share
        after += where_positive(k - truth, share)
    for node in range(-1, 2):
        weight = 2 / 3 if node == 0 else 1 / 6
        odds = _odds(cells, splat(node * math.sqrt(3)))
        upper, lower = 1 / (before + own + after * odds), 1 / (before + (own + after) * odds)
        high, low = (before + own) * upper, before * lower
        loss -= weight * (log(own * upper) + log(odds * lower))
        slope += weight * (high + low - 1)
        curvature += weight * (high * (1 - high) + low * (1 - low))
        under += weight * (upper + lower)
        level += weight * (upper + lower * odds)
        over += weight * (upper + lower) * odds
    for k in range(levels):
        gain = where_positive(truth - k, under) + where_positive(k - truth, over)
        share = load(planes, at(planes, LOW, k))
        store(planes, at(planes, MASS, k), share * (gain + observed(cells, k) * level - 1))
    steepness = load(cells, STEEPNESS * WIDTH)
    store(cells, SLOPE * WIDTH, steepness * slope)
    store(cells, CURVATURE * WIDTH, maximum(steepness * steepness * curvature, 0.0))
    return float(total(loss * first_lanes(count)))


@helper
def predict_multinomial(cells: Array, planes: Array, levels: int) -> None:
    """The mean probabilities, in `MASS`."""
    for k in range(levels):
        store(planes, at(planes, MASS, k), splat(0.0))
    for step in range(_node_count(cells)):
        node, weight = _rule(cells, step)
        softmax(cells, planes, levels, _score(cells, node))
        for k in range(levels):
            add_to(planes, at(planes, MASS, k), load(planes, at(planes, LOW, k)) * weight)


@helper
def predict_cumulative(cells: Array, planes: Array, levels: int) -> None:
    softmax(cells, planes, levels, splat(0.0))
    after = splat(0.0)
    for k in range(levels - 1, -1, -1):
        store(planes, at(planes, MASS, k), splat(0.0))
        store(planes, at(planes, HIGH, k), after)
        after += load(planes, at(planes, LOW, k))
    for step in range(_node_count(cells)):
        node, weight = _rule(cells, step)
        odds = _odds(cells, node)
        before, lower = splat(0.0), odds
        for k in range(levels):
            share = load(planes, at(planes, LOW, k))
            before += share
            upper = before + load(planes, at(planes, HIGH, k)) * odds
            add_to(planes, at(planes, MASS, k), weight * (share / upper) * (odds / lower))
            lower = upper


@helper
def _node_count(cells: Array) -> int:
    return len(_GRID) if largest(load(cells, VARIANCE * WIDTH)) > np.float32(_WIDE) else _FEW


@helper
def _rule(cells: Array, step: int) -> tuple[Lanes, Lanes]:
    """Each lane's node and weight, by its own variance alone."""
    wide = where_positive(load(cells, VARIANCE * WIDTH) - _WIDE, 1.0)
    node = wide * _RULES[1, 0, step] + (1 - wide) * _RULES[0, 0, step]
    return node, wide * _RULES[1, 1, step] + (1 - wide) * _RULES[0, 1, step]


@helper
def _score(cells: Array, node: Lanes) -> Lanes:
    return load(cells, MEAN * WIDTH) + node * sqrt(load(cells, VARIANCE * WIDTH))


@helper
def _odds(cells: Array, node: Lanes) -> Lanes:
    logit = load(cells, STEEPNESS * WIDTH) * _score(cells, node)
    return exp(minimum(maximum(logit, -25.0), 25.0))


@helper
def softmax(cells: Array, planes: Array, levels: int, score: Lanes) -> Lanes:
    """`LOW` becomes the softmax of logits + slopes * score. Returns their log-sum-exp."""
    limits, peak, mass = load(cells, LEVELS * WIDTH), splat(-1e30), splat(0.0)
    for k in range(levels):
        logit = load(planes, at(planes, LOGITS, k)) + load(planes, at(planes, SLOPES, k)) * score
        store(planes, at(planes, LOW, k), logit)
        peak = maximum(peak, logit - where_positive(k + 1 - limits, 1e30))
    for k in range(levels):
        part = where_positive(limits - k, exp(load(planes, at(planes, LOW, k)) - peak))
        store(planes, at(planes, LOW, k), part)
        mass += part
    scale = 1 / mass
    for k in range(levels):
        store(planes, at(planes, LOW, k), load(planes, at(planes, LOW, k)) * scale)
    return peak + log(mass)
