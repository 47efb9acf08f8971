"""Long data whose values are measurements: an ordered scale of quantile levels."""

import numpy as np

from catmc.data.columns import Column, whole_if_possible
from catmc.data.numbers import Grid
from catmc.data.scale import Scale
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.spec import ColumnSchema

_MOST_POINTS = 101  # of a rating scale, such as 0 to 100
_MOST_WHOLE_POINTS = 1001
_LEVELS = (8, 32)  # more levels cost time in proportion, and the mean gains nothing


def is_continuous(column: Column, stated: ColumnSchema) -> bool:
    """Say whether a column's values are numbers with too many distinct ones to be categories."""
    if stated.kind is not None or stated.categories is not None or column.ordered is not None:
        return stated.kind == "numeric"
    if len(column.distinct) <= 20:
        return False
    given = [one for one in column.sample if not words.is_hole(one)]
    comma = words.uses_decimal_comma(given)
    numbers = [words.number(one, comma) for one in given]
    if numbers.count(None) > 0.1 * len(numbers):
        return False
    points = len(set(numbers) - {None})
    rare = 2 * points > column.counts.sum()  # most values occur once
    if any(isinstance(one, float) for one in numbers):
        return points > _MOST_POINTS or (rare and points > 20)
    return points > _MOST_WHOLE_POINTS or (rare and points > _MOST_POINTS)


def quantile_scale(numbers: Array, counts: Array) -> Scale:
    """Return levels of about equal counts for distinct numbers, each labelled with its mean."""
    seen = ~np.isnan(numbers) & (counts > 0)
    values, places = np.unique(numbers[seen], return_inverse=True)
    counts = np.bincount(places, counts[seen])
    wanted = int(np.clip(np.sqrt(counts.sum()), *_LEVELS))
    middles = (np.cumsum(counts) - counts / 2) / counts.sum()
    firsts = np.flatnonzero(np.diff(np.floor(middles * wanted), prepend=-1))
    means = np.add.reduceat(values * counts, firsts) / np.add.reduceat(counts, firsts)
    lasts = np.append(firsts[1:], len(values)) - 1
    labels = Grid.of(values).nearest(means).clip(values[firsts], values[lasts])
    edges = (values[lasts[:-1]] + values[firsts[1:]]) / 2
    return Scale(tuple(map(whole_if_possible, labels)), True, True, tuple(edges.tolist()))


def levels_of(scale: Scale, numbers: Array) -> Array:
    """Return each number's level on a quantile scale, and -1 for NaN."""
    return np.where(np.isnan(numbers), -1, np.searchsorted(scale.edges, numbers)).astype(np.int16)
