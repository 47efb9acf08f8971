"""One numeric column: two predictions of each cell, and the one distribution made of them.

The method gives the probabilities of the column's levels. A regression gives a mean and a spread
from exact values. Each cell leans on whichever is surer of it, by odds learned on held-out cells.
Their quantiles are averaged as ranks, which keeps a spike such as "no income" a spike.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, ndtr

from catmc.data.numbers import Grid
from catmc.methods.numbers.predictions import Calibration, NumberPredictions
from catmc.methods.numbers.transform import Transform, winsorised
from catmc.methods.numbers.trees import Trees
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record

_SCORES = np.linspace(-3.3, 3.3, 31)  # the normal scores of a distribution's points
_MASSES = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
# The ranks at which a column's quantiles are kept: closer together in the tails.
_RANKS = np.concatenate([[0], ndtr(np.linspace(-3.2, 3.2, 161)), [1]])
_TILT_STEPS = 3


class Marginal(NamedTuple):
    """A column's own distribution, and its levels' places in it."""

    quantiles: Array  # at `_RANKS`
    shares: Array  # (levels,)
    means: Array  # (levels,)
    variances: Array  # (levels,) within each, as a share of the column's
    spread: float  # the standard deviation, or 1 if there is none

    @classmethod
    def of(cls, values: Array, codes: Array, levels: int) -> "Marginal":
        """From the observed values and their levels."""
        if not len(values):
            values, codes = np.zeros(1), np.zeros(1, int)
        values = winsorised(values)
        counts, size = np.bincount(codes, minlength=levels), float(np.ptp(values)) or 1.0
        quantiles = np.quantile(values, _RANKS, method="hazen")
        offsets = (values - quantiles[0]) / size
        spread = float(offsets.std()) or 1.0
        means = np.bincount(codes, offsets, levels) / np.maximum(counts, 1)
        squares = np.bincount(codes, ((offsets - means[codes]) / spread) ** 2, levels)
        means = np.maximum.accumulate(quantiles[0] + size * means)  # an empty level joins the last
        variances = squares / np.maximum(counts, 1)
        return cls(quantiles, counts / len(values), means, variances, size * spread)

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.quantiles[0]), float(self.quantiles[-1])

    def moments(self, probabilities: Array) -> tuple[Array, Array]:
        """Return the mean, and the variance as a share of the column's, for these levels."""
        means = np.vecdot(probabilities, self.means)
        gaps = (self.means - means[:, None]) / self.spread
        return means, np.vecdot(probabilities, gaps**2 + self.variances)

    def ranks(self, probabilities: Array) -> Array:
        """Return the (cells, points) ranks in the column of each cell's quantiles."""
        shares, ends = ndtr(_SCORES).astype(np.float32), probabilities.cumsum(axis=1)
        ranks = np.zeros((len(probabilities), len(shares)), np.float32)
        starts, heights = (
            (ends - probabilities).astype(np.float32),
            probabilities.astype(np.float32),
        )
        for level, share in enumerate(self.shares.tolist()):
            inside = (shares - starts[:, level, None]) / (heights[:, level, None] + 1e-9)
            ranks += share * inside.clip(0, 1)
        return ranks


class Regressed(NamedTuple):
    """What the regression says of some cells."""

    means: Array  # by the mixtures
    steps: Array  # which the trees add to those
    scores: Array  # the mixtures' mean on the transformed scale
    spreads: Array  # and their standard deviation
    transform: Transform


@dataclass(frozen=True, eq=False)
class NumberColumn:
    grid: Grid
    marginal: Marginal
    panel: int = -1  # which refiller gives its regression's inputs, if it has one
    trees: Trees | None = None
    odds: float = 0.0
    step: float = 0.0
    calibration: Calibration | None = None

    def surer(self, probabilities: Array, regressed: Regressed) -> tuple[Array, Array]:
        """Return the levels' mean, and the log of their variance over the regression's."""
        means, variances = self.marginal.moments(probabilities)
        low, high = (
            regressed.transform.inverse(
                regressed.scores + side * regressed.spreads, *self.marginal.bounds
            )
            for side in (-1, 1)
        )
        own = ((high - low) / (2 * self.marginal.spread)) ** 2
        return means, np.log((variances + 1e-4) / (own + 1e-4))

    def predict(self, probabilities: Array, regressed: Regressed | None) -> NumberPredictions:
        """Join the (cells, levels) probabilities with the regression, if there is one."""
        ranks, quantiles = self.marginal.ranks(probabilities), self.marginal.quantiles
        if regressed is None:
            means = self.marginal.moments(probabilities)[0]
        else:
            means, sureness = self.surer(probabilities, regressed)
            weights, transform = expit(self.odds + sureness), regressed.transform
            own = (regressed.means + self.step * regressed.steps).clip(*self.marginal.bounds)
            means += weights * (own - means)
            centres = regressed.scores + transform.forward(own) - transform.forward(regressed.means)
            scores = centres[:, None] + regressed.spreads[:, None] * _SCORES
            values = transform.inverse(scores, *self.marginal.bounds)
            weights *= np.vecdot(probabilities, self.marginal.variances > 1e-12)  # not on a spike
            ranks = ranks + weights[:, None] * (np.interp(values, quantiles, _RANKS) - ranks)
        support = np.interp(ranks, _RANKS, quantiles)
        return NumberPredictions(*_with_means(support, means), self.grid, self.calibration)

    def record(self) -> Fields:
        return vars(self) | {
            "grid": list(self.grid),
            "marginal": self.marginal._asdict(),
            "trees": self.trees and self.trees.record(),
            "calibration": self.calibration and self.calibration._asdict(),
        }

    @classmethod
    def from_record(cls, record: Record, levels: int, sizes: list[int]) -> Self:
        """`sizes` has each refiller's number of coordinates."""
        record.require((panel := record["panel"]) in range(-1, len(sizes)), "panel")
        part = record.part("marginal")
        marginal = Marginal(
            part.array("quantiles", float, len(_RANKS)),
            part.array("shares", float, levels),
            part.array("means", float, levels),
            part.array("variances", float, levels),
            float(part["spread"]),
        )
        return cls(
            Grid(*record["grid"]),
            marginal,
            panel,
            None if panel < 0 else Trees.from_record(record.part("trees"), sizes[panel], 1),
            float(record["odds"]),
            float(record["step"]),
            record.optional("calibration", _calibration_of),
        )


def _calibration_of(record: Record) -> Calibration:
    wide, sharp = (record.array(name, np.float32, None) for name in ("wide", "sharp"))
    return Calibration(float(record["spread"]), wide, sharp)


def _with_means(support: Array, means: Array) -> tuple[Array, Array]:
    """Return points and probabilities with these means, by exponential tilting."""
    support[:, 0], support[:, -1] = (
        np.minimum(support[:, 0], means),
        np.maximum(support[:, -1], means),
    )
    reach = support[:, -1] - support[:, 0]
    gaps = ((support - means[:, None]) / np.where(reach > 0, reach, 1)[:, None]).astype(np.float32)
    masses = np.tile(_MASSES.astype(np.float32), (len(means), 1))
    for _ in range(_TILT_STEPS):
        slope, curvature = np.vecdot(masses, gaps), np.vecdot(masses, gaps**2) + 1e-12
        masses *= np.exp(-gaps * (slope / curvature).clip(-6, 6)[:, None])
        masses /= masses.sum(axis=1, keepdims=True)
    probabilities = masses / masses.sum(axis=1, keepdims=True, dtype=float)
    # Mixing in a little of one end makes the mean exact.
    excess = np.vecdot(probabilities, support - means[:, None])
    rows, ends = np.arange(len(means)), np.where(excess > 0, 0, -1)
    lever = excess + means - support[rows, ends]
    part = np.divide(excess, lever, out=np.zeros(len(means)), where=lever != 0).clip(0, 1)
    probabilities *= 1 - part[:, None]
    probabilities[rows, ends] += part
    return support, probabilities
