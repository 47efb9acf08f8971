"""Everything that a fit leaves behind."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.data.features import FeatureCoding
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.errors import InputError
from catmc.estimators import numeric
from catmc.methods.calibration import HeldOut
from catmc.methods.numbers.model import NumberModel
from catmc.methods.rows import Rows, RowStore
from catmc.methods.solution import FitReport, ValidationPredictions
from catmc.methods.traits.model import GradedModel
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record
from catmc.schema import EncodedTable, Schema, reread_table
from catmc.schema.observations import Observations, as_observations
from catmc.schema.relations import Ties


@dataclass(frozen=True, eq=False)
class Columns:
    """The column side of a fit, apart from the model's parameters."""

    ids: Vocabulary
    scales: tuple[Scale, ...]
    schema: Schema | None  # None for long and sparse data
    edges: tuple[Array, ...]  # the bins of numeric columns, which follow the others in the model
    counts: Array  # observed cells in each column
    column_coding: FeatureCoding | None
    row_coding: FeatureCoding | None
    ties: Ties | None = None

    def record(self) -> Fields:
        return {
            "ids": self.ids.ids,
            "name": self.ids.name,
            "scales": [asdict(scale) for scale in self.scales],
            "schema": self.schema and self.schema.to_dict(),
            "edges": self.edges,
            "counts": self.counts,
            "column_coding": self.column_coding and self.column_coding.record(),
            "row_coding": self.row_coding and self.row_coding.record(),
            "ties": self.ties and self.ties.record(),
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        ids, edges = Vocabulary(record["ids"], record["name"]), tuple(record["edges"])
        scales = tuple(
            Scale(s["labels"], s["ordered"], s["declared"], tuple(s.get("edges", ())))
            for s in record["scales"]
        )
        schema = record["schema"] and Schema.from_dict(record["schema"])
        levels = [*map(len, scales), *(len(inner) + 1 for inner in edges)]
        record.require(levels == layout.levels.tolist(), "scales")
        record.require(len(ids) + len(edges) == len(layout.column_scale), "ids")
        return cls(
            ids,
            scales,
            schema,
            edges,
            record.array("counts", np.int64, len(ids)),
            record.optional("column_coding", FeatureCoding.from_record),
            record.optional("row_coding", FeatureCoding.from_record),
            record.optional("ties", Ties.from_record, schema),
        )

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
        return max(map(len, self.scales), default=0)

    @property
    def level_values(self) -> Array | None:
        """The number that each level stands for, if these are continuous long data's."""
        continuous = self.schema is None and self.scales[0].edges
        return self.scales[0].numbers if continuous else None

    def numeric_positions(self, ids: Array) -> Array:
        """Return each column's position among the numeric ones, or -1."""
        if self.schema is None:
            return np.full(len(ids), -1)
        names = self.schema.variables[len(self.ids) :]
        index = {name: k for k, name in enumerate(names) if self.schema[name].kind == "numeric"}
        return np.array([index.get(one, -1) for one in ids.tolist()], np.intp)

    def locate(self, ids: Any) -> Array:
        """Column positions. An unknown column is -1, and needs every column to be on one scale."""
        positions = self.ids.positions(ids, "column")
        if (len(self.scales) != 1 or self.edges) and positions.min(initial=0) < 0:
            raise InputError(
                f"{as_ids(ids).item(positions.argmin())!r} is not one of the fitted category "
                f"columns, such as {self.ids.ids[:5].tolist()}, so its categories are not known."
            )
        return positions


@dataclass(frozen=True, eq=False)
class FittedState:
    """A fit. It is replaced whole and never changed, so that threads may read it at any time."""

    columns: Columns
    store: RowStore
    report: FitReport
    held_out: HeldOut | None
    numbers: NumberModel | None = None
    traits: tuple[GradedModel, ...] = ()  # those that `factors` has fitted so far

    def record(self) -> Fields:
        """Return all that the model file holds beside the model and its rows."""
        return {
            "columns": self.columns.record(),
            "report": self.report.record(),
            "held_out": self.held_out and self.held_out.record(),
            "numbers": self.numbers and self.numbers.record(),
            "traits": [model.record() for model in self.traits],
        }

    @classmethod
    def from_record(cls, record: Record, rows: Rows) -> Self:
        layout, data = rows.cells.layout, rows.data
        columns = Columns.from_record(record.part("columns"), layout)
        features = columns.row_coding and len(columns.row_coding.centres)
        record.require((data.row_features is None) == (features is None), "rows/row_features")
        widths = {
            "row_features": features,
            "numbers": len(columns.edges),
            "holes": data.cells.shape[1],
            "tied": columns.ties and len(columns.ties.variables),
        }
        for name, width in widths.items():
            values = getattr(data, name)
            record.require(values is None or values.shape[1:] == (width,), f"rows/{name}")
        traits = record.parts("traits") if "traits" in record.fields else []
        return cls(
            columns,
            RowStore(rows),
            FitReport.from_record(record.part("report")),
            record.optional("held_out", HeldOut.from_record),
            record.optional("numbers", NumberModel.from_record, layout),
            tuple(GradedModel.from_record(one, layout) for one in traits),
        )

    @classmethod
    def of(
        cls,
        columns: Columns,
        store: RowStore,
        category_counts: Array,
        report: FitReport,
        validation: ValidationPredictions | None,
    ) -> Self:
        """Return the state after a fit, with its columns counted and its held-out cells scored."""
        count = len(columns.ids)
        counts = store.settled.cells.layout.column_totals(category_counts)[:count]
        held_out = validation and HeldOut.measure(
            validation, category_counts, count, store.settled.data, columns.level_values
        )
        return cls(replace(columns, counts=counts), store, report, held_out)

    @property
    def layout(self) -> Layout:
        return self.store.settled.cells.layout

    def observations(self) -> Observations:
        rows = self.store.merged().settled
        cells = numeric.without_bins(rows.cells, len(self.columns.edges))
        if (ties := self.columns.ties) is not None and rows.data.tied is not None:
            codes = cells.codes()  # the fit saw these columns with some cells added or removed
            for variable, values in zip(ties.variables, rows.data.tied.T, strict=True):
                if variable < codes.shape[1]:
                    codes[:, variable] = np.where(np.isfinite(values), values, -1)
            cells = Cells.from_codes(codes, cells.layout)
        return Observations(
            cells, rows.ids, self.columns.ids, self.columns.scales, times=rows.data.times
        )

    def reread(self, table: Any) -> EncodedTable:
        """Read a table by the fitted schema."""
        if self.columns.schema is None:
            raise InputError(
                "This model was fitted to long or sparse data, so it has no table to fill. Use "
                "predict or top, and fold_in with Observations for new rows."
            )
        if as_observations(table) is not None:
            raise InputError("Give a table here. For chosen cells of long data, use predict.")
        if not isinstance(table, EncodedTable):
            return reread_table(table, self.columns.schema)
        same = table.schema.variables == self.columns.schema.variables
        if same and table.observations.scales == self.columns.scales:
            return table
        return reread_table(table.frame, self.columns.schema)

    def read(self, table: Any) -> tuple[EncodedTable, Dataset]:
        """Read a table by the fitted schema. Also return it as the model takes it."""
        reading = self.reread(table)
        free, tied = reading, None
        if (ties := self.columns.ties) is not None:
            known = self.store.merged().settled.data if ties.has_constants else None
            earlier = None if known is None or known.tied is None else (known.groups, known.tied)
            free, tied = ties.split(reading, earlier)
        data = replace(numeric.dataset_of(free, self.columns.edges), tied=tied)
        cells = Cells(data.cells.by_row, self.layout)
        features = self.store.settled.data.column_features
        return reading, replace(data, cells=cells, column_features=features)
