"""Rows in groups: who shares a group with whom, and which visit comes before which."""

from dataclasses import dataclass

import numpy as np

from catmc.methods.chained.equation import CHUNK
from catmc.methods.chained.variables import ABSENT, Variable
from catmc.runtime.jit import Array, kernel

MANY_GROUPS = 20  # fewer get an effect each, and are too few to resample
_LEAST_DISAGREEMENTS = 4.0  # that chance would give, before their absence marks a group's column


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's group, numbered from 0, and its neighbours in time."""

    groups: Array
    sizes: Array
    order: Array  # the rows by group, and then by time
    neighbours: Array  # (2, rows) the row before and the row after, or -1
    timed: bool  # false if the order is only that of the table

    @classmethod
    def of(cls, labels: Array, times: Array | None) -> "Grouping":
        """Group rows by label. A row whose label is negative is alone."""
        rows = np.arange(len(labels))
        groups = np.unique(np.where(labels < 0, -1 - rows, labels), return_inverse=True)[1]
        order = np.lexsort((rows if times is None else times, groups))
        joined = groups[order[1:]] == groups[order[:-1]]
        if times is not None:
            joined &= ~np.isnan(times[order[1:]])
        neighbours = np.full((2, len(rows)), -1)
        neighbours[0, order[1:][joined]] = order[:-1][joined]
        neighbours[1, order[:-1][joined]] = order[1:][joined]
        return cls(groups, np.bincount(groups), order, neighbours, times is not None)

    @property
    def is_many(self) -> bool:
        return len(self.sizes) >= MANY_GROUPS

    def shared_codes(self, variable: Variable) -> Array | None:
        """Return each group's code, or -1, if the column never varies within a group."""
        seen = np.flatnonzero(variable.codes >= 0)
        codes = np.full(len(self.sizes), -1, np.int32)
        codes[self.groups[seen]] = variable.codes[seen]
        if (codes[self.groups[seen]] != variable.codes[seen]).any():
            return None
        differ = 1 - np.square(variable.counts / max(len(seen), 1)).sum()
        return codes if (len(seen) - (codes >= 0).sum()) * differ >= _LEAST_DISAGREEMENTS else None

    def firsts(self, rows: Array) -> Array:
        """Return the first of these sorted rows in each group that has any, sorted."""
        return np.sort(rows[np.unique(self.groups[rows], return_index=True)[1]])

    def ranks(self, rows: Array) -> Array:
        """Return for each of these rows how many of them come before it in its group."""
        marked = np.zeros(len(self.groups), bool)
        marked[rows] = True
        ordered = self.order[marked[self.order]]
        groups, ranks = self.groups[ordered], np.zeros(len(self.groups), np.int64)
        ranks[ordered] = np.arange(len(ordered)) - groups.searchsorted(groups)
        return np.asarray(ranks[rows])

    def shrinkage(self, variable: Variable) -> tuple[float, float]:
        """Return k and s such that s * sum / (count + k) estimates a group's effect, standardised.

        k is the ratio of the variances within and between groups, by the analysis of variance.
        """
        seen = variable.codes >= 0
        values, groups = variable.features[variable.codes[seen], 0], self.groups[seen]
        counts = np.bincount(groups)
        means = np.bincount(groups, values) / np.maximum(counts, 1)
        within = np.square(values - means[groups]).sum() / max(len(values) - (counts > 0).sum(), 1)
        within = max(float(within), 1e-3)
        between = max(float(values.var()) - within, within / 50)
        others = max(float(self.sizes @ self.sizes) / len(self.groups) - 1, 1)
        ratio = within / between
        return ratio, (others + ratio) / others / (between + within / others) ** 0.5


@kernel
def summarise(
    features: Array,
    source: int,
    target: int,
    count: int,
    codes: Array,
    groups: Array,
    neighbours: Array,
    shrinkage: tuple[float, float],
) -> None:
    """Write four blocks of `count` features at `target`, from the `count` at `source`.

    They are the shrunk mean of the group's other rows, the value before, the value after, and the
    group's mean. A first or last visit takes its one neighbour twice.
    """
    ratio, scale = shrinkage
    for n in range(count):
        totals, values = np.zeros((len(groups), 2), np.float32), np.zeros(len(groups), np.float32)
        for row in range(len(groups)):
            values[row] = features[row // CHUNK, source + n, row % CHUNK]
            totals[groups[row], 0] += values[row]
            totals[groups[row], 1] += codes[row] != ABSENT
        for row in range(len(groups)):
            chunk, lane, own = row // CHUNK, row % CHUNK, target + n
            whole, size = totals[groups[row], 0], totals[groups[row], 1]
            others = size - (codes[row] != ABSENT)
            features[chunk, own, lane] = scale * (whole - values[row]) / (others + ratio)
            for side in range(2):
                near = neighbours[side, row]
                if near < 0 or codes[near] == ABSENT:
                    near = neighbours[1 - side, row]
                features[chunk, own + (1 + side) * count, lane] = values[near] if near >= 0 else 0
            features[chunk, own + 3 * count, lane] = whole / max(size, 1)
