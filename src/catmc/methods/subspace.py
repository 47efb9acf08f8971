"""Subspace iteration, for the leading singular vectors of a matrix that is only multiplied by."""

from collections.abc import Callable

import numpy as np

from catmc.runtime import lanes
from catmc.runtime.jit import Array


def iterate(
    gram: Callable[[Array], Array], weights: Array, vectors: Array, steps: int, least: float = 1e-6
) -> tuple[Array, Array]:
    """Return right singular vectors and squared values of a matrix with its columns weighted.

    `gram(padded)` is the unweighted matrix's transpose times itself times `padded`, and `vectors`
    is the start. The leading ones converge, and the rest need not. Those whose fourth powers are
    below `least` of the largest become zero.
    """
    scale, count = weights.astype(np.float32)[:, None], vectors.shape[1]
    for _ in range(steps):
        image = gram(lanes.pad(vectors * scale))[:, :count] * scale
        squares, turn = np.linalg.eigh((image.T @ image).astype(np.float64))
        squares, turn = squares[::-1], turn[:, ::-1]
        real = squares > least * squares[0]
        values = np.sqrt(np.where(real, squares, 1))
        vectors = image @ (turn * real / values).astype(np.float32)
    return vectors, values * real
