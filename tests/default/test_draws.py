"""Draws keep the structure of the data, whatever the user has not declared."""

import base64
import pickle
import re
from pathlib import Path

import made
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import catmc
from catmc import Completer, InputError
from catmc.methods.chained import mixing
from catmc.methods.chained.conditional import Conditional
from catmc.methods.chained.design import Design, Problem
from catmc.methods.chained.equation import chunked, improve, predict
from catmc.methods.chained.variables import Kind, Source
from catmc.runtime.pool import Pool
from catmc.schema import read_table
from catmc.schema.panels import group_predictors, predictor_count, times_of

TABLE = made.holed(made.survey(200, 6))


def impute(table, n_draws=10, **options):
    return catmc.impute(table, n_draws, n_jobs=1, **options)


def blanked(table, columns, share=0.4):
    return table.assign(**made.holed(table[columns], share))


def mean_of(statistic, draws):
    return np.mean([statistic(table) for table in draws], axis=0)


def slopes(y, *columns):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), y)[0][1:]


def mixed(rows=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return pd.DataFrame(
        {
            "x": x.round(3),
            "visits": (rng.poisson(np.exp(3 + x / 2)) * (rng.random(rows) < 0.7)).astype(float),
            "smoke": np.where(rng.random(rows) < expit(x), "yes", "no"),
            "grade": np.digitize(x + rng.normal(size=rows), [-1, 0, 1]) + 1.0,
            "town": rng.choice(["Ash", "Elm", "Oak"], rows),
        }
    )


def panel(people=150, visits=5):
    rng = np.random.default_rng(0)
    level = rng.normal(size=(people, 1))
    walk = level + rng.normal(0, 0.5, (people, visits)).cumsum(axis=1)
    return pd.DataFrame(
        {
            "patient_id": np.arange(people).repeat(visits) + 500,
            "visit": np.tile(np.arange(visits), people),
            "arm": np.where(level + rng.normal(size=(people, 1)) > 0, "drug", "sham").repeat(
                visits
            ),
            "score": walk.ravel().round(2),
        }
    )


def test_draws_keep_answers_and_differ_in_holes():
    table = made.holed(mixed())
    draws = impute(table, 3)
    for one in draws:
        pd.testing.assert_frame_equal(one.mask(table.isna()), table)
        assert all(one[name].isin(table[name].dropna()).all() for name in table)
    assert not draws[0].equals(draws[1])
    assert catmc.impute(table, 3, n_jobs=2)[2].equals(draws[2])
    assert not impute(table, 3, random_state=1)[2].equals(draws[2])
    assert pickle.loads(pickle.dumps(draws)).describe() == draws.describe()
    assert impute(table, 1, numbers=False)[0].x.isna().equals(table.x.isna())


def test_a_fit_reaches_the_mode_that_scikit_learn_finds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500).round(3)
    y = (np.c_[x, -x, 0 * x] + rng.gumbel(size=(500, 3))).argmax(axis=1).astype(float)
    holes, weights = np.arange(500) >= 450, rng.exponential(size=500)
    sources = [
        Source(np.where(holes, np.nan, y), holes, Kind.NOMINAL),
        Source(x, holes & False, Kind.NUMERIC),
    ]
    table = Design(Problem(sources), Pool())
    features = table.features
    regression = Conditional.start(table, 0).refined(features, 0).regressions[0]
    equation = regression.equation._replace(precision=regression.equation.precision * 1e-4)
    parameters = 0 * regression.parameters
    improve(equation, parameters, features, chunked(weights), 1e-8, 40)
    assert len(parameters) == 2 + 3 * 2  # a line and a bend for each level
    design = features[:, np.unique(regression.terms.left)[1:]].swapaxes(1, 2).reshape(-1, 2)[:500]
    peer = LogisticRegression(C=1e6, tol=1e-8).fit(design[:450], y[:450], weights[:450])
    ours = predict(equation, parameters, features, np.arange(500))
    np.testing.assert_allclose(ours, peer.predict_proba(design), atol=2e-3)


@pytest.mark.parametrize(("levels", "as_text"), [(6, False), (40, True), (40, False)])
def test_unordered_codes_keep_their_association(levels, as_text):
    rng = np.random.default_rng(0)
    a, permutation = rng.integers(levels, size=1200), rng.permutation(levels)
    b = np.where(rng.random(1200) < 0.85, permutation[a], rng.integers(levels, size=1200))
    names = np.array([f"{chr(97 + k // 8)}{chr(97 + k % 8)}x" for k in range(levels)])
    names = names if as_text else np.arange(levels) + 1.0
    table = blanked(pd.DataFrame({"a": names[a], "b": names[b]}), ["b"], 0.3)
    holes = table.b.isna()
    agree = mean_of(lambda t: (t.b == names[permutation[a]])[holes].mean(), impute(table, 4))
    assert agree == pytest.approx(np.mean(b == permutation[a]), abs=0.06)


def test_interactions_and_curves_survive_holes_on_both_sides():
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(size=2000), rng.normal(size=2000), rng.integers(2, size=2000)
    table = pd.DataFrame({"x": x, "g": g, "y": x * (2 * g - 1) + rng.normal(size=2000)})
    draws = impute(blanked(table, ["x", "y"], 0.3), 5)
    assert mean_of(lambda t: slopes(t.y, t.x, t.g, t.x * t.g)[2], draws) == pytest.approx(
        2, abs=0.15
    )
    assert {"g:x", "x:g"} & set(draws.diagnostics.columns["y"].terms)
    table = pd.DataFrame({"z": z, "y": z**2 + rng.normal(size=2000)})
    draws = impute(blanked(table, ["z"], 0.3), 5)
    assert mean_of(lambda t: slopes(t.y, t.z, t.z**2)[1], draws) == pytest.approx(1, abs=0.2)


def test_a_term_enters_every_equation():
    table = made.holed(made.survey(200, 24)).rename(columns={"q0": "a:1"})
    found = impute(table, 2, terms=["a:1:q1"]).diagnostics
    assert found.forced == ("a:1:q1",)
    assert all("a:1:q1" in found.columns[f"q{k}"].terms for k in range(2, 24))
    assert sum(term.startswith("a:1:") for term in found.columns["q1"].terms) > 10


def test_a_spike_at_zero_keeps_its_share():
    whole = mixed(1500)
    zeros = mean_of(lambda t: (t.visits == 0).mean(), impute(blanked(whole, ["visits"]), 5))
    assert zeros == pytest.approx((whole.visits == 0).mean(), abs=0.025)


def test_pooled_intervals_cover_under_holes_that_depend_on_a_number():
    def population(rows, rng):
        age = rng.normal(size=rows)
        trait = age + rng.normal(size=rows)
        answer = np.digitize(trait + rng.normal(0, 0.5, rows), [-1.5, -0.5, 0.5, 1.5])
        return np.column_stack([answer, trait + rng.normal(0, 0.5, rows), age])

    def estimates(table):
        y, x, _ = (table - table.mean(axis=0)).T
        slope = x @ y / (x @ x)
        variances = (
            y.var() / len(y),
            x.var() / len(x),
            np.sum((x * (y - slope * x)) ** 2) / (x @ x) ** 2,
        )
        return [*table.mean(axis=0)[:2], slope], variances

    rng = np.random.default_rng(0)
    truth, covered = estimates(population(400_000, rng))[0], []
    for seed in range(60):
        table = population(300, rng)
        table[:, :2][rng.random((300, 2)) < expit(table[:, 2:] - 1)] = np.nan
        pooled = catmc.pool(*zip(*map(estimates, impute(table, 6, random_state=seed)), strict=True))
        covered.append((pooled.low < truth) & (truth < pooled.high))
    assert np.mean(covered) > 0.9 and np.mean(covered, axis=0).min() > 0.85


def test_an_id_that_repeats_keeps_the_likeness_within_groups():
    def likeness(table):
        return table.groupby("patient_id").score.mean().var() / table.score.var()

    whole = panel()
    table = blanked(whole, ["score"])
    draws = impute(table)
    assert "grouped by patient_id (150 groups)" in draws.describe()
    assert mean_of(likeness, draws) == pytest.approx(likeness(whole), abs=0.04)
    assert mean_of(likeness, impute(table, groups=False)) < likeness(whole) - 0.15


def test_a_few_large_groups_keep_their_effects_and_their_noise():
    rng = np.random.default_rng(0)
    site = np.arange(6).repeat(100)
    whole = pd.DataFrame({"site": site, "y": (site % 3 * 2 + rng.normal(size=600)).round(2)})
    draws = impute(blanked(whole, ["y"]), groups="site")
    within = mean_of(lambda t: t.groupby("site").y.std().mean(), draws)
    assert within == pytest.approx(1, abs=0.1)


def test_time_keeps_the_steps_between_visits_in_any_order_of_rows():
    def step(table):
        return table.sort_index().groupby("patient_id").score.diff().std()

    table = blanked(panel(), ["score"]).sample(frac=1, random_state=0)
    assert mean_of(step, impute(table, time="visit")) == pytest.approx(0.5, abs=0.05)
    assert mean_of(step, impute(table)) > 0.57


@pytest.mark.parametrize("schema", [None, {"columns": {}, "find_relations": False}])
def test_a_column_of_groups_is_drawn_once_for_each(schema):
    whole = panel()
    table = blanked(whole, ["arm"])
    table.loc[table.patient_id < 530, "arm"] = None
    draws = impute(table, schema=schema)
    known = table.groupby("patient_id").arm.transform("count") > 0
    for one in draws:
        assert (one.groupby("patient_id").arm.nunique(dropna=False) == 1).all()
        assert one.arm[known].equals(whole.arm[known])
    assert 0.55 < mean_of(lambda t: (t.arm == whole.arm)[~known].mean(), draws) < 0.95


def test_weights_inform_the_draws_and_are_never_filled():
    rng = np.random.default_rng(0)
    weights = rng.choice([1.0, 2, 8], 1000)
    y = (weights / 2 + rng.normal(size=1000)).round(2)
    table = pd.DataFrame({"w": weights, "y": np.where(rng.random(1000) < weights / 12, np.nan, y)})
    table.loc[0, "w"] = np.nan
    draws = impute(table, weights="w")
    assert draws[0].w.equals(table.w) and draws[0].y.notna().all()
    mean = mean_of(lambda t: np.average(t.y, weights=weights), draws)
    assert mean == pytest.approx(np.average(y, weights=weights), abs=0.1)


def test_a_shift_moves_only_its_columns_by_its_amount():
    table = made.holed(mixed(1500), 0.3)
    plain = impute(table, 4)
    shift = {"x": -0.75, "visits": 2.5, "smoke": 1.0, "town": {"Elm": 2.0}, "grade": 0}
    moved, holes = impute(table, 4, shift=shift), table.isna()

    def change(statistic, name, scale=lambda value: value):
        before, after = (
            mean_of(lambda t: statistic(t[name][holes[name]]), d) for d in (plain, moved)
        )
        return scale(after) - scale(before)

    assert change(np.mean, "x") == pytest.approx(-0.75)
    assert change(np.mean, "visits") == pytest.approx(2.5, abs=0.05)
    assert 0.7 < change(lambda c: (c == "yes").mean(), "smoke", logit) < 1.05  # marginal odds
    assert change(lambda c: (c == "Elm").mean(), "town", logit) == pytest.approx(2, abs=0.25)
    assert moved[0].grade.equals(plain[0].grade) and (moved[0].visits % 1 == 0).all()
    pd.testing.assert_frame_equal(moved[0].mask(holes), table)
    assert "log odds of 'yes' in smoke by +1" in moved.describe()


def test_columns_never_observed_together_are_named():
    table = made.survey(300, 5).astype(float)
    table.loc[::2, "q0"] = table.loc[1::2, "q2"] = np.nan
    draws = impute(table)
    assert draws.diagnostics.never_together == (("q0", "q2"),)
    assert "never observed together (q0 with q2)" in draws.describe()
    assert draws[0].notna().all().all()
    assert sorted(draws.diagnostics.patterns) == [(150, ("q0",)), (150, ("q2",))]


def test_split_rhat_is_gelman_and_rubins():
    traces = np.array([[9, 9, 1, 2, 3, 4], [9, 9, 2, 4, 6, 8]], float)[:, :, None]
    within, between = np.mean([0.5, 0.5, 2, 2]), np.var([1.5, 3.5, 3, 7], ddof=1)
    assert mixing.split_rhat(traces) == pytest.approx(np.sqrt((within / 2 + between) / within))


def test_near_copies_mix_as_a_pair_and_three_are_reported():
    rng = np.random.default_rng(0)
    copies = pd.DataFrame(rng.normal(size=(300, 1)) + rng.normal(0, 0.02, (300, 3))).add_prefix("c")
    copies[:100] = np.nan
    assert impute(copies[["c0", "c1"]]).diagnostics.sweeps <= 27
    with pytest.warns(UserWarning, match="had not mixed in c0"):
        assert not impute(copies).diagnostics.mixed


def test_draws_obey_relations_and_keep_a_gates_share():
    rng = np.random.default_rng(0)
    whole = made.survey(500, 4).assign(total=lambda t: t.q0 + t.q1 + t.q2)
    region = rng.integers(3, size=500)
    whole = whole.assign(**{f"region_{name}": (region == k) * 1 for k, name in enumerate("abc")})
    whole["smokes"] = np.where(whole.q3 + rng.normal(0, 2, 500) > 4, "Yes", "No")
    whole["cigarettes"] = np.where(whole.smokes == "Yes", rng.integers(1, 41, 500), np.nan)
    draws = impute(made.holed(whole, 0.15))
    assert draws.diagnostics.mixed
    for one in draws:
        assert one.total.eq(one.q0 + one.q1 + one.q2).all()
        assert one.filter(like="region").sum(axis=1).eq(1).all()
        assert one.cigarettes.notna().eq(one.smokes == "Yes").all()
    share = mean_of(lambda t: (t.smokes == "Yes").mean(), draws)
    assert share == pytest.approx((whole.smokes == "Yes").mean(), abs=0.02)


@pytest.mark.filterwarnings("ignore:The chains ran")
@pytest.mark.parametrize("seed", range(25))
def test_any_small_untidy_table_is_completed(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([3, 8, 30, 130]))
    whole = mixed(rows).assign(
        same=1.0, huge=rng.lognormal(30, 5, rows), who=rng.integers(1 + seed, size=rows)
    )
    columns = list(rng.permutation(whole.columns[:-1])[: rng.integers(1, 8)])
    table = made.holed(whole[columns], rng.choice([0.1, 0.6]), seed).fillna(
        {columns[0]: whole[columns[0]][0]}, limit=1
    )
    table = table.assign(
        who=whole.who, day=rng.permutation(rows), q=np.resize([1, 2, np.nan], rows)
    )
    draws = impute(table, 2, groups="who" if seed % 2 else False, time=None if seed % 3 else "day")
    assert draws[1].q.isin([1, 2]).all() and draws.describe()
    pd.testing.assert_frame_equal(draws[1].mask(table.isna()), table)
    assert all(draws[1][name].notna().all() for name in draws.diagnostics.columns)


def test_a_table_without_holes_comes_back_as_it_is(tmp_path):
    draws = impute(mixed(50), 2)
    assert draws[1].equals(mixed(50)) and draws.describe() == "No value was imputed."
    draws.report(tmp_path / "none.html")


def test_the_report_keeps_names_as_text_and_rare_labels_out(tmp_path):
    table = made.holed(mixed(80)[["x", "town"]]).rename(columns={"x": "<script>$a$"})
    table.loc[0, "town"] = "Secret"
    impute(table, 3).report(tmp_path / "report.html")
    page = Path(tmp_path, "report.html").read_text("utf-8")
    pictures = [base64.b64decode(one).decode() for one in re.findall('base64,([^"]+)', page)]
    assert len(pictures) == 4 and "Oak" in pictures[3] and "R-hat" in pictures[2]
    assert "&lt;script&gt;$a$" in page
    assert not re.search("<script|Secret", page + "".join(pictures))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["x:smok"]}, "Did you mean 'smoke'"),
        ({"terms": ["x:smoke:town"]}, "one or two"),
        ({"shift": {"town": 1}}, "no order"),
        ({"shift": {"town": {"Elk": 1}}}, "Elm"),
        ({"shift": {"x": np.nan}}, "Give a number"),
        ({"shift": 0.5}, "Map columns"),
        ({"weights": "x"}, "0 or more"),
        ({"weights": "visits", "shift": {"visits": 1}}, "no holes"),
        ({"time": "town"}, "no clear order"),
        ({"time": "x", "groups": "x"}, "its own column"),
        ({"n_draws": 0}, "whole number"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        impute(made.holed(mixed(100)), **options)


@pytest.mark.parametrize(
    "times",
    [
        ["wave 10", "baseline", "wave 2"],
        ["2021-01-05", "2020-11-30", "2020-12-01"],
        ["05/01/2021", "30/11/2020", "01/12/2020"],
        pd.to_datetime(["2021-01-05", "2020-11-30", "2020-12-01"]),
        [30.5, -1, 7],
    ],
)
def test_times_are_put_in_order(times):
    table = pd.DataFrame({"when": np.tile(times, 4), "q": np.resize([1, 2], 12)})
    found = times_of(read_table(table, catmc.Schema(time="when")))
    assert np.argsort(found[:3]).tolist() == [1, 2, 0]


def test_an_id_that_is_only_entered_twice_is_no_group():
    table = made.survey(100, 2).assign(respondent_id=np.minimum(np.arange(100), 97) + 1000)
    assert read_table(table).schema.groups is None


def test_group_predictors_leave_a_rows_own_value_out():
    table = pd.DataFrame({"who": list("aaabb"), "day": [3, 1, 2, 1, 2], "y": [4, 1, None, 7, None]})
    reading = read_table(table, catmc.Schema({"y": "numeric"}, groups="who", time="day"))
    nan = np.nan
    expected = [[1, 1, nan], [4, nan, 4], [2.5, 1, 4], [nan, nan, nan], [7, 7, nan]]
    np.testing.assert_array_equal(group_predictors(reading), expected)
    assert predictor_count(reading.schema) == 3


def test_a_model_draws_what_impute_draws():
    model = Completer(quick=True, n_jobs=1).fit(TABLE)
    draws = model.sample(TABLE, 3)
    assert draws[2].equals(impute(TABLE, 3)[2])
    rows, columns, codes = model.draws(TABLE, 3)
    np.testing.assert_array_equal(draws[2].to_numpy()[rows, columns], codes[2] + 1)


def test_codes_stay_aligned_where_draws_ask_different_follow_ups():
    table = made.survey(300, 3).assign(smokes=lambda t: np.where(t.q0 % 2, "Yes", "No"))
    table["brand"] = table.q1.where(table.smokes == "Yes")
    table = made.holed(table.drop(columns="q0").assign(q1=table.q1[::-1].to_numpy()))
    schema = {"brand": {"skip_when": {"smokes": ["No"]}}}
    model = Completer(quick=True, n_jobs=1).fit(table, schema=schema)
    draws, (rows, columns, codes) = model.sample(table, 3), model.draws(table, 3)
    assert not draws[0].brand.isna().equals(draws[2].brand.isna())
    names = model.observations_.columns.ids[columns]
    for row, name, code in zip(rows, names, codes[2], strict=True):
        assert draws[2][name][row] == model.categories(name)[code]


def test_a_few_new_rows_borrow_from_the_fitted_ones():
    rng = np.random.default_rng(0)
    answers = np.arange(300) % 4
    fitted = pd.DataFrame({"a": answers, "y": (10 * answers + rng.normal(0, 3, 300)).round(2)})
    model = Completer(quick=True, n_jobs=1).fit(fitted)
    draws = model.sample(pd.DataFrame({"a": [0, np.nan], "y": [np.nan, 30.0]}), 10)
    assert mean_of(lambda t: t.y[0], draws) < 4 and mean_of(lambda t: t.a[1], draws) > 2.7
    assert draws.diagnostics.fitted_rows >= 298


def test_row_features_inform_the_draws():
    rng = np.random.default_rng(0)
    feature = rng.normal(size=(300, 1))
    whole = pd.DataFrame({"a": (feature[:, 0] > 0) * 1.0, "b": rng.integers(3, size=300)})
    table = blanked(whole, ["a"])
    draws = Completer(quick=True, n_jobs=1).fit(table, row_features=feature).sample(table, 4)
    assert mean_of(lambda t: (t.a == whole.a)[table.a.isna()].mean(), draws) > 0.9


def test_a_model_without_rows_draws_from_the_table_alone(tmp_path):
    Completer(quick=True, n_jobs=1).fit(TABLE).save(tmp_path / "m.catmc", rows=False)
    model = catmc.load(tmp_path / "m.catmc")
    assert model.sample(TABLE, 2)[0].notna().all().all()
    with pytest.raises(InputError, match="more rows"):
        model.sample(TABLE[:5].assign(q0=np.nan), 2)


def test_the_convex_method_points_to_the_default_one():
    with pytest.raises(InputError, match=r"catmc\.Completer"):
        catmc.ConvexCompleter().fit(TABLE[:40]).sample(TABLE[:40])
