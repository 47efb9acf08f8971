"""Small random instances of equation 4, and their optima by an independent route."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from catmc import ConvexCompleter, Observations
from catmc.links import Link


def draw(link, matrix, share, rng):
    """A table of categories from 0, with NaN where a cell is not observed."""
    table = (link.probabilities(matrix).cumsum(-1) < rng.random((*matrix.shape, 1))).sum(-1)
    return np.where(rng.random(matrix.shape) < share, table.clip(max=link.levels - 1), np.nan)


def low_rank(shape, rng, rank=2):
    return rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))


class Instance(NamedTuple):
    link: Link
    table: np.ndarray
    box: tuple[float, float]
    radius: float

    @property
    def cells(self):
        rows, columns = np.nonzero(~np.isnan(self.table))
        return rows, columns, self.table[rows, columns].astype(int)

    def fit(self, **options):
        rows, columns, categories = self.cells
        matrix = coo_array((categories, (rows, columns)), self.table.shape)
        data = Observations.from_sparse(matrix, categories=range(self.link.levels))
        given = {"link": self.link, "bound": self.box, "radius": self.radius, "n_jobs": 1}
        return ConvexCompleter(**given | options).fit(data)

    def log_likelihood(self, matrix):
        rows, columns, categories = self.cells
        logs = self.link.log_probabilities(matrix[rows, columns])
        return logs[np.arange(len(rows)), categories].sum()

    def check_feasible(self, fit):
        matrix = fit.latent()
        assert np.linalg.svdvals(matrix).sum() <= self.radius * (1 + 1e-12)
        assert self.box[0] <= matrix.min() and matrix.max() <= self.box[1]
        assert np.isclose(fit.certificate_.log_likelihood, self.log_likelihood(matrix), rtol=1e-10)


def clarabel(objective, shape, box, radius):
    """The matrix that maximises `objective(variable)` over the ball and the box."""
    import cvxpy as cp

    matrix = cp.Variable(shape)
    limits = [cp.normNuc(matrix) <= radius, matrix >= box[0], matrix <= box[1]]
    with warnings.catch_warnings(action="ignore"):
        return cp.Problem(cp.Maximize(objective(matrix)), limits).solve(cp.CLARABEL), matrix.value
