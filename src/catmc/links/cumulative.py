"""Cumulative links: a noisy score is cut at thresholds. With K = 2, one-bit matrix completion."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from catmc.errors import InputError
from catmc.links.base import Link, finite_array, rising_array
from catmc.links.sample import PRIOR, Sample, minimise
from catmc.runtime.jit import Array


@dataclass(frozen=True, eq=False, init=False)
class CumulativeLink(Link):
    """P(category <= k) = F(thresholds[k] - slope * x), for a symmetric log-concave noise F."""

    thresholds: Array
    slope: float

    def __init__(self, thresholds: ArrayLike, slope: float = 1.0) -> None:
        object.__setattr__(self, "thresholds", rising_array(thresholds, "thresholds"))
        object.__setattr__(self, "slope", float(finite_array([slope], "slopes")[0]))
        if self.slope == 0:
            raise InputError("The link's slope is 0, so scores would not matter. Leave it at 1.")

    @classmethod
    def fit(cls, scores: ArrayLike, categories: ArrayLike, levels: int | None = None) -> Self:
        """Regress categories (codes from 0) on scores: ordered logit or probit regression.

        Parameters
        ----------
        scores : array_like
        categories : array_like of int
            One for each score.
        levels : int, optional
            K. By default, one more than the highest category.

        Returns
        -------
        Link
            Of this class.

        Examples
        --------
        >>> from catmc.links import CumulativeLogit
        >>> link = CumulativeLogit.fit([-2, -1, 0, 1, 2], [0, 1, 0, 1, 1])
        >>> bool(link.slope > 0)
        True
        """
        sample = Sample.of(scores, categories, levels)
        centre, spread = sample.scores.mean(), sample.scores.std() or 1.0
        x, codes = (sample.scores - centre) / spread, sample.categories

        # The parameters are the slope, the first threshold and the logs of the gaps after it.
        def thresholds_of(parameters: Array) -> Array:
            gaps = np.exp(parameters[2:].clip(-20, 5))
            return np.cumsum(np.concatenate([parameters[1:2], gaps]))

        def objective(parameters: Array) -> tuple[float, Array]:
            edges = np.concatenate([[-np.inf], thresholds_of(parameters), [np.inf]])
            lower, upper = edges[codes] - parameters[0] * x, edges[codes + 1] - parameters[0] * x
            logs = cls._log_mass(lower, upper)
            below, above = (np.exp(cls._log_density(end) - logs) for end in (lower, upper))
            by_edge = np.bincount(codes, below, len(edges))
            by_edge -= np.bincount(codes + 1, above, len(edges))
            by_gap = np.cumsum(by_edge[-2:0:-1])[::-1] * np.append(1, np.diff(edges[1:-1]))
            gradient = np.append(x @ (above - below), by_gap) + PRIOR * parameters
            return PRIOR * parameters @ parameters / 2 - logs.sum(), gradient

        start = np.full(sample.levels, np.log(4 / sample.levels))
        start[:2] = 0.1, 4 / sample.levels - 2
        best = minimise(objective, start)
        slope = best[0] / spread
        return cls(thresholds_of(best) + slope * centre, slope)

    @property
    def levels(self) -> int:
        return len(self.thresholds) + 1

    @property
    def log_concave(self) -> bool:
        return True

    def log_probabilities(self, x: ArrayLike) -> Array:
        return self._log_mass(*self._ends(x))

    def log_derivatives(self, x: ArrayLike) -> Array:
        return self.slope * self._mass_slope(*self._ends(x))

    def _ends(self, x: ArrayLike) -> tuple[Array, Array]:
        """The interval of noise that gives each category."""
        edges = np.concatenate([[-np.inf], self.thresholds, [np.inf]])
        ends = edges - self.slope * np.asarray(x, np.float64)[..., None]
        return ends[..., :-1], ends[..., 1:]

    @classmethod
    def _log_mass(cls, lower: Array, upper: Array) -> Array:
        """log(F(upper) - F(lower)), mirrored into the left tail, where F keeps its digits."""
        far, near = cls._log_cdf(np.minimum(lower, -upper)), cls._log_cdf(np.minimum(upper, -lower))
        return np.asarray(near + np.log(-np.expm1(far - near)))

    @classmethod
    def _mass_slope(cls, lower: Array, upper: Array) -> Array:
        """The derivative of `_log_mass` as both ends move down."""
        logs = cls._log_mass(lower, upper)
        below, above = cls._log_density(lower), cls._log_density(upper)
        return np.asarray(np.exp(below - logs) - np.exp(above - logs))

    @staticmethod
    @abstractmethod
    def _log_cdf(z: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def _log_density(z: Array) -> Array: ...


class CumulativeLogit(CumulativeLink):
    """Proportional odds: P(category <= k) = 1 / (1 + exp(slope * x - thresholds[k])).

    Parameters
    ----------
    thresholds : array_like
        K - 1 rising numbers.
    slope : float
        Not 0.

    Examples
    --------
    >>> from catmc.links import CumulativeLogit
    >>> CumulativeLogit([-1, 1]).probabilities(0.0).round(2).tolist()
    [0.27, 0.46, 0.27]
    """

    @staticmethod
    def _log_cdf(z: Array) -> Array:
        return np.asarray(np.minimum(z, 0) - np.log1p(np.exp(-abs(z))))

    @staticmethod
    def _log_density(z: Array) -> Array:
        return np.asarray(-abs(z) - 2 * np.log1p(np.exp(-abs(z))))

    @classmethod
    def _mass_slope(cls, lower: Array, upper: Array) -> Array:
        return np.asarray(np.exp(cls._log_cdf(lower)) - np.exp(cls._log_cdf(-upper)))


class CumulativeProbit(CumulativeLink):
    """P(category <= k) = Phi(thresholds[k] - slope * x), with Phi the normal distribution.

    Parameters
    ----------
    thresholds : array_like
        K - 1 rising numbers.
    slope : float
        Not 0.

    Examples
    --------
    >>> from catmc.links import CumulativeProbit
    >>> CumulativeProbit([-1, 1]).probabilities(0.0).round(2).tolist()
    [0.16, 0.68, 0.16]
    """

    @staticmethod
    def _log_cdf(z: Array) -> Array:
        from scipy.special import log_ndtr

        return np.asarray(log_ndtr(z))

    @staticmethod
    def _log_density(z: Array) -> Array:
        return np.asarray(-(z * z + np.log(2 * np.pi)) / 2)
