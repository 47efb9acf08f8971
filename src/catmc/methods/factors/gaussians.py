"""Many small Gaussians, and their Newton update.

A symmetric matrix is packed as its lower triangle, row by row, with off-diagonal entries times
sqrt(2). Then trace(A B) is a plain dot product, so that E[(u . v)^2] is the dot product of the
packed second moments of u and v. A new coordinate only adds entries at the end.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from catmc.runtime import lanes
from catmc.runtime.jit import Array, bare_kernel, helper, index
from catmc.runtime.lanes import (
    RUN,
    WIDTH,
    Lanes,
    add_to,
    first_lanes,
    load,
    log,
    maximum,
    splat,
    sqrt,
    store,
    total,
    transpose,
    transpose_back,
)

ROOT_TWO = math.sqrt(2)


class Gaussians(NamedTuple):
    means: Array  # (count, padded size)
    moments: Array  # (count, padded packed size): E[u u']

    @classmethod
    def zeros(cls, count: int, size: int) -> "Gaussians":
        return cls(
            lanes.zeros(count, lanes.padded(size)),
            lanes.zeros(count, lanes.padded(packed_size(size))),
        )

    @classmethod
    def around(cls, means: Array, covariance: Array) -> "Gaussians":
        """Gaussians with these (count, size) means and one covariance."""
        result = cls.zeros(*means.shape)
        result.means[:, : means.shape[1]] = means
        _moments(result.means, 0, means.shape[1], pack(covariance), result.moments)
        return result

    def widened(self, size: int, extra: Array, variance: float) -> "Gaussians":
        """With more coordinates after the first `size`: independent ones, with means `extra`."""
        larger = size + extra.shape[1]
        result = self.zeros(len(extra), larger)
        result.means[:, :size], result.means[:, size:larger] = self.means[:, :size], extra
        result.moments[:, : packed_size(size)] = self.moments[:, : packed_size(size)]
        _moments(result.means, size, larger, pack(variance * np.eye(larger)), result.moments)
        return result


def packed_size(size: int) -> int:
    return size * (size + 1) // 2


@cache
def _triangle(size: int) -> tuple[Array, Array, Array]:
    first, second = np.tril_indices(size)
    return first, second, np.where(first == second, 1, ROOT_TWO).astype(np.float32)


def pack(matrices: Array) -> Array:
    """Symmetric (..., size, size) matrices, packed and padded."""
    first, second, weights = _triangle(matrices.shape[-1])
    return lanes.pad(matrices[..., first, second] * weights)


def unpack(packed: Array, size: int) -> Array:
    first, second, weights = _triangle(size)
    matrices = np.empty((*packed.shape[:-1], size, size))
    matrices[..., first, second] = matrices[..., second, first] = (
        packed[..., : len(first)] / weights
    )
    return matrices


@bare_kernel
def _moments(means: Array, first: int, size: int, covariance: Array, out: Array) -> None:
    """Write the packed second moments that involve a coordinate from `first` on."""
    for owner in range(len(means)):
        mean, packed, entry = means[owner], out[owner], first * (first + 1) // 2
        for a in range(first, size):
            scaled = np.float32(ROOT_TWO) * mean[a]
            for b in range(a):
                place = np.uint64(entry + b)
                packed[place] = covariance[place] + scaled * mean[np.uint64(b)]
            packed[entry + a] = covariance[entry + a] + mean[a] * mean[a]
            entry += a + 1


def newton(
    linear: Array,
    precision: Array,
    means: Array,
    size: int,
    prior: Array,
    metric: Array,
    step: float,
    covariance_sum: Array,
) -> float:
    """Turn natural parameters into means and second moments, in place.

    The posterior precision is `precision + prior`, and the full Newton step goes from `means` to
    its inverse times `linear`. A share `step` of it is taken, and less where that would move
    further than 1 in the packed `metric`: where the link is flat, Newton steps overshoot.

    Adds the packed covariances to `covariance_sum`, and returns the sum of their log determinants.
    Sixteen Gaussians are solved at once, one in each lane.
    """
    entries = precision.shape[1]
    room = lanes.zeros(2 * entries + 3 * linear.shape[1], WIDTH)
    scratch = room[:entries], room[entries : 2 * entries], room[2 * entries :]
    arguments = linear, precision, means, size, prior, metric, float(step), covariance_sum
    return _newton(*arguments, *scratch, np.empty(WIDTH, np.intp))


@bare_kernel
def _newton(
    linear: Array,
    precision: Array,
    means: Array,
    size: int,
    prior: Array,
    metric: Array,
    step: float,
    covariance_sum: Array,
    matrix: Array,
    sums: Array,
    vectors: Array,
    lines: Array,
) -> float:
    """`vectors` is three in a row: one to work in, the linear term, and the mean."""
    entries, length = size * (size + 1) // 2, linear.shape[1] * WIDTH
    log_determinant = 0.0
    for first in range(0, len(linear), WIDTH):
        for lane in range(WIDTH):  # spare lanes repeat the last Gaussian
            lines[lane] = min(first + lane, len(linear) - 1)
        for entry in range(0, entries, RUN):
            transpose(precision, lines, entry, matrix, entry * WIDTH)
        for a in range(0, size, RUN):
            transpose(linear, lines, a, vectors, length + a * WIDTH)
            transpose(means, lines, a, vectors, 2 * length + a * WIDTH)
        real = first_lanes(len(linear) - first)
        log_determinant -= total(_invert(matrix, vectors, size, prior) * real)
        _move(matrix, vectors, size, length, metric, step)
        _finish(matrix, vectors, size, 2 * length, sums, real)
        for entry in range(0, entries, RUN):
            transpose_back(precision, lines, entry, matrix, entry * WIDTH)
        for a in range(0, size, RUN):
            transpose_back(linear, lines, a, vectors, 2 * length + a * WIDTH)
    for entry in range(entries):
        covariance_sum[entry] += total(load(sums, entry * WIDTH))
    return log_determinant


@helper
def _place(a: int, b: int) -> int:
    """Return where the lanes of a symmetric matrix's entry begin."""
    return (a * (a + 1) // 2 + b if a > b else b * (b + 1) // 2 + a) * WIDTH


@helper
def _invert(matrix: Array, vectors: Array, size: int, prior: Array) -> Lanes:
    """Add the prior, unscale, and sweep on each pivot, which leaves minus the inverse.

    Returns the log determinants.
    """
    entry, log_determinant = index(0), splat(0.0)
    for a in range(size):
        for b in range(a + 1):
            value = load(matrix, entry * WIDTH) + prior[np.uint64(entry)]
            store(matrix, entry * WIDTH, value * np.float32(1 if a == b else 1 / ROOT_TWO))
            entry += 1
    for k in range(size):
        for a in range(size):
            store(vectors, a * WIDTH, load(matrix, _place(a, k)))
        pivot = maximum(load(vectors, k * WIDTH), 1e-6)
        log_determinant += log(pivot)
        inverse, place = 1 / pivot, index(0)
        for a in range(size):
            factor = load(vectors, a * WIDTH) * inverse
            for b in range(0, (a + 1) * WIDTH, WIDTH):
                store(matrix, place + b, load(matrix, place + b) - factor * load(vectors, b))
            place += (a + 1) * WIDTH
        for a in range(size):
            store(matrix, _place(a, k), load(vectors, a * WIDTH) * inverse)
        store(matrix, _place(k, k), 0 - inverse)
    return log_determinant


@helper
def _move(
    matrix: Array, vectors: Array, size: int, length: int, metric: Array, step: float
) -> None:
    """Take the damped step from the mean, given minus the covariance."""
    distance, entry = splat(0.0), index(0)
    for a in range(size):
        change = 0 - load(vectors, 2 * length + a * WIDTH)
        for b in range(size):
            change -= load(matrix, _place(a, b)) * load(vectors, length + b * WIDTH)
        store(vectors, a * WIDTH, change)
        across = splat(0.0)
        for b in range(a):
            across += metric[np.uint64(entry + b)] * load(vectors, b * WIDTH)
        distance += change * (across * ROOT_TWO + change * metric[np.uint64(entry + a)])
        entry += a + 1
    share = step / sqrt(maximum(distance, 1.0))
    for a in range(size):
        add_to(vectors, 2 * length + a * WIDTH, share * load(vectors, a * WIDTH))


@helper
def _finish(matrix: Array, vectors: Array, size: int, mean: int, sums: Array, real: Lanes) -> None:
    """Turn minus the covariance into packed second moments, and add the covariance to `sums`."""
    place = index(0)
    for a in range(size):
        own = load(vectors, mean + a * WIDTH)
        for b in range(a + 1):
            scale = np.float32(1 if a == b else ROOT_TWO)
            covariance = load(matrix, place) * -scale
            add_to(sums, place, covariance * real)
            store(matrix, place, covariance + own * load(vectors, mean + b * WIDTH) * scale)
            place += WIDTH
