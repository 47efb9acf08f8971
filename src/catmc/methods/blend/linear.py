"""Ordered columns as one Gaussian vector with a full covariance: a factor model of any rank.

It suits tables, such as genotypes, in which each column is nearly a linear function of others and
the rank is in the hundreds. Very wide tables are cut into independent panels of columns.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy.linalg

from catmc.data.cells import Layout
from catmc.methods.blend.member import Learner, RowValues, Table
from catmc.runtime import lanes
from catmc.runtime.jit import Array, bare_kernel
from catmc.runtime.pool import Pool
from catmc.runtime.products import dot
from catmc.runtime.record import Fields, Record

_SWEEPS = 24
_OVERSHOOT = 0.6  # over-relaxation: near-duplicate columns make plain Gauss-Seidel crawl
_ROWS = 64  # rows relaxed together, so that they and a line of the precision stay in cache
_TAILS = 3.0  # degrees of freedom of the Student density that scores each category
_STEPS = 14
_AVERAGED = 5  # the last steps, whose covariances are averaged
_DRAW_SWEEPS = 2
_RIDGE = 4.0  # rows' worth of independence between the columns
MOST_COLUMNS = 1000  # in a panel
_PILOT_FROM = 5 * MOST_COLUMNS  # columns, from which the fit is first tried on a few
_PILOT_RUNS, _PILOT_SHARE = 4, 0.2  # runs of neighbouring columns, and their share of all
_SPARSE_PILOT_FROM = 2e8  # holes times columns, likewise, in a table that is mostly holes
NO_NOISE = np.zeros(0, np.float32)


class Panel(NamedTuple):
    columns: Array
    positions: Array  # (columns, width) each category's value, less the column's mean
    precision: Array  # (columns, padded columns)

    def values(self, codes: Array) -> tuple[Array, Array]:
        """The rows' values, with each hole at its column's mean, and where the holes are."""
        own = codes[:, self.columns]
        holes = np.ascontiguousarray(own < 0)
        values = self.positions[np.arange(len(self.columns)), own]
        return lanes.pad(np.where(holes, np.float32(0), values)), holes

    def relax(self, values: Array, holes: Array, sweeps: int, noise: Array = NO_NOISE) -> None:
        """Move the holes towards their conditional mean or, with noise, draw them."""
        _relax(self.precision, values, holes, sweeps, noise)


@dataclass(frozen=True, eq=False)
class Linear:
    KIND: ClassVar[str] = "linear"

    panels: tuple[Panel, ...]
    sweeps: int = _SWEEPS
    tails: float = _TAILS

    def record(self) -> Fields:
        panels = [
            one._asdict() | {"precision": one.precision[:, : len(one.columns)]}
            for one in self.panels
        ]
        return {"panels": panels, "sweeps": self.sweeps, "tails": self.tails}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        panels = []
        for part in record.parts("panels"):
            columns = part.indices("columns", range(len(layout.column_scale)), None)
            part.require(count := len(columns), "columns")
            positions = part.array("positions", np.float32, count, layout.width)
            precision = lanes.pad(part.array("precision", np.float32, count, count))
            panels.append(Panel(columns.astype(np.int64), positions, precision))
        record.require(record["sweeps"] in range(1000), "sweeps")
        return cls(tuple(panels), record["sweeps"], float(record["tails"]))

    @classmethod
    def learners(cls, table: Table, rng: np.random.Generator, pool: Pool) -> list[Learner]:
        lines = np.zeros((len(table.positions), table.layout.width))
        for line, found in zip(lines, table.positions, strict=True):
            if found is not None:
                line[: len(found)] = found
        lines = lines[table.layout.column_scale]
        ordered = np.flatnonzero(lines.any(axis=1))
        holes = table.codes.size - table.cells
        sparse = holes > 3 * table.cells and holes * len(ordered) > _SPARSE_PILOT_FROM
        costly = sparse or len(ordered) >= _PILOT_FROM
        learner = LinearLearner(ordered, lines[ordered], costly, *rng.spawn(1))
        return [learner] if len(ordered) > 1 else []

    def predict(self, table: RowValues, rows: Array, columns: Array, out: Array) -> None:
        """Each cell's probabilities given the rest of its row; uniform outside the panels."""
        real = np.arange(out.shape[1]) < table.layout.column_levels[columns, None]
        out[:] = real
        for panel in self.panels:
            places = np.searchsorted(panel.columns[:-1], columns)
            inside = np.flatnonzero(panel.columns[places] == columns)
            if len(inside):
                values, holes = panel.values(table.codes)
                panel.relax(values, holes, self.sweeps)
                places, means = places[inside], np.empty(len(inside), np.float32)
                _conditional_means(panel.precision, values, rows[inside], places, means)
                gaps = panel.positions[places, : out.shape[1]] - means[:, None]
                squares = gaps**2 * panel.precision[places, places][:, None]
                out[inside] *= (1 + squares / self.tails) ** (-(self.tails + 1) / 2)
        out /= out.sum(axis=1, keepdims=True)


@bare_kernel
def _relax(precision: Array, values: Array, holes: Array, sweeps: int, noise: Array) -> None:
    drawn = 0
    for first in range(0, len(values), _ROWS):
        for _ in range(sweeps):
            for column in range(len(precision)):
                variance = 1 / precision[column, column]
                jitter = np.sqrt(variance * (1 - _OVERSHOOT**2))
                for row in range(first, min(first + _ROWS, len(values))):
                    if holes[row, column]:
                        move = -(1 + _OVERSHOOT) * variance * dot(values, row, precision, column)
                        if len(noise):
                            move += jitter * noise[drawn]
                            drawn += 1
                        values[row, column] += move


@bare_kernel
def _conditional_means(
    precision: Array, values: Array, rows: Array, columns: Array, out: Array
) -> None:
    for cell in range(len(rows)):
        row, column = rows[cell], columns[cell]
        pull = dot(values, row, precision, column)
        out[cell] = values[row, column] - pull / precision[column, column]


class LinearLearner(Learner):
    """Fits the covariance by stochastic EM: draw the holes, then take the rows' covariance.

    `positions` is (columns, width): each category's place on its line, for `columns`.
    """

    def __init__(
        self, columns: Array, positions: Array, costly: bool, rng: np.random.Generator
    ) -> None:
        self.columns, self.positions, self.costly, self.rng = columns, positions, costly, rng

    def pilot(self) -> tuple[Learner, Array] | None:
        """Return a learner of a few runs of columns, spread over the table."""
        if not self.costly:
            return None
        runs = np.array_split(np.arange(len(self.columns)), _PILOT_RUNS)
        length = int(np.clip(_PILOT_SHARE * len(runs[0]), 64, MOST_COLUMNS // 2))
        part = np.concatenate([run[max(len(run) - length, 0) // 2 :][:length] for run in runs])
        columns = self.columns[part]
        return LinearLearner(columns, self.positions[part], False, *self.rng.spawn(1)), columns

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
            noise = self.rng.standard_normal(_DRAW_SWEEPS * int(holes.sum()), np.float32)
            panel.relax(values, holes, _DRAW_SWEEPS, noise)
        return panel
