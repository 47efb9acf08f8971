"""Opening a file as the format that its first bytes show."""

import io
import re
import sys
from pathlib import Path

from catmc.errors import InputError
from catmc.files.damage import refusing_damage
from catmc.files.document import Document, ReadOptions
from catmc.files.streams import STANDARD, suffix_of, unpack

_HEAD_BYTES = 1 << 16
_FROM_R = 'In R, save the data frame with write.csv(data, "data.csv", row.names = FALSE)'
# Each format's first bytes, as a pattern.
_UNREAD = {
    rb"%PDF": "a PDF. Export the data as CSV",
    rb"ARROW1\0|FEA1\0": "a Feather file. Save it as Parquet",
    rb"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
    rb"BZh\d1AY": "packed with bzip2. Unpack it, or use gzip",
    rb"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7-Zip or RAR archive. Unpack it",
    rb"X\n\0\0\0[\x02\x03]|A\n[23]\n\d{6}\n": f"an R data file (RDS). {_FROM_R}",
    rb"RD[XA][23]\n": f"an R workspace (RData). {_FROM_R}",
    rb"(?i)(?:%[^\n]*\n|\s)*@relation\s": "an ARFF file. Save it as CSV in Weka, or from R's "
    "foreign::read.arff",
    rb"\x93NUMPY": "a NumPy array. Give it to catmc.complete in Python, or save it as CSV",
    rb"\x80[\x02-\x05][\x95c]": "a Python pickle. Save the table as Parquet",
    rb"\x89HDF\r\n|MATLAB \d\.\d MAT": "an HDF5 or MATLAB file. Export the table as CSV",
    rb"SQLite format 3\0": "an SQLite database. Export the table as CSV",
    rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:': "JSON. Save it as CSV, such as with pandas.read_json",
    rb"(?i)\s*<(?:\?xml |!doctype html|html[ >])": "XML or HTML. Save it as .xlsx or CSV",
    rb"(?s).{8}ENCRYPTEDSAV": "an encrypted SPSS file. Save it without a password",
    rb"\*\*COMPRESSED\*\*": "a SAS CPORT file. Save it as .sas7bdat, or with the XPORT engine",
}
_READ = {
    rb"PAR1\x15": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"%%MatrixMarket": "market",
    rb"\$FL[23]": "spss",
    rb"<stata_dta>|[h-s][\x01\x02]\x01\0": "stata",
    rb"HEADER RECORD\*{7}LIB": "sas transport",
    rb"\0{12}\xc2\xea\x81\x60": "sas",
    rb"(?s).{40}ASCII SPSS PORT FILE": "spss portable",
}
# Files that would be taken for text, if their first bytes were lost.
_BY_SUFFIX = {
    **dict.fromkeys([".sav", ".zsav"], "spss"),
    **{".dta": "stata", ".por": "spss portable", ".xpt": "sas transport", ".sas7bdat": "sas"},
}


def open_document(path: str | Path, options: ReadOptions | None = None) -> Document:
    """Open a table in any supported format. "-" is standard input."""
    name = "standard input" if str(path) == STANDARD else str(path)
    options = options or ReadOptions()
    try:
        if str(path) != STANDARD and Path(path).is_dir():
            from catmc.files.partitions import PartitionedDocument

            return PartitionedDocument.open(path)
        source = _source(path, name)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    found = "parquet" if isinstance(source, Path) else _format(name, source[:_HEAD_BYTES])
    if found is not None:
        with refusing_damage(name):
            return _open_binary(found, name, source, options)
    from catmc.files.formats.delimited import DelimitedDocument

    assert isinstance(source, bytes)
    return DelimitedDocument(name, source, options)


def _source(path: str | Path, name: str) -> Path | bytes:
    """Return the unpacked content; or the path of a Parquet file, which is read in parts."""
    if str(path) == STANDARD:
        content = sys.stdin.buffer.read()
    else:
        with Path(path).open("rb") as file:
            if Path(path).suffix == ".parquet" and Path(path).stat().st_size:
                return Path(path)
            content = file.read()
    return unpack(io.BytesIO(content), name) if content.startswith(b"\x1f\x8b") else content


def _format(name: str, head: bytes) -> str | None:
    """Return the name of a file's format, or None for delimited text."""
    for pattern, found in _READ.items():
        if re.match(pattern, head):
            return found
    for pattern, what in _UNREAD.items():
        if re.match(pattern, head):
            raise InputError(f"{name} is {what}.")
    return _BY_SUFFIX.get(suffix_of(name))


def _open_binary(found: str, name: str, source: Path | bytes, options: ReadOptions) -> Document:
    # Each format's libraries load only for a file of that format.
    if isinstance(source, Path) or found == "parquet":
        from catmc.files.formats.parquet import ParquetDocument

        return ParquetDocument(name, source)
    if found == "excel":
        from catmc.files.formats.excel import ExcelDocument

        return ExcelDocument(name, source, options)
    if found == "market":
        from catmc.files.formats.market import MarketDocument

        return MarketDocument(name, source)
    from catmc.files.formats.labelled import DOCUMENTS

    return DOCUMENTS[found](name, source, options)
