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
from catmc.methods.blend import strips
from catmc.methods.blend.member import Learner, RowValues, Table
from catmc.methods.blend.softmax import softmax
from catmc.methods.blend.strips import STRIP, Strip
from catmc.runtime import lanes
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array, bare_kernel, helper, index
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
from catmc.runtime.record import Fields, Record

_GROUP = 16  # cells of a row that go through each stage together, so that their work overlaps
_RATE = 0.015
_WIDE = 100  # columns, beyond which the rate falls, since a step moves the row's sum further
_DECAY = 7.0  # the precision of the Gaussian prior on each factor weight
_DIRECT_DECAY = 2.0  # relative to that
_DROP = 0.2  # the share of a row's cells hidden from the others in training
_KEPT = 1 - 0.7 * _DROP  # a sparser row is read with larger weights, so not quite 1 - _DROP
_VISITS = 1.5e6  # cells visited in a full run, within the limits on epochs
_MOST_EPOCHS = 18
_MOST_PAIRS = 4096  # of categories, in one column-to-column table
_FULL_SIZE_CATEGORIES = 20_000  # beyond which there are fewer neighbours, in proportion
_CELL_COST = 16  # the levels of a cell that counts as one visit
_NEIGHBOURS = 12


class Wiring(NamedTuple):
    neighbours: Array  # (columns, most neighbours) int32, with -1 after the last
    places: Array  # (columns, 1 + most neighbours) where a_j, then each D[j, l], begins in `direct`


class Network(NamedTuple):
    factors: Array  # (2 * all categories + 1, STRIP): E, then v, then b
    direct: Array  # flat; each line of a or D is as long as its column's padded levels
    wiring: Wiring

    def scratch(self, levels: int) -> "Work":
        count = self.wiring.neighbours.shape[1]
        return Work(
            lanes.zeros(_GROUP, STRIP),
            lanes.zeros(_GROUP, lanes.padded(levels)),
            np.zeros((_GROUP, count), np.int64),
            np.zeros((_GROUP, count), np.float32),
            np.zeros(_GROUP, np.int64),
        )


class Work(NamedTuple):
    """Scratch arrays, with a line for each cell of a group."""

    hidden: Array  # u
    logits: Array
    lines: Array  # where each neighbour's line of D begins
    shown: Array  # 1 for a neighbour that is observed, and else 0
    columns: Array


@dataclass(frozen=True, eq=False)
class NetworkMember:
    KIND: ClassVar[str] = "network"

    layout: Layout
    network: Network

    def predict(self, table: RowValues, rows: Array, columns: Array, out: Array) -> None:
        scratch = self.network.scratch(out.shape[1])
        _predict(self.network, table.codes, table.layout.starts, rows, columns, scratch, out)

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
        factors = record.array("factors", np.float32, 2 * layout.starts[-1] + 1, STRIP)
        return cls(layout, Network(lanes.pad(factors), direct, wiring))

    @classmethod
    def learners(cls, table: Table, rng: np.random.Generator, pool: Pool) -> list[Learner]:
        share = np.clip(_FULL_SIZE_CATEGORIES / len(table.base), 0.25, 1)
        neighbours = nearest_columns(table.codes, table.layout, round(share * _NEIGHBOURS), pool)
        return [NetworkLearner(affordable(table.layout, neighbours), *rng.spawn(1))]


@helper
def _read_row(factors: Array, row: Array, starts: Array) -> Strip:
    """Return b plus the E of each of the row's cells."""
    sums = strips.read(factors, (len(factors) - 1) * STRIP)
    for column in range(len(row)):
        line = (starts[column] + max(row[column], 0)) * STRIP
        sums = strips.plus(sums, np.float32(row[column] >= 0), strips.read(factors, line))
    return sums


@helper
def _forward(
    network: Network, row: Array, column: int, starts: Array, sums: Strip, work: Work, cell: int
) -> None:
    """Fill one line of `work` for a cell of the row, whose `_read_row` is `sums`."""
    factors, direct, (neighbours, places) = network
    j, c = np.uint64(column), np.uint64(cell)  # unsigned, to spare the test for negative indices
    first, levels = starts[j], starts[j + np.uint64(1)] - starts[j]
    own = strips.read(factors, (first + max(row[j], 0)) * STRIP)
    a, b, d, e = strips.plus(sums, -np.float32(row[j] >= 0), own)
    hidden = maximum(a, 0.0), maximum(b, 0.0), maximum(d, 0.0), maximum(e, 0.0)
    strips.write(work.hidden, cell * STRIP, hidden)
    width = (levels + WIDTH - 1) & -WIDTH
    for k in range(0, levels, WIDTH):
        logits, scores = load(direct, places[j, 0] + k), splat(0.0)
        for n in range(neighbours.shape[1]):
            if neighbours[j, n] < 0:
                break
            code = row[np.uint32(neighbours[j, n])]
            line, shown = places[j, n + 1] + max(code, 0) * width, np.float32(code >= 0)
            work.lines[c, n], work.shown[c, n] = line, shown
            logits += shown * load(direct, line + k)
        for lane in range(min(WIDTH, levels - k)):
            weights = strips.read(factors, (len(factors) // 2 + first + k + lane) * STRIP)
            scores += one_lane(lane) * strips.inner(hidden, weights)
        store(work.logits, cell * work.logits.shape[1] + k, logits + scores)


@bare_kernel
def _predict(
    network: Network,
    codes: Array,
    starts: Array,
    rows: Array,
    columns: Array,
    work: Work,
    out: Array,
) -> None:
    sums = strips.blank()
    for cell in range(len(rows)):
        row, column = codes[rows[cell]], index(columns[cell])
        if cell == 0 or rows[cell] != rows[cell - 1]:
            sums = _read_row(network.factors, row, starts)
        _forward(network, row, column, starts, sums, work, index(0))
        levels = starts[column + 1] - starts[column]
        softmax(work.logits, index(0), levels)
        for k in range(levels):
            out[cell, k] = work.logits[0, k]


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

    def __init__(self, neighbours: Array, rng: np.random.Generator) -> None:
        self.neighbours, self.rng = neighbours, rng

    def first(self, table: Table) -> NetworkMember:
        layout, count = table.layout, len(table.base)
        self.wiring, length = wire(layout, self.neighbours)
        self.shape = (2 * count + 1, STRIP)
        # The weights, their gradient, Adam's two moments, and what the weights decay towards.
        self.arrays = lanes.zeros(5, math.prod(self.shape) + length)
        column = np.repeat(np.arange(len(layout.column_scale)), layout.column_levels)
        places = self.wiring.places[column, 0] + np.arange(count) - layout.starts[column]
        self._view(4).direct[places] = np.log(table.base)
        self.arrays[0] = self.arrays[4]
        spread = 0.5 / math.sqrt(len(layout.column_scale))
        self._view(0).factors[:count] = spread * self.rng.standard_normal((count, STRIP))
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
        rate = _RATE * float(np.clip((_WIDE / table.codes.shape[1]) ** 0.35, 0.6, 1))
        for epoch in range(epochs - round(share * epochs), epochs):
            targets = table.codes[self.rng.permutation(rows)]
            shown = self.rng.integers(256, size=targets.shape, dtype=np.uint8) >= int(256 * _DROP)
            self.steps = _epoch(
                weights, self._view(1), self.arrays, np.where(shown, targets, np.int16(-1)),
                targets, table.layout.starts, weights.scratch(table.layout.width), batch,
                self.steps, rate * min(1.0, 2 * (1 - epoch / epochs)), decay,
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


@bare_kernel
def _epoch(
    network: Network,
    gradient: Network,
    arrays: Array,
    inputs: Array,
    targets: Array,
    starts: Array,
    work: Work,
    batch: int,
    steps: int,
    rate: float,
    decay: float,
) -> int:
    for first in range(0, len(inputs), batch):
        for row in range(first, min(first + batch, len(inputs))):
            _learn_row(network, gradient, inputs[row], targets[row], starts, work)
        steps += 1
        _adam(arrays, 0, network.factors.size, steps, rate, decay)
        _adam(arrays, network.factors.size, arrays.shape[1], steps, rate, _DIRECT_DECAY * decay)
    return steps


@helper
def _learn_row(
    network: Network, gradient: Network, shown: Array, truth: Array, starts: Array, work: Work
) -> None:
    """Add the gradient of the row's log pseudo-likelihood."""
    sums, carried, column = _read_row(network.factors, shown, starts), strips.blank(), 0
    while column < len(truth):
        count = 0
        while count < _GROUP and column < len(truth):
            work.columns[np.uint64(count)] = column
            count, column = count + (truth[np.uint64(column)] >= 0), column + 1
        for cell in range(count):
            _forward(network, shown, work.columns[cell], starts, sums, work, cell)
        for cell in range(count):
            own = np.uint64(work.columns[cell])
            softmax(work.logits, cell, starts[own + np.uint64(1)] - starts[own])
        for cell in range(count):
            back = _backward(network, gradient, shown, truth, starts, work, cell)
            carried = strips.plus(carried, np.float32(1), back)
    strips.accumulate(gradient.factors, (len(gradient.factors) - 1) * STRIP, np.float32(1), carried)
    for column in range(len(shown)):
        line = (starts[column] + max(shown[column], 0)) * STRIP
        strips.accumulate(gradient.factors, line, np.float32(shown[column] >= 0), carried)


@helper
def _backward(
    network: Network,
    gradient: Network,
    shown: Array,
    truth: Array,
    starts: Array,
    work: Work,
    cell: int,
) -> Strip:
    """Add one cell's gradient, given its probabilities, and return that in the row's sum."""
    factors, _, (neighbours, places) = network
    c, j = np.uint64(cell), np.uint64(work.columns[cell])
    first, levels = starts[j], starts[j + np.uint64(1)] - starts[j]
    for k in range(0, levels, WIDTH):
        error = one_lane(truth[j] - k) - load(work.logits, cell * work.logits.shape[1] + k)
        add_to(gradient.direct, places[j, 0] + k, error)
        for n in range(neighbours.shape[1]):
            if neighbours[j, n] < 0:
                break
            add_to(gradient.direct, work.lines[c, n] + k, work.shown[c, n] * error)
    hidden, back = strips.read(work.hidden, cell * STRIP), strips.blank()
    for k in range(levels):
        line = (len(factors) // 2 + first + k) * STRIP
        slope = np.float32(k == truth[j]) - work.logits[c, k]
        back = strips.plus(back, slope, strips.read(factors, line))
        strips.accumulate(gradient.factors, line, slope, hidden)
    back = (
        where_positive(hidden[0], back[0]),
        where_positive(hidden[1], back[1]),
        where_positive(hidden[2], back[2]),
        where_positive(hidden[3], back[3]),
    )
    strips.accumulate(
        gradient.factors, (first + truth[j]) * STRIP, -np.float32(shown[j] >= 0), back
    )
    return back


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
