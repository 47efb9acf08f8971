import made
import numpy as np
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
