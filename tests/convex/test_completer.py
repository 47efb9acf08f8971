"""ConvexCompleter as a user meets it."""

import signal

import numpy as np
import pandas as pd
import pytest
from convex.problems import draw, low_rank
from scipy import stats
from scipy.sparse import coo_array

import catmc
from catmc import ConvexCompleter, InputError
from catmc.links import CumulativeLogit, CumulativeProbit, CustomLink, MultinomialLogit, mood_link
from catmc.methods.convex import admm as splitting

LINK = MultinomialLogit([0, 0.5, 0], [-1.5, 0, 1.5])
RNG = np.random.default_rng(0)
TRUTH = low_rank((60, 40), RNG)
TABLE = draw(LINK, TRUTH, 0.6, RNG) + 1
ROWS, COLUMNS = np.nonzero(np.isnan(TABLE))


def test_fills_follow_the_papers_rule():
    fit = ConvexCompleter(link=LINK, bound=4, radius=60).fit(TABLE)
    chances = LINK.probabilities(fit.latent())
    np.testing.assert_allclose(fit.predict_proba(ROWS, COLUMNS), chances[ROWS, COLUMNS])
    np.testing.assert_allclose(fit.latent(ROWS, COLUMNS), fit.latent()[ROWS, COLUMNS])
    expected = np.where(np.isnan(TABLE), chances.argmax(axis=-1) + 1, TABLE)
    np.testing.assert_array_equal(fit.transform(TABLE), expected)


def test_rank_gives_the_papers_radius():
    fit = ConvexCompleter(link=LINK, bound=1.5, rank=2).fit(TABLE)
    assert fit.certificate_.radius == pytest.approx(1.5 * np.sqrt(2 * 60 * 40))


def test_the_chosen_radius_recovers_the_matrix():
    fit = ConvexCompleter(link=LINK).fit(TABLE)
    assert np.mean((fit.latent() - TRUTH) ** 2) < 0.6 * np.mean(TRUTH**2)


def test_a_given_link_puts_every_column_on_one_scale():
    table = pd.DataFrame(TABLE).add_prefix("q")
    table["q0"] = np.nan
    table["q1"] = table["q1"].replace({2: 3})
    table["q2"] = table["q2"] * 0 + 1
    table["note"] = [f"remark number {row}" for row in range(60)]
    fit = ConvexCompleter(link=LINK, radius=60).fit(table)
    assert fit.latent().shape == (60, 40)
    assert all(fit.categories(name) == [1, 2, 3] for name in ("q0", "q1", "q2"))
    filled = fit.transform(table)
    assert not filled.isna().any(axis=None) and filled["note"].equals(table["note"])


@pytest.mark.parametrize("labels", [(1, 2, 9), (-1, 0, 1), (-9, 1, 2), (1, 2, 99), (0.5, 1, 1.5)])
def test_a_given_link_sees_every_cell_whatever_its_label(labels):
    table = np.array([np.nan, *labels])[np.nan_to_num(TABLE).astype(int)]
    options = {"link": LINK, "radius": 60}
    np.testing.assert_array_equal(
        ConvexCompleter(**options).fit(table).latent(),
        ConvexCompleter(**options).fit(TABLE).latent(),
    )


@pytest.mark.parametrize(
    "link", [None, LINK, CumulativeLogit([-1, 1], 2), CumulativeProbit([-1, 1]), mood_link(3)]
)
@pytest.mark.parametrize("rows", [True, False])
def test_a_saved_model_predicts_the_same(link, rows, tmp_path):
    fit = ConvexCompleter(link=link, bound=(-3, 3)).fit(TABLE)
    fit.save(tmp_path / "model", rows=rows)
    loaded = catmc.load(tmp_path / "model")
    assert loaded.certificate_ == fit.certificate_
    np.testing.assert_array_equal(loaded.transform(TABLE[:9]), fit.transform(TABLE[:9]))
    if rows:
        np.testing.assert_array_equal(loaded.latent(), fit.latent())


def test_a_custom_link_is_not_saved(tmp_path):
    fit = ConvexCompleter(link=CustomLink(LINK.probabilities), radius=50).fit(TABLE)
    with pytest.raises(InputError, match="built-in links"):
        fit.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", [None, LINK])
def test_threads_do_not_change_the_result(link):
    rng = np.random.default_rng(1)
    ratings = coo_array(np.nan_to_num(draw(LINK, low_rank((2500, 60), rng), 0.5, rng) + 1))
    one, two = (ConvexCompleter(link=link, n_jobs=n).fit(ratings).latent() for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("options", [{}, {"link": LINK, "radius": 70, "tol": 1e-5}])
def test_long_data_grows_and_predicts_strangers(options):
    rows, columns = np.nonzero(~np.isnan(TABLE))
    lines = pd.DataFrame({"row": rows, "column": columns, "value": TABLE[rows, columns]})
    old = (rows < 50) & (columns < 35)
    fit = ConvexCompleter(**options).fit(catmc.Observations.from_long(lines[old]))
    with pytest.warns(UserWarning, match="not seen"):
        np.testing.assert_allclose(fit.predict_proba([0, 59, 59], [39, 0, 39]).sum(axis=1), 1)
    fit.update(catmc.Observations.from_long(lines[~old]))
    whole = ConvexCompleter(**options).fit(catmc.Observations.from_long(lines))
    difference = fit.expected(ROWS, COLUMNS) - whole.expected(ROWS, COLUMNS)
    assert np.std(difference) < (0.01 if options else 0.1)
    assert fit.top(2).num_rows == 120


@pytest.mark.parametrize("link", [None, LINK])
@pytest.mark.parametrize("steps", [0, 12, 10_000])
def test_an_interrupt_leaves_a_usable_fit(link, steps, monkeypatch):
    """The last case interrupts the final solve."""
    step, calls = splitting.AdmmSolver.step, []

    sent = []

    def interrupted(solver):
        calls.append(solver)
        if not sent and (len(calls) > steps or solver is not calls[0]):
            sent.append(signal.raise_signal(signal.SIGINT))
        step(solver)

    monkeypatch.setattr(splitting.AdmmSolver, "step", interrupted)
    fit = ConvexCompleter(link=link, tol=1e-7).fit(TABLE)
    assert fit.report_.status == "interrupted" and 0 < fit.certificate_.gap <= 1
    assert np.isfinite(fit.transform(TABLE)).all()


def test_a_deadline_leaves_a_usable_fit():
    fit = ConvexCompleter(max_time=1e-9).fit(TABLE)
    assert fit.report_.status == "max_time" and "max_time" in fit.report_.message
    assert np.isfinite(fit.transform(TABLE)).all()


def heavy_tails(x):
    return np.diff(stats.cauchy.cdf(np.array([-np.inf, -1, 1, np.inf]) - x[:, None]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"link": LINK, "bound": (1, 2), "radius": 10}, "No matrix is feasible"),
        ({"bound": (1, 2), "radius": 10}, "No matrix is feasible"),
        ({"link": CumulativeLogit([0])}, "link has 2 categories, and the data has 3"),
        ({"link": "logit"}, "Give a link"),
        ({"link": CustomLink(heavy_tails, log_concave=True), "bound": 5}, "not concave near"),
        ({"bound": -1}, "no room"),
        ({"bound": (2, 1)}, "no room"),
        ({"bound": "wide"}, "no room"),
        ({"radius": np.nan}, "positive, finite"),
        ({"radius": 0}, "positive, finite"),
        ({"tol": 2}, "relative gap"),
        ({"max_iter": 0}, "whole number"),
        ({"rank": 2}, "finite bound"),
        ({"rank": 2, "radius": 3, "bound": 1}, "not both"),
        ({"solver": "simplex"}, "'splitting' or 'interior'"),
        ({"solver": "interior"}, "log-concave link"),
        ({"solver": "interior", "link": mood_link(3)}, "log-concave link"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        ConvexCompleter(**options).fit(TABLE)


def test_what_it_cannot_do_is_refused():
    with pytest.raises(InputError, match="no observed cells"):
        ConvexCompleter().fit(np.full((3, 3), np.nan))
    with pytest.raises(InputError, match="interior solver takes at most"):
        ConvexCompleter(link=LINK, solver="interior").fit(np.tile(TABLE, (3, 3)))
    with pytest.raises(InputError, match="Group rare categories"):
        towns = pd.Categorical(np.arange(60_000) % 2000)
        ConvexCompleter().fit(pd.DataFrame({"town": towns}))
    with pytest.raises(InputError, match="no features"):
        features = pd.DataFrame({"id": range(60), "age": TRUTH[:, 0]})
        ConvexCompleter().fit(TABLE, row_features=features)
    with pytest.raises(InputError, match=r"catmc\.Completer"):
        ConvexCompleter().fit(TABLE).sample(TABLE)
