"""The row update, which is both half of a sweep and all of a fold-in."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from catmc.methods.factors.cellwise import Sums, accumulate
from catmc.methods.factors.coefficients import CoefficientPrior
from catmc.methods.factors.gaussians import Gaussians, newton, pack
from catmc.methods.factors.link import FactorLink
from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.products import multiply

NO_GRADIENTS = np.zeros(0, np.float32)
REACH = 2.0  # the most that one step may move a row's or column's scores, as a root mean square
COUNT_RANGE = (-2.5, 4.0)  # of the standardised log count; an unseen id's is far outside it


@dataclass(frozen=True, eq=False)
class FactorPrior:
    """Factors are Gaussian around a linear function of their features."""

    weights: Array  # (features, size)
    covariance: Array  # (size, size)
    ridge: Array  # (features,) each weight's prior covariance is `covariance / ridge`

    @cached_property
    def precision(self) -> Array:
        return np.linalg.inv(self.covariance)

    @cached_property
    def natural(self) -> Gaussians:
        """What turns features into the linear term, and the packed precision."""
        return Gaussians(lanes.pad(self.weights @ self.precision), pack(self.precision))


def trust_metric(others: Gaussians) -> Array:
    """The packed metric in which a step of length 1 moves scores by `REACH`."""
    count = len(others.moments)
    return np.asarray(np.full(count, 1 / (count * REACH**2), np.float32) @ others.moments)


@dataclass(frozen=True, eq=False)
class RowDesign:
    """A row's features: 1, its log count, which columns it observes, and any that the user gave."""

    pattern: Array  # (columns, padded directions); no directions where the pattern is not used
    log_count: tuple[float, float]  # its centre and its weight
    given: int
    count_range: tuple[float, float] = COUNT_RANGE

    def features(self, cells: Compressed, given: Array | None, pool: Pool) -> Array:
        counts = cells.pointers[1:] - cells.pointers[:-1]
        directions = self.pattern.shape[1]
        result = np.zeros((len(counts), 2 + directions + self.given), np.float32)
        result[:, 0] = 1
        result[:, 1] = count_feature(counts, *self.log_count, self.count_range)
        if directions:
            result[:, 2 : 2 + directions] = multiply(pattern_of(cells), self.pattern, pool)
        if given is not None:
            result[:, 2 + directions :] = given
        return result


def count_feature(
    counts: Array, centre: float, weight: float, limits: tuple[float, float] = COUNT_RANGE
) -> Array:
    """Return the standardised log count, held within `limits`."""
    values = (np.log1p(counts) - centre) * weight
    return np.asarray(np.minimum(np.maximum(values, limits[0]), limits[1]))


def pattern_of(cells: Compressed) -> Compressed:
    """Which cells are observed, with each row scaled to length 1."""
    counts = cells.pointers[1:] - cells.pointers[:-1]
    weights = (np.maximum(counts, 1) ** -0.5).astype(np.float32)
    return Compressed(cells.pointers, cells.indices, weights.repeat(counts))


class RowState(NamedTuple):
    factors: Gaussians
    style_coefficients: Array  # (rows, groups, padded terms)
    styles: Array  # (rows, groups, padded levels): the same, as logits


class RowTotals(NamedTuple):
    """Sums over updated rows, from which their priors are learned."""

    covariance: Array  # packed
    log_determinant: float
    style_means: Array  # (groups, padded terms)
    style_moments: Array  # (groups, packed)
    style_log_determinant: float


@dataclass(frozen=True, eq=False)
class ColumnSide:
    """All that a row update needs besides the row's own cells."""

    factors: Gaussians
    link: FactorLink
    row_prior: FactorPrior
    style_prior: CoefficientPrior  # over groups

    @property
    def size(self) -> int:
        return len(self.row_prior.covariance)

    @cached_property
    def _metric(self) -> Array:
        return trust_metric(self.factors)

    def styles(self, style_coefficients: Array) -> Array:
        """Return rows' style coefficients as logits."""
        count, groups, terms = style_coefficients.shape
        out = lanes.zeros(count, groups, self.style_prior.basis.shape[2])
        lines = out.reshape(count * groups, out.shape[2])
        self.style_prior.logits(
            style_coefficients.reshape(count * groups, terms), _groups(style_coefficients), lines
        )
        return out

    def prior_rows(self, features: Array) -> RowState:
        """Rows as they are before any of their cells is seen."""
        means = (features[:, None, :] @ self.row_prior.weights)[:, 0].astype(np.float32)
        style_coefficients = lanes.zeros(len(features), len(self.style_prior.basis), lanes.WIDTH)
        style_coefficients[:, :, : self.style_prior.mean.shape[1]] = self.style_prior.mean
        factors = Gaussians.around(means, self.row_prior.covariance)
        return RowState(factors, style_coefficients, self.styles(style_coefficients))

    def row_sums(
        self,
        cells: Compressed,
        rows: RowState,
        gradients: Array = NO_GRADIENTS,
        out: Gaussians | None = None,
    ) -> tuple[Sums, float]:
        """What the cells say about their rows, and their expected loss. `out` is zeroed room."""
        count, groups, width = rows.styles.shape
        sums = Sums(
            *(out or Gaussians.zeros(count, self.size)), lanes.zeros(2, count * groups, width)
        )
        link = self.link
        loss = accumulate(
            cells, True, 0, count, rows.factors, rows.styles, self.factors, link.by_column, sums,
            gradients, link.width,
        )  # fmt: skip
        return sums, loss

    def update_rows(
        self,
        cells: Compressed,
        rows: RowState,
        pull: Array,
        step: float,
        out: Gaussians | None = None,
    ) -> tuple[RowState, RowTotals]:
        """One damped Newton step for each row. `pull` is the prior's linear term."""
        (linear, precision, logit_sums), _ = self.row_sums(cells, rows, out=out)
        linear += pull
        covariance = np.zeros(precision.shape[1])
        log_determinant = newton(
            linear, precision, rows.factors.means, self.size, self.row_prior.natural.moments,
            self._metric, step, covariance,
        )  # fmt: skip
        count, groups, terms = rows.style_coefficients.shape
        old = rows.style_coefficients.reshape(count * groups, terms)
        new, style_log_determinant = self.style_prior.update(
            old, _groups(rows.style_coefficients), logit_sums[0], logit_sums[1], step
        )
        style_coefficients = new.means.reshape(count, groups, terms)
        moments = new.moments.reshape(count, groups, new.moments.shape[1]).sum(axis=0)
        return (
            RowState(
                Gaussians(linear, precision), style_coefficients, self.styles(style_coefficients)
            ),
            RowTotals(
                covariance,
                log_determinant,
                style_coefficients.sum(0),
                moments,
                style_log_determinant,
            ),
        )


def _groups(style_coefficients: Array) -> Array:
    count, groups, _ = style_coefficients.shape
    return np.arange(count * groups, dtype=np.int32) % np.int32(groups)
