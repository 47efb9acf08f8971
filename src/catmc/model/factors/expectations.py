"""A cell's link, averaged over its Gaussian score. Categories lie along the lanes.

Every function works in `work`, a (LINES, padded levels) scratch array whose lines are named here.
The fitting functions return the expected loss, slope g and curvature h in the score, and leave in
`MASS` what the log-likelihood's gradient in the logits takes away from the observed category's 1.

The cumulative link shares the multinomial one's parameters: with C_k the running sum of
softmax(logits), P(y <= k) = C_k / (C_k + (1 - C_k) e^x). Its thresholds are then always in order.
"""

import math
from typing import Any

import numpy as np

from catmc.kernels.jit import Array, helper
from catmc.kernels.lanes import (
    WIDTH,
    add_to,
    exp,
    first_lanes,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
)

LOGITS, MASS, LOW, MIDDLE, HIGH, SCORES, VARIANCES = range(7)
LINES = 7
# The logistic's variance is 3.3, so this puts cumulative scores on the multinomial ones' scale.
CUMULATIVE_SLOPE = 1.8

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_WEIGHTS /= _WEIGHTS.sum()


@helper
def softmax(work: Array, source: int, target: int, levels: int) -> float:
    """Line `target` becomes the softmax of line `source`. Returns its log-sum-exp."""
    width = work.shape[1]
    top = splat(-1e30)
    for k in range(0, levels, WIDTH):
        top = maximum(top, load(work, source * width + k) + (first_lanes(levels - k) - 1) * 1e30)
    peak = largest(top)
    mass = splat(0.0)
    for k in range(0, levels, WIDTH):
        part = exp(load(work, source * width + k) - peak) * first_lanes(levels - k)
        store(work, target * width + k, part)
        mass += part
    scale = total(mass)
    for k in range(0, levels, WIDTH):
        store(work, target * width + k, load(work, target * width + k) / scale)
    return float(peak + math.log(scale))


@helper
def fit_multinomial(
    work: Array, slopes: Array, column: int, levels: int, y: int, mean: Any, variance: Any
) -> tuple[float, Any, Any]:
    """Three Gauss-Hermite nodes. Also leaves E[x p] in `LOW` and E[x^2 p] in `HIGH`."""
    width, there = work.shape[1], column * slopes.shape[1]
    reach = np.float32(math.sqrt(3 * variance))
    own_logit, own_slope = work[LOGITS, y], slopes[column, y]
    low = middle = high = splat(0.0)
    for k in range(0, levels, WIDTH):
        real = first_lanes(levels - k)
        slope = load(slopes, there + k) - own_slope
        logit = load(work, k) - own_logit + slope * mean
        below, at = exp(logit - slope * reach) * real, exp(logit) * real
        above = exp(logit + slope * reach) * real
        store(work, LOW * width + k, below)
        store(work, MIDDLE * width + k, at)
        store(work, HIGH * width + k, above)
        low, middle, high = low + below, middle + at, high + above
    low, middle, high = total(low), total(middle), total(high)
    six, left, right = np.float32(6), mean - reach, mean + reach
    drift = spread = splat(0.0)
    for k in range(0, levels, WIDTH):
        slope = load(slopes, there + k) - own_slope
        below = load(work, LOW * width + k) * (np.float32(1) / (six * low))
        at = load(work, MIDDLE * width + k) * (np.float32(4) / (six * middle))
        above = load(work, HIGH * width + k) * (np.float32(1) / (six * high))
        store(work, MASS * width + k, below + at + above)
        drift += (below + at + above) * slope
        spread += (above - below) * slope
        below, at, above = below * left, at * mean, above * right
        store(work, LOW * width + k, below + at + above)
        store(work, HIGH * width + k, below * left + at * mean + above * right)
    square = np.float64(middle) * middle
    loss = math.log(np.float64(low) * high * square * square) / 6
    # Stein's lemma gives the curvature from the slopes at the outer nodes.
    return loss, -total(drift), max(np.float32(3) * total(spread) / reach, np.float32(0))


@helper
def fit_cumulative(
    work: Array, levels: int, y: int, mean: Any, variance: Any
) -> tuple[float, Any, Any]:
    """With D_k = C_k + (1 - C_k) e^x, the probability of y is pi_y e^x / (D_y D_(y-1))."""
    softmax(work, LOGITS, MASS, levels)
    before, own, after = 0.0, np.float64(work[MASS, y]), 0.0
    for k in range(levels):
        before += work[MASS, k] if k < y else 0.0
        after += work[MASS, k] if k > y else 0.0
    loss = slope = curvature = under = at = over = 0.0
    for node in range(-1, 2):
        weight = 2 / 3 if node == 0 else 1 / 6
        score = CUMULATIVE_SLOPE * (mean + node * math.sqrt(3 * variance))
        odds = math.exp(min(max(score, -60.0), 60.0))
        upper, lower = 1 / (before + own + after * odds), 1 / (before + (own + after) * odds)
        high, low = (before + own) * upper, before * lower
        loss -= weight * math.log(own * odds * upper * lower)
        slope += weight * (high + low - 1)
        curvature += weight * (high * (1 - high) + low * (1 - low))
        under += weight * (upper + lower)
        at += weight * (upper + lower * odds)
        over += weight * (upper + lower) * odds
    for k in range(levels):
        work[MASS, k] *= (under if k < y else at if k == y else over) - 1
    return loss, np.float32(CUMULATIVE_SLOPE * slope), np.float32(CUMULATIVE_SLOPE**2 * curvature)


@helper
def tilt(work: Array, levels: int) -> float:
    """For one score per category: p = softmax(logits + scores + (1/2 - p) variances), in `MASS`.

    Returns an upper bound on the expected log-sum-exp, which holds for any p. The iteration's
    gain is at most variance * p (1 - p), so each step is divided by one plus that.
    """
    width = work.shape[1]
    for k in range(0, levels, WIDTH):
        add_to(work, k, load(work, SCORES * width + k))
        store(work, LOW * width + k, splat(0.0))
    bound = 0.0
    for step in range(4):
        squares = splat(0.0)
        for k in range(0, levels, WIDTH):
            guess, variance = load(work, LOW * width + k), load(work, VARIANCES * width + k)
            if step:
                p = load(work, MASS * width + k)
                guess += (p - guess) / (1 + 2 * variance * p * (1 - p))
                store(work, LOW * width + k, guess)
            squares += guess * guess * variance * first_lanes(levels - k)
            store(work, HIGH * width + k, load(work, k) + (0.5 - guess) * variance)
        bound = softmax(work, HIGH, MASS, levels) + total(squares) / 2
    return bound


@helper
def predict_multinomial(
    work: Array, slopes: Array, column: int, levels: int, mean: Any, variance: Any
) -> None:
    """The mean probabilities, in `MASS`, by seven nodes."""
    width, there = work.shape[1], column * slopes.shape[1]
    for k in range(0, levels, WIDTH):
        store(work, MASS * width + k, splat(0.0))
    for node in range(len(_NODES)):
        score = mean + _NODES[node] * math.sqrt(variance)
        for k in range(0, levels, WIDTH):
            store(work, LOW * width + k, load(work, k) + load(slopes, there + k) * score)
        softmax(work, LOW, LOW, levels)
        for k in range(0, levels, WIDTH):
            add_to(work, MASS * width + k, load(work, LOW * width + k) * _WEIGHTS[node])


@helper
def predict_cumulative(work: Array, levels: int, mean: Any, variance: Any) -> None:
    softmax(work, LOGITS, LOW, levels)
    after = 0.0
    for k in range(levels - 1, -1, -1):
        work[MASS, k], work[HIGH, k] = 0, after
        after += work[LOW, k]
    for node in range(len(_NODES)):
        score = CUMULATIVE_SLOPE * (mean + _NODES[node] * math.sqrt(variance))
        odds = math.exp(min(max(score, -60.0), 60.0))
        before, lower = 0.0, odds
        for k in range(levels):
            before += work[LOW, k]
            upper = before + work[HIGH, k] * odds
            work[MASS, k] += _WEIGHTS[node] * work[LOW, k] * odds / (upper * lower)
            lower = upper
