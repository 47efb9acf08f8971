"""Parquet files of one line per cell, which the workers read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from catmc.data.columns import Column, to_arrow
from catmc.data.vocabulary import Vocabulary
from catmc.errors import require
from catmc.files.long import read_ids
from catmc.files.partitions import PartitionedDocument
from catmc.runtime.jit import Array
from catmc.schema import ColumnSchema
from catmc.schema.partitioned import Partitioned


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParquetRatings(Partitioned):
    """Its ids and values are read by the same rules as those of a file on one machine."""

    document: PartitionedDocument

    @classmethod
    def open(
        cls, document: PartitionedDocument, positions: list[int], stated: ColumnSchema, policy: Any
    ) -> "ParquetRatings":
        """Describe the document's columns of row, column and value, at these positions."""
        dask = require("dask.dataframe", "cluster")
        meta = document.schema.empty_table().select(positions).to_pandas(ignore_metadata=True)
        frame = dask.from_map(
            _frame, document.parts(), args=[positions], meta=meta, enforce_metadata=False
        )
        return cls(frame, tuple(meta.columns), stated, policy, document=document)

    def ids(self, name: Any, found: Array) -> tuple[Vocabulary, Array]:
        distinct = found.tolist() if found.dtype == object else to_arrow(found)
        return read_ids(self.document, name, Column(distinct, np.arange(len(found))))

    def features(self, by_row: Any, by_column: Any, *ids: Vocabulary) -> tuple[Any, Any]:
        """Here they are functions, which read a file once the ids are known."""
        return by_row(ids[0]), by_column(ids[1])


def _frame(part: PartitionedDocument, positions: list[int]) -> Any:
    return part.read(positions).to_pandas(ignore_metadata=True)
