"""Scores, standard errors and calibration, against hand sums and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

from catmc.data.scale import Scale
from catmc.evaluation import scoring


def test_measures_by_hand():
    worth = scoring.ordered_values(
        [Scale((1, 2, 10), True), Scale(("a", "b"), True), Scale((1, 2), False)]
    )
    chances = np.array([[0.4, 0.3, 0.3], [0.25, 0.75, 0], [0.9, 0.1, 0]])
    measures = scoring.measure(chances, np.array([2, 0, 0]), worth)
    (found,) = scoring.summarise(measures, np.zeros(3, int), 1, np.arange(3))
    assert found.log_loss == pytest.approx(-np.log([0.3, 0.25, 0.9]).mean())
    assert found.accuracy == pytest.approx(1 / 3)
    assert found.mae == (9 + 1) / 2
    assert found.mae_median == (8 + 1) / 2
    assert found.rmse == pytest.approx(np.sqrt((6**2 + 0.75**2) / 2))


def test_standard_errors_treat_rows_as_clusters():
    rng = np.random.default_rng(0)
    rows, groups = rng.integers(-5, 40, 900), rng.integers(0, 2, 900)
    values = rng.normal(size=45)[rows] + rng.normal(size=900)
    *found, empty = scoring.summarise({"log_loss": values}, groups, 3, rows)
    for group, scores in enumerate(found):
        inside = groups == group
        fit = sm.OLS(values[inside], np.ones(inside.sum()))
        clustered = fit.fit(cov_type="cluster", cov_kwds={"groups": rows[inside] + 5})
        assert scores.std_errors["log_loss"] == pytest.approx(clustered.bse[0])
        plain = scoring.summarise({"log_loss": values}, groups, 3, None)[group]
        assert plain.std_errors["log_loss"] == pytest.approx(fit.fit().bse[0])
    assert empty.cells == 0 and empty.log_loss is None and empty.std_errors["log_loss"] is None


def test_calibration_uses_fifteen_bins_of_equal_count():
    confidence = np.repeat(np.linspace(0.3, 1, 15), 10)[::-1]
    found = scoring.Calibration.measure(confidence, np.arange(150) % 2 == 0)
    assert found.cells.tolist() == [10] * 15
    assert found.error == pytest.approx(np.abs(np.linspace(0.3, 1, 15) - 0.5).mean())


def test_exact_probabilities_show_the_error_of_chance_alone():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.3, 1, 3000)
    runs = [
        scoring.Calibration.measure(confidence, rng.random(3000) < confidence) for _ in range(99)
    ]
    assert np.mean([run.error for run in runs]) == pytest.approx(runs[0].noise, rel=0.05)
