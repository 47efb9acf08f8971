"""Cells with one Gaussian score per category, one in each lane. The arrays are as in `ordered`."""

from catmc.methods.factors.ordered import HIGH, LEVEL, LOW, MASS, SLOPES, SPARE, softmax
from catmc.runtime.jit import Array, helper
from catmc.runtime.lanes import WIDTH, Lanes, load, splat, store

SCORES, VARIANCES, GUESS = SPARE, SPARE + WIDTH, HIGH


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
            guess, variance = splat(0.0), load(planes, k * LEVEL + VARIANCES)
            if step:
                guess, p = load(planes, k * LEVEL + GUESS), load(planes, k * LEVEL + LOW)
                guess += (p - guess) / (1 + 2 * variance * p * (1 - p))
            store(planes, k * LEVEL + GUESS, guess)
            store(planes, k * LEVEL + SLOPES, (0.5 - guess) * variance)
            squares += guess * guess * variance
        bound = softmax(cells, planes, levels, splat(1.0)) + squares / 2
    for k in range(levels):
        store(planes, k * LEVEL + MASS, load(planes, k * LEVEL + LOW))
    return bound
