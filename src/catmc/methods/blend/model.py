"""A table's model: several members' probabilities, pooled by a weighted sum of their logs.

    log p = log f + sum over members m of w_jm (log p_m - log f) + constant

f is the column's own frequencies, so that a column which no member can predict falls back on them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.methods.base import Model
from catmc.methods.blend.member import Member, RowValues, ask
from catmc.methods.blend.members import MEMBERS
from catmc.methods.factors.model import FactorModel
from catmc.methods.frequencies import FrequencyModel
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges
from catmc.runtime.record import Fields, Record

_BLOCK = 1 << 16  # probabilities per task
_FLOOR = 1e-7  # so that one overconfident member cannot veto a category


@dataclass(frozen=True, eq=False)
class Blend(Model):
    KIND: ClassVar[str] = "blend"

    table: RowValues
    frequencies: FrequencyModel
    factors: FactorModel | None
    members: tuple[Member, ...]
    weights: Array  # (columns, members), after a first column for the factors
    empty: Array  # (columns + 1,) which columns had no cells; the last is any unseen column
    floor: float = _FLOOR

    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        result = self.frequencies.probabilities(columns)
        order = np.argsort(rows, kind="stable")

        def block(start: int, stop: int) -> None:
            part = order[start:stop]
            result[part] = self._pooled(rows[part], columns[part], result[part])

        pool.blocks(block, even_edges(len(rows), max(_BLOCK // self.layout.width, 256)))
        return result

    def _pooled(self, rows: Array, columns: Array, base: Array) -> Array:
        distinct, lines = np.unique(rows, return_inverse=True)
        table = self.table.take(distinct)
        places = np.maximum(columns, 0).astype(np.int32)
        own = base if self.factors is None else self.factors.probabilities(rows, columns, Pool())
        logs = lift(own, base, self.floor) * self.weights[places, :1]
        for member, weights in zip(self.members, self.weights.T[1:], strict=True):
            predicted = ask(member, table, lines, places, base.shape[1])
            logs += lift(predicted, base, self.floor) * weights[places, None]
        # With no cells in the row or the column, only the factors' features can say anything.
        cold = self.empty[columns] | (table.codes.max(axis=1) < 0)[lines]
        return np.where(cold[:, None], own, tilted(base, logs))

    def fold_in(self, data: Dataset, pool: Pool) -> Self:
        factors = self.factors and self.factors.fold_in(data, pool)
        return replace(self, table=RowValues.of(data), factors=factors)

    def row_arrays(self) -> dict[str, Array]:
        return {} if self.factors is None else self.factors.row_arrays()

    def with_rows(self, arrays: Mapping[str, Array], data: Dataset) -> Self:
        factors = self.factors and self.factors.with_rows(arrays, data)
        return replace(self, table=RowValues.of(data), factors=factors)

    def record(self) -> Fields:
        return {
            "frequencies": self.frequencies.record(),
            "factors": self.factors and self.factors.record(),
            "members": [{"kind": member.KIND} | member.record() for member in self.members],
            "weights": self.weights,
            "empty": self.empty,
            "floor": self.floor,
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        columns, kinds = len(layout.column_scale), {kind.KIND: kind for kind in MEMBERS}
        members = [kinds[one["kind"]].from_record(one, layout) for one in record.parts("members")]
        return cls(
            layout,
            RowValues.of(Dataset(Cells.empty(0, layout))),
            FrequencyModel.from_record(record.part("frequencies"), layout),
            record.optional("factors", FactorModel.from_record, layout),
            tuple(members),
            record.array("weights", float, columns, 1 + len(members)),
            record.array("empty", bool, columns + 1),
            float(record["floor"]),
        )


def lift(probabilities: Array, base: Array, floor: float = _FLOOR) -> Array:
    """log(p / f), which is 0 in the padding."""
    return np.asarray(np.log((probabilities + floor) / (base + floor)))


def tilted(base: Array, logs: Array) -> Array:
    """f * exp(logs), normalised. No category of the column gets probability zero."""
    mass = base * np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -30))
    return np.asarray(mass / mass.sum(axis=1, keepdims=True))
