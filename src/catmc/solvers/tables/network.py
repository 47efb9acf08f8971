"""Fitting the network by Adam on the pseudo-likelihood: each cell given the rest of its row."""

import math

import numpy as np

from catmc.data.cells import Layout
from catmc.kernels import lanes
from catmc.kernels.compressed import pointers_of
from catmc.kernels.jit import Array, helper, kernel
from catmc.kernels.lanes import WIDTH, add_to, load, one_lane, splat, sqrt, store, where_positive
from catmc.model.network import CARRY, HIDDEN, Network, Wiring, forward, read_row
from catmc.solvers.tables.job import Table

_SIZE = 64
_RATE = 0.01
_DECAY = 7.0  # the precision of the Gaussian prior on each factor weight
_DIRECT_DECAY = 2.0  # relative to that
_DROP = 0.2  # the share of a row's cells hidden from the others in training
_KEPT = 1 - 0.7 * _DROP  # a sparser row is read with larger weights, so not quite 1 - _DROP
_VISITS = 4e6  # cells visited in a full run, within the limits on epochs
_MOST_EPOCHS = 25
_MOST_PAIRS = 4096  # of categories, in one column-to-column table


def wire(layout: Layout, neighbours: Array) -> tuple[Wiring, int]:
    """Where each column's direct terms lie, and their total length."""
    levels = layout.column_levels.astype(np.int64)
    small = levels[neighbours] * levels[:, None] <= _MOST_PAIRS
    order = np.argsort(~small, axis=1, kind="stable")
    neighbours = np.take_along_axis(np.where(small, neighbours, -1), order, 1).astype(np.int32)
    lines = np.column_stack([np.ones_like(levels), np.where(neighbours < 0, 0, levels[neighbours])])
    places = pointers_of((lines * (-(-levels // WIDTH) * WIDTH)[:, None]).ravel())
    return Wiring(neighbours, places[:-1].reshape(lines.shape)), int(places[-1])


class NetworkLearner:
    """What it learns is added to the columns' own log shares, towards which it decays."""

    def __init__(self, neighbours: Array, rng: np.random.Generator) -> None:
        self.neighbours, self.rng = neighbours, rng

    def first(self, table: Table) -> Network:
        layout, count = table.layout, len(table.base)
        self.wiring, length = wire(layout, self.neighbours)
        self.shape = (2 * count + 1, _SIZE)
        # The weights, their gradient, Adam's two moments, and what the weights decay towards.
        self.arrays = lanes.zeros(5, math.prod(self.shape) + length)
        column = np.repeat(np.arange(len(layout.column_scale)), layout.column_levels)
        places = self.wiring.places[column, 0] + np.arange(count) - layout.starts[column]
        self._view(4).direct[places] = np.log(table.base)
        self.arrays[0] = self.arrays[4]
        spread = 0.5 / math.sqrt(len(layout.column_scale))
        self._view(0).factors[:count] = spread * self.rng.standard_normal((count, _SIZE))
        self.steps = 0
        return self._train(table, 1.0)

    def final(self, table: Table) -> Network:
        self.arrays = lanes.pad(self.arrays)  # a copy
        return self._train(table, 0.5)

    def _view(self, line: int) -> Network:
        flat, split = self.arrays[line], math.prod(self.shape)
        return Network(flat[:split].reshape(self.shape), flat[split:], self.wiring)

    def _train(self, table: Table, share: float) -> Network:
        """`share` of the full run, whose rate is flat for the first half and then falls to 0."""
        rows = len(table.codes)
        epochs = int(np.clip(_VISITS / max(table.cells, 1), 4, _MOST_EPOCHS))
        batch = int(np.clip(rows // 40, 16, 128))
        weights, decay = self._view(0), _DECAY * batch / rows
        for epoch in range(epochs - round(share * epochs), epochs):
            targets = table.codes[self.rng.permutation(rows)]
            shown = self.rng.integers(256, size=targets.shape, dtype=np.uint8) >= int(256 * _DROP)
            self.steps = _epoch(
                weights, self._view(1), self.arrays, np.where(shown, targets, np.int16(-1)),
                targets, table.layout.starts, *weights.scratch(table.layout.width), batch,
                self.steps, _RATE * min(1.0, 2 * (1 - epoch / epochs)), decay,
            )  # fmt: skip
            if table.stopped():
                break
        return self._network()

    def _network(self) -> Network:
        """A copy of the weights, scaled for rows from which nothing is dropped."""
        factors, direct, wiring = self._view(0)
        scales = np.full(wiring.places.shape, _KEPT, np.float32)
        scales[:, 0] = 1
        lengths = np.diff(np.append(wiring.places.ravel(), len(direct)))
        factors = lanes.pad(factors)
        factors[: len(factors) // 2] *= _KEPT
        return Network(factors, lanes.pad(direct * scales.ravel().repeat(lengths)), wiring)


@kernel
def _epoch(
    network: Network,
    gradient: Network,
    arrays: Array,
    inputs: Array,
    targets: Array,
    starts: Array,
    work: Array,
    chances: Array,
    batch: int,
    steps: int,
    rate: float,
    decay: float,
) -> int:
    for first in range(0, len(inputs), batch):
        for row in range(first, min(first + batch, len(inputs))):
            _learn_row(network, gradient, inputs[row], targets[row], starts, work, chances)
        steps += 1
        _adam(arrays, 0, network.factors.size, steps, rate, decay)
        _adam(arrays, network.factors.size, arrays.shape[1], steps, rate, _DIRECT_DECAY * decay)
    return steps


@helper
def _learn_row(
    network: Network,
    gradient: Network,
    shown: Array,
    truth: Array,
    starts: Array,
    work: Array,
    chances: Array,
) -> None:
    """Add the gradient of the row's log pseudo-likelihood."""
    factors, _, (neighbours, places) = network
    size = factors.shape[1]
    read_row(factors, shown, starts, work)
    for h in range(0, size, WIDTH):
        store(work, CARRY * size + h, splat(0.0))
    for column in range(len(truth)):
        if truth[column] < 0:
            continue
        forward(network, shown, column, starts, work, chances)
        first, levels = starts[column], starts[column + 1] - starts[column]
        width = (levels + WIDTH - 1) // WIDTH * WIDTH
        for k in range(0, levels, WIDTH):
            error = one_lane(truth[column] - k) - load(chances, k)
            store(chances, k, error)
            add_to(gradient.direct, places[column, 0] + k, error)
            for n in range(neighbours.shape[1]):
                if neighbours[column, n] < 0:
                    break
                code = shown[neighbours[column, n]]
                line = places[column, n + 1] + max(code, 0) * width
                add_to(gradient.direct, line + k, np.float32(code >= 0) * error)
        own, seen = (first + truth[column]) * size, np.float32(shown[column] >= 0)
        for h in range(0, size, WIDTH):
            hidden, back = load(work, HIDDEN * size + h), splat(0.0)
            for k in range(levels):
                line = (starts[-1] + first + k) * size + h
                back += chances[0, k] * load(factors, line)
                add_to(gradient.factors, line, chances[0, k] * hidden)
            back = where_positive(hidden, back)
            add_to(work, CARRY * size + h, back)
            add_to(gradient.factors, own + h, -seen * back)
    for h in range(0, size, WIDTH):
        add_to(gradient.factors, (len(factors) - 1) * size + h, load(work, CARRY * size + h))
    for column in range(len(shown)):
        if shown[column] >= 0:
            for h in range(0, size, WIDTH):
                line = (starts[column] + shown[column]) * size
                add_to(gradient.factors, line + h, load(work, CARRY * size + h))


@helper
def _adam(arrays: Array, first: int, last: int, steps: int, rate: float, decay: float) -> None:
    """One step up the gradient, with the decay as a Gaussian prior. Clears the gradient."""
    length = arrays.shape[1]
    fast, slow = max(0.1, 1 / steps), max(0.01, 1 / steps)
    for k in range(first, last, WIDTH):
        weights = load(arrays, k)
        # The tiny constant keeps a weight that nothing uses from decaying to a slow subnormal.
        slope = load(arrays, length + k) - decay * (weights - load(arrays, 4 * length + k)) + 1e-12
        mean = load(arrays, 2 * length + k) * (1 - fast) + fast * slope
        square = load(arrays, 3 * length + k) * (1 - slow) + slow * (slope * slope + 1e-20)
        store(arrays, k, weights + rate * mean / (sqrt(square) + 1))
        store(arrays, length + k, splat(0.0))
        store(arrays, 2 * length + k, mean)
        store(arrays, 3 * length + k, square)
