"""Equations 5 and 6, and the corrected constant, against closed forms and brute force."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from catmc import InputError, theory
from catmc.links import (
    CumulativeLogit,
    CumulativeProbit,
    CustomLink,
    MultinomialLogit,
    ProbabilityTable,
    mood_link,
)


def close(value, rel=1e-6):
    return pytest.approx(value, rel=rel, abs=0)


@pytest.mark.parametrize(("slope", "alpha"), [(1, 0.1), (1, 1), (1, 3), (1, 30), (60, 10)])
@pytest.mark.parametrize("family", ["cumulative", "multinomial"])
def test_binary_logit_closed_form(family, slope, alpha):
    cumulative = family == "cumulative"
    link = CumulativeLogit([0], slope) if cumulative else MultinomialLogit([0, 0], [0, slope])
    found = theory.link_constants(link, alpha)
    p, q = expit(slope * alpha), expit(-slope * alpha)
    # beta(x) = slope^2 p^2 q for x > 0, which rises from 1/8 to 4/27 at p = 2/3 and then falls.
    assert found.lipschitz == close(slope * p)
    assert found.beta_min == close(slope**2 * min(1 / 8, p * p * q))
    assert found.beta_max == close(slope**2 * (4 / 27 if p > 2 / 3 else p * p * q))
    if slope * alpha >= 1:
        assert found.beta_corrected == close(slope**2 * p * q)


@pytest.mark.parametrize("alpha", [1.0, 2.5, 8.0, 30.0])
def test_binary_probit_closed_form(alpha):
    found = theory.link_constants(CumulativeProbit([0]), alpha)
    log_density, log_tail = norm.logpdf(alpha), norm.logsf(alpha)
    assert found.lipschitz == close(np.exp(log_density - log_tail))
    assert found.beta_min == close(min(1 / np.pi, np.exp(2 * log_density - log_tail)))
    # phi(x)^2 / Phi(-x) peaks where the hazard phi(x) / Phi(-x) equals 2x.
    peak = 0.6120031809624807
    assert norm.pdf(peak) / norm.sf(peak) == close(2 * peak, 1e-12)
    assert found.beta_max == close(2 * peak * norm.pdf(peak))
    assert found.beta_corrected == close(np.exp(2 * log_density - log_tail - norm.logcdf(alpha)))


def test_a_peak_far_narrower_than_the_grid_is_found():
    found = theory.link_constants(MultinomialLogit([0, -12345.6], [0, 1e5]), 10)
    assert found.lipschitz == close(1e5)
    assert found.beta_max == close(1e10 * 4 / 27)
    assert found.beta_min == 0
    assert all(assumption.holds for assumption in found.assumptions)


@pytest.mark.parametrize("seed", range(6))
def test_brute_force_agrees_and_never_does_better(seed):
    rng = np.random.default_rng(seed)
    levels = 3 + seed
    if seed % 2:
        link = MultinomialLogit(rng.normal(size=levels), 2 * rng.normal(size=levels))
    else:
        link = CumulativeProbit(np.sort(rng.uniform(-2, 3, levels - 1)), 1.5)
    found = theory.link_constants(link, (-1.5, 2.5))
    x = np.linspace(-1.5, 2.5, 200_001)
    p, slopes = link.probabilities(x), link.derivatives(x)
    beta = (slopes**2 / p).max(axis=1)
    assert found.lipschitz == close(np.abs(slopes / p).max())
    assert found.beta_max == close(beta.max())
    assert beta.min() * (1 - 1e-4) <= found.beta_min <= beta.min() * (1 + 1e-9)
    first, second = np.triu_indices(801, 1)
    chords = 4 * theory.squared_hellinger(p[::250][first], p[::250][second])
    brute = min(
        (chords / (x[::250][first] - x[::250][second]) ** 2).min(), (slopes**2 / p).sum(1).min()
    )
    assert brute * (1 - 1e-4) <= found.beta_corrected <= brute * (1 + 1e-9)


def test_a_custom_link_without_derivatives():
    link = CustomLink(lambda x: np.column_stack([expit(-x), expit(x)]))
    found, exact = (theory.link_constants(one, 3) for one in (link, CumulativeLogit([0])))
    for name in ("lipschitz", "beta_min", "beta_max", "beta_corrected"):
        assert getattr(found, name) == close(getattr(exact, name))


@pytest.mark.parametrize(
    "link", [mood_link(5), ProbabilityTable([1, 2.1234, 5], [[0.5, 0.5], [0, 1], [0.3, 0.7]])]
)
def test_a_link_with_zeros_has_no_lipschitz_constant(link):
    found = theory.link_constants(link, (1, 5))
    assert found.lipschitz == found.beta_max == np.inf
    assert not found.assumptions[0].holds
    assert "probability 0" in found.assumptions[0].found


def test_a_link_that_turns_back_cannot_tell_scores_apart():
    def circle(x):
        return (1 + 0.5 * np.cos(x[:, None] + 2 * np.pi * np.arange(3) / 3)) / 3

    found = theory.link_constants(CustomLink(circle), 4)
    assert found.beta_min > 0.01
    assert found.beta_corrected == 0
    assert not found.assumptions[1].holds


@pytest.mark.parametrize("bound", [0, -1, np.inf, np.nan, (2, 1), (1, 2, 3)])
def test_bad_intervals_are_refused(bound):
    with pytest.raises(InputError, match="bound is"):
        theory.link_constants(CumulativeLogit([0]), bound)
