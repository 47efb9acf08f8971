"""Matrix Market. Its entries are long data, with ids from 1 as in the file."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from catmc.data.columns import Column, encode, to_arrow
from catmc.data.frames import Changes
from catmc.errors import InputError
from catmc.files import limits
from catmc.files.document import Document

_NUMBER = re.compile(rb"(?i)[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf(?:inity)?)")


class MarketDocument(Document):
    FORMAT = "market"

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(name)
        # SciPy's reader crashes on a NUL, a stray \r, or a last line that does not end.
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n"
        head = re.match(rb"(?:[ \t]*(?:%[^\n]*)?\n)*", content)
        assert head is not None
        _check_numbers(name, content, head.end())
        height, width, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
        if field in ("pattern", "complex"):
            raise InputError(f"{name} is a {field} matrix. Give one of integer or real values.")
        if max(height, width) > max(limits.MAX_MATRIX_SIDE, entries):
            raise InputError(
                f"{name} is {height:,} x {width:,}, and the limit is {limits.MAX_MATRIX_SIDE:,} "
                "a side, or one for each entry. Renumber the ids, or give a CSV file with --long."
            )
        self.symmetry = {"general": 0, "skew-symmetric": -1}.get(symmetry, 1)
        if not min(height, width, entries) or (self.symmetry and height != width):
            raise InputError(f"{name} has no entries, or is symmetric and not square. Check it.")
        if entries > len(content):
            raise InputError(f"{name} is cut short: its header promises {entries:,} entries.")
        whole = "integer" in field
        if whole and re.compile(rb"[.a-zA-Z]").search(content, head.end()):
            # SciPy would read 2.5 as 2.
            content = re.sub(rb"(?i)\S*integer", b"real", content, count=1)
        matrix = scipy.io.mmread(io.BytesIO(content))
        self._dense, self._shape = layout == "array", (height, width)
        if self._dense:
            self._places, self._values = np.indices(self._shape).reshape(2, -1), matrix.ravel()
        else:
            self._places, self._values = np.array([matrix.row, matrix.col]), matrix.data
        comments = head[0].decode(errors="replace").strip().split("\n")[1:]
        self._comment = "\n".join(line.lstrip()[1:] for line in comments)
        self.names, self.row_count, self.long = ["row", "column", "value"], len(self._values), True
        self.extras = ["comments"] * bool(self._comment)

    def columns(self, positions: Sequence[int]) -> list[Column]:
        # Every row and column is an id, even one without entries.
        return [
            encode(to_arrow(self._values))
            if position == 2
            else Column(to_arrow(np.arange(1, self._shape[position] + 1)), self._places[position])
            for position in positions
        ]

    def write(self, changes: Changes, path: Path) -> None:
        values = self._values.copy()
        for rows, choices, fills in changes.values():
            values[rows] = np.array(fills)[choices]
        self.write_entries(self._places[0], self._places[1], values, path)

    def write_entries(self, rows: Any, columns: Any, values: Any, path: Path) -> None:
        """Other entries, by position, in this file's form."""
        matrix = scipy.sparse.coo_array((values, (rows, columns)), self._shape)
        symmetry = {0: "general", 1: "symmetric", -1: "skew-symmetric"}[self.symmetry]
        _write(matrix.toarray() if self._dense else matrix, path, self._comment, symmetry)


def _check_numbers(name: str, content: bytes, start: int) -> None:
    """Refuse anything but numbers after `start`. SciPy would read "3x" as 3."""
    body = content[start:]
    if body.translate(None, b"0123456789 \t\n") and (
        stray := next((one for one in set(body.split()) if not _NUMBER.fullmatch(one)), None)
    ):
        line = content.count(b"\n", 0, start + body.index(stray)) + 1
        shown = stray[:30].decode(errors="replace")
        raise InputError(f"{name}, line {line}: {shown!r} is not a number. Correct or remove it.")
    if b"\0" in content:
        raise InputError(f"{name} is damaged: a comment holds a NUL. Export it again.")


def write_matrix(table: Any, path: Path, like: Document | None) -> None:
    """A new file: of long data whose ids are whole numbers from 1, or of a table of numbers."""
    listed = like is None and table.column_names[2:3] in (["prediction"], ["fill"])
    positions = [0, 1, 2] if listed else list(like.cell_columns)[:3] if like else []
    arrays = [array.to_numpy() for array in table.select(positions).columns or table.columns]
    kinds = "".join(array.dtype.kind for array in arrays)
    if positions and re.fullmatch("[iu][iu][iuf]", kinds) and min(map(np.min, arrays[:2])) > 0:
        rows, columns, values = arrays
    elif like and not positions and re.fullmatch("[iuf]+", kinds):
        values = np.column_stack(arrays).ravel()
        rows, columns = np.indices((table.num_rows, len(arrays))).reshape(2, -1) + 1
    else:
        raise InputError(
            "Matrix Market holds only numbers: a table of them, or long data whose ids are whole "
            "numbers from 1. Write .csv or .parquet."
        )
    rows, columns, values = (part[values == values] for part in (rows, columns, values))
    if isinstance(like, MarketDocument):
        like.write_entries(rows - 1, columns - 1, values, path)
    else:
        _write(scipy.sparse.coo_array((values, (rows - 1, columns - 1))), path, "")


def _write(matrix: Any, path: Path, comment: str, symmetry: str = "general") -> None:
    with path.open("wb") as sink:
        scipy.io.mmwrite(sink, matrix, comment=comment, symmetry=symmetry)
