"""A table's model: several members' probabilities, pooled by a weighted sum of their logs.

    log p = log f + sum over members m of w_jm (log p_m - log f) + constant

f is the column's own frequencies, so that a column which no member can predict falls back on them.

Columns that were never observed together with a cell's own can only inform it through the columns
that both were observed with. What they add counts for just its form's share of `trust`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from catmc.data import ragged
from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.data.gaps import Forms
from catmc.methods.base import Model
from catmc.methods.blend.member import Member, RowValues, ask
from catmc.methods.blend.members import MEMBERS
from catmc.methods.factors.model import FactorModel
from catmc.methods.frequencies import FrequencyModel
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record

_BLOCK = 1 << 16  # probabilities per task
_FLOOR = 1e-7  # so that one overconfident member cannot veto a category
LEAST_LOG = -30.0  # of a category's tilt, so that none gets probability zero
_TIE_RANGES = 0.3, 1.2  # nats below the likeliest category, within which another nearly ties
_PADDED = 1 << 21  # probabilities that the factors give at a time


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
    ties: Array | None = None  # the weights of `tie_terms`, for usual rows and for short ones
    forms: Forms | None = None
    trust: Array | None = None  # (forms,)
    short: int = 0  # a row with fewer cells than this is short
    short_weights: Array | None = None
    row_features: Array | None = None

    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        layout, result = self.layout, np.zeros((len(rows), self.layout.width))
        levels, forms = layout.levels[layout.scales_of(columns)], np.full(len(rows), -1)
        if self.forms is not None:
            forms = self.forms.of_cells(self.table.codes, rows, columns)
        order, tasks = np.argsort(rows, kind="stable"), []
        for group in ragged.groups((ragged.width_classes(levels) + 64 * forms)[order]):
            width = int(levels[order[group]].max())
            parts = np.array_split(order[group], -(-len(group) // max(_BLOCK // width, 256)))
            tasks += [(part, width) for part in parts]

        def block(task: tuple[Array, int]) -> None:
            part, width = task
            pooled, form = partial(self._pooled, rows[part], columns[part], width), forms[part[0]]
            found = pooled(form)
            if form >= 0 and self.trust is not None and self.trust[form]:
                found = tilted(found, self.trust[form] * lift(pooled(-1), found, self.floor))
            result[part, :width] = found

        pool.map(block, tasks)
        return result

    def _pooled(self, rows: Array, columns: Array, width: int, form: int) -> Array:
        distinct, lines = np.unique(rows, return_inverse=True)
        table, factors = self.table.take(distinct), self.factors
        base = self.frequencies.shares[columns, :width]
        if self.forms is not None and form >= 0:
            table = table.without(self.forms.apart[form])
            given = None if self.row_features is None else self.row_features[distinct]
            data = Dataset(Cells.from_codes(table.codes, self.layout), given)
            factors, rows = factors and factors.fold_in(data, Pool()), lines
        places = np.maximum(columns, 0).astype(np.int32)
        own = base if factors is None else ask_factors(factors, rows, columns, width)
        weights, counts = self.weights[places], np.count_nonzero(table.codes >= 0, axis=1)[lines]
        if self.short_weights is not None:
            weights = np.where(counts[:, None] < self.short, self.short_weights[places], weights)
        logs = lift(own, base, self.floor) * weights[:, :1]
        for member, weight in zip(self.members, weights.T[1:], strict=True):
            predicted = ask(member, table, lines, places, width)
            logs += lift(predicted, base, self.floor) * weight[:, None]
        pooled = tilted(base, logs)
        if self.ties is not None:
            below = np.log(np.maximum(pooled / pooled.max(axis=1, keepdims=True), 1e-30))
            ties = self.ties[(counts < self.short).astype(np.intp)]
            pooled = tilted(pooled, np.einsum("ct,tck->ck", ties, tie_terms(below)))
        # With no cells in the row or the column, only the factors' features can say anything.
        cold = self.empty[columns] | (counts == 0)
        prior = base if form >= 0 and self.row_features is None else own
        return np.where(cold[:, None], prior, pooled)

    def fold_in(self, data: Dataset, pool: Pool) -> Self:
        return self._with(data, self.factors and self.factors.fold_in(data, pool))

    def _with(self, data: Dataset, factors: FactorModel | None) -> Self:
        table = RowValues.of(data)
        return replace(self, table=table, factors=factors, row_features=data.row_features)

    def row_arrays(self) -> dict[str, Array]:
        return {} if self.factors is None else self.factors.row_arrays()

    def with_rows(self, arrays: Mapping[str, Array], data: Dataset) -> Self:
        return self._with(data, self.factors and self.factors.with_rows(arrays, data))

    def record(self) -> Fields:
        return {
            "frequencies": self.frequencies.record(),
            "factors": self.factors and self.factors.record(),
            "members": [{"kind": member.KIND} | member.record() for member in self.members],
            "weights": self.weights,
            "empty": self.empty,
            "floor": self.floor,
            "ties": self.ties,
            "forms": self.forms and self.forms.record(),
            "trust": self.trust,
            "short": self.short,
            "short_weights": self.short_weights,
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        columns, kinds = len(layout.column_scale), {kind.KIND: kind for kind in MEMBERS}
        members = [kinds[one["kind"]].from_record(one, layout) for one in record.parts("members")]
        forms = record.optional("forms", Forms.from_record, columns)
        shapes = {"ties": (2, 1 + len(_TIE_RANGES)), "short_weights": (columns, 1 + len(members))}
        ties, short_weights = (
            None if record.fields.get(name) is None else record.array(name, float, *shape)
            for name, shape in shapes.items()
        )
        return cls(
            layout,
            RowValues.of(Dataset(Cells.empty(0, layout))),
            FrequencyModel.from_record(record.part("frequencies"), layout),
            record.optional("factors", FactorModel.from_record, layout),
            tuple(members),
            record.array("weights", float, columns, 1 + len(members)),
            record.array("empty", bool, columns + 1),
            float(record["floor"]),
            ties,
            forms,
            None if forms is None else record.array("trust", float, len(forms.apart)),
            int(record.fields.get("short", 0)),
            short_weights,
        )


def ask_factors(factors: FactorModel, rows: Array, columns: Array, width: int) -> Array:
    """Return the factors' (cells, width) probabilities, never holding many at the full width."""
    out, step = np.empty((len(rows), width)), max(_PADDED // factors.layout.width, 1)
    for first in range(0, len(rows), step):
        part = slice(first, first + step)
        out[part] = factors.probabilities(rows[part], columns[part], Pool())[:, :width]
    return out


def tie_terms(below: Array) -> Array:
    """Return lifts of log(p / greatest p): one sharpens, and the others draw near-ties together.

    Where the likeliest categories nearly tie, most of their difference is the members' own noise.
    """
    return np.stack([below, *(-span * np.exp(below / span) for span in _TIE_RANGES)])


def lift(probabilities: Array, base: Array, floor: float = _FLOOR) -> Array:
    """log(p / f), which is 0 in the padding."""
    return np.asarray(np.log((probabilities + floor) / (base + floor)))


def tilted(base: Array, logs: Array) -> Array:
    """f * exp(logs), normalised. No category of the column gets probability zero."""
    mass = base * np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), LEAST_LOG))
    return np.asarray(mass / mass.sum(axis=1, keepdims=True))
