"""The softmax of one cell, with its categories along the lanes."""

from catmc.runtime.jit import Array, helper
from catmc.runtime.lanes import WIDTH, exp, first_lanes, largest, load, maximum, splat, store, total


@helper
def softmax(work: Array, line: int, levels: int) -> None:
    """Replace the first `levels` numbers of a line by their softmax, and its padding by 0."""
    first, top, mass = line * work.shape[1], splat(-1e30), splat(0.0)
    for k in range(0, levels, WIDTH):
        top = maximum(top, load(work, first + k) + (first_lanes(levels - k) - 1) * 1e30)
    peak = largest(top)
    for k in range(0, levels, WIDTH):
        part = exp(load(work, first + k) - peak) * first_lanes(levels - k)
        store(work, first + k, part)
        mass += part
    scale = 1 / total(mass)
    for k in range(0, levels, WIDTH):
        store(work, first + k, load(work, first + k) * scale)
