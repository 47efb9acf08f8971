"""Projection on the nuclear-norm ball, by singular value thresholding on a moving subspace.

What is projected is the last projection plus a sparse matrix, and it changes little from one
iteration to the next. So one step of subspace iteration is enough each time, and the matrix is
never formed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh, qr
from scipy.linalg.lapack import dpotrf

from catmc.runtime import lanes
from catmc.runtime.jit import Array
from catmc.runtime.pattern import Pattern
from catmc.runtime.pool import Pool, even_edges

_BLOCK = 2048


class LowRank(NamedTuple):
    """The matrix `left @ diag(values) @ right.T`, by its singular vectors.

    There are spare vectors, with value zero, in which new directions can grow. Past those,
    `left` and `right` are padded with zero columns.
    """

    left: Array
    values: Array  # (vectors,) float64, falling
    right: Array
    threshold: float = 0.0  # what the last projection took off each singular value

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.values))

    def factors(self, dtype: Any = np.float64) -> tuple[Array, Array]:
        """Balanced factors, without the spare vectors."""
        roots = np.sqrt(self.values[: self.rank]).astype(dtype)
        return self.left[:, : self.rank] * roots, self.right[:, : self.rank] * roots

    def sample(self, pattern: Pattern, pool: Pool) -> Array:
        return pattern.sample(self.left, _scaled(self.right, self.values), pool)

    def as_type(self, dtype: Any) -> "LowRank":
        if dtype == self.left.dtype:
            return self
        return self._replace(left=_padded(self.left, dtype), right=_padded(self.right, dtype))


def from_factors(left: Array, right: Array) -> LowRank:
    """`left @ right.T`, which must have at least one column."""
    (rows, above), (columns, beside) = np.linalg.qr(left), np.linalg.qr(right)
    inner, values, outer = np.linalg.svd(above @ beside.T, full_matrices=False)
    return LowRank(
        _padded(rows @ inner, np.float32), values, _padded(columns @ outer.T, np.float32)
    )


def project(
    last: LowRank,
    pattern: Pattern,
    sparse: Array,
    radius: float,
    rng: np.random.Generator,
    pool: Pool,
) -> tuple[LowRank, float]:
    """The projection of A = `last` + sparse on the ball, and its distance from `last`."""
    dtype, size, rank = last.left.dtype, len(last.values), last.rank
    sparse = sparse.astype(dtype, copy=False)
    basis = _scaled(last.right, last.values)  # A^T left
    pattern.add_transposed_product(sparse, last.left, basis, pool)
    wanted = _vectors_wanted(rank, size, min(pattern.shape))
    if wanted != size:
        kept = basis[:, : min(size, wanted)]
        fresh = rng.standard_normal((len(basis), wanted - kept.shape[1]), np.float32)
        basis = _padded(np.hstack([kept, fresh]), dtype)
    basis, gram = _conditioned(basis, wanted, pool)
    overlap = _inner(last.right, basis, pool)[:rank, :wanted] * last.values[:rank, None]
    image = _mixed(last.left, overlap, pool)  # A basis
    pattern.add_product(sparse, basis, image, pool)

    squares, rotation = eigh(_inner(image, image, pool)[:wanted, :wanted], gram, check_finite=False)
    singular, rotation = np.sqrt(squares[::-1].clip(0)), rotation[:, ::-1]
    singular[singular <= singular[0] * math.sqrt(np.finfo(dtype).eps) / 100] = 0
    threshold = max(0.0, float(((singular.cumsum() - radius) / np.arange(1, wanted + 1)).max()))
    values = np.maximum(singular - threshold, 0)
    inverses = np.divide(1, singular, np.zeros(wanted), where=singular > 0)
    left, right = _mixed(image, rotation * inverses, pool), _mixed(basis, rotation, pool)
    result = LowRank(left, values, right, threshold)
    return result, _distance(last, result, rng)


def _distance(last: LowRank, new: LowRank, rng: np.random.Generator) -> float:
    """The Frobenius distance, from a few random probes: subtracting norms would lose it."""
    probes = rng.standard_normal((len(last.right), 8), np.float32)

    def times_probes(matrix: LowRank) -> Array:
        inner = (matrix.right.T @ probes)[: len(matrix.values)] * matrix.values[:, None]
        return np.asarray(matrix.left[:, : len(inner)] @ inner.astype(matrix.left.dtype))

    return float(np.linalg.norm(times_probes(new) - times_probes(last))) / math.sqrt(8)


def _vectors_wanted(rank: int, size: int, most: int) -> int:
    """Growth is slow on purpose: early iterates have a far higher rank than the solution."""
    enough = lanes.padded(rank + max(5, rank // 12))
    return min(most, size if enough <= size < enough + 32 else enough)


def _conditioned(basis: Array, size: int, pool: Pool) -> tuple[Array, Array]:
    """The basis and its Gram matrix; made orthonormal only if its columns are nearly dependent."""
    gram = _inner(basis, basis, pool)[:size, :size]
    triangle, failed = dpotrf(gram)
    if not failed and (triangle.diagonal() ** 2 > 0.01 * gram.diagonal()).all():
        return basis, gram
    orthonormal = qr(basis[:, :size], mode="economic", check_finite=False)[0]
    return _padded(orthonormal, basis.dtype), np.eye(size)


def _blank(rows: int, columns: int, dtype: Any) -> Array:
    shape = rows, lanes.padded(columns)
    return lanes.empty(*shape) if dtype == np.float32 else np.empty(shape)


def _padded(values: Array, dtype: Any) -> Array:
    result = _blank(len(values), values.shape[1], dtype)
    result[:, : values.shape[1]], result[:, values.shape[1] :] = values, 0
    return result


def _scaled(vectors: Array, values: Array) -> Array:
    scales = np.zeros(vectors.shape[1], vectors.dtype)
    scales[: len(values)] = values
    return np.multiply(vectors, scales, _blank(len(vectors), len(scales), vectors.dtype))


def _mixed(tall: Array, small: Array, pool: Pool) -> Array:
    """`tall[:, :len(small)] @ small`, padded."""
    small, out = _padded(small, tall.dtype), _blank(len(tall), small.shape[1], tall.dtype)
    pool.blocks(
        lambda a, b: np.matmul(tall[a:b, : len(small)], small, out[a:b]),
        even_edges(len(tall), _BLOCK),
    )
    return out


def _inner(left: Array, right: Array, pool: Pool) -> Array:
    """`left.T @ right`, as float64."""
    parts = pool.blocks(lambda a, b: left[a:b].T @ right[a:b], even_edges(len(left), _BLOCK))
    return sum(parts[1:], parts[0].astype(np.float64))
