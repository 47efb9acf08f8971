"""Schemas that users write."""

import numpy as np
import pandas as pd
import pytest

from catmc import InputError
from catmc.schema import read_table
from catmc.schema.toml import to_toml

TABLE = pd.DataFrame(
    {
        'a "b".c': ["lo\\w", "high\n", "Refused", None] * 10,
        "q": [1, 2, 99, None] * 10,
        "truth": [True, False] * 20,
        "age": np.arange(40) * 7 % 31,
    }
)


def test_a_written_schema_reads_the_table_the_same_way(tmp_path):
    first, path = read_table(TABLE), tmp_path / "schema.toml"
    path.write_text(to_toml(first.schema), "utf-8")
    second = read_table(TABLE, path)
    assert second.observations.scales == first.observations.scales
    np.testing.assert_array_equal(second.states, first.states)
    np.testing.assert_array_equal(second.numeric, first.numeric)


def test_what_is_stated_wins():
    schema = {
        "q": {"kind": "nominal", "categories": [99, 2, 1, 0], "fill": False},
        "age": "ordinal",
    }
    reading = read_table(TABLE, schema)
    scale = reading.observations.scale_of(1)
    assert (scale.labels, scale.ordered, scale.declared) == ((99, 2, 1, 0), False, True)
    assert not reading.holes[:, 1].any()
    assert len(reading.schema["age"].categories) == 31


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[columns.q]\nknid = 'ordinal'", "columns.q.knid is not a key. Did you mean 'kind'"),
        ("[columns.q]\nkind = 'ordnial'", "columns.q.kind is 'ordnial'. Did you mean 'ordinal'"),
        ("[columns.q]\nfill = 'no'", "columns.q.fill"),
        ("[columns.q]\nmissing = 99", "columns.q.missing"),
        ("[columns.q]\ncategories = [1, 1]", "columns.q.categories"),
        ("[columns.q]\ncategories = [1, 3]", "holds 2.0 in data row 2.*columns.q.categories"),
        ("[columns.q]\nmissing = [99]\nskip = [99]", "columns.q.skip"),
        ("[columns.q]\nskip_when = {trth = [true]}", "columns.q.skip_when names 'trth'"),
        ("[columns.q]\nskip_when = {truth = [7]}", "columns.q.skip_when.truth lists 7"),
        ("[columns.age]\nkind = 'binary'", "columns.age.kind"),
        ("[columns.agee]\nkind = 'ordinal'", "columns.agee is not a column.*'age'"),
        ("[column.q]\nkind = 'ordinal'", r"\[columns.NAME\]"),
        ("[columns.q\n", "line 1"),
    ],
)
def test_a_mistake_names_the_key(text, message, tmp_path):
    path = tmp_path / "schema.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(TABLE, path)


def test_a_missing_code_for_an_unknown_column():
    with pytest.raises(InputError, match="'qq', which is not a column"):
        read_table(TABLE, missing=["qq=99"])
