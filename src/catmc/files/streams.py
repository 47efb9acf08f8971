"""Bytes in and out: files, standard streams, gzip and encodings."""

import codecs
import gzip
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from catmc.errors import InputError
from catmc.files.limits import check_unpacked
from catmc.runtime.atomic import atomic_path

STANDARD = "-"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference


def unpack(packed: IO[bytes], name: str) -> bytes:
    """The content of a gzip stream."""
    content = io.BytesIO()
    try:
        with gzip.open(packed) as stream:
            while content.write(stream.read(1 << 22)):
                check_unpacked(name, content.tell(), packed.tell())
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is cut short or damaged ({error}). Copy it again.") from None
    return content.getvalue()


def to_utf8(content: bytes, name: str, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8, and the encoding that gives the same bytes back. A mark stays."""
    if encoding is None and content.isascii():
        return content, "utf-8"
    if encoding is None:
        from charset_normalizer import from_bytes

        # No text is too untidy: a table of codes looks like noise to the library.
        matches = from_bytes(
            content, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False
        )
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index, default=None)
        if encoding is None:
            raise InputError(
                f"{name} is not text in UTF-8, UTF-16 or Windows-1252. If it is text, name its "
                "encoding with --encoding."
            )
        if encoding == "utf_8":
            return content, "utf-8"
    try:
        codec = codecs.lookup(encoding).name.removesuffix("-sig")
        if codec == "utf-16":
            codec += "-be" if content.startswith(codecs.BOM_UTF16_BE) else "-le"
        return content.decode(codec).encode(), codec
    except LookupError:
        raise InputError(f"The encoding {encoding!r} is not known. Try utf-8 or cp1252.") from None
    except UnicodeError as error:
        raise InputError(f"{name} is not in {encoding}: {error}. Try another --encoding.") from None


def from_utf8(text: Any, encoding: str) -> Any:
    """The inverse of `to_utf8`, for bytes or a buffer."""
    return text if encoding == "utf-8" else str(text, "utf-8").encode(encoding)


def suffix_of(path: str | Path) -> str:
    """The suffix that names the format: ".csv" for "survey.CSV.gz"."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


@contextmanager
def writing(path: str | Path) -> Iterator[Path]:
    """A scratch file, which goes to `path` if the block succeeds: "-" is standard output."""
    target = Path(path)
    packed, standard = target.suffix.lower() == ".gz", str(path) == STANDARD
    if not (packed or standard or (target.exists() and not target.is_file())):
        with atomic_path(path) as scratch:
            yield scratch
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "table" + suffix_of(path))
        yield plain
        with plain.open("rb") as source:
            if standard:
                shutil.copyfileobj(source, sys.stdout.buffer)
                sys.stdout.buffer.flush()
                return
            with (
                atomic_path(path) as scratch,
                scratch.open("wb") as sink,
                gzip.GzipFile("", "wb", 4, sink, mtime=0) if packed else sink as stream,
            ):
                shutil.copyfileobj(source, stream, 1 << 20)
