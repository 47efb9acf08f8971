"""What every link can do (equation 1)."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from catmc.errors import InputError
from catmc.runtime.jit import Array


class Link(ABC):
    """Functions f_1, ..., f_K of a score x that are non-negative and sum to one.

    Every method takes scores of any shape and returns an array of shape `x.shape + (K,)`.

    Attributes
    ----------
    levels : int
        K, the number of categories.
    log_concave : bool
        Whether every log f_k is concave.

    Examples
    --------
    >>> from catmc.links import CumulativeLogit
    >>> CumulativeLogit([-1, 1]).probabilities([[0.0, 2.0]]).shape
    (1, 2, 3)
    """

    @property
    @abstractmethod
    def levels(self) -> int:
        """K, the number of categories."""

    @property
    @abstractmethod
    def log_concave(self) -> bool:
        """Whether every log f_k is concave, which makes equation 4 a convex program."""

    @abstractmethod
    def log_probabilities(self, x: ArrayLike) -> Array:
        """Return log f_k(x).

        Parameters
        ----------
        x : array_like
            Scores, of any shape.

        Returns
        -------
        ndarray
            Of shape `x.shape + (K,)`.

        Examples
        --------
        >>> from catmc.links import CumulativeLogit
        >>> CumulativeLogit([0.0]).log_probabilities(0.0).round(3).tolist()
        [-0.693, -0.693]
        """

    @abstractmethod
    def log_derivatives(self, x: ArrayLike) -> Array:
        """Return f_k'(x) / f_k(x).

        Parameters
        ----------
        x : array_like
            Scores, of any shape.

        Returns
        -------
        ndarray
            Of shape `x.shape + (K,)`.

        Examples
        --------
        >>> from catmc.links import CumulativeLogit
        >>> CumulativeLogit([0.0]).log_derivatives(0.0).round(3).tolist()
        [-0.5, 0.5]
        """

    def probabilities(self, x: ArrayLike) -> Array:
        """Return f_k(x).

        Parameters
        ----------
        x : array_like
            Scores, of any shape.

        Returns
        -------
        ndarray
            Of shape `x.shape + (K,)`.

        Examples
        --------
        >>> from catmc.links import CumulativeLogit
        >>> CumulativeLogit([0.0]).probabilities(0.0).round(3).tolist()
        [0.5, 0.5]
        """
        return np.asarray(np.exp(self.log_probabilities(x)))

    def derivatives(self, x: ArrayLike) -> Array:
        """Return f_k'(x).

        Parameters
        ----------
        x : array_like
            Scores, of any shape.

        Returns
        -------
        ndarray
            Of shape `x.shape + (K,)`.

        Examples
        --------
        >>> from catmc.links import CumulativeLogit
        >>> CumulativeLogit([0.0]).derivatives(0.0).round(3).tolist()
        [-0.25, 0.25]
        """
        return np.asarray(self.probabilities(x) * self.log_derivatives(x))


class DirectLink(Link):
    """A link given by f and f' themselves, which may reach zero.

    Where f_k is zero, log f_k is -inf, and f_k' / f_k is infinite, or zero if f_k' is zero too.
    """

    @abstractmethod
    def probabilities(self, x: ArrayLike) -> Array: ...

    @abstractmethod
    def derivatives(self, x: ArrayLike) -> Array: ...

    def log_probabilities(self, x: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.probabilities(x)))

    def log_derivatives(self, x: ArrayLike) -> Array:
        slopes = self.derivatives(x)
        with np.errstate(divide="ignore", over="ignore"):
            ratios = np.zeros(slopes.shape)
            return np.asarray(np.divide(slopes, self.probabilities(x), ratios, where=slopes != 0))


def finite_array(values: Any, name: str, dimensions: int = 1) -> Array:
    """Return a link's parameter as a read-only array of finite floats."""
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The link's {name} are {values!r}; give numbers.") from error
    if array.ndim != dimensions or not array.size:
        wanted = "a list of numbers" if dimensions == 1 else "a list of rows of numbers"
        raise InputError(f"The link's {name} have shape {array.shape}; give {wanted}.")
    if not np.isfinite(array).all():
        raise InputError(f"The link's {name} hold {array[~np.isfinite(array)][0]}; give numbers.")
    array.flags.writeable = False
    return array


def rising_array(values: Any, name: str) -> Array:
    """Return `finite_array` of a parameter whose values must rise strictly."""
    array = finite_array(values, name)
    if (np.diff(array) <= 0).any():
        raise InputError(f"The link's {name} are {array.tolist()}; each must exceed the last.")
    return array


def check_distributions(scores: Array, probabilities: Array) -> None:
    """Refuse (scores, K) probabilities that are negative or do not sum to one."""
    valid = (probabilities >= 0).all(axis=1) & (abs(probabilities.sum(axis=1) - 1) <= 1e-6)
    if not valid.all():
        place = np.argmin(valid)
        raise InputError(
            f"At score {scores[place]:g} the link gives {probabilities[place].tolist()}. "
            "Probabilities must be non-negative and sum to 1."
        )
