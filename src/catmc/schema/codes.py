"""Numbers that are codes for "no answer", not points on a scale."""

import re
from collections.abc import Mapping

from catmc.schema.words import Number

_SENTINEL = re.compile(r"9+[5-9]|([678])\1+")


def off_scale(counts: Mapping[Number, int]) -> list[Number]:
    """The codes among a column's numbers, given how often each occurs."""
    scale = sorted(counts)
    if len(scale) < 2 or (scale[0] >= 0 and scale[-1] < 8):
        return []
    for cut in range(max(1, len(scale) - 5), len(scale)):
        low = _negative_codes(scale[:cut])
        if _are_high_codes(scale[len(low) : cut], scale[cut:], counts):
            return low + scale[cut:]
    return _negative_codes(scale)


def _negative_codes(scale: list[Number]) -> list[Number]:
    """Whole negative numbers that are set apart from the rest, and are not their mirror image."""
    for cut in range(min(len(scale) - 1, 6), 0, -1):
        codes, rest = scale[:cut], scale[cut:]
        if codes[-1] >= 0 or not all(isinstance(code, int) for code in codes):
            continue
        gap, span = rest[0] - codes[-1], rest[-1] - rest[0]
        if -codes[0] == rest[-1]:
            continue
        if gap >= max(4, span) and -codes[-1] > rest[-1]:
            return codes
        if rest[0] >= 0 and all(_SENTINEL.fullmatch(str(-code)) for code in codes):
            return codes
        steady = len(rest) >= 3 and span == len(rest) - 1
        if steady and gap > 1 and rest[0] in (0, 1) and (gap > 2 or -codes[0] < rest[-1]):
            return codes
        if len(rest) > 20 and rest[0] >= 0 and set(codes) <= {-1, -7, -8, -9} and gap > 4:
            return codes
    return []


def _are_high_codes(scale: list[Number], codes: list[Number], counts: Mapping[Number, int]) -> bool:
    gap, span = codes[0] - scale[-1], scale[-1] - scale[0]
    if gap < max(4, span) or not all(isinstance(code, int) for code in codes):
        return False
    if all(_SENTINEL.fullmatch(str(code)) for code in codes):
        return True
    steady = len(scale) >= 2 and span <= len(scale) - 1 and all(code > 7 for code in codes)
    on_scale = sum(counts[point] for point in scale)
    if all(code in (8, 9) or _SENTINEL.fullmatch(str(code)) for code in codes):
        return steady and codes[-1] != 8 and on_scale >= 4 * len(scale)
    return (
        steady and gap >= max(10, 4 * span) and 9 * sum(map(counts.__getitem__, codes)) < on_scale
    )
