"""The constants of a link on an interval: equations 5 and 6, and the one that Lemma 2 needs.

Everything is worked out in logarithms, since a steep link's probabilities underflow.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from catmc.links import Link
from catmc.runtime.jit import Array
from catmc.theory.assumptions import Assumption, Interval, ends
from catmc.theory.extremes import least, link_grid


@dataclass(frozen=True)
class LinkConstants:
    """A link's constants on an interval, with beta(x) = max_k f_k'(x)^2 / f_k(x).

    If a category has probability 0 somewhere, `lipschitz` and `beta_max` are infinite. A beta
    below 1e-308 reads as 0.

    Attributes
    ----------
    levels : int
    interval : pair of float
    lipschitz : float
        L, of equation 5.
    beta_min, beta_max : float
        The extremes of beta(x), of equation 6.
    beta_corrected : float
        The constant that makes Lemma 2 true.
    difficulty : float
        K L / beta_corrected.
    lemma_2_holds : bool
    assumptions : tuple of Assumption

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> theory.link_constants(link, 1.0).lemma_2_holds
    True
    """

    levels: int  # K
    interval: tuple[float, float]
    lipschitz: float  # L = sup |f_k'(x)| / f_k(x), equation 5
    beta_min: float  # inf beta(x), equation 6
    beta_max: float  # sup beta(x), equation 6
    beta_corrected: float  # inf 4 d_H^2(f(x), f(y)) / (x - y)^2, which makes Lemma 2 true
    assumptions: tuple[Assumption, ...]

    @property
    def lemma_2_holds(self) -> bool:
        """Whether the lemma is true for this link as printed, with `beta_min`."""
        return self.beta_corrected >= self.beta_min * (1 - 1e-6)

    @property
    def difficulty(self) -> float:
        """K L / beta_corrected: the factor that the link contributes to Theorem 1."""
        beta = self.beta_corrected
        return self.levels * self.lipschitz / beta if beta else math.inf


def link_constants(link: Link, bound: Interval) -> LinkConstants:
    """Return a link's constants on an interval of scores.

    Parameters
    ----------
    link : Link
    bound : float or pair
        The paper's alpha, for scores in [-bound, bound], or the ends of any interval.

    Returns
    -------
    LinkConstants

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> round(theory.link_constants(link, 1.0).lipschitz, 3)
    0.731
    """
    low, high = ends(bound)
    grid = link_grid(link, low, high, 1025, 0.01)
    zeros = np.argwhere(np.isneginf(link.log_probabilities(grid)))

    def log_beta(x: Array) -> Array:
        return np.asarray(_log_information(link, x).max(axis=-1))

    def steepness(x: Array) -> Array:
        return np.asarray(np.abs(link.log_derivatives(x)).max(axis=-1))

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        betas = log_beta(grid)
        log_min, log_corrected = least(log_beta, grid, betas), _log_corrected(link, grid)
        if len(zeros):
            lipschitz = beta_max = math.inf
            smooth = f"category {zeros[0, 1] + 1} has probability 0 at score {grid[zeros[0, 0]]:g}"
        else:
            lipschitz = -least(lambda x: -steepness(x), grid, -steepness(grid))
            beta_max = math.exp(-least(lambda x: -log_beta(x), grid, -betas))
            smooth = f"L = {lipschitz:.6g}"

    # Where two scores give the same probabilities, the search ends at rounding error, not at 0.
    if log_corrected < min(log_min, -2 * math.log(high - low)) - 35:
        log_corrected = -math.inf
    distinct = log_corrected > -math.inf
    corrected = math.exp(log_corrected)
    assumptions = (
        Assumption("|f'| / f is bounded (equation 5)", math.isfinite(lipschitz), smooth),
        Assumption(
            "the probabilities tell any two scores apart (equation 6, corrected)",
            distinct,
            f"beta = {corrected:.6g}" if distinct else "the link is flat somewhere, or turns back",
        ),
    )
    return LinkConstants(
        link.levels, (low, high), lipschitz, math.exp(log_min), beta_max, corrected, assumptions
    )


def _log_information(link: Link, x: Array) -> Array:
    """log(f_k'^2 / f_k), of shape x.shape + (K,)."""
    logs = link.log_probabilities(x)
    slopes = np.where(np.isneginf(logs), 0.0, link.log_derivatives(x))
    terms = logs + 2 * np.log(np.abs(slopes))
    # Near probability 1 a category's own derivative is rounding error. It is minus the others'.
    certain = logs > -1e-3
    others = np.where(certain, -np.inf, logs)
    shift = np.nan_to_num(others.max(axis=-1, keepdims=True), neginf=0.0)
    total = (slopes * np.exp(others - shift)).sum(axis=-1, keepdims=True)
    return np.asarray(np.where(certain, 2 * (shift + np.log(np.abs(total))) - logs, terms))


def _log_sum(logs: Array) -> Array:
    shift = np.nan_to_num(logs.max(axis=-1), neginf=0.0)
    return np.asarray(shift + np.log(np.exp(logs - shift[..., None]).sum(axis=-1)))


def _log_fisher(link: Link, x: Array) -> Array:
    return _log_sum(_log_information(link, x))


def _log_chord(first: Array, second: Array, distance: Array, shortest: float) -> Array:
    """log(4 d_H^2 / distance^2) from log probabilities; infinite for pairs too close to resolve."""
    apart = np.where(first == second, 0.0, np.abs(first - second))
    squared = _log_sum(np.maximum(first, second) + 2 * np.log(-np.expm1(-apart / 2)))
    return np.where(distance < shortest, np.inf, squared + 2 * np.log(2 / distance))


def _log_corrected(link: Link, fine: Array) -> float:
    """The least over distant pairs, and over close ones, whose limit is the Fisher information."""
    close = least(partial(_log_fisher, link), fine, _log_fisher(link, fine))
    shortest = 1e-5 * (fine[-1] - fine[0])

    def chord(x: Array, y: Array) -> Array:
        logs = link.log_probabilities(x), link.log_probabilities(y)
        return _log_chord(*logs, np.abs(x - y), shortest)

    grid = link_grid(link, fine[0], fine[-1], 97, 0.15)
    logs = link.log_probabilities(grid)
    values = np.full((len(grid), len(grid)), np.inf)
    for place, x in enumerate(grid):
        values[place, place:] = _log_chord(logs[place], logs[place:], grid[place:] - x, shortest)
    return min(close, least(chord, grid, values))
