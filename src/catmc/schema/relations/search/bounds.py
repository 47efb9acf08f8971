"""Finding a number that never exceeds another, and columns that are constant within groups."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import ndtr

from catmc.runtime.jit import Array
from catmc.schema.relations.base import Relation
from catmc.schema.relations.constraints import AtMost, Constant, commonest_in_group
from catmc.schema.relations.search import evidence
from catmc.schema.relations.search.evidence import Sample

_SCREEN_ROWS = 96
_SHARES = np.array([0.05, 0.5, 0.95])
_MOST_TESTS = 200
_SIMULATED = 4000  # rows from the rival
_MOST_OF_COPULA = 0.1  # the share of its exceptions that a bound may show
# The names of a part and its whole, or of a beginning and its end.
_BOUND_NAMES = (
    ("(?i)child|kid|under|adult|earner", "(?i)household|hh|family|size|persons"),
    ("(?i)start|begin|first|from|onset|min|entry", "(?i)end|stop|last|until|quit|max|exit|age"),
)
_FIXED_NAME = re.compile(
    r"(?:^|[\W_])(?:sex|gender|race|ethnic\w*|birth\w*|yob|arm|trt|treat\w*|baseline)(?:$|[\W_])",
    re.IGNORECASE,
)


def find_bounds(sample: Sample, derived: set[int]) -> Iterator[Relation]:
    """Yield bounds that a Gaussian copula with their margins and correlation would often break."""
    for small, large in islice(
        _close_pairs(sample, derived), min(_MOST_TESTS, 10 + len(sample.members))
    ):
        pair = sample.amounts[[small, large]]
        pair = pair[:, np.isfinite(pair).all(axis=0)]
        rows, rival = pair.shape[1], _copula_sample(pair)
        members = tuple(sample.members[sample.quantities[k]] for k in (small, large))
        names = [str(sample.variables[one].name) for one in members]
        nats = (
            evidence.TELLING_SIGN
            / 2
            * any(all(map(re.search, both, names)) for both in _BOUND_NAMES)
        )
        for strict in (True, False):
            breaks = np.greater_equal if strict else np.greater
            exceptions, expected = int(breaks(*pair).sum()), rows * float(breaks(*rival).mean())
            # A strict bound must rule out equal values themselves, and not only greater ones.
            ties = int((pair[0] == pair[1]).sum()), rows * float((rival[0] == rival[1]).mean())
            sharp = not strict or (ties[1] > 7 - nats and ties[0] <= _MOST_OF_COPULA * ties[1])
            if (
                sharp
                and exceptions <= _MOST_OF_COPULA * expected
                and evidence.convincing(exceptions, rows, 0.8 * expected, nats)
            ):
                yield AtMost(sample.variables, members, strict)
                break


def _close_pairs(sample: Sample, derived: set[int]) -> Iterator[tuple[int, int]]:
    """Yield quantities of which the first seldom exceeds the second, though their ranges meet."""
    places = sample.quantities
    usable = np.array([sample.members[k] not in derived for k in places], bool) & (
        sample.distinct[places] > 3
    )
    own = np.flatnonzero(usable)
    if len(own) < 2:
        return
    amounts = sample.amounts[own]
    low, middle, high = np.array(
        [
            np.sort(one[np.isfinite(one)])[(np.isfinite(one).sum() * _SHARES).astype(int)]
            for one in amounts
        ]
    ).T
    first = np.ascontiguousarray(amounts[:, :_SCREEN_ROWS], np.float32)
    for small in range(len(own)):
        others = np.flatnonzero(
            (middle >= middle[small]) & (low <= high[small]) & (sample.distinct[places[own]] > 4)
        )
        others = others[((first[small] > first[others]).sum(axis=1) <= 4) & (others != small)]
        above, below = (
            (amounts[small] > amounts[others]).sum(axis=1),
            (amounts[small] < amounts[others]).sum(axis=1),
        )
        rows = np.isfinite(amounts[small] + amounts[others]).sum(axis=1)
        for large in others[(above <= np.maximum(evidence.MOST_ERRORS * rows, 2)) & (below > 20)]:
            yield int(own[small]), int(own[large])


def _copula_sample(pair: Array) -> Array:
    """Return (2, rows) values with the pair's margins and rank correlation, smoothly related."""
    first, noise = np.random.default_rng(0).standard_normal((2, _SIMULATED))
    ordered = np.sort(pair, axis=1)
    ranks = np.array([own.searchsorted(own) + own.searchsorted(own, "right") for own in ordered])
    wanted = _correlation(
        *(
            rank[np.searchsorted(own, values)]
            for rank, own, values in zip(ranks, ordered, pair, strict=True)
        )
    )

    def places(scores: Array) -> Array:
        return np.asarray(np.minimum(ndtr(scores) * pair.shape[1], pair.shape[1] - 1), np.intp)

    left, low, high = places(first), 0.0, np.pi
    for _ in range(10):
        angle = (low + high) / 2
        right = places(np.cos(angle) * first + np.sin(angle) * noise)
        low, high = (
            (angle, high)
            if _correlation(ranks[0][left], ranks[1][right]) > wanted
            else (low, angle)
        )
    return np.array([ordered[0][left], ordered[1][right]])


def _correlation(first: Array, second: Array) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.sqrt((first @ first) * (second @ second)) + 1e-300))


def find_constants(sample: Sample, groups: Array) -> Iterator[Relation]:
    """Yield the columns that vary between the sample's groups and not within them."""
    tests = []
    for place, (values, counts) in enumerate(zip(sample.values, sample.counts, strict=True)):
        seen = np.isfinite(values) & (groups >= 0)
        exceptions = int((np.abs(values - commonest_in_group(groups, values)) > 0).sum())
        repeats = int(seen.sum()) - len(np.unique(groups[seen]))
        shuffled = np.where(seen, 0.0, np.nan)
        shuffled[seen] = np.random.default_rng(0).permutation(values[seen])
        by_chance = int((np.abs(shuffled - commonest_in_group(groups, shuffled)) > 0).sum())
        tests.append(
            (place, exceptions, repeats, by_chance, repeats * evidence.rival_error_rate(counts) / 2)
        )
    # The steadiest column that does change says how steady this table's answers can be.
    steadiest = min(
        (e / c for _, e, r, c, _ in tests if c > 10 and e > max(evidence.MOST_ERRORS * r, 2)),
        default=0.0,
    )
    for place, exceptions, repeats, by_chance, rival in tests:
        named = _FIXED_NAME.search(str(sample.variable(place).name)) is not None
        expected = max(rival, by_chance * max(min(steadiest, 1) * 0.2, 0.5 * named))
        if evidence.convincing(exceptions, repeats, expected, evidence.TELLING_SIGN * named):
            yield Constant(sample.variables, (sample.members[place],))
