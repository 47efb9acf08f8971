"""Latent classes: each row is in one class, within which its cells are independent.

The probabilities are a low-rank tensor. Several fits from random starts are averaged, since each
finds a different clustering. Classes lie along the lanes, and the fits lie side by side.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from catmc.kernels import lanes
from catmc.kernels.compressed import Compressed, group, pointers_of
from catmc.kernels.jit import Array, helper, kernel
from catmc.kernels.lanes import WIDTH, add_to, exp, largest, load, maximum, splat, store, total
from catmc.kernels.products import add_rows, dot
from catmc.model.storage import stored

_BLOCK = 128  # rows whose memberships stay in the cache together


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


class Marks(NamedTuple):
    """Which lines of `Classes.shares` each row shows, the last being shown by all."""

    by_row: Compressed
    by_line: Compressed  # for each block of rows and each line, the rows of the block that show it

    @classmethod
    def of(cls, codes: Array, starts: Array) -> "Marks":
        codes, lines = np.pad(codes, ((0, 0), (0, 1))), int(starts[-1]) + 1
        seen = codes >= 0
        shown = (codes + starts.astype(np.int32))[seen]
        by_row = Compressed(pointers_of(seen.sum(axis=1)), shown, np.ones(len(shown), np.float32))
        blocks, rows = np.divmod(by_row.owners(), np.int32(_BLOCK))
        keys, count = blocks * np.int32(lines) + shown, -(-len(codes) // _BLOCK) * lines
        pointers, rows, _ = group(keys, rows, np.zeros(len(rows), np.uint8), count)
        return cls(by_row, Compressed(pointers, rows, by_row.values))

    def counts(self, classes: Classes) -> Array:
        """The E-step: the memberships of the rows that show each line, summed."""
        out = lanes.zeros(*classes.shares.shape)
        _count(classes.logs, classes.edges, *self, lanes.empty(_BLOCK, out.shape[1]), out)
        return out


@kernel
def _count(
    logs: Array, edges: Array, by_row: Compressed, by_line: Compressed, work: Array, out: Array
) -> None:
    rows, width = len(by_row.pointers) - 1, logs.shape[1]
    for first in range(0, rows, _BLOCK):
        count = min(_BLOCK, rows - first)
        for k in range(0, count * width, WIDTH):
            store(work, k, splat(0.0))
        for row in range(count):
            _add(by_row, first + row, logs, work, row)
        for row in range(count):
            _memberships(work, row, edges)
        for line in range(len(out)):
            _add(by_line, first // _BLOCK * len(out) + line, work, out, line)


@helper
def _add(marks: Compressed, owner: int, dense: Array, out: Array, target: int) -> None:
    shown = marks.indices[marks.pointers[owner] : marks.pointers[owner + 1]]
    add_rows(shown, marks.values, dense, out, target)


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
