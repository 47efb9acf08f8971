"""The fitted factor model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from catmc.data.cells import Layout
from catmc.data.dataset import Dataset
from catmc.methods.base import Model
from catmc.methods.factors import cellwise, stored
from catmc.methods.factors.gaussians import Gaussians, packed_size
from catmc.methods.factors.rows import ColumnSide, RowDesign, RowState
from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, balanced_edges, even_edges
from catmc.runtime.record import Fields, Record

# A fixed schedule, so that a row's result does not depend on the rows folded in with it.
_FOLD_IN_STEPS = (1.0, 1.0, 0.9, 0.9, 0.8, 0.8, 0.7, 0.7)


@dataclass(frozen=True, eq=False)
class FactorModel(Model):
    KIND: ClassVar[str] = "factors"

    means: Array
    moments: Array
    style_coefficients: Array
    columns: ColumnSide
    design: RowDesign

    @cached_property
    def rows(self) -> RowState:
        factors = Gaussians(self.means, self.moments)
        return RowState(
            factors, self.style_coefficients, self.columns.styles(self.style_coefficients)
        )

    @cached_property
    def unseen_row(self) -> RowState:
        empty = Compressed(np.zeros(2, np.int64), np.zeros(0, np.int32), np.zeros(0, np.uint8))
        return self.columns.prior_rows(self.design.features(empty, None, Pool()))

    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        if rows.min(initial=0) >= 0:
            return predict(self.columns, self.rows, rows, columns, self.layout.width, pool)
        unseen = rows < 0
        result = np.empty((len(rows), self.layout.width))
        for part, state in ((~unseen, self.rows), (unseen, self.unseen_row)):
            positions = np.maximum(rows[part], 0)
            result[part] = predict(
                self.columns, state, positions, columns[part], self.layout.width, pool
            )
        return result

    def screen(self, rows: Array, columns: Array) -> Array | None:
        """The mean score, stretched by each column's link to the expected position on its scale."""
        if len(self.layout.levels) > 1 or not self.layout.ordered[0]:
            return None
        return np.asarray(self.means[rows] @ self.columns.factors.means[columns].T)

    def fold_in(self, data: Dataset, pool: Pool) -> Self:
        side, cells, features = self.columns, data.cells, data.row_features

        def settle(start: int, stop: int) -> tuple[Array, Array, Array]:
            block = cells.by_row.block(start, stop)
            given = None if features is None else features[start:stop]
            design = self.design.features(block, given, Pool())
            pull = (design[:, None, :] @ side.row_prior.natural.means)[:, 0]
            state = side.prior_rows(design)
            for step in _FOLD_IN_STEPS:
                state, _ = side.update_rows(block, state, pull, step)
            return *state.factors, state.style_coefficients

        if cells.shape[0] < 2:
            means, moments, style_coefficients = settle(0, cells.shape[0])
        else:
            parts = pool.blocks(settle, balanced_edges(cells.by_row.pointers, most=4096))
            means, moments, style_coefficients = map(np.concatenate, zip(*parts, strict=True))
        return replace(self, means=means, moments=moments, style_coefficients=style_coefficients)

    def row_arrays(self) -> dict[str, Array]:
        size, terms = self.columns.size, self.columns.style_prior.mean.shape[1]
        return {
            "means": self.means[:, :size],
            "moments": self.moments[:, : packed_size(size)],
            "style_coefficients": self.style_coefficients[..., :terms],
        }

    def with_rows(self, arrays: Mapping[str, Array], data: Dataset) -> Self:
        padded: dict[str, Any] = {name: lanes.pad(arrays[name]) for name in self.row_arrays()}
        return replace(self, **padded)

    def record(self) -> Fields:
        return stored.record_of(self.columns, self.design)

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        side, design = stored.read_record(record, layout)
        styles = lanes.zeros(0, len(side.style_prior.mean), lanes.WIDTH)
        return cls(layout, *Gaussians.zeros(0, side.size), styles, side, design)


def predict(
    side: ColumnSide, state: RowState, rows: Array, columns: Array, width: int, pool: Pool
) -> Array:
    """(cells, width) probabilities, for rows that are all in `state`."""
    rows, columns = (np.require(part, np.int32, ("C", "W")) for part in (rows, columns))
    out = np.zeros((len(rows), width))
    links = side.link.by_column

    def block(start: int, stop: int) -> None:
        cellwise.predict(
            rows[start:stop], columns[start:stop], state.factors, state.styles, side.factors, links,
            out[start:stop], side.link.width,
        )  # fmt: skip

    pool.blocks(block, even_edges(len(rows), 1 << 15))
    return out
