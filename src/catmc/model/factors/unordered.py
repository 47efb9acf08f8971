"""A cell with one Gaussian score per category, in a scratch array whose lines are named here."""

from catmc.kernels.jit import Array, helper
from catmc.kernels.lanes import WIDTH, add_to, first_lanes, load, splat, store, total
from catmc.model.softmax import softmax

LOGITS, MASS, GUESS, TILTED, SCORES, VARIANCES = range(6)
LINES = 6


@helper
def tilt(work: Array, levels: int) -> float:
    """p = softmax(logits + scores + (1/2 - p) variances), in `MASS`.

    Returns an upper bound on the expected log-sum-exp, which holds for any p. The iteration's
    gain is at most variance * p (1 - p), so each step is divided by one plus that.
    """
    width = work.shape[1]
    for k in range(0, levels, WIDTH):
        add_to(work, k, load(work, SCORES * width + k))
        store(work, GUESS * width + k, splat(0.0))
    bound = 0.0
    for step in range(4):
        squares = splat(0.0)
        for k in range(0, levels, WIDTH):
            guess, variance = load(work, GUESS * width + k), load(work, VARIANCES * width + k)
            if step:
                p = load(work, MASS * width + k)
                guess += (p - guess) / (1 + 2 * variance * p * (1 - p))
                store(work, GUESS * width + k, guess)
            squares += guess * guess * variance * first_lanes(levels - k)
            store(work, TILTED * width + k, load(work, k) + (0.5 - guess) * variance)
        bound = softmax(work, TILTED, MASS, levels) + total(squares) / 2
    return bound
