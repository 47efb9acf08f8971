import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import made
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import catmc
from catmc import Completer, InputError

LINES = made.ratings(cells=8000)
TRAIN, TEST = LINES[:7000], LINES[7000:]


@pytest.fixture(scope="module")
def model():
    return Completer().fit(made.long(TRAIN))


def loss(model, lines=TEST):
    return -np.log(made.chances_of(model, lines.user, lines.item, lines.rating)).mean()


def error(model, lines):
    return np.sqrt(np.mean((model.expected(lines.user, lines.item) - lines.rating) ** 2))


@pytest.mark.parametrize("link", ["multinomial", "cumulative"])
def test_it_comes_near_the_generating_model(link):
    from scipy.special import ndtr

    edges = np.array([-np.inf, -1.8, -0.6, 0.6, 1.8, np.inf])
    best = -np.log(
        ndtr(edges[TEST.rating] - TEST.score) - ndtr(edges[TEST.rating - 1] - TEST.score)
    )
    model = Completer(link=link).fit(made.long(TRAIN))
    assert loss(model) < best.mean() + 0.12
    assert model.report_.status == "converged"
    assert model.held_out_.log_loss < model.held_out_.baseline_log_loss - 0.3


def test_the_rank_follows_the_data(model):
    assert model.report_.rank <= 5
    rich = made.long(made.ratings(400, 400, 80_000, rank=20))
    assert 20 <= Completer().fit(rich).report_.rank <= 24


def test_response_styles_are_learned():
    rng = np.random.default_rng(0)
    lines = TRAIN.assign(rating=rng.choice([2, 3, 4], len(TRAIN)))
    lines.loc[lines.user % 2 == 0, "rating"] = rng.choice([1, 5], (lines.user % 2 == 0).sum())
    chances = Completer().fit(made.long(lines)).predict_proba([0, 1], [0, 0])
    assert chances[0, [0, 4]].sum() > 0.9
    assert chances[1, [0, 4]].sum() < 0.1


def test_threads_do_not_change_the_result():
    ratings = made.long(made.ratings(2000, 700, 90_000))
    one, two = (Completer(n_jobs=jobs, max_iter=6).fit(ratings) for jobs in (1, 2))
    np.testing.assert_array_equal(*(m.predict_proba(TEST.user, TEST.item) for m in (one, two)))


def fit_and_score(_=None):
    return loss(Completer(n_jobs=2).fit(made.long(TRAIN)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_is_safe_from_threads_and_after_a_fork(model):
    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(fit_and_score, range(3))) == {loss(model)}
    if hasattr(os, "fork"):
        with ThreadPoolExecutor(1), multiprocessing.get_context("fork").Pool(1) as child:
            assert child.apply_async(fit_and_score).get(120) == loss(model)


def test_limits_and_ctrl_c_leave_a_usable_model():
    ratings, calls = made.long(TRAIN), []

    def press(stage, share):
        calls.append(share)
        if len(calls) == 5:
            signal.raise_signal(signal.SIGINT)

    stopped = Completer().fit(ratings, progress=press)
    assert stopped.report_.status == "interrupted"
    assert loss(stopped) < 1.4
    for options, status in (({"max_time": 0}, "max_time"), ({"max_iter": 2}, "max_iter")):
        short = Completer(**options).fit(ratings)
        assert short.report_.status == status
        assert np.isfinite(loss(short))


def test_unseen_ids_get_the_prior_and_one_warning(model):
    with pytest.warns(UserWarning, match="2 row ids and 1 column ids") as caught:
        chances = model.predict_proba([-1, -2, 0, -1], [0, 0, -7, -7])
    assert len(caught) == 1
    np.testing.assert_allclose(chances[3], TRAIN.rating.value_counts(True).sort_index(), atol=0.08)
    assert model.categories(-7) == [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match="another type"):
        model.predict(["1"], [1])


def test_fold_in_matches_a_fit_that_saw_the_rows(model):
    late = Completer().fit(made.long(TRAIN[TRAIN.user >= 30]))
    before = late.predict_proba([50], [5])
    for _, lines in TRAIN[TRAIN.user < 30].groupby("user"):
        late.fold_in(made.long(lines[:3])).fold_in(made.long(lines[3:]))
    own = TEST[TEST.user < 30]
    assert loss(late, own) < loss(model, own) + 0.03
    np.testing.assert_array_equal(late.predict_proba([50], [5]), before)
    kept = loss(late, own)
    assert len(late.observations_) == len(TRAIN)
    assert late.model_.means.shape[0] == 300
    assert loss(late, own) == kept


def test_fold_in_refuses_to_overwrite_a_cell_unless_told():
    model, line = Completer(quick=True).fit(made.long(TRAIN)), TRAIN[:1]
    changed = made.long(line.assign(rating=line.rating % 5 + 1))
    with pytest.raises(InputError, match="given as both"):
        model.fold_in(changed)
    assert len(model.fold_in(changed, duplicates="last").observations_) == len(TRAIN)


@pytest.mark.parametrize("share", [90, 3])
def test_update_takes_new_rows_columns_and_cells(model, share):
    old = (TRAIN.user < 297) & (TRAIN.item < 198) & (TRAIN.index % share > 0)
    updated = Completer().fit(made.long(TRAIN[old])).update(made.long(TRAIN[~old]))
    assert loss(updated) < loss(model) + 0.005
    assert updated.held_out_.log_loss == pytest.approx(loss(updated), abs=0.1)
    assert (len(updated.report_.trace) < len(model.report_.trace)) == (share == 90)  # a warm start
    sets = updated.predict_set(TEST.user, TEST.item)
    assert np.mean([r in s for r, s in zip(TEST.rating, sets, strict=True)]) > 0.87


def test_features_predict_rows_and_columns_with_no_cells():
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"user": range(300), "age": rng.uniform(20, 80, 300)})
    items = pd.DataFrame({"genre": rng.choice(["war|drama", "comedy"], 200)}).rename_axis("id")
    taste = (
        (users.age[LINES.user].to_numpy() - 50)
        / 15
        * np.where(items.genre[LINES.item] == "comedy", -1, 1)
    )
    lines = LINES.assign(rating=np.clip(np.round(3 + taste + rng.normal(0, 0.5, len(LINES))), 1, 5))
    cold = (lines.user < 20) | (lines.item < 20)
    model = Completer().fit(
        made.long(lines[~cold & (lines.user < 290)]),
        row_features=users[:290],
        column_features=items,
    )
    assert error(model, lines[cold & (lines.user < 290)]) < 0.65
    new = lines[lines.user >= 290]
    model.fold_in(made.long(new.groupby("user").head(1)), row_features=users[290:])
    assert error(model, new) < 0.65
    with pytest.raises(InputError, match="No id in row_features"):
        Completer().fit(made.long(lines), row_features=users.assign(user=users.user + 1000))


def test_top_by_expected_value_is_the_best_unobserved_columns(model):
    best = model.top(3, rows=[7, 2], min_count=0, by="expected").to_pandas()
    assert best.row.tolist() == [7, 7, 7, 2, 2, 2]
    for user in (7, 2):
        items = np.setdiff1d(np.arange(200), TRAIN.item[TRAIN.user == user])
        order = np.argsort(-model.expected(np.full(len(items), user), items))
        assert best.column[best.row == user].tolist() == items[order[:3]].tolist()
    assert model.top(2).num_rows == 600
    assert set(model.top(9, candidates=[4, 5])["column"].to_pylist()) == {4, 5}


def test_an_item_that_almost_nobody_rated_does_not_head_the_list():
    rng = np.random.default_rng(0)
    lines = TRAIN.assign(rating=np.clip(TRAIN.item % 4 + rng.integers(0, 2, len(TRAIN)), 1, 5))
    rare = pd.DataFrame({"user": range(1, 9), "item": 999, "rating": 5})
    model = Completer().fit(made.long(pd.concat([lines, rare])))
    assert model.top(1, rows=[0], min_count=0, by="expected")["column"].to_pylist() == [999]
    for by in ("relevance", "expected"):
        assert 999 not in model.top(10, by=by)["column"].to_pylist()


@st.composite
def awkward(draw):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    levels = draw(st.sampled_from([2, 3, 10, 100]))
    count = draw(st.sampled_from([1, 2, 30, 600]))
    user, item = {
        "scattered": rng.integers(0, 200, (2, count)),
        "one huge row": (np.arange(count) * (rng.random(count) < 0.1), np.arange(count)),
        "one column": (np.arange(count), np.zeros(count, int)),
        "blocks": rng.integers(0, 12, (2, count)) + 12 * (np.arange(count) % 3),
    }[draw(st.sampled_from(["scattered", "one huge row", "one column", "blocks"]))]
    rating = draw(st.sampled_from([user % levels, 0 * user, rng.integers(0, levels, count)]))
    frame = pd.DataFrame({"user": user, "item": item, "rating": rating})
    if draw(st.booleans()):
        return frame.assign(rating=pd.Categorical(rating, range(levels)))
    return frame.assign(rating=pd.Categorical(rating, range(levels), ordered=True))


@pytest.mark.filterwarnings("ignore:.*not seen in fitting", "error::RuntimeWarning")
@settings(max_examples=120, deadline=None, derandomize=True)
@given(awkward(), st.sampled_from(["auto", "multinomial", "cumulative"]))
def test_awkward_matrices_give_proper_probabilities(frame, link):
    model = catmc.Completer(link=link, n_jobs=1).fit(made.long(frame, duplicates="last"))
    chances = model.predict_proba(
        [*frame.user, -1, frame.user[0]], [*frame.item[::-1], frame.item[0], -1]
    )
    assert chances.shape[1] == len(frame.rating.cat.categories)
    assert (chances > 0).all()
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-9)
