"""Columns with their own scales and learned links."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from convex.problems import clarabel, draw, low_rank
from scipy.special import softmax

import catmc
from catmc import ConvexCompleter
from catmc.data.dataset import Dataset
from catmc.links import CumulativeLogit
from catmc.methods.frequencies import FrequencyModel
from catmc.runtime.pool import Pool


def mixed_table(rows, seed=0):
    """The whole table; the same with holes; and each cell's true probabilities."""
    rng = np.random.default_rng(seed)
    traits, whole, truth = rng.normal(size=(rows, 2)), {}, {}
    for number, (levels, ordered) in enumerate([(2, True), (5, True), (3, True), (4, False)] * 3):
        if ordered:
            link = CumulativeLogit(np.linspace(-2, 2, levels + 1)[1:-1] + rng.normal())
            chances = link.probabilities(traits @ rng.normal(0, 1.5, 2))
        else:
            chances = softmax(traits @ rng.normal(0, 2, (2, levels)), axis=1)
        codes = (chances.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
        whole[f"q{number}"] = pd.Categorical.from_codes(codes, list("abcde")[:levels], ordered)
        truth[f"q{number}"] = chances
    whole = pd.DataFrame(whole)
    return whole, whole.mask(rng.random(whole.shape) < 0.2), truth


@pytest.fixture(scope="module")
def mixed():
    whole, table, truth = mixed_table(500)
    return whole, table, truth, ConvexCompleter(n_jobs=1).fit(table)


def test_every_kind_of_column_is_predicted_well(mixed):
    _, table, truth, fit = mixed
    baseline = FrequencyModel.fit(fit.observations_.cells).shares
    for kind in range(4):
        ours = plain = 0
        for place in range(kind, 12, 4):
            name = table.columns[place]
            holes = np.flatnonzero(table[name].isna())
            chances, levels = truth[name][holes], truth[name].shape[1]
            predicted = fit.predict_proba(holes, [name] * len(holes))
            assert not predicted[:, levels:].any()
            ours += (chances * np.log(chances / predicted[:, :levels])).sum()
            plain += (chances * np.log(chances / baseline[place, :levels])).sum()
        assert ours < 0.7 * plain
    assert fit.certificate_.status == "optimal"
    assert fit.latent().shape == (500, 9 + 3 * 4)
    assert fit.held_out_.log_loss < fit.held_out_.baseline_log_loss


@pytest.mark.parametrize("bound", [0.4, 20])
def test_the_unfolded_tensor_is_certified(bound):
    table = mixed_table(10)[1].iloc[:, :4]
    fit = ConvexCompleter(radius=4, bound=bound, tol=1e-7, n_jobs=1).fit(table)
    links, offsets = fit.model_.fitted, fit.model_.offsets

    def likelihood(matrix):
        total = 0
        for row, column, category in zip(*fit.observations_.cells.triples(), strict=True):
            levels = len(fit.categories(table.columns[column]))
            x = matrix[row, links.starts[column] : links.starts[column + 1]]
            moves = x if x.size > 1 else (x[0] + offsets[row]) * np.arange(levels)
            logits = links.intercepts[column, :levels] + links.steps[column] * moves
            total += logits[category] - cp.log_sum_exp(logits)
        return total

    optimum, _ = clarabel(likelihood, (10, 7), (-bound, bound), 4)
    assert fit.certificate_.status == "optimal"
    assert fit.certificate_.log_likelihood == pytest.approx(optimum, rel=1e-6)
    assert np.linalg.svdvals(fit.latent()).sum() <= 4 and abs(fit.latent()).max() <= bound


def test_noise_is_predicted_by_its_frequencies():
    rng = np.random.default_rng(0)
    table = rng.choice(4, (300, 10), p=[0.1, 0.2, 0.3, 0.4]).astype(float)
    rows, columns = np.nonzero(rng.random(table.shape) < 0.2)
    table[rows, columns] = np.nan
    predicted = ConvexCompleter(n_jobs=1).fit(table).predict_proba(rows, columns)
    chances = np.array([0.1, 0.2, 0.3, 0.4])
    assert (np.log(chances / predicted) @ chances).mean() < 0.02


def test_row_and_column_offsets_are_learned():
    rng = np.random.default_rng(0)
    by_row, by_column = rng.normal(size=(150, 1)), rng.normal(size=80)
    table = draw(CumulativeLogit([-1, 0, 1]), by_row + by_column, 0.5, rng)
    fit = ConvexCompleter(n_jobs=1).fit(table)
    assert np.corrcoef(fit.model_.offsets, by_row.ravel())[0, 1] > 0.9
    with pytest.warns(UserWarning, match="not seen"):
        for_a_stranger = fit.expected([999] * 80, np.arange(80))
    assert np.corrcoef(for_a_stranger, by_column)[0, 1] > 0.9


def test_empty_rows_and_constant_columns_do_not_stop_a_fit():
    table = mixed_table(40)[1].assign(same=pd.Categorical(["blue"] * 39 + [None]))
    table.iloc[:3] = None
    filled = catmc.complete(table, method="convex", n_jobs=1)
    assert not filled.isna().any(axis=None) and set(filled["same"]) == {"blue"}


@pytest.mark.parametrize("table", [[[1.0, np.nan]], [[1, 2], [2, np.nan]], [[1], [2], [np.nan]]])
def test_tiny_tables(table):
    fit = ConvexCompleter(n_jobs=1).fit(np.array(table))
    assert fit.predict_proba([0], [0]).sum() == pytest.approx(1)


def test_a_column_with_hundreds_of_levels():
    rng = np.random.default_rng(0)
    towns = rng.integers(200, size=800)
    table = pd.DataFrame(
        {
            "town": pd.Categorical(towns),
            "region": pd.Categorical(towns % 3),
            "place": pd.Categorical(towns, ordered=True),
            "coast": pd.Categorical(towns < 50),
        }
    )
    table.loc[:99, "region"] = None
    filled = catmc.complete(table, method="convex", n_jobs=1)
    assert (filled["region"][:100] == towns[:100] % 3).mean() > 0.7


@pytest.mark.parametrize("link", [None, CumulativeLogit([-1, 0, 1])])
def test_folding_in_a_fitted_row_gives_back_its_scores(link):
    rng = np.random.default_rng(0)
    table = draw(CumulativeLogit([-1, 0, 1]), low_rank((80, 30), rng), 0.6, rng)
    fit = ConvexCompleter(link=link, radius=50, tol=1e-6, n_jobs=1).fit(table)
    cells, columns = fit.observations_.cells, np.arange(30)
    folded = fit.model_.fold_in(Dataset(cells), Pool())
    scores = fit.latent() + fit.model_.offsets[:, None]
    again = folded.matrix(columns) + folded.offsets[:, None]
    assert abs(again - scores).max() < (0.01 if link else 0.1)
    alone = fit.model_.fold_in(Dataset(cells.take_rows(np.array([7]))), Pool())
    np.testing.assert_allclose(alone.left[0], folded.left[7], atol=1e-9)


def test_new_rows_are_filled_as_well_as_fitted_ones(mixed):
    whole, table, _, fit = mixed
    holes = table.isna().to_numpy()[400:]
    new = ConvexCompleter(n_jobs=1).fit(table[:400]).transform(table[400:])
    right = [
        (filled == whole[400:]).to_numpy()[holes].mean()
        for filled in (new, fit.transform(table)[400:])
    ]
    assert right[0] > right[1] - 0.04
