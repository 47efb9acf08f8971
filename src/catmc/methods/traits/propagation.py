"""Expectation propagation: each row's Gaussian posterior, and the sums that update the columns.

A cell's likelihood is replaced by a *site*, exp(linear * x - precision * x^2 / 2), in its score x.
The posterior without that site is the cell's *cavity*. The site is set so that it moves the
cavity's mean and variance as the true likelihood would.

The logistic is taken as a mixture of two normal distribution functions, which is within 0.0006 of
it, and has a closed-form integral against a Gaussian.
"""

from typing import NamedTuple

import numpy as np

from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array, helper, kernel
from catmc.runtime.lanes import WIDTH, Lanes, load, maximum, minimum, store, where_positive
from catmc.runtime.pool import Pool, balanced_edges
from catmc.runtime.products import add_row, dot

FAR = 1e4  # stands for an infinite cut
_SHARE, _NARROW, _WIDE = 0.56442, 0.76862**-2, 0.43525**-2  # the mixture's weight and variances
_CAUTION = 0.2  # of a row's covariance joins the curvature: 1 is slow EM, and 0 can overshoot
# Lines of the scratch array, which holds sixteen cells.
_MEAN, _VARIANCE, _LOWER, _UPPER, _PRECISION, _LINEAR, _EVIDENCE = range(7)
_BY_LOWER, _BY_UPPER, _LOWER_WEIGHT, _UPPER_WEIGHT, _BY_VARIANCE = range(7, 12)


class Posteriors(NamedTuple):
    means: Array  # (rows, n)
    covariances: Array  # (rows, n, n)


class ColumnSums(NamedTuple):
    """Sums over each column's cells. Matrices are packed lower triangles, and all are padded."""

    by_means: Array  # (columns, n): one part of the slopes' gradient
    by_covariances: Array  # (columns, packed): times the slopes, the other part
    information: Array  # (columns, packed): the curvature in the slopes
    cross: Array  # (columns * (levels + 1), n): minus the curvature in a cut and the slopes
    cuts: Array  # (columns * (levels + 1), 3): gradient, curvature, and coupling to the next cut


class Sweep(NamedTuple):
    posteriors: Posteriors
    sums: ColumnSums
    log_likelihood: float


def new_sites(cells: int) -> Array:
    """Return (cells, 3) blank sites: precision, linear term, and the cell's residual."""
    return np.zeros((cells, 3), np.float32)


def sweep(
    cells: Compressed,
    weights: Array,
    slopes: Array,
    cuts: Array,
    sites: Array,
    steps: tuple[float, ...],
    pool: Pool,
) -> Sweep:
    """Update `sites` in place, once for each damping step. The results are from the last pass."""
    (columns, n), rows = slopes.shape, len(cells.pointers) - 1
    first, second = np.tril_indices(n)
    outer = lanes.pad(slopes[:, first] * slopes[:, second] * np.where(first == second, 1, 2))
    edges = np.full((columns, cuts.shape[1] + 2), FAR, np.float32)
    edges[:, 0], edges[:, 1:-1] = -FAR, cuts
    padded, damping = lanes.pad(slopes), np.array(steps, np.float32)
    posteriors = Posteriors(np.empty((rows, n)), np.empty((rows, n, n)))

    def block(start: int, stop: int) -> tuple[ColumnSums, float]:
        wide = [lanes.zeros(*like.shape) for like in (padded, outer, outer)]
        sums = ColumnSums._make(
            [*wide, lanes.zeros(edges.size, padded.shape[1]), np.zeros((edges.size, 3))]
        )
        scratch = lanes.zeros(1, padded.shape[1]), lanes.zeros(2, outer.shape[1])
        return sums, _sweep(
            *cells, weights, padded, outer, edges, sites, damping, start, stop,
            *posteriors, *sums, *scratch, lanes.zeros(12, WIDTH), np.zeros((n, n)),
        )  # fmt: skip

    blocks = balanced_edges(cells.pointers, 16384 + 64 * columns)
    parts = pool.blocks(block, blocks) or [block(0, 0)]
    totals = (sum(each[1:], each[0]) for each in zip(*(part[0] for part in parts), strict=True))
    return Sweep(posteriors, ColumnSums._make(totals), sum(part[1] for part in parts))


def unpack(packed: Array, n: int) -> Array:
    """Return the (count, n, n) symmetric matrices with these lower triangles."""
    high, low = np.maximum(*np.indices((n, n))), np.minimum(*np.indices((n, n)))
    return packed[:, high * (high + 1) // 2 + low].astype(float)


@helper
def _normal(x: Lanes, variance: Lanes, share: float) -> tuple[Lanes, Lanes, Lanes]:
    """Return `share` times a centred normal's distribution function, density and its slope."""
    scale = 1.0 / lanes.sqrt(variance)
    z = maximum(minimum(x * scale, 8.5), -8.5)
    density = 0.39894228 * share * lanes.exp(-0.5 * z * z)
    t = 1.0 / (1.0 + 0.2316419 * maximum(z, 0.0 - z))  # Abramowitz and Stegun, 26.2.17
    series = 0.31938153 + t * (-0.35656378 + t * (1.7814779 + t * (-1.821256 + t * 1.3302744)))
    tail = density * t * series
    below = tail + where_positive(z, share - 2.0 * tail)
    return below, density * scale, (0.0 - z) * density * scale * scale


@helper
def _logistic(x: Lanes, variance: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """As `_normal`, for the sum of a logistic variable and a centred normal one."""
    a, b, c = _normal(x, variance + _NARROW, _SHARE)
    d, e, f = _normal(x, variance + _WIDE, 1 - _SHARE)
    return a + d, b + e, c + f


@helper
def _match_moments(work: Array, step: float) -> None:
    """Update sixteen sites, and write the derivatives of their cells' log probabilities."""
    mean, variance = load(work, _MEAN * WIDTH), load(work, _VARIANCE * WIDTH)
    precision, linear = load(work, _PRECISION * WIDTH), load(work, _LINEAR * WIDTH)
    rest = maximum(1.0 - precision * variance, 0.01)
    centre, spread = (mean - linear * variance) / rest, variance / rest
    lower, upper = load(work, _LOWER * WIDTH) - centre, load(work, _UPPER * WIDTH) - centre
    sign = 1.0 - where_positive(lower + upper, 2.0)  # lower tails subtract without rounding
    low, low_density, low_slope = _logistic(sign * lower, spread)
    high, high_density, high_slope = _logistic(sign * upper, spread)
    probability = maximum(sign * (high - low), 1e-12)
    by_lower, by_upper = low_density / probability, high_density / probability
    gradient = by_lower - by_upper
    lower_weight = maximum(by_lower * gradient + sign * low_slope / probability, 0.0)
    upper_weight = maximum(0.0 - by_upper * gradient - sign * high_slope / probability, 0.0)
    weight = lower_weight + upper_weight
    pull = precision * mean - linear
    site = lanes.log(rest) + (linear * (mean - linear * variance) - pull * mean) / rest
    store(work, _EVIDENCE * WIDTH, lanes.log(probability) - 0.5 * site)
    store(work, _BY_LOWER * WIDTH, by_lower)
    store(work, _BY_UPPER * WIDTH, by_upper)
    store(work, _LOWER_WEIGHT * WIDTH, lower_weight)
    store(work, _UPPER_WEIGHT * WIDTH, upper_weight)
    store(work, _BY_VARIANCE * WIDTH, (gradient * (pull + gradient) - weight) / rest)
    gain = step / maximum(1.0 - weight * spread, 0.02)
    store(work, _PRECISION * WIDTH, (1.0 - step) * precision + gain * weight)
    store(work, _LINEAR * WIDTH, (1.0 - step) * linear + gain * (gradient + weight * centre))


@helper
def _invert(packed: Array, root: Array, covariance: Array) -> float:
    """Invert the identity plus a packed matrix whose off-diagonal is doubled.

    Return half the log determinant of that sum. `root` becomes the inverse Cholesky factor.
    """
    n, product = len(root), 1.0
    for a in range(n):
        for b in range(a + 1):
            entry = packed[0, a * (a + 1) // 2 + b]
            value = 1.0 + entry if a == b else 0.5 * entry
            for k in range(b):
                value -= covariance[a, k] * covariance[b, k]
            if a == b:
                root[a, a] = 1.0 / np.sqrt(max(value, 1.0))
            else:
                covariance[a, b] = value * root[b, b]
        product *= root[a, a]
        for b in range(a):
            value = 0.0
            for k in range(b, a):
                value -= covariance[a, k] * root[k, b]
            root[a, b] = value * root[a, a]
    for a in range(n):
        for b in range(a + 1):
            value = 0.0
            for k in range(a, n):
                value += root[k, a] * root[k, b]
            covariance[a, b] = covariance[b, a] = value
    return -np.log(product)  # type: ignore[no-any-return]


@kernel
def _sweep(
    pointers: Array, columns: Array, levels: Array, weights: Array, slopes: Array, outer: Array,
    edges: Array, sites: Array, steps: Array, start: int, stop: int,
    means: Array, covariances: Array,
    by_means: Array, by_covariances: Array, information: Array, cross: Array, cuts: Array,
    vector: Array, matrix: Array, work: Array, root: Array,
) -> float:  # fmt: skip
    n, total = len(root), 0.0
    for row in range(start, stop):
        begin, end, share = pointers[row], pointers[row + 1], weights[row]
        for number in range(len(steps)):
            last = number == len(steps) - 1
            for k in range(0, matrix.shape[1], WIDTH):
                store(matrix, k, lanes.splat(0.0))
            for k in range(0, vector.shape[1], WIDTH):
                store(vector, k, lanes.splat(0.0))
            for cell in range(begin, end):
                add_row(sites[cell, 0], outer, columns[cell], matrix, 0)
                add_row(sites[cell, 1], slopes, columns[cell], vector, 0)
            evidence = -_invert(matrix, root, covariances[row])
            for a in range(n):
                value = 0.0
                for b in range(n):
                    value += covariances[row, a, b] * vector[0, b]
                means[row, a] = value
                evidence += 0.5 * value * vector[0, a]
            for a in range(n):
                vector[0, a] = means[row, a]
                for b in range(a + 1):
                    entry, spread = a * (a + 1) // 2 + b, covariances[row, a, b]
                    matrix[0, entry] = spread
                    matrix[1, entry] = means[row, a] * means[row, b] + _CAUTION * spread
            for first in range(begin, end, WIDTH):
                count = min(WIDTH, end - first)
                for lane in range(count):
                    column, level = columns[first + lane], levels[first + lane]
                    work[_MEAN, lane] = dot(vector, 0, slopes, column)
                    work[_VARIANCE, lane] = dot(matrix, 0, outer, column)
                    work[_LOWER, lane] = edges[column, level]
                    work[_UPPER, lane] = edges[column, level + 1]
                    work[_PRECISION, lane] = sites[first + lane, 0]
                    work[_LINEAR, lane] = sites[first + lane, 1]
                _match_moments(work, steps[number])
                for lane in range(count):
                    cell, column = first + lane, columns[first + lane]
                    sites[cell, 0], sites[cell, 1] = work[_PRECISION, lane], work[_LINEAR, lane]
                    if not last:
                        continue
                    by_lower, by_upper = work[_BY_LOWER, lane], work[_BY_UPPER, lane]
                    lower = share * work[_LOWER_WEIGHT, lane]
                    upper = share * work[_UPPER_WEIGHT, lane]
                    coupling = share * by_lower * by_upper
                    cut = column * edges.shape[1] + levels[cell]
                    evidence += work[_EVIDENCE, lane]
                    sites[cell, 2] = by_lower - by_upper
                    add_row(share * sites[cell, 2], vector, 0, by_means, column)
                    add_row(share * work[_BY_VARIANCE, lane], matrix, 0, by_covariances, column)
                    add_row(lower + upper, matrix, 1, information, column)
                    add_row(lower, vector, 0, cross, cut)
                    add_row(upper, vector, 0, cross, cut + 1)
                    cuts[cut, 0] -= share * by_lower
                    cuts[cut, 1] += lower + coupling
                    cuts[cut, 2] += coupling
                    cuts[cut + 1, 0] += share * by_upper
                    cuts[cut + 1, 1] += upper + coupling
            if last:
                total += share * evidence
    return total
