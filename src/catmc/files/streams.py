"""Bytes in and out: files, standard streams, gzip and encodings."""

import codecs
import gzip
import io
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from catmc.errors import InputError
from catmc.files.limits import check_unpacked
from catmc.runtime.atomic import atomic_path, errors_naming, temporary_path

STANDARD = "-"
CONTROLS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"  # all but tabs and line breaks
_ENCODINGS = ["utf_16", "cp1252", "cp1251", "cp932", "gb18030"]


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
    if encoding is None and _is_utf8(content):
        return content, "utf-8"
    encoding = encoding or _guess_encoding(content, name)
    try:
        codec = codecs.lookup(encoding).name.removesuffix("-sig")
        if codec == "utf-16":
            codec += "-be" if content.startswith(codecs.BOM_UTF16_BE) else "-le"
        return content.decode(codec).encode(), codec
    except LookupError:
        raise InputError(f"The encoding {encoding!r} is not known. Try utf-8 or cp1252.") from None
    except UnicodeError as error:
        raise InputError(f"{name} is not in {encoding}: {error}. Try another --encoding.") from None


def _is_utf8(content: bytes) -> bool:
    """Whether text is valid UTF-8, which other text almost never is by chance."""
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def _guess_encoding(content: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # No text is too untidy: a table of codes looks like noise to the library. Short pieces of
    # one may hold no word at all, so it reads one long piece.
    best = from_bytes(
        content,
        steps=1,
        chunk_size=1 << 14,
        cp_isolation=_ENCODINGS,
        threshold=1e9,
        preemptive_behaviour=False,
    ).best()
    if best is None:
        raise InputError(
            f"{name} is not text in an encoding that catmc detects. If it is text, name its "
            "encoding with --encoding."
        )
    return best.encoding


def from_utf8(text: Any, encoding: str) -> Any:
    """The inverse of `to_utf8`, for bytes or a buffer."""
    return text if encoding == "utf-8" else str(text, "utf-8").encode(encoding)


def spell_controls(text: str) -> str:
    """Return the text with each control character as its escape sequence in Python."""
    return re.sub(CONTROLS, lambda one: f"\\x{ord(one[0]):02x}", text)


def plain_name(path: str | Path) -> str:
    """Return the name of a file as it is unpacked: "survey.CSV" for "data/survey.CSV.gz"."""
    return Path(path).stem if Path(path).suffix.lower() == ".gz" else Path(path).name


def suffix_of(path: str | Path) -> str:
    """The suffix that names the format: ".csv" for "survey.CSV.gz"."""
    return Path(plain_name(path)).suffix.lower()


@contextmanager
def writing(path: str | Path) -> Iterator[Path]:
    """A scratch file, which goes to `path` if the block succeeds: "-" is standard output."""
    target = Path(path)
    packed, standard = target.suffix.lower() == ".gz", str(path) == STANDARD
    if not (packed or standard or (target.exists() and not target.is_file())):
        with atomic_path(path) as scratch:
            yield scratch
        return
    with temporary_path(plain_name(path)) as plain:
        yield plain
        with plain.open("rb") as source:
            if standard and sys.stdout.isatty():
                lines = (line.decode(errors="backslashreplace") for line in source)
                sys.stdout.writelines(map(spell_controls, lines))
                return
            if standard:
                with errors_naming("Standard output"):
                    shutil.copyfileobj(source, sys.stdout.buffer)
                    sys.stdout.buffer.flush()
                return
            with (
                atomic_path(path) as scratch,
                scratch.open("wb") as sink,
                gzip.GzipFile("", "wb", 4, sink, mtime=0) if packed else sink as stream,
            ):
                shutil.copyfileobj(source, stream, 1 << 20)
