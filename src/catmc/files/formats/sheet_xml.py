"""A worksheet's XML, read and changed a row at a time, so that its tree is never held whole."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from catmc.errors import require

etree = require("lxml.etree", "files")

LAST_ROW, LAST_COLUMN = 1 << 20, 1 << 14
_SAFE = {"resolve_entities": False, "no_network": True}
_BATCH_ROWS = 500
_MARK = "catmc rows"
_REFERENCE = re.compile(r"\$?([A-Za-z]{1,3})\$?(\d+)")
# Characters that XML cannot hold or would change, and text that looks like their escapes.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Area(NamedTuple):
    """A rectangle of cells: rows by number, and columns from 0. Both ends belong to it."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def parse(cls, text: str) -> "Area":
        """From "B2:D9" or "B2"."""
        corners = _REFERENCE.findall(text)
        (left, top), (right, bottom) = corners[0], corners[-1]
        return cls(int(top), _column(left), int(bottom), _column(right))


@dataclass
class Structure:
    """What a sheet says about its cells, beside their values."""

    formulas: list[Area] = field(default_factory=list)  # cells that hold a formula's result
    arrays: list[Area] = field(default_factory=list)  # those of them that one formula spans
    merged: list[Area] = field(default_factory=list)
    styles: dict[int, str] = field(default_factory=dict)  # by column, for cells without one


def parse(xml: bytes) -> Any:
    """Return the root of a small part."""
    return etree.fromstring(xml, etree.XMLParser(**_SAFE))


def structure_of(xml: bytes) -> Structure:
    found, number = Structure(), 0
    formulas: list[Any] = []
    for node in _elements(xml, "row", "f", "mergeCell", "col"):
        match node.tag.rpartition("}")[2]:
            case "row":
                number = int(node.get("r", number + 1))
                cells = {cell: column for column, cell in _cells(node)} if formulas else {}
                columns = [cells[cell] for cell in formulas if cell in cells]
                found.formulas += [Area(number, column, number, column) for column in columns]
                formulas.clear()
                node.clear()
            case "f" if node.get("t") in ("array", "dataTable") and node.get("ref"):
                found.arrays.append(Area.parse(node.get("ref")))
            case "f":
                formulas.append(node.getparent())
            case "mergeCell":
                found.merged.append(Area.parse(node.get("ref")))
            case "col" if node.get("style") and node.get("min"):
                span = range(int(node.get("min")) - 1, min(int(node.get("max")), LAST_COLUMN))
                found.styles |= dict.fromkeys(span, node.get("style"))
    found.formulas += found.arrays
    return found


def with_cells(
    xml: bytes, structure: Structure, cells: Mapping[int, Mapping[int, Any]]
) -> list[bytes]:
    """Return the sheet in pieces, with new values by row number and column from 0.

    The stored results of formulas go, since any of them may depend on a new value.
    """
    pieces: list[bytes] = []
    done: list[Any] = []
    number, row = 0, None
    waiting, arrays = sorted(structure.arrays, reverse=True), []
    for row in _elements(xml, "row"):
        if len(done) == _BATCH_ROWS:
            pieces.append(_take(done))
        number = int(row.get("r", number + 1))
        while waiting and waiting[-1].top <= number:
            arrays.append(waiting.pop())
        arrays = [area for area in arrays if area.bottom >= number]
        if structure.formulas:
            _forget_results(row, arrays)
        if number in cells:
            _put(row, number, cells[number], structure.styles)
        done.append(row)
    if row is None:
        return [xml]
    data = row.getparent()
    pieces.append(_take(done))
    data.append(etree.Comment(_MARK))
    head, tail = to_bytes(data.getroottree()).split(f"<!--{_MARK}-->".encode(), 1)
    return [head, *pieces, tail]


def to_bytes(tree: Any) -> bytes:
    return bytes(etree.tostring(tree, encoding="UTF-8", xml_declaration=True, standalone=True))


def _elements(xml: bytes, *names: str) -> Iterator[Any]:
    """Yield each element of these names when it ends, in any namespace but that of drawings."""
    tags = [f"{{*}}{name}" for name in names]
    for _, node in etree.iterparse(io.BytesIO(xml), tag=tags, **_SAFE):
        if "spreadsheetDrawing" not in node.tag:  # a button's anchor has a row and a col
            yield node


def _take(rows: list[Any]) -> bytes:
    """Take the rows out of their tree and of the list, and return their XML."""
    data = rows[0].getparent()
    batch = data.makeelement(data.tag, nsmap=data.nsmap)  # so that no row declares a namespace
    batch.extend(rows)
    rows.clear()
    xml: bytes = etree.tostring(batch, encoding="UTF-8")
    return xml[xml.index(b">") + 1 : xml.rindex(b"<")]


def _cells(row: Any) -> Iterator[tuple[int, Any]]:
    column = -1
    for cell in row.iterchildren("{*}c"):
        reference = cell.get("r")  # some programs leave it out
        column = _column(reference.rstrip("0123456789")) if reference else column + 1
        yield column, cell


def _forget_results(row: Any, arrays: Sequence[Area]) -> None:
    stale = [formula.getparent() for formula in row.iter("{*}f")]
    for column, cell in _cells(row) if arrays else ():
        if any(area.left <= column <= area.right for area in arrays):
            stale.append(cell)
    for cell in stale:
        etree.strip_elements(cell, "{*}v", "{*}is")
        for name in ("t", "vm"):
            cell.attrib.pop(name, None)


def _put(row: Any, number: int, values: Mapping[int, Any], styles: Mapping[int, str]) -> None:
    """Set cells of a row. A new one takes the format that its row or column shows."""
    space, old = row.tag.removesuffix("row"), dict(_cells(row))
    row_style = row.get("s") if row.get("customFormat") in ("1", "true") else None
    later = sorted(old, reverse=True)
    for column, value in sorted(values.items()):
        while later and later[-1] <= column:
            later.pop()
        if column in old:
            cell, style = old[column], old[column].get("s")
            cell.clear()
        else:
            cell, style = etree.SubElement(row, space + "c"), row_style or styles.get(column)
            following = old[later[-1]] if later else next(row.iterchildren("{*}extLst"), None)
            if following is not None:
                following.addprevious(cell)
        cell.set("r", f"{_letters(column)}{number}")
        if style:
            cell.set("s", style)
        if isinstance(value, str):  # an inline string is never a formula
            cell.set("t", "inlineStr")
            text = etree.SubElement(etree.SubElement(cell, space + "is"), space + "t")
            text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
            text.text = _ESCAPED.sub(lambda one: f"_x{ord(one[0]):04X}_", value)
        else:
            cell.set("t", "b" if isinstance(value, bool) else "n")
            etree.SubElement(cell, space + "v").text = str(value + 0)
    row.attrib.pop("spans", None)  # a hint on the columns in use


@lru_cache(maxsize=LAST_COLUMN)
def _column(letters: str) -> int:
    return (_column(letters[:-1]) + 1) * 26 + ord(letters[-1].upper()) - ord("A") if letters else -1


@lru_cache(maxsize=LAST_COLUMN)
def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)
