"""From probabilities, of shape (cells, width), to decisions."""

import math
from typing import Literal

import numpy as np

from catmc.errors import InputError
from catmc.options import share
from catmc.runtime.jit import Array

Rule = Literal["mode", "median"]


def mode(probabilities: Array) -> Array:
    """The most probable category: the paper's rule, and the best for accuracy."""
    return np.asarray(probabilities.argmax(axis=1))


def median(probabilities: Array) -> Array:
    """The first category with half the mass at or below it: the best for absolute error."""
    return np.asarray((probabilities.cumsum(axis=1) >= 0.5).argmax(axis=1))


def decide(probabilities: Array, rule: Rule, ordered: Array) -> Array:
    """Category codes by `rule`. Cells that are not `ordered` have no median, and get the mode."""
    if rule == "mode":
        return mode(probabilities)
    if rule == "median":
        return np.where(ordered, median(probabilities), mode(probabilities))
    raise InputError(f"The rule {rule!r} is not known. Use 'mode' or 'median'.")


def conformity(probabilities: Array, ordered: Array) -> Array:
    """(cells, width) the highest threshold at which each category is still in the set.

    That is its probability, which gives the smallest sets. On an ordered scale, a category between
    two likelier ones takes the lesser of theirs, so that sets are intervals. The most probable
    category is in every set.
    """
    rising = np.maximum.accumulate(probabilities, axis=1)
    falling = np.maximum.accumulate(probabilities[:, ::-1], axis=1)[:, ::-1]
    result = np.where(ordered[:, None], np.minimum(rising, falling), probabilities)
    result[np.arange(len(result)), mode(probabilities)] = 1.0
    return result


def threshold(calibration: Array, level: float) -> float:
    """Return the split-conformal threshold at `level`.

    `calibration` is the sorted conformity of the true category on held-out cells.
    """
    level = share("level", level, 0.9)
    misses = math.floor((len(calibration) + 1) * (1 - level) + 1e-9)
    return float(calibration[misses - 1] if misses else np.finfo(float).tiny)


def mass_threshold(probabilities: Array, conformity: Array, level: float) -> Array:
    """Return for each cell the highest threshold at which its set has probability `level`."""
    order = np.argsort(-conformity, axis=1, kind="stable")
    mass = np.take_along_axis(probabilities, order, 1).cumsum(axis=1)
    cells, last = np.arange(len(order)), (mass >= level * mass[:, -1:]).argmax(axis=1)
    return np.asarray(conformity[cells, order[cells, last]])


def sets(probabilities: Array, ordered: Array, calibration: Array, level: float) -> Array:
    """Mark the (cells, width) categories in each set, with one `threshold` for all cells."""
    return np.asarray(conformity(probabilities, ordered) >= threshold(calibration, level))
