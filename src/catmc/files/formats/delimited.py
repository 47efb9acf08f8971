"""CSV, TSV and MovieLens's files. Every byte outside the changed cells is written back."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from catmc.data.columns import Column, Notes, encode
from catmc.data.frames import Changes
from catmc.errors import InputError
from catmc.files import headers, limits
from catmc.files.document import Document, ReadOptions
from catmc.files.formats import records
from catmc.files.streams import from_utf8, suffix_of, to_utf8
from catmc.runtime.compressed import group
from catmc.runtime.jit import Array

_DELIMITERS = ",;\t|"
_DOUBLE_COLON = "\x1f"  # stands for ratings.dat's "::", so that every delimiter is one byte
_HEAD_BYTES = 1 << 21
_MOVIELENS_NAME = re.compile(r"(?:u\.data|u[1-5ab]\.(?:base|test)|ratings\.dat)(?:\.gz)?")
_MOVIELENS_LINE = re.compile(rb"\d+(?:\t|::)\d+(?:\t|::)[\d.]*(?:\t|::)\d+\r?\n")


@dataclass(frozen=True)
class Dialect:
    """How a delimited file is written."""

    delimiter: str = ","
    encoding: str = "utf-8"
    newline: str = "\n"
    marked: bool = False  # starts with a byte-order mark
    header: bool = True


class DelimitedDocument(Document):
    FORMAT = "text"

    def __init__(self, name: str, content: bytes, options: ReadOptions) -> None:
        super().__init__(name)
        text, encoding = to_utf8(content, name, options.encoding)
        if 50 * text.count(b"\0", 0, 4096) > min(len(text), 4096):
            raise InputError(
                f"{name} is not a text file, or it is UTF-16 without a byte-order mark. "
                "Save it as CSV, or add --encoding utf-16-le."
            )
        marked = text.startswith(codecs.BOM_UTF8)
        start = len(codecs.BOM_UTF8) * marked
        self.long = bool(
            _MOVIELENS_LINE.match(text, start)
            and (_MOVIELENS_NAME.fullmatch(Path(name).name) or b"::" in text[:40])
        )
        delimiter = options.delimiter
        if delimiter == "::" or (delimiter is None and re.match(rb"\w+::[^\t,\n]", text[start:80])):
            text, delimiter = text.replace(b"::", _DOUBLE_COLON.encode()), _DOUBLE_COLON
        self._text, self._data = text, np.frombuffer(text, np.uint8)
        delimiter = delimiter or self._find_delimiter(start)
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
            raise InputError(f"The delimiter {delimiter!r} must be one character, such as ';'.")
        self._delimiter, self._break = delimiter, b"\n" if b"\n" in text else b"\r"
        self._find_table(start, False if self.long and options.header is None else options.header)
        if options.encoding is None and not encoding.startswith("utf"):
            self.remarks.append(f"encoding {encoding}, a guess (--encoding overrules this)")
        newline = re.search(rb"\r\n?|\n", text)
        self.dialect = Dialect(
            "::" if delimiter == _DOUBLE_COLON else delimiter,
            encoding,
            newline[0].decode() if newline else "\n",
            marked,
            self.named,
        )

    def _find_delimiter(self, start: int) -> str:
        """The character that splits the first lines most evenly: 2 if all alike, 0 if none."""
        if stated := re.match(rb'"?sep=(.)"?[\r\n]', self._text[start : start + 9]):
            return stated[1].decode()
        spaces = suffix_of(self.name) not in (".csv", ".tsv")
        evenness: dict[str, float] = {}
        for delimiter in _DELIMITERS + " " * spaces:
            fields = records.scan(self._data[:_HEAD_BYTES], ord(delimiter), start, 100).fields
            split = Counter(fields[fields > 1].tolist())
            if split and (delimiter != " " or (len(split) == 1 and not evenness)):
                evenness[delimiter] = (max(split.values()) + split.total()) / len(fields)
        for delimiter in "\t;,|":  # commas can be even by accident, as decimal commas are
            if evenness.get(delimiter) == 2:
                return delimiter
        most = max(evenness.values(), default=0)
        best = [one for one, even in evenness.items() if even >= max(0.5, 0.85 * most)]
        best.sort(key=evenness.__getitem__, reverse=True)
        if len(best) > 1:
            from clevercsv import Detector  # slow to import, and only a near tie needs it

            sample = self._text[start : start + 20_000].decode(errors="ignore")
            dialect = Detector().detect(sample.rpartition("\n")[0] or sample, delimiters=best)
            if dialect is not None and dialect.delimiter in best:
                return str(dialect.delimiter)
        return best[0] if best else "\t" if suffix_of(self.name) == ".tsv" else ","

    def _scan(self, start: int, most: int | None = None, width: int = 0) -> records.Records:
        found = records.scan(self._data, ord(self._delimiter), start, most, width)
        if found.fault >= 0:
            place = f"{self.name}, line {self._lines_at(np.array([found.fault]))[0]}"
            shown = self._text[found.fault : found.fault + 30].decode(errors="ignore")
            if found.unclosed:
                raise InputError(f"{place}: the quote in {shown!r} is never closed. Close it.")
            raise InputError(
                f"{place}: the field {shown!r}... is over the limit of "
                f"{limits.MAX_FIELD_BYTES:,} bytes. Shorten it, or check the quotes."
            )
        limits.check_shape(self.name, len(found.fields), int(found.fields.max(initial=0)))
        if len(found.starts) and b'"' in self._text:
            self._check_quotes(found)
        return found

    def _check_quotes(self, found: records.Records) -> None:
        """Refuse a field in quotes that spans lines, if they look like rows of the table."""
        starts, ends, fields = found[:3]
        if self._text.count(self._break, starts[0], ends[-1] - 1) < len(starts):
            return
        breaks = np.flatnonzero(self._data[: ends[-1]] == ord(self._break))
        spanning = np.searchsorted(breaks, ends - 1) > np.searchsorted(breaks, starts)
        usual, delimiter = int(np.bincount(fields).argmax()) - 1, self._delimiter
        prose = delimiter + " "  # as in a sentence, unless the file is written that way
        spaced = self._text.count(prose.encode(), starts[0], ends[0]) >= usual

        def splits(text: str) -> int:
            return text.count(delimiter) - (not spaced) * text.count(prose)

        for start, end in zip(starts[spanning].tolist(), ends[spanning].tolist(), strict=True):
            lines = [line.decode() for line in self._text[start:end].splitlines()[1:]]
            rows = sum(splits(line) == usual for line in lines)
            if rows * usual < 3 or 4 * rows < 3 * len(lines):
                continue
            (cells,) = self._rows(np.array([start]), np.array([end]))
            inside = sum(splits(cell) for cell in cells if self._break.decode() in cell)
            if inside >= rows * usual or len(cells) != usual + 1:
                first = self._lines_at(np.array([start]))[0]
                raise InputError(
                    f"{self.name}, line {first}: a quote opens a field that runs to line "
                    f"{first + len(lines)}, over lines that look like rows. Remove the quote, or "
                    'write the field in quotes with its own doubled: "5"" disk".'
                )

    def _rows(self, starts: Array, ends: Array) -> list[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_FIELD_BYTES))
        lines = (self._text[start:end].decode() for start, end in zip(starts, ends, strict=True))
        return list(csv.reader(lines, delimiter=self._delimiter))

    def _find_table(self, start: int, header: bool | None) -> None:
        head = self._scan(start, headers.HEAD_ROWS)
        if not len(head.starts):
            raise InputError(f"{self.name} is empty: there are no observed cells.")
        count = max(8, int(np.searchsorted(head.ends, _HEAD_BYTES)))
        rows = self._rows(head.starts[:count], head.ends[:count])
        heading = headers.find_heading(rows, header)
        self.names, self.subtitles, self.named = (
            heading.names,
            heading.subtitles,
            heading.headers > 0,
        )
        if self.long and not self.named:
            self.names = ["user", "item", "rating", "timestamp"]
        self.remarks = heading.remarks(told=header is not None)
        self.extras = ["title and further header rows"] * (heading.length > 1)
        start = int(head.ends[heading.length - 1]) if heading.length else start
        body = self._scan(start, width=len(self.names))
        first = self._text[head.starts[heading.titles] : head.ends[heading.titles]]
        keep = self._data_records(body, first if self.named else b"", rows[heading.length :])
        self._starts, self._ends, self._fields = body[:3]
        self._quoting = body.quoting
        self._keep(keep)
        if not self.row_count:
            raise InputError(f"{self.name} has a header and no rows: there are no observed cells.")
        gaps = np.flatnonzero((body.starts[1:] != body.ends[:-1]) & keep[1:] & keep[:-1])
        spans = zip(body.ends[gaps].tolist(), body.starts[gaps + 1].tolist(), strict=True)
        self.blank_rows = sum(self._text.count(self._break, *span) for span in spans)
        self._check_fields()
        self._drop_notes()
        if dropped := len(keep) - self.row_count:
            self.remarks.append(f"{dropped:,} row(s) of notes, totals or repeated headers")
            self.extras.append("notes and totals")
        if (short := int((self._fields < len(self.names)).sum())) and self.names[-1]:
            self.remarks.append(f"{short:,} short line(s), read as ending in blank cells")

    def _keep(self, keep: Array) -> None:
        self.row_count = int(np.count_nonzero(keep))
        if self.row_count < len(keep):
            parts = self._starts, self._ends, self._fields
            self._starts, self._ends, self._fields = (part[keep] for part in parts)

    def _drop_notes(self) -> None:
        lone = records.lone(self._data, ord(self._delimiter), self._starts, self._ends)
        spans = zip(self._starts[lone], self._ends[lone], strict=True)
        if not lone.all() and any(b" " in self._text[start:end] for start, end in spans):
            self._keep(~headers.note_rows(self._parse([0])[0], lone))

    def _data_records(self, body: records.Records, header: bytes, head: list[list[str]]) -> Array:
        """Which records are neither comments, nor the header of a joined file, nor a footer."""
        starts, ends, fields = body[:3]
        if len(self.names) == 1:
            return np.ones(len(starts), bool)
        initials = self._data[starts]
        keep: Array = (fields > 1) | (initials != ord("#"))
        if re.search(rb"[A-Za-z]\w", header):
            alike = np.flatnonzero((initials == header[0]) & (ends - starts == len(header)))
            for offset in range(len(header) if len(alike) else 0):
                alike = alike[self._data[starts[alike] + offset] == header[offset]]
            keep[alike if 5 * len(alike) < len(keep) else []] = False
        starts, ends = starts[-headers.TAIL_ROWS :], ends[-headers.TAIL_ROWS :]
        gaps = starts > np.append(starts[:1], ends[:-1])
        if footer := headers.footer_length(self._rows(starts, ends), head, gaps.tolist()):
            keep[-footer:] = False
        return keep

    def _check_fields(self) -> None:
        fields, width = self._fields, len(self.names)
        if fields.max() > width:
            # Some programs end every line with a delimiter.
            if fields.min() == fields.max() == width + 1 and self._parse([width])[0].values == [""]:
                return
            row = int(np.argmax(fields > width))
            raise InputError(
                f"{self.name}, {self.place(row)}, has {fields[row]} fields, but the header has "
                f"{width}. Put quotes around text that holds {self._delimiter!r}, or name every "
                "column in the header."
            )
        held = int(fields.sum())
        limits.check_implied(self.name, self.row_count * width - held, held)

    def _lines_at(self, offsets: Array) -> Array:
        before = self._data[: offsets.max(initial=0)]
        breaks = np.flatnonzero(before == ord(self._break))
        return np.searchsorted(breaks, offsets) + 1

    def lines(self, rows: Array) -> Array:
        return self._lines_at(self._starts[rows])

    def _parse(self, positions: Sequence[int]) -> list[Column]:
        starts, ends, fields = self._starts, self._ends, self._fields
        width = max(len(self.names), int(fields[0]))
        body = self._data[starts[0] : ends[-1]]
        if fields.min() < width or (starts[1:] != ends[:-1]).any():
            body = records.gather(self._data, ord(self._delimiter), starts, ends, width - fields)
        names = [str(position) for position in range(width)]
        wanted = [names[position] for position in positions]
        # Each block costs a little for every column, and must hold the longest record.
        block = min(max(1 << 23, 8192 * width, 2 * int((ends - starts).max())), 1 << 30)
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter, newlines_in_values=b'"' in self._text
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.dictionary(pa.int32(), pa.string())),
                include_columns=wanted,
            ),
        )
        return [encode(array) for array in table.columns]

    def columns(self, positions: Sequence[int]) -> list[Column]:
        return [
            replace(column, ordered=None, notes=Notes(self.subtitles[position]))
            for position, column in zip(positions, self._parse(positions), strict=True)
        ]

    def write(self, changes: Changes, path: Path) -> None:
        texts: list[bytes] = []
        cells = [np.zeros((3, 0), np.int32)]
        for position, (rows, choices, values) in sorted(changes.items()):
            fields = np.full(len(rows), position, np.int32)
            cells.append(np.array([rows, fields, choices + np.int32(len(texts))], np.int32))
            texts += [self._field(str(value), position) for value in values]
        rows, fields, choices = np.hstack(cells)
        by_row = group(rows, fields, choices, self.row_count)
        try:
            with path.open("wb") as sink:
                for piece in records.splice(
                    self._data, ord(self._delimiter), self._starts, by_row, texts
                ):
                    text: Any = piece
                    if self._delimiter == _DOUBLE_COLON:
                        text = piece.tobytes().replace(_DOUBLE_COLON.encode(), b"::")
                    sink.write(from_utf8(text, self.dialect.encoding))
        except UnicodeEncodeError as error:
            raise InputError(
                f"The fill {error.object[error.start : error.end]!r} cannot be written in "
                f"{self.name}'s encoding, {self.dialect.encoding}. Save the file as UTF-8 first."
            ) from None

    def _field(self, value: str, position: int) -> bytes:
        special = self._delimiter + "\r\n" + '"' * (not value.startswith(' "'))
        if self._quoting[position] > 0 or any(one in value for one in special):
            value = '"' + value.replace('"', '""') + '"'
        return value.encode()
