"""Blocks of rows, and the steps that run on them.

A step is a pure function `step(shard, pool, *arguments)` that returns a new shard, totals, or both.
The solver sees only the totals, added over shards, so it does not matter where shards live or
whether one is rebuilt.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from catmc.data.cells import Cells
from catmc.methods.factors.cellwise import Sums, accumulate
from catmc.methods.factors.gaussians import Gaussians
from catmc.methods.factors.model import predict
from catmc.methods.factors.rows import (
    NO_GRADIENTS,
    ColumnSide,
    RowDesign,
    RowState,
    RowTotals,
    pattern_of,
)
from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed, pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, balanced_edges
from catmc.runtime.products import gram

# Temporary arrays are the size of a shard, and a worker's task is one step on one shard.
SHARD_CELLS = 1 << 21
_BLOCK_CELLS = 1 << 15  # the least for one thread: fewer would not outweigh the Python around them


def shard_cells(columns: int, wanted: int = SHARD_CELLS) -> int:
    """The least cells in a shard: enough that they outweigh its sums, one for each column."""
    return max(wanted, 64 * columns)


@dataclass(frozen=True, eq=False)
class Shard:
    cells: Cells  # every cell of these rows
    fitted: Cells  # those that are being fitted
    held: Cells  # the others
    given: Array | None  # the user's row features
    features: Any = None
    state: Any = None
    probe: Any = None  # a sparse matrix whose singular vectors are being sought

    @classmethod
    def of(cls, cells: Cells, held: Array | None, given: Array | None) -> Self:
        """`held` marks the cells to keep out until `release`."""
        if held is None or not held.any():
            return cls(cells, cells, cells.select(np.zeros(0, bool)), given)
        return cls(cells, cells.select(~held), cells.select(held), given)

    @property
    def parameters(self) -> tuple[Array, ...]:
        """What a model keeps of these rows: means, moments and bends."""
        return *self.state.factors, self.state.style_coefficients


Step = Callable[..., tuple[Shard, Any]]
Change = Callable[..., Shard]


class Shards(Protocol):
    def changed(self, step: Change, *arguments: Any) -> "Shards":
        """`run`, for a step with no totals."""

    def summed(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """`run`, for a step with totals alone."""

    def run(self, step: Step, *arguments: Any) -> tuple["Shards", Any]:
        """The shards after a step, and the sum of its totals. These shards stay as they are."""

    def rows(self) -> tuple[Array, ...]:
        """The means, moments and bends of the rows that this process holds."""


def add(left: Any, right: Any) -> Any:
    """The sum of two totals: None, numbers, arrays, lists (joined) or tuples of these."""
    if left is None:
        return right
    if isinstance(left, tuple):
        parts = [add(*pair) for pair in zip(left, right, strict=True)]
        return type(left)(*parts) if hasattr(left, "_fields") else tuple(parts)
    return left + right


@dataclass(frozen=True)
class LocalShards:
    """Shards in this process, taken in turn, each with every thread."""

    shards: tuple[Shard, ...]
    pool: Pool

    @classmethod
    def cut(cls, cells: Cells, held: Array | None, given: Array | None, pool: Pool) -> Self:
        pointers = cells.by_row.pointers
        size = shard_cells(cells.shape[1])

        def shard(start: int, stop: int) -> Shard:
            return Shard.of(
                Cells(cells.by_row.block(start, stop), cells.layout),
                None if held is None else held[pointers[start] : pointers[stop]],
                None if given is None else given[start:stop],
            )

        return cls(tuple(pool.blocks(shard, balanced_edges(pointers, size, 1 << 20))), pool)

    def changed(self, step: Change, *arguments: Any) -> Self:
        return replace(self, shards=tuple(step(one, self.pool, *arguments) for one in self.shards))

    def summed(self, step: Callable[..., Any], *arguments: Any) -> Any:
        return reduce(add, (step(one, self.pool, *arguments) for one in self.shards))

    def run(self, step: Step, *arguments: Any) -> tuple[Self, Any]:
        shards, totals = [], None
        for old in self.shards:
            new, part = step(old, self.pool, *arguments)
            shards.append(new)
            totals = add(totals, part)
        return replace(self, shards=tuple(shards)), totals

    def rows(self) -> tuple[Array, ...]:
        parts = [shard.parameters for shard in self.shards]
        return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))


class Census(NamedTuple):
    rows: int
    log_counts: Array  # the sum of log(1 + a row's cells), and of its square
    categories: Array  # `Cells.category_counts` of all cells
    held: Array  # the same of the held-out ones


def census(shard: Shard, pool: Pool) -> Census:
    logs = np.log1p(np.diff(shard.cells.by_row.pointers))
    counts = (cells.category_counts() for cells in (shard.cells, shard.held))
    return Census(len(logs), np.array([logs.sum(), logs @ logs]), *counts)


def probe_pattern(shard: Shard, pool: Pool) -> Shard:
    return replace(shard, probe=pattern_of(shard.cells.by_row))


def probe_gradient(shard: Shard, pool: Pool, side: ColumnSide) -> Shard:
    """The likelihood's gradient in each score: what the present factors leave unexplained."""
    cells, slots = shard.fitted.by_row, side.link.by_column.slots
    pointers, indices = cells.pointers, cells.indices
    if len(slots) - 1 < slots[-1]:
        sizes = np.diff(slots)[indices]
        starts = pointers_of(sizes)
        pointers = starts[pointers]
        indices = (np.repeat(slots[indices] - starts[:-1], sizes) + np.arange(starts[-1])).astype(
            np.int32
        )
    values = np.empty(len(indices), np.float32)

    def block(start: int, stop: int) -> None:
        part = values[pointers[start] : pointers[stop]]
        side.row_sums(cells.block(start, stop), _rows(shard.state, start, stop), part)
        weights = (np.diff(cells.pointers[start : stop + 1]) + np.float32(10)) ** -0.5
        part *= weights.astype(np.float32).repeat(np.diff(pointers[start : stop + 1]))

    pool.blocks(block, _edges(cells))
    return replace(shard, probe=Compressed(pointers, indices, values))


def apply_probe(shard: Shard, pool: Pool, vectors: Array) -> Array:
    return gram(shard.probe, vectors, pool)


def describe(shard: Shard, pool: Pool, design: RowDesign) -> tuple[Shard, Array]:
    """Work out the rows' features. Totals their Gram matrix."""
    features = design.features(shard.cells.by_row, shard.given, pool)
    wide = features.astype(np.float64)
    return replace(shard, features=features, probe=None), wide.T @ wide


def reset(shard: Shard, pool: Pool, side: ColumnSide) -> Shard:
    return replace(shard, state=side.prior_rows(shard.features))


def widen(shard: Shard, pool: Pool, size: int, extra: int) -> Shard:
    """Give the rows more coordinates, which are zero. Packed moments only grow at the end."""
    factors = Gaussians.zeros(shard.cells.shape[0], size + extra)

    def copy(start: int, stop: int) -> None:
        for new, old in zip(factors, shard.state.factors, strict=True):
            new[start:stop, : old.shape[1]] = old[start:stop]

    pool.blocks(copy, _edges(shard.cells.by_row))
    return replace(shard, state=shard.state._replace(factors=factors), probe=None)


def release(shard: Shard, pool: Pool) -> Shard:
    """Let the held-out cells join the fit."""
    return replace(shard, fitted=shard.cells)


class SweepTotals(NamedTuple):
    rows: RowTotals
    outer: Array  # means' means
    cross: Array  # features' means
    columns: Sums
    loss: float


def sweep(shard: Shard, pool: Pool, side: ColumnSide, step: float) -> tuple[Shard, SweepTotals]:
    """Update the rows, then sum what their cells say about the columns."""
    cells, old = shard.fitted.by_row, shard.state
    new = RowState(
        Gaussians(*(lanes.empty(*part.shape) for part in old.factors)),
        lanes.empty(*old.style_coefficients.shape),
        lanes.empty(*old.styles.shape),
    )

    def rows(start: int, stop: int) -> tuple[RowTotals, Array, Array]:
        features = shard.features[start:stop]
        pull = features @ side.row_prior.natural.means
        block = cells.block(start, stop)
        target = _rows(new, start, stop)
        for part in target.factors:
            part.fill(0)
        state, totals = side.update_rows(block, _rows(old, start, stop), pull, step, target.factors)
        target.style_coefficients[:], target.styles[:] = state.style_coefficients, state.styles
        means = state.factors.means[:, : side.size].astype(np.float64)
        return totals, means.T @ means, features.T @ means

    links = side.link.by_column
    sums = Sums(
        *Gaussians.zeros(links.slots[-1], side.size), lanes.zeros(4, *links.intercepts.shape)
    )

    def columns(by_column: Compressed, own: RowState, start: int, stop: int) -> float:
        return accumulate(
            by_column, False, start, stop, own.factors, own.styles, side.factors, links, sums,
            NO_GRADIENTS, side.link.width,
        )  # fmt: skip

    totals, loss = reduce(add, pool.blocks(rows, _edges(cells))), 0.0
    for first, last, by_column in shard.fitted.bands:
        own = _rows(new, first, last)
        loss += sum(pool.blocks(partial(columns, by_column, own), _edges(by_column)))
    assert totals is not None
    return replace(shard, state=new), SweepTotals(*totals, sums, loss)


def predict_held(shard: Shard, pool: Pool, side: ColumnSide) -> list[Array]:
    rows, columns, _ = shard.held.triples()
    return [predict(side, shard.state, rows, columns, shard.held.layout.width, pool)]


def _edges(cells: Compressed) -> Array:
    return balanced_edges(cells.pointers, _BLOCK_CELLS, 64)


def _rows(state: RowState, start: int, stop: int) -> RowState:
    parts = *state.factors, state.style_coefficients, state.styles
    means, moments, style_coefficients, styles = (part[start:stop] for part in parts)
    return RowState(Gaussians(means, moments), style_coefficients, styles)
