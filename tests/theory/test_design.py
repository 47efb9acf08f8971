"""Remark 2: link design."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from catmc import InputError, theory
from catmc.links import MultinomialLogit


def test_two_categories_reach_the_closed_form_minimum():
    """With slope s, K L / beta is 2 (1 + exp(s alpha)) / s."""
    best = minimize_scalar(lambda s: 2 * (1 + np.exp(3 * s)) / s, bounds=(0.01, 3))
    assert theory.design_link(2, 3).difficulty == pytest.approx(best.fun, rel=1e-6)


@pytest.mark.parametrize(("levels", "share", "lead"), [(3, 0.2, 1), (5, 0.2, 1), (5, 0.1, 1.5)])
def test_every_category_keeps_its_share_and_its_lead(levels, share, lead):
    design = theory.design_link(levels, 10, share, lead=lead)
    logs = design.link.log_probabilities(np.linspace(-10, 10, 20_001))
    winners = logs.argmax(axis=1)
    shares = np.bincount(winners, minlength=levels) / len(winners)
    np.testing.assert_allclose(shares, design.shares, atol=2e-4)
    assert shares.min() >= share - 2e-4
    margins = np.diff(np.sort(logs)[:, -2:])[:, 0]
    assert min(margins[winners == k].max() for k in range(levels)) >= np.log(lead) * 0.999


def test_no_random_link_with_the_same_shares_does_better():
    rng, best = np.random.default_rng(0), theory.design_link(4, 1).difficulty
    for steps in rng.dirichlet(np.full(3, 0.5), 20) * rng.uniform(1, 3, (20, 1)):
        intercepts = np.cumsum([0, *(-steps * [-0.5, 0, 0.5])])
        link = MultinomialLogit(intercepts, np.cumsum([0, *steps]))
        assert theory.link_constants(link, 1).difficulty >= best


def test_the_minimum_grows_in_proportion_to_k():
    small, large = (theory.design_link(levels, 1).difficulty / levels for levels in (4, 12))
    assert large == pytest.approx(small, rel=0.01)


def test_shares_that_cannot_fit_are_refused():
    with pytest.raises(InputError, match=r"at most 0\.2"):
        theory.design_link(5, 10, 0.3)
