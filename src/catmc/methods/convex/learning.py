"""Learning the links and offsets along with the matrix.

    intercept_jk = pooled_sk + step_s * k * column_offset_j + own_jk      (column j on scale s)

Row offsets, column offsets and the columns' own terms have Gaussian priors, whose variances are
learned too (empirical Bayes). So a film with three ratings keeps its scale's link, and a survey
question with a thousand answers gets its own.
"""

from typing import NamedTuple

import numpy as np

from catmc.data.cells import Cells
from catmc.methods.convex.learned import DEPTH, ColumnLoss, LearnedLinks, softmax
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool

_PRIOR_VARIANCE = 0.2  # of every term, with the weight of one well-determined example


class Parameters(NamedTuple):
    pooled: Array  # (scales, width)
    column_offsets: Array  # (columns,)
    own: Array  # (columns, width)
    row_offsets: Array  # (rows,)
    column_variances: Array  # (scales,)
    own_variances: Array  # (scales,)
    row_variance: Array  # (1,)


class Learner:
    """Holds the loss of some cells, and improves its parameters one Newton sweep at a time."""

    def __init__(self, cells: Cells, like: "Learner | None" = None) -> None:
        layout = cells.layout
        self._scales, self._scale_count = layout.column_scale, len(layout.levels)
        self._counts = layout.spread(cells.category_counts())
        self._exists = np.arange(layout.width) < layout.levels[:, None]
        self._ordered = layout.ordered | (layout.levels <= 2)
        self._widths = np.where(self._ordered, 1, layout.levels).astype(np.int32)
        totals = self._by_scale(self._counts)
        shares = (totals + 0.5) * self._exists
        shares /= shares.sum(axis=1, keepdims=True)
        self._smoothed = shares * totals.sum(axis=1, keepdims=True)
        if like is None:
            self._steps = self._unit_steps(shares)
            variances = np.full(self._scale_count, _PRIOR_VARIANCE)
            self.parameters = Parameters(
                np.log(np.where(self._exists, shares, 1)),
                np.zeros(cells.shape[1]),
                np.zeros(self._counts.shape),
                np.zeros(cells.shape[0]),
                variances,
                variances,
                variances[:1],
            )
        else:
            self._steps, self.parameters = like._steps, like.parameters
        self.loss = ColumnLoss(cells, self.links, self.parameters.row_offsets)

    def _unit_steps(self, shares: Array) -> Array:
        """Steps that give every scale's scores the same information, about 1, per cell."""
        order, sizes = np.arange(shares.shape[1]), self._counts.sum(axis=1)
        squares = self._counts @ order**2 - (self._counts @ order) ** 2 / np.maximum(sizes, 1)
        variances = (self._by_scale(squares) + 1) / (self._by_scale(np.maximum(sizes - 1, 0)) + 1)
        spread = np.where(self._ordered, variances, (shares**2).sum(axis=1))
        return np.asarray(1 / np.sqrt(np.maximum(spread, 0.1)))

    @property
    def links(self) -> LearnedLinks:
        pooled, offsets, own = self.parameters[:3]
        scales = np.append(self._scales, 0)
        intercepts, steps = pooled[scales], self._steps[scales]
        intercepts[:-1] += own + np.outer(steps[:-1] * offsets, np.arange(pooled.shape[1]))
        intercepts[~self._exists[scales]] = -np.inf
        intercepts -= intercepts.max(axis=1, keepdims=True)
        intercepts = np.where(self._exists[scales], np.maximum(intercepts, -DEPTH), -np.inf)
        return LearnedLinks(intercepts, steps, self._widths[scales])

    def use(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.loss.use(self.links, parameters.row_offsets)

    def sweep(self, scores: Array, pool: Pool) -> None:
        """Improve row offsets, column offsets and intercepts in turn, given the matrix's scores."""
        self.sweep_offsets(scores, pool)
        self._sweep_intercepts(scores, pool)

    def sweep_offsets(self, scores: Array, pool: Pool) -> None:
        loss, now = self.loss, self.parameters

        def sums(owners: Array, count: int) -> tuple[Array, Array]:
            _, slopes, curvatures, _ = loss.moments(scores, pool)
            if len(owners) < len(scores):
                slopes, curvatures = slopes[loss.ordered.places], curvatures[loss.ordered.places]
            return np.bincount(owners, slopes, count), np.bincount(owners, curvatures, count)

        one_group = np.zeros(len(now.row_offsets), np.intp)
        slopes, curvatures = sums(loss.ordered.rows, len(one_group))
        offsets, variance = _newton(
            now.row_offsets, slopes, curvatures, now.row_variance, one_group
        )
        self.use(now := now._replace(row_offsets=offsets, row_variance=variance))

        slopes, curvatures = sums(loss.ordered.columns, len(self._scales))
        offsets, variances = _newton(
            now.column_offsets, slopes, curvatures, now.column_variances, self._scales
        )
        self.use(now._replace(column_offsets=offsets, column_variances=variances))

    def _sweep_intercepts(self, scores: Array, pool: Pool) -> None:
        now = self.parameters
        expected, spread = self.loss.moments(scores, pool, summed=True).sums.transpose(2, 0, 1)
        # Both diag(p) and 2 diag(p (1 - p)) lie above the Hessian, diag(p) - p p^T.
        curvatures = np.minimum(expected, 2 * spread)
        lack = self._smoothed - self._by_scale(expected)
        moves = lack / np.maximum(self._by_scale(curvatures), abs(lack) + 1e-9)
        slopes = expected + curvatures * moves[self._scales] - self._counts
        groups = np.repeat(self._scales, slopes.shape[1])
        own, variances = _newton(
            now.own.ravel(), slopes.ravel(), curvatures.ravel(), now.own_variances, groups
        )
        own = own.reshape(slopes.shape)
        self.use(now._replace(pooled=now.pooled + moves, own=own, own_variances=variances))

    def _by_scale(self, values: Array) -> Array:
        totals = np.zeros((self._scale_count, *values.shape[1:]))
        np.add.at(totals, self._scales, values)
        return totals


def _newton(
    values: Array, slopes: Array, curvatures: Array, variances: Array, groups: Array
) -> tuple[Array, Array]:
    """One step under each group's Gaussian prior, then MacKay's update of the priors' variances."""
    precisions = 1 / variances[groups]
    values = values - ((slopes + precisions * values) / (curvatures + precisions)).clip(-1, 1)
    determined = np.bincount(groups, curvatures / (curvatures + precisions), len(variances))
    squares = np.bincount(groups, values**2, len(variances))
    return values, (squares + _PRIOR_VARIANCE) / (determined + 1)


def calibration_weights(
    links: LearnedLinks, plain: LearnedLinks, cells: Cells, scores: Array, offsets: Array
) -> Array:
    """How far to trust the links, the scores and the `plain` links, judged on held-out cells.

    The ball shrinks scores, and links fitted beside them are too sharp; three numbers undo both.
    """
    rows, columns, categories = cells.triples()
    exists = np.isfinite(links.intercepts[columns])
    parts = np.stack(
        [
            links.intercepts[columns] + links.moves(0 * scores, columns, offsets[rows]),
            links.moves(scores, columns, np.zeros(len(rows))),
            plain.intercepts[columns],
        ]
    )
    parts -= parts[:, np.arange(len(rows)), categories][..., None]
    parts[:, ~exists] = 0
    centre, precision = np.array([1.0, 1.0, 0.0]), 10.0
    weights, best, move = centre, np.inf, np.zeros(3)
    for _ in range(30):
        trial = weights - move
        probabilities = softmax(np.where(exists, np.tensordot(trial, parts, 1), -np.inf))
        truths = probabilities[np.arange(len(rows)), categories]
        value = precision * np.square(trial - centre).sum() / 2 - np.log(truths + 1e-300).sum()
        if value > best:
            move /= 2
            continue
        weighted = parts * probabilities
        means = weighted.sum(axis=2)
        hessian = weighted.reshape(3, -1) @ parts.reshape(3, -1).T - means @ means.T
        gradient = means.sum(axis=1) + precision * (trial - centre)
        weights, best = trial, value
        move = np.linalg.solve(hessian + precision * np.eye(3), gradient)
        if move @ gradient < 0.01:
            break
    return np.asarray(np.maximum(weights, [0.05, 0, -np.inf]))


def calibrated(links: LearnedLinks, plain: LearnedLinks, weights: Array) -> LearnedLinks:
    """The links to predict by."""
    of_links, of_scores, of_plain = weights.tolist()
    intercepts = of_links * links.intercepts + of_plain * np.nan_to_num(plain.intercepts, neginf=0)
    return LearnedLinks(intercepts, links.steps, links.widths, (of_scores, of_links))
