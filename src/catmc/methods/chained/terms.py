"""The terms that a column's equation starts with, and those that it may gain."""

from typing import NamedTuple

import numpy as np

from catmc.methods.chained.design import Design, Role
from catmc.methods.chained.equation import MAX_PRODUCTS
from catmc.runtime.jit import Array

_ROWS_PER_INPUT = 4
_GROUPS_PER_INPUT = 4  # with more, a group's other rows would give away a row's own value
_MAX_SLOPES = 600  # of an unordered column, whose every level has its own
_MAX_FACTORS, _WIDE_FACTORS = 20, 6  # features whose products are candidates
_MAX_CANDIDATES = 600
_FEW_LEVELS = 12
# Prior precisions, on standardised features, by role. A slope between two lines is what analysts
# estimate most, so it is all but free; the many others need enough to tame separation.
_PRECISIONS = np.array([1.0, 1.0, 8.0, 4.0, 4.0, 1.0, 1.0, 1.0])
_LEVEL_PRECISION = 0.5  # times those, for the slopes of one level
_INTERCEPT_PRECISION = 1e-3


class Terms(NamedTuple):
    """Parameters: each multiplies the product of two features, in one direction.

    The second feature of a main effect is 0, the constant.
    """

    directions: Array
    left: Array
    right: Array
    precision: Array

    def take(self, places: Array) -> "Terms":
        return Terms(*(part[places] for part in self))

    def joined(self, other: "Terms") -> "Terms":
        return Terms(*map(np.concatenate, zip(self, other, strict=True)))


class Menu(NamedTuple):
    """The features, and products of them, that are open to one column's equation."""

    left: Array
    right: Array
    usual: int  # how many of the first are in from the start, if there is room
    forced: int  # and how many of those are in whatever the room

    @classmethod
    def of(cls, design: Design, column: int, observed: int, without: int | None) -> "Menu":
        """List them for a column that is observed in so many rows, or groups."""
        others = design.neighbours[column]
        features = design.features_of(np.append(column, others[others != without]))
        features, tiers = _ranked(design, column, features)
        room = min(design.max_inputs, max(observed // _ROWS_PER_INPUT, 4))
        usual = min(int((tiers < 4).sum()), room)
        factors = _factors(design, features[:usual])
        forced = _forced(design, column, factors)
        forced = forced[:, (design.owners[forced] != without).all(axis=0)]
        first, second = (
            factors[side] for side in _PAIRS[:, : len(factors) * (len(factors) - 1) // 2]
        )
        keep = design.owners[first] != design.owners[second]
        if design.grouping is not None and not design.by_group[column]:
            keep &= ~(_is_between(design, first) & _is_between(design, second))
        features = features[: 2 * room if design.is_wide else _MAX_CANDIDATES]
        left = np.concatenate([forced[0], features, np.maximum(first, second)[keep]])
        right = np.concatenate([forced[1], 0 * features, np.minimum(first, second)[keep]])
        usual += forced.shape[1]
        if forced.size:
            once = np.sort(np.unique(left * len(design.roles) + right, return_index=True)[1])
            left, right, usual = left[once], right[once], int((once < usual).sum())
        return cls(left, right, usual, forced.shape[1])

    def first_terms(self, design: Design, counts: Array, shared: int, observed: int) -> Terms:
        """Return the intercepts and usual terms, for levels of these counts (none for a number)."""
        levels = np.argsort(-counts, kind="stable")
        slopes, usual = np.zeros(1, np.int64), self.usual
        if not shared:
            slopes = levels[: max(int((counts >= 5).sum()), _FEW_LEVELS)]
            room = min(_MAX_SLOPES, max(observed * 0.6, 40)) // len(slopes)
            usual = min(usual, max(int(room), self.forced))
            if len(slopes) > _FEW_LEVELS:  # two long lists of levels meet only where tests say
                long = design.primaries[design.owners[self.left[self.forced : usual]]] > _FEW_LEVELS
                usual = self.forced + int(np.append(long, True).argmax())
        intercepts = shared + levels[1:] if len(counts) else slopes
        left, right, none = self.left[:usual], self.right[:usual], 0 * intercepts
        precision = np.where(right > 0, 1.0, _PRECISIONS[design.roles[left]])
        precision = precision * (1 if shared else _LEVEL_PRECISION)
        return Terms(
            np.append(intercepts, slopes.repeat(usual)),
            np.concatenate([none, *[left] * len(slopes)]),
            np.concatenate([none, *[right] * len(slopes)]),
            np.concatenate([none + _INTERCEPT_PRECISION, *[precision] * len(slopes)]),
        )


_PAIRS = np.array(np.tril_indices(_MAX_FACTORS, -1))


def _ranked(design: Design, column: int, features: Array) -> tuple[Array, Array]:
    """Return the features that the column may use, best first, and their tiers: 4 is optional."""
    roles, owners, grouping = design.roles[features], design.owners[features], design.grouping
    tiers = np.array([1, 1, 3, 4, 4, 2, 4, 5])[roles]
    tiers[(tiers == 1) & (design.primaries[owners] > _FEW_LEVELS)] = 3
    own = owners == column
    tiers[own] = 5
    if grouping is not None and design.by_group[column]:
        tiers[~design.by_group[owners]] = 5
        tiers[roles == Role.MEAN] = 1
        tiers[(owners == len(design.variables) - 1) & (not grouping.is_many)] = 5
    elif grouping is not None:
        tiers[own & (roles == Role.VISIT)] = 0 if grouping.timed else 4
        if grouping.is_many:
            tiers[own & (roles == Role.OTHERS)] = 0
            between = np.flatnonzero(_is_between(design, features) & (tiers < 5) & ~own)
            between = between[np.argsort(tiers[between], kind="stable")]
            tiers[between[len(grouping.sizes) // _GROUPS_PER_INPUT :]] = 5
        else:
            tiers[roles == Role.OTHERS] = 5
            tiers[(owners == len(design.variables) - 1) & (roles == Role.PRIMARY)] = 1
    long = (tiers == 3) & (roles == Role.PRIMARY)
    order = np.argsort(tiers + long / 2, kind="stable")[: int((tiers < 5).sum())]
    return features[order], tiers[order]


def _is_between(design: Design, features: Array) -> Array:
    """Say which features vary between groups, and hardly within them."""
    many = design.grouping is not None and design.grouping.is_many
    shared = design.by_group[design.owners[features]] | (design.roles[features] == Role.OTHERS)
    return np.asarray(shared & many)


def _factors(design: Design, usual: Array) -> Array:
    """Return the features whose products are candidates: a few of each of the closest columns."""
    places = usual - design.starts[design.owners[usual]]
    own = design.roles[usual] > Role.LEVEL
    return np.asarray(
        usual[(places < 4) | own][: _WIDE_FACTORS if design.is_wide else _MAX_FACTORS]
    )


def _forced(design: Design, column: int, factors: Array) -> Array:
    """Return the (2, terms) features that the user's terms put into this column's equation.

    If y depends on the product of a and b, then a depends on that of y and b. Any column may be y.
    """

    def features(other: int, last: Role) -> list[int]:
        own = design.features_of(np.array([other]))
        if last == Role.PRIMARY and len(design.variables[other].support) == 3:
            last = Role.BEND
        return list(own[design.roles[own] <= last][:_FEW_LEVELS])

    mains: list[tuple[int, int]] = []
    products: list[tuple[int, int]] = []
    for term in design.problem.terms:
        others = [other for other in dict.fromkeys(term) if other != column]
        last = Role.CURVE if len(set(term)) == 1 else Role.BEND
        mains += [(one, 0) for other in others for one in features(other, last)]
        if len(set(term)) == 2:
            partners = [one for one in factors if design.owners[one] not in term]
            partners = features(others[1], Role.PRIMARY) if len(others) == 2 else partners
            products += [(a, b) for b in partners for a in features(others[0], Role.PRIMARY)]
    ordered = list(dict.fromkeys((max(pair), min(pair)) for pair in products))
    pairs = [*dict.fromkeys(mains), *ordered[:MAX_PRODUCTS]]
    return np.array(pairs, np.int64).reshape(-1, 2).T
