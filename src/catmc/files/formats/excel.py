"""Spreadsheets. calamine reads the cells of every kind; only .xlsx and .xlsm are written."""

import datetime
import decimal
import io
import math
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from catmc.data.columns import Column, Notes, encode_objects
from catmc.data.frames import Changes
from catmc.errors import InputError, require
from catmc.files import headers, limits
from catmc.files.document import Document, ReadOptions
from catmc.files.formats import sheet_xml
from catmc.files.formats.isolation import ReaderError, call
from catmc.files.formats.workbook import Workbook
from catmc.files.tables import as_text
from catmc.runtime.jit import Array
from catmc.schema.spec import suggest
from catmc.schema.words import is_blank

_MOST_CHARACTERS = 32_767  # in a cell


class ExcelDocument(Document):
    FORMAT = "excel"

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name)
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        size = self._unpacked_size(archive, len(content)) if archive else len(content)
        title, found = self._read_sheet(content, size, options.sheet)
        self._book = None
        if archive and any(one.lower().endswith("workbook.xml") for one in archive.namelist()):
            self._book = Workbook(archive, title)
        self.rewritable = self._book is not None
        totals = self._book.totals if self._book else []
        # A totals row at the very end is no part of the data. Beside other rows it is only locked.
        last = max(found, default=0)
        dropped = any(area.top <= last <= area.bottom for area in totals) and bool(found.pop(last))
        numbers, rows = _without_blanks(found)
        if not rows:
            raise InputError(f"Sheet {title!r} of {name} has no observed cells.")
        self._find_table(numbers, rows, options.header, dropped)
        self.extras = ["formats, formulas, title rows and other sheets"]
        self._fixed = defaultdict(list)  # by position: spans of rows that are never filled
        for area in self._fixed_areas():
            last = min(area.right - self._left, len(self.names) - 1)
            for position in range(max(area.left - self._left, 0), last + 1):
                self._fixed[position].append((area.top, area.bottom + 1))
        if self._book and self._book.structure.formulas:
            self.extras.append("fresh results of formulas (they are from before the fills)")

    def _fixed_areas(self) -> list[sheet_xml.Area]:
        if self._book is None:
            return []
        return self._book.structure.formulas + self._book.structure.merged + self._book.totals

    def _unpacked_size(self, archive: zipfile.ZipFile, packed: int) -> int:
        mains = ("workbook.xml", "workbook.bin", "content.xml")
        if not any(name.lower().endswith(mains) for name in archive.namelist()):
            raise InputError(
                f"{self.name} is a ZIP file, but not a workbook. Unpack it, or save the sheet as "
                ".xlsx or CSV."
            )
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(self.name, unpacked, packed)
        if unpacked > limits.MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{self.name} unpacks to over the limit of {limits.MAX_WORKBOOK_BYTES >> 30} GB. "
                "Save the sheet as CSV."
            )
        return unpacked

    def _read_sheet(
        self, content: bytes, size: int, wanted: str | None
    ) -> tuple[str, dict[int, list[Any]]]:
        """Return the sheet's title, and its rows by number."""
        require("python_calamine", "files")
        try:
            found = call("read_sheet", content, wanted, size=size)
        except ReaderError as error:
            if error.kind == "PasswordError":
                raise InputError(f"{self.name} has a password. Save it without one.") from None
            if error.kind == "Crash" or "limit exceeded" in str(error):
                raise InputError(
                    f"{self.name} is damaged, or a stray cell far from the table makes a sheet "
                    "span more than memory holds. Delete that cell, or save the table as CSV."
                ) from None
            raise
        titles = found["titles"]
        if "title" not in found:
            raise InputError(f"{self.name} has no sheet {wanted!r}. {suggest(wanted, titles)}")
        if found["guessed"]:
            remark = f"sheet {found['title']!r} of {len(titles)} (--sheet picks another)"
            self.remarks.append(remark)
        return found["title"], found["rows"]

    def _find_table(
        self, numbers: list[int], rows: list[tuple[Any, ...]], named: bool | None, dropped: int
    ) -> None:
        name = self.name
        self._left = min(next(n for n, c in enumerate(row) if not is_blank(c)) for row in rows)
        widths = [len(row) - self._left for row in rows]
        width, held = max(widths), sum(widths)
        limits.check_implied(name, len(rows) * width - held, held)
        rows = [row[self._left :] + (None,) * (width + self._left - len(row)) for row in rows]
        heading = headers.find_heading(rows[: headers.HEAD_ROWS], named)
        header = rows[heading.titles] if heading.headers else None
        body = [n for n in range(heading.length, len(rows)) if rows[n] != header]
        tail = body[-headers.TAIL_ROWS :]
        footer = headers.footer_length(
            [rows[n] for n in tail],
            [rows[n] for n in body[: headers.HEAD_ROWS]],
            [numbers[n] > numbers[n - 1] + 1 for n in tail],
        )
        body = body[: len(body) - footer]
        if not body:
            raise InputError(f"{name} has a header and no rows: there are no observed cells.")
        lone = np.array([widths[n] == 1 for n in body])
        notes = headers.note_rows(encode_objects([rows[n][0] for n in body]), lone)
        body, dropped = np.array(body)[~notes].tolist(), dropped + footer + int(notes.sum())
        self._rows, self._numbers = [rows[n] for n in body], np.array(numbers)[body]
        self.names, self.subtitles, self.named = heading.names, heading.subtitles, bool(header)
        self.row_count = len(body)
        self.blank_rows = numbers[body[-1]] - numbers[body[0]] - (body[-1] - body[0])
        self.remarks += heading.remarks(told=named is not None)
        self.remarks += [f"{dropped:,} row(s) of notes or totals"] * bool(dropped)

    def lines(self, rows: Array) -> Array:
        return np.asarray(self._numbers[rows])

    def columns(self, positions: Sequence[int]) -> list[Column]:
        columns = []
        for position in positions:
            locked = np.zeros(self.row_count, bool)
            for start, stop in np.searchsorted(self._numbers, self._fixed[position]).tolist():
                locked[start:stop] = True
            notes = Notes(self.subtitles[position], locked=np.flatnonzero(locked))
            columns.append(replace(encode_objects([r[position] for r in self._rows]), notes=notes))
        return columns

    def write(self, changes: Changes, path: Path) -> None:
        assert self._book is not None
        cells: dict[int, dict[int, Any]] = {}
        for position, (rows, choices, values) in changes.items():
            for number, choice in zip(self._numbers[rows].tolist(), choices.tolist(), strict=True):
                cells.setdefault(number, {})[position + self._left] = values[choice]
        if cells and self._book.has_formulas:
            self.losses = ["the results of formulas, until a spreadsheet opens and saves the file"]
        self._book.write(cells, path)


def _without_blanks(found: dict[int, list[Any]]) -> tuple[list[int], list[tuple[Any, ...]]]:
    """Return the rows that are not blank, without their blank ends, and their numbers first."""
    numbers, rows = [], []
    for number, row in found.items():
        while row and is_blank(row[-1]):
            row.pop()
        if row:
            numbers.append(number)
            rows.append(tuple(row))
    return numbers, rows


def check_fits_sheet(rows: int, columns: int) -> None:
    if rows >= sheet_xml.LAST_ROW or columns > sheet_xml.LAST_COLUMN:
        raise InputError(
            f"A sheet cannot hold {rows:,} rows of {columns:,} columns. Write .csv or .parquet."
        )


def write_workbook(table: Any, path: Path) -> None:
    """Write a new workbook of one sheet, in which all text is text."""
    check_fits_sheet(table.num_rows, table.num_columns)
    content = io.BytesIO()  # so that the library makes no scratch files of its own
    with require("xlsxwriter", "files").Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Sheet1")
        day, moment, time = (
            book.add_format({"num_format": form})
            for form in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "[h]:mm:ss")
        )
        for column, name in enumerate(table.column_names):
            for row, value in enumerate(map(_cell, [name, *table.column(column).to_pylist()])):
                if isinstance(value, str):
                    if len(value) > _MOST_CHARACTERS:
                        raise InputError(
                            f"Column {name[:40]!r} has text over the {_MOST_CHARACTERS:,} "
                            "characters that Excel holds in a cell. Write .csv or .parquet."
                        )
                    _write_text(sheet, row, column, value)
                elif isinstance(value, bool):
                    sheet.write_boolean(row, column, value)
                elif isinstance(value, int | float):
                    sheet.write_number(row, column, value)
                elif isinstance(value, datetime.date):
                    timed = (
                        isinstance(value, datetime.datetime) and value.time() != value.min.time()
                    )
                    sheet.write_datetime(row, column, value, moment if timed else day)
                    sheet.set_column(column, column, 19)  # or it shows as ####
                elif value is not None:
                    sheet.write_datetime(row, column, value, time)
    path.write_bytes(content.getbuffer())


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # the library would copy it in as XML
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)


def _cell(value: Any) -> Any:
    """Return a value as a sheet can hold it: as text, where Excel's own type would change it."""
    if value is None or value == "" or value != value:
        return None
    if isinstance(value, int):
        return value if abs(value) < 10**15 else str(value)  # Excel keeps 15 digits
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, decimal.Decimal) and len(value.as_tuple().digits) <= 15:
        return float(value)
    timely = isinstance(value, datetime.date | datetime.time | datetime.timedelta)
    if timely and not getattr(value, "tzinfo", None) and getattr(value, "year", 1901) > 1900:
        return value
    return as_text(value)
