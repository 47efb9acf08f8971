"""The model file: a ZIP of one JSON document and NumPy arrays, with no pickle."""

import dataclasses
import datetime
import decimal
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from catmc.data.atomic import atomic_path
from catmc.data.cells import Cells, Layout
from catmc.data.scale import Scale
from catmc.errors import InputError
from catmc.kernels.compressed import Compressed
from catmc.kernels.jit import Array
from catmc.model import large_arrays

FORMAT_VERSION = 1
MAX_DOCUMENT_BYTES = 1 << 30
_DOCUMENT = "catmc.json"
_MAPPED_BYTES = 1 << 20

Built = TypeVar("Built")
Class = TypeVar("Class", bound=type)
_CLASSES: dict[str, type] = {
    "cells": Cells,
    "compressed": Compressed,
    "layout": Layout,
    "scale": Scale,
}
# Ids and labels that JSON lacks; `str` writes each of them. A datetime is also a date.
_TEXT_TYPES: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, decimal.Decimal),
}


def stored(name: str) -> Callable[[Class], Class]:
    """Let a dataclass or named tuple be saved. `name` and its field names are file format."""

    def register(cls: Class) -> Class:
        _CLASSES[name] = cls
        return cls

    return register


def write(path: str | Path, content: Any) -> None:
    """Write `content` whole or not at all."""
    arrays: list[Any] = []
    document = {"version": FORMAT_VERSION, "content": _encode(content, arrays)}
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                if isinstance(array, large_arrays.Pieces):
                    array.write(member)
                else:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | Path, build: Callable[[Any], Built], mapped: bool = False) -> Built:
    """`build` of what `write` was given. Content that it cannot use counts as damage.

    With `mapped`, large arrays stay in the file until used, and their checksums are not read.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            _check_sizes(archive, path)
            document = json.loads(archive.read(_DOCUMENT))
            if document["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} is in model format {document['version']}, and this catmc reads up "
                    f"to {FORMAT_VERSION}. Upgrade catmc."
                )
            array = partial(_read_array, archive, mapped)
            return build(_decode(document["content"], array))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a catmc model, or it is cut short or damaged ({error}). "
            "Copy it again, or make one with `catmc fit`."
        ) from error


def _check_sizes(archive: zipfile.ZipFile, path: str | Path) -> None:
    """Members are stored uncompressed, so a model never unpacks to more than its own size."""
    document = archive.getinfo(_DOCUMENT).file_size
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > Path(path).stat().st_size or document > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path} unpacks to {unpacked:,} bytes, more than a model of its size can hold. "
            "Use the file as catmc saved it."
        )


def _encode(value: Any, arrays: list[Any]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | large_arrays.Pieces):
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"objects": [_encode(item, arrays) for item in value]}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    for name, cls in _CLASSES.items():
        if type(value) is cls:
            fields = getattr(cls, "_fields", None) or [f.name for f in dataclasses.fields(cls)]
            return {"class": [name, {f: _encode(getattr(value, f), arrays) for f in fields}]}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": _encode([list(pair) for pair in value.items()], arrays)}
    for name, (cls, _) in _TEXT_TYPES.items():
        if isinstance(value, cls):
            return {name: str(value)}
    raise InputError(
        f"A model file cannot hold {value!r}, of type {type(value).__name__}. Use text, numbers "
        "or dates for ids and labels, and one of the built-in links."
    )


def _decode(node: Any, array: Callable[[str], Array]) -> Any:
    if isinstance(node, list):
        return [_decode(item, array) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag == "array":
        return array(f"{body}.npy")
    if tag == "class":
        name, fields = body
        return _CLASSES[name](**{key: _decode(item, array) for key, item in fields.items()})
    if tag == "objects":
        return np.fromiter(_decode(body, array), object, len(body))
    if tag in ("tuple", "dict"):
        return (tuple if tag == "tuple" else dict)(_decode(body, array))
    return _TEXT_TYPES[tag][1](body)


def _read_array(archive: zipfile.ZipFile, mapped: bool, name: str) -> Array:
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
            raise ValueError(f"{name} is shorter than its header says")
        if mapped and archive.getinfo(name).file_size > _MAPPED_BYTES:
            return large_arrays.mapped(archive, name)
        member.seek(0)
        return np.asarray(np.lib.format.read_array(member, allow_pickle=False))
