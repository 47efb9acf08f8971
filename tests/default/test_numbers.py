from dataclasses import replace
from decimal import Decimal

import made
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import catmc
from catmc.data.columns import encode_objects
from catmc.data.numbers import Grid
from catmc.methods.numbers.mixture import Mixture
from catmc.methods.numbers.predictions import NumberPredictions
from catmc.methods.numbers.transform import Transform
from catmc.methods.numbers.trees import Trees
from catmc.schema.numbers import spell_numbers
from catmc.schema.spec import ColumnSchema

NUMERIC = ["age", "height", "income", "debt", "visits", "minutes", "charge"]


def people(rows, seed=0):
    """Numbers of every awkward shape, and a category that a threshold decides."""
    rng = np.random.default_rng(seed)
    trait, tall = rng.normal(size=rows), rng.random(rows) < 0.5
    minutes = rng.normal(180, 50, rows).round(1)
    return pd.DataFrame(
        {
            "age": (45 + 12 * trait + 5 * rng.normal(size=rows)).round(),
            "height": (165 + 14 * tall + rng.normal(0, 5, rows)).round(1),
            "income": (np.exp(10 + 0.6 * trait + 0.3 * rng.normal(size=rows)) / 50).round() * 50,
            "debt": (trait + 0.5 * rng.normal(size=rows) > 0.5) * rng.integers(100, 9000, rows),
            "visits": rng.poisson(np.exp(1.8 + 0.7 * trait)),
            "minutes": minutes,
            "charge": (0.17 * minutes + rng.normal(0, 0.05, rows)).round(2),
            "build": np.where(tall, "long", "short"),
            "left": np.where((minutes > 203) ^ (rng.random(rows) < 0.03), "gone", "here"),
        }
    )


WHOLE = people(1500)
TABLE = made.holed(WHOLE)


@pytest.fixture(scope="module")
def model():
    return catmc.Completer(n_jobs=1).fit(TABLE)


def holes_of(name):
    rows = np.flatnonzero(TABLE[name].isna())
    return rows, [name] * len(rows), WHOLE[name].to_numpy()[rows]


def test_fills_are_values_that_their_columns_could_hold(model):
    filled = model.transform(TABLE)
    assert not filled.isna().any().any()
    pd.testing.assert_frame_equal(filled.where(TABLE.notna()), TABLE)
    for name, step in {"age": 1, "height": 0.1, "income": 50, "visits": 1, "charge": 0.01}.items():
        assert filled[name].between(TABLE[name].min(), TABLE[name].max()).all()
        np.testing.assert_allclose(filled[name] / step, (filled[name] / step).round(), atol=1e-6)


def test_means_come_near_the_best_possible(model):
    rows, names, truth = holes_of("height")
    known = TABLE.build.notna().to_numpy()[rows]
    assert np.std((model.expected(rows, names) - truth)[known]) < 5 * 1.12
    rows, names, truth = holes_of("charge")  # far finer than a level, which is about 2 wide
    known = TABLE.minutes.notna().to_numpy()[rows]
    assert np.std((model.expected(rows, names) - truth)[known]) < 0.2


@pytest.mark.parametrize("name", ["income", "debt", "visits"])
def test_means_of_skewed_columns_are_unbiased(model, name):
    rows, names, truth = holes_of(name)
    errors = model.expected(rows, names) - truth
    assert abs(errors.mean()) < 3 * stats.sem(errors)
    assert errors.std() < 0.95 * truth.std()


def test_medians_keep_a_spike_at_zero(model):
    fills = model.transform(TABLE, rule="median").debt[TABLE.debt.isna()]
    assert (fills == 0).mean() == pytest.approx((WHOLE.debt == 0).mean(), abs=0.1)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_at_their_level(model, level):
    inside = []
    for name in ["age", "height", "income", "minutes", "charge"]:
        rows, names, truth = holes_of(name)
        low, high = model.predict_interval(rows, names, level).T
        inside.append((low <= truth) & (truth <= high))
    assert np.concatenate(inside).mean() == pytest.approx(level, abs=0.05)


def test_intervals_are_wide_just_where_the_row_says_little(model):
    rows, names, truth = holes_of("charge")
    low, high = model.predict_interval(rows, names).T
    known = TABLE.minutes.notna().to_numpy()[rows]
    assert np.median((high - low)[known]) < 1 < 10 < np.median((high - low)[~known])
    assert ((low <= truth) & (truth <= high))[~known].mean() > 0.75


def test_a_threshold_on_a_number_decides_a_category(model):
    rows, names, truth = holes_of("left")
    known = TABLE[["minutes", "charge"]].notna().any(axis=1).to_numpy()[rows]
    assert (model.predict(rows, names) == truth)[known].mean() > 0.94


def test_held_out_scores_are_true_of_the_holes(model):
    filled = model.transform(TABLE)
    for name, scores in zip(NUMERIC[:2], model.numbers_.held_out, strict=False):
        rows, _, truth = holes_of(name)
        rmse = np.sqrt(np.mean((filled[name][rows] - truth) ** 2))
        assert scores.rmse == pytest.approx(rmse, rel=0.2)


def test_saving_threads_and_new_rows_change_nothing(model, tmp_path):
    filled = model.transform(TABLE)
    model.save(tmp_path / "m.catmc", rows=False)
    again = catmc.load(tmp_path / "m.catmc").transform(TABLE[:300])
    np.testing.assert_allclose(again[NUMERIC], filled[NUMERIC][:300], rtol=0.02, atol=30)
    pd.testing.assert_frame_equal(catmc.complete(TABLE, n_jobs=2), filled)


def test_numbers_can_be_left():
    filled = catmc.complete(TABLE[:200], numbers=False)
    pd.testing.assert_frame_equal(filled[NUMERIC], TABLE[NUMERIC][:200])
    assert filled.build.notna().all()


@pytest.mark.parametrize("options", [{}, {"quick": True}, {"method": "convex"}])
def test_a_table_of_numbers_alone(options):
    table, whole = TABLE[NUMERIC][:300], WHOLE[NUMERIC][:300]
    errors = ((catmc.complete(table, **options) - whole) / whole.std())[table.isna()]
    assert np.sqrt(np.nanmean(errors**2)) < 0.8


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_units_and_an_outlier_do_not_matter(scale):
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 2))
    table = whole * scale
    table[:40, 0], table[-1] = np.nan, [1000 * scale, 0]
    assert np.abs(catmc.complete(table)[:40, 0] / scale - whole[:40, 0]).mean() < 0.25


@pytest.mark.parametrize("values", [[2.5], [2.5, 2.5], [1.5, 7.5, 3.5]])
def test_a_column_with_hardly_any_values(values):
    table = pd.DataFrame({"x": values + [None] * 3}, dtype=float)
    filled = catmc.complete(table, schema={"x": "numeric"})
    assert filled.x.between(min(values), max(values)).all()


def test_a_wide_table_reads_each_columns_nearest():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(400, 30)).round(2)
    whole = np.hstack([whole, 3 * whole + 0.1 * rng.normal(size=whole.shape)]).round(2)
    table = whole.copy()
    table[:40, 0] = np.nan
    assert np.std(catmc.complete(table, quick=True)[:40, 0] - whole[:40, 0]) < 0.15


def test_types_are_kept():
    whole = WHOLE[:200]
    table = pd.DataFrame(
        {
            "age": whole.age.astype("Int16"),
            "height": whole.height.astype("float32"),
            "charge": [Decimal(f"{one:.2f}") for one in whole.charge],
            "income": [f"${one:,.0f}" for one in whole.income],
        }
    )
    table = made.holed(table)
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    filled = catmc.complete(table, quick=True)
    assert filled.dtypes.equals(table.dtypes) and filled.notna().all().all()
    assert filled.height.equals(filled.height.astype(float).round(1).astype("float32"))
    assert {one.as_tuple().exponent for one in filled.charge} == {-2}
    assert filled.income.str.fullmatch(r"\$\d{1,3},\d[05]0").all()
    for frame in (arrow, pl.from_arrow(arrow)):
        other = catmc.complete(frame, quick=True)
        assert other.schema == frame.schema
        assert other["charge"].to_numpy().tolist() == filled.charge.tolist()


@pytest.mark.parametrize(
    ("written", "number", "spelled"),
    [
        (["1.50", "2.25", "3.00"], 2.0, "2.00"),
        (["1.5", "2.25", "3"], 2.0, "2"),
        (["1.5", "2.25", "3.0"], 2.0, "2.0"),
        (["1,5", "2,25", "3,1"], 2.5, "2,5"),
        (["1.234,50 €", "12,00 €"], 2500.5, "2.500,50 €"),
        (["$1,200", "$980"], 1100.0, "$1,100"),
        (["$12.00", "-$3.50"], -2.0, "-$2.00"),
        (["$12.00", "$3.50"], -2.0, "-$2.00"),
        (["12.5%", "7.0%"], 9.0, "9.0%"),
        (["1 200", "12 000"], 3000.0, "3 000"),
        (["1200", "12000"], 3000.0, "3000"),
        ([".5", "-.25", "1.75"], -0.75, "-.75"),
        (["007", "012", "120"], 45.0, "045"),
        (["1.50E+03", "2.25E-01"], 120.0, "1.20E+02"),
        (["0.00001", "0.00025"], 0.00002, "0.00002"),
        (["+1.5", "-2.5"], 0.5, "+0.5"),
        (["NA", "", "12", "15"], 14.0, "14"),
    ],
)
def test_spelling(written, number, spelled):
    assert spell_numbers(encode_objects(written), np.array([number])) == [spelled]


def test_a_fill_is_never_a_missing_code():
    column, spec = encode_objects([90, 97, 99, 104]), ColumnSchema("numeric", missing=(99,))
    assert spell_numbers(column, np.array([98.0, 99.0]), spec) == [98, 97]


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([3750, 3800, 4025], 25),
        ([0.5, 2, 3.5], 0.5),
        (np.float32([0.1, 0.27]), 0.01),
        ([1e-14, 2.5e-14], 5e-15),
        ([*range(200), 99.123456], 1),
        ([np.pi, np.e], 0),
    ],
)
def test_grids(values, step):
    assert Grid.of(np.array(values, float)).step == pytest.approx(step, rel=1e-9, abs=0)


def test_restricted_distributions_stay_within_their_points():
    found = NumberPredictions(np.arange(10.0)[None], np.full((1, 10), 0.1), Grid(0, 9, 1, 0.1))
    assert found.quantile(0.5) == pytest.approx(4.5)
    found = replace(found, probabilities=np.isin(found.support, [3, 4, 5]) / 3)
    assert found.interval(0.99).tolist() == [[3, 5]] and found.fill("median") == 4


def test_the_transformation_straightens_a_lognormal_and_leaves_a_normal():
    normal = np.random.default_rng(0).normal(size=2000)
    for values in (normal, np.exp(normal), 50 + normal):
        assert np.corrcoef(Transform.of(values).forward(values), normal)[0, 1] > 0.999


def test_a_mixture_conditions_as_scipy_does():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(300, 4)) @ rng.normal(size=(4, 4)) / 2).astype(np.float32)
    mixture = Mixture.seeded(values, 3, rng).improved(values, np.full(4, 0.05))
    row = np.float32([[np.nan, 0.3, np.nan, -0.8]])
    found, densities, seen = mixture.given(row, 2), [], [1, 3]
    for k in range(3):
        mean, scale = mixture.means[:, k], np.linalg.inv(mixture.precisions[:, :, k].astype(float))
        slopes = np.linalg.solve(scale[np.ix_(seen, seen)], scale[seen, 2])
        assert found.means[0, k] == pytest.approx(
            mean[2] + slopes @ (row[0] - mean)[seen], abs=1e-4
        )
        share = np.exp(mixture.logs[k]) * np.linalg.det(scale) ** 0.5
        marginal = stats.multivariate_t(mean[seen], scale[np.ix_(seen, seen)], mixture.tails)
        densities.append(share * marginal.pdf(row[0, seen]))
    np.testing.assert_allclose(found.shares[0, :3], densities / np.sum(densities), atol=1e-4)


def test_trees_find_an_interaction_and_leave_noise():
    rng = np.random.default_rng(0)
    inputs, noise = rng.normal(size=(3000, 4)).astype(np.float32), rng.normal(size=3000)
    signal, start = 2.0 * ((inputs[:, 0] > 0.3) & (inputs[:, 1] < 0)), np.zeros((3000, 1))
    trees = Trees.fit(inputs, signal + noise / 2, start, 4, rng)
    assert np.std(trees.predict(inputs)[:, 0] - signal) < 0.2
    assert Trees.fit(inputs, noise, start, 4, rng).predict(inputs).std() < 0.12


def test_a_heaped_value_decides_a_category():
    rng = np.random.default_rng(0)
    owner = rng.random(800) < 0.5
    spent = np.where(owner, rng.choice([35, 45, 60, 75], 800), rng.integers(30, 110, 800))
    table = pd.DataFrame({"spent": spent, "home": np.where(owner, "own", "rent")})
    table.loc[:199, "home"] = None
    assert ((catmc.complete(table).home == "own") == owner)[:200].mean() > 0.93


def test_a_group_informs_its_rows():
    rng = np.random.default_rng(0)
    person = np.arange(300) // 6
    truth = (rng.normal(size=50)[person] + 0.3 * rng.normal(size=300)).round(2)
    table = pd.DataFrame({"person": person, "y": np.where(rng.random(300) < 0.2, np.nan, truth)})
    filled = catmc.complete(table, groups="person")
    assert (filled.y - truth)[table.y.isna()].std() < 0.45


@pytest.mark.parametrize("names", [["minutes", "charge"], ["minutes", "charge", "left"]])
def test_evaluate_scores_the_numbers_that_a_test_table_knows(names, tmp_path):
    table, whole = TABLE[names][:300], WHOLE[names][:300]
    result = catmc.evaluate(table, whole, method=catmc.Completer(quick=True))
    holes, scores = table.charge.isna(), result.numbers[1].scores
    errors = (catmc.complete(table, quick=True).charge - whole.charge)[holes]
    assert scores.cells == holes.sum()
    assert scores.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert scores.baseline_mae == pytest.approx(
        (whole.charge[holes] - table.charge.median()).abs().mean()
    )
    assert result.to_dict()["numbers"][1]["column"] == "charge" and "charge" in str(result)
    if len(names) == 2:
        result.report(tmp_path / "r.html")
        assert f"{scores.rmse:#.4g}" in (tmp_path / "r.html").read_text()


def test_surprises_find_a_number_that_its_row_contradicts():
    table = WHOLE[["age", "visits", "height", "build"]][:300].copy()
    row = int(table.age.idxmin())
    table.loc[row, "visits"] = table.visits.max() + 1
    found = catmc.Completer(quick=True).fit(table).surprises(2, folds=3).to_pandas()
    assert (row, "visits") in zip(found.row, found.column, strict=True)
