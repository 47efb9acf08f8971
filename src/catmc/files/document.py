"""A file that holds a table, and can be written again with some cells changed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from catmc.data.columns import Column
from catmc.data.frames import Changes, ColumnFrame, Frame
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema.naming import unique_names
from catmc.schema.spec import suggest


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. None leaves it to be detected."""

    header: bool | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None


class Document(ABC):
    """Rows count the table's data rows only: no title, header, blank or comment line."""

    FORMAT: ClassVar[str]

    def __init__(self, name: str) -> None:
        self.name = name  # for messages
        self.names: list[Any] = []
        self.subtitles: list[str] = []  # each column's text in a second header row
        self.named = True  # false where the file has no header
        self.row_count = 0
        self.blank_rows = 0  # among the data rows, and not counted with them
        self.long = False  # the format itself is one line per cell, in the first three columns
        self.cell_columns: Sequence[int] = ()  # row, column, any value and time, if read as long
        self.remarks: list[str] = []  # how it was read, where that was not obvious
        self.rewritable = True  # false where `write` cannot serve, so that a new file is made
        self.symmetry = 0  # 1 where cell (i, j) is cell (j, i), and -1 where it is its negative
        self.losses: list[str] = []  # what `write` cannot keep
        self.extras: list[str] = []  # what it holds beside the table, which other formats drop

    @abstractmethod
    def columns(self, positions: Sequence[int]) -> list[Column]:
        """These columns' cells."""

    @abstractmethod
    def write(self, changes: Changes, path: Path) -> None:
        """Write the same file with these cells changed."""

    def check_rewrite(self) -> None:  # noqa: B027
        """Refuse now what would stop `write`."""

    def lines(self, rows: Array) -> Array:
        """The number of each data row as the user's editor shows it."""
        return rows + 1

    def place(self, row: int) -> str:
        return f"{'line' if self.FORMAT == 'text' else 'row'} {self.lines(np.array([row]))[0]}"

    def frame(self) -> Frame:
        return ColumnFrame(self.names, self.columns(range(len(self.names))), self.named)

    def position(self, column: str) -> int:
        """The position of a column given by its name, or by its number from 1."""
        names = [str(name) for name in unique_names(self.names)]
        for candidates in (names, [name.casefold() for name in names], self.subtitles):
            for wanted in (column, column.strip(), column.strip().casefold()):
                if self.named and wanted and wanted in candidates:
                    return candidates.index(wanted)
        if column.strip().isdecimal() and 1 <= int(column) <= len(names):
            return int(column) - 1
        raise InputError(
            f"{self.name} has no column {column!r}. {suggest(column, names)} "
            f"Positions from 1 to {len(names)} work too."
        )

    def cell_positions(self, columns: Sequence[str]) -> list[int]:
        """Return the positions of long data's columns, which must differ."""
        positions = [self.position(column) for column in columns]
        if len(set(positions)) < len(positions):
            raise InputError(f"--long needs different columns, not {','.join(columns)}.")
        return positions
