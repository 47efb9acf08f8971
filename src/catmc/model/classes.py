"""Latent classes: each row is in one class, within which its cells are independent.

The probabilities are a low-rank tensor. Several fits from random starts are averaged, since each
finds a different clustering. Classes lie along the lanes, and the fits lie side by side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from catmc.kernels import lanes
from catmc.kernels.jit import Array, helper, kernel
from catmc.kernels.lanes import WIDTH, add_to, exp, largest, load, maximum, splat, store, total
from catmc.kernels.products import add_row, dot
from catmc.model.storage import stored


@stored("classes")
@dataclass(frozen=True, eq=False)
class Classes:
    shares: Array  # (all categories + 1, classes) P(category | class); last, the classes' sizes
    edges: Array  # (fits + 1,) where each fit's classes begin, in multiples of the lane width

    @cached_property
    def logs(self) -> Array:
        return lanes.pad(np.log(self.shares))

    def predict(self, codes: Array, starts: Array, rows: Array, columns: Array, out: Array) -> None:
        """Each cell's probabilities given the rest of its row. Cells come grouped by row."""
        work = lanes.zeros(3, self.shares.shape[1])
        _predict(self.shares, self.logs, self.edges, codes, starts, rows, columns, work, out)


@helper
def _evidence(logs: Array, codes: Array, row: int, starts: Array, work: Array) -> None:
    """Line 0 of `work` becomes the log joint probability of the row and each class."""
    width = logs.shape[1]
    for k in range(0, width, WIDTH):
        store(work, k, load(logs, (len(logs) - 1) * width + k))
    for column in range(codes.shape[1]):
        if codes[row, column] >= 0:
            line = (starts[column] + codes[row, column]) * width
            for k in range(0, width, WIDTH):
                add_to(work, k, load(logs, line + k))


@helper
def _memberships(work: Array, line: int, edges: Array) -> None:
    """A softmax within each fit, in place."""
    for fit in range(len(edges) - 1):
        first, last = line * work.shape[1] + edges[fit], line * work.shape[1] + edges[fit + 1]
        top = splat(-1e30)
        for k in range(first, last, WIDTH):
            top = maximum(top, load(work, k))
        peak, mass = largest(top), splat(0.0)
        for k in range(first, last, WIDTH):
            store(work, k, exp(maximum(load(work, k) - peak, -30.0)))
            mass += load(work, k)
        scale = 1 / total(mass)
        for k in range(first, last, WIDTH):
            store(work, k, load(work, k) * scale)


@kernel
def count(logs: Array, edges: Array, codes: Array, starts: Array, work: Array, out: Array) -> None:
    """The E-step: add each row's memberships to the categories that it shows, and to the sizes."""
    for row in range(len(codes)):
        _evidence(logs, codes, row, starts, work)
        _memberships(work, 0, edges)
        add_row(np.float32(1), work, 0, out, len(out) - 1)
        for column in range(codes.shape[1]):
            if codes[row, column] >= 0:
                add_row(np.float32(1), work, 0, out, starts[column] + codes[row, column])


@kernel
def _predict(
    shares: Array,
    logs: Array,
    edges: Array,
    codes: Array,
    starts: Array,
    rows: Array,
    columns: Array,
    work: Array,
    out: Array,
) -> None:
    width = logs.shape[1]
    for cell in range(len(rows)):
        row, column = rows[cell], columns[cell]
        if cell == 0 or row != rows[cell - 1]:
            _evidence(logs, codes, row, starts, work)
            for k in range(0, width, WIDTH):
                store(work, width + k, load(work, k))
            _memberships(work, 1, edges)
        line = 1
        if codes[row, column] >= 0:
            line, own = 2, (starts[column] + codes[row, column]) * width
            for k in range(0, width, WIDTH):
                store(work, 2 * width + k, load(work, k) - load(logs, own + k))
            _memberships(work, line, edges)
        for k in range(starts[column + 1] - starts[column]):
            out[cell, k] = dot(work, line, shares, starts[column] + k) / (len(edges) - 1)
