"""Rubin's rules. Expected values come from R's mice 3.19.0 and mitml on the same inputs."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import catmc

ESTIMATES, VARIANCES = [1.2, 1.5, 0.9, 1.1, 1.45], [0.04, 0.05, 0.045, 0.06, 0.038]
X = np.arange(1, 13)


@pytest.mark.parametrize(
    ("df_complete", "df", "fmi"),
    [(None, 10.579980344548504, 0.671595403361911), (30, 5.357495911626867, 0.707038559014069)],
)
def test_numbers_match_mice(df_complete, df, fmi):
    found = catmc.pool(ESTIMATES, VARIANCES, df_complete=df_complete)
    values = [found.estimate, found.std_error**2, found.riv, found.df, found.fmi]
    np.testing.assert_allclose(values, [1.23, 0.121, 1.59656652360515, df, fmi], 1e-12)
    same = catmc.pool(ESTIMATES, std_errors=np.sqrt(VARIANCES), df_complete=df_complete)
    assert same.low == pytest.approx(found.low)


@pytest.mark.parametrize(
    ("df_complete", "df", "fmi"), [(None, np.inf, 0), (30, 28.181818181818, 0.0641399416909621)]
)
def test_draws_that_agree_match_mice(df_complete, df, fmi):
    found = catmc.pool([2, 2, 2], [0.1, 0.2, 0.3], df_complete=df_complete)
    np.testing.assert_allclose([found.df, found.fmi], [df, fmi], 1e-12)
    assert np.isfinite([found.low, found.high, found.p_value]).all()


def test_least_squares_results_match_mice():
    tables = [pd.DataFrame({"x": X, "y": X * X * m % 7 + X / 2}) for m in range(1, 5)]
    found = catmc.pool(smf.ols("y ~ x", table).fit() for table in tables)
    expected = {
        "estimate": [2.651515151515153, 0.508741258741259],
        "std_error": [1.448903787195498, 0.151950468425336],
        "low": [-2.163114455200609, 0.133370919304154],
        "high": [7.466144758230915, 0.884111598178364],
        "df": [2.78918717429679, 5.77372099247343],
        "p_value": [0.1715769844228783, 0.0163779495388471],
        "fmi": [0.702034552385399, 0.410038296216776],
        "riv": [1.196658582592294, 0.308638410901952],
    }
    frame = pd.DataFrame(expected, index=["Intercept", "x"])
    pd.testing.assert_frame_equal(found.to_frame(), frame, rtol=1e-9)
    assert "Intercept" in repr(found)


def test_poisson_results_match_mice():
    models = [sm.GLM(X * X * m % 7, sm.add_constant(X), sm.families.Poisson()) for m in range(1, 5)]
    found = catmc.pool([model.fit(tol=1e-14) for model in models])
    np.testing.assert_allclose(found.std_error**2, [0.289168427066268, 0.003915016810766], 1e-6)
    np.testing.assert_allclose(found.df, [3.386932690777, 5.402843002773], 1e-6)


def test_named_terms_are_matched_by_name():
    first, second = pd.Series({"a": 1.0, "b": 10.0}), pd.Series({"b": 20.0, "a": 3.0})
    found = catmc.pool([first, second], [second, first])
    assert found.terms == ("a", "b")
    np.testing.assert_allclose([found.estimate, found.within], [[2, 15], [2, 15]])
    with pytest.raises(catmc.InputError, match="same terms"):
        catmc.pool([first, pd.Series({"a": 1.0, "c": 2.0})], [first, first])


def test_a_matrix_of_coefficients():
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"one": 1.0, "x": rng.normal(size=90)})
    results = [sm.MNLogit(rng.integers(0, 3, 90), design).fit(disp=0) for _ in range(3)]
    frame = catmc.pool(results).to_frame()
    assert frame["estimate"][("x", 1)] == pytest.approx(
        np.mean([r.params[1]["x"] for r in results])
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0], [0.1]), "at least 2"),
        (([1.0, 2.0],), "variances or std_errors"),
        (([1.0, 2.0], [0.1]), "shape"),
        (([1.0, 2.0], [0.1, -0.1]), "0 or more"),
        (([1.0, np.nan], [0.1, 0.1]), "draw 2"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(catmc.InputError, match=message):
        catmc.pool(*arguments)


def regressions():
    x = np.arange(1, 41)
    return [
        pd.DataFrame({"x": x, "z": x % 3, "g": x % 8, "y": x * x * m % 7 + x / 20})
        for m in range(1, 6)
    ]


@pytest.mark.parametrize(
    ("df_complete", "df", "p_value"),
    [(None, 33.550987635803, 0.12471862125512), (np.inf, 1053.8134595327, 0.10951218350686)],
)
def test_a_joint_test_matches_mitml(df_complete, df, p_value):
    fits = [smf.ols("y ~ x + z", table).fit() for table in regressions()]
    found = catmc.pool(fits, df_complete=df_complete).test(["x", "z"])
    np.testing.assert_allclose(found, [2.2163678787153, 2, df, p_value, 0.049340766274403], 1e-10)


def test_a_joint_test_refuses_what_it_cannot_test():
    found = catmc.pool([[1, 2], [2, 3]], [[1, 1], [1, 1]])
    with pytest.raises(catmc.InputError, match="covariances"):
        found.test([0, 1])
    with pytest.raises(catmc.InputError, match="not a term"):
        found.test(["age"])


def test_cluster_robust_fits_keep_their_few_degrees_of_freedom():
    table = regressions()[0]
    fit = smf.ols("y ~ x", table).fit(cov_type="cluster", cov_kwds={"groups": table.g})
    np.testing.assert_allclose(catmc.pool([fit, fit]).df, 7 * 8 / 10)
    assert catmc.pool([smf.gee("y ~ x", "g", table).fit()] * 2).df_complete == 7


def test_cox_models_keep_their_names_and_give_ratios():
    fits = [smf.phreg("y ~ x + z", table).fit() for table in regressions()]
    ratios = catmc.pool(fits).odds_ratios()
    assert ratios.ratio["z"] == pytest.approx(np.exp(np.mean([fit.params[1] for fit in fits])))
    assert ratios.low["z"] * ratios.high["z"] == pytest.approx(ratios.ratio["z"] ** 2)


def test_the_covariance_of_a_matrix_follows_its_terms():
    fit = smf.mnlogit("z ~ y", regressions()[0]).fit(disp=0)
    found = catmc.pool([fit, fit])
    np.testing.assert_allclose(found.covariance.diagonal(), found.within.ravel())


@pytest.mark.parametrize(
    "model",
    [smf.ols, lambda f, t: smf.phreg(f, t, status=np.ones(40)), lambda f, t: smf.gee(f, "g", t)],
)
def test_fits_that_dropped_rows_are_reported(model):
    tables = [table.assign(z=table.z.mask(table.x < 4)) for table in regressions()[:2]]
    with pytest.warns(UserWarning, match="dropped up to 3 incomplete rows"):
        assert "dropped" in repr(catmc.pool(model("y ~ x + z", table).fit() for table in tables))
