"""Changing cells in a worksheet's XML, and nothing else.

Saving through openpyxl would drop charts, images and the stored result of every formula.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any
from xml.sax.saxutils import escape

LAST_ROW, LAST_COLUMN = 1 << 20, 1 << 14

# Some programs give every tag a namespace prefix, and some leave out the `r` references.
_ROW = re.compile(rb"<((?:\w+:)?)row\b([^>]*?)(?:/>|>(.*?)</\1row>)", re.DOTALL)
_CELL = re.compile(rb"<((?:\w+:)?)c\b([^>]*?)(?:/>|>(.*?)</\1c>)", re.DOTALL)
_REFERENCE = re.compile(rb"""\br=["']([A-Z]*)(\d+)""")
_STYLE = re.compile(rb"""\bs=["']\d+["']""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ />]")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')
_CALCULATION = re.compile(rb"<(?:\w+:)?calcPr\b(?![^>]*fullCalcOnLoad)")


def count_values(xml: bytes) -> int:
    return xml.count(b"v>") // 2 + xml.count(b"is>") // 2


def has_formulas(xml: bytes) -> bool:
    return _FORMULA.search(xml) is not None


def fixed_cells(xml: bytes) -> dict[int, list[tuple[int, int]]]:
    """By column from 0: the first and last row of each formula and each merged area."""
    fixed = defaultdict(list)
    for number, row in _rows(xml) if has_formulas(xml) else ():
        for column, cell in _cells(row[3]) if has_formulas(row[3] or b"") else ():
            if has_formulas(cell[3] or b""):
                fixed[column].append((number, number))
    for left, top, right, bottom in _MERGED.findall(xml):
        for column in range(_column(left), min(_column(right) + 1, LAST_COLUMN)):
            fixed[column].append((int(top), int(bottom)))
    return fixed


def with_cells(xml: bytes, cells: Mapping[int, Mapping[int, Any]]) -> bytes:
    """The sheet with new values by row number and column from 0. A cell keeps its format."""
    parts, copied = [], 0
    for number, row in _rows(xml):
        if number not in cells:
            continue
        old = dict(_cells(row[3]))
        parts.append(xml[copied : row.start(3)])
        for column in sorted(old.keys() | cells[number].keys()):
            if column not in cells[number]:
                parts.append(old[column][0])
                continue
            style = _STYLE.search(old[column][2]) if column in old else None
            attributes = b'r="%b%d" %b' % (_letters(column), number, style[0] if style else b"")
            parts.append(_cell(row[1], attributes, cells[number][column]))
        copied = row.start(3) + max(cell.end() for cell in old.values())
    return b"".join([*parts, xml[copied:]])


def recalculating(workbook: bytes) -> bytes:
    """The workbook's XML, asking for its formulas to be worked out again when it is opened."""
    return _CALCULATION.sub(rb'\g<0> fullCalcOnLoad="1"', workbook)


def escape_controls(text: str) -> str:
    """Characters that XML cannot hold, as Excel writes them."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", lambda one: f"_x{ord(one[0]):04X}_", text)


def _rows(xml: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    number = 0
    for row in _ROW.finditer(xml):
        reference = _REFERENCE.search(row[2])
        number = int(reference[2]) if reference else number + 1
        yield number, row


def _cells(row: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    column = -1
    for cell in _CELL.finditer(row):
        reference = _REFERENCE.search(cell[2])
        column = _column(reference[1]) if reference else column + 1
        yield column, cell


def _cell(prefix: bytes, attributes: bytes, value: Any) -> bytes:
    if isinstance(value, str):  # an inline string is never a formula
        kind, text = b"inlineStr", escape(escape_controls(value)).encode()
        inner = b'<%bis><%bt xml:space="preserve">%b</%bt></%bis>'
        inner %= (prefix, prefix, text, prefix, prefix)
    else:
        kind, number = (b"b", int(value)) if isinstance(value, bool) else (b"n", value)
        inner = b"<%bv>%a</%bv>" % (prefix, number, prefix)
    return b'<%bc %b t="%b">%b</%bc>' % (prefix, attributes, kind, inner, prefix)


@lru_cache(maxsize=LAST_COLUMN)
def _column(letters: bytes) -> int:
    return (_column(letters[:-1]) + 1) * 26 + letters[-1] - ord("A") if letters else -1


def _letters(column: int) -> bytes:
    return (_letters(column // 26 - 1) if column >= 26 else b"") + bytes([ord("A") + column % 26])
