"""Newton's method in one dimension, kept inside a bracket."""

from catmc.runtime.jit import helper

MOST_STEPS = 80


@helper
def newton_step(
    x: float, value: float, slope: float, least: float, low: float, high: float, count: int
) -> tuple[float, float, float]:
    """The next guess at the root of a rising function, and the bracket that holds the root.

    `value` and `slope` are taken at `x`, and `least` > 0 bounds the slope from below everywhere.
    """
    guess, farthest = x - value / slope, x - value / least
    low, high = (max(low, farthest), x) if value > 0 else (x, min(high, farthest))
    # On an S-shaped function Newton can bounce from side to side; late steps halve in turn.
    astray = (guess < low) | (guess > high) | ((count > 4) & (count % 2 == 1))
    return (low + high) / 2 if astray else guess, low, high


@helper
def settled(start: float, last: float, guess: float) -> bool:
    """Whether the last step was small beside the whole move, so that repeated calls converge."""
    return abs(guess - last) <= 0.01 * abs(guess - start) + 1e-12 * abs(guess)
