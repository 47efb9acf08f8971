"""The answers of one column, or the end of its range, after which other columns are blank."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.blanks import Blanks

_FEWEST_ROWS = 5
# Answers in closed rows, as a share of those that open rows would give: entry errors.
_VIOLATIONS = 0.02
# The same after "No" or 0, where hardly any open row is blank, so that no blank is a plain hole.
_MOST_VIOLATIONS = 0.1
_COMPLETE = 0.995
# A column is looked at if it is blank in one of six groups of eight rows, at these places among a
# code's rows. So a few answers there do not hide it.
_SAMPLE = (np.arange(48).reshape(8, 6).T + 0.5) / 48
_END = 512  # the rows at the end of a range that are looked at before all are sorted
_STEP = 30  # the rows past a threshold that must show a step


class Closing(NamedTuple):
    """The codes of a gate after which a column is blank."""

    column: int
    sure: Array  # the codes for which chance is ruled out
    likely: Array  # those, and rarer codes that close it too if it is a follow-up at all
    share: float  # of the column's blanks, in rows where the gate is answered
    exact: bool  # no closed row has an answer


class Threshold(NamedTuple):
    """The low end of a gate's range, in which a column is blank."""

    column: int
    last_closed: float
    first_open: float
    alone: bool  # one value closes it, such as 0


def closing_codes(
    codes: Array, no: Array, ordered: bool, blanks: Blanks, limit: float
) -> Iterator[Closing]:
    """Yield the columns that some codes close. `no` marks the codes that say "No" or 0.

    `limit` is the log probability under which chance is ruled out.
    """
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes, np.arange(len(no) + 1, dtype=codes.dtype), sorter=order)
    sizes, total = starts[1:] - starts[:-1], len(codes) - starts[0]
    common = np.flatnonzero(sizes >= _FEWEST_ROWS)
    sample = starts[common, None, None] + (sizes[common, None, None] * _SAMPLE).astype(np.intp)
    screened = blanks.screen(order[sample])
    if not screened.any():
        return
    columns = np.flatnonzero(screened.any(axis=0))
    known = blanks.among(columns, codes >= 0)
    at_best = blanks.log_chance(
        sizes[common, None], 0, np.maximum(known, sizes[common, None]), total
    )
    suspects: set[int] = set()
    screened = screened[:, columns]
    together = sizes[common] @ screened  # codes that are too rare to close a column one by one
    joint = (screened.sum(axis=0) > 1) & (together <= known)
    if joint.any():
        joint &= blanks.log_chance(together, 0, np.maximum(known, together), total) < limit
    empty = np.zeros(len(columns), np.intp)
    for code, possible in zip(common, screened & (joint | (at_best < limit)), strict=True):
        if possible.any():
            answers = sizes[code] - blanks.among(columns[possible], codes == int(code))
            chance = blanks.log_chance(sizes[code], answers, known[possible], total)
            few = answers <= _MOST_VIOLATIONS * sizes[code]
            suspects.update(columns[possible][few & (chance < limit)].tolist())
            empty[possible] += sizes[code] * (answers == 0)
    if joint.any():
        chance = blanks.log_chance(empty, 0, known, total)
        suspects.update(columns[chance < _joint_limit(limit, len(no))].tolist())
    for column in sorted(suspects):
        answers = np.bincount(codes[~blanks.by_column[column] & (codes >= 0)], minlength=len(no))
        if found := _closing(column, sizes, answers, no, ordered, blanks, limit):
            yield found


def _joint_limit(limit: float, count: int) -> float:
    """Return the limit for a set of codes, which is one of the subsets of `count` codes."""
    return limit - count * math.log(2)


def _closing(
    column: int,
    sizes: Array,
    answers: Array,
    no: Array,
    ordered: bool,
    blanks: Blanks,
    limit: float,
) -> Closing | None:
    opening = answers > _MOST_VIOLATIONS * sizes
    if not opening.any():  # it is seldom answered even where it is asked
        opening = answers >= sizes * answers.sum() / sizes.sum()
    rate = answers[opening].sum() / sizes[opening].sum()
    allowed = np.where(no & (rate >= _COMPLETE), _MOST_VIOLATIONS, _VIOLATIONS * rate)
    closed = (sizes > 0) & (answers <= allowed * sizes)
    total, blank = sizes.sum(), sizes - answers
    sure = closed & (blanks.log_chance(sizes, answers, blank.sum(), total) < limit)
    usual = (blank[~closed].sum() + 1) / (sizes[~closed].sum() + 2)
    likely = sure | (closed & (sizes > 1) & (sizes * math.log(usual) < math.log(0.01)))
    jointly = blanks.log_chance(sizes[likely].sum(), answers[likely].sum(), blank.sum(), total)
    if jointly < _joint_limit(limit, len(no)):
        sure = likely
    if not sure.any():
        return None
    if (
        ordered
        and len(no) > 2
        and not no[sure].any()
        and _is_slope(likely, sizes, answers, blanks, limit)
    ):
        return None
    share = float(blank[sure].sum() / blank.sum())
    exact = not answers[sure].any()
    return Closing(column, np.flatnonzero(sure), np.flatnonzero(likely), share, exact)


def closing_thresholds(values: Array, blanks: Blanks, limit: float) -> Iterator[Threshold]:
    """Yield the columns that are blank wherever the values are low. NaN is no value."""
    known = ~np.isnan(values)
    total = int(np.count_nonzero(known))
    if total < 4 * _FEWEST_ROWS:
        return
    end = min(total, _END)
    lowest = np.argpartition(np.where(known, values, np.inf), end - 1)[:end]  # NaN is slow
    lowest = lowest[np.argsort(values[lowest], kind="stable")]
    columns = np.flatnonzero(blanks.screen(lowest[: 4 * _FEWEST_ROWS].reshape(1, 4, -1)))
    if not len(columns):
        return
    rates = 1 - blanks.among(columns, known) / total
    expected = rates[:, None] * np.arange(1, end + 1)
    seen = (~blanks.by_column[columns[:, None], lowest]).cumsum(axis=1)
    short = ((expected >= 5) & (seen <= 0.25 * expected)).any(axis=1) | (seen[:, -1] == 0)
    if not len(columns := columns[short & (rates > 0)]):
        return
    order = np.argsort(values)[:total]
    ends = np.append(np.flatnonzero(np.diff(values[order])) + 1, total)  # of each distinct value
    for column in columns.tolist():
        answers = (~blanks.by_column[column, order]).cumsum()[ends - 1]
        cut = _best_cut(ends, answers, values[order[0]] == 0, blanks, limit)
        if cut is not None:
            last, first = values[order[[ends[cut] - 1, ends[cut]]]].tolist()
            yield Threshold(column, last, first, cut == 0)


def _best_cut(ends: Array, answers: Array, zero: bool, blanks: Blanks, limit: float) -> int | None:
    """Return the last closed value, given the rows and the answers up to each value."""
    total, given = int(ends[-1]), int(answers[-1])
    rates = (given - answers[:-1]) / (total - ends[:-1])
    allowed = _VIOLATIONS * rates
    if zero and len(rates) and rates[0] >= _COMPLETE:
        allowed[0] = _MOST_VIOLATIONS
    cuts = np.flatnonzero((answers[:-1] <= allowed * ends[:-1]) & (ends[:-1] >= _FEWEST_ROWS))
    if not len(cuts):
        return None
    chances = blanks.log_chance(ends[cuts], answers[cuts], total - given, total)
    cut = int(cuts[chances.argmin()])
    if chances.min() >= limit or ends[cut] - answers[cut] < 0.2 * (total - given):
        return None
    return cut if _is_step(ends, answers, cut, blanks, limit) else None


def _is_step(ends: Array, answers: Array, cut: int, blanks: Blanks, limit: float) -> bool:
    """Say whether answers set in at once after a cut, given the rows and answers up to each value.

    Holes that grow more likely along a range leave its end blank too, but the next rows nearly so.
    """
    closed, given = ends[cut], answers[cut]
    near, far = np.minimum(
        np.searchsorted(ends, [closed + _STEP, 3 * closed + _STEP]), len(ends) - 1
    )
    rate, next_rate = ((answers[k] - given) / (ends[k] - closed) for k in (-1, near))
    chance = blanks.log_chance(closed, given, ends[far] - answers[far], ends[far])
    if next_rate < 0.6 * rate or chance >= 0.8 * limit:
        return False
    most_blanks = closed - given > 0.75 * (ends[-1] - answers[-1])
    return bool(most_blanks) or not _goes_on_rising(ends[cut:] - closed, answers[cut:] - given)


def _goes_on_rising(ends: Array, answers: Array) -> bool:
    """Say whether the far half of the open rows has more answers, by three standard errors."""
    middle = min(int(np.searchsorted(ends, ends[-1] / 2)), len(ends) - 2)
    near, far, rate = ends[middle], ends[-1] - ends[middle], answers[-1] / ends[-1]
    if not near or not far:
        return False
    rise = (answers[-1] - answers[middle]) / far - answers[middle] / near
    return bool(rise > 3 * math.sqrt(rate * (1 - rate) * (1 / near + 1 / far)))


def _is_slope(closed: Array, sizes: Array, answers: Array, blanks: Blanks, limit: float) -> bool:
    """Say whether the closed codes are an end of a scale along which holes merely grow."""
    count = int(np.count_nonzero(closed))
    for way in (1, -1):
        ends = sizes[::way].cumsum()
        if closed[::way][:count].all() and ends[count - 1] < ends[-1]:
            return not _is_step(ends, answers[::way].cumsum(), count - 1, blanks, limit)
    return False
