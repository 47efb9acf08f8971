"""SPSS and Stata files, whose columns come with value labels and declared missing codes."""

import io
import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from catmc.data.frames import Changes, Column, Notes, as_frame, encode_objects
from catmc.errors import InputError, require
from catmc.files import limits
from catmc.files.document import Document, ReadOptions
from catmc.files.formats.stata_layout import LONG_STRING, find_layout
from catmc.schema.naming import unique_names

_DATE_FORMAT = re.compile(r"%-?[td]|[AEJS]?DATE|[DM]?TIME|YMDHMS|QYR|MOYR|WKYR")
_MAY_CHANGE = {
    "file_encoding": "the encoding (now UTF-8)",
    "variable_storage_width": "the storage width of text",
    "variable_alignment": "the alignment of columns",
}


class LabelledDocument(Document):
    READER: ClassVar[str]

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name)
        self._content, self._encoding = content, options.encoding
        about = self._read(metadataonly=True)[1]
        limits.check_shape(name, about.number_rows or 0, about.number_columns)
        if (about.number_rows or 0) * about.number_columns > 200 * len(content) + (1 << 20):
            raise InputError(f"{name} is cut short or damaged: it lacks most of its rows.")
        self._cells, self._about = self._read(output_format="dict")
        self.names = list(self._about.column_names)
        self.row_count = len(self._cells[self.names[0]]) if self.names else 0
        self.extras = ["labels, notes and missing-code declarations"]

    def _read(self, **options: Any) -> tuple[Any, Any]:
        pyreadstat = require("pyreadstat", "files")
        try:
            cells, about = getattr(pyreadstat, self.READER)(
                io.BytesIO(self._content), user_missing=True, encoding=self._encoding, **options
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise InputError(
                f"{self.name} cannot be read ({error}). Copy it again, or try --encoding."
            ) from None
        return cells, about

    def columns(self, positions: Sequence[int]) -> list[Column]:
        return [self._column(self.names[position]) for position in positions]

    def _column(self, name: str) -> Column:
        about = self._about
        column = encode_objects(list(self._cells[name]))
        measure = about.variable_measure.get(name) or ""
        notes = Notes(
            about.column_names_to_labels.get(name) or "",
            about.variable_value_labels.get(name, {}),
            measure="date"
            if _DATE_FORMAT.match(about.original_variable_types[name] or "")
            else measure,
        )
        return replace(column, notes=notes)


class SpssDocument(LabelledDocument):
    FORMAT, READER = "spss", "read_sav"

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name, content, options)
        # The header gives the compression and the weight variable at fixed places.
        order = "<" if content[64] in (2, 3) else ">"
        self._compression, weighted = struct.unpack_from(f"{order}ii", content, 72)
        lost = {
            "multiple-response sets": self._about.mr_sets,
            "the choice of weight variable": weighted,
            "custom attributes": re.search(rb"(?<!\$@Role)\('[^\n]*'\n\)", content[: 1 << 22]),
        }
        self.losses = [what for what, held in lost.items() if held]

    def _column(self, name: str) -> Column:
        column, ranges = super()._column(name), self._about.missing_ranges.get(name, [])
        missing = frozenset(
            value
            for value in ([*column.values, *column.notes.labels] if ranges else ())
            if isinstance(value, type(ranges[0]["lo"]))
            and any(one["lo"] <= value <= one["hi"] for one in ranges)
        )
        return replace(column, notes=replace(column.notes, missing=missing))

    def write(self, changes: Changes, path: Path) -> None:
        # Dates stay the numbers that they are stored as.
        frame, about = self._read(disable_datetime_conversion=True)
        missing = {
            name: [one["lo"] if one["lo"] == one["hi"] else one for one in ranges]
            for name, ranges in about.missing_ranges.items()
        }
        require("pyreadstat", "files").write_sav(
            as_frame(frame).changed(changes),
            path,
            file_label=about.file_label or "",
            column_labels=about.column_labels,
            compress=self._compression == 2,
            row_compress=self._compression == 1,
            note=about.notes or None,
            variable_value_labels=about.variable_value_labels,
            missing_ranges=missing,
            variable_display_width=about.variable_display_width,
            variable_measure=about.variable_measure,
            variable_format=about.original_variable_types,
        )
        written = require("pyreadstat", "files").read_sav(path, metadataonly=True)[1]
        self.losses += [
            what
            for key, what in _MAY_CHANGE.items()
            if getattr(written, key) != getattr(about, key)
        ]


class StataDocument(LabelledDocument):
    """Rows have a fixed width, so fills are written into the file's own bytes."""

    FORMAT, READER = "stata", "read_dta"

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name, content, options)
        self._layout = find_layout(name, content, len(self.names))

    def _column(self, name: str) -> Column:
        column = super()._column(name)
        if self._about.readstat_variable_types[name] == "string":
            elsewhere = self._layout.types[self.names.index(name)] == LONG_STRING
            shared = np.arange(self.row_count) if elsewhere else None
            return replace(column, notes=replace(column.notes, locked=shared))

        def tagged(value: Any) -> Any:
            return f".{value}" if isinstance(value, str) else value

        values = [tagged(value) for value in column.values]
        notes = replace(
            column.notes,
            labels={tagged(value): label for value, label in column.notes.labels.items()},
            missing=frozenset(value for value in values if isinstance(value, str)),
        )
        return replace(column, distinct=values, notes=notes)

    def write(self, changes: Changes, path: Path) -> None:
        content, layout = bytearray(self._content), self._layout
        row = np.dtype(list(zip(self.names, layout.types, strict=True)))
        table = np.frombuffer(content, row, self.row_count, layout.rows)
        sorted_by = np.frombuffer(content, layout.sort_type, len(self.names), layout.sort_list)
        if any(column - 1 in changes for column in takewhile(bool, sorted_by.tolist())):
            sorted_by[:] = 0  # Stata would trust an order that the fills have broken
        encoding = self._encoding or layout.encoding
        for position, (rows, choices, values) in changes.items():
            cells = table[self.names[position]]
            new = np.array([v.encode(encoding) if isinstance(v, str) else v for v in values])
            stored = new.astype(cells.dtype)
            if cells.dtype.kind != "f" and (stored != new).any():
                raise InputError(
                    f"The fill {values[(stored != new).argmax()]!r} does not fit the storage type "
                    f"of {self.names[position]}. Widen it with Stata's recast."
                )
            cells[rows] = stored[choices]
        path.write_bytes(content)


def write_labelled(table: Any, path: Path, notes: Sequence[Notes], stata: bool) -> None:
    """A new SPSS or Stata file. Names that the program forbids become labels."""
    pyreadstat = require("pyreadstat", "files")
    notes = notes or [Notes()] * table.num_columns
    plain = [re.sub(r"\W+", "_", name).strip("_")[:28] for name in table.column_names]
    plain = [name if name[:1].isalpha() else f"v{name}" for name in plain]
    names = [re.sub(r" \((\d+)\)", r"_\1", name) for name in unique_names(plain)]
    titles = [
        (one.title or (old if old != new else ""))[: 80 if stata else 255] or None
        for one, old, new in zip(notes, table.column_names, names, strict=True)
    ]
    labels = {
        name: {int(code) if stata else code: label for code, label in one.labels.items()}
        for name, one in zip(names, notes, strict=True)
        if one.labels
        and all(not isinstance(code, str) and code == int(code) for code in one.labels)
    }
    frame = table.rename_columns(names).to_pandas(ignore_metadata=True)
    options: dict[str, Any] = {"column_labels": titles, "variable_value_labels": labels}
    if not stata:
        declared = zip(names, notes, strict=True)
        options["missing_ranges"] = {
            name: sorted(one.missing) for name, one in declared if 0 < len(one.missing) <= 3
        }
    try:
        (pyreadstat.write_dta if stata else pyreadstat.write_sav)(frame, path, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(
            f"The table cannot be written as {path.suffix} ({error}). Write .csv or .parquet."
        ) from None
