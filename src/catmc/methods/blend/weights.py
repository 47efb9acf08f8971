"""The members' weights, by maximum likelihood on held-out cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from catmc.data import ragged
from catmc.methods.blend.model import LEAST_LOG, tie_terms
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array

_LEAST = 0.04  # a member with less weight is not worth its time
_USUAL_SUM = 0.8  # of the weights, in their prior
_SHARED_PRECISION = 25.0  # of the prior on the weights that all columns share
_COLUMN_PRECISION = 250.0  # of the prior on each column's departure from them
_LEAST_SHORT = 0.05  # of the cells, from which short rows have weights of their own
_EVEN_GAIN = 0.005  # of the log loss: weights that gain less over equal ones need no more cells
_TIE_EVIDENCE = 5.0  # nats that the correction of near-ties must gain
_TIE_PRECISION = 2.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the members say of held-out cells, with the cells' categories end to end."""

    columns: Array  # (cells,) in rising order
    levels: Array  # (cells,)
    truth: Array  # (cells,)
    short: Array  # (cells,) whether the row has few cells left
    base: Array  # (categories,) float32 log probabilities, which the lifts tilt
    lifts: Array  # (members, categories) float32

    @cached_property
    def starts(self) -> Array:
        return pointers_of(self.levels)[:-1]

    def take(self, cells: Array) -> Self:
        """Return the evidence on just these cells."""
        levels = self.levels[cells]
        own = ragged.entries(self.starts[cells], levels)
        lifts = self.lifts.take(own, axis=1)
        columns, truth, short = self.columns[cells], self.truth[cells], self.short[cells]
        return type(self)(columns, levels, truth, short, self.base[own], lifts)

    def of_members(self, members: Array) -> Self:
        return replace(self, lifts=self.lifts[members])

    def pooled(self, weights: Array) -> Array:
        """Return the probabilities under one line of weights, or one for each column."""
        weights = weights.astype(np.float32)
        if len(weights) == 1:
            logs = weights[0] @ self.lifts
        else:
            spans = np.bincount(self.columns, self.levels, len(weights)).astype(np.int64)
            logs = np.einsum("mk,mk->k", weights.T.repeat(spans, axis=1), self.lifts)
        logs -= np.maximum.reduceat(logs, self.starts).repeat(self.levels)
        mass = np.exp(np.maximum(logs, LEAST_LOG) + self.base)
        return np.asarray(mass / np.add.reduceat(mass, self.starts).repeat(self.levels))

    def blended(self, weights: Array) -> Array:
        """Return the probabilities under the weights that `weigh` gives."""
        usual = self.pooled(weights[0])
        if np.array_equal(*weights):
            return usual
        return np.where(self.short.repeat(self.levels), self.pooled(weights[1]), usual)

    def losses(self, probabilities: Array) -> Array:
        return np.asarray(-np.log(probabilities[self.starts + self.truth] + 1e-30, dtype=float))


def shared_weights(evidence: Evidence, centre: Array | None = None) -> Array:
    """Return the (members,) weights that suit all columns; 0 drops a member.

    The prior is around `centre`, or else around equal weights.
    """
    size = len(evidence.lifts)
    centre = np.full(size, _USUAL_SUM / size) if centre is None else centre
    used, result = np.arange(size), np.zeros(size)
    start = centre[None]
    while len(used):
        found = _fit(evidence.of_members(used), centre[None, used], _SHARED_PRECISION, start)
        if found.min() >= _LEAST:
            result[used] = found[0]
            break
        used, start = np.delete(used, found.argmin()), np.delete(found, found.argmin(), axis=1)
    return result


def weigh(evidence: Evidence, filled: Array) -> Array:
    """Return (2, columns, members) weights, for usual rows and short ones; 0 drops a member.

    The columns that are not `filled` were tested on other kinds of hole, so they have no say in
    the others' weights. They keep a member of their own only if they hold many of the cells.
    """
    result = np.zeros((2, len(filled), len(evidence.lifts)))
    main = filled[evidence.columns]
    if main.all() or not main.any():
        return _by_row(evidence, shared_weights(evidence), len(filled))
    own, rest = (evidence.take(np.flatnonzero(part)) for part in (main, ~main))
    shared = shared_weights(own)
    result[:, filled] = _by_row(own, shared, len(filled))[:, filled]
    open_ = np.flatnonzero((shared > 0) | (main.mean() < 0.75) | (not shared.any()))
    rest = rest.of_members(open_)
    others = _by_column(rest, shared_weights(rest, shared[open_]), len(filled))
    result[:, np.flatnonzero(~filled)[:, None], open_] = others[~filled]
    return result


def least_loss(evidence: Evidence) -> float:
    """Return the mean log loss of the members pooled by their shared weights."""
    return float(evidence.losses(evidence.pooled(shared_weights(evidence)[None])).mean())


def matter(evidence: Evidence) -> bool:
    """Say whether the members' weights are worth knowing better than these cells tell them."""
    size = len(evidence.lifts)
    even = evidence.losses(evidence.pooled(np.full((1, size), 1 / size))).mean()
    return bool(least_loss(evidence) < (1 - _EVEN_GAIN) * even - size / 2 / len(evidence.truth))


def mend_ties(evidence: Evidence, probabilities: Array) -> tuple[Array | None, Array]:
    """Return the weights of `tie_terms`, if they clearly help, and the probabilities with them.

    There is a line for usual rows, and one for short rows.
    """
    logs = np.log(probabilities + np.float32(1e-30))
    below = logs - np.maximum.reduceat(logs, evidence.starts).repeat(evidence.levels)
    informed = np.logical_or.reduceat(evidence.lifts.any(axis=0), evidence.starts)
    terms = replace(evidence, base=logs, lifts=tie_terms(below))
    ties, mended = np.zeros((2, len(terms.lifts))), probabilities.copy()
    for line, kind in zip(ties, (~evidence.short, evidence.short), strict=True):
        if (cells := informed & kind).any():
            part, places = terms.take(np.flatnonzero(cells)), cells.repeat(evidence.levels)
            found = _fit(part, line[None], _TIE_PRECISION)
            after = part.pooled(found)
            if (part.losses(probabilities[places]) - part.losses(after)).sum() > _TIE_EVIDENCE:
                line[:], mended[places] = found[0], after
    return ties if ties.any() else None, mended


def _by_row(evidence: Evidence, shared: Array, count: int) -> Array:
    """Return weights for usual rows and for short ones, in which other members may be best."""
    if not (shared.any() and _LEAST_SHORT < evidence.short.mean() < 1 - _LEAST_SHORT):
        return np.stack([_by_column(evidence, shared, count)] * 2)
    used, found = np.flatnonzero(shared), []
    for kind in (~evidence.short, evidence.short):
        part, own = evidence.take(np.flatnonzero(kind)), shared.copy()
        own[used] = _fit(part.of_members(used), shared[None, used], _SHARED_PRECISION)[0]
        found.append(_by_column(part, own, count))
    return np.stack(found)


def _by_column(evidence: Evidence, shared: Array, count: int) -> Array:
    result, used = np.zeros((count, len(shared))), np.flatnonzero(shared)
    if len(used):
        centre = np.tile(shared[used], (count, 1))
        result[:, used] = _fit(evidence.of_members(used), centre, _COLUMN_PRECISION)
    return result


def _fit(evidence: Evidence, centre: Array, precision: float, start: Array | None = None) -> Array:
    """Newton's method for one line of weights, or one a column, halving steps that do not help."""
    (count, size), lifts, starts = centre.shape, evidence.lifts, evidence.starts
    groups = evidence.columns if count > 1 else np.zeros_like(evidence.columns)
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    own = lifts[:, starts + evidence.truth]

    def by_group(values: Array, edges: Array = firsts) -> Array:
        sums = np.zeros((count, *values.shape[:-1]))
        sums[groups[firsts]] = np.add.reduceat(values, edges, axis=-1).T
        return sums

    weights = (centre if start is None else start).copy()
    step, best = np.zeros_like(centre), np.full(count, np.inf)
    for _ in range(30):
        trial = weights + step
        probabilities = evidence.pooled(trial)
        value = by_group(evidence.losses(probabilities))
        value += precision * np.square(trial - centre).sum(axis=1) / 2
        better = value <= best
        weights[better], best[better] = trial[better], value[better]
        mean = np.add.reduceat(lifts * probabilities, starts, axis=1)
        centred = (lifts - mean.repeat(evidence.levels, axis=1)) * np.sqrt(probabilities)
        if count == 1:
            curvature = (centred @ centred.T)[None]
        else:
            curvature = np.stack([by_group(centred * one, starts[firsts]) for one in centred], 1)
        slope = by_group(own - mean) - precision * (trial - centre)
        newton = np.linalg.solve(curvature + precision * np.eye(size), slope[:, :, None])[:, :, 0]
        step = np.where(better[:, None], newton, step / 2)
        if np.abs(step).max() < 0.02:
            return np.asarray(weights + step * better[:, None])
    return weights
