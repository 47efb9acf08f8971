"""The default method on a scheduler and worker processes that these tests start."""

import os
import pickle
import signal
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import catmc
from catmc.cluster.tasks import Cluster, WorkerValue
from catmc.methods.ranking import picks

NAMES = "user", "item", "rating"


def log_loss(model, test):
    chances = model.predict_proba(test.user, test.item)
    return -np.log(chances[np.arange(len(test)), test.rating - 1]).mean()


def partitioned(frame, count=4):
    return dd.from_pandas(frame, npartitions=count, sort=False)


@pytest.fixture(scope="module")
def alone(split):
    return catmc.Completer(n_jobs=1).fit(catmc.Observations.from_long(split[0], *NAMES))


@pytest.fixture(scope="module")
def spread(client, split):
    return catmc.Completer().fit(partitioned(split[0]))


@pytest.fixture(scope="module")
def saved(spread, tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "model.catmc"
    spread.save(path)
    return path


def test_log_loss_is_that_of_one_machine(alone, spread, split):
    assert len(spread._fit.store.blocks) == 4
    assert log_loss(spread, split[1]) == pytest.approx(log_loss(alone, split[1]), abs=1e-3)
    assert spread.held_out_.log_loss == pytest.approx(alone.held_out_.log_loss, abs=5e-3)
    assert spread.held_out_.baseline_log_loss == alone.held_out_.baseline_log_loss


def test_the_saved_file_is_an_ordinary_model(alone, spread, saved, split):
    loaded, test = catmc.load(saved), split[1]
    for ours, theirs in zip(*(m.observations_.cells.by_row for m in (loaded, alone)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(
        loaded.predict_proba(test.user, test.item), spread.predict_proba(test.user, test.item)
    )
    some = [10, 7000, 7]
    assert loaded.top(3, rows=some).equals(spread.top(3, rows=some))
    assert loaded.top(3).equals(spread.top(3))


def test_the_client_never_holds_all_the_cells(client, split, tmp_path, monkeypatch):
    """Every result passes through `gather`, and a cell is a byte there: count the bytes."""
    arrivals, gather = [], Cluster.gather

    def bytes_in(value):
        if isinstance(value, np.ndarray):
            return value.size * (value.dtype == np.uint8)
        parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", value)
        parts = parts.values() if isinstance(parts, dict) else parts
        return sum(map(bytes_in, parts)) if hasattr(parts, "__len__") and parts != str(parts) else 0

    def counted(self, futures):
        values = gather(self, futures)
        arrivals.append(bytes_in(values))
        return values

    monkeypatch.setattr(Cluster, "gather", counted)
    split[0].to_parquet(tmp_path / "ratings.parquet", row_group_size=len(split[0]) // 4 + 1)
    frame = dd.read_parquet(tmp_path / "ratings.parquet", split_row_groups=True)
    model = catmc.Completer(quick=True).fit(frame)
    assert sum(arrivals) == model.held_out_.cells
    monkeypatch.setattr(picks, "_SAMPLE_ROWS", (100, 100))  # the rows that choose its settings
    model.top(2)
    assert sum(arrivals) < len(split[0]) / 3
    assert len(model._fit.store.settled.model.means) == 0
    arrivals.clear()
    model.save(tmp_path / "model.catmc")
    assert sum(arrivals) == len(split[0])
    assert max(arrivals) < len(split[0]) / 3


def test_each_worker_holds_its_share(client, spread):
    blocks = spread._fit.store.blocks
    holders = client.who_has(blocks)
    sizes = client.nbytes([block.key for block in blocks], summary=False)
    for worker in client.nthreads():
        share = sum(size for key, size in sizes.items() if worker in holders[key])
        assert 0.2 < share / sum(sizes.values()) < 0.8


@pytest.mark.parametrize("where", ["cluster", "file"])
def test_bulk_predict_and_top(spread, saved, split, where):
    loaded = catmc.load(saved)
    model = spread if where == "cluster" else loaded
    cells = pd.concat([split[1], pd.DataFrame([[-5, 1, 3], [7, -5, 3]], columns=NAMES)])
    result = model.predict_frame(partitioned(cells, 3)).compute()
    assert sorted(result[list(NAMES)].values.tolist()) == sorted(cells.values.tolist())
    assert sorted(result[~result.seen].user) == [-5, 7]
    with pytest.warns(UserWarning, match="not seen"):
        chances = loaded.predict_proba(result.user, result.item)
    np.testing.assert_array_equal(result[[f"p({k})" for k in range(1, 6)]], chances)
    np.testing.assert_array_equal(result.prediction, chances.argmax(axis=1) + 1)
    np.testing.assert_allclose(result.expected, chances @ np.arange(1, 6))
    lists = model.top_frame(2).compute().reset_index(drop=True)
    pd.testing.assert_frame_equal(lists, loaded.top(2).to_pandas())


def test_fold_in_keeps_the_rows_on_the_workers(spread, saved):
    model, loaded = catmc.Completer(), catmc.load(saved)
    model._state = spread._state
    item = int(loaded.top(1, rows=[7])["column"][0].as_py())
    lines = pd.DataFrame([[7, item, 5], [-1, 2, 1], [-1, 3, 2]], columns=NAMES)
    for one in (model, loaded):
        one.fold_in(catmc.Observations.from_long(lines, *NAMES))
    asked = [7, -1, 10], [4, 4, 4]
    np.testing.assert_array_equal(model.predict_proba(*asked), loaded.predict_proba(*asked))
    assert len(model._fit.store.settled.ids) == 0
    assert len(model.collect().observations_) == len(loaded.observations_)


def test_untidy_partitions_read_as_on_one_machine(client, split):
    frame = split[0][:12_000].assign(user=lambda lines: "u" + lines.user.astype(str))
    frame = frame.assign(rating=frame.rating.mask(frame.index % 50 == 0), time=0)
    frame = pd.concat([frame, frame[1:40].assign(rating=2.0)], ignore_index=True)
    parts = [frame[:0], frame[:3], frame[3:7000], frame[7000:]]
    lazy = dd.concat([partitioned(part, 1) for part in parts])
    ages = pd.DataFrame({"user": ["u7", "u10", "nobody"], "age": [20, 50, 35]})
    models = [
        catmc.Completer(quick=True).fit(
            catmc.Observations.from_long(lines, *NAMES, categories=range(7), duplicates="last"),
            row_features=ages,
        )
        for lines in (frame, lazy)
    ]
    asked = ["nobody", "u7"], [1, 2]
    np.testing.assert_allclose(*(model.predict_proba(*asked) for model in models), atol=1e-3)
    here, there = (model.observations_ for model in models)
    assert here.rows.ids.tolist() == there.rows.ids.tolist()
    assert here.scales == there.scales
    np.testing.assert_array_equal(here.cells.codes(), there.cells.codes())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(time=0), "name them with Observations.from_long"),
        (lambda f: f.assign(rating=np.nan), "no observed cells"),
        (lambda f: f.assign(user=f.user.mask(f.index == 99)), "partition 3.*no 'user'"),
        (lambda f: pd.concat([f, f[:1].assign(rating=f.rating[0] % 5 + 1)]), "is given as both"),
    ],
)
def test_bad_frames_are_refused(client, split, change, message):
    with pytest.raises(catmc.InputError, match=message):
        catmc.Completer().fit(partitioned(change(split[0][:100])))


@pytest.mark.parametrize("names", [NAMES, NAMES[:2]])
def test_neighbours_and_lists_are_those_of_one_machine(client, names):
    """Items come in series of three, which a user picks together and rates alike."""
    rng = np.random.default_rng(0)
    user, series = np.divmod(rng.choice(1500 * 60, 9000, replace=False), 60)
    scores = rng.normal(3, 1.2, (9000, 1)) + 0.5 * rng.normal(size=(9000, 3))
    columns = (
        user.repeat(3),
        (3 * series[:, None] + range(3)).ravel(),
        scores.round().clip(1, 5).ravel(),
    )
    lines = pd.DataFrame(dict(zip(NAMES, columns, strict=True))).sample(frac=0.8, random_state=0)
    here, there = (
        catmc.Completer(n_jobs=1, max_rank=4).fit(catmc.Observations.from_long(frame, *names))
        for frame in (lines, partitioned(lines, 2))
    )
    assert len(there._fit.store.blocks) == 2
    ours, theirs = (model.top(1).to_pandas() for model in (here, there))
    assert (ours.column == theirs.column).mean() > 0.99
    np.testing.assert_allclose(ours.score, theirs.score, atol=5e-3)
    if len(names) == 3:
        weights = [model._fit.store.settled.model.neighbours.weights for model in (here, there)]
        np.testing.assert_allclose(*weights, atol=0.01)
    with pytest.raises(catmc.InputError, match="cannot use times"):
        catmc.Observations.from_long(partitioned(lines), "user", "item", time="rating")


def test_a_single_cell(client):
    model = catmc.Completer().fit(partitioned(pd.DataFrame([["a", "b", 3]], columns=NAMES), 1))
    assert model.observations_.is_clicks
    assert model.top().num_rows == 0


def test_rows_on_a_closed_cluster_are_a_clear_error(client, split):
    with Client(client.scheduler.address):
        model = catmc.Completer(max_iter=2).fit(partitioned(split[0][:500], 1))
    with pytest.raises(catmc.InputError, match="save or collect before closing"):
        model.predict(split[0].user[:1], split[0].item[:1])


def test_a_job_too_large_for_the_workers_is_refused(client, split, monkeypatch):
    monkeypatch.setattr(Cluster, "memory", lambda self: [10**6, 10**6])
    with pytest.raises(catmc.InputError, match=r"MB of memory on each worker.*Add workers"):
        catmc.Completer().fit(partitioned(split[0]))


def test_values_arrive_aligned_and_writable():
    array = np.arange(5000, dtype=np.float32)[1:]
    arrived = pickle.loads(pickle.dumps(WorkerValue({"array": array}, 0))).value["array"]
    np.testing.assert_array_equal(arrived, array)
    assert arrived.flags.writeable and arrived.ctypes.data % 64 == 0


def test_the_command_line(client, spread, saved, split, tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", "from catmc.cli import main; main()", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr

    there = "--scheduler", client.scheduler.address
    coded = pd.concat([split[0], split[1][:9].assign(rating=-9)])
    partitioned(coded).to_parquet(tmp_path / "ratings", write_index=False)
    told = run("fit", "ratings", "--long", "1,2,rating", "--missing", "-9", "-o", "m", *there)
    assert f"{len(split[0]):,} cells" in told
    model, test = catmc.load(tmp_path / "m"), split[1]
    assert log_loss(model, test) == pytest.approx(log_loss(spread, test), abs=1e-3)

    cells = pd.concat([test, test[:1].assign(user=-1)])
    partitioned(cells, 3).to_parquet(tmp_path / "cells", write_index=False)
    assert "1 row ids" in run("predict", "m", "cells", "-o", "p.parquet", *there)
    result = pd.read_parquet(tmp_path / "p.parquet")
    assert result.user.tolist() == cells.user.tolist()
    np.testing.assert_allclose(
        result.expected[:-1], model.expected(test.user, test.item), atol=1e-6
    )
    run("top", "m", "-n", "2", "-o", "top.csv", *there)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "top.csv"), model.top(2).to_pandas())


@pytest.mark.skipif(sys.platform == "win32", reason="it needs SIGKILL")
def test_a_killed_worker_changes_nothing(client, spread, split):
    expected = spread.predict_proba(split[1].user, split[1].item)
    victim, calls = min(client.run(os.getpid).values()), []

    def kill(stage, done):
        calls.append(stage)
        if calls.count("Fitting factors") == 5:
            os.kill(victim, signal.SIGKILL)

    model = catmc.Completer().fit(partitioned(split[0]), progress=kill)
    assert calls.count("Fitting factors") > 6
    assert victim not in client.run(os.getpid).values()
    assert model.report_.trace == spread.report_.trace
    np.testing.assert_array_equal(model.predict_proba(split[1].user, split[1].item), expected)
