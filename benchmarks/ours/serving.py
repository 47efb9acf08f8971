"""The default method as a recommender. `task` names one of the functions here.

train, test   CSV files of user, item, rating and perhaps time
"""

import time
import timeit
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd

import catmc
from benchmarks.adapter import arguments, report, timed
from benchmarks.lists import ndcg

given = arguments()
warnings.simplefilter("ignore")  # some ids occur only in the test cells
UPDATES, FIRST_SHARE = 20, 0.05


def long(lines, value="rating", **options):
    return catmc.Observations.from_long(lines, "user", "item", value, **options)


def fit(lines, value="rating", **options):
    return catmc.Completer(n_jobs=int(given["threads"])).fit(long(lines, value, **options))


def rmse(expected, lines):
    return float(np.sqrt(np.mean((expected - lines.rating) ** 2)))


def lists(train, test):
    """The time is that of the first call for every user's list, which learns the ranking."""
    liked, value = float(given["liked"]), None if "clicks" in given else "rating"
    fit(train[:20_000], value).top()  # the peer's time leaves out loading its libraries, too
    model = fit(train, value)
    with timed():
        found = model.top(10)
    found = found.to_pandas().rename(columns={"row": "user", "column": "item"})
    users = iter(np.resize(train.user.unique(), 300).tolist())
    each = timeit.repeat(lambda: model.top(10, rows=[next(users)]), number=1, repeat=300)
    report(ndcg=ndcg(found, test[test.rating >= liked]), one_list_ms=1000 * np.median(each))
    if value:
        report(rmse=rmse(model.expected(test.user, test.item), test))


def times(train, test):
    fit(train[:20_000], time="time")
    with timed():
        expected = fit(train, time="time").expected(test.user, test.item, time=test.time)
    report(rmse=rmse(expected, test))


def offsets(train, test):
    """The mean, plus shrunk offsets of users and items."""
    mean, fitted = train.rating.mean(), {"user": pd.Series(), "item": pd.Series()}
    for side, other in [("item", "user"), ("user", "item")] * 8:
        rest = train.rating - mean - train[other].map(fitted[other]).astype(float).fillna(0)
        fitted[side] = rest.groupby(train[side]).sum() / (train[side].value_counts() + 5)
    return mean + sum(test[side].map(fitted[side]).fillna(0) for side in fitted)


def unseen(train, test):
    """Every cell of a fifth of the users, or of the items, is held out."""
    lines, side = pd.concat([train, test], ignore_index=True), given["side"]
    ids = np.unique(lines[side])
    new = lines[side].isin(np.random.default_rng(0).choice(ids, len(ids) // 5, replace=False))
    train, test = lines[~new], lines[new]
    found, shares = fit(train).predictions(test.user, test.item), train.rating.value_counts(True)
    truth = np.searchsorted(np.sort(shares.index), test.rating)
    report(
        rmse=rmse(found.expected(), test),
        offsets_rmse=rmse(offsets(train, test), test),
        log_loss=-np.log(found.probability_of(truth)).mean(),
        histogram_log_loss=-np.log(test.rating.map(shares)).mean(),
        mean_error=(found.expected() - test.rating).mean(),
        coverage=found.in_set()[np.arange(len(truth)), truth].mean(),
    )


def updates(train, test):
    by_time = given["order"] == "time"
    train = train.sort_values("time") if by_time else train.sample(frac=1, random_state=0)
    edges = (np.linspace(FIRST_SHARE, 1, UPDATES + 1) * len(train)).round().astype(int)
    fresh, model = fit(train), fit(train[: edges[0]])
    with timed():
        for start, stop in pairwise(edges):
            model.update(long(train[start:stop]))
    scores = [rmse(one.expected(test.user, test.item), test) for one in (model, fresh)]
    report(rmse=scores[0], fresh_rmse=scores[1])
    report(held_out_loss=model.held_out_.log_loss, fresh_held_out_loss=fresh.held_out_.log_loss)


def large():
    """Ten million ratings on 100,000 items in 200 genres, and lists for 5,000 of the users."""
    rng, cells, rows, columns, genres = np.random.default_rng(0), 10_500_000, 200_000, 100_000, 200
    users = rng.integers(0, rows, cells, np.int32)
    genre = np.where(rng.random(cells) < 0.7, users % genres, rng.integers(0, genres, cells))
    items = (genre + genres * (columns // genres * rng.random(cells) ** 2).astype(int)).astype(
        np.int32
    )
    scores = rng.normal(size=rows)[users] * rng.normal(size=columns)[items] + rng.normal(size=cells)
    lines = pd.DataFrame(
        {"user": users, "item": items, "rating": np.digitize(scores, [-2, -1, 0, 1])}
    )
    del users, genre, items, scores
    model = fit(lines, duplicates="last")
    del lines
    with timed():
        model.top(10, rows=[0])
    start = time.process_time()
    found = model.top(10, rows=np.arange(5000))
    report(ms_a_list=(time.process_time() - start) / 5, cells=len(model.observations_))
    report(in_own_genre=np.mean(np.subtract(found["row"], found["column"]) % genres == 0))


frames = [pd.read_csv(given[name]) for name in ("train", "test") if name in given]
{task.__name__: task for task in (lists, times, unseen, updates, large)}[given["task"]](*frames)
