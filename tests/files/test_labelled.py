"""SPSS, Stata and Parquet files keep their declarations."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from catmc import InputError

LABELS = {1: "Low", 2: "High", 8: "Don't know", 9: "Missing data"}


@pytest.fixture
def sav(tmp_path):
    table = pd.DataFrame(
        {
            "coded": [1, 2, 1, 2, 8, 9, np.nan],
            "plain": [1, 2, 1, 2, 1, 2, np.nan],
            "ranged": [1, 2, 1, 2, 1, 2, -5],
            "word": ["é", "z", "é", "z", "z", "z", ""],
            "full": [1, 2, 2, 1, 1, 2, 1],
            "day": [datetime.date(2024, 1, 1)] * 6 + [None],
        }
    )
    pyreadstat.write_sav(
        table,
        tmp_path / "in.sav",
        file_label="Survey",
        column_labels={"coded": "Satisfaction"},
        note=["first", "second"],
        variable_value_labels={"coded": LABELS},
        missing_ranges={"coded": [8, 9], "ranged": [{"lo": -9, "hi": -1}]},
        variable_measure={"coded": "ordinal"},
        row_compress=True,
    )
    return tmp_path / "in.sav"


def test_spss(sav, complete):
    (old, before), (new, after) = (
        pyreadstat.read_sav(path, user_missing=True) for path in (sav, complete(sav)[1])
    )
    old.loc[5, "coded"], old.loc[6, ["plain", "ranged", "word"]] = 1, [1, 1, "z"]
    pd.testing.assert_frame_equal(new, old)
    for key in vars(before).keys() - {"creation_time", "modification_time"}:
        assert getattr(after, key) == getattr(before, key), key
    assert complete.remarks == []


def test_labels_go_with_a_change_of_format(sav, complete):
    about = pyreadstat.read_dta(complete(sav, ".dta")[1])[1]
    coded = {1: "Low", 2: "High", "a": "Don't know", "b": "Missing data"}
    assert about.variable_value_labels == {"coded": coded, "ranged": {"a": "-5"}}
    assert complete(sav, ".csv")[1].read_text("utf-8").splitlines()[6] == "1,2,2,z,2,2024-01-01"
    assert "plain values in coded." in complete.remarks[0]
    assert "labels" in complete.remarks[1]


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_stata_changes_only_the_bytes_of_its_holes(version, order, complete, tmp_path):
    def write(path, small, real, word):
        table = {
            "small": pd.array([1, 2, 1, 2, small], dtype="Int8"),
            "real": np.array([0.5, 1.5, 0.5, 1.5, real], np.float32),
            "word": ["aé", "bbb", "aé", "bbb", word],
            "full": [1.0, 2, 2, 1, 2],
        }
        pd.DataFrame(table).to_stata(
            path,
            version=version,
            byteorder=order,
            write_index=False,
            time_stamp=datetime.datetime(2024, 1, 1),
            value_labels={"small": {1: "Low", 2: "High"}},
        )
        return path

    output = complete(write(tmp_path / "in.dta", None, np.nan, ""))[1]
    assert output.read_bytes() == write(tmp_path / "wanted.dta", 1, 0.5, "aé").read_bytes()


def test_stata_forgets_a_sort_order_that_fills_break(complete, tmp_path):
    source = tmp_path / "in.dta"
    pd.DataFrame({"q": [1, 1, 2, 2, np.nan]}).to_stata(source, version=118, write_index=False)
    source.write_bytes(source.read_bytes().replace(b"<sortlist>\0", b"<sortlist>\1"))
    assert b"<sortlist>\0\0\0\0</sortlist>" in complete(source)[1].read_bytes()


def test_stata_tagged_missing(complete, tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"q": pd.Series([1, 2, 1, 2, "a", "r"], dtype=object)}),
        tmp_path / "in.dta",
        missing_user_values={"q": ["a", "r"]},
        variable_value_labels={"q": {"r": "Refused"}},
    )
    filled = pyreadstat.read_dta(complete(tmp_path / "in.dta")[1], user_missing=True)[0]
    assert filled["q"].tolist()[4:] == [1, "r"]


def test_parquet(complete, tmp_path):
    def table(last):
        levels = pd.Categorical(["b", "a", "b", last and "z"], ["z", "b", "a"], ordered=True)
        small = pd.array([1, 2, 1, last and 1], dtype="Int8")
        return pd.DataFrame(
            {"level": levels, "small": small, "full": [1, 2, 2, 1]},
            pd.Index(list("wxyz"), name="id"),
        )

    table(None).to_parquet(tmp_path / "in.parquet", compression="zstd")
    output = complete(tmp_path / "in.parquet")[1]
    pd.testing.assert_frame_equal(pd.read_parquet(output), table(True))
    assert pq.read_metadata(output).row_group(0).column(0).compression == "ZSTD"


def test_text_to_a_typed_format(complete):
    output = complete("id;q;price\n007;1;2,5\n008;;x\n009;1;x\n010;2;x\n", ".parquet")[1]
    table = pq.read_table(output)
    assert table.schema.types == [pa.string(), pa.int64(), pa.string()]
    assert table.to_pylist()[1] == {"id": "008", "q": 1, "price": "x"}


@pytest.mark.parametrize("suffix", [".sav", ".dta", ".parquet", ".xlsx"])
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9])
def test_a_truncated_file(suffix, share, complete, tmp_path):
    whole = complete("a,b\n" + "1,x\n2,y\n" * 500, suffix)[1].read_bytes()
    source = tmp_path / f"cut{suffix}"
    source.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match="cut"):
        complete(source)
