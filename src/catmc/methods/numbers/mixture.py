"""A mixture of Student distributions with full covariances, fitted by EM to rows with holes.

Each component is a linear regression of any coordinate on whichever others a row shows, so the
mixture follows clusters and curves, and needs no first guess at the holes. Components lie along
the lanes.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from catmc.runtime import lanes
from catmc.runtime.jit import Array, helper, kernel
from catmc.runtime.lanes import WIDTH, add_to, exp, largest, load, log, maximum, splat, store, total
from catmc.runtime.record import Fields, Record

_TAILS = 20.0  # degrees of freedom: fewer resist outliers, and blur the clusters
_SHARED = 3.0  # rows for each coordinate, by which a component leans on the pooled covariance
_INDEPENDENT = 1.0  # rows for each coordinate, by which that leans on its own diagonal
_LEAN = 0.7  # how far towards one row each component starts


class Conditional(NamedTuple):
    """What a mixture makes of some rows."""

    filled: Array  # (rows, coordinates) with each hole at its mean
    shares: Array  # (rows, components)
    means: Array  # (rows, components) of one coordinate, which is a hole in every row
    variances: Array  # (rows, components) of the same


@dataclass(frozen=True, eq=False)
class Mixture:
    means: Array  # (coordinates, WIDTH)
    precisions: Array  # (coordinates, coordinates, WIDTH)
    logs: Array  # (WIDTH,) the log of each component's share and normalising constant
    tails: float

    @classmethod
    def seeded(cls, values: Array, count: int, rng: np.random.Generator) -> Self:
        """Return `count` round components, each near one row of the standardised `values`."""
        seeds = np.nan_to_num(values[rng.integers(len(values), size=WIDTH)])
        precisions = np.eye(values.shape[1])[:, :, None].repeat(WIDTH, axis=2)
        logs = np.where(np.arange(WIDTH) < count, 0.0, -1e9)
        return cls(lanes.pad(_LEAN * seeds.T), lanes.pad(precisions), lanes.pad(logs), _TAILS)

    def improved(self, values: Array, noise: Array) -> Self:
        """Take one step of EM. `noise` is each coordinate's least variance."""
        size = values.shape[1]
        sums = lanes.zeros(size + 2, size + 1, WIDTH)
        self._run(values, -1, sums, np.zeros((0, size), np.float32), lanes.zeros(3, 0, WIDTH))
        lower = sums.astype(float).transpose(2, 0, 1)
        counts, weights = lower[:, size + 1, 0], lower[:, size, size]
        moves = lower[:, size, :size] / (weights[:, None] + 0.5)
        scatter = np.tril(lower[:, :size, :size]) + np.tril(lower[:, :size, :size], -1).mT
        scatter -= weights[:, None, None] * moves[:, :, None] * moves[:, None]
        pooled, rows = scatter.sum(axis=0) / len(values), _INDEPENDENT * size
        pooled += (np.diag(np.diag(pooled)) - pooled) * rows / (rows + len(values))
        prior = _SHARED * size
        covariances = (scatter + prior * pooled) / (counts[:, None, None] + prior) + np.diag(noise)
        logs = np.log(counts + 0.5) - np.linalg.slogdet(covariances)[1] / 2
        return type(self)(
            lanes.pad(self.means + moves.T),
            lanes.pad(np.linalg.inv(covariances).transpose(1, 2, 0)),
            lanes.pad(np.where(self.logs < -1e8, self.logs, logs)),
            self.tails,
        )

    def given(self, values: Array, coordinate: int) -> Conditional:
        """Condition on float32 rows, in which NaN is a hole."""
        filled, moments = values.copy(), lanes.zeros(3, len(values), WIDTH)
        self._run(values, coordinate, lanes.zeros(0, 0, WIDTH), filled, moments)
        return Conditional(filled, *moments)

    def _run(self, values: Array, coordinate: int, *outputs: Array) -> None:
        size = len(self.means)
        scratch = np.zeros(size, np.int64), lanes.zeros(size + 3, size + 1, WIDTH)
        model = self.means, self.precisions, self.logs, self.tails
        _condition(*model, values, coordinate, *scratch, *outputs)

    def record(self) -> Fields:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record, size: int) -> Self:
        return cls(
            record.array("means", np.float32, size, WIDTH),
            record.array("precisions", np.float32, size, size, WIDTH),
            record.array("logs", np.float32, WIDTH),
            float(record["tails"]),
        )


@kernel
def _condition(
    means: Array,
    precisions: Array,
    logs: Array,
    tails: float,
    values: Array,
    coordinate: int,
    holes: Array,
    work: Array,
    sums: Array,
    filled: Array,
    moments: Array,
) -> None:
    """The E-step. Adds to `sums` if it has any length, and else writes `filled` and `moments`.

    `work` holds the holes' block of the precision, bordered by their pulls and the squared
    distance. Then comes the row less the means, and a spare line.
    """
    size = len(means)
    line = (size + 1) * WIDTH
    gaps = (size + 1) * line
    for row in range(len(values)):
        count = 0
        for i in range(size):
            gap = values[row, i] - load(means, i * WIDTH)
            if np.isnan(values[row, i]):
                holes[count], gap = i, splat(0.0)
                count += 1
            store(work, gaps + i * WIDTH, gap)
        distance, hole = splat(0.0), 0
        for i in range(size):
            pull = splat(0.0)
            missing = hole < count and holes[hole] == i
            for j in range(size if missing else i):
                pull += load(precisions, (i * size + j) * WIDTH) * load(work, gaps + j * WIDTH)
            if missing:
                store(work, count * line + hole * WIDTH, pull)
                for k in range(hole + 1):
                    entry = load(precisions, (i * size + holes[k]) * WIDTH)
                    store(work, hole * line + k * WIDTH, entry)
                hole += 1
            else:
                gap = load(work, gaps + i * WIDTH)
                distance += gap * (2 * pull + gap * load(precisions, i * (size + 1) * WIDTH))
        store(work, count * line + count * WIDTH, distance)

        determinant = splat(0.0)
        for k in range(count):
            determinant += log(maximum(load(work, k * line + k * WIDTH), 1e-6))
            _sweep(work, count + 1, k)
        distance = maximum(load(work, count * line + count * WIDTH), 0.0)
        freedom = tails + size - count
        density = load(logs, 0) - 0.5 * (determinant + freedom * log(1 + distance / tails))
        shares = exp(maximum(density - largest(density), -25.0))
        shares = shares / total(shares)
        inflation = (tails + distance) / freedom
        for k in range(count):
            store(work, gaps + holes[k] * WIDTH, 0 - load(work, count * line + k * WIDTH))

        if len(sums):
            store(work, gaps + size * WIDTH, splat(1.0))
            for i in range(size + 1):
                gap = shares / inflation * load(work, gaps + i * WIDTH)
                for j in range(i + 1):
                    add_to(sums, i * line + j * WIDTH, gap * load(work, gaps + j * WIDTH))
            for k in range(count):
                for j in range(k + 1):
                    entry = 0 - shares * load(work, k * line + j * WIDTH)
                    add_to(sums, holes[k] * line + holes[j] * WIDTH, entry)
            add_to(sums, gaps, shares)
            continue
        store(moments, row * WIDTH, shares)
        for k in range(count):
            mean = load(means, holes[k] * WIDTH) + load(work, gaps + holes[k] * WIDTH)
            filled[row, holes[k]] = total(shares * mean)
            if holes[k] == coordinate:
                variance = 0 - inflation * load(work, k * line + k * WIDTH)
                store(moments, (len(values) + row) * WIDTH, mean)
                store(moments, (2 * len(values) + row) * WIDTH, maximum(variance, 0.0))


@helper
def _sweep(work: Array, size: int, pivot: int) -> None:
    """The sweep operator, on the lower triangle of a symmetric matrix."""
    line = work.shape[1] * WIDTH
    spare = (len(work) - 1) * line
    inverse = 1 / maximum(load(work, pivot * line + pivot * WIDTH), 1e-6)
    for i in range(size):
        store(work, spare + i * WIDTH, load(work, max(i, pivot) * line + min(i, pivot) * WIDTH))
    for i in range(size):
        ratio = load(work, spare + i * WIDTH) * inverse
        for j in range(i + 1):
            add_to(work, i * line + j * WIDTH, 0 - ratio * load(work, spare + j * WIDTH))
    for i in range(size):
        ratio = load(work, spare + i * WIDTH) * inverse
        store(work, max(i, pivot) * line + min(i, pivot) * WIDTH, ratio)
    store(work, pivot * line + pivot * WIDTH, 0 - inverse)
