"""`factors`, `latent` and `catmc factors`, as users call them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

import catmc
from catmc import theory
from catmc.cli.app import app
from catmc.links import CumulativeLogit


def survey(seed, n, rows=1200, shift=0.0):
    """Six items for each of n correlated traits, one reversed, with a third of the cells hidden."""
    rng = np.random.default_rng(seed)
    sizes = np.tile([0.8, -0.75, 0.7, 0.65, 0.6, 0.55], n)
    loadings = np.eye(n).repeat(6, 0) * sizes[:, None]
    traits = rng.multivariate_normal(np.zeros(n), 0.3 + 0.7 * np.eye(n), rows)
    traits = (traits + shift * (np.arange(rows)[:, None] % 2 - 0.5)) / np.hypot(1, shift / 2)
    noise = rng.logistic(size=(rows, 6 * n)) / 1.702 * np.sqrt(1 - sizes**2)
    codes = np.digitize(traits @ loadings.T + noise, [-1.2, -0.4, 0.4, 1.2]) + 1
    table = pd.DataFrame(codes).add_prefix("q").mask(rng.random(codes.shape) < 1 / 3)
    return table, traits, loadings


def fitted(data, **options):
    return catmc.Completer(quick=True, n_jobs=1).fit(data, **options)


@pytest.fixture(scope="module")
def two():
    table, traits, loadings = survey(0, 2)
    return table, traits, loadings, fitted(table)


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_the_traits_that_made_the_data_are_found(n):
    table, traits, loadings = survey(n, n)
    found = fitted(table).factors()
    assert found.n == n and found.significant
    order = np.abs(loadings.T @ found.loadings).argmax(axis=1)
    errors = (found.loadings[:, order] - loadings) * np.sign(loadings)
    assert abs(errors.sum() / len(loadings)) < 0.03
    assert abs(found.loadings[:, order] - loadings).max() < 0.17
    covered = abs(found.scores[:, order] - traits) < 1.96 * found.std_errors[:, order]
    assert 0.93 < covered.mean() < 0.97
    np.testing.assert_allclose(found.correlations, 0.3 + 0.7 * np.eye(n), atol=0.13)
    truth = np.diag(np.corrcoef(found.scores[:, order].T, traits.T), n) ** 2
    np.testing.assert_allclose(found.reliabilities[order], truth, atol=0.04)


@pytest.mark.parametrize("rotation", ["oblimin", "varimax", None])
def test_rotations_keep_the_fit_and_follow_the_rule_for_order_and_signs(two, rotation):
    found, plain = two[3].factors(2, rotation), two[3].factors(2, None)
    implied = found.loadings @ found.correlations @ found.loadings.T
    np.testing.assert_allclose(implied, plain.loadings @ plain.loadings.T, atol=1e-9)
    np.testing.assert_allclose(np.diag(implied), found.communalities)
    np.testing.assert_allclose(
        found.scores @ found.loadings.T, plain.scores @ plain.loadings.T, atol=1e-9
    )
    assert found.variance_shares.sum() == pytest.approx(found.communalities.mean())
    assert found.variance_shares[0] > found.variance_shares[1]
    assert (found.loadings.sum(axis=0) > 0).all()
    assert (abs(found.correlations[0, 1]) < 1e-9) == (rotation != "oblimin")


def test_one_factor_has_the_item_response_form():
    table, _, loadings = survey(1, 1, 6000)
    found, sizes = fitted(table).factors(1), loadings[:, 0]
    np.testing.assert_allclose(found.discriminations, 1.702 * sizes / np.sqrt(1 - sizes**2), 0.1)
    np.testing.assert_allclose(found.thresholds, [-1.2, -0.4, 0.4, 1.2] / loadings, atol=0.15)
    above = expit(found.discriminations[1] * (0.5 - found.thresholds[1]))
    np.testing.assert_allclose(1 - found.category_curves("q1", [0.5])[0].cumsum()[:-1], above)


@pytest.mark.parametrize("how", ["given", "row_features", "groups", "column"])
def test_plausible_values_keep_a_difference_that_scores_shrink(how):
    table, traits, _ = survey(2, 1, 4000, shift=0.8)
    table, group = table.iloc[:, 3:], np.arange(4000) % 2
    labelled = table.assign(arm=np.where(group, "b", "a"))
    options = {"row_features": {"row_features": group[:, None]}, "groups": {"groups": "arm"}}
    model = fitted(labelled if how in ("groups", "column") else table, **options.get(how, {}))
    found = model.factors(1, columns=None if how == "column" else list(table))
    draws = found.sample(5, given=labelled["arm"] if how == "given" else None)

    def gap(values):
        return values[..., group == 1, 0].mean() - values[..., group == 0, 0].mean()

    assert gap(draws) == pytest.approx(gap(traits), abs=0.08)
    assert draws.std() == pytest.approx(1, abs=0.04) and found.scores.std() < 0.8
    assert how == "column" or gap(found.scores) < 0.6 * gap(traits)


@pytest.mark.parametrize("rows", [True, False])
def test_new_rows_are_scored_on_the_fitted_traits_after_saving(two, tmp_path, rows):
    table, expected = two[0], two[3].factors()
    fitted(table).save(tmp_path / "model", rows=rows)
    loaded = catmc.load(tmp_path / "model")
    found = loaded.for_table(table[5:9]).factors()
    np.testing.assert_array_equal(found.loadings, expected.loadings)
    np.testing.assert_allclose(found.scores, expected.scores[5:9], atol=1e-9)
    assert found.rows.tolist() == [5, 6, 7, 8]
    if not rows:
        with pytest.raises(catmc.InputError, match=r"without its rows.*n = 2"):
            loaded.for_table(table).factors(1)


def test_folded_in_rows_leave_the_traits_alone(two):
    table, expected = two[0], two[3].factors()
    found = fitted(table).fold_in(table[:300].set_axis(range(5000, 5300))).factors()
    np.testing.assert_array_equal(found.loadings, expected.loadings)
    np.testing.assert_allclose(found.scores[1200:], expected.scores[:300], atol=1e-9)
    other = two[3].for_table(table[:5]).fit(survey(3, 3)[0])
    assert other.factors().n == 3


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_survey_weights_give_the_traits_of_the_population(jitter):
    table, traits, _ = survey(6, 1, 6000)
    rng = np.random.default_rng(6)
    table["w"] = np.where(traits[:, 0] > 0, 4, 1)
    table = table[rng.random(6000) < 1 / table["w"]]
    table = table.assign(w=table["w"] + jitter * rng.random(len(table)))
    found, truth = fitted(table, weights="w").factors(1), traits[table.index].mean()
    assert "w" not in found.columns
    assert found.scores.mean() == pytest.approx(0.75 * truth, abs=0.06) and truth < -0.4


def test_an_untidy_table():
    table, traits, _ = survey(4, 1, 800)
    rng = np.random.default_rng(4)
    noisy = traits + 0.5 * rng.normal(size=(800, 3))
    table["pet"] = np.array(["fox", "ant", "owl", "cat"])[np.digitize(noisy[:, 0], [-1, 0, 1])]
    table["income"], table["same"] = np.exp(noisy[:, 1]), 12
    table["grade"] = pd.Categorical(np.clip(20 + 8 * noisy[:, 2], 0, 39).astype(int), ordered=True)
    table.iloc[0] = None
    model = fitted(table)
    found = model.factors(1)
    assert [level[0] for level in found.levels("pet")] in (
        ["fox", "ant", "owl", "cat"],
        ["cat", "owl", "ant", "fox"],
    )
    assert len(found.levels("grade")) <= 24
    loadings = dict(zip(found.columns, abs(found.loadings[:, 0]), strict=True))
    assert min(loadings["pet"], loadings["income"], loadings["grade"]) > 0.8
    assert loadings["same"] == 0
    assert (found.scores[0, 0], found.std_errors[0, 0]) == (0, pytest.approx(1))
    entries = model.latent(range(800), ["pet"] * 800).reshape(800, 4)
    toward = dict(zip(model.categories("pet"), traits[:, 0] @ entries, strict=True))
    assert toward["fox"] < toward["ant"] < 0 < toward["owl"] < toward["cat"]


def test_the_hidden_matrix_of_ratings_is_recovered():
    truth = theory.simulate((400, 150), 3, CumulativeLogit([-2, 0, 2]), 15_000, bound=4)
    model = fitted(truth.observations())
    matrix = model.latent()
    assert model.factors().n == 3
    assert np.mean((matrix - truth.latent()) ** 2) < 0.15 * truth.latent().var()
    np.testing.assert_allclose(model.latent([7, 3, 7], [1, 2, 9]), matrix[[7, 3, 7], [1, 2, 9]])


def test_a_derived_column_is_left_out(two):
    found = fitted(two[0].assign(copy=6 - two[0]["q0"])).factors()
    assert found.n == 2 and len(found.columns) == len(found.loadings) == 12


def test_clicks_have_no_factors():
    lines = pd.DataFrame({"row": [1, 1, 2, 2, 3], "column": list("abaca")})
    with pytest.raises(catmc.InputError, match="clicks"):
        fitted(catmc.Observations.from_long(lines, row="row", column="column")).factors()


def test_noise_has_no_factor():
    noise = np.random.default_rng(5).integers(1, 5, (500, 12))
    with pytest.warns(UserWarning, match="No factor stands out"):
        assert not fitted(noise).factors().significant


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.factors(0), "whole number"),
        (lambda model: model.factors(8), "7 at most"),
        (lambda model: model.factors(rotation="promax"), "'oblimin'"),
        (lambda model: model.factors(columns=["q1", "age"]), "'age' is not"),
        (lambda model: model.factors(columns=["q1"]), "two or more"),
        (lambda model: model.factors(2).thresholds, "for one factor"),
        (lambda model: model.factors().sample(given=[1, 2]), "1,200 rows"),
        (lambda model: model.latent([0]), "one fitted row id"),
        (lambda model: model.latent([-5], ["q1"]), "one fitted row id"),
    ],
)
def test_bad_requests_are_refused(two, call, words):
    with pytest.raises(catmc.InputError, match=words):
        call(two[3])


def test_the_command_keeps_the_ids_and_agrees_with_python(two, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = [f"{number:05}" for number in range(1200)]
    two[0].astype("Int8").set_axis(pd.Index(ids, name="id")).to_csv("in.csv")

    def run(line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output

    run("factors in.csv -o scores.csv --loadings loadings.csv --draws 2")
    scores, expected = pd.read_csv("scores.csv", dtype={"id": str}), two[3].factors()
    assert scores["id"].tolist() == ids and list(scores)[-1] == "F2_pv2"
    np.testing.assert_allclose(scores[["F1", "F2"]], expected.scores, atol=1e-4)
    np.testing.assert_allclose(scores[["F1_se", "F2_se"]], expected.std_errors, atol=1e-4)
    np.testing.assert_allclose(scores["F2_pv1"], expected.sample(2)[0, :, 1], atol=1e-4)
    np.testing.assert_allclose(
        pd.read_csv("loadings.csv")[["F1", "F2"]], expected.loadings, 0, 1e-4
    )

    fitted(pd.read_csv("in.csv", dtype={"id": str})).save("model", rows=False)
    pd.read_csv("in.csv", dtype=str)[7:9].to_csv("new.csv", index=False)
    run("factors new.csv --model model -o again.csv")
    again = pd.read_csv("again.csv", dtype={"id": str})
    pd.testing.assert_frame_equal(again, scores.iloc[7:9, :5].reset_index(drop=True))

    run("factors in.csv -n 1 --columns q0,q1,q2 --loadings loadings.csv -o scores.csv")
    assert pd.read_csv("loadings.csv")["column"].tolist() == ["q0", "q1", "q2"]
