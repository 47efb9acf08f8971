"""Distances between distributions over categories: equation 7 and Lemma 4."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from catmc.errors import InputError
from catmc.links import Link
from catmc.runtime.jit import Array

_BLOCK = 1 << 16


def kl_divergence(p: ArrayLike, q: ArrayLike) -> Array:
    """Return D(p || q) in nats.

    Parameters
    ----------
    p, q : array_like
        Probabilities, with the categories on the last axis.

    Returns
    -------
    ndarray
        Without that axis.

    Examples
    --------
    >>> from catmc import theory
    >>> round(float(theory.kl_divergence([1, 0], [0.5, 0.5])), 3)
    0.693
    """
    return np.asarray(rel_entr(*_distributions(p, q)).sum(axis=-1))


def squared_hellinger(p: ArrayLike, q: ArrayLike) -> Array:
    """Return sum_k (sqrt(p_k) - sqrt(q_k))^2: from 0 to 2, with no half, as in the paper.

    Parameters
    ----------
    p, q : array_like
        Probabilities, with the categories on the last axis.

    Returns
    -------
    ndarray
        Without that axis.

    Examples
    --------
    >>> from catmc import theory
    >>> round(float(theory.squared_hellinger([1, 0], [0.5, 0.5])), 3)
    0.586
    """
    p, q = _distributions(p, q)
    return np.asarray(((np.sqrt(p) - np.sqrt(q)) ** 2).sum(axis=-1))


def kl_upper_bound(p: ArrayLike, q: ArrayLike) -> Array:
    """Return Lemma 4's bound on D(p || q).

    The lemma's expression is the chi-square divergence sum_k (p_k - q_k)^2 / q_k, which is used
    here because it has no cancellation.

    Parameters
    ----------
    p, q : array_like
        Probabilities, with the categories on the last axis.

    Returns
    -------
    ndarray
        Without that axis.

    Examples
    --------
    >>> from catmc import theory
    >>> round(float(theory.kl_upper_bound([1, 0], [0.5, 0.5])), 3)
    1.0
    """
    p, q = _distributions(p, q)
    with np.errstate(divide="ignore"):
        return np.asarray(((p - q) ** 2 / np.where(p == q, 1.0, q)).sum(axis=-1))


def average_kl(link: Link, first: ArrayLike, second: ArrayLike) -> float:
    """Return D(f(P) || f(Q)) of equation 7, for two matrices of scores.

    Parameters
    ----------
    link : Link
    first, second : array_like
        The scores P and Q, of one shape.

    Returns
    -------
    float

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> round(theory.average_kl(link, [[0.0]], [[1.0]]), 2)
    0.12
    """

    def terms(x: Array, y: Array) -> Array:
        # In logarithms, because a steep link's probabilities underflow long before their logs.
        log_p, log_q = link.log_probabilities(x), link.log_probabilities(y)
        with np.errstate(invalid="ignore"):
            ratio = np.where(np.isneginf(log_p), 0.0, log_p - log_q)
            return np.where(np.isinf(ratio), np.inf, np.exp(log_p) * ratio)

    return _average(terms, first, second)


def average_hellinger(link: Link, first: ArrayLike, second: ArrayLike) -> float:
    """Return the squared distance d_H^2(f(P), f(Q)) of equation 7, for two matrices of scores.

    Parameters
    ----------
    link : Link
    first, second : array_like
        The scores P and Q, of one shape.

    Returns
    -------
    float

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> round(theory.average_hellinger(link, [[0.0]], [[1.0]]), 2)
    0.06
    """

    def terms(x: Array, y: Array) -> Array:
        return squared_hellinger(link.probabilities(x), link.probabilities(y))

    return _average(terms, first, second)


def _average(terms: Callable[[Array, Array], Array], first: ArrayLike, second: ArrayLike) -> float:
    x, y = np.asarray(first, np.float64), np.asarray(second, np.float64)
    if x.shape != y.shape or not x.size or not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError(
            f"The scores have shapes {x.shape} and {y.shape}. Give two matrices of one shape, "
            "with a finite score in every cell."
        )
    x, y = x.ravel(), y.ravel()
    parts = (slice(start, start + _BLOCK) for start in range(0, len(x), _BLOCK))
    return sum(float(terms(x[part], y[part]).sum()) for part in parts) / len(x)


def _distributions(p: ArrayLike, q: ArrayLike) -> tuple[Array, Array]:
    pair = np.atleast_1d(np.asarray(p, np.float64)), np.atleast_1d(np.asarray(q, np.float64))
    for name, values in zip("pq", pair, strict=True):
        if (values < 0).any() or not np.allclose(values.sum(axis=-1), 1, atol=1e-6):
            raise InputError(f"{name} must hold probabilities that add up to 1 on its last axis.")
    if pair[0].shape[-1] != pair[1].shape[-1]:
        raise InputError(f"p has {pair[0].shape[-1]} categories and q has {pair[1].shape[-1]}.")
    return pair
