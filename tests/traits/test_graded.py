"""The graded response model against quadrature, and against the data that generated it."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from catmc.data.cells import Cells, Layout
from catmc.methods.traits.fit import fit_graded
from catmc.methods.traits.levels import Levels
from catmc.methods.traits.propagation import new_sites, sweep
from catmc.runtime.pool import Pool, open_pool

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(61)


def draw(rng, slopes, rows, cuts=(-1.0, 1.0)):
    traits = rng.normal(size=(rows, slopes.shape[1]))
    noisy = traits @ slopes.T + rng.logistic(size=(rows, len(slopes)))
    return np.where(rng.random(noisy.shape) < 0.3, -1, np.digitize(noisy, cuts))


def fit(codes, n, weights=None, pool=None):
    cells = Cells.from_codes(codes, Layout.uniform(codes.shape[1], codes.max() + 1))
    return cells, fit_graded(cells, weights, Levels.learn(cells), n, pool or Pool())


def log_joint(codes, slopes, cuts):
    """(rows, nodes), for one trait."""
    below = expit(cuts[:, :, None] - slopes[:, None, None] * NODES)
    logs = np.log(np.maximum(np.diff(below, axis=1, prepend=0, append=1), 1e-300))
    cells = logs[np.arange(len(slopes)), codes] * (codes >= 0)[..., None]
    return cells.sum(axis=1) + np.log(WEIGHTS / WEIGHTS.sum())


@pytest.fixture(scope="module")
def one():
    codes = draw(np.random.default_rng(0), np.array([[0.7], [1.0], [-1.5], [2.0], [1.2]]), 1000)
    return codes, *fit(codes, 1)


def test_posteriors_and_likelihood_match_quadrature(one):
    codes, cells, model = one
    joint = log_joint(codes, model.slopes[:, 0], model.cuts)
    mass = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    means, covariances = model.posteriors(cells, Pool())
    np.testing.assert_allclose(means[:, 0], mass @ NODES, atol=0.02)
    spreads = np.sqrt(mass @ NODES**2 - (mass @ NODES) ** 2)
    np.testing.assert_allclose(np.sqrt(covariances[:, 0, 0]), spreads, rtol=0.03)
    ones, sites = np.ones(1000, np.float32), new_sites(len(cells))
    found = sweep(cells.by_row, ones, model.slopes, model.cuts, sites, (0.8,) * 10, Pool())
    assert found.log_likelihood == pytest.approx(logsumexp(joint, axis=1).sum(), rel=1e-3)


def test_the_columns_maximise_the_marginal_likelihood(one):
    codes, _, model = one
    patterns, counts = np.unique(codes, axis=0, return_counts=True)

    def loss(x):
        return -counts @ logsumexp(log_joint(patterns, x[:5], x[5:].reshape(5, 2)), axis=1) / 1000

    ours = np.append(model.slopes, model.cuts)
    np.testing.assert_allclose(
        ours, minimize(loss, ours).x, rtol=0.05
    )  # the priors shrink a little


def test_weights_count_as_repeated_rows():
    rng = np.random.default_rng(1)
    codes = np.vstack([draw(rng, np.full((6, 1), slope), 1500) for slope in (0.5, 2.5)])
    repeats = np.repeat([1, 4], 1500)
    weighted, repeated = fit(codes, 1, repeats * 1.0)[1], fit(codes.repeat(repeats, 0), 1)[1]
    np.testing.assert_allclose(abs(weighted.loadings), abs(repeated.loadings), atol=0.01)
    assert abs(weighted.loadings).mean() > abs(fit(codes, 1)[1].loadings).mean() + 0.05


def test_threads_change_nothing():
    codes = draw(np.random.default_rng(2), np.eye(2).repeat(8, 0) * 1.5, 5000)
    with open_pool(3) as pool:
        np.testing.assert_array_equal(fit(codes, 2, pool=pool)[1].slopes, fit(codes, 2)[1].slopes)


def test_a_tail_of_minor_factors_is_left_out():
    slopes = np.zeros((20, 4))
    slopes[:10, 0] = slopes[10:, 1] = 1.5
    slopes[[0, 1], 2], slopes[[10, 11], 3] = 1.5, 1.1  # two pairs of like items
    assert fit(draw(np.random.default_rng(3), slopes, 8000), None)[1].size == 2


def test_a_large_matrix_is_searched_on_a_sample_and_fitted_whole(monkeypatch):
    codes = draw(np.random.default_rng(4), np.eye(2).repeat(6, 0) * 2, 3000)
    whole = fit(codes, None)[1].loadings
    monkeypatch.setattr("catmc.methods.traits.fit.SEARCH_CELLS", 5000)
    sampled = fit(codes, None)[1].loadings
    np.testing.assert_allclose(sampled @ sampled.T, whole @ whole.T, atol=0.005)
