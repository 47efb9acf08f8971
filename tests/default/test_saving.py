import json
import zipfile
from pathlib import Path

import made
import numpy as np
import pandas as pd
import pytest

import catmc
from catmc import Completer, ConvexCompleter, InputError

TABLE = made.holed(made.survey(120, 6)).assign(age=np.linspace(20, 80, 120))
TABLE = TABLE.assign(pet=pd.Categorical(["cat", "dog", None, "fish"] * 30))
TABLE.index = [f"secret-{n}" for n in range(120)]
LINES = made.ratings(cells=3000)


@pytest.mark.parametrize("method", [Completer, ConvexCompleter])
def test_a_table_model_loads_with_the_same_answers(method, tmp_path):
    model = method().fit(TABLE)
    model.save(tmp_path / "model")
    loaded = catmc.load(tmp_path / "model")
    assert type(loaded) is method
    for table in (TABLE, TABLE[5:9]):
        np.testing.assert_array_equal(
            loaded.fills(table).probabilities, model.fills(table).probabilities
        )
    cells = TABLE.index[:2], ["q1", "pet"]
    assert loaded.predict_set(*cells) == model.predict_set(*cells)


@pytest.mark.parametrize("method", [Completer, ConvexCompleter])
def test_without_rows_the_file_names_nobody_and_still_fills(method, tmp_path):
    model = method().fit(TABLE)
    model.save(tmp_path / "model", rows=False)
    assert b"secret" not in (tmp_path / "model").read_bytes()
    loaded = catmc.load(tmp_path / "model")
    assert len(loaded.observations_) == 0
    pd.testing.assert_frame_equal(loaded.transform(TABLE[:9]), model.transform(TABLE[:9]))
    with pytest.raises(InputError, match="without its rows"):
        loaded.update(TABLE)


def test_a_ratings_model_goes_on_after_loading(tmp_path):
    model = Completer().fit(made.long(LINES[LINES.user > 0]))
    new = made.long(LINES[LINES.user == 0])
    model.save(tmp_path / "columns", rows=False)
    model.fold_in(new).save(tmp_path / "whole")
    assert catmc.load(tmp_path / "whole").top(3).equals(model.top(3))
    assert catmc.load(tmp_path / "columns").fold_in(new).top(3).equals(model.top(3, rows=[0]))


def test_a_damaged_or_foreign_file_is_refused(tmp_path):
    path = tmp_path / "model"
    Completer(quick=True).fit(TABLE).save(path)
    whole = path.read_bytes()
    flipped = whole[: len(whole) // 2] + bytes(range(256)) + whole[len(whole) // 2 + 256 :]
    for content in (b"", b"user,item\n", whole[:-40], flipped):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a catmc model"):
            catmc.load(path)
    for document, message in (
        ({"version": 99}, "Upgrade"),
        ({"version": 1, "content": {"class": ["os.system", {}]}}, "not a catmc model"),
        ({"version": 1, "content": " " * 10**6}, "unpacks"),
    ):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("catmc.json", json.dumps(document))
        with pytest.raises(InputError, match=message):
            catmc.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    model = Completer(quick=True).fit(TABLE.set_axis([complex(n, 1) for n in range(120)]))
    with pytest.raises(InputError, match="cannot hold"):
        model.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


SAVED = Path(__file__).with_name("saved")


@pytest.mark.parametrize("name", sorted(path.name for path in SAVED.glob("*.catmc")))
def test_files_of_every_format_version_still_open(name):
    expected = json.loads((SAVED / "expected.json").read_text())[name]
    chances = catmc.load(SAVED / name).predict_proba(expected["rows"], expected["columns"])
    np.testing.assert_allclose(chances, expected["probabilities"], atol=1e-4)
