import made
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks

from catmc import Imputer

WHOLE = made.survey(200, 8)
TABLE = made.holed(WHOLE)


@checks.parametrize_with_checks([Imputer(n_jobs=1), Imputer("convex", n_jobs=1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_dataframe_column_names_consistency,
    ],
)
def test_output_and_name_checks(check):
    check("Imputer", Imputer())


def test_in_a_pipeline():
    pipeline = make_pipeline(Imputer(), LogisticRegression()).fit(TABLE[:150], WHOLE.q0[:150] > 3)
    assert pipeline.score(TABLE[150:], WHOLE.q0[150:] > 3) > 0.85


def test_a_grid_search_prefers_the_better_model():
    grid = {"options": [{"quick": True, "max_rank": 0}, {"quick": True}]}
    search = GridSearchCV(Imputer(), grid, cv=2).fit(TABLE.to_numpy())
    assert search.best_params_ == {"options": {"quick": True}}
    assert not np.isnan(search.transform(TABLE.to_numpy())).any()


def untidy(rows=120):
    rng = np.random.default_rng(0)
    smokes = rng.choice(["Yes", "No"], rows)
    table = pd.DataFrame(
        {
            "id": np.arange(rows) + 1000.0,
            "name": [f"person {k}" for k in range(rows)],
            "seen": pd.date_range("2020-01-01", periods=rows),
            "weight": rng.lognormal(0, 0.3, rows).round(3),
            "age": rng.integers(18, 80, rows),
            "tick": np.where(rng.random(rows) < 0.3, "x", None),
        }
    )
    daily = np.where(smokes == "Yes", rng.choice(["Few", "Many"], rows), None)
    return made.holed(table, 0.1).assign(smokes=smokes, if_yes_how_many=daily, empty=np.nan)


def test_no_hole_is_left_in_a_column_that_has_a_value():
    table = untidy()
    imputer = Imputer().fit(table[:100])
    for part in (table[:100], table[100:]):
        filled = imputer.transform(part)
        assert filled.columns[filled.isna().any()].tolist() == ["empty"]
        pd.testing.assert_frame_equal(filled.where(part.notna()), part)
        assert (filled.tick == "x").equals(part.tick == "x")


def test_a_stated_wish_to_keep_holes_stands():
    table = untidy()
    filled = Imputer(schema={"age": {"fill": False}}).fit_transform(table)
    assert filled.age.equals(table.age)


def test_it_replaces_iterative_imputer_on_numbers():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, 4))
    whole[:, 3] = np.arange(300)
    table = np.where(rng.random(whole.shape) < 0.2, np.nan, whole)
    pipeline = make_pipeline(Imputer(), LogisticRegression()).fit(table[:200], whole[:200, 0] > 0)
    assert not np.isnan(pipeline[0].transform(table[200:])).any()
    assert pipeline.score(table[:200], whole[:200, 0] > 0) > 0.85
