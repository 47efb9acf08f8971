"""Where a table starts and ends among a file's rows: titles, header rows, notes and footers."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from catmc.data.columns import Column
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.languages import phrases, plain
from catmc.schema.non_answers import is_reason

Row = Sequence[Any]

HEAD_ROWS = 300  # how many of the first non-blank rows to look at
TAIL_ROWS = 12
_MOST_TITLES = 40
_MOST_HEADERS = 5
_MOST_COLUMNS = 300  # those that are looked at
_COMMENTS = ("#", "sep=", "```")
_SUBHEADER = re.compile(r"(?:open-ended )?response|-+|\([^\d]+\)|\[[^\d]+\]")  # or a unit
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
    width = _usual_width(rows[len(rows) // 2 :])
    cut = [row[:_MOST_COLUMNS] for row in rows]
    titles = 0
    while titles < min(_MOST_TITLES, len(rows) - 1) and _may_be_title(rows, titles, width):
        titles += 1
    if header is False:
        titles = sum(_is_caption(row, width) for row in rows[:titles])
    # What lies right above data is a header, however short, unless it is a lone caption.
    while header is not False and titles and _is_data(cut[titles], cut[titles + 1 :], suspect=True):
        if header is None and _is_caption(rows[titles - 1], width):
            break
        titles -= 1
    if header is None:
        header = not _is_data(cut[titles], cut[titles + 1 :])
    if not header:
        width = max(_usual_width(rows[titles:]), len(rows[titles]))
        return Heading(titles, 0, [f"column {n + 1}" for n in range(width)], [""] * width)
    headers = _header_count(cut[titles:])
    first, last = rows[titles], rows[titles + headers - 1]
    spaced = [any(str(cell).startswith(" ") for cell in row[1:]) for row in (first, last)]
    prose = spaced == [True, False] or str(first[0]).endswith(":")
    if prose and len(_filled(last)) == len(last):  # a title with commas, or "Study:, Alpha"
        titles, headers = titles + headers - 1, 1
    return Heading(titles, headers, *_names(rows[titles : titles + headers]))


def footer_length(tail: Sequence[Row], body: Sequence[Row], gaps: Sequence[bool]) -> int:
    """How many of the last rows are notes or totals. `gaps` marks rows after a blank one."""
    above = body[: max(1, len(body) - len(tail))]
    margin = min(((_filled(row) or [0])[0] for row in above[:_MOST_TITLES]), default=0)
    firsts = _column(above, margin)
    numbered = _all_numbers(firsts)
    # Under other text, "Average" may be an answer.
    labelled = numbered or any(gaps) or len(firsts) == firsts.total() >= 10
    length = 0
    for back, (row, gap) in enumerate(zip(tail[::-1], gaps[::-1], strict=True)):
        if len(body[0]) < 2 or back + 1 >= len(body):
            break
        lead = min([margin, *_filled(row)])
        cell = row[lead] if lead < len(row) else ""
        if lead < margin:  # the margin is not empty after all
            numbered, labelled = False, any(gaps)
        first = words.fold(_text(cell))
        if sum(list(other[lead : lead + 1]) == [cell] for other in body) > 1:
            break
        prose = _filled(row) == [lead] and _is_phrase(cell)
        summary = plain(first).rstrip(" :") in phrases("names", "totals")
        numbers = words.amounts([row[place] for place in _filled(row)[1:]]) if summary else []
        # Max may be the last of a list of people, with answers in words.
        total = summary and ("total" in first or numbered or (labelled and None not in numbers))
        note = first == "```" or (prose and (gap or numbered or _NOTE.match(first)))
        if total or note or (not first and _is_summary(row, above)):
            length = back + 1
        elif not prose:
            break
    return length


def _is_phrase(cell: Any) -> bool:
    """Whether a cell holds several words, as a note does, and is no way to say "no answer"."""
    if not isinstance(cell, str) or " " not in words.tidy(cell):
        return False
    return not words.is_hole(cell) and not is_reason(cell) and words.number(cell) is None


def note_rows(first: Column, lone: Array) -> Array:
    """Which rows are notes among the data, given the first column and the rows with nothing else.

    Someone who left after the first question has such a row too. So a note is a phrase that the
    column has nowhere else, where the column holds codes or chance would not bring a new answer.
    """
    values = first.values
    worded = [code for code in np.unique(first.codes[lone]).tolist() if _is_phrase(values[code])]
    forms = {code: _form(words.key(values[code])) for code in worded}
    novel = set(forms.values())
    usual: Counter[str] = Counter()
    for value, count in zip(values, np.bincount(first.codes[~lone]).tolist(), strict=False):
        if not novel:  # the usual case, which spares a look at every id
            return np.zeros_like(lone)
        if count and not words.is_hole(value) and not is_reason(str(value)):
            form = _form(words.key(value))
            usual[form] += count
            novel.discard(form)
    notes: Array = lone & np.isin(first.codes, [code for code in worded if forms[code] in novel])
    with_digits = sum(count for form, count in usual.items() if "0" in form)
    coded = 2 * with_digits > usual.total() and not any(" " in form for form in usual)
    once = sum(count == 1 for count in usual.values())
    chance = (np.count_nonzero(lone & ~notes) + 1) * (once + 1) / (usual.total() + 1)
    return notes if coded or chance < 0.05 else np.zeros_like(lone)


def _is_summary(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row holds sums or means: numbers that its columns' scales do not have."""
    numbers = {n: words.number(row[n]) for n in _filled(row[:_MOST_COLUMNS])}
    columns = {n: _column(body, n) for n in numbers}
    scales = [n for n in numbers if 0 < 4 * len(columns[n]) <= columns[n].total()]
    novel = sum(numbers[n] not in columns[n] for n in scales)
    return None not in numbers.values() and novel >= max(2, 0.75 * len(scales))


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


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


def _column(body: Sequence[Row], position: int) -> Counter[Any]:
    """How often each answer occurs in a column."""
    answers: Counter[Any] = Counter()
    for cell, count in Counter(row[position] for row in body if position < len(row)).items():
        if not words.is_hole(cell):
            answers[words.key(cell)] += count
    return answers


def _all_numbers(counter: Counter[Any]) -> bool:
    return bool(counter) and not any(isinstance(key, str) for key in counter)


def _is_data(row: Row, body: Sequence[Row], suspect: bool = False) -> bool:
    """Whether a row is like the ones below it. With `suspect`, numbers alone show that it is."""
    keys = {place: words.key(row[place]) for place in _filled(row) if not words.is_hole(row[place])}
    numbers = [key for key in keys.values() if not isinstance(key, str)]
    if keys and len(numbers) == len(keys) and (suspect or len(set(numbers)) < len(numbers)):
        return True
    counting = all(later - earlier == 1 for earlier, later in pairwise(numbers))
    worded = any(isinstance(key, str) and key.isalpha() for key in keys.values())
    if counting and len(numbers) >= (2 if worded else 3 if numbers[:1] == [0] else 4):
        return False  # columns named 0, 1, 2
    if len(row) > 1 and string.ascii_lowercase[: len(row)] == "".join(map(str, keys.values())):
        return False
    body = [other for other in body if other != row]
    alike = unlike = 0
    for place, key in keys.items():
        column = _column(body, place)
        if isinstance(key, str) and _all_numbers(column) and not is_reason(key):
            return False
        if 1 < len(column) <= 0.7 * column.total():
            alike += key in column
            unlike += len(column) <= 12 and key not in column
        if isinstance(key, str) and key not in column and re.search(r"\d", key):
            alike += len(column) > 1 and all(_form(other) == _form(key) for other in column)
    few_numbers = len(numbers) == len(row) <= 4 and not unlike
    return alike > 2 * unlike or few_numbers


def _form(key: Any) -> str:
    """What "u7" and "u12" have in common."""
    return re.sub(r"\d+", "0", str(key))


def _header_count(rows: Sequence[Row]) -> int:
    for count in (3, 2):
        if len(rows) >= count and any("ImportId" in str(cell) for cell in rows[count - 1][:3]):
            return count
    if count := _map_rows(rows):
        return 1 + count
    for count in range(min(_MOST_HEADERS, len(rows) - 1), 1, -1):
        body = rows[count:]
        spans = len(_filled(rows[0])) < len(rows[0])
        if _is_subheader(rows[count - 1], body, spans) and not any(
            _is_data(row, body) for row in rows[1 : count - 1]
        ):
            return count
    return 1


def _map_rows(rows: Sequence[Row]) -> int:
    """How many rows below the names give each marker's chromosome and position, as in R/qtl.

    They are blank under the leading columns, and hold numbers that the genotypes never are.
    """
    markers = _filled(rows[1]) if len(rows) > 5 else []
    if len(markers) < 2 or markers != list(range(max(1, markers[0]), len(rows[0]))):
        return 0
    for count in (2, 1):
        columns = [_column(rows[1 + count :], place) for place in markers]
        if _filled(rows[count]) != markers or not all(0 < len(one) <= 6 for one in columns):
            continue
        numbers = [words.number(rows[count][place]) for place in markers]
        novel = sum(n is not None and n not in one for n, one in zip(numbers, columns, strict=True))
        if novel >= max(2, 0.75 * len(markers)) and min(one.total() for one in columns) >= 10:
            return count
    return 0


def _is_subheader(row: Row, body: Sequence[Row], spans: bool) -> bool:
    """Whether a row holds only text that chance would not put above these columns.

    `spans` says that the header above leaves some columns unnamed.
    """
    chance, novel = 1.0, 0
    for place, cell in enumerate(row):
        if words.is_hole(cell) or not (column := _column(body, place)):
            continue
        key = words.key(cell)
        if key in column and len(column) == 1 and isinstance(key, str):
            continue  # a tick box holds its own label
        if not isinstance(cell, str) or not isinstance(key, str) or key in column:
            return False
        if is_reason(cell):
            return False
        once = sum(count == 1 for count in column.values())
        chance *= 0.02 if _all_numbers(column) else (once + 1) / (column.total() + 1)
        telling = _SUBHEADER.fullmatch(key)
        chance, novel = (0, novel + 2) if telling else (chance, novel + 1)
    if novel >= 2 and chance < (1e-2 if novel == len(row) else 1e-3):
        return True
    # Only tick boxes have a second header here, and it shows by the blank under the id.
    ids = _column(body, 0)
    unnamed = spans and words.is_blank(row[0]) and len(ids) == len(body) > 4
    return unnamed and sum(isinstance(one, str) and len(one) > 2 for one in set(row)) > 1


def _names(headers: Sequence[Row]) -> tuple[list[Any], list[str]]:
    """One name for each column. Where a question spans columns, its second row names them."""
    width = max(map(len, headers))
    rows = [[_text(row[n]) if n < len(row) else "" for n in range(width)] for row in headers]
    if len(rows) == 1:
        return list(rows[0]), [""] * width
    upper, lower = rows[0], ["" if words.fold(one) == "response" else one for one in rows[1]]
    if not all(upper) and all(lower) and len(set(lower)) == width:  # the first only groups them
        return list(lower), lower
    names = []
    for position, name in enumerate(upper):
        spans = not name or (position + 1 < width and not upper[position + 1])
        names.append(lower[position] if spans and lower[position] else name)
    return names, lower


def _text(cell: Any) -> str:
    text = "" if cell is None else str(cell)
    return text.strip('" ') if text.startswith(' "') else text.strip()
