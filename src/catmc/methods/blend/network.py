"""Each column regressed on the rest of its row.

    u_ij      = max(0, b + sum over l != j of E[l, y_il])
    logit_ijk = a_jk + u_ij . v_jk + sum over j's neighbours l of D[j, l, y_il, k]

The first term is a factor model whose row factors are read off the row's other cells, so that they
can bend; the second is the column-to-column term, for close pairs. A hole adds nothing. Taking one
cell out of the row's sum is a subtraction, so a pass costs the same as for a factor model.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from catmc.data.cells import Layout
from catmc.methods.association import nearest_columns
from catmc.methods.blend.member import Learner, RowValues, Table
from catmc.methods.blend.softmax import softmax
from catmc.runtime import lanes
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array, helper, index, kernel
from catmc.runtime.lanes import (
    WIDTH,
    add_to,
    load,
    maximum,
    one_lane,
    splat,
    sqrt,
    store,
    where_positive,
)
from catmc.runtime.pool import Pool
from catmc.runtime.products import dot
from catmc.runtime.record import Fields, Record

TOTAL, HIDDEN, CARRY = range(3)  # lines of the scratch array that is as wide as the factors
_SIZE = 64
_RATE = 0.01
_DECAY = 7.0  # the precision of the Gaussian prior on each factor weight
_DIRECT_DECAY = 2.0  # relative to that
_DROP = 0.2  # the share of a row's cells hidden from the others in training
_KEPT = 1 - 0.7 * _DROP  # a sparser row is read with larger weights, so not quite 1 - _DROP
_VISITS = 4e6  # cells visited in a full run, within the limits on epochs
_MOST_EPOCHS = 25
_MOST_PAIRS = 4096  # of categories, in one column-to-column table
_FULL_SIZE_CATEGORIES = 20_000  # beyond which the layer and the neighbours shrink in proportion
_CELL_COST = 16  # the levels of a cell that counts as one visit
_NEIGHBOURS = 12


class Wiring(NamedTuple):
    neighbours: Array  # (columns, most neighbours) int32, with -1 after the last
    places: Array  # (columns, 1 + most neighbours) where a_j, then each D[j, l], begins in `direct`


class Network(NamedTuple):
    factors: Array  # (2 * all categories + 1, size): E, then v, then b
    direct: Array  # flat; each line of a or D is as long as its column's padded levels
    wiring: Wiring

    def scratch(self, levels: int) -> tuple[Array, Array]:
        return lanes.zeros(3, self.factors.shape[1]), lanes.zeros(1, lanes.padded(levels))


@dataclass(frozen=True, eq=False)
class NetworkMember:
    KIND: ClassVar[str] = "network"

    layout: Layout
    network: Network

    def predict(self, table: RowValues, rows: Array, columns: Array, out: Array) -> None:
        scratch = self.network.scratch(out.shape[1])
        _predict(self.network, table.codes, table.layout.starts, rows, columns, *scratch, out)

    def record(self) -> Fields:
        factors, direct, wiring = self.network
        real = _real_weights(self.layout, wiring, len(direct))
        return {"factors": factors, "direct": direct[real], "neighbours": wiring.neighbours}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        columns = len(layout.column_scale)
        wiring, length = wire(
            layout, record.indices("neighbours", range(-1, columns), columns, None)
        )
        direct, real = lanes.zeros(length), _real_weights(layout, wiring, length)
        direct[real] = record.array("direct", np.float32, int(real.sum()))
        factors = record.array("factors", np.float32, 2 * layout.starts[-1] + 1, None)
        return cls(layout, Network(lanes.pad(factors), direct, wiring))

    @classmethod
    def learners(cls, table: Table, rng: np.random.Generator, pool: Pool) -> list[Learner]:
        share = np.clip(_FULL_SIZE_CATEGORIES / len(table.base), 0.25, 1)
        neighbours = nearest_columns(table.codes, table.layout, round(share * _NEIGHBOURS), pool)
        size = lanes.padded(int(share * _SIZE))
        return [NetworkLearner(affordable(table.layout, neighbours), size, *rng.spawn(1))]


@helper
def read_row(factors: Array, row: Array, starts: Array, work: Array) -> None:
    size = factors.shape[1]
    for h in range(0, size, WIDTH):
        store(work, TOTAL * size + h, load(factors, (len(factors) - 1) * size + h))
    for column in range(len(row)):
        if row[column] >= 0:
            for h in range(0, size, WIDTH):
                line = (starts[column] + row[column]) * size
                add_to(work, TOTAL * size + h, load(factors, line + h))


@helper
def forward(
    network: Network, row: Array, column: int, starts: Array, work: Array, probabilities: Array
) -> None:
    """After `read_row`: leave u in the `HIDDEN` line of `work`, and fill `probabilities`."""
    factors, direct, (neighbours, places) = network
    size, first, levels = factors.shape[1], starts[column], starts[column + 1] - starts[column]
    own, seen = (first + max(row[column], 0)) * size, np.float32(row[column] >= 0)
    for h in range(0, size, WIDTH):
        others = load(work, TOTAL * size + h) - seen * load(factors, own + h)
        store(work, HIDDEN * size + h, maximum(others, 0.0))
    width = (levels + WIDTH - 1) // WIDTH * WIDTH
    for k in range(0, levels, WIDTH):
        logits = load(direct, places[column, 0] + k)
        for n in range(neighbours.shape[1]):
            if neighbours[column, n] < 0:
                break
            code = row[neighbours[column, n]]
            line = places[column, n + 1] + max(code, 0) * width
            logits += np.float32(code >= 0) * load(direct, line + k)
        for lane in range(min(WIDTH, levels - k)):
            score = dot(work, HIDDEN, factors, starts[-1] + first + k + lane)
            logits += lanes.one_lane(lane) * score
        store(probabilities, k, logits)
    softmax(probabilities, 0, 0, levels)


@kernel
def _predict(
    network: Network,
    codes: Array,
    starts: Array,
    rows: Array,
    columns: Array,
    work: Array,
    probabilities: Array,
    out: Array,
) -> None:
    for cell in range(len(rows)):
        row, column = codes[rows[cell]], index(columns[cell])
        if cell == 0 or rows[cell] != rows[cell - 1]:
            read_row(network.factors, row, starts, work)
        forward(network, row, column, starts, work, probabilities)
        for k in range(starts[column + 1] - starts[column]):
            out[cell, k] = probabilities[0, k]


def affordable(layout: Layout, neighbours: Array) -> Array:
    """Return the neighbours whose table of pairs is small enough, with -1 after the last."""
    levels = layout.column_levels.astype(np.int64)
    small = levels[neighbours] * levels[:, None] <= _MOST_PAIRS
    order = np.argsort(~small, axis=1, kind="stable")
    return np.take_along_axis(np.where(small, neighbours, -1), order, 1).astype(np.int32)


def _real_weights(layout: Layout, wiring: Wiring, length: int) -> Array:
    """Mark the entries of `direct` that are not padding."""
    firsts = wiring.places[:, 0]
    column = np.repeat(np.arange(len(firsts)), np.diff(np.append(firsts, length)))
    levels = layout.column_levels[column]
    return np.asarray((np.arange(length) - firsts[column]) % (-(-levels // WIDTH) * WIDTH) < levels)


def wire(layout: Layout, neighbours: Array) -> tuple[Wiring, int]:
    """Return where each column's direct terms lie, and their total length."""
    levels = layout.column_levels.astype(np.int64)
    lines = np.column_stack([np.ones_like(levels), np.where(neighbours < 0, 0, levels[neighbours])])
    places = pointers_of((lines * (-(-levels // WIDTH) * WIDTH)[:, None]).ravel())
    return Wiring(neighbours, places[:-1].reshape(lines.shape)), int(places[-1])


class NetworkLearner(Learner):
    """Fits the network by Adam on the pseudo-likelihood: each cell given the rest of its row.

    What it learns is added to the columns' own log shares, towards which it decays.
    """

    def __init__(self, neighbours: Array, size: int, rng: np.random.Generator) -> None:
        self.neighbours, self.size, self.rng = neighbours, size, rng

    def first(self, table: Table) -> NetworkMember:
        layout, count = table.layout, len(table.base)
        self.wiring, length = wire(layout, self.neighbours)
        self.shape = (2 * count + 1, self.size)
        # The weights, their gradient, Adam's two moments, and what the weights decay towards.
        self.arrays = lanes.zeros(5, math.prod(self.shape) + length)
        column = np.repeat(np.arange(len(layout.column_scale)), layout.column_levels)
        places = self.wiring.places[column, 0] + np.arange(count) - layout.starts[column]
        self._view(4).direct[places] = np.log(table.base)
        self.arrays[0] = self.arrays[4]
        spread = 0.5 / math.sqrt(len(layout.column_scale))
        self._view(0).factors[:count] = spread * self.rng.standard_normal((count, self.size))
        self.steps = 0
        return self._train(table, 1.0)

    def final(self, table: Table) -> NetworkMember:
        self.arrays = lanes.pad(self.arrays)  # a copy
        return self._train(table, 0.5)

    def _view(self, line: int) -> Network:
        flat, split = self.arrays[line], math.prod(self.shape)
        return Network(flat[:split].reshape(self.shape), flat[split:], self.wiring)

    def _train(self, table: Table, share: float) -> NetworkMember:
        """`share` of the full run, whose rate is flat for the first half and then falls to 0."""
        rows = len(table.codes)
        costs = np.maximum(table.layout.column_levels / _CELL_COST, 1)
        visits = np.count_nonzero(table.codes >= 0, axis=0) @ costs
        epochs = int(np.clip(_VISITS / max(visits, 1), 4, _MOST_EPOCHS))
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
        return NetworkMember(table.layout, self._network())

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
    probabilities: Array,
    batch: int,
    steps: int,
    rate: float,
    decay: float,
) -> int:
    for first in range(0, len(inputs), batch):
        for row in range(first, min(first + batch, len(inputs))):
            _learn_row(network, gradient, inputs[row], targets[row], starts, work, probabilities)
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
    probabilities: Array,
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
        forward(network, shown, column, starts, work, probabilities)
        first, levels = starts[column], starts[column + 1] - starts[column]
        width = (levels + WIDTH - 1) // WIDTH * WIDTH
        for k in range(0, levels, WIDTH):
            error = one_lane(truth[column] - k) - load(probabilities, k)
            store(probabilities, k, error)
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
                back += probabilities[0, k] * load(factors, line)
                add_to(gradient.factors, line, probabilities[0, k] * hidden)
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
