"""A link given as a table of probabilities, such as the paper's mood example."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from catmc.errors import InputError
from catmc.links.base import DirectLink, check_distributions, finite_array, rising_array
from catmc.runtime.jit import Array


@dataclass(frozen=True, eq=False, init=False)
class ProbabilityTable(DirectLink):
    """f(points[i]) = rows[i], linear between the points and constant beyond them.

    At a point itself, f' is the slope to its right (at the last point, to its left).

    Parameters
    ----------
    points : array_like
        Two or more rising scores.
    rows : (points, K) array_like
        The probabilities at each point.

    Examples
    --------
    >>> from catmc.links import ProbabilityTable
    >>> ProbabilityTable([0, 1], [[1, 0], [0, 1]]).probabilities(0.25).tolist()
    [0.75, 0.25]
    """

    points: Array  # (points,)
    rows: Array  # (points, K)

    def __init__(self, points: ArrayLike, rows: ArrayLike) -> None:
        scores = rising_array(points, "points")
        rows = finite_array(rows, "probabilities", dimensions=2)
        if len(rows) != len(scores) or min(rows.shape) < 2:
            raise InputError(
                f"The link has {len(scores)} points and probabilities of shape {rows.shape}. Give "
                "one row for each of at least two points, with at least two categories."
            )
        check_distributions(scores, rows)
        object.__setattr__(self, "points", scores)
        object.__setattr__(self, "rows", rows)

    @property
    def levels(self) -> int:
        return int(self.rows.shape[1])

    @property
    def log_concave(self) -> bool:
        """False: where a falling f_k turns flat, log f_k has a convex corner."""
        return False

    def probabilities(self, x: ArrayLike) -> Array:
        scores = np.asarray(x, np.float64)
        return np.stack([np.interp(scores, self.points, column) for column in self.rows.T], -1)

    def derivatives(self, x: ArrayLike) -> Array:
        scores = np.asarray(x, np.float64)
        slopes = np.diff(self.rows, axis=0) / np.diff(self.points)[:, None]
        inside = (scores >= self.points[0]) & (scores <= self.points[-1])
        segments = np.searchsorted(self.points[1:-1], scores, "right")
        return np.asarray(slopes[segments] * inside[..., None])


def mood_link(levels: int, bad: float = 0.2, good: float = 0.2) -> ProbabilityTable:
    """Return the paper's first example: a true rating in 1..K, given one lower or higher by mood.

    Use it with `bound=(1, levels)`.

    Parameters
    ----------
    levels : int
        K.
    bad, good : float
        The probabilities of the two moods.

    Returns
    -------
    ProbabilityTable

    Examples
    --------
    >>> from catmc.links import mood_link
    >>> mood_link(3).probabilities(2.0).round(2).tolist()
    [0.2, 0.6, 0.2]
    """
    if levels < 2 or not (bad >= 0 and good >= 0 and bad + good <= 1):
        raise InputError(
            f"mood_link got levels={levels}, bad={bad} and good={good}. Give at least 2 levels, "
            "and probabilities that are non-negative and sum to at most 1."
        )
    rows = bad * np.eye(levels, k=-1) + good * np.eye(levels, k=1)
    rows += np.diag(np.maximum(1 - rows.sum(axis=1), 0))
    return ProbabilityTable(np.arange(1, levels + 1), rows)
