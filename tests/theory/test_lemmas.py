"""Equation 7 and Lemmas 1 to 4."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import entropy

from catmc import InputError, theory
from catmc.links import CumulativeLogit, CumulativeProbit, MultinomialLogit, mood_link

seeds = st.integers(0, 2**32 - 1)
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def distribution_pairs(seed):
    rng = np.random.default_rng(seed)
    weights = np.full(rng.integers(2, 9), rng.choice([0.3, 1, 10]))
    return rng.dirichlet(weights, 200), rng.dirichlet(weights, 200)


@quick
@given(seeds)
def test_hellinger_is_at_most_kl(seed):
    p, q = distribution_pairs(seed)
    np.testing.assert_allclose(theory.kl_divergence(p, q), entropy(p, q, axis=1), atol=1e-12)
    assert (theory.squared_hellinger(p, q) <= theory.kl_divergence(p, q)).all()


@quick
@given(seeds)
def test_lemma_4_as_printed_is_chi_square_and_bounds_kl(seed):
    p, q = distribution_pairs(seed)
    x, y, x_last, y_last = p[:, :-1], q[:, :-1], p[:, -1:], q[:, -1:]
    top = (x - y) ** 2 + (x * y - x**2) * (1 - y_last) + (x * y - y**2) * (1 - x_last)
    printed, stable = (top / (y * y_last)).sum(axis=1), q.min(axis=1) > 1e-4
    np.testing.assert_allclose(theory.kl_upper_bound(p, q)[stable], printed[stable], 1e-7, 1e-9)
    assert (theory.kl_divergence(p, q) <= theory.kl_upper_bound(p, q)).all()


def test_divergences_with_zeros():
    assert theory.squared_hellinger([1, 0], [0, 1]) == 2
    assert theory.kl_upper_bound([0.5, 0.5, 0], [0.5, 0.5, 0]) == 0
    assert theory.kl_upper_bound([0.5, 0.5], [1, 0]) == np.inf
    assert theory.average_kl(mood_link(5), [1], [5]) == np.inf
    assert theory.average_kl(mood_link(5), [2], [2]) == 0
    with pytest.raises(InputError, match="add up to 1"):
        theory.kl_divergence([0.5, 0.6], [0.5, 0.5])


def test_equation_7_averages_over_cells():
    link = CumulativeLogit([0])
    first, second = [[np.log(3), 0]], [[-np.log(3), 0]]  # (1/4, 3/4) against (3/4, 1/4), and equals
    assert theory.average_kl(link, first, second) == pytest.approx(np.log(3) / 4)
    assert theory.average_hellinger(link, first, second) == pytest.approx(1 - np.sqrt(3) / 2)
    assert theory.average_kl(link, [1000], [-1000]) == pytest.approx(1000)


@quick
@given(seeds, st.integers(2, 8), st.floats(0.2, 8))
def test_lemma_2_corrected(seed, levels, alpha):
    rng = np.random.default_rng(seed)
    cuts = np.sort(rng.uniform(-alpha, alpha, levels - 1))
    slopes = 2 * rng.normal(size=levels)
    link = [
        MultinomialLogit(-(slopes**2) / 2, slopes),
        CumulativeLogit(cuts),
        CumulativeProbit(cuts),
    ][seed % 3]
    x, y = rng.uniform(-alpha, alpha, (2, 500))
    y[:100] = np.clip(x[:100] + rng.normal(0, 0.01, 100), -alpha, alpha)
    x[-1], y[-1] = -alpha, alpha
    floor = theory.hellinger_lower_bound(link, alpha, x, y).value
    assert 0 < floor <= theory.average_hellinger(link, x, y)
    each = theory.squared_hellinger(link.probabilities(x), link.probabilities(y))
    assert (each >= floor / np.mean((x - y) ** 2) * (x - y) ** 2 * (1 - 1e-6)).all()


def test_lemma_2_as_printed_is_false():
    slopes = np.arange(-10, 11, 2)
    link = MultinomialLogit(-(slopes**2) / 2, slopes)
    printed = theory.hellinger_lower_bound(link, 10, [-10], [10], corrected=False)
    assert printed.formula == pytest.approx(36.9, abs=0.05)
    assert theory.average_hellinger(link, [-10], [10]) == pytest.approx(2)
    assert printed.value is None and "Lemma 2" in printed.reason
    assert theory.hellinger_lower_bound(link, 10, [-10], [10]).value == pytest.approx(2)


def test_lemma_2_needs_scores_inside_the_interval():
    assert theory.hellinger_lower_bound(CumulativeLogit([0]), 1, [0], [3]).value is None


@quick
@given(seeds, st.integers(1, 2), st.integers(0, 3), st.integers(0, 5), st.integers(2, 14))
def test_lemma_3(seed, rank, more, extra_rows, columns):
    height, alpha = rank + more, 2.5
    shape, gamma = (height + extra_rows, columns), np.sqrt(rank / height)
    matrices = theory.packing_set(shape, rank, alpha, gamma, random_state=seed).matrices
    size = shape[0] * shape[1]
    assert len(matrices) >= np.exp(rank * columns / (16 * gamma**2))
    np.testing.assert_allclose(np.abs(matrices), alpha * gamma)
    assert np.linalg.norm(matrices, "nuc", axis=(1, 2)).max() <= alpha * np.sqrt(rank * size) + 1e-9
    distances = pdist(matrices.reshape(len(matrices), -1), "sqeuclidean")
    assert distances.min() > (alpha * gamma) ** 2 * size / 2


def test_lemma_3_needs_negative_entries():
    """Equation 3 writes non-negative matrices, of which only one has every |entry| equal."""
    matrices = theory.packing_set((4, 8), 1, 1.0, 0.5).matrices
    assert len(matrices) == 8
    assert (matrices >= 0).all(axis=(1, 2)).sum() <= 1


def test_a_vast_packing_set_needs_a_count():
    with pytest.raises(InputError, match="count"):
        theory.packing_set((100, 100), 4, 1.0, 0.5)
    assert theory.packing_set((100, 100), 4, 1.0, 0.5, count=3).log_size == 100
    with pytest.raises(InputError, match="whole number"):
        theory.packing_set((100, 100), 4, 1.0, 0.3, count=3)


def test_lemma_1_by_hand():
    found = theory.deviation_bound(CumulativeLogit([0]), np.log(3), (20, 30), 4, 100, constant=1)
    assert found.value == pytest.approx(
        2 * 0.75 * np.log(3) * 2 * np.sqrt(5000 + 600 * np.log(600))
    )
    assert found.vacuous
    usual = theory.deviation_bound(CumulativeLogit([0]), np.log(3), (20, 30), 4, 100)
    assert usual.value / found.value == pytest.approx(75.0135, rel=1e-5)
