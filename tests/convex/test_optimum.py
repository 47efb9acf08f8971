"""The solver reaches the optimum of equation 4, and its certificate never flatters it."""

import cvxpy as cp
import numpy as np
import pytest
from convex.problems import Instance, clarabel, draw, low_rank
from scipy import sparse, stats

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.links import CumulativeLogit, CumulativeProbit, CustomLink, MultinomialLogit, mood_link
from catmc.methods.convex import admm as splitting
from catmc.methods.convex import certificate, spectral
from catmc.methods.convex.fit import fit_convex
from catmc.methods.convex.settings import Settings
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool


def log_log(x):
    return np.stack([np.exp(-np.exp(x)), -np.expm1(-np.exp(x))], axis=1)


LINKS = {
    "multinomial": MultinomialLogit([0, 1, 0.5, -1], [-1.5, 0, 0.4, 2]),
    "steep": MultinomialLogit(-(np.arange(-6, 7, 3) ** 2) / 2, np.arange(-6, 7, 3)),
    "logit": CumulativeLogit([-1, 0.2, 2]),
    "one-bit logit": CumulativeLogit([0]),
    "probit": CumulativeProbit([-1, 0.2, 1]),
    "one-bit probit": CumulativeProbit([0]),
    "custom": CustomLink(log_log, log_concave=True),
}
# The box, and the radius over sqrt(rows * columns).
SETS = {
    "ball": ((-3, 3), 0.8),
    "both": ((-0.7, 0.7), 0.9),
    "box": ((-0.7, 0.7), 50),
    "non-negative": ((0, 2), 1),
    "off zero": ((0.3, 1.5), 0.9),
}


def instance(link, limits, shape=(9, 7), share=0.6):
    rng = np.random.default_rng(0)
    box, size = SETS[limits]
    table = draw(LINKS[link], low_rank(shape, rng), share, rng)
    return Instance(LINKS[link], table, box, size * np.sqrt(table.size))


@pytest.mark.parametrize("limits", SETS)
@pytest.mark.parametrize("link", LINKS)
def test_both_solvers_agree(link, limits):
    problem = instance(link, limits)
    fits = [problem.fit(tol=1e-6, solver=solver) for solver in ("splitting", "interior")]
    for fit, other in (fits, fits[::-1]):
        problem.check_feasible(fit)
        found = fit.certificate_
        assert found.status == "optimal" and 0 <= found.gap <= 1e-6
        assert other.certificate_.log_likelihood <= found.log_likelihood * (1 - found.gap)


def test_the_box_binds_on_unobserved_cells():
    problem = instance("multinomial", "off zero", (16, 14), 0.5)._replace(radius=8)
    rows, columns, categories = problem.cells
    intercepts, slopes = problem.link.intercepts, problem.link.slopes

    def likelihood(matrix):
        x = matrix[rows, columns]
        logits = cp.vstack([a + b * x for a, b in zip(intercepts, slopes, strict=True)])
        fit = intercepts[categories].sum() + slopes[categories] @ x
        return fit - cp.sum(cp.log_sum_exp(logits, axis=0))

    optimum, matrix = clarabel(likelihood, problem.table.shape, problem.box, problem.radius)
    assert (matrix[np.isnan(problem.table)] < 0.3 + 1e-6).any()
    fit = problem.fit(tol=1e-7)
    assert fit.certificate_.log_likelihood == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("limits", SETS)
@pytest.mark.parametrize("large", [False, True])
def test_an_early_stop_is_feasible_and_its_gap_is_true(limits, large, monkeypatch):
    problem = instance("logit", limits, (60, 45), 0.4)
    best = problem.fit(tol=1e-6).certificate_.log_likelihood
    if large:  # take the routes that only large matrices take
        monkeypatch.setattr(spectral, "_EXACT_SIDE", 0)
        monkeypatch.setattr(certificate, "_DENSE_WORK", 0)
    for max_iter in (1, 2, 4, 8, 16, 32):
        fit = problem.fit(tol=1e-4, max_iter=max_iter)
        problem.check_feasible(fit)
        found = fit.certificate_
        assert best <= found.log_likelihood * (1 - found.gap)
        assert found.status == ("optimal" if found.gap <= 1e-4 else "max_iter")


def test_violations_with_no_room_in_the_support_still_give_a_feasible_result(monkeypatch):
    monkeypatch.setattr(splitting, "_SUPPORT_CAPACITY", 0)
    monkeypatch.setattr(certificate, "_DENSE_WORK", 0)
    problem = instance("logit", "off zero", (60, 45), 0.02)
    problem.check_feasible(problem.fit(max_iter=30))


@pytest.mark.parametrize("seed", range(20))
def test_random_shapes_and_sets(seed):
    rng = np.random.default_rng(seed)
    link = list(LINKS.values())[seed % len(LINKS)]
    table = draw(link, low_rank(rng.integers(1, 40, 2), rng), rng.uniform(0.2, 1), rng)
    table[0, 0] = 0
    lower = rng.uniform(-2, 0.5)
    radius = (max(lower, 0) + rng.uniform(0.05, 2)) * np.sqrt(table.size)
    problem = Instance(link, table, (lower, lower + rng.uniform(0.5, 3)), radius)
    fit = problem.fit(tol=1e-4)
    problem.check_feasible(fit)
    assert fit.certificate_.status == "optimal"


def test_a_set_of_one_matrix():
    problem = instance("logit", "ball")._replace(box=(1, 2), radius=np.sqrt(63))
    fit = problem.fit()
    np.testing.assert_allclose(fit.latent(), 1)
    assert fit.certificate_.gap == 0


@pytest.mark.parametrize("spread", [0, 1e-4, 0.5])
def test_the_spectral_bound_holds_on_clustered_singular_values(spread):
    rng = np.random.default_rng(0)
    values = np.concatenate([1 + spread * rng.random(100), rng.random(3100)])
    matrix = sparse.diags_array(values).tocsr()
    for precision in (1e-1, 1e-3):
        lower, upper = spectral.spectral_norm(matrix, precision, np.inf, rng)
        assert lower - 1e-12 <= values.max() <= upper <= lower + 1.001 * precision


def test_squared_loss_on_a_full_matrix_is_thresholding():
    rng = np.random.default_rng(0)
    codes, numbers = rng.integers(3, size=(20, 12)), np.array([1.0, 2.0, 5.0])
    left, values, right = np.linalg.svd(numbers[codes], full_matrices=False)
    kept = np.maximum(values - values[4], 0)
    link = MultinomialLogit(-(numbers**2) / 2, numbers)
    settings = Settings(link, radius=kept.sum(), tol=1e-9, numbers=numbers)
    problem = Dataset(Cells.from_codes(codes, Layout.uniform(12, 3)))
    model = fit_convex(problem, None, settings, rng, Pool(), Monitor()).model
    np.testing.assert_allclose(model.matrix(np.arange(12)), left * kept @ right, atol=1e-4)


def cauchit(x):
    return np.stack([stats.cauchy.sf(x), stats.cauchy.cdf(x)], axis=1)


@pytest.mark.parametrize(
    ("link", "box"),
    [(mood_link(5), (1, 5)), (CustomLink(cauchit), (-5, 5))],
    ids=["mood", "cauchy"],
)
def test_a_link_that_is_not_log_concave_claims_no_optimum(link, box):
    rng = np.random.default_rng(0)
    truth = rng.integers(box[0], box[1] + 1, (3, 30))[rng.integers(3, size=40)].astype(float)
    problem = Instance(link, draw(link, truth, 0.7, rng), box, np.linalg.svdvals(truth).sum())
    fit = problem.fit()
    problem.check_feasible(fit)
    assert (fit.certificate_.status, fit.certificate_.gap) == ("local", np.inf)
    assert "not convex" in fit.report_.message
    assert fit.certificate_.log_likelihood > problem.log_likelihood(truth)
    assert np.std(problem.fit(radius=None).latent() - truth) < 0.85 * np.std(truth)
