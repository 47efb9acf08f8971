"""The row side of a fit: everything that describes the people, and not the questions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.methods.base import Model
from catmc.methods.ranking.picks import LazyPicks, LocalPattern
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool

_RECENT_ROWS = 256
# Rows as named arrays that join end to end: the form in which they are stored and shipped.
Block = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows with their ids, observed cells, fitted parameters and features."""

    ids: Vocabulary
    data: Dataset
    model: Model
    # What ranks columns. It stays that of the fitted rows, through every selection and addition.
    inherited_picks: LazyPicks | None = None

    def __post_init__(self) -> None:
        if self.inherited_picks is None:
            own = LazyPicks(LocalPattern(self.data), self.data.column_features)
            object.__setattr__(self, "inherited_picks", own)

    @property
    def picks(self) -> LazyPicks:
        assert self.inherited_picks is not None
        return self.inherited_picks

    def detached(self) -> "Rows":
        """Return these rows without any reference to the fitted ones, to be sent elsewhere."""
        return replace(self, inherited_picks=None)

    @property
    def cells(self) -> Cells:
        return self.data.cells

    def take(self, positions: Array) -> "Rows":
        """Return just these rows, in this order."""
        data = self.data.take_rows(positions)
        arrays = {name: values[positions] for name, values in self.model.row_arrays().items()}
        ids = Vocabulary(self.ids.ids[positions], self.ids.name)
        return Rows(ids, data, self.model.with_rows(arrays, data), self.picks)

    def none(self) -> "Rows":
        """Return the column side alone."""
        return self.take(np.zeros(0, np.int32))

    def overlaid(self, newer: "Rows") -> "Rows":
        """Return these rows and the newer ones, which replace those of the same id in place."""
        ids, data = self.ids.extended(newer.ids.ids), self.data.append_rows(newer.data)
        mine, theirs = self.model.row_arrays(), newer.model.row_arrays()
        arrays = {name: np.concatenate([mine[name], theirs[name]]) for name in mine}
        if len(ids) < len(self.ids) + len(newer.ids):
            source = np.arange(len(ids))
            source[ids.positions(newer.ids.ids)] = len(self.ids) + np.arange(len(newer.ids))
            data, arrays = data.take_rows(source), {k: v[source] for k, v in arrays.items()}
        return Rows(ids, data, self.model.with_rows(arrays, data), self.picks)

    def block(self) -> Block:
        """Return the rows without the column side."""
        return {"ids": self.ids.ids} | self.data.row_arrays() | self.model.row_arrays()

    def with_block(self, block: Block) -> "Rows":
        """Return this column side with the rows of a block."""
        data = self.data.with_rows(block)
        ids = Vocabulary(block["ids"], self.ids.name)
        return Rows(ids, data, self.model.with_rows(block, data), self.picks)


@dataclass(frozen=True, eq=False)
class RowStore:
    """Fitted rows, with the latest folded-in ones kept apart so that adding one copies little."""

    settled: Rows
    recent: Rows | None = None

    def added(self, rows: Rows) -> "RowStore":
        store = RowStore(self.settled, rows if self.recent is None else self.recent.overlaid(rows))
        assert store.recent is not None
        return store.merged() if len(store.recent.ids) > _RECENT_ROWS else store

    def merged(self) -> "RowStore":
        return self if self.recent is None else RowStore(self.settled.overlaid(self.recent))

    def block(self) -> Block:
        """Return every row, to be stored."""
        return self.merged().settled.block()

    def locate(self, ids: Any) -> Array:
        """Positions among the settled rows, then the recent ones; -1 for an unknown id."""
        ids = as_ids(ids)
        positions = self.settled.ids.positions(ids, "row")
        if self.recent is None:
            return positions
        recent = self.recent.ids.positions(ids, "row")
        return np.where(recent < 0, positions, recent + np.int32(len(self.settled.ids)))

    def probabilities(
        self, positions: Array, columns: Array, pool: Pool, times: Array | None = None
    ) -> Array:
        """Return the probabilities of cells whose rows are at positions from `locate`."""
        if self.recent is None:
            return self.settled.model.probabilities_at(positions, columns, times, pool)
        count = np.int32(len(self.settled.ids))
        new = positions >= count
        result = np.empty((len(columns), self.settled.model.layout.width))
        for rows, part, first in ((self.settled, ~new, 0), (self.recent, new, count)):
            when = None if times is None else times[part]
            result[part] = rows.model.probabilities_at(
                positions[part] - first, columns[part], when, pool
            )
        return result

    def gather(self, positions: Array) -> Rows:
        """The known rows at distinct positions from `locate`: settled ones first, each in order."""
        count = len(self.settled.ids)
        rows = self.settled.take(positions[(positions >= 0) & (positions < count)])
        if self.recent is None or positions.max(initial=-1) < count:
            return rows
        return rows.overlaid(self.recent.take(positions[positions >= count] - count))
