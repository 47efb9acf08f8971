"""Cells with one Gaussian score per category, one in each lane. The arrays are as in `ordered`."""

from catmc.methods.factors.ordered import HIGH, LOW, MASS, SLOPES, at, softmax
from catmc.runtime.jit import Array, helper
from catmc.runtime.lanes import Lanes, load, splat, store

SCORES, VARIANCES, GUESS = 5, 6, HIGH
PLANES = 7


@helper
def tilt(cells: Array, planes: Array, levels: int) -> Lanes:
    """p = softmax(logits + (1/2 - p) variances), in `MASS`. The logits include the mean scores.

    Returns an upper bound on the expected log-sum-exp, which holds for any p. The iteration's
    gain is at most variance * p (1 - p), so each step is divided by one plus that.
    """
    bound = splat(0.0)
    for step in range(4):
        squares = splat(0.0)
        for k in range(levels):
            guess, variance = splat(0.0), load(planes, at(planes, VARIANCES, k))
            if step:
                guess, p = load(planes, at(planes, GUESS, k)), load(planes, at(planes, LOW, k))
                guess += (p - guess) / (1 + 2 * variance * p * (1 - p))
            store(planes, at(planes, GUESS, k), guess)
            store(planes, at(planes, SLOPES, k), (0.5 - guess) * variance)
            squares += guess * guess * variance
        bound = softmax(cells, planes, levels, splat(1.0)) + squares / 2
    for k in range(levels):
        store(planes, at(planes, MASS, k), load(planes, at(planes, LOW, k)))
    return bound
