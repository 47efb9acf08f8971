"""Excel workbooks. openpyxl reads the cells; only the sheet's own XML is changed on writing."""

import io
import re
import shutil
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from catmc.data.frames import Changes, Column, Notes, encode_objects
from catmc.errors import InputError, require
from catmc.files import headers, limits
from catmc.files.document import Document, ReadOptions
from catmc.files.formats import sheet_xml
from catmc.runtime.jit import Array
from catmc.schema.spec import suggest
from catmc.schema.words import is_blank


class ExcelDocument(Document):
    FORMAT = "excel"

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name)
        openpyxl = require("openpyxl", "files")
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._check_archive(len(content))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they name what openpyxl would lose on saving
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = self._choose_sheet(book.worksheets, options.sheet)
            self._member = sheet._worksheet_path
            self._xml = self._archive.read(self._member)
            sheet.reset_dimensions()  # programs state them wrongly
            numbers, rows = self._read_rows(sheet)
        self._left = min(next(n for n, c in enumerate(row) if not is_blank(c)) for row in rows)
        widths = [len(row) - self._left for row in rows]
        limits.check_implied(name, len(rows) * max(widths) - sum(widths), sum(widths))
        rows = [row[self._left :] + (None,) * (max(widths) + self._left - len(row)) for row in rows]
        heading = headers.find_heading(rows[: headers.HEAD_ROWS], options.header)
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
        body, dropped = np.array(body)[~notes].tolist(), footer + int(notes.sum())
        self._rows, self._numbers = [rows[n] for n in body], np.array(numbers)[body]
        self.names, self.subtitles, self.named = heading.names, heading.subtitles, bool(header)
        self.row_count = len(body)
        self.remarks += heading.remarks(told=options.header is not None)
        self.remarks += [f"{dropped:,} row(s) of notes or totals"] * bool(dropped)
        self.extras = ["formats, formulas, title rows and other sheets"]

    def _check_archive(self, size: int) -> None:
        names = self._archive.namelist()
        if not any(name.endswith("workbook.xml") for name in names):
            raise InputError(
                f"{self.name} is a ZIP file, but not an .xlsx workbook. Unpack it, or save the "
                "sheet as .xlsx or CSV."
            )
        members = self._archive.infolist()
        unpacked = sum(member.file_size for member in members)
        limits.check_unpacked(self.name, unpacked, size)
        if unpacked > limits.MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{self.name} unpacks to over the limit of {limits.MAX_WORKBOOK_BYTES >> 30} GB. "
                "Save the sheet as CSV."
            )

    def _choose_sheet(self, sheets: Sequence[Any], wanted: str | None) -> Any:
        """The one asked for, or else the first visible one that is more than a cover note."""
        titles = [sheet.title for sheet in sheets]
        if wanted in titles:
            return sheets[titles.index(wanted)]
        if wanted is not None:
            if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
                return sheets[int(wanted) - 1]
            raise InputError(f"{self.name} has no sheet {wanted!r}. {suggest(wanted, titles)}")
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
        if len(visible) == 1:
            return visible[0]
        sizes = [sheet_xml.count_values(self._archive.read(s._worksheet_path)) for s in visible]
        chosen = next(s for s, size in zip(visible, sizes, strict=True) if 5 * size >= max(sizes))
        self.remarks.append(f"sheet {chosen.title!r} of {len(sheets)} (--sheet picks another)")
        return chosen

    def _read_rows(self, sheet: Any) -> tuple[list[int], list[tuple[Any, ...]]]:
        """The rows that are not blank, without their blank ends, and their numbers."""
        numbers, rows, spanned, held = [], [], 0, sheet_xml.count_values(self._xml)
        stated = self._xml.count(b"row>")
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            if max(number, stated // 2) > sheet_xml.LAST_ROW:
                raise InputError(f"{self.name} has rows past Excel's last. Save it again.")
            end = len(row)
            spanned += end
            limits.check_implied(self.name, spanned - held, held)
            if row.count(None) == end:
                continue
            while end and is_blank(row[end - 1]):
                end -= 1
            if end:
                numbers.append(number)
                rows.append(tuple(row[:end]))
        if not rows:
            raise InputError(f"Sheet {sheet.title!r} of {self.name} has no observed cells.")
        return numbers, rows

    def lines(self, rows: Array) -> Array:
        return np.asarray(self._numbers[rows])

    def columns(self, positions: Sequence[int]) -> list[Column]:
        fixed = sheet_xml.fixed_cells(self._xml)
        columns = []
        for position in positions:
            locked = np.zeros(self.row_count, bool)
            for first, last in fixed.get(position + self._left, ()):
                locked[slice(*np.searchsorted(self._numbers, [first, last + 1]))] = True
            notes = Notes(self.subtitles[position], locked=np.flatnonzero(locked))
            columns.append(replace(encode_objects([r[position] for r in self._rows]), notes=notes))
        return columns

    def write(self, changes: Changes, path: Path) -> None:
        cells: dict[int, dict[int, Any]] = {}
        for position, (rows, choices, values) in changes.items():
            for number, choice in zip(self._numbers[rows].tolist(), choices.tolist(), strict=True):
                cells.setdefault(number, {})[position + self._left] = values[choice]
        if cells and sheet_xml.has_formulas(self._xml):
            self.losses = ["fresh results of formulas, until a spreadsheet opens the file"]
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for member in self._archive.infolist():
                with archive.open(member.filename, "w") as sink:
                    if member.filename == self._member:
                        sink.write(sheet_xml.with_cells(self._xml, cells))
                    elif cells and re.search(r"(?:^|/)workbook\.xml$", member.filename):
                        sink.write(sheet_xml.recalculating(self._archive.read(member)))
                    else:
                        with self._archive.open(member) as source:
                            shutil.copyfileobj(source, sink)


def write_workbook(table: Any, path: Path) -> None:
    """A new workbook of one sheet, in which all text is text."""
    openpyxl = require("openpyxl", "files")
    if table.num_rows >= sheet_xml.LAST_ROW or table.num_columns > sheet_xml.LAST_COLUMN:
        raise InputError(
            f"A sheet cannot hold {table.num_rows:,} rows of {table.num_columns:,} columns. "
            "Write .csv or .parquet."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def cell(value: Any) -> Any:
        if isinstance(value, int) and abs(value) >= 10**15:  # Excel keeps 15 digits
            value = str(value)
        if isinstance(value, list | dict | bytes) or getattr(value, "tzinfo", None):
            value = str(value)
        if not isinstance(value, str):
            return None if is_blank(value) else value
        text = openpyxl.cell.WriteOnlyCell(sheet, sheet_xml.escape_controls(value))
        text.data_type = "s"
        return text

    sheet.append([cell(name) for name in table.column_names])
    for batch in table.to_batches(10_000):
        for row in zip(*(array.to_pylist() for array in batch.columns), strict=True):
            sheet.append([cell(value) for value in row])
    book.save(path)
