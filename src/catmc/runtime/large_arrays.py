"""Arrays of a model file that no one process holds: written in pieces, and read by mapping."""

import struct
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from catmc.runtime.jit import Array

_NAME_LENGTHS = struct.Struct("<26xHH")  # a ZIP member's header, which its name and extras follow


@dataclass(frozen=True, eq=False)
class Pieces:
    """An array whose pieces, joined along the first axis, arrive one at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Iterable[Array]

    def write(self, file: IO[bytes]) -> None:
        """In NumPy's format."""
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(file, header)
        for piece in self.pieces:
            file.write(np.ascontiguousarray(piece, self.dtype).reshape(-1).view(np.uint8).data)


def mapped(archive: zipfile.ZipFile, name: str) -> Array:
    """An uncompressed member in NumPy's format, of which only the pages in use are read."""
    assert archive.filename is not None
    with open(archive.filename, "rb") as file:  # noqa: PTH123
        file.seek(archive.getinfo(name).header_offset)
        file.seek(sum(_NAME_LENGTHS.unpack(file.read(_NAME_LENGTHS.size))), 1)
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.hasobject:
            raise ValueError(f"{name} holds Python objects")
        return np.asarray(np.memmap(file, dtype, "c", file.tell(), shape, "CF"[by_column]))  # type: ignore[call-overload]
