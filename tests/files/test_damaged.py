"""A damaged file gives a result or a refusal, and a refusal comes before the fit.

`make fuzz` runs 1,700 of them, by setting FUZZ_FILES.
"""

import gzip
import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from catmc import InputError
from catmc.files import open_document, save_document
from catmc.files.long import read_long
from catmc.files.rehearsal import rehearse
from catmc.schema import survey_table

FILES = int(os.environ.get("FUZZ_FILES", 3))  # of each kind
SAMPLES = Path(__file__).with_name("samples")
TABLE = "id,size,colour,note\n" + "".join(
    f'{n},{[1, 2, 3, ""][n % 4]},{["red", "blü", ""][n % 3]},"a, ""{n}""\nb"\n' for n in range(30)
)
MATRIX = (
    b"%%MatrixMarket matrix coordinate integer symmetric\n%\n3 3 4\n1 1 1\n2 1 2\n3 2 1\n3 3 2\n"
)
DENSE = b"%%MatrixMarket matrix array real general\n2 2\n1\n2.0\nnan\n1e0\n"
MADE = [".csv", ".csv.gz", ".xlsx", ".sav", ".zsav", ".dta", ".xpt", ".por", ".parquet"]
STORED = ["sample.xls.gz", "sample.ods", "sample.sas7bdat.gz", "sample.dta", "sample.sav"]
PIECES = [b"\0", b"\xff\xff\xff\x7f", b'"', b"\r", b"\n", b",", b"<", b"9999999", b"-", b".", b"Z"]


def damage(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        used = np.flatnonzero(np.frombuffer(bytes(content) + b".", np.uint8))
        at, piece = rng.choice(used), PIECES[rng.integers(len(PIECES))]
        match rng.integers(8):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + rng.integers(1, 9)]
            case 2:
                content[at:at] = piece
            case 3 | 4:
                content[at : at + len(piece)] = piece
            case _:
                content[at : at + 1] = rng.bytes(1)
    return bytes(content)


def damage_a_part(content, rng):
    """Damage what a ZIP file holds, and not its checksums."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        parts = [n for n in old.namelist() if any(w in n for w in ("sheet", "book", "content."))]
        chosen = rng.choice(parts)
        for name in old.namelist():
            new.writestr(name, damage(old.read(name), rng) if name == chosen else old.read(name))
    return result.getvalue()


def fill(source, target):
    try:
        document = open_document(source)
        if document.long:
            data = read_long(document, ["1", "2", "3"])
            changes = data.changes(data.blank_lines, 0 * data.blank_lines)
        else:
            reading = survey_table(document.frame())
            rows, columns = np.nonzero(reading.holes)
            changes = reading.changes(rows, columns, 0 * rows)
        rehearse(document, target)
    except InputError as error:
        assert ".catmc-" not in str(error)
        return
    save_document(document, changes, target)
    assert target.stat().st_size


@pytest.mark.parametrize("kind", [*MADE, *STORED, "parts.xlsx", "sparse.mtx", "dense.mtx"])
def test_damaged_files(kind, complete, tmp_path):
    name = kind.removesuffix(".gz") if kind in STORED else f"x{kind}"
    if kind in STORED:
        content = (SAMPLES / kind).read_bytes()
        content = gzip.decompress(content) if kind.endswith(".gz") else content
    elif kind.endswith(".mtx"):
        content = MATRIX if kind == "sparse.mtx" else DENSE
    else:
        table = TABLE.replace("ü", "ue").replace("\nb", "b") if kind == ".por" else TABLE
        content = complete(table, kind.removeprefix("parts"))[1].read_bytes()
    source = tmp_path / name
    own = source.suffix if source.suffix not in (".xls", ".ods", ".sas7bdat", ".gz") else ".csv"
    for seed in range(FILES):
        rng = np.random.default_rng([seed, *kind.encode()])
        spoil = damage_a_part if kind in ("parts.xlsx", "sample.ods") else damage
        source.write_bytes(spoil(content, rng))
        other = rng.choice([".csv", ".sav", ".dta", ".xlsx", ".parquet"])
        fill(source, tmp_path / f"filled{other if seed % 3 == 2 else own}")
