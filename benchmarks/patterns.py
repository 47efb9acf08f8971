"""Holes as real tables have them, cut into the reference tables.

A pattern takes a table's shape and a generator, and returns a `Case`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import tables


class Case(NamedTuple):
    rows: np.ndarray  # of the source table, with any repeats
    columns: np.ndarray  # likewise; a repeated column is stored reversed
    hidden: np.ndarray  # (rows, columns) bool


def _whole(hidden):
    return Case(np.arange(hidden.shape[0]), np.arange(hidden.shape[1]), hidden)


def random(shape, rng):
    return _whole(rng.random(shape) < 0.2)


def repeated(shape, rng):
    """The same holes as `random`, with every row twice."""
    rows, columns, hidden = random(shape, rng)
    return Case(np.tile(rows, 2), columns, np.vstack([hidden, hidden]))


def copied(shape, rng):
    """The same holes as `random`, with a reversed copy of every third column."""
    rows, columns, hidden = random(shape, rng)
    columns = np.append(columns, columns[::3])
    return Case(rows, columns, hidden[:, columns])


def break_off(shape, rng):
    """Two people in five stop somewhere after the first fifth, and anyone may skip a question."""
    stops = np.where(
        rng.random(shape[0]) < 0.4, rng.integers(shape[1] // 5, shape[1], shape[0]), 1e9
    )
    return _whole((np.arange(shape[1]) >= stops[:, None]) | (rng.random(shape) < 0.03))


def split_ballot(shape, rng):
    """Everyone gets the first third, and one of the other two."""
    part = np.arange(shape[1]) * 3 // shape[1]
    return _whole(part == rng.integers(1, 3, (shape[0], 1)))


def two_blocks(shape, rng):
    """Each person gets one half of the questions."""
    return _whole(np.arange(shape[1]) * 2 // shape[1] == rng.integers(0, 2, (shape[0], 1)))


def drop_out(shape, rng):
    """The columns are ten waves, and after each a tenth of those left drop out for good."""
    wave = np.arange(shape[1]) * 10 // shape[1]
    return _whole(wave >= rng.geometric(0.1, (shape[0], 1)))


def cut(table, pattern, seed=0):
    """Return a whole categorical frame with the pattern's holes, and the codes that it had."""
    rng = np.random.default_rng(seed)
    table = table.iloc[rng.permutation(len(table))]
    case, columns = pattern(table.shape, rng), {}
    whole = tables.codes_of(table)[case.rows][:, case.columns]
    for place, source in enumerate(case.columns):
        kind = table.dtypes.iloc[source]
        if place >= table.shape[1]:
            whole[:, place] = len(kind.categories) - 1 - whole[:, place]
        codes = np.where(case.hidden[:, place], -1, whole[:, place])
        columns[f"c{place}"] = pd.Categorical.from_codes(codes, dtype=kind)
    return pd.DataFrame(columns), whole


PATTERNS = {
    one.__name__: one
    for one in (random, repeated, copied, break_off, split_ballot, two_blocks, drop_out)
}
