"""`catmc complete` and `catmc inspect` on tables."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from catmc import complete


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize("method", ["auto", "convex"])
def test_the_same_fills_as_in_python(method, catmc, survey):
    summary = catmc(f"complete survey.csv -o out.csv --method {method} --rule median").err
    filled = read("out.csv")
    assert filled.equals(complete(read("survey.csv"), method, rule="median"))
    assert filled.where(survey != "", "").equals(survey)
    assert f"Filled {(survey == '').sum().sum()} cells" in summary
    assert "commonest answer" in summary


def test_probabilities_list_exactly_the_fills(catmc, survey):
    summary = catmc("complete survey.csv -o out.csv --probabilities p.csv --min-confidence 0.7").err
    listed, filled = pd.read_csv("p.csv"), read("out.csv")
    rebuilt = survey.copy()
    for cell in listed.itertuples():
        rebuilt.loc[cell.row, cell.column] = cell.fill
    assert rebuilt.equals(filled)
    assert len(listed) == (filled != survey).sum().sum()
    assert (listed["line"] == listed["row"] + 2).all()
    chances = listed[["p(Disagree)", "p(Neutral)", "p(Agree)"]]
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    assert (chances.max(axis=1) == listed["probability"]).all()
    assert listed["probability"].min() >= 0.7
    assert f"{(filled == '').sum().sum()}  below --min-confidence" in summary


def test_draws_are_stacked_for_mice(catmc, survey):
    survey.loc[0, "q0"], survey.loc[1, "q0"] = "agree ", "?"
    survey.to_csv("survey.csv", index=False)
    stacked = read(io.StringIO(catmc("complete survey.csv --draws 3").out))
    assert stacked[".imp"].tolist() == [str(n) for n in range(4) for _ in range(200)]
    assert stacked[".id"].tolist() == [str(n + 1) for n in range(200)] * 4
    blocks = stacked.iloc[:, 2:].to_numpy().reshape(4, *survey.shape)
    given = survey.replace({"": "NA", "?": "NA", "agree ": "Agree"}).to_numpy()
    np.testing.assert_array_equal(blocks[0], given)
    assert (blocks[1:] != "NA").all()
    assert (blocks[:, given != "NA"] == given[given != "NA"]).all()
    assert (blocks[1] != blocks[2]).any()


def test_summary_and_missing_codes(catmc, survey):
    survey.loc[:2, "q0"] = ["agree ", "Refused", "Refused"]
    survey.to_csv("survey.csv", index=False)
    summary = catmc("complete survey.csv -o out.csv").err
    assert "Read 'agree ' as 'Agree' in q0." in summary
    assert "2  coded as no answer: q0" in summary
    assert catmc("complete survey.csv -o out.csv --missing q0=Refused -q").err == ""
    assert "Refused" not in Path("out.csv").read_text()


def test_nothing_to_fill(catmc):
    Path("full.csv").write_bytes(b"a;b\r\n1;2\r\n\r\n2;1")
    assert "nothing to fill" in catmc("complete full.csv -o out.csv").err
    assert Path("out.csv").read_bytes() == b"a;b\r\n1;2\r\n\r\n2;1"


def test_rows_without_answers_and_columns_of_one_value(catmc):
    Path("in.csv").write_text("id,a,b\nr1,7,p\nr2,7,q\nr3,,\n\nr4,7,p\n")
    assert catmc("complete in.csv").out == "id,a,b\nr1,7,p\nr2,7,q\nr3,,\n\nr4,7,p\n"


def test_inspect_writes_a_schema_that_can_be_edited(catmc, survey):
    shown = catmc("inspect survey.csv --write-schema s.toml").out
    assert "id: id\n" in shown
    assert "categories: Disagree < Neutral < Agree" in shown
    assert catmc("complete survey.csv --schema s.toml").out == catmc("complete survey.csv").out
    Path("s.toml").write_text(
        Path("s.toml").read_text().replace("\nfill = true", "\nfill = false", 1)
    )
    catmc("complete survey.csv --schema s.toml -o out.csv")
    assert (read("out.csv") == "").any().tolist() == [False, True, *[False] * 5]


def test_a_saved_model_fills_new_rows(catmc, survey):
    catmc("fit survey.csv -o model.catmc --no-rows")
    Path("new.csv").write_text("q5,q4,q3,q2,q1,q0\nAgree,Agree,Agree,Agree,Huh,\n")
    filled = catmc("complete new.csv --model model.catmc")
    assert filled.out.endswith("Huh,Agree\n")
    assert "not seen in fitting" in filled.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nowhere.csv -o out.csv", "nowhere.csv"),
        ("survey.csv -o survey.csv", "--overwrite"),
        ("survey.csv -o ./link.csv", "--overwrite"),
        ("survey.csv -o out.csv --probabilities survey.csv --overwrite", "would replace"),
        ("survey.csv -o out.csv --probabilities out.csv", "would replace"),
        ("survey.csv -o no/out.csv", "does not exist"),
        ("survey.csv -o out.xls", "does not write"),
        ("survey.csv -o out.csv --probabilities p.mtx", "Matrix Market"),
        ("survey.csv -o out.csv --schema survey.csv", "not TOML"),
        ("survey.csv -o out.csv --long a", "ROW,COLUMN"),
        ("survey.csv -o out.csv --long id,q1,q9", "no column 'q9'"),
        ("survey.csv -o out.csv --encoding klingon", "not known"),
        ("survey.csv -o out.csv --draws 2 --method convex", "--draws"),
        ("survey.csv -o out.csv --all-cells", "--long"),
        ("empty.csv -o out.csv", "no observed cells"),
    ],
)
def test_bad_input_writes_nothing(line, message, catmc, survey):
    Path("empty.csv").write_text("id,a\nr1,\nr2,NA\n")
    Path("link.csv").symlink_to("survey.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in catmc(f"complete {line}", status=2).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_overwrite_when_asked(catmc, survey):
    catmc("complete survey.csv -o survey.csv --overwrite")
    assert (read("survey.csv") != "").all().all()


def test_standard_input_and_output(catmc, survey):
    command = [sys.executable, "-m", "catmc", "complete", "-"]
    done = subprocess.run(command, input=Path("survey.csv").read_bytes(), capture_output=True)
    assert done.stdout.decode() == catmc("complete survey.csv").out


def test_help_loads_no_heavy_library():
    code = "import sys, catmc.cli; print({'numpy', 'numba', 'pyarrow', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_surprises_find_a_planted_error(catmc, survey):
    survey.iloc[7, 1:] = ["Agree"] * 5 + ["Disagree"]
    survey.to_csv("survey.csv", index=False)
    found = pd.read_csv(io.StringIO(catmc("surprises survey.csv -n 5").out))
    assert [9, "q5", "Agree"] in found[["line", "column", "likeliest"]].to_numpy().tolist()


def test_demo(catmc):
    shown = catmc("demo").out
    assert "392 votes are unknown" in shown
    assert "held-out" in shown


def test_the_summary_counts_follow_ups_that_a_filled_gate_opens(catmc):
    rng = np.random.default_rng(0)
    smokes = rng.random(300) < 0.5
    table = pd.DataFrame(
        {"smokes": np.where(smokes, "Yes", "No"), "cough": smokes ^ (rng.random(300) < 0.1)}
    )
    table["brand"] = np.where(smokes, rng.choice(["light", "strong"], 300), None)
    table["dummy"] = np.where(table.cough, "coughs", "clear")
    table.mask((rng.random(table.shape) < 0.3) & [True, False, True, False]).to_csv(
        "in.csv", index=False
    )
    told = catmc("complete in.csv -o out.csv").err
    before, after = (int((read(name) == "").to_numpy().sum()) for name in ("in.csv", "out.csv"))
    assert f"Filled {before - after} cells." in told
    assert f"Left {after} cells unfilled" in told
    assert "dummy is a recode of cough" in told
