"""Finding recodes and bands: columns that are a function of one other."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.relations.definitions import Bands, Recode
from catmc.schema.relations.search import evidence
from catmc.schema.relations.search.evidence import Sample
from catmc.schema.relations.variables import Variable

_SCREENS = (48, 384, 3072)  # pairs of rows, after each of which fewer columns remain
_MOST_BANDS = 30
_MANY_MISSES = 300  # after which only columns that are blank together are compared
# Bands of a number are far commoner than so strong a correlation, and rare flags even more so.
_BAND_NATS = 2.5
_RARE, _RARE_RIVAL = 0.03, 2.5  # a flag's share of rows, and the factor on its rival's exceptions
_BEYOND_DOUBT = 40  # exceptions that the rival would show, where there is none
_NEAR_MISS = 1.5  # times the rival's exceptions


class Candidate(NamedTuple):
    derived: int  # places in the sample
    source: int
    exceptions: int
    rows: int
    expected: float


def find_functions(sample: Sample) -> Iterator[tuple[int, int]]:
    """Yield the variables of each derived column and its source, the finest sources first."""
    passing, misses = _candidates(sample)
    explained = {one.derived for one in passing}
    near = Counter(one.derived for one in misses if one.source not in explained)
    passing.sort(key=lambda one: (-sample.distinct[one.source], one.source, one.derived))
    for one in passing:
        # Where many columns nearly agree, as neighbouring genetic markers do, some agree by chance.
        beyond_doubt = not one.exceptions and one.expected > _BEYOND_DOUBT
        continuum = len(misses) > _MANY_MISSES or (near[one.derived] > 1 and not beyond_doubt)
        sign = bool(sample.akin(one.source)[one.derived])
        crowd = near[one.derived] + len(misses) / len(sample.members)
        nats = evidence.TELLING_SIGN * sign - math.log(1 + crowd)
        if sample.variable(one.source).labels is None:
            nats += _BAND_NATS
        if (sign or not continuum) and evidence.convincing(*one[2:], nats):
            yield sample.members[one.derived], sample.members[one.source]


def learn_function(
    variables: Sequence[Variable], members: tuple[int, int], derived: Array, source: Array
) -> Recode | Bands:
    """Return the function of the source that has the fewest exceptions."""
    both = np.isfinite(derived) & np.isfinite(source)
    results, codes = np.unique(derived[both], return_inverse=True)
    labels = variables[members[1]].labels
    if labels is None:
        order, cuts = _bands(codes, source[both])
        return Bands(variables, members, cuts, results[order])
    pairs, counts = np.unique(
        source[both].astype(np.int64) * len(results) + codes, return_counts=True
    )
    table, pairs = np.full(len(labels), np.nan), pairs[np.argsort(counts, kind="stable")]
    table[pairs // len(results)] = results[pairs % len(results)]
    # Runs of many ordered numbers are bands, which also place the numbers that no row shows.
    amounts, known = variables[members[1]].amounts, table[np.isfinite(table)]
    runs = np.count_nonzero(np.diff(known)) + 1
    if (
        amounts is not None
        and (np.diff(amounts) > 0).all()
        and 1 < runs == len(set(known)) < len(known) / 2
        and len(known) > 7
    ):
        order, cuts = _bands(codes, amounts[source[both].astype(np.intp)])
        return Bands(variables, members, cuts, results[order])
    return Recode(variables, members, table)


def _candidates(sample: Sample) -> tuple[list[Candidate], list[Candidate]]:
    """Return the pairs that hold, and those that nearly hold."""
    passing: list[Candidate] = []
    misses: list[Candidate] = []
    ranks, distinct = sample.ranks, sample.distinct
    by_row = np.ascontiguousarray(ranks.T)
    variety = np.array([1 - (c @ c) / max(c.sum(), 1) ** 2 for c in sample.counts])
    rival = np.array([evidence.rival_error_rate(counts) for counts in sample.counts])
    # A column is worth testing if the rival would show some exceptions in it.
    expected = rival * np.array([counts.sum() for counts in sample.counts])
    categorical = np.array([sample.variable(k).labels is not None for k in range(len(ranks))])
    for source in np.flatnonzero(distinct > 1).tolist():
        least = -math.log(evidence.FALSE_ALARM) if categorical[source] else 1
        least = least if len(misses) <= _MANY_MISSES else np.inf
        wanted = expected > np.where(sample.akin(source), 2, least)
        wanted &= distinct <= distinct[source] + categorical[source]
        if not categorical[source]:
            wanted &= categorical & (distinct <= _MOST_BANDS)
        wanted[source] = False
        if not len(others := np.flatnonzero(wanted)):
            continue
        first, second = _alike_rows(ranks[source], categorical[source])
        for size in _SCREENS if len(first) else ():
            pick = slice(None, None, max(1, len(first) // size))
            if size == _SCREENS[0]:
                left, right = by_row[first[pick]].T[others], by_row[second[pick]].T[others]
            else:
                left, right = ranks[others][:, first[pick]], ranks[others][:, second[pick]]
            compared = (left >= 0) & (right >= 0)
            differ = (compared & (left != right)).sum(axis=1)
            usual = np.minimum(2.5 * rival[others], 0.4 * variety[others]) * compared.sum(axis=1)
            cuts = 0 if categorical[source] else distinct[others] / pick.step
            others = others[differ <= usual + np.sqrt(usual) + 1 + cuts]
            if not len(others) or pick.step == 1:
                break
        for derived in others.tolist() if len(first) else ():
            one = _tested(sample, derived, source)
            if one.expected > 2 and one.exceptions <= _NEAR_MISS * one.expected:
                (passing if evidence.few_enough(*one[2:]) else misses).append(one)
    return passing, misses


def _alike_rows(ranks: Array, equal: bool) -> tuple[Array, Array]:
    """Return pairs of rows whose values are equal, or else next to each other."""
    order = np.argsort(ranks, kind="stable")[np.count_nonzero(ranks < 0) :]
    same = ranks[order[1:]] == ranks[order[:-1]] if equal else slice(None)
    return order[:-1][same], order[1:][same]


def _tested(sample: Sample, derived: int, source: int) -> Candidate:
    both = (sample.ranks[derived] >= 0) & (sample.ranks[source] >= 0)
    codes, given = (
        sample.ranks[derived][both].astype(np.intp),
        sample.ranks[source][both].astype(np.intp),
    )
    if not len(codes):
        return Candidate(derived, source, 0, 0, 0.0)
    counts = np.bincount(codes)
    if sample.variable(source).labels is None:
        used = np.flatnonzero(counts)
        order, cuts = _bands(np.searchsorted(used, codes), given)
        exceptions = int((used[order][np.searchsorted(cuts, given, "right")] != codes).sum())
        expected = len(codes) * evidence.rival_error_rate(counts[used][order])
        expected *= _RARE_RIVAL if counts[used].min() < _RARE * len(codes) else 1
        expected -= len(cuts)
        return Candidate(derived, source, exceptions, len(codes), expected)
    table = np.bincount(
        given * len(counts) + codes, minlength=(given.max() + 1) * len(counts)
    ).reshape(-1, len(counts))
    # The first row of each category sets its value, and so cannot be an exception.
    free = len(codes) - np.count_nonzero(table.any(axis=1))
    explained = np.bincount(table.argmax(axis=1), table.max(axis=1), len(counts))
    # A rare category that the source never gives is a fact of its own, and no entry error.
    exceptions = (
        len(codes)
        if ((counts > 2) & (2 * explained < counts)).any()
        else len(codes) - int(explained.sum())
    )
    return Candidate(
        derived, source, exceptions, len(codes), free * evidence.rival_error_rate(counts)
    )


def _bands(codes: Array, amounts: Array) -> tuple[Array, Array]:
    """Return the codes from the lowest band up, and the cuts that misplace the fewest rows."""
    parts = [np.sort(amounts[codes == code]) for code in range(codes.max(initial=-1) + 1)]
    order = np.argsort([part[len(part) // 2] for part in parts], kind="stable")
    kept, cuts = list(order[:1]), [-np.inf]
    for code in order[1:]:
        lower, upper = parts[kept[-1]], parts[code]
        points = np.unique(upper)
        misplaced = len(lower) - np.searchsorted(lower, points) + np.searchsorted(upper, points)
        first = points[misplaced.argmin()]
        cut = _roundest(
            max(lower[lower < first].astype(float).max(initial=-np.inf), cuts[-1]), first
        )
        if cut > cuts[-1]:
            kept, cuts = [*kept, code], [*cuts, cut]
    return np.array(kept, np.intp), np.array(cuts[1:], float)


def _roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits that is above `low` and at most `high`."""
    for decimals in range(-6, 10) if np.isfinite(low) else ():
        for unit in (10.0**-decimals, 10.0**-decimals / 2):
            if low < (cut := round(math.floor(high / unit) * unit, decimals + 1)) <= high:
                return float(cut)
    return float(high)
