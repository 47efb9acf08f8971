"""A solution of equation 4."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from catmc.data.cells import Layout
from catmc.data.dataset import Dataset
from catmc.methods.base import Model
from catmc.methods.convex.folding import fold_rows
from catmc.methods.convex.given import GivenLink
from catmc.methods.convex.learned import LearnedLinks
from catmc.methods.convex.response import Box, Response
from catmc.runtime.jit import Array
from catmc.runtime.pattern import sample
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record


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


@dataclass(frozen=True, eq=False)
class ConvexModel(Model):
    """The scores are `left @ right.T + shift`, clipped to `limits`."""

    KIND: ClassVar[str] = "convex"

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

    def fold_in(self, data: Dataset, pool: Pool) -> Self:
        cells, box = data.cells, self.certificate.bound
        loss = self.fitted.loss(cells, np.zeros(cells.shape[0]), box)
        # The row offset is one more factor, on which every ordered column loads 1.
        loads = np.zeros(len(self.right))
        if isinstance(self.fitted, LearnedLinks):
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

    def row_arrays(self) -> dict[str, Array]:
        return {"left": self.left, "offsets": self.offsets}

    def with_rows(self, arrays: Mapping[str, Array], data: Dataset) -> Self:
        return replace(self, left=arrays["left"], offsets=arrays["offsets"])

    def record(self) -> Fields:
        return {
            "right": self.right,
            "average_row": self.average_row,
            "shift": self.shift,
            "limits": self.limits,
            "fitted": self.fitted.record(),
            "calibrated": self.calibrated.record(),
            "penalties": self.penalties,
            "offset_penalty": self.offset_penalty,
            "certificate": vars(self.certificate),
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        fitted, calibrated = (
            (GivenLink if "link" in part.fields else LearnedLinks).from_record(part, layout)
            for part in map(record.part, ("fitted", "calibrated"))
        )
        every = np.append(np.arange(len(layout.column_scale)), -1)
        owners = fitted.slots(every)[0]
        record.require(np.array_equal(owners, calibrated.slots(every)[0]), "calibrated")
        right = record.array("right", float, len(owners), None)
        rank, (low, high) = right.shape[1], record["limits"]
        return cls(
            layout,
            np.zeros((0, rank)),
            np.zeros(0),
            right,
            record.array("average_row", float, rank),
            float(record["shift"]),
            (float(low), float(high)),
            fitted,
            calibrated,
            record.array("penalties", float, rank),
            float(record["offset_penalty"]),
            Certificate(**record["certificate"]),
        )
