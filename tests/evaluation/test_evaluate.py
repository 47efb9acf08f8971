"""Protocols and results of `catmc.evaluate`."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import catmc
from catmc.estimators.base import BaseCompleter
from catmc.methods.base import Model
from catmc.methods.frequencies import FrequencyModel
from catmc.methods.solution import FitReport, Solution


@dataclass(frozen=True, eq=False)
class ColumnShares(Model):
    shares: FrequencyModel

    def probabilities(self, rows, columns, pool):
        return self.shares.probabilities(columns)

    def fold_in(self, data, pool):
        return self

    row_arrays = with_rows = record = from_record = None


class Frequencies(BaseCompleter):
    """A method whose answers can be worked out by hand."""

    METHOD = "frequencies"

    def _solve(self, data, start, pool, monitor):
        return Solution(
            ColumnShares(data.cells.layout, FrequencyModel.fit(data.cells)),
            FitReport("converged", "", (), "", 0),
        )


def long(*lines):
    return catmc.Observations.from_long(pd.DataFrame(lines, columns=["row", "column", "value"]))


@pytest.fixture(scope="module")
def whole():
    """Six columns that share a trait, one of noise and one constant."""
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(600, 1)) + 0.5 * rng.normal(size=(600, 6))
    table = pd.DataFrame(np.digitize(trait, [-1, 0, 1]) + 1.0, columns=list("abcdef"))
    return table.assign(noise=rng.choice(["x", "y", "z"], 600), same="k")


@pytest.fixture(scope="module")
def holed(whole):
    return whole.mask(np.random.default_rng(1).random(whole.shape) < 0.2)


@pytest.fixture(scope="module")
def result(holed):
    return catmc.evaluate(holed, split="random", n_jobs=1)


def test_a_small_table_has_every_cell_scored_once(result, holed):
    assert "5 folds" in result.protocol
    assert {c.column: c.model.cells for c in result.columns} == holed.count().to_dict()
    assert sum(c.model.cells for c in result.categories) == result.overall.cells


def test_the_default_split_scores_cells_like_the_holes(whole):
    truth = whole.assign(copy=(5 - whole.a).where(whole.index % 6 > 0, whole.b))
    table = truth.copy()
    table.loc[np.random.default_rng(2).random(600) < 0.3, ["a", "copy"]] = np.nan
    shaped, random, real = (
        catmc.evaluate(table, method=catmc.Completer(quick=True, n_jobs=1), **options)
        for options in ({}, {"split": "random", "holdout": 0.2}, {"test": truth})
    )
    assert {c.column for c in shaped.columns if c.model.cells} == {"a", "copy"}
    assert "own holes" in shaped.protocol
    assert "not scored (7 of 9)" in shaped.notes[0]
    assert shaped.overall.accuracy == pytest.approx(real.overall.accuracy, abs=0.08)
    assert random.columns[0].model.log_loss < 0.92 * real.overall.log_loss


def test_a_table_without_holes_is_split_at_random(whole):
    assert "at random" in catmc.evaluate(whole, holdout=0.1, method=Frequencies()).protocol


def test_verdicts(result):
    assert result.columns_judged("predictable") == list("abcdef")
    assert result.columns_judged("unpredictable") == ["noise"]
    assert result.columns[6].model.mae is None


def test_held_out_cells_do_not_leak(result):
    noise = result.columns[6].model
    assert noise.log_loss > np.log(3) - 0.01
    assert noise.accuracy < 1 / 3 + 3 * noise.std_errors["accuracy"]


def test_sets_and_probabilities_are_honest(result):
    assert result.overall.coverage > 0.87
    assert 1 < result.overall.set_size < 3
    assert result.calibration.error < 2.5 * result.calibration.noise


def test_json_and_text(result):
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert plain["overall"]["log_loss"] == result.overall.log_loss < plain["baseline"]["log_loss"]
    assert plain["columns"][6]["verdict"] == "unpredictable"
    assert f"{result.overall.accuracy:.4f}" in str(result)


def test_a_table_that_knows_the_holes_scores_the_fills(whole, holed):
    found = catmc.evaluate(holed, whole, n_jobs=1)
    holes, filled = holed.isna().to_numpy(), catmc.complete(holed, n_jobs=1)
    assert found.overall.cells == holes.sum()
    assert found.overall.accuracy == pytest.approx((filled == whole).to_numpy()[holes].mean())


def test_listed_cells_of_a_table_score_the_same(whole, holed):
    lines = whole.where(holed.isna()).stack().dropna().astype(str)
    listed = long(*((row, column, value) for (row, column), value in lines.items()))
    first, second = (catmc.evaluate(holed, test, method=Frequencies()) for test in (listed, whole))
    assert first.overall.log_loss == pytest.approx(second.overall.log_loss)
    assert first.overall.cells == second.overall.cells


def test_rows_numbered_from_one_are_noticed(whole, holed):
    lines = whole[["a", "b"]][:-1].where(holed.isna()).stack().dropna()
    with pytest.raises(catmc.InputError, match="how rows are numbered"):
        catmc.evaluate(holed, long(*((row + 1, col, v) for (row, col), v in lines.items())))


def test_a_table_of_other_rows_is_folded_in(holed):
    found = catmc.evaluate(holed[:300], holed[300:], n_jobs=1)
    assert found.overall.cells == round(0.2 * holed[300:].count().sum())
    assert found.overall.gain > 0.2


def test_long_test_cells_by_hand():
    train = long(("u", "p", 1), ("v", "p", 1), ("w", "p", 3), ("u", "q", 3))
    test = long(("x", "p", 1), ("v", "q", 1), ("u", "p", 1), ("w", "q", 7))
    found = catmc.evaluate(train, test, method=Frequencies())
    assert found.overall.cells == 2
    assert found.overall.log_loss == pytest.approx(-np.log([2.5 / 4, 0.5 / 2]).mean())
    assert (found.overall.accuracy, found.overall.mae) == (0.5, 1)
    assert found.overall.rmse == pytest.approx(np.sqrt((0.75**2 + 1.5**2) / 2))
    assert found.baseline.log_loss == found.overall.log_loss
    assert [note[:20] for note in found.notes] == [
        "1 test cells are als",
        "1 test cells hold a ",
        "1 test cells have a ",
    ]


def test_features_reach_test_rows_that_the_data_lacks():
    rng = np.random.default_rng(0)
    trait = rng.normal(size=400)
    values = np.digitize(trait[:, None] + 0.4 * rng.normal(size=(400, 10)), [-0.5, 0.5])
    cells = [(row, column, value) for (row, column), value in np.ndenumerate(values)]
    train, test = long(*cells[:3000]), long(*cells[3000:])
    features = pd.DataFrame({"row": range(400), "trait": trait})
    assert catmc.evaluate(train, test, n_jobs=1).overall.gain < 0.05
    assert catmc.evaluate(train, test, row_features=features, n_jobs=1).overall.gain > 0.3


def test_the_seed_picks_the_cells_and_the_method_is_left_unfitted(holed):
    method = Frequencies()
    options = {"holdout": 0.1, "method": method, "split": "random"}
    runs = [catmc.evaluate(holed, random_state=seed, **options) for seed in (0, 0, 1)]
    assert runs[0].overall == runs[1].overall != runs[2].overall
    assert runs[0].overall.cells == round(0.1 * holed.count().sum())
    assert not hasattr(method, "model_")
    assert len(runs[0].completer.observations_) == holed.count().sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": 20}, "holdout is 20"),
        ({"folds": 1}, "folds is 1"),
        ({"folds": 3, "holdout": 0.1}, "only one"),
        ({"level": 90}, "level is 90"),
        ({"method": "best"}, "not known"),
    ],
)
def test_bad_options_are_refused(holed, options, message):
    with pytest.raises(catmc.InputError, match=message):
        catmc.evaluate(holed, **options)


def test_the_data_cannot_be_its_own_test(holed):
    with pytest.raises(catmc.InputError, match="also in the data"):
        catmc.evaluate(holed, holed)
