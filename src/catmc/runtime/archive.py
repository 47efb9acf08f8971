"""A tree of plain values and arrays on disk: a ZIP of one JSON document and NumPy arrays."""

import datetime
import decimal
import json
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from catmc.errors import InputError
from catmc.runtime import large_arrays
from catmc.runtime.atomic import atomic_path
from catmc.runtime.jit import Array

MAX_DOCUMENT_BYTES = 1 << 30
_DOCUMENT = "catmc.json"
_MAPPED_BYTES = 1 << 20
# Ids and labels that JSON lacks; `str` writes each of them. A datetime is also a date.
TEXT_TYPES: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
}


def write(path: str | Path, version: int, content: Any) -> None:
    """Write `content` whole or not at all. Each array is named by its path in the tree."""
    arrays: dict[str, Any] = {}
    document = {"version": version, "content": _encode(content, "", arrays)}
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                if isinstance(array, large_arrays.Pieces):
                    array.write(member)
                else:
                    np.lib.format.write_array(member, array, allow_pickle=False)


@dataclass(frozen=True)
class Archive:
    """An open file. If `mapped`, large arrays stay on disk until used, unchecked by checksum."""

    version: int
    encoded: Any  # the content as JSON holds it
    members: zipfile.ZipFile
    mapped: bool

    def content(self) -> Any:
        """Return what `write` was given."""
        return self._decode(self.encoded)

    def array(self, name: Any) -> Array:
        """Read the array of this name."""
        info = self.members.getinfo(f"{name}.npy")
        with self.members.open(info) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
                raise ValueError(f"{name} is not as long as its header says")
            if self.mapped and info.file_size > _MAPPED_BYTES:
                return large_arrays.mapped(self.members, info.filename)
            member.seek(0)
            return np.asarray(np.lib.format.read_array(member, allow_pickle=False))

    def _decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self._decode(item) for item in node]
            case {"$array": name}:
                return self.array(name)
            case {"$objects": items}:
                return np.fromiter(self._decode(items), object, len(items))
            case {"$tuple": items}:
                return tuple(self._decode(items))
            case {"$type": name, "text": text}:
                return TEXT_TYPES[name][1](text)
            case dict():
                return {key: self._decode(item) for key, item in node.items()}
        return node


@contextmanager
def opened(path: str | Path, mapped: bool = False) -> Iterator[Archive]:
    """Open an archive. Any failure in the block, apart from a refusal, counts as damage."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as members:
                _check_sizes(members, path)
                document = json.loads(members.read(_DOCUMENT))
                yield Archive(document["version"], document.get("content"), members, mapped)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # a flipped bit can make zipfile or NumPy raise nearly anything
            raise InputError(
                f"{path} is not a catmc model, or it is cut short or damaged ({error}). "
                "Copy it again, or make one with `catmc fit`."
            ) from error


def _check_sizes(archive: zipfile.ZipFile, path: str | Path) -> None:
    """Refuse an archive that unpacks to more than its own size: members are not compressed."""
    document = archive.getinfo(_DOCUMENT).file_size
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > Path(path).stat().st_size or document > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path} unpacks to {unpacked:,} bytes, more than a model of its size can hold. "
            "Use the file as catmc saved it."
        )


def _encode(value: Any, name: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"$objects": [_encode(item, name, arrays) for item in value]}
    if isinstance(value, np.ndarray | large_arrays.Pieces):
        arrays[name[1:]] = value
        return {"$array": name[1:]}
    if isinstance(value, list | tuple):
        items = [_encode(item, f"{name}/{k}", arrays) for k, item in enumerate(value)]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, dict):
        return {key: _encode(item, f"{name}/{key}", arrays) for key, item in value.items()}
    for kind, (cls, _) in TEXT_TYPES.items():
        if isinstance(value, cls):
            return {"$type": kind, "text": str(value)}
    raise InputError(
        f"A model file cannot hold {value!r}, of type {type(value).__name__}. Use text, numbers "
        "or dates for ids and labels, and one of the built-in links."
    )
