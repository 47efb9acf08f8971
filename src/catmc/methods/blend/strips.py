"""Four sets of lanes as one value, so that a kernel keeps 64 running sums in registers."""

from typing import Any

from catmc.runtime.jit import Array, helper
from catmc.runtime.lanes import WIDTH, Lanes, load, splat, store, total

STRIP = 4 * WIDTH
Strip = tuple[Lanes, Lanes, Lanes, Lanes]


@helper
def blank() -> Strip:
    return splat(0.0), splat(0.0), splat(0.0), splat(0.0)


@helper
def read(array: Array, position: int) -> Strip:
    """Return the strip that starts at a flat position."""
    first, second = load(array, position), load(array, position + WIDTH)
    return first, second, load(array, position + 2 * WIDTH), load(array, position + 3 * WIDTH)


@helper
def write(array: Array, position: int, strip: Strip) -> None:
    store(array, position, strip[0])
    store(array, position + WIDTH, strip[1])
    store(array, position + 2 * WIDTH, strip[2])
    store(array, position + 3 * WIDTH, strip[3])


@helper
def plus(left: Strip, weight: Any, right: Strip) -> Strip:
    """Return `left + weight * right`."""
    return (
        left[0] + weight * right[0],
        left[1] + weight * right[1],
        left[2] + weight * right[2],
        left[3] + weight * right[3],
    )


@helper
def accumulate(array: Array, position: int, weight: Any, strip: Strip) -> None:
    """Add `weight * strip` to the strip at a flat position."""
    write(array, position, plus(read(array, position), weight, strip))


@helper
def inner(left: Strip, right: Strip) -> Any:
    """Return the dot product."""
    return total(
        left[0] * right[0] + left[1] * right[1] + (left[2] * right[2] + left[3] * right[3])
    )
