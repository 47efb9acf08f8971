"""Newton's method in one dimension, kept inside a bracket."""

from catmc.kernels.jit import helper

MOST_STEPS = 80


@helper
def newton_step(
    x: float, value: float, slope: float, least: float, low: float, high: float, count: int
) -> tuple[float, float, float]:
    """The next guess at the root of a rising function, and the bracket that holds the root.

    `value` and `slope` are taken at `x`, and `least` > 0 bounds the slope from below everywhere.
    """
    if value > 0:
        low, high = max(low, x - value / least), x
    else:
        low, high = x, min(high, x - value / least)
    guess = x - value / slope
    # On an S-shaped function Newton can bounce from side to side; late steps halve in turn.
    if guess < low or guess > high or (count > 4 and count % 2):
        guess = (low + high) / 2
    return guess, low, high


@helper
def settled(start: float, last: float, guess: float) -> bool:
    """Whether the last step was small beside the whole move, so that repeated calls converge."""
    return abs(guess - last) <= 0.01 * abs(guess - start) + 1e-12 * abs(guess)
