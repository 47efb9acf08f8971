"""A training sample of scores and categories, from which a link's parameters are fitted."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from catmc.errors import InputError
from catmc.links.base import finite_array
from catmc.runtime.jit import Array

# The precision of a wide Gaussian prior, which keeps parameters finite when a category is
# absent from the sample or the scores separate the categories.
PRIOR = 0.01


class Sample(NamedTuple):
    scores: Array
    categories: Array
    levels: int

    @classmethod
    def of(cls, scores: ArrayLike, categories: ArrayLike, levels: int | None) -> Self:
        x, codes = finite_array(scores, "scores"), finite_array(categories, "categories")
        if len(x) != len(codes):
            raise InputError(
                f"There are {len(x):,} scores and {len(codes):,} categories; give one of each "
                "for every cell of the sample."
            )
        count = max(2, int(codes.max()) + 1) if levels is None else levels
        wrong = (codes < 0) | (codes >= count) | (codes != np.round(codes))
        if wrong.any():
            raise InputError(
                f"The sample holds category {codes[wrong][0]:g}; give codes from 0 to {count - 1}."
            )
        return cls(x, codes.astype(np.intp), count)

    def pick(self, values: Array) -> Array:
        """From (cells, K) values, each cell's at its own category."""
        return np.asarray(values[np.arange(len(self.scores)), self.categories])


def minimise(objective: Callable[[Array], tuple[float, Array]], start: Array) -> Array:
    """The minimiser of a smooth function that returns its value and gradient."""
    from scipy.optimize import minimize

    options = {"ftol": 1e-13, "gtol": 1e-7, "maxiter": 500}
    return np.asarray(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)
