"""An upper bound on the largest singular value of a sparse matrix.

At the optimum the top singular values of the multiplier matrix are equal, and an iteration that
only approaches them from below would give a false certificate.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh, eigvalsh_tridiagonal

# The probability, over the random start, that a Lanczos bound is false.
RISK = 1e-9
_EXACT_SIDE = 400
_MOST_STEPS = 4000


class Norm(NamedTuple):
    lower: float
    upper: float


def spectral_norm(matrix: Any, precision: float, cutoff: float, rng: np.random.Generator) -> Norm:
    """Bounds about `precision` apart; or wider ones, once the lower passes `cutoff`."""
    if matrix.shape[0] < matrix.shape[1]:
        matrix = matrix.T
    side, scale = matrix.shape[1], float(abs(matrix.data).max(initial=0))
    if scale == 0:
        return Norm(0.0, 0.0)
    matrix = matrix / scale
    if side <= _EXACT_SIDE or (side <= 3000 and precision < 1e-5 * scale):
        norm = _exact(matrix.tocsr())
        return Norm(scale * norm, scale * norm * (1 + 1e-13 * side))
    lower, upper = _lanczos(matrix, precision / scale, cutoff / scale, rng)
    return Norm(scale * lower, scale * upper * (1 + 1e-12))


def _exact(matrix: Any) -> float:
    height, side = matrix.shape
    step, gram = (1 << 22) // side, np.zeros((side, side))
    for first in range(0, height, step):
        block = (matrix if height <= step else matrix[first : first + step]).toarray()
        gram += block.T @ block
    return math.sqrt(eigvalsh(gram, subset_by_index=[side - 1] * 2, check_finite=False)[0])


def _lanczos(matrix: Any, precision: float, cutoff: float, rng: np.random.Generator) -> Norm:
    """Step k of Lanczos on M = Z^T Z makes the unit vector p(M) v, for a known polynomial p.

    So |p(lambda)| |c| <= 1, where lambda is M's top eigenvalue and c is v's component along it.
    A random v has |c| > RISK / sqrt(side), which caps lambda (the idea is Hochstenbach's).
    """
    side, transpose = matrix.shape[1], matrix.T
    vector, previous = rng.standard_normal(side), np.zeros(side)
    vector /= np.linalg.norm(vector)
    diagonal, beside, check = [], [0.0], 32
    while True:
        image = transpose @ (matrix @ vector) - beside[-1] * previous
        diagonal.append(vector @ image)
        image -= diagonal[-1] * vector
        beside.append(max(float(np.linalg.norm(image)), 1e-150))
        previous, vector = vector, image / beside[-1]
        exhausted = beside[-1] < 1e-13 * max(diagonal)
        if len(diagonal) == check or exhausted:
            check += max(16, check // 8)
            roots = eigvalsh_tridiagonal(diagonal, beside[1:-1])
            level = np.log(beside[1:]).sum() + math.log(math.sqrt(side) / RISK)
            norm = Norm(math.sqrt(roots[-1]), math.sqrt(_crossing(roots, level)))
            close = norm.upper - norm.lower <= precision
            if close or exhausted or norm.lower > cutoff or check > _MOST_STEPS:
                return norm


def _crossing(roots: Any, level: float) -> float:
    """A point past the last root, just beyond where sum(log(t - roots)) reaches `level`."""
    low, high = -100.0, max(level / len(roots), -100.0) + 1  # logs of the distance past that root
    for _ in range(20):
        middle = (low + high) / 2
        if np.log(roots[-1] - roots + math.exp(middle)).sum() >= level:
            high = middle
        else:
            low = middle
    return float(roots[-1] + math.exp(high))
