"""The row side of a fit: everything that describes the people, and not the questions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from catmc.data.cells import Cells
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.kernels.compressed import Compressed
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool
from catmc.model.base import Model

_RECENT_ROWS = 256


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows with their ids, observed cells, fitted parameters and features."""

    ids: Vocabulary
    cells: Cells
    model: Model
    features: Array | None

    def take(self, positions: Array) -> Self:
        return type(self)(
            Vocabulary(self.ids.ids[positions], self.ids.name),
            self.cells.take_rows(positions),
            self.model.take_rows(positions),
            None if self.features is None else self.features[positions],
        )

    def overlaid(self, newer: "Rows") -> "Rows":
        """These rows and the newer ones, which replace those of the same id in place."""
        ids = self.ids.extended(newer.ids.ids)
        features = None
        if self.features is not None and newer.features is not None:
            features = np.vstack([self.features, newer.features])
        cells, model = self.cells.append_rows(newer.cells), self.model.append_rows(newer.model)
        if len(ids) == len(self.ids) + len(newer.ids):
            return Rows(ids, cells, model, features)
        source = np.arange(len(ids))
        source[ids.positions(newer.ids.ids)] = len(self.ids) + np.arange(len(newer.ids))
        features = None if features is None else features[source]
        return Rows(ids, cells.take_rows(source), model.take_rows(source), features)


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

    def locate(self, ids: Any) -> Array:
        """Positions among the settled rows, then the recent ones; -1 for an unknown id."""
        ids = as_ids(ids)
        positions = self.settled.ids.positions(ids, "row")
        if self.recent is None:
            return positions
        recent = self.recent.ids.positions(ids, "row")
        return np.where(recent < 0, positions, recent + np.int32(len(self.settled.ids)))

    def probabilities(self, positions: Array, columns: Array, pool: Pool) -> Array:
        """For positions from `locate`."""
        if self.recent is None:
            return self.settled.model.probabilities(positions, columns, pool)
        count = np.int32(len(self.settled.ids))
        new = positions >= count
        result = np.empty((len(columns), self.settled.model.layout.width))
        result[~new] = self.settled.model.probabilities(positions[~new], columns[~new], pool)
        result[new] = self.recent.model.probabilities(positions[new] - count, columns[new], pool)
        return result

    def gather(self, positions: Array) -> Rows:
        """The known rows at distinct positions from `locate`: settled ones first, each in order."""
        count = len(self.settled.ids)
        rows = self.settled.take(positions[(positions >= 0) & (positions < count)])
        if self.recent is None or positions.max(initial=-1) < count:
            return rows
        return rows.overlaid(self.recent.take(positions[positions >= count] - count))


def no_cells(like: Cells, rows: int) -> Cells:
    """Rows with nothing observed."""
    _, indices, values = like.by_row
    return Cells(Compressed(np.zeros(rows + 1, np.int64), indices[:0], values[:0]), like.layout)
