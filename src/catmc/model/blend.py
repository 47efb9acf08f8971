"""A table's model: several members' probabilities, pooled by a weighted sum of their logs.

    log p = log f + sum over members m of w_jm (log p_m - log f) + constant

f is the column's own frequencies, so that a column which no member can predict falls back on them.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, Self

import numpy as np

from catmc.data.cells import Cells
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool, even_edges
from catmc.model.base import Model
from catmc.model.factors.model import FactorModel
from catmc.model.frequencies import FrequencyModel
from catmc.model.storage import stored

_BLOCK = 1 << 16  # probabilities per task
_FLOOR = 1e-7  # so that one overconfident member cannot veto a category


class Member(Protocol):
    """Predicts a cell from the other codes in its row, so it has no parameters per row."""

    def predict(
        self, codes: Array, starts: Array, rows: Array, columns: Array, out: Array
    ) -> None: ...


@stored("blend")
@dataclass(frozen=True, eq=False)
class Blend(Model):
    ROW_FIELDS: ClassVar[tuple[str, ...]] = ("codes",)

    codes: Array  # (rows, columns), with -1 for a hole
    frequencies: FrequencyModel
    factors: FactorModel | None
    members: tuple[Member, ...]
    weights: Array  # (columns, members), after a first column for the factors
    empty: Array  # (columns + 1,) which columns had no cells; the last is any unseen column

    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        result = self.frequencies.probabilities(rows, columns, pool)
        order = np.argsort(rows, kind="stable")

        def block(start: int, stop: int) -> None:
            part = order[start:stop]
            result[part] = self._pooled(rows[part], columns[part], result[part])

        pool.blocks(block, even_edges(len(rows), max(_BLOCK // self.layout.width, 256)))
        return result

    def _pooled(self, rows: Array, columns: Array, base: Array) -> Array:
        distinct, lines = np.unique(rows, return_inverse=True)
        codes = np.full((len(distinct), self.codes.shape[1]), -1, np.int16)
        codes[distinct >= 0] = self.codes[distinct[distinct >= 0]]
        places = np.maximum(columns, 0).astype(np.int32)
        own = base if self.factors is None else self.factors.probabilities(rows, columns, Pool())
        logs = lift(own, base) * self.weights[places, :1]
        for member, weights in zip(self.members, self.weights.T[1:], strict=True):
            chances = ask(member, codes, self.layout.starts, lines, places, base.shape[1])
            logs += lift(chances, base) * weights[places, None]
        # With no cells in the row or the column, only the factors' features can say anything.
        cold = self.empty[columns] | (codes.max(axis=1) < 0)[lines]
        return np.where(cold[:, None], own, tilted(base, logs))

    def fold_in(self, cells: Cells, pool: Pool, features: Array | None = None) -> Self:
        factors = self.factors and self.factors.fold_in(cells, pool, features)
        return replace(self, codes=cells.codes(), factors=factors)

    def take_rows(self, rows: Array) -> Self:
        factors = self.factors and self.factors.take_rows(rows)
        return replace(super().take_rows(rows), factors=factors)

    def append_rows(self, other: Self) -> Self:
        factors = self.factors and other.factors and self.factors.append_rows(other.factors)
        return replace(super().append_rows(other), factors=factors)


def ask(
    member: Member, codes: Array, starts: Array, rows: Array, columns: Array, width: int
) -> Array:
    """A member's (cells, width) probabilities, for cells that come grouped by row."""
    out = np.zeros((len(rows), width), np.float32)
    member.predict(codes, starts, rows.astype(np.int32), columns, out)
    return out


def lift(probabilities: Array, base: Array) -> Array:
    """log(p / f), which is 0 in the padding."""
    return np.asarray(np.log((probabilities + _FLOOR) / (base + _FLOOR)))


def tilted(base: Array, logs: Array) -> Array:
    """f * exp(logs), normalised. No category of the column gets probability zero."""
    mass = base * np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -30))
    return np.asarray(mass / mass.sum(axis=1, keepdims=True))
