"""Mixtures that fill the rest of a row, so that regressions have complete predictors.

The column to be predicted is hidden first, and its own fill is one more predictor. Each mixture is
fitted without a part of the rows, and only those mixtures refill a row to be learned from. So a
regression learns from fills that are no better than a new row's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from catmc.data.cells import Layout
from catmc.methods.numbers.coding import Coding
from catmc.methods.numbers.mixture import Mixture
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record

LEAST_ROWS = 20
_MOST_ROWS = 12_000  # that one mixture learns from
_ROWS_PER_COMPONENT = 20
_NODES = np.array([-1.0, 0.0, 1.0], np.float32)[:, None, None] * 3**0.5  # Gauss-Hermite
_NODE_WEIGHTS = np.array([1, 4, 1]) / 6


class Effort(NamedTuple):
    rounds: int  # each cuts the rows into parts afresh
    parts: int
    steps: int  # of EM


class Refilled(NamedTuple):
    """Rows without one column. The rest is of that column, if it is numeric."""

    inputs: Array  # (rows, coordinates)
    scores: Array  # (rows,) the mean on the transformed scale
    spreads: Array  # (rows,) the standard deviation on it
    means: Array  # (rows,) the mean on the column's own scale


@dataclass(frozen=True, eq=False)
class Refiller:
    coding: Coding
    mixtures: tuple[Mixture, ...]

    @classmethod
    def fit(
        cls,
        coding: Coding,
        values: Array,
        effort: Effort,
        rng: np.random.Generator,
        pool: Pool,
        stopped: Callable[[], object],
    ) -> tuple[Self, Array]:
        """Fit coded rows. Also return (mixtures, rows) marks on the rows that each left out."""
        # Equal rows get equal keys, so that no mixture has seen a copy of a row that it left out.
        keys = np.nan_to_num(values, nan=7.0).astype(float) @ rng.random(values.shape[1])
        parts = (keys * rng.uniform(1e5, 1e6, (effort.rounds, 1)) % 1 * effort.parts).astype(int)
        left_out = (parts[:, None] == np.arange(effort.parts)[:, None]).reshape(-1, len(values))
        noise, streams = coding.noise, rng.spawn(len(left_out))

        def one(number: int) -> Mixture:
            rows = np.flatnonzero(~left_out[number] | left_out[number].all())
            own = values[streams[number].permutation(rows)[:_MOST_ROWS]]
            count = max(len(own) // _ROWS_PER_COMPONENT, 1)
            mixture = Mixture.seeded(own, count, streams[number])
            for _ in range(effort.steps):
                mixture = mixture.improved(own, noise)
                if stopped():
                    break
            return mixture

        return cls(coding, tuple(pool.map(one, range(len(left_out))))), left_out

    def refill(
        self,
        values: Array,
        column: int,
        bounds: tuple[float, float] | None = None,
        left_out: Array | None = None,
    ) -> Refilled:
        """Hide a column in coded rows, and fill every hole. A numeric column has `bounds`."""
        place = self.coding.columns.tolist().index(column)
        start, stop = self.coding.starts[place : place + 2]
        values = values.copy()
        values[:, start:stop] = np.nan
        inputs, sums = np.zeros_like(values), np.zeros((3, len(values)))
        for number, mixture in enumerate(self.mixtures):
            rows = slice(None) if left_out is None else np.flatnonzero(left_out[number])
            filled, shares, means, variances = mixture.given(values[rows], start)
            inputs[rows] += filled
            sums[0, rows] += 1
            if bounds is not None:
                transform = self.coding.transform_of(column)
                sums[1, rows] += np.vecdot(shares, means**2 + variances)
                nodes = transform.offsets(means + _NODES * np.sqrt(variances), *bounds)
                sums[2, rows] += transform.width * (_NODE_WEIGHTS @ np.vecdot(shares, nodes))
        inputs /= sums[0, :, None]
        scores, origin = inputs[:, start], 0 if bounds is None else transform.origin
        spreads = np.sqrt(np.maximum(sums[1] / sums[0] - scores**2, 1e-5))
        return Refilled(inputs, scores, spreads, origin + sums[2] / sums[0])

    def record(self) -> Fields:
        return {"coding": self.coding.record(), "mixtures": [m.record() for m in self.mixtures]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        coding = Coding.from_record(record.part("coding"), layout)
        mixtures = [Mixture.from_record(one, coding.starts[-1]) for one in record.parts("mixtures")]
        record.require(mixtures, "mixtures")
        return cls(coding, tuple(mixtures))
