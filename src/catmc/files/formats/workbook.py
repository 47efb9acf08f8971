"""An .xlsx package, written again with new cells and every other part as it was.

Saving through a spreadsheet library would drop charts, images and macros.
"""

import posixpath
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from catmc.files.formats import sheet_xml
from catmc.files.formats.sheet_xml import Area


class Workbook:
    """The parts of a package. Opening parses all that `write` will, so that it cannot fail."""

    def __init__(self, archive: zipfile.ZipFile, title: str) -> None:
        self._archive = archive
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} fails its checksum")
        self._main = next(iter(self._related("", "officeDocument").values()))
        parts, self._root = self._related(self._main, "worksheet"), self._parse(self._main)
        self._sheet = next(
            parts[value]
            for sheet in self._root.iter("{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id") and sheet.get("name") == title
        )
        self._structures = {
            part: sheet_xml.structure_of(archive.read(part)) for part in parts.values()
        }
        self.structure = self._structures[self._sheet]
        self.has_formulas = any(one.formulas for one in self._structures.values())
        self.totals = []  # the totals rows of the sheet's tables
        for table in map(self._parse, self._related(self._sheet, "table").values()):
            if count := int(table.get("totalsRowCount", 0)):
                area = Area.parse(table.get("ref"))
                self.totals.append(area._replace(top=area.bottom - count + 1))

    def _parse(self, part: str) -> Any:
        return sheet_xml.parse(self._archive.read(part))

    def _related(self, part: str, kind: str) -> dict[str, str]:
        """Return the parts of this kind that a part refers to, by the reference's id."""
        folder, name = posixpath.split(part)
        members = {member.lower(): member for member in self._archive.namelist()}
        listing = members.get(posixpath.join(folder, "_rels", f"{name}.rels").lower())
        related = {}
        for one in self._parse(listing).iter("{*}Relationship") if listing else ():
            if one.get("Type").endswith(f"/{kind}"):
                target = posixpath.join("/", folder, unquote(one.get("Target")).replace("\\", "/"))
                related[one.get("Id")] = members[posixpath.normpath(target).lstrip("/").lower()]
        return related

    def write(self, cells: Mapping[int, Mapping[int, Any]], path: Path) -> None:
        """Write the package with new values in its sheet, by row number and column from 0."""
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
            for part in dict.fromkeys(self._archive.namelist()):
                pieces, structure = [self._archive.read(part)], self._structures.get(part)
                if cells and structure and (part == self._sheet or structure.formulas):
                    own = cells if part == self._sheet else {}
                    pieces = sheet_xml.with_cells(pieces[0], structure, own)
                elif cells and part == self._main and self.has_formulas:
                    for settings in self._root.iter("{*}calcPr"):
                        settings.set("fullCalcOnLoad", "1")
                    pieces = [sheet_xml.to_bytes(self._root)]
                large = sum(map(len, pieces)) > zipfile.ZIP64_LIMIT // 2
                with archive.open(part, "w", force_zip64=large) as sink:
                    for piece in pieces:
                        sink.write(piece)
