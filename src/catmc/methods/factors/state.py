"""One fit in progress: its start, a sweep, and a rise in rank."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import scipy.linalg

from catmc.methods.factors import shards as steps
from catmc.methods.factors import start
from catmc.methods.factors.cellwise import UNORDERED
from catmc.methods.factors.coefficients import CoefficientPrior
from catmc.methods.factors.gaussians import Gaussians, newton, pack, unpack
from catmc.methods.factors.link import FactorLink
from catmc.methods.factors.model import FactorModel
from catmc.methods.factors.priors import CoefficientTotals, FactorTotals
from catmc.methods.factors.rows import REACH, ColumnSide, FactorPrior, RowDesign, count_feature
from catmc.methods.factors.shards import Census, Shards, SweepTotals, add
from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed, pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges
from catmc.runtime.products import multiply

_NEW_VARIANCE = 0.08  # of the scores, that the prior allows each of the first factors
_LATER_VARIANCE = 0.01  # the same for those added later: more would undo several sweeps
_RELAXATION = 1.5  # of the columns' Newton step: alternating steps fall short, and 2 diverges
_SHARED_RELAXATION = 2.4  # of the step on all columns' mean bend, whose curvature is overstated
OFFSETS = 2  # the leading coordinates, which carry the columns' and the rows' offsets


@dataclass(frozen=True, eq=False)
class Features:
    """What the priors of rows and slots are regressed on. It is fixed during a fit."""

    rows: int
    design: RowDesign
    row_gram: Array
    slots: Array  # (slots, features)
    slot_counts: Array  # (slots,) cells in each slot's column

    @classmethod
    def find(
        cls,
        shards: Shards,
        census: Census,
        counts: Array,
        link: FactorLink,
        given: tuple[int, Array | None],
        directions: int,
        rng: np.random.Generator,
    ) -> tuple[Shards, Self]:
        """`counts` is cells per column; `given` is how many row features, and the columns' own."""
        counts = np.append(counts, 0)
        pattern = lanes.zeros(len(counts), directions)
        own = [np.zeros((len(counts), 1))]
        log_count = (0.0, 0.0)
        if directions:
            # Half the mean count on top keeps rare columns from leading the singular vectors.
            weights = (counts + counts.mean() / 2) ** -0.5
            weights /= np.sqrt(counts @ weights**2 / len(counts))
            probed = shards.changed(steps.probe_pattern)
            vectors, squares = start.leading_directions(probed, weights, directions, rng)
            vectors[:, 0] = 0  # it only repeats the counts, and would extrapolate them unchecked
            pattern[:] = vectors * weights[:, None] * np.sqrt(census.rows)
            mean, square = census.log_counts / census.rows
            log_count = (float(mean), float(1 / np.sqrt(square - mean**2 + 0.25)))
            logs = np.log1p(counts)
            own[0][:, 0] = count_feature(counts, logs.mean(), (logs.var() + 0.25) ** -0.5)
            lengths = np.sqrt((counts + counts.mean() / 2) / (counts + 1))
            own.append(vectors * np.sqrt(squares * len(counts)) * lengths[:, None])
        if given[1] is not None:
            own.append(np.pad(given[1], ((0, 1), (0, 0))))
        design = RowDesign(pattern, log_count, given[0])
        shards, gram = shards.run(steps.describe, design)
        # Only differences between an unordered column's slots matter, so their prior mean is 0.
        links = link.by_column
        by_column = (
            np.hstack([np.ones((len(counts), 1)), *own]) * (links.kinds != UNORDERED)[:, None]
        )
        sizes = np.diff(links.slots)
        return shards, cls(
            census.rows, design, gram, by_column.repeat(sizes, 0), counts.repeat(sizes)
        )

    @cached_property
    def slot_gram(self) -> Array:
        return np.asarray(self.slots.T @ self.slots)

    def groups(self, features: int) -> list[slice]:
        """The log count, the pattern's features and the user's, which follow the constant."""
        edges = (1, 2, 2 + self.design.pattern.shape[1], features)
        return [slice(first, last) for first, last in pairwise(edges) if first < last]


def first_ridge(features: int) -> Array:
    return np.array([1e-6, *[10.0] * (features - 1)])


@dataclass(frozen=True, eq=False)
class VariationalState:
    """`cost` is the columns' divergence from their priors; None until they have been solved for."""

    shards: Shards
    features: Features
    side: ColumnSide
    column_prior: FactorPrior
    cost: float | None = None

    @classmethod
    def first(
        cls, shards: Shards, features: Features, link: FactorLink, style_prior: CoefficientPrior
    ) -> Self:
        """Offsets alone: u = (about 1, row offset) and v = (column offset, about 1)."""

        def prior(count: int, mean: tuple[int, int], variances: tuple[float, float]) -> FactorPrior:
            weights = np.zeros((count, OFFSETS))
            weights[0] = mean
            return FactorPrior(weights, np.diag(variances), first_ridge(count))

        rows = prior(len(features.row_gram), (1, 0), (0.02, 0.3))
        columns = prior(features.slots.shape[1], (0, 1), (0.5, 0.02))
        factors = Gaussians.around(features.slots @ columns.weights, 0.2 * columns.covariance)
        side = ColumnSide(factors, link, rows, style_prior)
        return cls(shards.changed(steps.reset, side), features, side, columns)

    @classmethod
    def carried(
        cls, shards: Shards, features: Features, link: FactorLink, earlier: FactorModel
    ) -> Self:
        """From an earlier fit's columns. The features are new, so the priors are learned again."""
        old, size = earlier.columns, earlier.columns.size
        source = start.carried_slots(old.link, len(link.column_scale))
        factors = Gaussians(*(lanes.pad(part[source]) for part in old.factors))

        def plain(count: int, side: Gaussians) -> FactorPrior:
            weights = np.zeros((count, size))
            weights[0] = side.means[:, :size].mean(axis=0, dtype=float)
            square = unpack(side.moments.mean(axis=0, dtype=float), size)
            spread = square - np.outer(weights[0], weights[0]) + 1e-4 * np.eye(size)
            return FactorPrior(weights, spread, first_ridge(count))

        rows = plain(len(features.row_gram), earlier.rows.factors)
        side = ColumnSide(factors, link, rows, old.style_prior)
        shards = shards.changed(steps.reset, side)
        return cls(shards, features, side, plain(features.slots.shape[1], factors))

    def swept(self, step: float) -> "SweepResult":
        shards, totals = self.shards.run(steps.sweep, self.side, step)
        return SweepResult(replace(self, shards=shards), totals)

    def widened(self, extra: int, rng: np.random.Generator) -> Self:
        """With more coordinates, along the leading directions of what is not yet explained."""
        size, counts = self.side.size, self.features.slot_counts
        weights = (counts + 10.0) ** -0.5
        probed = self.shards.changed(steps.probe_gradient, self.side)
        vectors, _ = start.leading_directions(probed, weights, extra, rng)
        del probed
        vectors = vectors * weights[:, None]
        power = counts @ vectors**2 / counts.sum()
        # Singular vectors of a sparse matrix are spiky, and a spike would saturate the link.
        loadings = (vectors / np.sqrt(power + 1e-30)).clip(-2.5, 2.5)

        def prior(old: FactorPrior, variance: float) -> FactorPrior:
            covariance = scipy.linalg.block_diag(old.covariance, variance * np.eye(extra))
            return FactorPrior(np.pad(old.weights, ((0, 0), (0, extra))), covariance, old.ridge)

        variance = _NEW_VARIANCE if size == OFFSETS else _LATER_VARIANCE
        side = replace(
            self.side,
            factors=self.side.factors.widened(size, loadings, 0.0),
            row_prior=prior(self.side.row_prior, variance),
        )
        shards = self.shards.changed(steps.widen, size, extra)
        columns = prior(self.column_prior, 1.0)
        return replace(self, shards=shards, side=side, column_prior=columns, cost=None)


@dataclass(frozen=True, eq=False)
class SweepResult:
    """A state whose rows were just updated. This is where the objective is known."""

    state: VariationalState
    totals: SweepTotals

    @cached_property
    def rows(self) -> FactorTotals:
        features, totals = self.state.features, self.totals
        covariance = unpack(totals.rows.covariance, self.state.side.size)
        return FactorTotals(
            features.rows,
            features.row_gram,
            totals.cross,
            totals.outer,
            covariance,
            totals.rows.log_determinant,
        )

    @cached_property
    def styles(self) -> CoefficientTotals:
        mean, rows = self.state.side.style_prior.mean, self.totals.rows
        counts = np.full(len(mean), self.state.features.rows)
        means = rows.style_means[:, : mean.shape[1]]
        return CoefficientTotals(counts, means, rows.style_moments, rows.style_log_determinant)

    @cached_property
    def objective(self) -> float | None:
        """The evidence lower bound."""
        side, cost = self.state.side, self.state.cost
        if cost is None:
            return None
        cost += self.rows.divergence(side.row_prior) + self.styles.divergence(side.style_prior)
        return -(self.totals.loss + cost)

    def strengths(self) -> Array:
        """The variance in the scores from each principal direction of the means, falling."""
        side, counts = self.state.side, self.state.features.slot_counts
        means = side.factors.means[:, : side.size].astype(np.float64)
        product = self.rows.outer / self.rows.owners @ (means.T * counts @ means) / counts.sum()
        return np.sort(np.linalg.eigvals(product).real)[::-1]

    def advanced(self, step: float, pool: Pool) -> VariationalState:
        """Update the columns, and then every prior."""
        state, side, sums = self.state, self.state.side, self.totals.columns
        features, prior, size = state.features, state.column_prior, side.size
        metric = pack((self.rows.outer + self.rows.covariance) / (features.rows * REACH**2))
        new = Gaussians(lanes.empty(*sums.linear.shape), lanes.empty(*sums.precision.shape))
        relaxed = step if state.cost is None else _RELAXATION * step

        def block(start: int, stop: int) -> tuple[Array, Array, Array, float]:
            part = slice(start, stop)
            new.means[part] = sums.linear[part] + features.slots[part] @ prior.natural.means
            new.moments[part] = sums.precision[part]
            covariance = np.zeros(new.moments.shape[1])
            log_determinant = newton(
                new.means[part], new.moments[part], side.factors.means[part], size,
                prior.natural.moments, metric, relaxed, covariance,
            )  # fmt: skip
            means = new.means[part, :size].astype(np.float64)
            return (
                features.slots[part].T @ means,
                means.T @ means,
                unpack(covariance, size),
                log_determinant,
            )

        parts = None
        for part in pool.blocks(block, even_edges(len(new.means), 1024)):
            parts = add(parts, part)
        assert parts is not None
        columns = FactorTotals(len(new.means), features.slot_gram, *parts)
        prior = columns.learn(prior, features.groups(len(prior.ridge)))
        link, cost = _update_link(side.link, sums.logit_sums, step)
        side = ColumnSide(
            new,
            link,
            self.rows.learn(side.row_prior, features.groups(len(features.row_gram))),
            self.styles.learn(side.style_prior, start.STYLE_VARIANCE, 1.0),
        )
        return replace(state, side=side, column_prior=prior, cost=cost + columns.divergence(prior))


def _update_link(link: FactorLink, logit_sums: Array, step: float) -> tuple[FactorLink, float]:
    """Update each column's intercepts and slopes, and their priors. Also returns the divergence."""
    if not link.intercept_prior.basis.any():
        return link, 0.0
    scales, count = link.column_scale, len(link.levels)
    members = pointers_of(np.bincount(scales, minlength=count))
    order = np.argsort(scales, kind="stable").astype(np.int32)
    by_scale = Compressed(members, order, np.ones(len(scales), np.float32))

    def total(values: Array) -> Array:
        return multiply(by_scale, values, Pool())

    def update(
        old: Array,
        prior: CoefficientPrior,
        sums: Array,
        share: float,
        variance: float,
        shared: float,
        haste: float,
    ) -> tuple[Array, CoefficientPrior, float]:
        # A scale's mean bend moves first, by all its cells: EM alone would move it very slowly.
        terms = prior.mean.shape[1]
        vague = CoefficientPrior(
            prior.basis, 0 * prior.mean, shared * np.eye(terms) + 0 * prior.covariance
        )
        each = np.arange(count, dtype=np.int32)
        logit_totals = total(sums[0]), total(sums[1])
        mean = vague.update(lanes.pad(prior.mean), each, *logit_totals, haste * share)[0]
        prior = replace(prior, mean=mean.means[:, :terms].astype(np.float64))
        new, log_determinant = prior.update(old, scales, sums[0], sums[1], share)
        totals = CoefficientTotals(
            np.diff(members), total(new.means)[:, :terms], total(new.moments), log_determinant
        )
        prior = totals.learn(prior, variance, shared)
        return new.means, prior, totals.divergence(prior) + np.sum(prior.mean**2) / (2 * shared)

    # Factors, intercepts and slopes all chase the same errors at once, so these two go slower.
    intercepts = update(
        link.intercept_coefficients,
        link.intercept_prior,
        logit_sums[:2],
        0.7 * step,
        start.INTERCEPT_VARIANCE,
        0.2,
        _SHARED_RELAXATION if count == 1 else 1.0,
    )
    slopes = update(
        link.slope_coefficients,
        link.slope_prior,
        logit_sums[2:],
        0.4 * step,
        start.SLOPE_VARIANCE,
        0.02,
        1.0,
    )
    link = replace(
        link,
        intercept_coefficients=intercepts[0],
        intercept_prior=intercepts[1],
        slope_coefficients=slopes[0],
        slope_prior=slopes[1],
    )
    return link, intercepts[2] + slopes[2]
