"""Long data in partitions, described but not read."""

import sys
from dataclasses import dataclass, field
from typing import Any

from catmc.data.vocabulary import Vocabulary, merge_forms
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema.long import Duplicates, Ids, check_names
from catmc.schema.spec import ColumnSchema

NO_TIME_ON_A_CLUSTER = (
    "A cluster cannot use times. Leave out the time, or fit on one machine (for a Dask dataframe, "
    "call its compute() first)."
)


def is_dask_frame(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


@dataclass(frozen=True, eq=False, repr=False)
class Partitioned:
    """A Dask dataframe of one line per cell, and how to read it."""

    frame: Any
    names: tuple[Any, ...]  # of the row, the column and, unless it is clicks, the value
    stated: ColumnSchema = field(default_factory=ColumnSchema)  # about the values
    duplicates: Duplicates = "error"

    def __post_init__(self) -> None:
        if len(self.names) not in (2, 3):
            raise InputError(
                f"The Dask dataframe has the columns {list(self.names)}. Give it three, the row, "
                "column and value (two for clicks), or name them with Observations.from_long."
            )
        check_names(list(self.frame.columns), *self.names)

    def __repr__(self) -> str:
        return f"Partitioned({self.frame.npartitions:,} partitions of {self.names})"

    def ids(self, name: Any, found: Array) -> Ids:
        """Return the vocabulary of the sorted ids of all partitions, and each one's position."""
        ids, positions = merge_forms(found)
        return Vocabulary(ids, name), positions

    def features(self, by_row: Any, by_column: Any, *ids: Vocabulary) -> tuple[Any, Any]:
        """Return the frames of features for the rows and columns with these ids."""
        return by_row, by_column
