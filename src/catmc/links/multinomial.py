"""The multinomial logit link (equation 2)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from catmc.errors import InputError
from catmc.links.base import Link, finite_array
from catmc.links.sample import PRIOR, Sample, minimise
from catmc.runtime.jit import Array


@dataclass(frozen=True, eq=False, init=False)
class MultinomialLogit(Link):
    """f_k(x) is proportional to exp(intercepts[k] + slopes[k] * x): the paper's alpha and beta.

    Parameters
    ----------
    intercepts, slopes : array_like
        One of each for every category.

    Examples
    --------
    >>> from catmc.links import MultinomialLogit
    >>> MultinomialLogit([0, 0, 0], [-1, 0, 1]).probabilities(1.0).round(2).tolist()
    [0.09, 0.24, 0.67]
    """

    intercepts: Array
    slopes: Array

    def __init__(self, intercepts: ArrayLike, slopes: ArrayLike) -> None:
        object.__setattr__(self, "intercepts", finite_array(intercepts, "intercepts"))
        object.__setattr__(self, "slopes", finite_array(slopes, "slopes"))
        if len(self.intercepts) != len(self.slopes) or len(self.slopes) < 2:
            raise InputError(
                f"The link has {len(self.intercepts)} intercepts and {len(self.slopes)} slopes. "
                "Give one of each for every category, and at least two categories."
            )

    @classmethod
    def fit(cls, scores: ArrayLike, categories: ArrayLike, levels: int | None = None) -> Self:
        """Regress categories (codes from 0) on scores, as the paper's training stage does.

        The scores should not have been fitted to these same cells: that makes the link too sure.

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
        >>> from catmc.links import MultinomialLogit
        >>> link = MultinomialLogit.fit([-2, -1, 0, 1, 2], [0, 1, 0, 1, 1])
        >>> bool(link.slopes[1] > link.slopes[0])
        True
        """
        sample = Sample.of(scores, categories, levels)
        centre, spread = sample.scores.mean(), sample.scores.std() or 1.0
        x = (sample.scores - centre) / spread

        def objective(parameters: Array) -> tuple[float, Array]:
            logs = cls(*parameters.reshape(2, -1)).log_probabilities(x)
            excess = np.exp(logs)
            excess[np.arange(len(x)), sample.categories] -= 1
            gradient = np.concatenate([excess.sum(axis=0), x @ excess]) + PRIOR * parameters
            return PRIOR * parameters @ parameters / 2 - sample.pick(logs).sum(), gradient

        intercepts, slopes = minimise(objective, np.zeros(2 * sample.levels)).reshape(2, -1)
        return cls(intercepts - slopes * centre / spread, slopes / spread)

    @property
    def levels(self) -> int:
        return len(self.slopes)

    @property
    def log_concave(self) -> bool:
        return True

    def log_probabilities(self, x: ArrayLike) -> Array:
        logits = self._logits(x)
        logits -= np.log(np.exp(logits).sum(axis=0))
        return np.moveaxis(logits, 0, -1)

    def log_derivatives(self, x: ArrayLike) -> Array:
        # slope_k - E[slope], as E[slope_k - slope]: no digits cancel when one category dominates.
        weights = np.exp(self._logits(x))
        weights /= weights.sum(axis=0)
        differences = np.subtract.outer(self.slopes, self.slopes)
        return np.moveaxis(np.tensordot(differences, weights, 1), 0, -1)

    def _logits(self, x: ArrayLike) -> Array:
        """(K, ...) logits less their largest. Categories come first, so that sums vectorise."""
        scores = np.asarray(x, np.float64)
        logits = np.multiply.outer(self.slopes, scores)
        logits += self.intercepts.reshape((-1,) + (1,) * scores.ndim)
        logits -= logits.max(axis=0)
        return np.asarray(logits)
