"""Numbers that are codes for "no answer", not points on a scale."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from catmc.schema.levels import MOST_ORDINAL_NUMBERS, Levels
from catmc.schema.order import known_order
from catmc.schema.words import Number

_SENTINEL = re.compile(r"9+[5-9]|([678])\1+")


def off_scale(counts: Mapping[Number, int]) -> list[Number]:
    """The codes among a column's numbers, given how often each occurs."""
    scale = sorted(counts)
    if len(scale) < 2 or (scale[0] >= 0 and scale[-1] < 7):
        return []
    if nines := _decimal_nines(scale, counts):
        return nines + off_scale({one: counts[one] for one in scale if one not in nines})
    for cut in range(max(1, len(scale) - 5), len(scale)):
        low = _low_codes(scale[:cut])
        if _are_high_codes(scale[len(low) : cut], scale[cut:], counts):
            return low + scale[cut:]
    low = _low_codes(scale) or _spike_below_zero(scale, counts)
    rest = scale[len(low) :]
    return low + (_past_a_short_scale(rest, counts) or _spike_of_nines(rest, counts))


def _decimal_nines(scale: list[Number], counts: Mapping[Number, int]) -> list[Number]:
    """999.9 or -9.99 in several rows, further from many measurements than these are apart."""
    if len(scale) <= MOST_ORDINAL_NUMBERS:
        return []
    ends = [one for one in (scale[0], scale[-1]) if re.fullmatch(r"-?9+\.9+", str(one))]
    rest = [one for one in (*scale[:2], *scale[-2:]) if one not in ends]
    span = rest[-1] - rest[0]
    return [one for one in ends if counts[one] > 1 and max(rest[0] - one, one - rest[-1]) > span]


def _past_a_short_scale(scale: list[Number], counts: Mapping[Number, int]) -> list[Number]:
    """8 or 9 beyond a gap at the top of a scale such as 1-6, unless it is a count's thin tail."""
    if scale[-1] not in (8, 9) and scale != [1, 2, 7]:
        return []
    cut = next((k for k in range(1, len(scale)) if scale[k] != scale[k - 1] + 1), 0)
    points, codes = scale[:cut], scale[cut:]
    short = points in ([0, 1], [1, 2]) or (len(points) >= 3 and points[0] in (0, 1, 2))
    if not short or not set(codes) <= {7, 8, 9}:
        return []
    coded, on_scale = (sum(counts[one] for one in part) for part in (codes, points))
    top, below = counts[points[-1]], counts[points[-2]]
    in_the_gap = top * min(1, top / below)  # what the tail would put there
    common = (20 if points[0] == 2 else 2) * coded > on_scale
    return codes if not common and (in_the_gap >= 5 or (coded >= 5 and top >= 3)) else []


def _spike_of_nines(scale: list[Number], counts: Mapping[Number, int]) -> list[Number]:
    """Numbers such as 99 or 998 that several rows share, above the last of many others."""
    cut = len(scale)
    while cut > 20 and str(scale[cut - 1])[:1] == "9" and _SENTINEL.fullmatch(str(scale[cut - 1])):
        cut -= 1
    if cut == len(scale) or str(scale[-1])[-1] not in "89":
        return []
    top, codes = scale[cut - 6 : cut], scale[cut:]
    apart = codes[0] - top[-1] >= max(5, 2 * max(b - a for a, b in pairwise(top)))
    return codes if apart and sum(counts[code] for code in codes) >= 3 else []


def _spike_below_zero(scale: list[Number], counts: Mapping[Number, int]) -> list[Number]:
    """-1 as the one negative among many numbers, where it is commoner than the next few."""
    if len(scale) <= 20 or scale[0] != -1 or scale[1] < 0:
        return []
    return [-1] if counts[-1] >= max(5, sum(counts[one] for one in scale[2:5])) else []


def slips(levels: Levels) -> list[Any]:
    """Return the slips and dashes among the points of a scale, which must not become points."""
    numbers = {key: level.count for key, level in levels.items() if not isinstance(key, str)}
    texts, cells = [key for key in levels if isinstance(key, str)], sum(numbers.values())
    if len(numbers) < 2 or (
        texts and known_order(tuple(str(one.value) for one in levels.values()))
    ):
        return []
    worded = sum(levels[key].count for key in texts if key.replace(" ", "").isalpha())
    rare = 50 * worded <= cells and 20 * sum(levels[key].count for key in texts) <= cells
    if not rare and any(map(str.isalnum, "".join(texts).replace("inf", ""))):
        return []
    # Such as a mean below the answers. Beside other slips, a half is one too.
    odd = [key for key in numbers if (1 if texts else 2) * key % 1]
    once = sum(numbers[key] for key in odd) == len(odd) <= 2 and cells > 8 * len(numbers)
    return [*texts, *odd] if once else texts


def _low_codes(scale: list[Number]) -> list[Number]:
    """The codes below a scale. Beside -8 or -9, as panel studies write them, -1 and -2 are too."""
    below, rest = [one for one in scale if one < 0], [one for one in scale if one >= 0]
    if below and below[0] <= -8 and set(below) <= {-9, -8, -7, -2, -1} and len(rest) > 1:
        # A range through 0 may have a negative side: -2 to 2, or temperatures.
        short_scale = 3 < len(rest) <= 11 and rest == list(range(len(rest)))
        if rest[0] > 0 or short_scale:
            return below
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
        coded = len(rest) <= MOST_ORDINAL_NUMBERS or re.fullmatch(
            r"-(?:\d|9+[5-9]|10*)", str(codes[0])
        )
        if coded and gap >= max(4, span) and -codes[-1] > rest[-1]:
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
    if len(scale) > MOST_ORDINAL_NUMBERS:  # among measurements, any other is an outlier
        return False
    steady = len(scale) >= 2 and span <= len(scale) - 1 and all(code > 7 for code in codes)
    on_scale = sum(counts[point] for point in scale)
    if all(code in (8, 9) or _SENTINEL.fullmatch(str(code)) for code in codes):
        return steady and codes[-1] != 8 and on_scale >= 4 * len(scale)
    return (
        steady and gap >= max(10, 4 * span) and 9 * sum(map(counts.__getitem__, codes)) < on_scale
    )
