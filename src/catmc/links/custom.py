"""A link made of the user's own functions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from catmc.errors import InputError
from catmc.links.base import DirectLink, check_distributions
from catmc.runtime.jit import Array

Function = Callable[[Array], ArrayLike]


class CustomLink(DirectLink):
    """A link made of your own functions. A model with one cannot be saved.

    Parameters
    ----------
    probabilities : callable
        Maps n scores to an (n, K) array.
    derivatives : callable, optional
        Likewise gives f'. By default, central differences.
    log_concave : bool
        Whether every log f_k is concave on the box. Only then is a result certified.

    Examples
    --------
    >>> import numpy as np
    >>> from catmc.links import CustomLink
    >>> link = CustomLink(lambda x: np.column_stack([1 - x, 1 + x]) / 2, log_concave=True)
    >>> link.probabilities(0.5).tolist()
    [0.25, 0.75]
    """

    def __init__(
        self,
        probabilities: Function,
        derivatives: Function | None = None,
        *,
        log_concave: bool = False,
    ) -> None:
        if not callable(probabilities) or not (derivatives is None or callable(derivatives)):
            raise InputError(
                f"CustomLink got {probabilities!r} and {derivatives!r}. Give a function from n "
                "scores to an (n, K) array of probabilities and, if you like, one for derivatives."
            )
        self._probabilities = probabilities
        self._derivatives = derivatives
        self._log_concave = log_concave
        # Only the shape is read here: the link may be defined on a box that excludes zero.
        with np.errstate(all="ignore"):
            shape = np.shape(probabilities(np.zeros(1)))
        if len(shape) != 2 or shape[0] != 1 or shape[1] < 2:
            raise InputError(
                f"For 1 score the link returns an array of shape {shape}. It must return "
                "shape (n, K) for n scores, with K at least 2."
            )
        self._levels = int(shape[1])

    @property
    def levels(self) -> int:
        return self._levels

    @property
    def log_concave(self) -> bool:
        return self._log_concave

    def probabilities(self, x: ArrayLike) -> Array:
        values = self._call(self._probabilities, x)
        check_distributions(np.ravel(x), values.reshape(-1, self.levels))
        return values

    def derivatives(self, x: ArrayLike) -> Array:
        if self._derivatives is not None:
            return self._call(self._derivatives, x)
        step = 1e-5  # near the cube root of the rounding error, which balances the two errors
        above, below = (self._call(self._probabilities, np.add(x, move)) for move in (step, -step))
        return np.asarray((above - below) / (2 * step))

    def _call(self, function: Function, x: ArrayLike) -> Array:
        scores = np.asarray(x, np.float64)
        values = np.asarray(function(scores.ravel()), np.float64)
        if values.shape != (scores.size, self.levels):
            raise InputError(
                f"For {scores.size:,} scores the link returns an array of shape {values.shape}. "
                f"It must return shape ({scores.size}, {self.levels})."
            )
        return values.reshape(*scores.shape, self.levels)
