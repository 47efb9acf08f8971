"""Fitting latent classes by EM, with each class's shares smoothed towards the column's."""

import numpy as np

from catmc.kernels import lanes
from catmc.kernels.jit import Array
from catmc.model.classes import Classes
from catmc.solvers.tables.job import Table

_STEPS = 14
_FINAL_STEPS = 2


class ClassLearner:
    """`sizes` is the number of classes in each fit, and `smoothing` counts as that many rows.

    Each class starts at the columns' shares, with a `lean` towards one row. A strong lean finds
    small clusters; a weak one splits only on columns that go together.
    """

    def __init__(
        self, sizes: list[int], smoothing: float, lean: float, rng: np.random.Generator
    ) -> None:
        self.sizes, self.smoothing, self.lean, self.rng = sizes, smoothing, lean, rng

    def first(self, table: Table) -> Classes:
        self.classes = self._improve(self._seeded(table), table, _STEPS)
        return self.classes

    def final(self, table: Table) -> Classes:
        """The same fits carried on, and as many again from new starts."""
        old = self._improve(self.classes, table, _FINAL_STEPS)
        if table.stopped():
            return old
        new = self._improve(self._seeded(table), table, _STEPS)
        edges = np.append(old.edges, old.edges[-1] + new.edges[1:])
        return Classes(lanes.pad(np.hstack([old.shares, new.shares])), edges)

    def _seeded(self, table: Table) -> Classes:
        edges = np.cumsum([0, *self.sizes])
        shares = lanes.zeros(len(table.base) + 1, edges[-1])
        shares[:-1], shares[-1] = table.base[:, None], 1
        seeds = table.codes[self.rng.integers(len(table.codes), size=edges[-1])]
        owner, column = np.nonzero(seeds >= 0)
        shares[table.layout.starts[column] + seeds[owner, column], owner] += self.lean
        return Classes(_normalised(shares, table), edges)

    def _improve(self, classes: Classes, table: Table, steps: int) -> Classes:
        for _ in range(steps):
            counts = table.marks.counts(classes)
            counts[:-1] += np.float32(self.smoothing) * table.base[:, None]
            counts[-1] = (counts[-1] + 0.1) / len(table.codes)
            classes = Classes(_normalised(counts, table), classes.edges)
            if table.stopped():
                break
        return classes


def _normalised(counts: Array, table: Table) -> Array:
    layout = table.layout
    counts[:-1] /= layout.column_totals(counts[:-1]).repeat(layout.column_levels, 0)
    return counts
