"""Turns the traits to a simple structure, in a fixed order and with fixed signs."""

import numpy as np

from catmc.runtime.jit import Array

ROTATIONS = {"oblimin": "quartimin", "varimax": "varimax"}  # and the library's name for each
_STARTS = 4  # the criteria have local optima


def rotation_of(loadings: Array, method: str | None) -> Array:
    """Return T, with columns of unit length, such that the rotated traits are `traits @ T`.

    Their correlations are T'T and their loadings `pattern(loadings, T)`. With no `method` they
    are the principal axes. They come in falling order of variance, and each one's loadings have a
    positive sum.
    """
    turn = np.linalg.eigh(loadings.T @ loadings)[1]
    if method is not None and len(turn) > 1:
        turn = turn @ _simplest(loadings @ turn, method)
    turn = turn[:, np.argsort(-variances(loadings, turn), kind="stable")]
    return np.asarray(turn * np.where(pattern(loadings, turn).sum(axis=0) < 0, -1, 1))


def pattern(loadings: Array, turn: Array) -> Array:
    """Return the loadings, or slopes, on the rotated traits."""
    return np.asarray(np.linalg.solve(turn, loadings.T).T)


def variances(loadings: Array, turn: Array) -> Array:
    """Return each rotated trait's part of the columns' summed communalities."""
    return np.asarray((pattern(loadings, turn) * (loadings @ turn)).sum(axis=0))


def _simplest(loadings: Array, method: str) -> Array:
    from statsmodels.multivariate.factor_rotation import rotate_factors

    n, rng = loadings.shape[1], np.random.default_rng(0)
    scaled = loadings / (loadings**4).sum() ** 0.25  # the library's tolerance is absolute
    starts = [np.eye(n), *np.linalg.qr(rng.standard_normal((_STARTS - 1, n, n)))[0]]
    turns = [start @ rotate_factors(scaled @ start, ROTATIONS[method])[1] for start in starts]

    def complexity(turn: Array) -> float:
        squares = pattern(scaled, turn) ** 2
        if method == "varimax":
            return -float(squares.var(axis=0).sum())
        return float((squares.sum(axis=1) ** 2).sum() - (squares**2).sum())

    return np.asarray(min(turns, key=complexity))
