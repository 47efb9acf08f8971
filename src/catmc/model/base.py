"""What every fitted model can do, whichever solver made it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """Probabilities for the cells of a matrix, by position.

    A model is a frozen dataclass of arrays, scalars, tuples and other such dataclasses, each
    marked with `catmc.model.storage.stored`. `ROW_FIELDS` names the arrays with one entry per
    row; all other fields describe the columns, and may be shared without revealing a row.
    """

    ROW_FIELDS: ClassVar[tuple[str, ...]]

    layout: Layout

    @abstractmethod
    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        """(cells, layout.width) probabilities, zero-padded, for int32 positions.

        Position -1 is a row or column never seen, predicted from the prior. An unseen column is
        on scale 0.
        """

    @abstractmethod
    def fold_in(self, cells: Cells, pool: Pool, features: Array | None = None) -> Self:
        """A model with these columns, unchanged, and the rows of `cells` alone.

        Each row's result depends on that row only. `features` is (rows, features), for a model
        that was fitted with row features.
        """

    def screen(self, rows: Array, columns: Array) -> Array | None:
        """(rows, columns) cheap scores that rise with the expected category, if there are any.

        `top` uses them to pick the few columns whose probabilities are worth computing.
        """
        return None

    def take_rows(self, rows: Array) -> Self:
        """The model of just these rows, in this order."""
        taken: dict[str, Any] = {name: getattr(self, name)[rows] for name in self.ROW_FIELDS}
        return replace(self, **taken)

    def append_rows(self, other: Self) -> Self:
        """This model's rows, then those of another with the same columns."""
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in self.ROW_FIELDS
        }
        return replace(self, **joined)
