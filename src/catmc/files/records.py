"""Where the records and fields of delimited text lie, so that cells can change in place.

A quote counts only at the start of a field, as in Arrow's parser, which reads the cells.
"""

from typing import NamedTuple

import numpy as np

from catmc.files.limits import MAX_FIELD_BYTES
from catmc.kernels.jit import Array, helper, kernel

_QUOTE, _SPACE, _TAB, _CR, _LF = b'" \t\r\n'
_CHUNK = 1 << 18


class Records(NamedTuple):
    """The records that are not blank. Each ends after its line break."""

    starts: Array
    ends: Array
    fields: Array
    quoting: Array  # (width,) above zero for a column whose cells are all in quotes
    fault: int  # where a field starts that is too long or never closed, or -1


def scan(
    data: Array, delimiter: int, start: int = 0, most: int | None = None, width: int = 0
) -> Records:
    """Find the records from `start` on, or the first `most` of them."""
    parts, quoting, fault = [], np.zeros(width, np.int64), -1
    while fault < 0 and (not parts or (start < len(data) and most is None)):
        size = most or _CHUNK
        found = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int32)
        count, start, fault = _scan(data, delimiter, start, *found, quoting)
        parts.append([part[:count] for part in found])
    starts, ends, fields = map(np.concatenate, zip(*parts, strict=True))
    return Records(starts, ends, fields, quoting, fault)


def gather(data: Array, delimiter: int, starts: Array, ends: Array, padding: Array) -> Array:
    """These records alone, each with `padding` more empty fields."""
    result = np.empty(int((ends - starts).sum() + padding.sum()) + len(starts), np.uint8)
    return result[: _gather(data, delimiter, starts, ends, padding, result)]


def splice(
    data: Array, delimiter: int, starts: Array, fields: Array, choices: Array, texts: list[bytes]
) -> Array:
    """The data with a field of the record at each of `starts` replaced by `texts[choice]`.

    The cells come in file order. A record that is too short for its field gets longer.
    """
    lengths = np.array([len(text) for text in texts], np.int64)
    last_of_record = np.append(starts[1:] != starts[:-1], True)[: len(starts)]
    room = len(data) + int(lengths[choices].sum()) + int(fields[last_of_record].sum())
    result = np.empty(room, np.uint8)
    pool = np.frombuffer(b"".join(texts), np.uint8)
    offsets = np.append(0, np.cumsum(lengths))
    return result[: _splice(data, delimiter, starts, fields, choices, pool, offsets, result)]


@helper
def _field_end(data: Array, at: int, delimiter: int) -> int:
    """The delimiter or line break after the field at `at`; past the end if a quote stays open."""
    size = len(data)
    if at < size and data[np.uint64(at)] == _QUOTE:
        at += 1
        while True:
            if at >= size:
                return size + 1
            at += 1
            if data[np.uint64(at - 1)] == _QUOTE:
                if at == size or data[np.uint64(at)] != _QUOTE:
                    break
                at += 1
    while at < size:
        byte = data[np.uint64(at)]
        if byte == delimiter or byte == _LF or byte == _CR:  # noqa: SIM109
            break
        at += 1
    return at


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
        while True:
            end = _field_end(data, at, delimiter)
            if end > size or end - at > MAX_FIELD_BYTES:
                return count, at, at
            if count < 1000 and field < len(quoting) and end - at > 0:
                quoted = data[at] == _QUOTE
                quoting[field] += 1 if quoted else 0 if end - at == 2 else -1000  # 2: R's NA
            field += 1
            at = end + 1
            if end == size or data[np.uint64(end)] != delimiter:
                break
        if at < size and data[np.uint64(end)] == _CR and data[np.uint64(at)] == _LF:
            at += 1
        for place in range(start, end):
            byte = data[np.uint64(place)]
            if byte != delimiter and byte != _QUOTE and byte != _SPACE and byte != _TAB:
                starts[count], ends[count], fields[count] = start, min(at, size), field
                count += 1
                break
    return count, at, -1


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
    for cell in range(len(starts)):
        if cell == 0 or starts[cell] != starts[cell - 1]:
            at, field = starts[cell], 0
            end = _field_end(data, at, delimiter)
        while field < fields[cell] and end < len(data) and data[np.uint64(end)] == delimiter:
            at, field = end + 1, field + 1
            end = _field_end(data, at, delimiter)
        size = _copy(data, copied, at if field == fields[cell] else end, result, size)
        while field < fields[cell]:
            result[size] = delimiter
            size, field = size + 1, field + 1
        size = _copy(pool, offsets[choices[cell]], offsets[choices[cell] + 1], result, size)
        copied = end
    return _copy(data, copied, len(data), result, size)
