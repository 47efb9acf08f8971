"""Everything that a fit leaves behind, and how new data is matched to it."""

import sys
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from catmc.completers import numeric
from catmc.completers.calibration import HeldOut
from catmc.completers.features import FeatureCoding
from catmc.completers.rows import Rows, RowStore
from catmc.data.cells import Cells
from catmc.data.observations import Duplicates, Observations
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.errors import InputError
from catmc.kernels.jit import Array
from catmc.schema import Reading, Schema, reread_table
from catmc.solvers.problem import FitReport


def as_observations(data: Any) -> Observations | None:
    """Long or sparse data as `Observations`; None for a table."""
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(data):
        return Observations.from_sparse(data)
    return data if isinstance(data, Observations) else None


@dataclass(frozen=True, eq=False)
class Columns:
    """The column side of a fit, apart from the model's parameters."""

    ids: Vocabulary
    scales: tuple[Scale, ...]
    schema: Schema | None  # None for long and sparse data
    edges: tuple[Array, ...]  # the bins of numeric columns, which follow the others in the model
    counts: Array  # observed cells in each column
    features: Array | None
    coding: FeatureCoding | None
    row_coding: FeatureCoding | None

    @cached_property
    def labels(self) -> tuple[Array, Array]:
        """All scales' labels in one array of their natural type, and where each scale starts."""
        every = [label for scale in self.scales for label in scale.labels]
        kinds = set(map(type, every))
        plain = kinds <= {int, float} or kinds == {bool}
        starts = np.cumsum([0, *map(len, self.scales)])
        return np.array(every) if plain else np.fromiter(every, object, len(every)), starts

    @cached_property
    def width(self) -> int:
        """The most categories in any of the user's columns."""
        return max(map(len, self.scales))

    def locate(self, ids: Any) -> Array:
        """Column positions. An unknown column is -1, and needs every column to be on one scale."""
        positions = self.ids.positions(ids, "column")
        if len(self.scales) > 1 and positions.min(initial=0) < 0:
            raise InputError(
                f"{as_ids(ids).item(positions.argmin())!r} is not one of the fitted category "
                f"columns, such as {self.ids.ids[:5].tolist()}, so its categories are not known."
            )
        return positions


@dataclass(frozen=True, eq=False)
class State:
    """A fit. It is replaced whole and never changed, so that threads may read it at any time."""

    columns: Columns
    store: RowStore
    report: FitReport
    held_out: HeldOut | None

    def observations(self) -> Observations:
        rows = self.store.merged().settled
        cells = numeric.without_bins(rows.cells, len(self.columns.edges))
        return Observations(cells, rows.ids, self.columns.ids, self.columns.scales)

    def read(self, table: Any) -> tuple[Reading, Cells]:
        """A table by the fitted schema, and its cells as the model takes them."""
        if self.columns.schema is None:
            raise InputError(
                "This model was fitted to long or sparse data, so it has no table to fill. Use "
                "predict or top, and fold_in with Observations for new rows."
            )
        if as_observations(table) is not None:
            raise InputError("Give a table here. For chosen cells of long data, use predict.")
        reading = table if isinstance(table, Reading) else reread_table(table, self.columns.schema)
        if reading.observations.scales != self.columns.scales:
            raise InputError("This table was read by another schema. Pass the table itself.")
        cells = numeric.with_bins(reading.observations.cells, reading.numeric, self.columns.edges)
        return reading, Cells(cells.by_row, self.store.settled.cells.layout)

    def match(self, data: Any, *, new_columns: bool) -> tuple[Vocabulary, Vocabulary, Cells]:
        """Row ids, column ids and cells of new data, on the fitted columns and scales.

        Cells with an unknown label are left out, as are those of an unknown column unless
        `new_columns` lets long data add it.
        """
        given = as_observations(data)
        if given is None:
            reading, cells = self.read(data)
            return reading.observations.rows, self.columns.ids, cells
        ids, layout = self.columns.ids, self.store.settled.cells.layout
        if new_columns and self.columns.schema is None:
            ids = ids.extended(given.columns.ids, "column")
            layout = replace(layout, column_scale=np.zeros(len(ids), np.int32))
        rows, own_columns, own_codes = given.cells.triples()
        columns = ids.positions(given.columns.ids, "column")[own_columns]
        pairs = given.cells.layout.column_scale[own_columns] * np.int64(len(self.columns.scales))
        pairs += layout.scales_of(columns)
        codes = np.empty(len(rows), np.int16)
        for pair in np.unique(pairs).tolist():
            source, target = divmod(pair, len(self.columns.scales))
            recoded = self.columns.scales[target].codes(given.scales[source].labels)
            codes[pairs == pair] = recoded[own_codes[pairs == pair]]
        keep = (columns >= 0) & (codes >= 0)
        if not keep.all():
            warnings.warn(
                f"{(~keep).sum():,} of {len(keep):,} cells have a column or a label that the fit "
                "did not see, and are not used.",
                stacklevel=3,
            )
        cells = Cells.from_triples(rows[keep], columns[keep], codes[keep], len(given.rows), layout)
        return given.rows, ids, cells

    def joined(
        self, old: Rows, ids: Vocabulary, columns: Vocabulary, new: Cells, duplicates: Duplicates
    ) -> tuple[Vocabulary, Cells]:
        """The old rows, followed by the new ones, with the cells of both."""
        if not len(old.ids):
            return Vocabulary(ids.ids, old.ids.name), new
        every = old.ids.extended(ids.ids, "row")
        rows, *rest = new.triples()
        moved = (every.positions(ids.ids)[rows], *rest)
        both = [np.concatenate(pair) for pair in zip(old.cells.triples(), moved, strict=True)]
        cells = Cells.from_triples(both[0], both[1], both[2], len(every), new.layout)
        # Binned numeric columns get names and labels here only so that a clash can be shown.
        bins = tuple(Scale(tuple(range(len(inner) + 1)), True) for inner in self.columns.edges)
        if bins:
            names = [*columns.ids, *(f"numeric column {k + 1}, in bins" for k in range(len(bins)))]
            columns = Vocabulary(names)
        merged = Observations(cells, every, columns, self.columns.scales + bins)
        return every, merged.without_repeats(duplicates).cells

    def to_content(self, with_rows: bool) -> dict[str, Any]:
        """What the model file holds. Its keys are file format."""
        rows, columns = self.store.merged().settled, self.columns
        rows = rows if with_rows else rows.take(np.zeros(0, np.int32))
        schema = None if columns.schema is None else columns.schema.to_dict()
        return {
            "columns": vars(replace(columns)) | {"ids": _unpack(columns.ids), "schema": schema},
            "rows": vars(rows) | {"ids": _unpack(rows.ids)},
            "report": self.report,
            "held_out": self.held_out,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        columns, rows = content["columns"], content["rows"]
        schema = None if columns["schema"] is None else Schema.from_dict(columns["schema"])
        return cls(
            Columns(**columns | {"ids": Vocabulary(*columns["ids"]), "schema": schema}),
            RowStore(Rows(**rows | {"ids": Vocabulary(*rows["ids"])})),
            content["report"],
            content["held_out"],
        )


def _unpack(ids: Vocabulary) -> tuple[Array, str | None]:
    return ids.ids, ids.name
