"""A Dask dataframe of one line per cell, described but not read."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from catmc.data.long import check_names, code_objects, given_scale, scale_for
from catmc.data.observations import Duplicates
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.kernels.jit import Array


def is_dask_frame(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


@dataclass(frozen=True, eq=False, repr=False)
class Partitioned:
    """The methods decide what the distinct ids and values of all partitions stand for."""

    frame: Any
    names: tuple[Any, ...]  # of the row, column and value
    categories: Sequence[Any] | None = None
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

    def ids(self, name: Any, found: Array) -> tuple[Vocabulary, Array]:
        """The vocabulary of these sorted ids, and the position of each in it."""
        return Vocabulary(found, name), np.arange(len(found), dtype=np.int32)

    def features(self, by_row: Any, by_column: Any, *ids: Vocabulary) -> tuple[Any, Any]:
        """The frames of features for the rows and columns with these ids."""
        return by_row, by_column

    def scale(self, found: list[Any], declared: Scale | None) -> tuple[Scale, Array]:
        """The scale of these values, and the code of each on it: negative if it is missing."""
        labels, places = code_objects(found)
        declared = declared if self.categories is None else given_scale(self.categories)
        scale, codes = scale_for(tuple(labels.tolist()), declared)
        return scale, codes[places]
