"""Ordered columns as one Gaussian vector with a full covariance: a factor model of any rank.

It suits tables, such as genotypes, in which each column is nearly a linear function of others and
the rank is in the hundreds. Very wide tables are cut into independent panels of columns.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from catmc.kernels import lanes
from catmc.kernels.jit import Array, kernel
from catmc.kernels.products import dot
from catmc.model.storage import stored

_SWEEPS = 24
_OVERSHOOT = 0.6  # over-relaxation: near-duplicate columns make plain Gauss-Seidel crawl
_ROWS = 64  # rows relaxed together, so that they and a line of the precision stay in cache
_TAILS = 3.0  # degrees of freedom of the Student density that scores each category
NO_NOISE = np.zeros(0, np.float32)


@stored("linear-panel")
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


@stored("linear")
@dataclass(frozen=True, eq=False)
class Linear:
    panels: tuple[Panel, ...]

    def predict(self, codes: Array, starts: Array, rows: Array, columns: Array, out: Array) -> None:
        """Each cell's probabilities given the rest of its row; uniform outside the panels."""
        real = np.arange(out.shape[1]) < np.diff(starts)[columns, None]
        out[:] = real
        for panel in self.panels:
            places = np.searchsorted(panel.columns[:-1], columns)
            inside = np.flatnonzero(panel.columns[places] == columns)
            if len(inside):
                values, holes = panel.values(codes)
                panel.relax(values, holes, _SWEEPS)
                places, means = places[inside], np.empty(len(inside), np.float32)
                _conditional_means(panel.precision, values, rows[inside], places, means)
                gaps = panel.positions[places] - means[:, None]
                squares = gaps**2 * panel.precision[places, places][:, None]
                out[inside] *= (1 + squares / _TAILS) ** (-(_TAILS + 1) / 2)
        out /= out.sum(axis=1, keepdims=True)


@kernel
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


@kernel
def _conditional_means(
    precision: Array, values: Array, rows: Array, columns: Array, out: Array
) -> None:
    for cell in range(len(rows)):
        row, column = rows[cell], columns[cell]
        pull = dot(values, row, precision, column)
        out[cell] = values[row, column] - pull / precision[column, column]
