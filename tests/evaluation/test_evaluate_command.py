"""`catmc evaluate`."""

import json

import numpy as np
import pandas as pd
import pytest

import catmc
from catmc.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["evaluate", *arguments, "--threads", "1"])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def tables(tmp_path):
    """Numbers and text, with one label spelled in two ways in different columns."""
    rng = np.random.default_rng(0)
    trait = rng.normal(size=(200, 1)) + 0.5 * rng.normal(size=(200, 4))
    whole = pd.DataFrame(np.digitize(trait[:, :2], [-1, 0, 1]).astype(str), columns=["a", "b"])
    whole["c"] = np.where(trait[:, 2] > 0, "Red", "Blue")
    whole["d\x1b[2J"] = np.where(trait[:, 3] > 0, "red", "green")
    holed = whole.mask(rng.random(whole.shape) < 0.2)
    whole.to_csv(tmp_path / "whole.csv", index=False)
    holed.to_csv(tmp_path / "holed.csv", index=False)
    return whole, holed


def test_the_command_agrees_with_python(run, tables):
    code, out, _ = run("holed.csv", "--holdout", "0.3", "--seed", "4", "--json")
    expected = catmc.evaluate(tables[1], holdout=0.3, random_state=4, n_jobs=1).overall
    assert code == 0 and json.loads(out)["overall"]["log_loss"] == pytest.approx(expected.log_loss)


def test_a_list_of_cells_and_a_whole_table_score_the_same(run, tables):
    whole, holed = tables
    whole.where(holed.isna()).stack().dropna().rename("value").rename_axis(
        ["row", "column"]
    ).to_csv("cells.csv")
    found = [
        json.loads(run("holed.csv", "--test", f, "--json")[1]) for f in ("cells.csv", "whole.csv")
    ]
    assert found[0]["overall"]["cells"] == holed.isna().sum().sum()
    assert found[0]["overall"]["log_loss"] == pytest.approx(found[1]["overall"]["log_loss"])


def test_long_files(run, tables):
    lines = tables[0][["a", "b"]].stack().rename("stars").rename_axis(["who", "what"])
    lines[lines.index.get_level_values(0) % 5 > 0].to_csv("train.csv")
    lines[:100].to_csv("test.csv")
    code, out, _ = run("train.csv", "--long", "who,what,stars", "--test", "test.csv")
    assert code == 0 and "Scored 20 cells" in out and "80 test cells are also in the data" in out
    assert "true category" in out


def test_the_report_is_written_and_the_terminal_is_safe(run, tables, tmp_path):
    code, out, err = run("holed.csv", "--folds", "2", "--report", "page.html", "--quiet")
    assert (code, err) == (0, "")
    assert "log loss" in out and "\x1b" not in out
    assert "holed.csv" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--report", "holed.csv"], "would replace"),
        (["--holdout", "20"], "between 0 and 1"),
        (["--test", "holed.csv"], "also in the data"),
    ],
)
def test_bad_input_exits_2_and_changes_nothing(run, tables, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    code, out, err = run("holed.csv", *arguments)
    assert (code, out) == (2, "") and message in err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
