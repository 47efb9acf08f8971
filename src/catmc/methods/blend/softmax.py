"""The softmax of one cell, with its categories along the lanes."""

import math

from catmc.runtime.jit import Array, helper
from catmc.runtime.lanes import WIDTH, exp, first_lanes, largest, load, maximum, splat, store, total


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
