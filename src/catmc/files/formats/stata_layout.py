"""Where things lie in a Stata file's bytes, as Stata's `help dta` lays them out."""

import struct
from typing import NamedTuple

_NUMBERS = ["i1", "i2", "i4", "f4", "f8"]
LONG_STRING = "V8"  # a reference to text that lies elsewhere


class Layout(NamedTuple):
    """Offsets, and NumPy types."""

    rows: int
    types: list[str]
    sort_list: int  # the columns, from 1, that the rows are sorted by; 0 ends it
    sort_type: str
    encoding: str


def find_layout(content: bytes, columns: int) -> Layout:
    if content.startswith(b"<stata_dta>"):
        return _tagged(content, columns)
    order = "<" if content[1] == 2 else ">"
    numbers = {251 + index: order + kind for index, kind in enumerate(_NUMBERS)}
    types = [numbers.get(code, f"S{code}") for code in content[109 : 109 + columns]]
    sort_list = 109 + columns * (1 + 33)  # after the header, the types and the names
    at = sort_list + 2 * (columns + 1) + columns * ((12 if content[0] == 113 else 49) + 33 + 81)
    while content[at]:  # notes and other characteristics
        at += 5 + struct.unpack_from(f"{order}I", content, at + 1)[0]
    return Layout(at + 5, types, sort_list, order + "u2", "cp1252")


def _tagged(content: bytes, columns: int) -> Layout:
    """Stata 13 and later, whose files have a map of their sections."""
    release = int(content[28:31])
    order = "<" if b"<byteorder>LSF" in content[:80] else ">"
    starts = struct.unpack_from(f"{order}14Q", content, content.index(b"</header><map>") + 14)
    codes = struct.unpack_from(f"{order}{columns}H", content, starts[2] + len("<variable_types>"))
    kinds = {65530 - index: order + kind for index, kind in enumerate(_NUMBERS)}
    kinds[32768] = LONG_STRING
    return Layout(
        starts[9] + len("<data>"),
        [kinds.get(code, f"S{code}") for code in codes],
        starts[4] + len("<sortlist>"),
        order + ("u4" if release == 119 else "u2"),
        "cp1252" if release == 117 else "utf-8",
    )
