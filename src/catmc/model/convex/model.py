"""A solution of equation 4."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from catmc.data.cells import Cells
from catmc.kernels.jit import Array
from catmc.kernels.pattern import sample
from catmc.kernels.pool import Pool
from catmc.model.base import Model
from catmc.model.convex.folding import fold_rows
from catmc.model.convex.learned import ColumnLinks
from catmc.model.convex.response import Box, Response
from catmc.model.storage import stored


@stored("certificate")
@dataclass(frozen=True)
class Certificate:
    """No matrix in the ball and the box exceeds `log_likelihood + gap * |log_likelihood|`.

    `status` is "optimal" (the gap is within the tolerance), "local" (the link is not log-concave,
    so the result is only a stationary point and the gap is infinite), or why the solver stopped
    early: "max_iter", "max_time", "interrupted" or "stalled".
    """

    log_likelihood: float
    gap: float
    status: str
    iterations: int
    radius: float
    bound: Box


@stored("convex")
@dataclass(frozen=True, eq=False)
class ConvexModel(Model):
    """The scores are `left @ right.T + shift`, clipped to `limits`."""

    ROW_FIELDS: ClassVar[tuple[str, ...]] = ("left", "offsets")

    left: Array  # (rows, rank)
    offsets: Array  # (rows,), zero unless the links were learned
    right: Array  # (slots, rank), ending with the slots of a column never seen
    average_row: Array  # (rank,), for a row never seen
    shift: float
    limits: Box
    fitted: Response  # the links that the matrix was fitted under
    calibrated: Response  # the links that it predicts by
    penalties: Array  # (rank,) the prior precision of a row's factors
    offset_penalty: float
    certificate: Certificate

    def scores(self, rows: Array, columns: Array, pool: Pool) -> Array:
        """The entries of the matrix for these cells, one for each slot."""
        owners, slots = self.fitted.slots(columns)
        slots, owners = slots.astype(np.int32), rows[owners].astype(np.int32, copy=False)
        scores, seen = np.empty(len(slots)), owners >= 0
        scores[seen] = sample(owners[seen], slots[seen], self.left, self.right, pool)
        if not seen.all():
            scores[~seen] = (self.right @ self.average_row)[slots[~seen]]
        return np.asarray((scores + self.shift).clip(*self.limits))

    def matrix(self, columns: Array) -> Array:
        """(rows, slots of these columns) scores."""
        scores = self.left @ self.right[self.fitted.slots(columns)[1]].T
        scores += self.shift
        return np.asarray(scores.clip(*self.limits, out=scores))

    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        offsets = np.zeros(len(rows))
        offsets[rows >= 0] = self.offsets[rows[rows >= 0]]
        return self.calibrated.probabilities(self.scores(rows, columns, pool), columns, offsets)

    def fold_in(self, cells: Cells, pool: Pool, features: Array | None = None) -> Self:
        box = self.certificate.bound
        loss = self.fitted.loss(cells, np.zeros(cells.shape[0]), box)
        # The row offset is one more factor, on which every ordered column loads 1.
        loads = np.zeros(len(self.right))
        if isinstance(self.fitted, ColumnLinks):
            loads[self.fitted.starts[:-1][self.fitted.widths == 1]] = 1
            box = -np.inf, np.inf  # these scores include the offset, which the box does not hold

        def slopes_at(scores: Array) -> Array:
            """A stiff spring stands in for the box."""
            inside = (scores + self.shift).clip(*box)
            spring = 20 * loss.curvature * (scores + self.shift - inside)
            return np.asarray(loss.slopes(inside, pool) + spring)

        right = np.column_stack([self.right, loads])[: loss.pattern.shape[1]]
        penalties = np.append(self.penalties, self.offset_penalty)
        found = fold_rows(loss.pattern, slopes_at, right, penalties, loss.curvature, pool)
        left = found[:, :-1].copy()
        left[np.diff(cells.by_row.pointers) == 0] = self.average_row
        return replace(self, left=left, offsets=found[:, -1].copy())
