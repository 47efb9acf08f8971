"""Lists, clicks, times, the neighbour term, unseen ids and continuous values."""

import unicodedata

import made
import numpy as np
import pandas as pd
import polars as pl
import pytest

import catmc
from catmc import Completer, ConvexCompleter, InputError, Observations
from catmc.methods.ranking.picks import PickModel

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in fitting")
GENRES = 8


def fans(rows=400, columns=240):
    """Row i mostly picks columns of genre i % 8, and rates by a taste that ignores the genre."""
    rng = np.random.default_rng(0)
    own = np.subtract.outer(np.arange(rows), np.arange(columns)) % GENRES == 0
    user, item = np.nonzero(rng.random(own.shape) < np.where(own, 0.6, 0.05))
    scores = rng.normal(size=rows)[user] * rng.normal(size=columns)[item]
    rating = (3 + scores + rng.normal(0, 0.6, len(user))).round().clip(1, 5).astype(int)
    lines = pd.DataFrame({"user": user, "item": item, "rating": rating})
    return lines.sample(frac=1, random_state=0, ignore_index=True)


LINES = fans()
TRAIN, TEST = LINES[1500:], LINES[:1500]
FAN = pd.DataFrame({"user": -1, "item": [3, 11, 19, 27], "rating": [5, 4, 4, 3]})  # of genre 3


def fit(lines, **options):
    return Completer(n_jobs=1).fit(made.long(lines, **options))


def clicks(lines):
    return Observations.from_long(lines, "user", "item")


def rmse(expected, lines):
    return np.sqrt(np.mean((expected - lines.rating) ** 2))


def own_genre(lists):
    return np.mean(np.subtract(lists["row"], lists["column"]) % GENRES == 0)


def items(lists):
    return lists["column"].to_pylist()


@pytest.fixture(scope="module")
def model():
    return fit(TRAIN)


def test_lists_hold_what_a_row_would_pick_and_like(model):
    lists, by_value = model.top(5).to_pandas(), model.top(5, by="expected")
    assert own_genre(lists) > 0.9 and own_genre(by_value) < 0.3
    assert lists.expected.mean() > TRAIN.rating.mean() + 0.4
    assert lists.merge(TRAIN, left_on=["row", "column"], right_on=["user", "item"]).empty
    assert (lists.groupby("row").score.diff().dropna() <= 0).all()
    np.testing.assert_allclose(lists.expected, model.expected(lists.row, lists.column), 1e-6)
    whole = model.top(1000, rows=range(40)).to_pandas()  # every cell's probabilities, no shortlist
    assert whole[whole["rank"] <= 5].column.tolist() == lists.column[:200].tolist()


def test_liked_multiplies_the_score_by_its_chance(model):
    anything, loved = (
        model.top(1000, rows=[4], liked=liked).to_pandas().sort_values("column")
        for liked in (1, 4.5)
    )
    chances = model.predict_proba(4, loved.column)[:, 4]
    np.testing.assert_allclose(loved.score, anything.score.to_numpy() * chances, 1e-5)
    for options in (
        {"liked": 6},
        {"liked": "good"},
        {"by": "best"},
        {"by": "expected", "liked": 4},
    ):
        with pytest.raises(InputError, match=r"liked|by is"):
            model.top(**options)


def test_a_pattern_that_says_nothing_is_not_used():
    model = fit(made.ratings())
    lists = model.top(1000, rows=[0], liked=1)
    counts = model.column_counts_[items(lists)]
    assert (np.diff(counts) <= 0).all()
    twins = made.ratings().replace({"item": {1: 2}})
    twins = pd.concat([twins, twins[twins.item == 0].assign(item=1)])
    assert Completer().fit(clicks(twins)).similar([0], 1)["similar"].to_pylist() == [1]


@pytest.mark.parametrize(
    "form",
    [
        lambda cells: cells,
        lambda cells: pl.from_pandas(cells[["item", "user"]]),
        lambda cells: (cells.user, cells.item),
        lambda cells: list(zip(cells.user, cells.item, strict=True)),
        clicks,
    ],
)
def test_exclude_leaves_out_those_cells_alone(model, form):
    first, second = (items(model.top(4, rows=[row])) for row in (1, 9))
    cells = pd.DataFrame({"user": [1, 1, 1, -5], "item": [*first[:2], 9999, second[0]]})
    assert items(model.top(2, rows=[1, 9], exclude=form(cells))) == first[2:] + second[:2]
    assert items(model.top(2, rows=[1], exclude=first[:2])) == first[2:]


def test_top_for_is_fold_in_and_top_and_changes_nothing(model, tmp_path):
    lists = model.top_for(made.long(FAN), n=5)
    assert all(item % GENRES == 3 for item in items(lists))
    assert len(model.observations_) == len(TRAIN)
    for rows in (True, False):
        fit(TRAIN).save(tmp_path / "model", rows=rows)
        loaded = catmc.load(tmp_path / "model")
        assert loaded.top_for(made.long(FAN), n=5).equals(lists)
        assert loaded.fold_in(made.long(FAN)).top(5, rows=[-1]).equals(lists)


def test_only_a_list_pays_for_the_ranking_and_every_copy_agrees(model, tmp_path, monkeypatch):
    wanted = model.top(5, rows=[7])
    with monkeypatch.context() as patched:
        patched.delattr(PickModel, "fit")
        other = fit(TRAIN)
        other.predict([1], [2])
        other.save(tmp_path / "lazy")
    other.fold_in(made.long(FAN)).save(tmp_path / "grown")
    for name, rows in (("lazy", None), ("lazy", [7]), ("grown", None)):
        assert catmc.load(tmp_path / name, rows=rows).top(5, rows=[7]).equals(wanted)
    assert catmc.load(tmp_path / "lazy", n_jobs=2).top(5).equals(model.top(5))


def test_similar_columns_share_a_genre(model):
    found = model.similar(n=3).to_pandas()
    assert (found.column != found.similar).all() and found.score.between(-1, 1).all()
    assert np.mean((found.column - found.similar) % GENRES == 0) > 0.9
    assert set(model.similar([5], candidates=[5, 6, 7])["similar"].to_pylist()) == {6, 7}
    with pytest.raises(InputError, match="not a fitted column"):
        model.similar([9999])


@pytest.mark.parametrize("method", [Completer, ConvexCompleter])
def test_tables_have_lists_and_similar_columns(method):
    table = made.holed(made.survey(150, 6), 0.4).assign(age=np.arange(150) / 7)
    model = method(n_jobs=1).fit(table)
    lists = model.top(6).to_pandas()
    holes = table.isna().stack()
    assert set(zip(lists.row, lists.column, strict=True)) == set(holes[holes].index)
    like = model.similar(["q0"], n=5)["similar"].to_pylist()
    assert set(like[0::4]) & {"q2", "q4"}  # on its trait, or the reverse of it


@pytest.mark.parametrize("read", [clicks, lambda lines: made.long(lines.assign(rating=1))])
def test_clicks_rank_and_refuse_questions_about_values(read, tmp_path):
    Completer().fit(read(pd.concat([TRAIN, TRAIN[:9]]))).save(tmp_path / "clicks")
    model = catmc.load(tmp_path / "clicks")
    assert own_genre(model.top(5)) > 0.9 and model.held_out_ is None
    assert all(item % GENRES == 3 for item in items(model.top_for(clicks(FAN), 5)))
    assert len(model.update(read(TEST)).observations_) == len(LINES)
    for ask in (
        lambda: model.predict([1], [2]),
        lambda: model.expected([1], [2]),
        lambda: model.predict_set([1], [2]),
        lambda: model.top(by="expected"),
        model.surprises,
        model.factors,
    ):
        with pytest.raises(InputError, match="clicks"):
            ask()


def test_clicks_are_not_taken_for_ratings(model):
    with pytest.raises(InputError, match="no values"):
        model.top_for(clicks(FAN))


def test_the_neighbour_term_finds_sequels_and_is_skipped_without_them(tmp_path):
    rng = np.random.default_rng(0)
    user, series = np.divmod(rng.choice(500 * 150, 5000, replace=False), 150)
    scores = 1.2 * rng.normal(size=(5000, 1)) + 0.5 * rng.normal(size=(5000, 3))
    lines = pd.DataFrame({"user": user.repeat(3), "item": (3 * series[:, None] + range(3)).ravel()})
    lines = lines.assign(rating=(3 + scores.ravel()).round().clip(1, 5)).sample(
        frac=1, random_state=0
    )
    model, test = fit(lines[1000:]), lines[:1000]
    expected = model.expected(test.user, test.item)
    assert rmse(expected, test) < 0.8 * test.rating.std()
    assert model.held_out_.log_loss < model.held_out_.baseline_log_loss - 0.2
    model.save(tmp_path / "model")
    alone = catmc.load(tmp_path / "model", rows=[test.user.iloc[0]])
    assert alone.expected(test.user[:1], test.item[:1]) == pytest.approx(expected[0], abs=1e-6)
    assert fit(made.ratings(900, 400, 40_000)).model_.neighbours is None


def test_times_predict_moods_in_any_form(tmp_path):
    rng = np.random.default_rng(0)
    day = rng.integers(0, 4, len(LINES))
    mood = rng.normal(size=(LINES.user.max() + 1, 4))[LINES.user, day]
    seconds = 86_400 * 30 * day + rng.integers(0, 600, len(LINES))
    lines = LINES.assign(rating=(3 + mood + rng.normal(0, 0.4, len(day))).round().clip(1, 5))
    lines = lines.assign(when=pd.to_datetime(seconds, unit="s"), seconds=seconds)
    train, test = lines[1500:], lines[:1500]
    fit(train, time="when").save(tmp_path / "model")
    model = catmc.load(tmp_path / "model")
    timed = model.expected(test.user, test.item, time=test.when)
    assert rmse(timed, test) < 0.8 * rmse(model.expected(test.user, test.item), test)
    for form in (test.seconds, test.when.astype(str).tolist(), test.when.dt.tz_localize("UTC")):
        np.testing.assert_array_equal(model.expected(test.user, test.item, time=form), timed)
    with pytest.raises(InputError, match="not all times"):
        model.predict([1], [2], time="yesterday")

    days = pd.DataFrame(
        {"user": -1, "item": range(20), "rating": [1, 5] * 10, "day": [0, 9e6] * 10}
    )
    model.fold_in(made.long(days, time="day")).fold_in(made.long(FAN.assign(item=FAN.item + 50)))
    assert np.diff(model.expected(-1, [99, 99], time=[1, 9e6])) > 1


def test_with_times_a_cell_may_be_observed_again(model):
    again = pd.DataFrame(
        {"user": 1, "item": [7, 7, 7, 8], "rating": [5, 1, 1, 3], "day": [2, 1, 1, 1]}
    )
    timed = made.long(again, time="day")
    assert (timed.times.tolist(), timed.cells.by_row.values.tolist()) == ([1, 2, 1], [0, 2, 1])
    with pytest.raises(InputError, match="given as both"):
        made.long(again.assign(day=1), time="day")
    for method in (Completer, ConvexCompleter):
        later = made.long(again.assign(day=again.day + 5), time="day")
        assert len(method().fit(timed).update(later).observations_) == 6
    with pytest.raises(InputError, match="fitted without times"):
        model.predict([1], [2], time=3)


@pytest.mark.parametrize("side", ["user", "item"])
def test_new_ids_are_predicted_like_those_of_typical_cells(side):
    """Busy ids rate higher here, so to read a new one as obscure would be far too low."""
    rng = np.random.default_rng(0)
    lines = made.ratings(400, 400, 40_000)
    activity = rng.permutation(400)[lines[side]] / 400
    lines = lines.assign(rating=(1.5 + 2.5 * activity + rng.normal(size=len(lines))).round())
    lines = lines[rng.random(len(lines)) < activity**2].assign(rating=lambda f: f.rating.clip(1, 5))
    new = lines[side] % 5 == 0
    model, test = fit(lines[~new]), lines[new]
    assert abs(np.mean(model.expected(test.user, test.item) - test.rating)) < 0.15
    sets = model.predict_set(test.user, test.item)
    assert np.mean([one in own for one, own in zip(test.rating, sets, strict=True)]) > 0.87


def test_a_new_item_with_features_reaches_its_fans():
    new = LINES.item.max() + 1
    features = pd.DataFrame({"item": range(new + 1)})
    features["genre"] = "g" + (features.item % GENRES).astype(str)
    lists = Completer().fit(made.long(TRAIN), column_features=features).top(10).to_pandas()
    reached = lists.row[lists.column == new]
    assert len(reached) > 10 and np.mean(reached % GENRES == new % GENRES) > 0.9


def test_updates_from_a_small_start_regrow_the_rank():
    lines = made.ratings(300, 200, 16_000, rank=6)
    train, test = lines[1000:], lines[:1000]
    model, fresh = fit(train[:750]), fit(train)
    for start in range(750, len(train), 3500):
        model.update(made.long(train[start : start + 3500]))
    errors = [rmse(one.expected(test.user, test.item), test) for one in (model, fresh)]
    assert errors[0] < errors[1] + 0.01
    assert model.held_out_.log_loss == pytest.approx(fresh.held_out_.log_loss, abs=0.05)


def test_one_row_serves_many_columns(model):
    wanted = model.predict_proba([7, 7, 7], [1, 2, 3])
    for row in (7, [7]):
        np.testing.assert_array_equal(model.predict_proba(row, [1, 2, 3]), wanted)
    assert model.expected([7, 8], 1).tolist() == model.expected([7, 8], [1, 1]).tolist()


def test_unicode_forms_are_one_id():
    composed, apart = (unicodedata.normalize(form, "Amélie") for form in ("NFC", "NFD"))
    lines = pd.DataFrame({"user": [1, 2, 3], "item": [apart, composed, "Up"], "rating": [5, 5, 1]})
    assert made.long(lines).columns.ids.tolist() == [composed, "Up"]
    model = fit(lines.drop(1))
    assert model.locate(columns=[composed, apart])[1].tolist() == [0, 0]
    assert model.update(made.long(lines)).observations_.columns.ids.tolist() == [apart, "Up"]


def test_continuous_values_are_read_as_numbers(tmp_path):
    lines = made.ratings(cells=9000)
    noise = np.random.default_rng(0).normal(0, 0.5, len(lines))
    lines = lines.assign(rating=(50 + 10 * (lines.score + noise)).round(3))
    train, test = lines[1000:], lines[:1000]
    fit(train[train.user > 9]).save(tmp_path / "model")
    model = catmc.load(tmp_path / "model").fold_in(made.long(train[train.user <= 9][:5]))
    model.update(made.long(train[train.user <= 9][5:]))
    assert len(model.observations_) == len(train)
    error = rmse(model.expected(test.user, test.item), test)
    assert error < 8 and rmse(model.predict(test.user, test.item), test) < 9
    result = catmc.evaluate(made.long(train), made.long(test))
    assert result.overall.cells == 1000
    assert result.overall.rmse == pytest.approx(
        rmse(result.completer.expected(test.user, test.item), test)
    )
    assert made.long(lines.assign(rating=lines.user % 101)).scales[0].labels == tuple(range(101))


def test_evaluate_scores_lists_as_they_are_served():
    test = pd.concat([TEST, FAN, FAN[:1].assign(user=3, item=9999)])
    result = catmc.evaluate(made.long(TRAIN), made.long(test), top=5)
    liked = test[test.rating >= 4].groupby("user").item.agg(set)
    lists = result.completer.top(5, rows=liked.index).to_pandas().groupby("row").column.agg(list)
    worth = 1 / np.log2(np.arange(2, 7))
    gains = [
        worth @ [one in own for one in lists[user]] / worth[: len(own)].sum()
        for user, own in liked.items()
    ]
    assert (result.top.rows, result.top.ndcg) == (len(liked), pytest.approx(np.mean(gains)))
    assert result.top.ndcg > 2 * result.top_baseline.ndcg
    assert "NDCG@10" in str(catmc.evaluate(clicks(LINES), holdout=0.2))


def test_a_split_by_time_scores_the_latest_cells():
    lines = LINES[:3000].assign(day=np.arange(3000) // 100)
    lines.loc[lines.day >= 24, "rating"] = 5
    result = catmc.evaluate(made.long(lines, time="day"), split="time")
    assert [(one.label, one.model.cells) for one in result.categories] == [(5, 600)]
    with pytest.raises(InputError, match="needs long data with times"):
        catmc.evaluate(made.long(lines), split="time")
