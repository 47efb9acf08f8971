"""Each column regressed on the rest of its row.

    u_ij      = max(0, b + sum over l != j of E[l, y_il])
    logit_ijk = a_jk + u_ij . v_jk + sum over j's neighbours l of D[j, l, y_il, k]

The first term is a factor model whose row factors are read off the row's other cells, so that they
can bend; the second is the column-to-column term, for close pairs. A hole adds nothing. Taking one
cell out of the row's sum is a subtraction, so a pass costs the same as for a factor model.
"""

from typing import NamedTuple

import numpy as np

from catmc.kernels import lanes
from catmc.kernels.jit import Array, helper, index, kernel
from catmc.kernels.lanes import WIDTH, add_to, load, maximum, store
from catmc.kernels.products import dot
from catmc.model.softmax import softmax
from catmc.model.storage import stored

TOTAL, HIDDEN, CARRY = range(3)  # lines of the scratch array that is as wide as the factors


@stored("wiring")
class Wiring(NamedTuple):
    neighbours: Array  # (columns, most neighbours) int32, with -1 after the last
    places: Array  # (columns, 1 + most neighbours) where a_j, then each D[j, l], begins in `direct`


@stored("network")
class Network(NamedTuple):
    factors: Array  # (2 * all categories + 1, size): E, then v, then b
    direct: Array  # flat; each line of a or D is as long as its column's padded levels
    wiring: Wiring

    def predict(self, codes: Array, starts: Array, rows: Array, columns: Array, out: Array) -> None:
        """Each cell's probabilities given the rest of its row. Cells come grouped by row."""
        _predict(self, codes, starts, rows, columns, *self.scratch(out.shape[1]), out)

    def scratch(self, levels: int) -> tuple[Array, Array]:
        return lanes.zeros(3, self.factors.shape[1]), lanes.zeros(1, lanes.padded(levels))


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
    network: Network, row: Array, column: int, starts: Array, work: Array, chances: Array
) -> None:
    """After `read_row`: leave u in the `HIDDEN` line of `work`, and probabilities in `chances`."""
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
        store(chances, k, logits)
    softmax(chances, 0, 0, levels)


@kernel
def _predict(
    network: Network,
    codes: Array,
    starts: Array,
    rows: Array,
    columns: Array,
    work: Array,
    chances: Array,
    out: Array,
) -> None:
    for cell in range(len(rows)):
        row, column = codes[rows[cell]], index(columns[cell])
        if cell == 0 or rows[cell] != rows[cell - 1]:
            read_row(network.factors, row, starts, work)
        forward(network, row, column, starts, work, chances)
        for k in range(starts[column + 1] - starts[column]):
            out[cell, k] = chances[0, k]
