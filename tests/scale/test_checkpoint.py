"""A killed fit resumes to the same result, and only ever from its own checkpoint."""

import signal
import stat
import subprocess
import sys

import numpy as np
import pytest

import catmc
from catmc.runtime import archive

NAMES = "user", "item", "rating"
KILLED = """
import os, signal, sys
from catmc.cli import main
from catmc.runtime.monitor import Monitor

reports = []
def report(self, stage, done):
    reports.append(stage)
    if len(reports) == 7:
        os.kill(os.getpid(), signal.SIGKILL)
Monitor.report = report
main(sys.argv[1:])
"""


class Crash(Exception):
    pass


@pytest.fixture(scope="module")
def ratings(split):
    return catmc.Observations.from_long(split[0], *NAMES)


@pytest.fixture(scope="module")
def whole(ratings):
    """An undisturbed fit, and how many times it reported."""
    reports = []
    model = catmc.Completer(n_jobs=1).fit(ratings, progress=lambda *_: reports.append(0))
    return model, len(reports)


def crashed(ratings, path, after, **options):
    reports = []

    def crash(stage, done):
        reports.append(stage)
        if len(reports) == after:
            raise Crash

    with pytest.raises(Crash):
        catmc.Completer(checkpoint=path, checkpoint_every=0, n_jobs=1, **options).fit(
            ratings, progress=crash
        )


def assert_same(model, other):
    assert model.report_ == other.report_
    np.testing.assert_array_equal(model.model_.moments, other.model_.moments)
    np.testing.assert_array_equal(model.held_out_.conformity, other.held_out_.conformity)


@pytest.fixture(autouse=True)
def after_every_sweep(monkeypatch):
    monkeypatch.setattr("catmc.methods.factors.checkpoint._WRITING_SHARE", np.inf)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.8, 1.0])
def test_a_fit_resumes_to_the_same_result(ratings, whole, tmp_path, share):
    path, after, reports = tmp_path / "fit.checkpoint", round(share * whole[1]), []
    crashed(ratings, path, after)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    (tmp_path / ".0123abcd-fit.checkpoint").touch()  # as a kill in mid-write leaves
    model = catmc.Completer(checkpoint=path, n_jobs=2)
    model.fit(ratings, progress=lambda *_: reports.append(0))
    assert_same(model, whole[0])
    assert len(reports) <= whole[1] - after + 1
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def table():
    """Clusters on top of factors, so that members of each kind are refitted."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((2500, 2)) @ rng.standard_normal((2, 12))
    scores += 2 * np.sin(3 * scores[:, ::-1]) + rng.standard_normal(scores.shape)
    return np.where(rng.random(scores.shape) < 0.2, np.nan, np.digitize(scores, [-1.5, 0, 1.5]))


@pytest.mark.parametrize("share", [0.1, 0.4, 0.55, 0.7, 0.85, 1.0])
def test_a_table_resumes_to_the_same_result(table, tmp_path, monkeypatch, share):
    path, writes, write = tmp_path / "fit.checkpoint", [], archive.write

    def fit(crash_after=None):
        def counted(*arguments):
            writes.append(write(*arguments))
            if len(writes) == crash_after:
                raise Crash

        writes.clear()
        monkeypatch.setattr(archive, "write", counted)
        return catmc.Completer(checkpoint=path, checkpoint_every=0, n_jobs=1).fit(table)

    whole, total = fit(), len(writes)
    assert len(whole.model_.members) > 1
    with pytest.raises(Crash):
        fit(round(share * total))
    resumed = fit()
    assert len(writes) == total - round(share * total)
    assert resumed.report_ == whole.report_
    np.testing.assert_array_equal(resumed.fills(table)[3], whole.fills(table)[3])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", ["cell", "seed", "option", "damage"])
def test_another_checkpoint_is_never_used(ratings, split, whole, tmp_path, change):
    path, frame = tmp_path / "fit.checkpoint", split[0].copy()
    frame.loc[0, "rating"] = frame.rating[0] % 5 + 1
    options = {"seed": {"random_state": 1}, "option": {"max_rank": 6}}.get(change, {})
    other = catmc.Observations.from_long(frame, *NAMES) if change == "cell" else ratings
    crashed(other, path, 5, **options)
    if change == "damage":
        path.write_bytes(path.read_bytes()[:-5000])
    with pytest.warns(UserWarning, match="other data or options"):
        assert_same(catmc.Completer(checkpoint=path).fit(ratings), whole[0])


def test_a_file_that_is_no_checkpoint_is_left_alone(ratings, whole, tmp_path):
    path = tmp_path / "model.catmc"
    whole[0].save(path)
    before = path.read_bytes()
    with pytest.raises(catmc.InputError, match="not a checkpoint"):
        catmc.Completer(checkpoint=path).fit(ratings)
    assert path.read_bytes() == before


def test_a_saved_model_forgets_the_checkpoint(ratings, tmp_path):
    catmc.Completer(checkpoint=tmp_path / "c", quick=True).fit(ratings).save(tmp_path / "m")
    assert catmc.load(tmp_path / "m").checkpoint is None


@pytest.mark.skipif(sys.platform == "win32", reason="it needs SIGKILL")
def test_the_command_resumes_after_kill_9(split, whole, tmp_path, capsys):
    from catmc.cli import main

    split[0].to_parquet(tmp_path / "r.parquet")
    arguments = ["fit", str(tmp_path / "r.parquet"), "--long", ",".join(NAMES)]
    arguments += ["-o", str(tmp_path / "m"), "--checkpoint-every", "0"]
    done = subprocess.run([sys.executable, "-c", KILLED, *arguments], capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.checkpoint", "r.parquet"]
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    told = capsys.readouterr().err
    assert "m.checkpoint" in told and "Warning" not in told
    assert_same(catmc.load(tmp_path / "m"), whole[0])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "r.parquet"]
