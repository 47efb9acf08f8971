"""Where a table starts and ends among a file's rows: titles, header rows and footers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from catmc.schema import words

Row = Sequence[Any]

HEAD_ROWS = 300  # how many of the first non-blank rows to look at
TAIL_ROWS = 12
_MOST_TITLES = 40
_MOST_COLUMNS = 300  # those that are looked at
_COMMENTS = ("#", "sep=", "```")
_SUBHEADERS = {"response", "open-ended response"}
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|mean:?|average:?|gesamt|summe")
_NOTE = re.compile(
    r"#\D|(?:notes?|sources?|exported|generated|end of|total)\b|\(?\d+ (?:rows|rec)|\*"
)


@dataclass(frozen=True)
class Heading:
    """The rows above the data."""

    titles: int
    headers: int
    names: list[Any]
    subtitles: list[str]  # the text of each column's further header rows

    @property
    def length(self) -> int:
        return self.titles + self.headers

    def remarks(self, told: bool) -> list[str]:
        remarks = [f"{self.titles} title row(s) above the table"] if self.titles else []
        if self.headers > 1:
            remarks.append(f"{self.headers} header rows")
        if not self.headers and not told:
            remarks.append("no header: the first row looks like data (--header overrules this)")
        return remarks


def find_heading(rows: Sequence[Row], header: bool | None) -> Heading:
    """Judge the first non-blank rows of a file. `header` says whether there is one, if known."""
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    cut = [row[:_MOST_COLUMNS] for row in rows]
    titles = 0
    while titles < min(_MOST_TITLES, len(rows) - 1) and _may_be_title(rows, titles, width):
        titles += 1
    if header is False:
        titles = sum(_is_caption(row, width) for row in rows[:titles])
    elif titles and _is_data(cut[titles], cut[titles + 1 :], suspect=True):
        # What lies right above data is a header, however short, unless it is a lone caption.
        titles -= bool(header) or not _is_caption(rows[titles - 1], width)
    if header is None:
        header = not _is_data(cut[titles], cut[titles + 1 :])
    if not header:
        width = max(map(len, rows[titles:]))
        return Heading(titles, 0, [f"column {n + 1}" for n in range(width)], [""] * width)
    headers = _header_count(cut[titles:])
    return Heading(titles, headers, *_names(rows[titles : titles + headers]))


def footer_length(tail: Sequence[Row], body: Sequence[Row], gaps: Sequence[bool]) -> int:
    """How many of the last rows are notes or totals. `gaps` marks rows after a blank one."""
    firsts = [row[0] for row in body[: max(1, len(body) - len(tail))] if row]
    numbered = all(words.number(one) is not None or words.is_hole(one) for one in firsts)
    wide = max(map(len, body), default=0) > 1
    length = 0
    for back, (row, gap) in enumerate(zip(tail[::-1], gaps[::-1], strict=True)):
        first = words.fold(str(row[0] or ""))
        if not wide or back + 1 >= len(body) or sum(other[0] == row[0] for other in body) > 1:
            break
        alone = _filled(row) == [0] and not words.is_hole(row[0]) and not words.is_reason(first)
        prose = alone and " " in first and words.number(first) is None
        if (
            _TOTAL.fullmatch(first)
            or first == "```"
            or (prose and (gap or numbered or _NOTE.match(first)))
        ):
            length = back + 1
        elif not prose:
            break
    return length


def _filled(row: Row) -> list[int]:
    return [position for position, cell in enumerate(row) if not words.is_blank(cell)]


def _is_caption(row: Row, width: int) -> bool:
    """A lone piece of text that is more than a word, or a comment."""
    filled = _filled(row)
    text = str(row[filled[0]]) if filled else ""
    return text.startswith(_COMMENTS) or (width > 1 and len(filled) == 1 and " " in text.strip())


def _may_be_title(rows: Sequence[Row], index: int, width: int) -> bool:
    row, below = rows[index], rows[index + 1]
    filled = _filled(row)
    if len(row) != width and str(row[0]).startswith(_COMMENTS):
        return True
    if len(filled) == 1:
        return width > 2 or (width == 2 and filled == [0])
    if not filled or len(row) < width:
        return True
    subheader = words.is_blank(below[0]) and not words.is_blank(row[0])
    fullest = max(len(_filled(other)) for other in rows[index + 1 : index + 1 + _MOST_TITLES])
    return 2 * (filled[-1] + 1) <= fullest and not subheader


def _columns(body: Sequence[Row], width: int) -> list[Counter[Any]]:
    """How often each answer occurs in each column."""
    counters: list[Counter[Any]] = []
    for position in range(width):
        counters.append(Counter())
        for cell, count in Counter(row[position] for row in body if position < len(row)).items():
            if not words.is_hole(cell):
                counters[-1][words.key(cell)] += count
    return counters


def _all_numbers(counter: Counter[Any]) -> bool:
    return bool(counter) and not any(isinstance(key, str) for key in counter)


def _is_data(row: Row, body: Sequence[Row], suspect: bool = False) -> bool:
    """Whether a row is like the ones below it. With `suspect`, numbers alone show that it is."""
    keys = {place: words.key(row[place]) for place in _filled(row) if not words.is_hole(row[place])}
    if keys and not any(isinstance(key, str) for key in keys.values()):
        if suspect or len(set(keys.values())) < len(keys):
            return True
        if len(keys) > 1 and all(b - a == 1 for a, b in pairwise(keys.values())):
            return False  # columns named 0, 1, 2, or by year
    columns = _columns([other for other in body if other != row], len(row))
    alike = unlike = 0
    for place, key in keys.items():
        if isinstance(key, str) and _all_numbers(columns[place]) and not words.is_reason(key):
            return False
        if 1 < len(columns[place]) <= 0.7 * columns[place].total():
            few = len(columns[place]) <= 12
            alike += key in columns[place]
            unlike += few and key not in columns[place]
    return alike > 2 * unlike


def _header_count(rows: Sequence[Row]) -> int:
    for count in (3, 2):
        if len(rows) >= count and any("ImportId" in str(cell) for cell in rows[count - 1][:3]):
            return count
    count = 1
    while count < min(3, len(rows) - 1) and _is_subheader(rows[count], rows[count + 1 :]):
        count += 1
    return count


def _is_subheader(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row holds only text that chance would not put above these columns."""
    chance, novel = 1.0, 0
    for cell, column in zip(row, _columns(body, len(row)), strict=True):
        if words.is_hole(cell) or not column:
            continue
        key = words.key(cell)
        if key in column and len(column) == 1 and isinstance(key, str):
            continue  # a tick box holds its own label
        if not isinstance(cell, str) or not isinstance(key, str) or key in column:
            return False
        if words.is_reason(cell):
            return False
        once = sum(count == 1 for count in column.values())
        chance *= 0.02 if _all_numbers(column) else (once + 1) / (column.total() + 1)
        chance *= 1e-6 if key in _SUBHEADERS else 1
        novel += 2 if key in _SUBHEADERS else 1
    if novel >= 2 and chance < 1e-3:
        return True
    # Only tick boxes have a second header here, and it shows by the blank under the id.
    ids = _columns(body, 1)[0]
    unnamed = words.is_blank(row[0]) and len(ids) == len(body) > 4
    return unnamed and sum(isinstance(one, str) and len(one) > 2 for one in set(row)) > 1


def _names(headers: Sequence[Row]) -> tuple[list[Any], list[str]]:
    """One name for each column. Where a question spans columns, its second row names them."""
    width = max(map(len, headers))
    rows = [[_text(row[n]) if n < len(row) else "" for n in range(width)] for row in headers]
    if len(rows) == 1:
        return list(rows[0]), [""] * width
    upper, lower = rows[0], ["" if words.fold(one) == "response" else one for one in rows[1]]
    names = []
    for position, name in enumerate(upper):
        spans = not name or (position + 1 < width and not upper[position + 1])
        names.append(lower[position] if spans and lower[position] else name)
    return names, lower


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()
