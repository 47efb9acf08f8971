"""What held-out cells say about a fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from catmc.data.cells import Layout
from catmc.methods import rules, scores
from catmc.methods.frequencies import FrequencyModel
from catmc.methods.solution import ValidationPredictions
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Scores on cells that were left out of the fit, beside those of column frequencies."""

    cells: int
    accuracy: float
    log_loss: float
    baseline_accuracy: float
    baseline_log_loss: float
    conformity: Array  # sorted, for `rules.sets`

    @classmethod
    def measure(cls, trial: ValidationPredictions, counts: Array, n_columns: int) -> Self | None:
        """Over the first `n_columns` columns; the rest are binned numbers. None for no cells.

        `counts` is `Cells.category_counts` of all cells, the held-out ones included.
        """
        layout = trial.cells.layout
        rows, columns, truth = trial.cells.triples()
        wanted = columns < n_columns
        if not wanted.any():
            return None
        rows, columns, truth = rows[wanted], columns[wanted], truth[wanted]
        fitted = trial.probabilities[wanted]
        frequencies = FrequencyModel.from_counts(layout, counts - trial.cells.category_counts())
        baseline = frequencies.probabilities(columns)
        conformity = rules.conformity(fitted, layout.is_ordered(columns))
        return cls(
            len(truth),
            scores.accuracy(fitted, truth),
            scores.log_loss(fitted, truth),
            scores.accuracy(baseline, truth),
            scores.log_loss(baseline, truth),
            np.sort(scores.of_truth(conformity, truth)),
        )

    def record(self) -> Fields:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return replace(cls(**record.fields), conformity=record.array("conformity", float, None))

    def __repr__(self) -> str:
        return (
            f"HeldOut({self.cells:,} cells: accuracy {self.accuracy:.3f} against "
            f"{self.baseline_accuracy:.3f}, log loss {self.log_loss:.3f} against "
            f"{self.baseline_log_loss:.3f})"
        )


def prediction_sets(
    held_out: HeldOut | None, probabilities: Array, columns: Array, layout: Layout, level: float
) -> Array:
    """Mark the (cells, width) categories in each cell's split-conformal set at `level`."""
    calibration = np.zeros(0) if held_out is None else held_out.conformity
    return rules.sets(probabilities, layout.is_ordered(columns), calibration, level)
