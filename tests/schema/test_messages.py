"""What the summary and `inspect` say is true, and the options that they print work."""

import re
import shlex
import tomllib

import numpy as np
import pandas as pd
import pytest

from catmc.cli import summary
from catmc.cli.app import app
from catmc.data.frames import as_frame
from catmc.schema import Schema
from catmc.schema.accounts import accounts
from catmc.schema.long_shape import long_columns
from catmc.schema.toml import to_toml


def told(reading):
    return "\n".join(summary.describe_fills(list(accounts(reading)), 1, 1, None))


@pytest.mark.parametrize(
    "cells",
    [
        ["a", "b", "I don't know"] * 100,
        [1, None, 2, None, 3, None] * 50,
        ["ZA", "BW", "NA"] * 100,
        [*[1, 2, 3, 4, 5] * 59, *[0] * 5],
    ],
)
def test_the_printed_option_fills_the_cells(read_file, holes, cells):
    other = [*[1, 2, 3, 4, 5] * 59, *[0] * 5]
    table = pd.DataFrame({"asked": ["Yes", "No"] * 150, "other": other, "it's": cells})
    table = table if 0 in cells else table.drop(columns="other")
    reading = read_file(table)
    assert not holes(reading, "it's").any()
    option = shlex.split(re.search(r"--missing (.*?)\.?$", told(reading), re.MULTILINE)[1])
    assert holes(read_file(table, missing=option), "it's").any()


def test_a_guess_is_not_blamed_on_the_user(survey, read_file):
    table = survey.assign(ward_id=[11, 12, None] * 100)
    assert re.search("named as an id: ward_id\n.*fill = true", told(read_file(table)))
    stated = read_file(table, {"ward_id": {"fill": False}})
    assert "by the schema or the model: ward_id" in told(stated)


def test_markers_are_named_and_lists_are_capped(read_file):
    table = pd.DataFrame({f"q{n}": [f"yy{n}", f"YY{n}", "zz", "zz", "null"] * 4 for n in range(30)})
    text = told(read_file(table.assign(age=[".", *np.arange(19) * 7.3 % 11])))
    assert "Read 'null', '.' as holes in q0, q1, q2, q3 and 27 more." in text
    assert len(text.splitlines()) < 8


def test_inspect_counts_rows_gives_reasons_and_prints_no_controls(tmp_path, capsys):
    path = tmp_path / "in.csv"
    body = "".join(f"{n},a\x1b[2J,NA\n{n + 50},b\x9b\tc,2\n" for n in range(1, 9))
    path.write_text(f"id,x\x07,y\n{body}\n99,,\n100,a\x1b[2J,1\n", "utf-8")
    app(["inspect", str(path)], standalone_mode=False)
    shown = capsys.readouterr()
    assert "1 blank row besides" in shown.err
    assert "1 row without any answer" in shown.err
    assert "because its name says so" in shown.out
    assert "holes: NA" in shown.out
    app(["inspect", str(path), "--write-schema", "-"], standalone_mode=False)
    written = capsys.readouterr().out
    assert (shown.out + written).replace("\n", "").isprintable()
    assert tomllib.loads(written)["columns"]["x\x07"]["categories"] == ["a\x1b[2J", "b\x9b\tc"]


def test_a_written_schema_holds_every_setting(tmp_path):
    columns = {
        "age": {"kind": "numeric", "fill": True},
        "sum": {"kind": "numeric", "fill": False, "formula": "a + b", "skip_when": {"age": "< 16"}},
    }
    settings = {"groups": "school", "time": "wave", "weights": "w", "numbers": False}
    schema = Schema(columns, relations=({"kind": "one-hot", "columns": ["a", "b"]},), **settings)
    text = to_toml(schema.given(find_relations=False))
    (tmp_path / "s.toml").write_text(text)
    assert Schema.read(tmp_path / "s.toml") == schema
    assert "[[relations]]" in text


def test_the_hint_at_long_data_names_an_id_of_rows(rng):
    def hint(*names):
        found = long_columns(names, list(as_frame(panel[list(names)]).columns()))
        return found and [names[place] for place in found]

    panel = pd.DataFrame({"who": np.arange(240) // 4, "week": np.arange(240) % 4})
    panel = panel.assign(arm=panel["who"] % 2, pain=rng.integers(1, 6, 240), line=range(240))
    panel["mass"] = rng.normal(70, 9, 240)
    assert hint("week", "who", "pain") == ["who", "week", "pain"]
    assert hint("arm", "line", "pain") is None
    assert hint("arm", "mass", "pain") is None
    assert hint("who", "week", "arm", "mass") is None
