"""Each column as a predictor and as a target.

A draw is always one of its column's observed values. So a number, like a category, is held as a
position among those, and a table gives the features of each.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array

HOLE, ABSENT = -1, -2  # a cell to draw, and one that has no value, such as a question not asked
_MAX_INDICATORS = 256
_MAX_CODES = 100  # a numeric column with more distinct values is never taken for codes
_LEAST_SPREAD = 0.4  # by which an indicator is divided, so that rare ones are shrunk more
_MAX_SCORE = 6.0  # standard deviations, so that one wild value cannot steer a regression
_SPIKE = 0.1  # the share of a numeric column that makes one value a spike


class Kind(IntEnum):
    """How a column's values relate to each other."""

    NOMINAL = 0
    ORDERED = 1
    NUMERIC = 2


class Source(NamedTuple):
    """A column to draw, or to draw from."""

    values: Array  # (rows,) category codes or numbers, and NaN for none
    holes: Array  # (rows,) bool: where a value exists and is unknown
    kind: Kind
    declared: bool = True  # false if the values may be arbitrary codes
    positions: Array | None = None  # of each category on a line, if not its code


@dataclass(frozen=True, eq=False)
class Variable:
    """A column's cells and features.

    The features are the `primary` ones (a line, or indicators), the others of the `usual` ones
    that every equation takes if it has room, the other `smooth` ones, and then indicators.
    """

    kind: Kind
    support: Array  # the distinct observed values, in order
    counts: Array
    codes: Array  # (rows,) a position in the support, HOLE or ABSENT
    features: Array  # (support, features) float32
    primary: int
    usual: int
    smooth: int
    scale: Array  # (support,) the standardised values that a regression predicts
    may_be_codes: bool

    @classmethod
    def of(cls, source: Source, indicators: bool) -> "Variable":
        """Code a column. An ordered one gets `indicators` too, as candidate terms."""
        seen = ~np.isnan(source.values)
        support, inverse = np.unique(source.values[seen], return_inverse=True)
        counts = np.bincount(inverse, minlength=len(support))
        codes = np.where(source.holes, np.int32(HOLE), np.int32(ABSENT))
        codes[seen] = inverse
        none = np.zeros((len(support), 0), np.float32)
        plain = cls(Kind.NOMINAL, support, counts, codes, none, 0, 0, 0, support, False)
        if len(support) < 2:
            return plain
        if source.kind == Kind.NOMINAL and len(support) > 2:
            return plain.as_nominal()
        shares, doubt = counts / len(inverse), not source.declared and len(support) > 2
        if source.kind == Kind.NUMERIC and len(support) > 2:
            scale, features, usual = _curves(support, shares)
            doubt &= len(support) <= min(_MAX_CODES, len(inverse) / 5) and not (support % 1).any()
            smooth = features.shape[1]
            return cls(
                Kind.NUMERIC, support, counts, codes, features, 1, usual, smooth, scale, doubt
            )
        places = support if source.positions is None else source.positions[support.astype(int)]
        scale = _standardised(places, shares)
        if len(support) == 2:
            features = _indicators(shares)[:, :1] * np.float32(np.sign(scale[shares.argmax()]))
        else:
            features = _orthonormal([scale, np.minimum(scale**2, 6.25)], shares)
        smooth = features.shape[1]
        if indicators and len(support) > 3:
            features = np.hstack([features, _indicators(shares)])
        return cls(Kind.ORDERED, support, counts, codes, features, 1, smooth, smooth, scale, doubt)

    def as_nominal(self) -> "Variable":
        """Return the column with its order forgotten."""
        features = _indicators(self.counts / self.counts.sum())
        width = features.shape[1]
        sizes = {"primary": width, "usual": width, "smooth": 0}
        return replace(self, kind=Kind.NOMINAL, features=features, may_be_codes=False, **sizes)

    @cached_property
    def spikes(self) -> Array:
        """Which values are so common that they are states, like the zero of an income."""
        return np.asarray(self.counts > max(_SPIKE * self.counts.sum(), 2))

    def order_misleads(self, others: Array) -> bool:
        """Say whether other columns' (features, rows) vary over the levels in no smooth way."""
        levels, seen = len(self.support), np.flatnonzero(self.codes >= 0)[:20_000]
        marks = (self.codes[seen] == np.arange(levels)[:, None]).astype(np.float32)
        counts, others = marks.sum(axis=1), others[:, seen]
        others = others - others.mean(axis=1, keepdims=True)
        sums = marks @ others.T / np.sqrt(np.maximum((others**2).mean(axis=1), 1e-3))
        # A bend is a common effect of age, and of response style; three levels have no more.
        basis = self.features[:, : self.smooth if levels > 3 else 1]
        smooth = np.square(basis.T @ sums).sum() / len(seen)
        rough = (np.square(sums).sum(axis=1) / np.maximum(counts, 1)).sum() - smooth
        freedom = len(others) * (levels - 1 - basis.shape[1])
        excess = smooth - len(others) * basis.shape[1]
        least = (0.25 if self.kind == Kind.ORDERED else 1.0) * excess
        return bool(freedom > 0 and rough - freedom > max(least, 5 * (2 * freedom) ** 0.5))


def _standardised(values: Array, shares: Array) -> Array:
    centred = values - shares @ values
    centred = centred / np.abs(centred).max()
    return np.asarray(centred / np.sqrt(shares @ centred**2))


def _indicators(shares: Array) -> Array:
    """Return (levels, features) centred indicators, the commonest level's first."""
    common = np.argsort(-shares, kind="stable")[:_MAX_INDICATORS]
    own = shares[common]
    centred = (np.arange(len(shares))[:, None] == common) - own
    return np.asarray(centred / np.maximum(np.sqrt(own * (1 - own)), _LEAST_SPREAD), np.float32)


def _orthonormal(functions: list[Array], shares: Array) -> Array:
    """Return what each function adds to those before it, with unit variance."""
    basis = [np.ones(len(shares))]
    for values in functions:
        for earlier in basis:
            values = values - (shares * earlier) @ values * earlier
        if (spread := np.sqrt(shares @ values**2)) > 0.01:
            basis.append(values / spread)
    return np.array(basis[1:], np.float32).T.clip(-_MAX_SCORE, _MAX_SCORE).copy()


def _curves(support: Array, shares: Array) -> tuple[Array, Array, int]:
    """Return a number's scale, its features, and how many of them are usual.

    The scale of a skewed number is the shifted logarithm that is least skewed. Its plain values
    stay among the features, since an analysis may use either.
    """
    raw = scale = _standardised(support, shares)
    below = np.cumsum(shares)
    skew = shares @ raw**3
    if abs(skew) > 1:
        distance = raw - raw[0] if skew > 0 else raw[-1] - raw
        logs = [_standardised(np.log(distance + 2.0**k), shares) for k in range(2, -8, -1)]
        scale = np.sign(skew) * min(logs, key=lambda values: abs(shares @ values**3))
    line = scale.clip(-_MAX_SCORE, _MAX_SCORE)
    usual = [line, raw.clip(-_MAX_SCORE, _MAX_SCORE), np.minimum(line**2, 6.25)]
    hinges = [np.maximum(line - knot, 0) for knot in line[below.searchsorted([0.5, 0.15, 0.85])]]
    spike = [(shares == shares.max()) * 1.0] if shares.max() > _SPIKE else []
    return (
        scale,
        _orthonormal([*usual, *hinges, *spike], shares),
        _orthonormal(usual, shares).shape[1],
    )
