"""Latent classes: each row is in one class, within which its cells are independent.

The probabilities are a low-rank tensor. Several fits from random starts are averaged, since each
finds a different clustering. Classes lie along the lanes, and the fits lie side by side.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from catmc.data.cells import Layout
from catmc.methods.blend import strips
from catmc.methods.blend.member import Learner, RowValues, Table
from catmc.methods.blend.strips import STRIP
from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed, group, pointers_of
from catmc.runtime.jit import Array, bare_kernel, helper
from catmc.runtime.lanes import WIDTH, add_to, exp, largest, load, maximum, splat, store, total
from catmc.runtime.pool import Pool
from catmc.runtime.products import dot
from catmc.runtime.record import Fields, Record

_BLOCK = 128  # rows whose memberships stay in the cache together
_STEPS = 12
_FINAL_STEPS = 2
_PILOT_FROM = 200  # columns, from which classes seldom help, and are first tried briefly
_PILOT_STEPS = 4
_MOST_FITS = 4
_BUDGET = 2e5  # cells times fits; a category counts as `_CATEGORY_COST` cells
_FINAL_BUDGET, _MOST_TIMES = 3e7, 4  # cells times new classes, and new fits for each old one
_CATEGORY_COST = 30
_MOST_SHARES = 1 << 23  # categories times the classes of one fit
_ROWS_PER_CLASS = 8


@dataclass(frozen=True, eq=False)
class Classes:
    KIND: ClassVar[str] = "classes"

    shares: Array  # (all categories + 1, classes) P(category | class); last, the classes' sizes
    edges: Array  # (fits + 1,) where each fit's classes begin, in multiples of the lane width

    @cached_property
    def logs(self) -> Array:
        return lanes.pad(np.log(self.shares))

    def predict(self, table: RowValues, rows: Array, columns: Array, out: Array) -> None:
        work, given = lanes.zeros(3, self.shares.shape[1]), (table.codes, table.layout.starts)
        _predict(self.shares, self.logs, self.edges, *given, rows, columns, work, out)

    def record(self) -> Fields:
        return {"shares": self.shares, "edges": self.edges}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        edges = record.array("edges", np.int64, None)
        rising = len(edges) > 1 and edges[0] == 0 and (np.diff(edges) > 0).all()
        record.require(rising and not (edges % WIDTH).any(), "edges")
        shares = record.array("shares", np.float32, layout.starts[-1] + 1, edges[-1])
        return cls(lanes.pad(shares), edges)

    @classmethod
    def learners(cls, table: Table, rng: np.random.Generator, pool: Pool) -> list[Learner]:
        rows, columns = table.codes.shape
        fits = int(
            np.clip(_BUDGET / (table.cells + _CATEGORY_COST * len(table.base)), 1, _MOST_FITS)
        )
        room = min(rows // _ROWS_PER_CLASS, _MOST_SHARES // len(table.base))
        most = int(np.clip(room // WIDTH, 2, 8))  # in sets of WIDTH classes
        tried = np.arange(columns) if columns >= _PILOT_FROM else None
        fine, coarse = [WIDTH * most, WIDTH * (most // 2 + 1)] * fits, [WIDTH] * 2 * fits
        return [
            ClassLearner(sizes, smoothing, lean, rng.spawn(1)[0], tried)
            for sizes, smoothing, lean in ((fine, 0.4, 0.6), (fine, 0.4, 0.02), (coarse, 2.0, 0.3))
        ]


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
        by_row = Compressed(pointers_of(seen.sum(axis=1)), shown, np.zeros(len(shown), np.uint8))
        blocks, rows = np.divmod(by_row.owners(), np.int32(_BLOCK))
        keys, count = blocks * np.int32(lines) + shown, -(-len(codes) // _BLOCK) * lines
        return cls(by_row, group(keys, rows, by_row.values, count))

    def counts(self, classes: Classes) -> Array:
        """The E-step: the memberships of the rows that show each line, summed."""
        out = lanes.zeros(*classes.shares.shape)
        _count(classes.logs, classes.edges, *self, lanes.empty(_BLOCK, out.shape[1]), out)
        return out


@bare_kernel
def _count(
    logs: Array, edges: Array, by_row: Compressed, by_line: Compressed, work: Array, out: Array
) -> None:
    rows, width = len(by_row.pointers) - 1, logs.shape[1]
    for first in range(0, rows, _BLOCK):
        count = min(_BLOCK, rows - first)
        for k in range(0, count * width, WIDTH):
            store(work, k, splat(0.0))
        _add(by_row, first, count, logs, work)
        for row in range(count):
            _memberships(work, row, edges)
        _add(by_line, first // _BLOCK * len(out), len(out), work, out)


@helper
def _add(marks: Compressed, first: int, count: int, dense: Array, out: Array) -> None:
    """Add to each of `count` lines of `out` the lines of `dense` that its marks name.

    One strip of `dense` at a time stays in the nearest cache.
    """
    width, one = dense.shape[1], np.float32(1)
    for k in range(0, width, STRIP):
        for line in range(count):
            start, stop = marks.pointers[first + line], marks.pointers[first + line + 1]
            if k + STRIP <= width:
                sums = strips.read(out, line * width + k)
                for mark in range(start, stop):
                    source = marks.indices[np.uint64(mark)] * width + k
                    sums = strips.plus(sums, one, strips.read(dense, source))
                strips.write(out, line * width + k, sums)
                continue
            for rest in range(k, width, WIDTH):
                part = load(out, line * width + rest)
                for mark in range(start, stop):
                    part += load(dense, marks.indices[np.uint64(mark)] * width + rest)
                store(out, line * width + rest, part)


@bare_kernel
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


class ClassLearner(Learner):
    """Fits classes by EM, with each one's shares smoothed towards the column's.

    `sizes` is the number of classes in each fit, and `smoothing` counts as that many rows.

    Each class starts at the columns' shares, with a `lean` towards one row. A strong lean finds
    small clusters; a weak one splits only on columns that go together.
    """

    def __init__(
        self,
        sizes: list[int],
        smoothing: float,
        lean: float,
        rng: np.random.Generator,
        tried: Array | None = None,
        steps: int = _STEPS,
    ) -> None:
        self.sizes, self.smoothing, self.lean, self.rng = sizes, smoothing, lean, rng
        self.tried, self.steps = tried, steps

    def pilot(self) -> tuple[Learner, Array] | None:
        """Return a learner of one short fit, if there are columns to be `tried` first."""
        if self.tried is None:
            return None
        sizes, rng = self.sizes[1:2], self.rng.spawn(1)[0]
        return ClassLearner(sizes, self.smoothing, self.lean, rng, None, _PILOT_STEPS), self.tried

    def first(self, table: Table) -> Classes:
        marks = Marks.of(table.codes, table.layout.starts)
        self.classes = self._improve(self._seeded(table), table, marks, self.steps)
        return self.classes

    def final(self, table: Table) -> Classes:
        """Return the same fits carried on, and at least as many from new starts."""
        marks = Marks.of(table.codes, table.layout.starts)
        old = self._improve(self.classes, table, marks, _FINAL_STEPS)
        if table.stopped():
            return old
        times = int(np.clip(_FINAL_BUDGET / (table.cells * self.classes.edges[-1]), 1, _MOST_TIMES))
        new = self._improve(self._seeded(table, times), table, marks, _STEPS)
        edges = np.append(old.edges, old.edges[-1] + new.edges[1:])
        return Classes(lanes.pad(np.hstack([old.shares, new.shares])), edges)

    def _seeded(self, table: Table, times: int = 1) -> Classes:
        edges = np.cumsum([0, *self.sizes * times])
        shares = lanes.zeros(len(table.base) + 1, edges[-1])
        shares[:-1], shares[-1] = table.base[:, None], 1
        seeds = table.codes[self.rng.integers(len(table.codes), size=edges[-1])]
        owner, column = np.nonzero(seeds >= 0)
        shares[table.layout.starts[column] + seeds[owner, column], owner] += self.lean
        return Classes(_normalised(shares, table), edges)

    def _improve(self, classes: Classes, table: Table, marks: Marks, steps: int) -> Classes:
        for _ in range(steps):
            counts = marks.counts(classes)
            counts[:-1] += np.float32(self.smoothing) * table.base[:, None]
            counts[-1] = (counts[-1] + 0.1) / len(table.codes)
            classes = Classes(_normalised(counts, table), classes.edges)
            if table.stopped():
                break
        return classes


def _normalised(counts: Array, table: Table) -> Array:
    layout = table.layout
    counts[:-1] /= layout.column_totals(counts[:-1]).repeat(layout.column_levels, 0)
    return counts
