"""Opening a file as the format that its first bytes show."""

import io
import sys
import zipfile
import zlib
from pathlib import Path

import pyarrow as pa

from catmc.errors import InputError
from catmc.files.document import Document, ReadOptions
from catmc.files.streams import STANDARD, suffix_of, unpack

_UNREAD = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx",
    b"%PDF": "a PDF. Export the data as CSV",
    b"ARROW1": "a Feather file. Save it as Parquet",
    b"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
    b"BZh91AY": "packed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
}
# What the libraries raise for a damaged file. SyntaxError covers XML.
_DAMAGE = (
    *(pa.ArrowInvalid, zipfile.BadZipFile, zlib.error, OSError, EOFError),
    *(SyntaxError, LookupError, OverflowError, TypeError, ValueError),
)


def open_document(path: str | Path, options: ReadOptions | None = None) -> Document:
    """Open a table in any supported format. "-" is standard input."""
    name = "standard input" if str(path) == STANDARD else str(path)
    if str(path) != STANDARD and Path(path).is_dir():
        from catmc.files.partitions import PartitionedDocument

        return PartitionedDocument.open(path)
    try:
        source = _source(path, name)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    start = b"PAR1" if isinstance(source, Path) else source[:16]
    for magic, what in _UNREAD.items():
        if start.startswith(magic):
            raise InputError(f"{name} is {what}.")
    options = options or ReadOptions()
    try:
        document = _open_binary(name, source, start, options)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{name} is cut short or damaged ({error}). Export it again.") from None
    if document is None:
        from catmc.files.formats.delimited import DelimitedDocument

        assert isinstance(source, bytes)
        return DelimitedDocument(name, source, options)
    return document


def _source(path: str | Path, name: str) -> Path | bytes:
    """The unpacked content; or the path of a Parquet file, which is read in parts."""
    if str(path) == STANDARD:
        content = sys.stdin.buffer.read()
    else:
        if Path(path).suffix == ".parquet" and Path(path).stat().st_size:
            return Path(path)
        content = Path(path).read_bytes()
    return unpack(io.BytesIO(content), name) if content.startswith(b"\x1f\x8b") else content


def _open_binary(
    name: str, source: Path | bytes, start: bytes, options: ReadOptions
) -> Document | None:
    # Each format's libraries load only for a file of that format.
    if isinstance(source, Path) or start.startswith(b"PAR1\x15"):
        from catmc.files.formats.parquet import ParquetDocument

        return ParquetDocument(name, source)
    if start.startswith(b"PK\x03\x04"):
        from catmc.files.formats.excel import ExcelDocument

        return ExcelDocument(name, source, options)
    if start.startswith(b"%%MatrixMarket"):
        from catmc.files.formats.market import MarketDocument

        return MarketDocument(name, source)
    spss = start.startswith((b"$FL2", b"$FL3")) or suffix_of(name) in (".sav", ".zsav")
    if spss or start.startswith(b"<stata_dta>") or suffix_of(name) == ".dta":
        from catmc.files.formats.labelled import SpssDocument, StataDocument

        return (SpssDocument if spss else StataDocument)(name, source, options)
    return None
