"""Theorems 1 and 2, and Remarks 3 and 4."""

import numpy as np
import pytest

from catmc import InputError, theory
from catmc.links import CumulativeLogit, MultinomialLogit, mood_link
from catmc.theory.bounds import THEOREM_2_C2

# At alpha = log 3: L = 3/4, beta_min = 1/8, beta_max = 4/27 and the corrected beta is 3/16.
LOGIT, ALPHA = CumulativeLogit([0]), np.log(3)


def test_theorem_1_by_hand():
    problem = LOGIT, ALPHA, (200, 300), 2, 25_000
    factor = 64 * (1 + np.sqrt(6)) * np.e * ALPHA * 2 * 0.75 / (3 / 16) * np.sqrt(1000 / 25_000)
    full = theory.upper_bound(*problem)
    assert full.value == pytest.approx(factor * np.sqrt(1 + 500 * np.log(60_000) / 25_000))
    assert theory.upper_bound(*problem, simplified=True).value == pytest.approx(factor * 2**0.5)
    assert theory.upper_bound(*problem, corrected=False).value == pytest.approx(1.5 * full.value)
    assert full.vacuous and "vacuous" in str(full)
    assert not theory.upper_bound(*problem, constant=0.01).vacuous


def test_equation_11_needs_enough_cells():
    found = theory.upper_bound(LOGIT, ALPHA, (200, 300), 2, 5000, simplified=True)
    assert found.value is None and "log(d1 d2)" in found.reason


def test_theorem_2_by_hand():
    found = theory.lower_bound(LOGIT, ALPHA, (10**6, 10**7), 4, 10**9)
    expected = ALPHA / (1024 * np.sqrt(2)) / np.sqrt(2 * 4 / 27) * np.sqrt(4e7 / 1e9)
    assert found.value == pytest.approx(expected)
    assert not found.vacuous
    assert theory.lower_bound(LOGIT, ALPHA, (10**6, 10**7), 4, 10**3).value == 1 / 1024


@pytest.mark.parametrize(
    ("link", "alpha", "shape", "rank", "reason", "has_formula"),
    [
        (LOGIT, 1, (4000, 4000), 4, "exceeds", True),
        (LOGIT, 1, (10**6, 10**6), 3, "r >= 4", True),
        (CumulativeLogit([0], -1), 1, (10**6, 10**6), 4, "category 1", False),
        (CumulativeLogit([-1, 1.5]), 1, (10**6, 10**6), 4, "1/2", False),
        (LOGIT, (0, 2), (10**6, 10**6), 4, "interval", False),
    ],
)
def test_theorem_2_names_the_assumption_that_fails(link, alpha, shape, rank, reason, has_formula):
    found = theory.lower_bound(link, alpha, shape, rank, 10**6)
    assert found.value is None and found.vacuous and reason in found.reason
    assert (found.formula is not None) == has_formula


def test_the_last_step_of_theorem_2_does_not_follow():
    """The proof replaces its floor under epsilon^2 by a larger number, unless z >= 2 sqrt 2."""
    alpha, rank, columns, cells, information = 1.0, 4, 10**6, 10**9, 2 * 4 / 27
    z = np.sqrt(alpha**2 * rank * columns * information / (4 * cells))
    proved = (np.sqrt(1 + z**2) - 1) / (512 * information)
    claimed = THEOREM_2_C2 * alpha * np.sqrt(rank * columns / cells / information)
    found = theory.lower_bound(LOGIT, alpha, (columns, columns), rank, cells)
    assert found.value == pytest.approx(claimed)
    assert claimed > 80 * proved


@pytest.mark.parametrize(
    "statement",
    [theory.deviation_bound, theory.upper_bound, theory.lower_bound, theory.bound_ratio],
)
def test_the_mood_link_gets_a_reason_and_no_number(statement):
    found = statement(mood_link(5), (1, 5), (100, 100), 4, 5000)
    assert found.value is None and found.formula is None
    assert "probability 0" in found.reason and "does not apply" in str(found)


def test_remark_3_the_bound_vanishes_as_the_matrix_grows():
    sizes = [10**3, 10**12]
    bounds = [theory.upper_bound(LOGIT, 1, (d, d), 2, 4 * d * np.log(d)).value for d in sizes]
    assert bounds[1] == pytest.approx(bounds[0] / 2)


def test_remark_4_the_ratio_is_proportional_to_the_gap_factor():
    for link in (LOGIT, CumulativeLogit([-1, 0, 0.5])):
        ratio = theory.bound_ratio(link, 2, (10**7, 10**7), 4, 10**10).value
        constant = 64 * (1 + np.sqrt(6)) * np.e * 2 / THEOREM_2_C2
        assert ratio == pytest.approx(constant * theory.gap_factor(link, 2).value)


@pytest.mark.parametrize("levels", [2, 5, 12])
def test_remarks_2_and_4_promise_what_no_link_can_give(levels):
    """beta <= L^2 and beta <= 2 / alpha^2, so no factor is constant in K, and no gap is sqrt K."""
    rng, alpha = np.random.default_rng(levels), 3
    cuts = np.linspace(-alpha, alpha, levels + 1)[1:-1]
    for link in (
        theory.design_link(levels, alpha).link,
        CumulativeLogit(cuts * levels / alpha, levels / alpha),
        MultinomialLogit(*rng.normal(size=(2, levels))),
    ):
        assert theory.link_constants(link, alpha).difficulty >= levels * alpha / np.sqrt(2)
        assert theory.gap_factor(link, alpha).value >= levels
        assert theory.gap_factor(link, alpha, corrected=False).formula >= levels**1.5


@pytest.mark.parametrize(
    ("shape", "rank", "cells"), [((0, 5), 1, 1), ((5, 5), 6, 1), ((5, 5), 1, 26), ((5, 5), 1, 0)]
)
def test_impossible_sizes_are_refused(shape, rank, cells):
    with pytest.raises(InputError):
        theory.upper_bound(LOGIT, 1, shape, rank, cells)
