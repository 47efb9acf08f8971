"""Probabilities of cells whose columns differ in width, without padding all to the widest."""

import numpy as np

from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array

_NARROW = 32  # levels, up to which columns are padded together


def width_classes(levels: Array) -> Array:
    """Return a number for each count of levels, equal for counts that may be padded together."""
    return np.asarray(np.ceil(np.log2(np.maximum(levels, _NARROW) / _NARROW)).astype(np.int64))


def groups(keys: Array) -> list[Array]:
    """Return the rising places of each distinct key."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def real(levels: Array, width: int) -> Array:
    """Mark the entries of a (cells, width) array that are not padding."""
    return np.asarray(np.arange(width) < levels[:, None])


def entries(starts: Array, levels: Array) -> Array:
    """Return the places of these cells' categories, given where each cell's begin."""
    own = pointers_of(levels)
    return np.asarray(np.repeat(starts - own[:-1], levels) + np.arange(own[-1]))
