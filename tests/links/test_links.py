"""Every link against finite differences and closed forms."""

import numpy as np
import pytest
from scipy import special, stats

from catmc.errors import InputError
from catmc.links import (
    CumulativeLogit,
    CumulativeProbit,
    CustomLink,
    MultinomialLogit,
    ProbabilityTable,
    mood_link,
)


def cauchit(x):
    upper = stats.cauchy.cdf(x)
    return np.stack([1 - upper, upper], axis=1)


def cauchit_slopes(x):
    return np.outer(stats.cauchy.pdf(x), [-1, 1])


LINKS = {
    "multinomial": MultinomialLogit([0, 1, 0.5, -1], [-1.5, 0, 0.4, 2]),
    "logit": CumulativeLogit([-1, 0.2, 2]),
    "one-bit logit": CumulativeLogit([0]),
    "reversed logit": CumulativeLogit([-1, 1], slope=-2),
    "probit": CumulativeProbit([-1, 0.2, 2], slope=0.7),
    "one-bit probit": CumulativeProbit([0]),
    "table": ProbabilityTable([-2, 0, 3], [[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.1, 0.1, 0.8]]),
    "mood": mood_link(5),
    "custom": CustomLink(cauchit, cauchit_slopes),
    "custom without derivatives": CustomLink(cauchit),
}
SCORES = np.linspace(-4, 6, 41) + 0.013  # off the tables' corners
every_link = pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)


@every_link
def test_probabilities_are_distributions(link):
    probabilities = link.probabilities(SCORES)
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(np.exp(link.log_probabilities(SCORES)), probabilities)


@every_link
def test_derivatives_match_finite_differences(link):
    differences = (link.probabilities(SCORES + 1e-6) - link.probabilities(SCORES - 1e-6)) / 2e-6
    np.testing.assert_allclose(link.derivatives(SCORES), differences, atol=1e-8)
    products = link.log_derivatives(SCORES) * link.probabilities(SCORES)
    np.testing.assert_allclose(products, differences, atol=1e-8)


@every_link
@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3)])
def test_categories_are_the_last_axis(link, shape):
    x = np.arange(np.prod(shape, dtype=int)).reshape(shape) / 2
    for name in ("probabilities", "log_probabilities", "derivatives", "log_derivatives"):
        values = getattr(link, name)(x)
        assert values.shape == (*shape, link.levels)
        np.testing.assert_allclose(values.reshape(-1, link.levels), getattr(link, name)(x.ravel()))


@every_link
def test_links_that_claim_log_concavity_have_it(link):
    falling = (np.diff(link.log_derivatives(SCORES), axis=0) <= 1e-12).all()
    assert falling == link.log_concave


def test_closed_forms():
    logits = np.array([0, 1]) + np.outer(SCORES, [2, -1])
    actual = MultinomialLogit([0, 1], [2, -1]).probabilities(SCORES)
    np.testing.assert_allclose(actual, special.softmax(logits, axis=1))
    for family, cdf in ((CumulativeLogit, special.expit), (CumulativeProbit, special.ndtr)):
        below = np.cumsum(family([-1, 2]).probabilities(SCORES), axis=1)[:, :2]
        np.testing.assert_allclose(below, cdf([-1, 2] - SCORES[:, None]))


def test_mood_link_is_the_papers():
    expected = [[0.8, 0.2, 0, 0], [0.2, 0.6, 0.2, 0], [0, 0.2, 0.6, 0.2], [0, 0, 0.2, 0.8]]
    np.testing.assert_allclose(mood_link(4).probabilities([1, 2, 3, 4]), expected)


@pytest.mark.parametrize(
    "link",
    [
        MultinomialLogit(-(np.arange(-10, 11, 2) ** 2) / 2, np.arange(-10, 11, 2)),
        CumulativeLogit([-1, 0, 1], slope=10),
        CumulativeProbit([-1, 0, 1]),
    ],
)
def test_steep_links_keep_their_digits_far_out(link):
    x = np.array([-300.0, -40.0, 40.0, 300.0])
    differences = (link.log_probabilities(x + 1e-4) - link.log_probabilities(x - 1e-4)) / 2e-4
    assert np.isfinite(differences).all()
    np.testing.assert_allclose(link.log_derivatives(x), differences, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["multinomial", "logit", "reversed logit", "probit"])
def test_fit_recovers_the_link(name):
    link, rng = LINKS[name], np.random.default_rng(0)
    x = rng.normal(0.5, 1.5, 20_000)
    drawn = (link.probabilities(x).cumsum(axis=1) < rng.random((len(x), 1))).sum(axis=1)
    fitted = type(link).fit(x, drawn)
    grid = np.linspace(-2, 3, 11)
    np.testing.assert_allclose(fitted.probabilities(grid), link.probabilities(grid), atol=0.02)


@pytest.mark.parametrize("family", [MultinomialLogit, CumulativeLogit, CumulativeProbit])
def test_fit_survives_separated_and_absent_categories(family):
    fitted = family.fit([-2, -1, 1, 2], [0, 0, 2, 2], levels=4)
    assert fitted.probabilities([-2, 2]).argmax(axis=1).tolist() == [0, 2]
    assert np.isfinite(fitted.log_probabilities([-2, 2])).all()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: MultinomialLogit([0, 1], [1, 2, 3]), "2 intercepts and 3 slopes"),
        (lambda: MultinomialLogit([0], [1]), "at least two"),
        (lambda: MultinomialLogit([0, np.nan], [1, 2]), "nan"),
        (lambda: MultinomialLogit(["a", "b"], [1, 2]), "give numbers"),
        (lambda: CumulativeLogit([1, 1]), "exceed"),
        (lambda: CumulativeProbit([]), "shape"),
        (lambda: CumulativeProbit([0], slope=0), "slope is 0"),
        (lambda: ProbabilityTable([0, 1], [[0.5, 0.6], [0.5, 0.5]]), "sum to 1"),
        (lambda: ProbabilityTable([0, 1], [[1.5, -0.5], [0.5, 0.5]]), "non-negative"),
        (lambda: ProbabilityTable([0, 1, 2], [[1, 0], [0, 1]]), "one row for each"),
        (lambda: mood_link(5, 0.7, 0.7), "at most 1"),
        (lambda: CustomLink([0.5, 0.5]), "Give a function"),
        (lambda: CustomLink(special.expit), r"shape \(n, K\)"),
        (lambda: CustomLink(lambda x: np.stack([x, x], 1)).probabilities([0.2]), "sum to 1"),
        (lambda: MultinomialLogit.fit([0, 1], [1, 5], levels=5), "codes from 0 to 4"),
        (lambda: CumulativeLogit.fit([0, 1], [1]), "2 scores and 1 categories"),
    ],
)
def test_malformed_links_are_refused(make, words):
    with pytest.raises(InputError, match=words):
        make()
