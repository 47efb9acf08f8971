"""Reading SPSS, Stata and SAS files, whose columns come with labels and declared missing codes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from catmc.data.columns import Column, Notes, encode_objects
from catmc.data.frames import Changes
from catmc.errors import InputError, require
from catmc.files import limits
from catmc.files.document import Document, ReadOptions
from catmc.files.formats import spss_layout, stata_layout
from catmc.files.formats.isolation import ReaderError, call
from catmc.files.streams import suffix_of

_DATE_FORMAT = re.compile(
    r"%-?[td]|[AEJS]?DATE|[DM]?TIME|YMDHMS|QYR|MOYR|WKYR|MMDDYY|DDMMYY|YYMMDD|[BE]8601"
)
_MOST_IN_STATA = {"i1": 100, "i2": 32_740, "i4": 2_147_483_620}  # the rest are missing codes


class LabelledDocument(Document):
    """A file that ReadStat reads. It is written as a new file, unless a subclass can do better."""

    READER: ClassVar[str]
    OPTIONS: ClassVar[tuple[str, ...]] = ("encoding", "user_missing")  # those that READER takes

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name)
        self._content, self._encoding, self.rewritable = content, options.encoding, False
        cells, self._about = self._read()
        self.names = list(self._about.column_names)
        self._columns = [self._column(one, encode_objects(cells.pop(one))) for one in self.names]
        self.row_count = len(self._columns[0].codes) if self.names else 0
        limits.check_shape(name, self.row_count, len(self.names))
        if not self.row_count:
            raise InputError(f"{name} has no rows: there are no observed cells.")
        if any(len(column.codes) != self.row_count for column in self._columns):
            raise ValueError("its columns differ in length")
        self.extras = ["labels, notes and missing-code declarations"]

    def _read(self) -> Any:
        if find_spec("pyreadstat") is None:  # only the reader's process needs to import it
            require("pyreadstat", "files")
        settings = {"encoding": self._encoding, "user_missing": True}
        options = {name: settings[name] for name in self.OPTIONS}
        size = len(self._content) * (100 if self._content.startswith(b"$FL3") else 4)  # unpacked
        try:
            return call("read_labelled", self._content, self.READER, options, size=size)
        except ReaderError as error:
            if "Unicode" in error.kind or "encoding" in str(error).lower():
                raise InputError(
                    f"{self.name} cannot be read ({error}). Copy it again, or try --encoding."
                ) from None
            raise

    def columns(self, positions: Sequence[int]) -> list[Column]:
        return [self._columns[position] for position in positions]

    def _column(self, name: str, column: Column) -> Column:
        """Return the column with its notes. Stata's and SAS's missing codes become ".a" or ".A"."""
        about = self._about
        dated = _DATE_FORMAT.match(about.original_variable_types[name] or "")
        notes = Notes(
            about.column_names_to_labels.get(name) or "",
            about.variable_value_labels.get(name, {}),
            measure="date" if dated else about.variable_measure.get(name) or "",
        )
        if about.readstat_variable_types[name] == "string":
            return replace(column, notes=notes)

        single = about.readstat_variable_types[name] == "float"

        def tagged(value: Any) -> Any:
            if single and isinstance(value, float) and value % 1:
                return float(str(np.float32(value)))  # as it was typed: 0.1, not 0.100000001
            return f".{value}" if isinstance(value, str) else value

        values = [tagged(value) for value in column.values]
        labels = {tagged(value): label for value, label in notes.labels.items()}
        missing = frozenset(value for value in values if isinstance(value, str))
        notes = replace(notes, labels=labels, missing=missing)
        return replace(column, distinct=values, notes=notes)

    def write(self, changes: Changes, path: Path) -> None:
        raise InputError(f"{self.name} cannot be written as it is. Write another format.")

    def _encoded(self, position: int, values: Sequence[str], encoding: str, most: int) -> Any:
        """Return fills of text as bytes, if the column can hold them."""
        for value in values:
            fitted = value.encode(encoding, "ignore")[:most].decode(encoding, "ignore")
            if fitted != value:
                raise InputError(
                    f"The fill {value!r} does not fit the width or encoding of "
                    f"{self.names[position]} in {self.name}. Widen it, or write another format."
                )
        return [value.encode(encoding) for value in values]


class SasDocument(LabelledDocument):
    FORMAT, READER = "sas", "read_sas7bdat"


class TransportDocument(LabelledDocument):
    FORMAT, READER, OPTIONS = "sas transport", "read_xport", ("encoding",)


class PortableDocument(LabelledDocument):
    FORMAT, READER, OPTIONS = "spss portable", "read_por", ()


class SpssDocument(LabelledDocument):
    """Fills are written into the file's own cases, after its own dictionary."""

    FORMAT, READER = "spss", "read_sav"

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name, content, options)
        self._layout, self.rewritable = spss_layout.find_layout(content), True
        if self._layout.weight >= 0:
            position = self._layout.firsts.index(self._layout.weight)
            column = self._columns[position]
            self._columns[position] = replace(column, notes=replace(column.notes, measure="weight"))

    def _column(self, name: str, column: Column) -> Column:
        column, ranges = super()._column(name, column), self._about.missing_ranges.get(name, [])
        missing = frozenset(
            value
            for value in ([*column.values, *column.notes.labels] if ranges else ())
            if isinstance(value, type(ranges[0]["lo"]))
            and any(one["lo"] <= value <= one["hi"] for one in ranges)
        )
        return replace(column, notes=replace(column.notes, missing=missing))

    def check_rewrite(self) -> None:
        kinds = self._about.readstat_variable_types
        texts = [self._layout.widths[slot] > 0 for slot in self._layout.firsts]
        if texts != [kinds[name] == "string" for name in self.names]:
            raise ValueError("its dictionary contradicts itself")
        "".encode(self._text_encoding)
        spss_layout.read_cases(self._content, self._layout, self.row_count)

    @property
    def _text_encoding(self) -> str:
        return self._encoding or self._about.file_encoding or "utf-8"

    def write(self, changes: Changes, path: Path) -> None:
        layout, slots = self._layout, self._layout.firsts
        cases = spss_layout.read_cases(self._content, layout, self.row_count)
        ends = [*slots[1:], len(layout.widths)]
        for position, (rows, choices, values) in changes.items():
            first, end = slots[position], ends[position]
            if layout.widths[first]:
                # A segment holds 255 bytes in 32 slots.
                most = sum(width for width in layout.widths[first:end] if width > 0)
                texts = self._encoded(position, [*map(str, values)], self._text_encoding, most)
                padded = b"".join(
                    b" ".join(re.findall(rb"(?s).{1,255}", text)).ljust(8 * (end - first))
                    for text in texts
                )
                new = np.frombuffer(padded, np.uint64).reshape(len(values), -1)
            else:
                new = np.array(values, f"{layout.order}f8").view(np.uint64)[:, None]
            cases[rows, first:end] = new[choices]
        zipped = suffix_of(path) == ".zsav"
        compression = spss_layout.ZLIB if zipped else min(layout.compression, spss_layout.BYTECODE)
        with path.open("wb") as sink:
            sink.writelines(spss_layout.with_cases(self._content, layout, cases, compression))


class StataDocument(LabelledDocument):
    """Rows have a fixed width, so from Stata 8 on fills are written into the file's own bytes."""

    FORMAT, READER = "stata", "read_dta"

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name, content, options)
        self.rewritable = content.startswith(b"<stata_dta>") or content[0] >= 113
        if not self.rewritable:
            return
        self._layout = stata_layout.find_layout(content, len(self.names))
        for position, kind in enumerate(self._layout.types):
            if kind == stata_layout.LONG_STRING:  # its text lies elsewhere, and may be shared
                column = self._columns[position]
                notes = replace(column.notes, locked=np.arange(self.row_count))
                self._columns[position] = replace(column, notes=notes)

    def _views(self, content: bytes | bytearray) -> tuple[Any, Any]:
        """Return the rows, with fields named f0, f1 and so on, and the sort list."""
        layout = self._layout
        row = np.dtype([("", kind) for kind in layout.types])
        table = np.frombuffer(content, row, self.row_count, layout.rows)
        return table, np.frombuffer(content, layout.sort_type, len(self.names), layout.sort_list)

    def check_rewrite(self) -> None:
        self._views(self._content)

    def write(self, changes: Changes, path: Path) -> None:
        content = bytearray(self._content)
        table, sorted_by = self._views(content)
        if any(column - 1 in changes for column in takewhile(bool, sorted_by.tolist())):
            sorted_by[:] = 0  # Stata would trust an order that the fills have broken
        encoding = self._encoding or self._layout.encoding
        for position, (rows, choices, values) in changes.items():
            cells = table[f"f{position}"]
            if cells.dtype.kind == "S":
                values = self._encoded(position, [*map(str, values)], encoding, cells.itemsize)
            most = _MOST_IN_STATA.get(cells.dtype.str[1:], 0)
            for value in values if most else ():
                if value % 1 or not -most - 27 <= value <= most:
                    raise InputError(
                        f"The fill {value!r} does not fit the storage type of "
                        f"{self.names[position]}. Widen it with Stata's recast."
                    )
            cells[rows] = np.array(values, cells.dtype)[choices]
        path.write_bytes(content)


DOCUMENTS = {
    kind.FORMAT: kind
    for kind in (SasDocument, TransportDocument, PortableDocument, SpssDocument, StataDocument)
}
