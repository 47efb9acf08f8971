"""Where the records and fields of delimited text lie, so that cells can change in place.

A quote counts only at the start of a field, as in Arrow's parser, which reads the cells.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from catmc.files.limits import MAX_FIELD_BYTES
from catmc.runtime.compressed import Compressed, pointers_of
from catmc.runtime.jit import Array, helper, kernel

_QUOTE, _SPACE, _CR, _LF = b'" \r\n'
_CHUNK = 1 << 18
_PIECE_BYTES = 1 << 21
_STYLE_ROWS = 1000  # those that show whether a column is written in quotes


class Records(NamedTuple):
    """The records that are not blank. Each ends after its line break."""

    starts: Array
    ends: Array
    fields: Array
    quoting: Array  # (width,) above zero for a column whose cells are all in quotes
    fault: int  # where a field starts that is too long or never closed, or -1
    unclosed: bool


def scan(
    data: Array, delimiter: int, start: int = 0, most: int | None = None, width: int = 0
) -> Records:
    """Find the records from `start` on, or the first `most` of them."""
    parts: list[list[Array]] = []
    quoting, fault = np.zeros(width, np.int64), -1
    while fault < 0 and (not parts or (start < len(data) and most is None)):
        size = most or _CHUNK
        found = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int32)
        count, start, fault = _scan(data, delimiter, start, *found, quoting)
        parts.append([part[:count] for part in found])
    starts, ends, fields = map(np.concatenate, zip(*parts, strict=True))
    return Records(starts, ends, fields, quoting, fault, start < 0)


def lone(data: Array, delimiter: int, starts: Array, ends: Array) -> Array:
    """Which of these records hold nothing after their first field."""
    result = np.empty(len(starts), bool)
    _lone(data, delimiter, starts, ends, result)
    return result


def gather(data: Array, delimiter: int, starts: Array, ends: Array, padding: Array) -> Array:
    """These records alone, each with `padding` more empty fields."""
    result = np.empty(int((ends - starts).sum() + padding.sum()) + len(starts), np.uint8)
    return result[: _gather(data, delimiter, starts, ends, padding, result)]


def splice(
    data: Array, delimiter: int, starts: Array, cells: Compressed, texts: list[bytes]
) -> Iterator[Array]:
    """The data in pieces, with some fields of the records at `starts` replaced.

    `cells` gives each record's fields in rising order, and for each an index into `texts`.
    A record that is too short for its field gets longer.
    """
    lengths = np.array([len(text) for text in texts], np.int64)
    pool, offsets = np.frombuffer(b"".join(texts), np.uint8), pointers_of(lengths)
    cuts = np.unique(np.searchsorted(starts, np.arange(0, starts[-1] + 1, _PIECE_BYTES))).tolist()
    for first, last in pairwise([*cuts, len(starts)]):
        begin = starts[first] if first else 0
        piece = data[begin : starts[last] if last < len(starts) else None]
        pointers = cells.pointers[first : last + 1]
        fields, choices = (part[pointers[0] : pointers[-1]] for part in cells[1:])
        padding = (last - first) * int(fields.max(initial=0))
        result = np.empty(len(piece) + int(lengths[choices].sum()) + padding, np.uint8)
        places = np.repeat(starts[first:last] - begin, np.diff(pointers))
        yield result[: _splice(piece, delimiter, places, fields, choices, pool, offsets, result)]


@helper
def _field_end(data: Array, at: int, delimiter: int) -> int:
    """The delimiter or line break after the field at `at`; past the end if a quote stays open."""
    size = len(data)
    if at < size and data[np.uint64(at)] == _QUOTE:
        at, broken = at + 1, False
        while True:
            if at >= size:
                return size + 1
            broken |= (data[np.uint64(at)] == _LF) | (data[np.uint64(at)] == _CR)
            at += 1
            if data[np.uint64(at - 1)] == _QUOTE:
                if at == size or data[np.uint64(at)] != _QUOTE:
                    break
                at += 1
        if broken and at < size and data[at] != delimiter and data[at] > _SPACE:
            return size + 1  # this quote opens a later line's field, and closes nothing
    while at < size:
        byte = data[np.uint64(at)]
        if byte == delimiter or byte == _LF or byte == _CR:  # noqa: SIM109
            break
        at += 1
    return at


@helper
def _skip_plain(data: Array, at: int, delimiter: int, most: int) -> tuple[int, int]:
    """Pass up to `most` delimiters, stopping at a quote or line break: the place, and how many.

    Unlike a walk by fields, this has no branch that goes wrong at the end of each.
    """
    passed = 0
    while at < len(data) and passed < most:
        byte = data[np.uint64(at)]
        if (byte == _QUOTE) | (byte == _LF) | (byte == _CR):
            break
        passed += byte == delimiter
        at += 1
    return at, passed


@helper
def _is_blank(data: Array, start: int, end: int, delimiter: int) -> bool:
    for place in range(start, end):
        byte = data[np.uint64(place)]
        if byte > _SPACE and byte != delimiter and byte != _QUOTE:
            return False
    return True


@helper
def _copy(source: Array, start: int, end: int, target: Array, at: int) -> int:
    for offset in range(end - start):
        target[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    return at + end - start


@kernel
def _scan(
    data: Array, delimiter: int, at: int, starts: Array, ends: Array, fields: Array, quoting: Array
) -> tuple[int, int, int]:
    count, size = 0, len(data)
    while at < size and count < len(starts):
        start, field = at, 0
        if count >= _STYLE_ROWS:
            end, passed = _skip_plain(data, at, delimiter, size)
            if end - at <= MAX_FIELD_BYTES and passed and (end == size or data[end] != _QUOTE):
                at, field = end, passed  # what is left of the last field is empty
        while True:
            end = _field_end(data, at, delimiter)
            if end > size or end - at > MAX_FIELD_BYTES:
                return count, -1 if end > size else at, at
            if count < _STYLE_ROWS and field < len(quoting) and end - at > 0:
                quoted = data[at] == _QUOTE
                quoting[field] += 1 if quoted else 0 if end - at == 2 else -1000  # 2: R's NA
            field += 1
            at = end + 1
            if end == size or data[np.uint64(end)] != delimiter:
                break
        if at < size and data[np.uint64(end)] == _CR and data[np.uint64(at)] == _LF:
            at += 1
        if not _is_blank(data, start, end, delimiter):
            starts[count], ends[count], fields[count] = start, min(at, size), field
            count += 1
    return count, at, -1


@kernel
def _lone(data: Array, delimiter: int, starts: Array, ends: Array, result: Array) -> None:
    for record in range(len(starts)):
        rest = _field_end(data, starts[record], delimiter)
        result[record] = _is_blank(data, rest, ends[record], delimiter)


@kernel
def _gather(
    data: Array, delimiter: int, starts: Array, ends: Array, padding: Array, result: Array
) -> int:
    size = 0
    for record in range(len(starts)):
        end = ends[record]
        while data[end - 1] == _LF or data[end - 1] == _CR:
            end -= 1
        size = _copy(data, starts[record], end, result, size)
        for _ in range(padding[record]):
            result[size] = delimiter
            size += 1
        result[size] = _LF
        size += 1
    return size


@kernel
def _splice(
    data: Array,
    delimiter: int,
    starts: Array,
    fields: Array,
    choices: Array,
    pool: Array,
    offsets: Array,
    result: Array,
) -> int:
    size = copied = at = end = field = 0
    plain = True  # no quote has come up in this record
    for cell in range(len(starts)):
        if cell == 0 or starts[cell] != starts[cell - 1]:
            at, field, plain = starts[cell], 0, True
            end = _field_end(data, at, delimiter)
        while field < fields[cell] and end < len(data) and data[np.uint64(end)] == delimiter:
            at, field = end + 1, field + 1
            wanted = fields[cell] - field
            if wanted and plain:
                place, passed = _skip_plain(data, at, delimiter, wanted)
                plain = passed == wanted
                if plain:
                    at, field = place, fields[cell]
            end = _field_end(data, at, delimiter)
        size = _copy(data, copied, at if field == fields[cell] else end, result, size)
        while field < fields[cell]:
            result[size] = delimiter
            size, field = size + 1, field + 1
        size = _copy(pool, offsets[choices[cell]], offsets[choices[cell] + 1], result, size)
        copied = end
    return _copy(data, copied, len(data), result, size)
