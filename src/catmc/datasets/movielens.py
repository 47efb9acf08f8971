"""The MovieLens ratings (GroupLens Research; Harper and Konstan 2015).

Their terms forbid redistribution, so they are fetched from GroupLens and kept in a cache.
"""

import hashlib
import http.client
import io
import os
import sys
import urllib.request
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import csv

from catmc.errors import InputError
from catmc.runtime.atomic import atomic_path

SOURCE = "https://files.grouplens.org/datasets/movielens"
MAX_BYTES = 64 << 20  # the largest ratings file has 25 MB
COLUMNS = ("user", "item", "rating", "timestamp")
TERMS = (
    "MovieLens is GroupLens Research's. Publications that use it must cite Harper and Konstan "
    "(2015), The MovieLens Datasets: History and Context. Commercial use and redistribution need "
    "GroupLens's permission. The full terms are in the README of the download."
)


class Release(NamedTuple):
    archive: str  # without ".zip"; also the folder inside it
    file: str
    md5: str  # of that file


RELEASES = {
    "100k": Release("ml-100k", "u.data", "6e47046882bad158b0efbb84cd5cb987"),
    "1m": Release("ml-1m", "ratings.dat", "a89aa3591bc97d6d4e0c89459ff39362"),
}


def load_movielens(
    release: str = "100k", folder: str | Path | None = None, *, source: str = SOURCE
) -> Any:
    """Return MovieLens's ratings.

    GroupLens's terms apply: cite Harper and Konstan (2015) in publications, and get GroupLens's
    permission for commercial use or redistribution. A download prints them to standard error.

    Parameters
    ----------
    release : {"100k", "1m"}
    folder : str or Path, optional
        Holds the ratings file as GroupLens ships it. Without one, the release is downloaded once,
        checked, and kept in `$XDG_CACHE_HOME/catmc` (default `~/.cache/catmc`).
    source : str
        The address to download from.

    Returns
    -------
    pyarrow.Table
        User, item, rating and timestamp, in the file's order.

    Examples
    --------
    >>> ratings = load_movielens("100k")  # doctest: +SKIP
    """
    if release not in RELEASES:
        raise InputError(f"There is no MovieLens release {release!r}; use one of {[*RELEASES]}.")
    wanted = RELEASES[release]
    if folder is None:
        content = _cached(wanted, source)
    else:
        path = Path(folder) / wanted.file
        if not path.is_file():
            raise InputError(f"There is no {path}. Give the folder that holds {wanted.file}.")
        content = _checked(path.read_bytes(), wanted, str(path))
    return csv.read_csv(
        io.BytesIO(content.replace(b"::", b"\t")),
        read_options=csv.ReadOptions(column_names=COLUMNS),
        parse_options=csv.ParseOptions(delimiter="\t"),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(COLUMNS, pa.int64())),
    )


def _cached(release: Release, source: str) -> bytes:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = home / "catmc" / release.archive / release.file
    if path.is_file() and _md5(content := path.read_bytes()) == release.md5:
        return content
    address = f"{source}/{release.archive}.zip"
    print(f"Downloading {address}. {TERMS}", file=sys.stderr)
    try:
        with urllib.request.urlopen(address, timeout=60) as response:
            archive = zipfile.ZipFile(io.BytesIO(response.read(MAX_BYTES)))
        content = archive.open(f"{release.archive}/{release.file}").read(MAX_BYTES)
    except (OSError, http.client.HTTPException, zipfile.BadZipFile, KeyError) as error:
        raise InputError(
            f"Could not get {release.file} from {address} ({error}). Download and unpack it "
            "yourself, and give its folder."
        ) from error
    _checked(content, release, address)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
    return content


def _checked(content: bytes, release: Release, place: str) -> bytes:
    if (found := _md5(content)) != release.md5:
        raise InputError(
            f"The ratings in {place} have MD5 {found}, where GroupLens's {release.file} has "
            f"{release.md5}. Download it again."
        )
    return content


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
