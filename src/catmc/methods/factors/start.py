"""Where a fit starts: the link from category shares, and directions from singular vectors."""

from dataclasses import replace
from functools import partial
from statistics import NormalDist

import numpy as np

from catmc.data.cells import Layout
from catmc.methods import subspace
from catmc.methods.factors import shards as steps
from catmc.methods.factors.cellwise import UNORDERED
from catmc.methods.factors.coefficients import MAX_TERMS, CoefficientPrior, polynomial_basis
from catmc.methods.factors.link import FactorLink
from catmc.methods.factors.shards import Shards
from catmc.runtime import lanes
from catmc.runtime.jit import Array

STYLE_VARIANCE = 0.03
INTERCEPT_VARIANCE = 0.02
SLOPE_VARIANCE = 0.005
_MAX_STYLE_GROUPS = 8


def first_link(
    layout: Layout, counts: Array, orders: list[Array | None], kinds: Array
) -> tuple[FactorLink, CoefficientPrior]:
    """The link that gives each scale's own shares at score 0, and the prior of rows' styles.

    `orders` holds each scale's category positions, or None for one score per category.
    """
    scales = np.append(layout.column_scale, 0).astype(np.int32)
    ordered = np.array([order is not None for order in orders])
    most = int(layout.levels[ordered].max(initial=2))
    terms = int(np.clip(most - 2, 1, MAX_TERMS))
    table = layout.spread(counts)
    pooled = np.zeros((len(orders), layout.width))
    np.add.at(pooled, layout.column_scale, table)

    intercepts, slopes = lanes.zeros(2, len(orders), lanes.padded(most))
    basis = lanes.zeros(len(orders), terms, lanes.padded(most))
    for scale, positions in enumerate(orders):
        if positions is not None:
            levels = len(positions)
            shares = (pooled[scale, :levels] + 0.5) / (pooled[scale].sum() + levels / 2)
            intercepts[scale, :levels] = np.log(shares)
            # Categories start where thresholds on a Gaussian would put them.
            order = np.argsort(positions)
            middles = (np.cumsum(shares[order]) - shares[order] / 2)[np.argsort(order)]
            positions = np.array([NormalDist().inv_cdf(middle) for middle in middles])
            # Rare categories get some weight, or their slopes would be huge.
            shares = 0.9 * shares + 0.1 / levels
            centred = positions - shares @ positions
            slopes[scale, :levels] = centred / (np.sqrt(shares @ centred**2) or 1)
            basis[scale, :, :levels] = polynomial_basis(positions, shares, terms)

    # An unordered column leans on its scale's shares, as an ordered one does through its prior.
    lean = pooled / np.maximum(pooled.sum(axis=1, keepdims=True), 1)
    logs = np.log(np.vstack([table, 0 * table[0]]) + lean[scales] + 0.25)
    sizes = np.where(ordered, 1, layout.levels)[scales]
    offsets = logs[np.arange(layout.width) < sizes[:, None]].astype(np.float32)

    columns = np.bincount(layout.column_scale, minlength=len(orders))
    columns[~ordered | (layout.levels < 3)] = 0
    styled = np.argsort(-columns, kind="stable")[: min(_MAX_STYLE_GROUPS, (columns >= 3).sum())]
    groups = np.full(len(orders), -1, np.int32)
    groups[styled] = np.arange(len(styled))

    def prior(of: Array, variance: float) -> CoefficientPrior:
        covariance = np.tile(variance * np.eye(terms), (len(of), 1, 1))
        return CoefficientPrior(of, np.zeros((len(of), terms)), covariance)

    link = FactorLink(
        scales,
        np.where(ordered, kinds, UNORDERED).astype(np.int32),
        layout.levels,
        groups,
        intercepts,
        slopes,
        offsets,
        lanes.zeros(len(scales), lanes.WIDTH),
        lanes.zeros(len(scales), lanes.WIDTH),
        prior(basis, INTERCEPT_VARIANCE),
        prior(basis, SLOPE_VARIANCE),
    )
    return link, prior(lanes.pad(basis[styled] if len(styled) else 0 * basis[:1]), STYLE_VARIANCE)


def carried_link(old: FactorLink, fresh: FactorLink) -> FactorLink:
    """An earlier fit's link, for the columns of `fresh`. New ones start like an unseen column."""
    known = len(old.column_scale) - 1
    source = np.minimum(np.arange(len(fresh.column_scale)), known)
    return replace(
        old,
        column_scale=fresh.column_scale,
        offsets=old.offsets[carried_slots(old, len(source))],
        intercept_coefficients=old.intercept_coefficients[source],
        slope_coefficients=old.slope_coefficients[source],
    )


def carried_slots(old: FactorLink, columns: int) -> Array:
    """For each slot of that link, the earlier slot that it starts from."""
    slots = old.by_column.slots
    unseen = np.tile(np.arange(slots[-2], slots[-1]), columns - len(old.column_scale) + 1)
    return np.append(np.arange(slots[-2]), unseen)


def leading_directions(
    shards: Shards, weights: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return right singular vectors and squared values of the shards' weighted probe."""
    vectors = rng.standard_normal((len(weights), count), np.float32)
    return subspace.iterate(partial(shards.summed, steps.apply_probe), weights, vectors, 4)
