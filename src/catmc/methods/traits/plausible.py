"""Plausible values: draws of the rows' traits, under a regression on what else is known of them.

A posterior under the prior N(0, I) pulls every group towards the common mean, and so do draws from
it. Under the prior N(covariates @ B, S), differences along the covariates keep their size. B and S
are drawn by Gibbs sampling, so that the draws differ by their uncertainty too.
"""

import numpy as np

from catmc.methods.traits.propagation import Posteriors
from catmc.runtime.jit import Array

_BURN_IN, _THINNING = 30, 5
_MOST_ROWS = 20_000  # that the regression is drawn from
_PRIOR_ROWS = 5  # the weight of S = I


def plausible_values(
    posteriors: Posteriors, covariates: Array, count: int, rng: np.random.Generator
) -> Array:
    """Return (count, rows, n) draws, given (rows, any number of) standardised covariates."""
    from scipy.stats import invwishart

    (rows, n), identity = posteriors.means.shape, np.eye(posteriors.means.shape[1])
    precisions = np.linalg.inv(posteriors.covariances)
    linear = np.einsum("iab,ib->ia", precisions, posteriors.means)
    design = np.column_stack([np.ones(rows), covariates])

    def draw(chosen: Array | slice, coefficients: Array, spread: Array) -> Array:
        prior = np.linalg.inv(spread)
        precision = precisions[chosen] - identity + prior
        noise = np.linalg.cholesky(precision) @ rng.standard_normal((len(precision), n, 1))
        pull = linear[chosen] + design[chosen] @ coefficients @ prior
        return np.asarray(np.linalg.solve(precision, pull[..., None] + noise)[..., 0])

    coefficients, spread = np.zeros((design.shape[1], n)), identity
    some = rng.permutation(rows)[:_MOST_ROWS]
    known = design[some]
    inverse = np.linalg.inv(known.T @ known + np.eye(design.shape[1]))
    draws = np.empty((count, rows, n))
    for number in range(count):
        for _ in range((_THINNING if number else _BURN_IN) * bool(covariates.size)):
            traits = draw(some, coefficients, spread)
            fitted = inverse @ (known.T @ traits)
            scatter = traits.T @ (traits - known @ fitted) + _PRIOR_ROWS * identity
            spread = invwishart.rvs(len(some) + _PRIOR_ROWS + n + 1, scatter, random_state=rng)
            spread = np.reshape(spread, (n, n))
            noise = np.linalg.cholesky(inverse) @ rng.standard_normal(fitted.shape)
            coefficients = fitted + noise @ np.linalg.cholesky(spread).T
        draws[number] = draw(slice(None), coefficients, spread)
    return draws


def group_means(means: Array, groups: Array) -> Array:
    """Return for each row the mean score of its group's other rows, and 0 where it has none."""
    codes = np.unique(groups, return_inverse=True)[1]
    totals = np.column_stack([np.bincount(codes, scores) for scores in means.T])
    others = np.maximum(np.bincount(codes) - 1, 1)[codes, None]
    return np.asarray((totals[codes] - means) / others * (groups >= 0)[:, None])
