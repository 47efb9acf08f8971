"""Scores of held-out cells, with standard errors, for any grouping of the cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from catmc.data.scale import Scale, category_values
from catmc.methods import rules, scores
from catmc.runtime.jit import Array

CALIBRATION_BINS = 15

# One array per measure, with one value per cell; NaN where the measure does not apply.
Measures = dict[str, Array]


@dataclass(frozen=True)
class Scores:
    """Means over held-out cells. None where a measure does not apply.

    `mae`, `mae_median` and `rmse` cover ordered columns only, in the units of the labels; ordered
    text labels count 1, 2, 3 and so on.
    """

    cells: int
    std_errors: Mapping[str, float | None]
    log_loss: float | None = None  # nats per cell
    accuracy: float | None = None  # of the most probable category
    mae: float | None = None  # of the most probable category
    mae_median: float | None = None  # of the median category
    rmse: float | None = None  # of the expected value
    coverage: float | None = None  # how often the prediction set holds the truth
    set_size: float | None = None
    gain: float | None = None  # the baseline's log loss less this one


class Calibration(NamedTuple):
    """The stated probability of the top category against how often it is right."""

    error: float  # the mean gap over equal-count bins
    noise: float  # the mean gap that chance alone gives when probabilities are exact
    confidence: Array  # (bins,)
    accuracy: Array
    cells: Array

    @classmethod
    def measure(cls, confidence: Array, correct: Array) -> Self:
        order = np.argsort(confidence, kind="stable")
        bins = np.array_split(order, min(CALIBRATION_BINS, len(order)))
        cells = np.array([len(part) for part in bins])
        stated, right = (
            np.array([values[part].mean(dtype=float) for part in bins])
            for values in (confidence, correct)
        )
        by_chance = np.sqrt(2 / np.pi * np.maximum(stated * (1 - stated), 0) / cells)
        error, noise = np.average([np.abs(right - stated), by_chance], axis=1, weights=cells)
        return cls(float(error), float(noise), stated, right, cells)


def ordered_values(scales: Sequence[Scale]) -> Array:
    """(scales, width) the number that each category stands for; NaN on unordered scales."""
    category_numbers = category_values(scales, max(map(len, scales)), ranks=True)
    return np.where([[scale.ordered] for scale in scales], category_numbers, np.nan)


def measure(
    probabilities: Array, truth: Array, category_numbers: Array, exact: Array | None = None
) -> Measures:
    """Return each cell's losses, from its (cells, width) probabilities and categories' values.

    `exact` is the true values, where the categories are only their levels.
    """
    likeliest = rules.mode(probabilities)
    actual = scores.of_truth(category_numbers, truth) if exact is None else exact
    return {
        "log_loss": scores.log_losses(probabilities, truth),
        "accuracy": likeliest == truth,
        "mae": np.abs(scores.of_truth(category_numbers, likeliest) - actual),
        "mae_median": np.abs(
            scores.of_truth(category_numbers, rules.median(probabilities)) - actual
        ),
        "rmse": (np.einsum("ck,ck->c", probabilities, category_numbers) - actual) ** 2,
    }


def summarise(measures: Measures, groups: Array, count: int, rows: Array | None) -> list[Scores]:
    """The scores of each of `count` groups of cells.

    Cells of one row err together, so standard errors take rows as the independent units.
    `rows=None` says that no group has two cells of one row.
    """
    units, unit_groups = None, groups
    if rows is not None:
        keys, units = np.unique(rows.astype(np.int64) * count + groups, return_inverse=True)
        unit_groups = keys % count

    def by_unit(values: Array) -> Array:
        return values if units is None else np.bincount(units, values)

    means, errors = {}, {}
    for name, values in measures.items():
        known = ~np.isnan(values)
        sizes, totals = by_unit(known), by_unit(np.where(known, values, 0.0))
        cells, total, present = (
            np.bincount(unit_groups, v, count) for v in (sizes, totals, sizes > 0)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = total / cells
            squares = np.bincount(unit_groups, (totals - sizes * mean[unit_groups]) ** 2, count)
            error = np.sqrt(squares * present / (present - 1)) / cells
            if name == "rmse":
                mean = np.sqrt(mean)
                error = np.where(error == 0, 0.0, error / (2 * mean))
        means[name], errors[name] = _plain(mean), _plain(error)
    return [
        Scores(
            size,
            {name: error[group] for name, error in errors.items()},
            **{name: mean[group] for name, mean in means.items()},
        )
        for group, size in enumerate(np.bincount(groups, minlength=count).tolist())
    ]


def _plain(values: Array) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]
