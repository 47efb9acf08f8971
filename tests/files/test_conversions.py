"""What one program wrote opens in another, and means the same there."""

import datetime
import decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from catmc import InputError
from catmc.data.frames import Change
from catmc.files import open_document
from catmc.files.formats.variable_names import legal_names
from catmc.files.rehearsal import rehearse
from catmc.files.stacking import save_stacked
from catmc.schema import survey_table

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("name", ["sample.xls.gz", "sample.ods", "sample.sas7bdat.gz"])
def test_formats_that_are_only_read(name, complete):
    lines = complete(SAMPLES / name, ".csv")[1].read_text().splitlines()
    assert [lines[0], *lines[4:7]] == ["id,size,colour", "4,2,blue", "5,1,red", "6,2,blue"]
    with pytest.raises(InputError, match="does not write"):
        complete(SAMPLES / name)


def test_old_stata_becomes_format_118(complete):
    output = complete(SAMPLES / "sample.dta")[1]
    assert b"<release>118<" in output.read_bytes()
    assert pd.read_stata(output)["size"].tolist() == [1, 2, 1, 2, 1, 2, 1, 2]


@pytest.mark.parametrize("suffix", [".xpt", ".por"])
def test_transport_files(suffix, complete):
    output = complete(complete("q,word\n1,a\n2,b\n,a\n1,b\n", suffix)[1])[1]
    table = pd.read_sas(output) if suffix == ".xpt" else pyreadstat.read_por(output)[0]
    assert table.iloc[:, 0].tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize("suffix", [".sav", ".zsav"])
def test_spss_keeps_its_whole_dictionary(suffix, complete):
    source = SAMPLES / "sample.sav"  # with a weight, an attribute, a set, long text and "@size"
    output = complete(source, suffix)[1]
    old, new = source.read_bytes(), output.read_bytes()
    end = old.index(b"\xe7\3\0\0\0\0\0\0")
    assert new[76:end] == old[76:end]
    assert new[:4] == (b"$FL3" if suffix == ".zsav" else b"$FL2")
    wanted = pyreadstat.read_sav(source)[0].fillna(1).replace({"colour": {"": "blue"}})
    pd.testing.assert_frame_equal(pyreadstat.read_sav(output)[0], wanted.replace("", "a"))
    assert open_document(source).columns([3])[0].notes.measure == "weight"


@pytest.mark.parametrize("how", [{}, {"row_compress": True}, {"compress": True}])
def test_spss_cases_of_any_kind(how, tmp_path):
    rng = np.random.default_rng(0)
    numbers = [np.nan, -0.0, -99, -100, 151, 152, 0.5, 1e300, 3]
    table = pd.DataFrame({f"n{k}": rng.choice(numbers, 50) for k in range(3)})
    for width in (7, 8, 255, 256, 504, 505, 800):
        table[f"t{width}"] = rng.choice(["", "b", ("abcdefg" * 200)[:width]], 50)
    table["last"] = 1.0
    pyreadstat.write_sav(table, tmp_path / "in.sav", **how)
    changes = {}
    for position, name in enumerate(table):
        value = max(table[name], key=len) if name[0] == "t" else 2.25
        changes[position] = Change(np.array([3, 49]), np.array([0, 0]), [value])
        table.loc[[3, 49], name] = value
    open_document(tmp_path / "in.sav").write(changes, tmp_path / "out.sav")
    pd.testing.assert_frame_equal(pyreadstat.read_sav(tmp_path / "out.sav")[0], table)


def test_names_that_the_programs_reserve(complete):
    header = ["in", "long", "by", "Q1", "q1", "str2", "1st", "v1st", "a b", "é" * 40, "_N", "x."]
    content = ",".join(header) + "\n" + "".join(",".join(n * 12) + "\n" for n in "1212")
    stata = pd.read_stata(complete(content, ".dta", header=True)[1], iterator=True)
    with stata:
        labels = stata.variable_labels()
    assert [label or name for name, label in labels.items()] == header
    assert list(labels)[:5] == ["v_in", "v_long", "by", "Q1", "q1"]
    spss = pyreadstat.read_sav(complete(content, ".sav", header=True)[1])[1].column_names
    assert spss[:8] == ["in", "long", "v_by", "Q1", "q1_2", "str2", "v1st_2", "v1st"]
    assert "Renamed 'by' to v_by" in complete.remarks[0]
    assert len(set(legal_names(["question"] * 200, "spss portable"))) == 200


@pytest.fixture
def ages(tmp_path):
    """An SPSS file whose missing codes are a range and a value. Every code has a reason."""
    codes = [996.0, 997.0, 998.0, 999.0, -1.0]
    table = pd.DataFrame({"age": [*np.linspace(18, 80, 33), *codes], "q": [1, 2] * 18 + [1, None]})
    pyreadstat.write_sav(
        table,
        tmp_path / "ages.sav",
        missing_ranges={"age": [{"lo": 900, "hi": 999}, -1]},
        variable_value_labels={"age": dict.fromkeys(codes, "Refused")},
    )
    return tmp_path / "ages.sav"


def stack(source, target):
    document = open_document(source)
    reading = survey_table(document.frame())
    rows, columns = np.nonzero(reading.holes)
    blocks = [reading.changes(rows, columns, 0 * rows + code) for code in (0, 1)]
    rehearse(document, target, draws=2)
    return save_stacked(document, reading, blocks, target)


READERS = {
    ".dta": lambda path: pd.read_stata(path, convert_categoricals=False),
    ".sav": lambda path: pyreadstat.read_sav(path)[0],
    ".parquet": pd.read_parquet,
    ".csv": pd.read_csv,
}


@pytest.mark.parametrize("suffix", READERS)
def test_a_missing_code_never_becomes_an_age(suffix, ages, complete, tmp_path):
    stack(ages, tmp_path / f"draws{suffix}")
    outputs = [tmp_path / f"draws{suffix}"] + [complete(ages, suffix)[1]] * (suffix != ".csv")
    for output in outputs:
        age = READERS[suffix](output)["age"]
        assert (age.min(), age.max(), age[33:38].isna().all()) == (18, 80, True)


def test_stata_missing_codes_in_spss(complete, tmp_path):
    labels = {1: "Low", "a": "Refused", "b": "Not applicable"}
    pyreadstat.write_dta(
        pd.DataFrame({"q": pd.Series([1, 2, 1, -150, "a", "b"], dtype=object)}),
        tmp_path / "in.dta",
        missing_user_values={"q": ["a", "b"]},
        variable_value_labels={"q": labels},
    )
    table, about = pyreadstat.read_sav(complete(tmp_path / "in.dta", ".sav")[1], user_missing=True)
    assert table["q"].tolist() == [1, 2, 1, -150, -1001, -1002]
    assert about.variable_value_labels["q"] == {1: "Low", -1001: "Refused", -1002: "Not applicable"}
    assert [one["lo"] for one in about.missing_ranges["q"]] == [-1002, -1001]


def test_draws_take_each_programs_layout(tmp_path):
    source = tmp_path / "in.csv"
    lines = [f"p{n},{n % 2},{['cat', 'dog'][n % 2]},{n % 3}\n" for n in range(9)]
    source.write_text("who,n,pet,q\n" + "".join(lines) + "p9,,,1\n")
    remarks = stack(source, tmp_path / "out.dta")
    assert remarks[-1].endswith("mi import flong, m(_mj) id(_mi) imputed(n pet) clear")
    table = pd.read_stata(tmp_path / "out.dta", convert_categoricals=False)
    last = table[table["_mi"] == 10][["_mj", "n", "pet"]]
    np.testing.assert_array_equal(last, [[0, np.nan, np.nan], [1, 0, 1], [2, 1, 2]])
    assert pd.read_stata(tmp_path / "out.dta")["pet"][:2].tolist() == ["cat", "dog"]
    stack(source, tmp_path / "out.zsav")
    table = pyreadstat.read_sav(tmp_path / "out.zsav")[0]
    assert list(table) == ["Imputation_", "who", "n", "pet", "q"]
    assert table["Imputation_"].tolist() == [0] * 10 + [1] * 10 + [2] * 10
    assert (tmp_path / "out.zsav").read_bytes().startswith(b"$FL3")


@pytest.mark.parametrize(
    ("moment", "unit"), [(datetime.datetime(9999, 12, 31), "us"), (10**18 + 1, "ns")]
)
def test_old_parquet_timestamps(moment, unit, complete, tmp_path):
    when = pa.array([moment] * 4, pa.timestamp(unit))
    table = pa.table({"q": [1, 2, 1, None], "when": when})
    pq.write_table(table, tmp_path / "in.parquet", flavor="spark", store_schema=False)
    output = complete(tmp_path / "in.parquet")[1]
    assert pq.read_table(output, coerce_int96_timestamp_unit=unit)["when"].chunk(0) == when


def test_a_pandas_index_is_an_id(complete, tmp_path):
    table = pd.DataFrame({"q": [1, 2, None] * 4}, index=["x", "y", "x", None] * 3)
    table.to_parquet(tmp_path / "in.parquet")
    assert pd.read_parquet(complete(tmp_path / "in.parquet")[1]).index.equals(table.index)
    assert complete(tmp_path / "in.parquet", ".csv")[1].read_text().startswith("q,index\n")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".sav", ".dta"])
def test_every_parquet_type_has_a_form_elsewhere(suffix, complete, tmp_path):
    cells = {
        "bytes": (b"\xc8\0", "c800"),
        "big": (2**60 + 1, str(2**60 + 1)),
        "list": ([1, 2], "[1, 2]"),
        "price": (decimal.Decimal("1.5"), "1.5"),
        "day": (datetime.date(2024, 2, 29), "2024-02-29"),
        "zoned": (datetime.datetime(2024, 1, 1, 5, tzinfo=datetime.UTC), "2024-01-01 05:00:00"),
        "span": (datetime.timedelta(hours=1), ""),
        "flag": (True, ""),
        "nothing": (None, ""),
    }
    table = {name: [cell] * 3 + [None] for name, (cell, _) in cells.items()} | {"q": [1, 2, 1, 2]}
    pq.write_table(pa.table(table), tmp_path / "in.parquet")
    document = open_document(complete(tmp_path / "in.parquet", suffix)[1])
    for column, (_, wanted) in zip(document.frame().columns(), cells.values(), strict=False):
        assert str(column.values[column.codes[0]]).startswith(wanted)


@pytest.mark.parametrize(
    ("output", "draws", "message"),
    [
        ("x.mtx", 0, "only numbers"),
        ("x.xlsx", 0, "32,767 characters"),
        ("x.sav.gz", 0, "32,767 bytes"),
        ("x.xlsx", 10**5, "cannot hold"),
        ("x.dta", 2, "already has a column _mj"),
        ("x.rds", 0, "does not write"),
    ],
)
def test_what_would_stop_the_write_is_found_first(output, draws, message, tmp_path):
    (tmp_path / "in.csv").write_text("_mj,text\n" + "1,a\n2,b\n" * 9 + "1," + "c" * 40_000)
    with pytest.raises(InputError, match=message):
        rehearse(open_document(tmp_path / "in.csv"), tmp_path / output, draws=draws)


def test_an_answer_that_looks_like_a_hole_survives(complete):
    lines = [f"{n % 2},{['EU', 'NA', 'AS', 'OC'][n % 4]}\n" for n in range(12)]
    output = complete("q,continent\n" + "".join(lines) + "1,\n", ".parquet")[1]
    assert pq.read_table(output)["continent"].to_pylist()[:4] == ["EU", "NA", "AS", "OC"]


def test_a_stata_float_is_the_number_as_typed(tmp_path):
    pd.DataFrame({"x": np.float32([70.3, 0.1])}).to_stata(tmp_path / "in.dta", write_index=False)
    assert open_document(tmp_path / "in.dta").columns([0])[0].values == [70.3, 0.1]
