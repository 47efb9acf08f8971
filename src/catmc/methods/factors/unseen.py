"""Rows and columns that have no cells.

The fit's priors read a count of 0 as the most obscure id, but a new id's count is unknown. A cell
that is asked about belongs to an id in proportion to that id's cells. So a new id's factors follow
the fitted ones, weighted by their counts and regressed on the user's features alone.
"""

from dataclasses import replace

import numpy as np

from catmc.methods import rules
from catmc.methods.factors.cellwise import UNORDERED
from catmc.methods.factors.gaussians import Gaussians, unpack
from catmc.methods.factors.priors import FactorTotals
from catmc.methods.factors.rows import ColumnSide, FactorPrior
from catmc.methods.factors.state import first_ridge
from catmc.runtime import lanes
from catmc.runtime.jit import Array

_REGRESSION_STEPS = 16
# What the model is worth beside a known row's or column's own histogram, in cells for each level.
BESIDE_A_ROW, _BESIDE_A_COLUMN = 2.5, 12.0

# The sums of weights and of their squares, then F'WF, F'WM, M'WM and the weighted second moments.
WeightedSums = tuple[float, float, Array, Array, Array, Array]


def design(given: Array | None, count: int) -> Array:
    """Return a constant, and then the user's features."""
    ones = np.ones((count, 1))
    return ones if given is None else np.hstack([ones, given])


def weighted_sums(
    factors: Gaussians, size: int, counts: Array, given: Array | None
) -> WeightedSums:
    """Return what `prior_of` needs from some ids. The sums of several shards add up."""
    weights, features = counts.astype(float), design(given, len(counts))
    means = factors.means[: len(counts), :size].astype(float)
    moments = (counts.astype(np.float32) @ factors.moments[: len(counts)]).astype(float)
    weighted = features.T * weights
    outer = means.T * weights @ means
    return weights.sum(), weights @ weights, weighted @ features, weighted @ means, outer, moments


def prior_of(sums: WeightedSums) -> FactorPrior:
    """Return the distribution of a new id's factors, given its `design`."""
    whole, squares, *parts = sums
    effective = max(round(whole**2 / squares), 1)
    gram, cross, outer, moments = (part * effective / whole for part in parts)
    size, second = len(outer), unpack(moments, len(outer))
    totals = FactorTotals(effective, gram, cross, outer, second - outer, 0.0)
    weights = np.zeros(cross.shape)
    weights[0] = cross[0] / effective
    spread = second / effective - np.outer(weights[0], weights[0]) + 1e-5 * np.eye(size)
    prior = FactorPrior(weights, spread, first_ridge(len(gram)))
    for _ in range(_REGRESSION_STEPS if len(gram) > 1 else 0):
        prior = totals.learn(prior, [slice(1, None)])
    return prior


def without_features(sums: WeightedSums) -> WeightedSums:
    """Return the sums for a `design` that is only the constant."""
    return *sums[:2], sums[2][:1, :1], sums[3][:1], *sums[4:]


def with_new_columns(side: ColumnSide, counts: Array, given: Array | None) -> ColumnSide:
    """Return the side with the factors of a new column for each that has no cells."""
    if side.link.kinds[0] == UNORDERED:  # its prior never sees the count
        return side
    sums = weighted_sums(side.factors, side.size, counts, given)
    empty, features = np.flatnonzero(counts == 0), design(given, len(counts))
    factors = Gaussians(*map(lanes.pad, side.factors))
    prior, plain = prior_of(sums), prior_of(without_features(sums))
    described = features[empty, 1:].any(axis=1)
    for places, new in (
        (
            empty[described],
            Gaussians.around(features[empty[described]] @ prior.weights, prior.covariance),
        ),
        (np.append(empty[~described], -1), Gaussians.around(plain.weights, plain.covariance)),
    ):
        factors.means[places], factors.moments[places] = new
    return replace(side, factors=factors)


def with_histograms(probabilities: Array, histograms: Array, worth: float) -> Array:
    """Return a typical partner's probabilities, moved towards each id's own counts of categories.

    The counts average over the partners that the id really has, with their styles and factors.
    """
    mixed = histograms + worth * probabilities.shape[1] * probabilities
    return np.asarray(mixed / mixed.sum(axis=1, keepdims=True))


def own_sets(probabilities: Array, ordered: bool, level: float) -> Array:
    """Mark the likeliest categories, whose probabilities add up to about `level` in each cell.

    Held-out cells have known ids, so their threshold would give too small a set for a new id.
    """
    conformity = rules.conformity(probabilities, np.full(len(probabilities), ordered))
    order = np.argsort(-conformity, axis=1, kind="stable")
    falling = np.take_along_axis(probabilities, order, axis=1)
    inside = np.cumsum(falling, axis=1) - falling / 2 < level
    last = np.take_along_axis(order, np.maximum(inside.sum(axis=1, keepdims=True) - 1, 0), axis=1)
    return np.asarray(conformity >= np.take_along_axis(conformity, last, axis=1))


def for_new_row(typical: Array, histograms: Array) -> Array:
    """Return (columns + 1, levels) probabilities for a row of which nothing is known.

    `typical` is those of the mean response style. An average over styles is flatter, so each
    category is first rescaled until the columns together give the data's own histogram.
    """
    histograms = np.pad(histograms, ((0, 1), (0, 0)))
    counts, pooled = histograms.sum(axis=1), histograms.sum(axis=0)
    for _ in range(4):
        typical = typical * (pooled + 0.5) / (counts @ typical + 0.5)
        typical /= typical.sum(axis=1, keepdims=True)
    shares = with_histograms(typical, histograms, _BESIDE_A_COLUMN)
    shares[-1] = (pooled + 0.5) / (pooled + 0.5).sum()
    return shares
