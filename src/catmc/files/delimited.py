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

from catmc.data.frames import Changes, Column, Notes, encode
from catmc.errors import InputError
from catmc.files import headers, limits, records
from catmc.files.document import Document, ReadOptions
from catmc.files.streams import from_utf8, suffix_of, to_utf8
from catmc.kernels.compressed import group
from catmc.kernels.jit import Array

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
        self._delimiter = delimiter
        self._find_table(start, False if self.long and options.header is None else options.header)
        newline = re.search(rb"\r\n?|\n", text)
        self.dialect = Dialect(
            "::" if delimiter == _DOUBLE_COLON else delimiter,
            encoding,
            newline[0].decode() if newline else "\n",
            marked,
            self.named,
        )

    def _find_delimiter(self, start: int) -> str:
        """The character that splits the first lines most evenly."""
        if stated := re.match(rb'"?sep=(.)"?[\r\n]', self._text[start : start + 9]):
            return stated[1].decode()
        spaces = suffix_of(self.name) not in (".csv", ".tsv")
        evenness: dict[str, float] = {}
        for delimiter in _DELIMITERS + " " * spaces:
            fields = records.scan(self._data[:_HEAD_BYTES], ord(delimiter), start, 100).fields
            split = Counter(fields[fields > 1].tolist())
            if split and (delimiter != " " or (len(split) == 1 and not evenness)):
                evenness[delimiter] = (max(split.values()) + split.total()) / len(fields)
        best = [one for one, even in evenness.items() if even == max(evenness.values()) >= 0.5]
        if len(best) > 1:
            from clevercsv import Detector  # slow to import, and only a tie needs it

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
            if shown.startswith('"') and self._text.count(b'"', found.fault) % 2:
                raise InputError(f"{place}: the quote in {shown!r} is never closed. Close it.")
            raise InputError(
                f"{place}: the field {shown!r}... is over the limit of "
                f"{limits.MAX_FIELD_BYTES:,} bytes. Shorten it, or check the quotes."
            )
        limits.check_shape(self.name, len(found.fields), int(found.fields.max(initial=0)))
        return found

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
        self.names, self._subtitles, self.named = (
            heading.names,
            heading.subtitles,
            heading.headers > 0,
        )
        if self.long and not self.named:
            self.names = ["user", "item", "rating", "timestamp"]
        self.remarks = heading.remarks(told=header is not None)
        self.extras = ["title and further header rows"] * (heading.length > 1)
        start = int(head.ends[heading.length - 1]) if heading.length else start
        starts, ends, fields, self._quoting, _ = self._scan(start, width=len(self.names))
        keep = (fields > 1) | (self._data[starts] != ord("#")) | (len(self.names) == 1)
        if heading.headers:  # files that were joined repeat their header
            line = self._text[head.starts[heading.titles] : head.ends[heading.titles]]
            if re.search(rb"[A-Za-z]{2}", line) and len(self.names) > 1:
                alike = np.flatnonzero(
                    (self._data[starts] == line[0]) & (ends - starts == len(line))
                )
                again = [row for row in alike if self._text.startswith(line, starts[row])]
                keep[again if 10 * len(again) < len(keep) else []] = False
        last = slice(max(0, len(starts) - headers.TAIL_ROWS), None)
        gaps = starts[last] > np.append(starts[last][:1], ends[last][:-1])
        tail = self._rows(starts[last], ends[last])
        if footer := headers.footer_length(tail, rows[heading.length :], gaps.tolist()):
            keep[-footer:] = False
        if not keep.all():
            self.remarks.append(f"{(~keep).sum():,} row(s) of notes, totals or repeated headers")
            self.extras.append("notes and totals")
            starts, ends, fields = starts[keep], ends[keep], fields[keep]
        self._starts, self._ends, self._fields = starts, ends, fields
        self.row_count = len(starts)
        if not self.row_count:
            raise InputError(f"{self.name} has a header and no rows: there are no observed cells.")
        self._check_fields()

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
        if (short := int((fields < width).sum())) and self.names[-1]:
            self.remarks.append(f"{short:,} short line(s), read as ending in blank cells")

    def _lines_at(self, offsets: Array) -> Array:
        before = self._data[: offsets.max(initial=0)]
        breaks = np.flatnonzero(before == ord("\n" if b"\n" in self._text else "\r"))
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
            replace(column, ordered=None, notes=Notes(self._subtitles[position]))
            for position, column in zip(positions, self._parse(positions), strict=True)
        ]

    def write(self, changes: Changes, path: Path) -> None:
        texts: list[bytes] = []
        cells = [np.zeros((3, 0), np.int32)]
        for position, (rows, choices, values) in sorted(changes.items()):
            fields = np.full(len(rows), position, np.int32)
            cells.append(np.array([rows, fields, choices + np.int32(len(texts))], np.int32))
            texts += [self._field(str(value), position) for value in values]
        by_row = group(*np.hstack(cells), self.row_count)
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
        if self._quoting[position] > 0 or any(one in value for one in f'{self._delimiter}"\r\n'):
            value = '"' + value.replace('"', '""') + '"'
        return value.encode()
