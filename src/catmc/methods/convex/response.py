"""How scores become probabilities, and observed cells a loss.

A column owns one *slot* of the matrix, or one per category if it has no order: the matrix is then
the tensor of rows, columns and categories, unfolded along its rows.
"""

from abc import ABC, abstractmethod

from catmc.data.cells import Cells
from catmc.runtime.jit import Array
from catmc.runtime.pattern import Pattern
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields

Box = tuple[float, float]


class Loss(ABC):
    """The negative log-likelihood, as a function of the scores in `pattern`."""

    pattern: Pattern
    convex = True
    curvature = 1.0  # the typical second derivative

    @abstractmethod
    def value(self, scores: Array, pool: Pool) -> float: ...

    @abstractmethod
    def slopes(self, scores: Array, pool: Pool) -> Array:
        """The gradient."""

    @abstractmethod
    def prox(self, target: Array, weight: float, box: Box, near: Array, pool: Pool) -> Array:
        """The minimiser over the box of loss(x) + weight |x - target|^2 / 2, sought from `near`."""

    def recentre(self, scores: Array, slopes: Array) -> None:  # noqa: B027
        """Make `prox` exact near these scores, if it works from an approximation."""


class Response(ABC):
    """The links of all columns. Column -1 is one never seen, whose slots come last."""

    @abstractmethod
    def slots(self, columns: Array) -> tuple[Array, Array]:
        """For each slot of these cells: the cell's place in `columns`, and the matrix column."""

    @abstractmethod
    def loss(self, cells: Cells, offsets: Array, box: Box) -> Loss:
        """`offsets` has one number per row, which links that use none ignore."""

    @abstractmethod
    def probabilities(self, scores: Array, columns: Array, offsets: Array) -> Array:
        """(cells, width), from each slot's score, and each cell's column and row offset."""

    @abstractmethod
    def record(self) -> Fields:
        """Return the links as the model file holds them."""
