"""Frames come back as they went in, and new rows match by label."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from catmc import InputError
from catmc.schema import Schema, read_table, reread_table


def fill_all(reading, code=1):
    rows, columns = np.nonzero(reading.holes)
    return reading.filled(rows, columns, np.full(len(rows), code))


def frame(last):
    """Columns of many types, whose last cell is missing or is the second level."""

    def cells(low, high):
        return [low, high, low, high, high if last else None]

    return pd.DataFrame(
        {
            "float": pd.Series(cells(1.0, 2.5), dtype="float32"),
            "nullable": pd.array(cells(1, 2), dtype="Int8"),
            "truth": pd.array(cells(False, True), dtype="boolean"),
            "text": pd.array(cells("a", "b"), dtype="string"),
            "object": pd.Series(cells("a", "b"), dtype=object),
            "arrow": pd.array(cells(3, 4), dtype="int16[pyarrow]"),
            "ordered": pd.Categorical(cells("z", "m"), ["z", "m", "unused"], ordered=True),
            "unordered": pd.Categorical(cells("z", "m"), ["z", "m"]),
            "when": pd.to_datetime(["2024-01-01"] * 4 + [None]),
        }
    )


def test_pandas():
    index = pd.Index(list("edcba"), name="who")
    given = frame(False).set_axis(index)
    reading = read_table(given)
    pd.testing.assert_frame_equal(fill_all(reading), frame(True).set_axis(index))
    pd.testing.assert_frame_equal(given, frame(False).set_axis(index))
    assert reading.observations.rows.ids.tolist() == list("edcba")
    assert reading.schema["ordered"].categories == ("z", "m", "unused")
    assert [reading.schema[name].kind for name in ("ordered", "unordered")] == [
        "ordinal",
        "nominal",
    ]


def test_arrow_and_polars():
    given, wanted = (pa.Table.from_pandas(frame(last)) for last in (False, True))
    assert fill_all(read_table(given)).equals(wanted, check_metadata=True)
    given, wanted = (
        pl.from_arrow(one).with_columns(pl.col("ordered").cast(str).cast(pl.Enum(["z", "m", "u"])))
        for one in (given, wanted)
    )
    filled = fill_all(read_table(given))
    assert filled.schema == wanted.schema
    assert filled.equals(wanted)


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([1, 2, np.nan], np.float64),
        ([0.1, 0.2, np.nan], np.float32),
        ([1, 2, np.nan], np.float16),
        (["a", "bcd", ""], str),
        (["a", "b", pd.NA], object),
        ([1, 2, None], object),
    ],
)
def test_numpy(cells, dtype):
    array = np.array([cells[:2] * 2 + cells[2:]] * 2, dtype).T
    filled = fill_all(read_table(array))
    assert filled.dtype == array.dtype
    np.testing.assert_array_equal(filled, array[[0, 1, 2, 3, 1]])


def test_whole_numbers_with_a_code_and_a_masked_array():
    array = np.array([[0, 1, 0, 1, -1]], np.int8).T
    for reading in (read_table(array, missing=[-1]), read_table(np.ma.masked_equal(array, -1))):
        filled = fill_all(reading)
        assert (filled.dtype, filled.ravel().tolist()) == (np.int8, [0, 1, 0, 1, 1])


def test_repeated_names_and_index():
    table = pd.DataFrame([[1, "x"], [2, "y"], [2, "y"], [None, None]], [7] * 4, ["q", "q"])
    reading = read_table(table)
    assert list(reading.schema.columns) == ["q", "q (2)"]
    pd.testing.assert_frame_equal(fill_all(reading), table.iloc[[0, 1, 2, 2]])


def test_new_rows_match_by_label():
    fitted = read_table(pd.DataFrame({"a": ["no", "yes"] * 3, "b": [1, 2, 3] * 2}))
    schema = Schema.from_dict(json.loads(json.dumps(fitted.schema.to_dict())))
    new = pd.DataFrame({"extra": 0, "b": ["3.0", "7", None], "a": ["YES", "perhaps", None]})
    reading = reread_table(new, schema)
    assert reading.observations.scales == fitted.observations.scales
    assert reading.observations.cells.codes().tolist() == [[1, 2], [-1, -1], [-1, -1]]
    assert fill_all(reading).to_numpy().tolist()[1:] == [[0, "7", "perhaps"], [0, "2", "YES"]]
    with pytest.raises(InputError, match="lacks the fitted column 'b'"):
        reread_table(new[["a"]], schema)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("hole", [None, np.nan])
def test_one_new_row_that_gives_no_type(make, hole):
    schema = read_table(pd.DataFrame({"a": ["no", "yes"] * 3, "b": [1, 2, 3] * 2})).schema
    filled = fill_all(reread_table(make({"a": [hole], "b": [hole]}), schema))
    assert pa.table(filled).to_pylist() == [{"a": "yes", "b": 2}]


def test_mask():
    table = pd.DataFrame({"id": range(4), "a": [1, 2, None, None]})
    reading, mask = read_table(table), table.isna() & (table.index == 3)[:, None]
    assert reading.masked(mask).ravel().tolist() == [False, False, False, True]
    with pytest.raises(InputError, match="other columns"):
        reading.masked(mask[["a", "id"]])
    with pytest.raises(InputError, match="4 x 2"):
        reading.masked(mask[:3])
