"""Outputs are no more readable than inputs, and nothing is left behind."""

import errno
import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import catmc
from catmc.cli.outputs import check_outputs
from catmc.files import save_table, writing
from catmc.runtime import atomic

posix = pytest.mark.skipif(sys.platform == "win32", reason="modes and signals")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)
    atomic.inputs.clear()


@posix
@pytest.mark.parametrize(
    ("source", "old", "wanted"),
    [
        (0o600, 0, 0o600),
        (0o640, 0, 0o640),
        (0o444, 0, 0o644),
        (0o600, 0o666, 0o600),
        (0o644, 0o640, 0o640),
    ],
)
@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_an_output_is_no_more_readable_than_its_input(source, old, wanted, name, tmp_path):
    for path, mode in ((tmp_path / "in.csv", source), (tmp_path / name, old)):
        if mode:
            path.touch()
            path.chmod(mode)
    check_outputs([str(tmp_path / name)], [str(tmp_path / "in.csv")])
    with writing(tmp_path / name) as scratch:
        assert scratch.stat().st_mode & 0o777 == 0o600
    assert (tmp_path / name).stat().st_mode & 0o777 == wanted


WRITER = """
import sys
from catmc.runtime.atomic import atomic_path
with atomic_path("out.csv") as scratch:
    scratch.write_text("private")
    print(flush=True)
    sys.stdin.read()
"""


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_no_scratch_file(name, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        atomic.check_writable(tmp_path / "other.csv")
        assert len(list(tmp_path.iterdir())) == 1  # a living run keeps its own
        writer.send_signal(getattr(signal, name))
        assert writer.wait() == -getattr(signal, name)
    if name == "SIGKILL":
        atomic.check_writable(tmp_path / "other.csv")
    assert not list(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".sav", ".dta", ".xpt"])
def test_a_write_that_fails_names_the_output_and_keeps_the_old_one(suffix, tmp_path):
    import resource

    target, limits = tmp_path / f"out{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    target.write_text("old")
    table = pa.table({"x": np.random.default_rng(0).random(3000)})
    with pytest.raises(OSError) as caught, writing(target) as scratch:
        save_table(table[:2], scratch)  # so that no import writes a file under the limit
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
        try:
            save_table(table, scratch)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, caught.value.filename) == (errno.EFBIG, str(target))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_names_that_are_long_or_too_long(tmp_path):
    with writing(tmp_path / f"{'n' * 250}.csv") as scratch:
        scratch.write_text("a")
    with pytest.raises(catmc.InputError, match=r"Cannot write .*n\.csv: File name too long"):
        check_outputs([str(tmp_path / f"{'n' * 300}.csv")], [])


def test_no_cell_can_drive_a_terminal(tmp_path, capsys, monkeypatch):
    remarks = save_table(pa.table({"a\x07": ["\x1b[2J", "\x9b1m"]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "a\\x07\n\\x1b[2J\n\\x9b1m\n"
    assert "Control characters" in remarks[0]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    with writing("-") as scratch:
        scratch.write_bytes(b"a\n\x1b[2J\n")
    assert capsys.readouterr().out == "a\n\\x1b[2J\n"
