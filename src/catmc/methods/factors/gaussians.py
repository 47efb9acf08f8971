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
from catmc.runtime.jit import Array, helper, kernel
from catmc.runtime.lanes import WIDTH, add_to, first_lanes, load, maximum, splat, sqrt, store, total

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
        _moments(result.means, means.shape[1], pack(covariance), result.moments)
        return result

    def widened(self, size: int, extra: Array, variance: float) -> "Gaussians":
        """With more coordinates after the first `size`: independent ones, with means `extra`."""
        means = np.hstack([self.means[:, :size], extra.astype(np.float32)])
        result = self.around(means, variance * np.eye(means.shape[1]))
        result.moments[:, : packed_size(size)] = self.moments[:, : packed_size(size)]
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


@kernel
def _moments(means: Array, size: int, covariance: Array, out: Array) -> None:
    for owner in range(len(means)):
        entry = 0
        for a in range(size):
            for b in range(a + 1):
                scale = np.float32(1.0 if a == b else ROOT_TWO)
                out[owner, entry] = covariance[entry] + scale * means[owner, a] * means[owner, b]
                entry += 1


@kernel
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
    entries = size * (size + 1) // 2
    spare = np.zeros((entries + 4 * size + 1) * WIDTH, np.float32)
    aligned = spare[(-np.int64(spare.ctypes.data) & 63) // 4 :]
    matrix, vectors = aligned[: entries * WIDTH], aligned[entries * WIDTH :]
    target, mean, pivots = size * WIDTH, 2 * size * WIDTH, 3 * size * WIDTH
    log_determinant = 0.0
    for first in range(0, len(linear), WIDTH):
        count = min(WIDTH, len(linear) - first)
        for lane in range(WIDTH):
            source = first + min(lane, count - 1)
            for entry in range(np.uint64(entries)):
                matrix[np.uint64(entry * WIDTH + lane)] = precision[source, entry]
            for a in range(size):
                vectors[target + a * WIDTH + lane] = linear[source, a]
                vectors[mean + a * WIDTH + lane] = means[source, a]
        _invert(matrix, vectors, size, prior)
        _move(matrix, vectors, size, metric, step, count, covariance_sum)
        for lane in range(count):
            for entry in range(np.uint64(entries)):
                precision[first + lane, entry] = matrix[np.uint64(entry * WIDTH + lane)]
            product = 1.0
            for a in range(size):
                linear[first + lane, a] = vectors[mean + a * WIDTH + lane]
                product *= vectors[pivots + a * WIDTH + lane]
                if a % 8 == 7 or a == size - 1:
                    log_determinant -= math.log(product)
                    product = 1.0
    return log_determinant


@helper
def _invert(matrix: Array, vectors: Array, size: int, prior: Array) -> None:
    """Add the prior, unscale, and sweep on each pivot, which leaves minus the inverse."""
    for a in range(size):
        for b in range(a + 1):
            entry = a * (a + 1) // 2 + b
            scale = 1.0 if a == b else 1 / ROOT_TWO
            store(matrix, entry * WIDTH, (load(matrix, entry * WIDTH) + prior[entry]) * scale)
    for k in range(size):
        for a in range(size):
            entry = max(a, k) * (max(a, k) + 1) // 2 + min(a, k)
            store(vectors, a * WIDTH, load(matrix, entry * WIDTH))
        pivot = maximum(load(vectors, k * WIDTH), 1e-6)
        store(vectors, (3 * size + k) * WIDTH, pivot)
        inverse = 1 / pivot
        place = 0
        for a in range(size):
            factor = load(vectors, a * WIDTH) * inverse
            for b in range(a + 1):
                store(matrix, place, load(matrix, place) - factor * load(vectors, b * WIDTH))
                place += WIDTH
        for a in range(size):
            entry = max(a, k) * (max(a, k) + 1) // 2 + min(a, k)
            store(matrix, entry * WIDTH, load(vectors, a * WIDTH) * inverse)
        store(matrix, (k * (k + 1) // 2 + k) * WIDTH, 0 - inverse)


@helper
def _move(
    matrix: Array, vectors: Array, size: int, metric: Array, step: float, count: int, sums: Array
) -> None:
    """From minus the covariance to the damped mean and the packed second moments."""
    target, mean = size * WIDTH, 2 * size * WIDTH
    length = splat(0.0)
    for a in range(size):
        change = 0 - load(vectors, mean + a * WIDTH)
        for b in range(size):
            entry = max(a, b) * (max(a, b) + 1) // 2 + min(a, b)
            change -= load(matrix, entry * WIDTH) * load(vectors, target + b * WIDTH)
        store(vectors, a * WIDTH, change)
        for b in range(a + 1):
            weight = metric[a * (a + 1) // 2 + b] * (1.0 if a == b else ROOT_TWO)
            length += weight * change * load(vectors, b * WIDTH)
    share = step / sqrt(maximum(length, 1.0))
    real = first_lanes(count)
    for a in range(size):
        add_to(vectors, mean + a * WIDTH, share * load(vectors, a * WIDTH))
        for b in range(a + 1):
            entry = a * (a + 1) // 2 + b
            scale = 1.0 if a == b else ROOT_TWO
            covariance = load(matrix, entry * WIDTH) * -scale
            sums[entry] += total(covariance * real)
            outer = load(vectors, mean + a * WIDTH) * load(vectors, mean + b * WIDTH)
            store(matrix, entry * WIDTH, covariance + outer * scale)
