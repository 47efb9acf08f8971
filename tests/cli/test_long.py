"""Files of one line per cell, and the commands that use a saved model."""

import io
import signal
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from catmc import Completer, Observations, load
from catmc.cli.console import session
from catmc.files import limits
from catmc.runtime.monitor import Monitor

LONG = "--long user,item,rating"


def fitted(ratings):
    return Completer().fit(Observations.from_long(ratings, "user", "item", "rating"))


def table(done):
    return pd.read_csv(io.StringIO(done.out))


def test_long_data_needs_the_option(catmc, ratings):
    assert f"Add {LONG}." in catmc("complete ratings.csv", status=2).err
    ratings.to_csv("bare.tsv", sep="\t", header=False, index=False)
    assert "Add --long 1,2,3." in catmc("fit bare.tsv -o m", status=2).err
    assert "catmc predict" in catmc(f"complete ratings.csv {LONG}", status=2).err


def test_a_narrow_table_is_not_taken_for_long_data(catmc):
    rng = np.random.default_rng(0)
    cells = {"age": rng.integers(18, 90, 300), "pay": rng.integers(20, 99, 300), "q": [1, 2] * 150}
    pd.DataFrame(cells).to_csv("in.csv", index=False)
    assert "age: numeric" in catmc("inspect in.csv").out


@pytest.mark.parametrize(("name", "separator"), [("u.data", "\t"), ("ratings.dat", "::")])
def test_movielens_files_get_their_blank_lines_filled(name, separator, catmc, ratings):
    def lines(values):
        rows = zip(ratings["user"], ratings["item"], values, strict=True)
        return "".join(separator.join(map(str, [*row, 881250949])) + "\n" for row in rows)

    blank = ratings.index % 10 == 5
    Path(name).write_text(lines(ratings["rating"].astype(object).mask(blank, "")))
    predicted = fitted(ratings[~blank]).predict(ratings["user"], ratings["item"])
    assert catmc(f"complete {name}").out == lines(ratings["rating"].mask(blank, predicted))


def test_all_cells(catmc, ratings, monkeypatch):
    ratings.assign(note="kept").to_csv("ratings.csv", index=False)
    grid = table(catmc(f"complete ratings.csv {LONG} --all-cells"))
    assert grid[: len(ratings)].equals(ratings.assign(note="kept"))
    assert len(grid) == len(grid.groupby(["user", "item"])) == 60 * 20
    added = grid[len(ratings) :]
    assert (added["rating"] == fitted(ratings).predict(added["user"], added["item"])).all()
    monkeypatch.setattr(limits, "MAX_IMPLIED_CELLS", 1000)
    assert "60 x 20" in catmc(f"complete ratings.csv {LONG} --all-cells", status=2).err


@pytest.mark.parametrize("dense", [False, True])
def test_matrix_market(dense, catmc, ratings):
    cells = ratings["user"] - 1, ratings["item"] - 1
    matrix = scipy.sparse.coo_array((ratings["rating"] - 1, cells), (61, 20))
    if dense:
        matrix = np.full((61, 20), np.nan)
        matrix[cells] = ratings["rating"] - 1
    scipy.io.mmwrite("in.mtx", matrix, comment="stars")
    catmc("complete in.mtx -o out.mtx")
    filled = scipy.io.mmread("out.mtx")
    assert filled.size == 61 * 20
    filled = filled if dense else filled.toarray()
    assert (filled[cells] == ratings["rating"] - 1).all()
    assert set(filled.ravel()) <= set(range(5))
    assert "%stars" in Path("out.mtx").read_text()


def test_matrix_market_from_other_files(catmc, ratings):
    Path("table.csv").write_text("a,b,c\n1,2,2\n2,1,\n2,2,2\n")
    catmc("complete table.csv -o table.mtx")
    assert scipy.io.mmread("table.mtx").toarray()[:, :2].tolist() == [[1, 2], [2, 1], [2, 2]]
    ratings[["rating", "item", "user"]].to_csv("ratings.csv", index=False)
    catmc(f"complete ratings.csv {LONG} --all-cells -o grid.mtx")
    grid = scipy.io.mmread("grid.mtx").toarray()
    assert (grid[ratings["user"] - 1, ratings["item"] - 1] == ratings["rating"]).all()


@pytest.mark.parametrize(
    ("line", "message"),
    [("1,1,5\n1,1,4", "given as both"), ("1,,5", "line 3, has no 'item'")],
)
def test_bad_lines(line, message, catmc):
    Path("in.csv").write_text(f"user,item,rating\n2,2,3\n{line}\n")
    assert message in catmc(f"fit in.csv {LONG} -o m", status=2).err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_fit_predict_and_top_match_python(suffix, catmc, ratings):
    ratings.to_parquet("ratings.parquet")
    catmc(f"fit ratings.{suffix} {LONG} -o model.catmc")
    model = fitted(ratings)
    Path("cells.csv").write_text("item,user\n3,1\n2,7\n3,999\n")
    done = catmc("predict model.catmc cells.csv")
    with pytest.warns(UserWarning, match="not seen"):
        wanted = model.predict_proba([1, 7, 999], [3, 2, 3])
    np.testing.assert_allclose(table(done).filter(like="p("), wanted, atol=1e-6)
    np.testing.assert_allclose(table(done)["expected"], wanted @ np.arange(1, 6), atol=1e-5)
    assert "not seen in fitting" in done.err
    Path("users.txt").write_text("user\n7\n1\n")
    best = table(catmc("top model.catmc -n 3 --rows users.txt"))
    assert best.iloc[:, 2].tolist() == model.top(3, rows=[7, 1])["column"].to_pylist()


def test_ids_stay_text_and_never_run_as_formulas(catmc, ratings):
    ratings["user"] = ratings["user"].map("{:03}".format)
    ratings["item"] = ratings["item"].map("=HYPERLINK({})".format)
    ratings.to_csv("ratings.csv", index=False)
    catmc(f"fit ratings.csv {LONG} -o model.catmc")
    assert catmc("predict model.catmc ratings.csv").out.split("\n")[1].startswith("001,'=HYPER")


def test_features_reach_a_row_without_cells(catmc, ratings):
    means = ratings.groupby("user")["rating"].mean().rename("mood").reset_index()
    extra = pd.DataFrame({"user": [100, 101], "mood": [1.5, 4.5]})
    pd.concat([means, extra]).to_csv("users.csv", index=False, sep=";", decimal=",")
    catmc(f"fit ratings.csv {LONG} -o model.catmc --row-features users.csv")
    low, high = load("model.catmc").expected([100, 101], [1, 1])
    assert high > low + 1


def test_an_interrupted_fit_is_saved(catmc, ratings, monkeypatch):
    def press_ctrl_c(monitor, stage, share):
        calls.append(stage)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)

    calls = []
    monkeypatch.setattr(Monitor, "report", press_ctrl_c)
    summary = catmc(f"fit ratings.csv {LONG} -o model.catmc").err
    model = load("model.catmc")
    assert model.report_.status == "interrupted"
    assert model.report_.message in summary
    assert model.predict_proba([1], [1]).sum() == pytest.approx(1)


def test_compiling_is_announced_only_when_it_happens(capsys):
    double = numba.njit(lambda x: 2 * x)
    for announced in (True, False):
        with session(quiet=False):
            double(1)
        assert ("Compiling" in capsys.readouterr().err) == announced


def test_clicks_times_and_lists(catmc, ratings):
    ratings.assign(day=pd.date_range("2024-01-01", periods=len(ratings))).to_csv(
        "r.csv", index=False
    )
    assert "clicks" in catmc("fit r.csv --long user,item -o m").err
    assert "needs ratings" in catmc("predict m r.csv", status=2).err
    first = table(catmc("top m -n 1"))
    first[["row", "column"]].to_csv("shown.csv", index=False)
    both = table(catmc("top m -n 2"))
    assert (
        table(catmc("top m -n 1 --exclude shown.csv")).column.tolist() == both.column[1::2].tolist()
    )

    catmc(f"fit r.csv {LONG} --time day -o m")
    model = load("m")
    assert model.observations_.times.min() == pd.Timestamp("2024-01-01").timestamp()
    assert len(table(catmc("predict m r.csv --time day"))) == len(ratings)
    assert (
        table(catmc("top m --liked 5")).column.tolist() == model.top(liked=5)["column"].to_pylist()
    )
    assert (
        table(catmc("similar m -n 2")).similar.tolist() == model.similar(n=2)["similar"].to_pylist()
    )
    pd.DataFrame({"item": range(1, 21), "year": range(20)}).to_csv("items.csv", index=False)
    told = catmc(
        f"evaluate r.csv {LONG} --time day --split time --top 3 --column-features items.csv"
    )
    assert "the latest 20%" in told.out and "NDCG@3" in told.out
