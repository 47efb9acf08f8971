import io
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


def rewritten(path, change):
    """Rewrite a model file with valid checksums, with `change(name, array)` for each array."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path.with_name("changed"), "w") as archive:
        for name, content in members.items():
            if name.endswith(".npy"):
                buffer = io.BytesIO()
                np.save(buffer, change(name, np.load(io.BytesIO(content))))
                content = buffer.getvalue()
            archive.writestr(name, content)
    return path.with_name("changed")


SAVED = Path(__file__).with_name("saved")
EXPECTED = json.loads((SAVED / "expected.json").read_text())
FREE_LENGTH = (
    "report/trace",
    "held_out/",
    "options/",
)  # arrays that nothing else fixes the length of


@pytest.mark.parametrize(
    "name", ["1-table-features", "1-ratings-features", "1-convex-numbers", "1-convex-ratings"]
)
def test_every_shortened_array_and_wild_index_is_refused(name, tmp_path):
    path = tmp_path / "model"
    catmc.load(SAVED / f"{name}.catmc").save(path)
    with zipfile.ZipFile(path) as archive:
        names = [one for one in archive.namelist()[1:] if not one.startswith(FREE_LENGTH)]
        arrays = {one: np.load(io.BytesIO(archive.read(one))) for one in names}
    assert len(arrays) > 12
    for target, array in arrays.items():
        changes = [array[:-1]] if len(array) else []
        if array.dtype.kind in "iu" and not target.endswith(("ids.npy", "columns/counts.npy")):
            changes.append(array + np.iinfo(array.dtype).max // 2)
        for wrong in changes:
            with pytest.raises(InputError):
                catmc.load(rewritten(path, lambda n, a, t=target, w=wrong: w if n == t else a))


def test_a_flipped_bit_is_refused_or_harmless(tmp_path):
    path, rng = tmp_path / "model", np.random.default_rng(0)
    model = catmc.load(SAVED / "1-convex-ratings.catmc")
    model.save(path)
    whole, cells, refused = path.read_bytes(), (["u0", "u1"], [0, 5]), 0
    for place in np.r_[rng.integers(len(whole), size=150), len(whole) - rng.integers(1, 1500, 150)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            loaded = catmc.load(path)
        except InputError:
            refused += 1
        else:
            np.testing.assert_array_equal(loaded.predict_proba(*cells), model.predict_proba(*cells))
    assert refused > 150


@pytest.mark.filterwarnings("ignore:.*were not seen")
@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("name", sorted(path.name for path in SAVED.glob("*.catmc")))
def test_files_of_every_format_version_still_open(name, again, tmp_path):
    expected, model = EXPECTED[name], catmc.load(SAVED / name)
    if again:
        model.save(tmp_path / "model")
        model = catmc.load(tmp_path / "model")
    cells = expected["rows"], expected["columns"]
    np.testing.assert_allclose(model.predict_proba(*cells), expected["probabilities"], atol=1e-4)
    if "sets" in expected:
        assert list(map(list, model.predict_set(*cells))) == expected["sets"]
    if "fills" in expected:
        new = pd.read_csv(SAVED / "table.csv")[:6].set_axis(range(900, 906))
        np.testing.assert_allclose(model.fills(new).probabilities, expected["fills"], atol=1e-4)
        assert model.transform(new).age.equals(new.age)  # this format filled no numbers
    if "folded" in expected:
        new = made.long(pd.DataFrame({"user": "new", "item": [0, 1, 2], "rating": [5, 1, 4]}))
        folded = model.fold_in(new).predict_proba(["new"], [9])
        np.testing.assert_allclose(folded, expected["folded"], atol=1e-4)
    if "sets" in expected and "no-rows" not in name:
        known = len(catmc.load(SAVED / name).observations_)
        assert len(model.update(new).observations_) > known
