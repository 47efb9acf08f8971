"""A model without rows gives nobody away."""

import numpy as np
import pandas as pd
import pytest

import catmc


def test_a_model_without_rows_holds_no_rare_label(tmp_path):
    rng = np.random.default_rng(0)
    trait = rng.integers(1, 4, 150)
    table = pd.DataFrame(
        {
            "q": np.append(trait[1:], 5),
            "job": np.array(["clerk", "nurse", "cook"])[trait - 1],
            "pet": np.array(["cat", "dog", "dog"])[trait - 1],
            "kids": (trait - 1).astype(str),
        }
    )
    table.loc[:3, "job"], table.loc[5, "kids"], table.loc[6, "pet"] = "SECRET", "SECRET@x", "newt"
    table["name"] = [f"SECRET {chr(97 + n // 3 % 25)}{chr(97 + n // 75)}" for n in range(150)]
    schema = {"pet": {"categories": ["cat", "dog", "newt"]}, "name": "nominal"}
    features = pd.DataFrame({"town": ["SECRETville"] * 4 + ["Big", "Small"] * 73})
    model = catmc.Completer(quick=True).fit(table, schema=schema, row_features=features)
    with pytest.warns(UserWarning, match="51 label"):
        model.save(tmp_path / "model", rows=False)
    assert b"SECRET" not in (tmp_path / "model").read_bytes()
    shared = catmc.load(tmp_path / "model")
    assert (shared.categories("pet"), shared.categories("q")[-1]) == (["cat", "dog", "newt"], 5)
    new = table.assign(job=None, name=None)
    filled, fills = shared.transform(new), shared.fills(new)
    assert set(filled["job"]) == {"clerk", "nurse", "cook"}
    assert filled["name"].isna().all()
    assert filled["kids"].equals(table["kids"])
    assert not fills.probabilities[:, shared.categories("job").index("(withheld 1)")].any()
    np.testing.assert_allclose(fills.probabilities.sum(axis=1), 1, rtol=1e-5)


def test_a_relation_never_fills_in_a_placeholder(tmp_path):
    codes = np.append(np.arange(120) % 3, [3] * 3)
    table = pd.DataFrame(
        {"code": codes, "job": np.array(["clerk", "nurse", "cook", "SECRET"])[codes]}
    )
    table["q"] = np.random.default_rng(0).integers(3, size=len(table))
    pairs = [[0, "clerk"], [1, "nurse"], [2, "cook"], [3, "SECRET"]]
    relation = {"kind": "recode", "column": "job", "of": "code", "values": pairs}
    model = catmc.Completer(quick=True).fit(table, schema=catmc.Schema(relations=(relation,)))
    with pytest.warns(UserWarning, match="1 label"):
        model.save(tmp_path / "model", rows=False)
    assert b"SECRET" not in (tmp_path / "model").read_bytes()
    filled = catmc.load(tmp_path / "model").transform(table.assign(job=None))["job"]
    assert filled[:120].tolist() == table["job"][:120].tolist()
    assert filled[120:].isna().all()
