"""Where the cells lie in an SPSS system file, as PSPP's developers' guide lays it out.

A file is a dictionary and then its cases, each a row of 8-byte slots. The slots may be compressed
as bytecode, and in `.zsav` that again by zlib. Writing new cases after the old dictionary keeps
every declaration, including those that ReadStat does not know.
"""

import re
import struct
import zlib
from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array

PLAIN, BYTECODE, ZLIB = 0, 1, 2
_PADDING, _END, _LITERAL, _SPACES, _MISSING = 0, 252, 253, 254, 255  # the other codes are numbers
_BLOCK_BYTES = 0x3FF000  # of bytecode, for each zlib stream
_BATCH_SLOTS = 1 << 20
_BLANK = np.frombuffer(b" " * 8, np.uint64)[0]


class Layout(NamedTuple):
    order: str  # of bytes, for struct and NumPy
    compression: int
    bias: float  # a code less this is the number that it stands for
    widths: list[int]  # of each slot: 0 for a number, a string's length, or -1 where one goes on
    firsts: list[int]  # each variable's first slot
    start: int  # of the cases
    weight: int  # the slot of the variable that weights the cases, or -1


def find_layout(content: bytes) -> Layout:
    order = "<" if content[64] in (2, 3) else ">"
    compression, weight, _, bias = struct.unpack_from(f"{order}iiid", content, 72)
    at, widths, names = 176, [], []
    segments: dict[bytes, int] = {}  # of strings over 255 bytes, which are several variables

    def take(count: int) -> tuple[int, ...]:
        nonlocal at
        at += 4 * count
        return struct.unpack_from(f"{order}{count}I", content, at - 4 * count)

    while (kind := take(1)[0]) != 999:
        if kind == 2:  # a slot, with its variable's label and missing codes
            width, labelled, missing = struct.unpack_from(f"{order}3i", content, at)
            widths.append(width)
            names.append(content[at + 20 : at + 28].rstrip().upper())
            take(7)
            skip = (take(1)[0] + 3) // 4 * 4 if labelled else 0
            skip += 8 * abs(missing)
        elif kind == 3:  # value labels
            for _ in range(take(1)[0]):
                at += 8 + (content[at + 8] + 8) // 8 * 8
            skip = 0
        elif kind in (4, 6):  # the variables that have those labels; notes
            skip = take(1)[0] * (4 if kind == 4 else 80)
        elif kind == 7:  # an extension
            topic, size, count = take(3)
            skip = size * count
            pairs = (
                re.findall(rb"([^=\0\t]+)=(\d+)", content[at : at + skip]) if topic == 14 else []
            )
            segments |= {name.upper(): -(-int(length) // 252) for name, length in pairs}
        else:
            raise ValueError(f"its dictionary has a record of type {kind}")
        at += skip
    firsts, further = [], 0
    for slot, width in enumerate(widths):
        if width >= 0 and not further:
            firsts.append(slot)
            further = segments.get(names[slot], 1)
        further -= width >= 0
    return Layout(order, compression, bias, widths, firsts, at + 4, weight - 1)


def read_cases(content: bytes, layout: Layout, count: int) -> Array:
    """Return the (cases, slots) bytes of the cells, as 64-bit words."""
    size, data = count * len(layout.widths), content[layout.start :]
    if layout.compression == PLAIN:
        return np.frombuffer(data, np.uint64, size).reshape(count, -1).copy()
    if layout.compression == ZLIB:
        trailer = struct.unpack_from(f"{layout.order}q", data, 8)[0]
        blocks = struct.iter_unpack(f"{layout.order}qqii", content[trailer + 24 :])
        data = b"".join(
            zlib.decompressobj().decompress(content[at : at + packed], max(1, unpacked))
            for _, at, unpacked, packed in blocks
        )
    words = np.frombuffer(data + bytes(-len(data) % 8), np.uint64)
    # Eight codes make a word, and a word follows for each of them that is _LITERAL.
    steps = ((words.view(np.uint8) == _LITERAL).reshape(-1, 8).sum(1, np.uint8) + 1).tobytes()
    coded, at = bytearray(len(words)), 0
    while at < len(steps):
        coded[at] = 1
        at += steps[at]
    is_code = np.frombuffer(coded, bool)
    codes = words[is_code].view(np.uint8)
    codes = codes[codes != _PADDING][:size]
    if len(codes) < size or _END in codes:
        raise ValueError("it lacks some of its cases")
    slots, literal = _coded_words(layout)[codes], codes == _LITERAL
    slots[literal] = words[~is_code][: np.count_nonzero(literal)]
    return np.asarray(slots.reshape(count, -1))


def with_cases(content: bytes, layout: Layout, cases: Array, compression: int) -> list[bytes]:
    """Return the file in pieces, with these cases and this compression."""
    head, order = bytearray(content[: layout.start]), layout.order
    head[:4] = b"$FL3" if compression == ZLIB else b"$FL2"
    struct.pack_into(f"{order}i", head, 72, compression)
    if compression == PLAIN:
        return [bytes(head), cases.tobytes()]
    step = max(1, _BATCH_SLOTS // cases.shape[1])
    pieces = [_bytecode(cases[at : at + step], layout) for at in range(0, len(cases), step)]
    if compression == BYTECODE:
        return [bytes(head), *pieces]
    data, blocks, entries, place = b"".join(pieces), [], [], len(head) + 24
    for at in range(0, len(data), _BLOCK_BYTES):
        block = data[at : at + _BLOCK_BYTES]
        blocks.append(zlib.compress(block, 4))
        sizes = len(block), len(blocks[-1])
        entries.append(struct.pack(f"{order}qqii", len(head) + at, place, *sizes))
        place += len(blocks[-1])
    header = struct.pack(f"{order}qqq", len(head), place, 24 + 24 * len(blocks))
    trailer = struct.pack(f"{order}qqii", -int(layout.bias), 0, _BLOCK_BYTES, len(blocks))
    return [bytes(head), header, *blocks, trailer, *entries]


def _coded_words(layout: Layout) -> Array:
    """Return the word that each of the 256 codes stands for."""
    numbers = (np.arange(256) - layout.bias).astype(f"{layout.order}f8")
    numbers[_MISSING] = -np.finfo(float).max
    words = numbers.view(np.uint64)
    words[_SPACES] = _BLANK
    return words


def _bytecode(cases: Array, layout: Layout) -> bytes:
    numeric, coded = np.array(layout.widths) == 0, _coded_words(layout)
    with np.errstate(all="ignore"):
        near = np.nan_to_num(cases.view(f"{layout.order}f8") + layout.bias).clip(1, _END - 1)
    codes = near.astype(np.uint8)
    codes[cases == coded[_MISSING]] = _MISSING
    codes[:, ~numeric] = _SPACES
    literal = coded[codes] != cases
    codes[literal] = _LITERAL
    groups = np.append(codes, np.full(-codes.size % 8, _PADDING, np.uint8)).reshape(-1, 8)
    ends = np.cumsum((groups == _LITERAL).sum(1) + 1)
    is_code = np.zeros(ends[-1], bool)
    is_code[np.append(0, ends[:-1])] = True
    words = np.empty(len(is_code), np.uint64)
    words[is_code], words[~is_code] = groups.view(np.uint64).ravel(), cases[literal]
    return words.tobytes()
