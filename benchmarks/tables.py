"""The reference tables: a wide file with a fifth of its cells blanked, and those cells."""

import json

import numpy as np
import pandas as pd

NAMES = "bfi spi ability votes senate bcw derm soybean income mushroom snp".split()  # noqa: SIM905


def load(folder):
    """The table with declared kinds, and the test cells' rows, column names and category codes."""
    about = json.loads((folder / "columns.json").read_text())
    text = {"dtype": str, "keep_default_na": False}
    train, test = (pd.read_csv(folder / f"{part}.csv.gz", **text) for part in ("train", "test"))
    codes = {
        name: {str(v): k for k, v in enumerate(one["categories"])} for name, one in about.items()
    }
    table = pd.DataFrame(
        {
            name: pd.Categorical.from_codes(
                train[name].map(codes[name]).fillna(-1).astype(int),
                one["categories"],
                ordered=one["kind"] != "nominal",
            )
            for name, one in about.items()
        }
    )
    truth = np.array(
        [codes[name][value] for name, value in zip(test.column, test.value, strict=True)]
    )
    return table, test.row.to_numpy(int), test.column.to_numpy(), truth


def codes_of(table):
    return np.column_stack([column.cat.codes for _, column in table.items()]).astype(np.int16)
