"""Fitting the full covariance by stochastic EM: draw the holes, then take the rows' covariance."""

import numpy as np
import scipy.linalg

from catmc.kernels import lanes
from catmc.kernels.jit import Array
from catmc.model.linear import Linear, Panel
from catmc.solvers.tables.job import Table

_STEPS = 14
_AVERAGED = 5  # the last steps, whose covariances are averaged
_SWEEPS = 2
_RIDGE = 4.0  # rows' worth of independence between the columns
MOST_COLUMNS = 1000  # in a panel


class LinearLearner:
    """`positions` is (columns, width): each category's place on its line, for `columns`."""

    def __init__(self, columns: Array, positions: Array, rng: np.random.Generator) -> None:
        self.columns, self.positions, self.rng = columns, positions, rng

    def pilot(self) -> "LinearLearner":
        """A learner of the middle two panels, which says cheaply whether the rest are worth it."""
        middle = len(self.columns) // 2
        part = slice(max(middle - MOST_COLUMNS, 0), middle + MOST_COLUMNS)
        return LinearLearner(self.columns[part], self.positions[part], *self.rng.spawn(1))

    def first(self, table: Table) -> Linear:
        count = -(-len(self.columns) // min(MOST_COLUMNS, max(len(table.codes) // 2, 32)))
        parts = np.array_split(np.arange(len(self.columns)), count)
        return Linear(tuple(self._panel(table, part) for part in parts))

    def final(self, table: Table) -> Linear:
        """A warm start would inherit the earlier fit's noise, which the shrinking ridge avoids."""
        return self.first(table)

    def _panel(self, table: Table, part: Array) -> Panel:
        columns, positions = self.columns[part], self.positions[part]
        shares = table.layout.spread(table.base)[columns]
        centred = positions - (shares * positions).sum(axis=1, keepdims=True)
        variances = (shares * centred**2).sum(axis=1) + 1e-3
        panel = Panel(columns, centred.astype(np.float32), np.zeros(0))
        values, holes = panel.values(table.codes)
        count, size = holes.shape
        mean = np.zeros((size, size))
        for step in range(_STEPS + 1):
            products = (values.T @ values)[:size, :size]
            mean += (products - mean) / max(step - _STEPS + _AVERAGED, 1)
            last = step == _STEPS or table.stopped()
            # A ridge that starts large lets the holes mix quickly while the estimate is rough.
            ridge = _RIDGE + count * 0.1 * 0.5**step
            covariance = ((mean if last else products) + np.diag(ridge * variances)) / (
                count + ridge
            )
            precision = scipy.linalg.inv(covariance, check_finite=False)
            panel = panel._replace(precision=lanes.pad(precision))
            if last:
                break
            noise = self.rng.standard_normal(_SWEEPS * int(holes.sum()), np.float32)
            panel.relax(values, holes, _SWEEPS, noise)
        return panel
