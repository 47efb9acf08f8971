"""Long data in partitions, described but not read."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema.long import Duplicates, Ids, check_names
from catmc.schema.spec import ColumnSchema


def is_dask_frame(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


@dataclass(frozen=True, eq=False, repr=False)
class Partitioned:
    """A Dask dataframe of one line per cell, and how to read it."""

    frame: Any
    names: tuple[Any, ...]  # of the row, column and value
    stated: ColumnSchema = field(default_factory=ColumnSchema)  # about the values
    duplicates: Duplicates = "error"

    def __post_init__(self) -> None:
        if len(self.names) != 3:
            raise InputError(
                f"The Dask dataframe has the columns {list(self.names)}. Give it three, the row, "
                "column and value, or name them with Observations.from_long."
            )
        check_names(list(self.frame.columns), *self.names)

    def __repr__(self) -> str:
        return f"Partitioned({self.frame.npartitions:,} partitions of {self.names})"

    def ids(self, name: Any, found: Array) -> Ids:
        """Return the vocabulary of the sorted ids of all partitions, and each one's position."""
        return Vocabulary(found, name), np.arange(len(found), dtype=np.int32)

    def features(self, by_row: Any, by_column: Any, *ids: Vocabulary) -> tuple[Any, Any]:
        """Return the frames of features for the rows and columns with these ids."""
        return by_row, by_column
