"""The MovieLens loader, against a made-up release in a local archive."""

import hashlib
import zipfile

import pytest

from catmc.datasets import movielens
from catmc.errors import InputError

RATINGS = b"1::10::5::99\n2::20::3::98\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    release = movielens.Release("tiny", "ratings.dat", hashlib.md5(RATINGS).hexdigest())
    monkeypatch.setitem(movielens.RELEASES, "tiny", release)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    publish(tmp_path, RATINGS)
    return tmp_path.as_uri()


def publish(folder, content):
    with zipfile.ZipFile(folder / "tiny.zip", "w") as archive:
        archive.writestr("tiny/ratings.dat", content)


def test_a_download_is_cached(source, tmp_path):
    table = movielens.load_movielens("tiny", source=source)
    assert table.to_pylist()[1] == {"user": 2, "item": 20, "rating": 3, "timestamp": 98}
    (tmp_path / "tiny.zip").unlink()
    assert movielens.load_movielens("tiny", source=source) == table


def test_a_damaged_cache_is_fetched_again(source, tmp_path):
    table = movielens.load_movielens("tiny", source=source)
    (tmp_path / "cache/catmc/tiny/ratings.dat").write_bytes(RATINGS[:13])
    assert movielens.load_movielens("tiny", source=source) == table


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: publish(folder, RATINGS[:13]), "MD5"),
        (lambda folder: (folder / "tiny.zip").write_text("<html>"), "Could not get"),
        (lambda folder: (folder / "tiny.zip").unlink(), "Could not get"),
    ],
)
def test_a_bad_download_is_refused_and_not_kept(source, tmp_path, spoil, words):
    spoil(tmp_path)
    with pytest.raises(InputError, match=words):
        movielens.load_movielens("tiny", source=source)
    assert not (tmp_path / "cache").exists()


@pytest.mark.usefixtures("source")
def test_a_local_folder(tmp_path):
    with pytest.raises(InputError, match="Give the folder"):
        movielens.load_movielens("tiny", tmp_path)
    (tmp_path / "ratings.dat").write_bytes(RATINGS)
    assert movielens.load_movielens("tiny", tmp_path)["rating"].to_pylist() == [5, 3]
