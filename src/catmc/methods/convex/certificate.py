"""The duality gap: a feasible matrix's loss, less a bound below every feasible matrix's loss.

For any Z, <Z, X> <= radius * sigma_max(Z) on the ball, so

    loss(X) >= loss(X) + <Z, X> - radius * sigma_max(Z).

A convex loss lies above its tangent at any scores x, whose slopes are g. With Z = N - g, the
right side is then at least

    loss(x) - <g, x> + sum of min(N * lower, N * upper) - radius * sigma_max(N - g).

This holds for any x and N, and is tight at the optimum, where N is the box's multiplier.
"""

import math
from typing import NamedTuple

import numpy as np

from catmc.methods.convex.program import Feasible, Program
from catmc.methods.convex.spectral import spectral_norm
from catmc.runtime.jit import Array
from catmc.runtime.pattern import Pattern
from catmc.runtime.pool import Pool

_ROUNDING = 1e-12
_DENSE_WORK = 2e8  # the most rows * columns * short side at which a full SVD is affordable


class Support(NamedTuple):
    """The observed cells, and the unobserved ones on which the box is enforced."""

    pattern: Pattern
    observed: Array | slice  # where the observed cells are in `pattern`


class Tangent(NamedTuple):
    scores: Array  # x, on the observed cells
    slopes: Array  # g
    normal: Array  # N, on the support


class Gap(NamedTuple):
    """Relative to the loss. `proven` is a true bound, and `estimate` what more work could prove."""

    proven: float
    estimate: float


def feasible_point(
    program: Program, support: Support, left: Array, right: Array, excess_norm: float, pool: Pool
) -> Feasible:
    """Clip `left @ right.T` to the box, then shrink it toward the anchor until it is in the ball.

    `excess_norm` bounds the nuclear norm of what clipping changes outside the support. The factors
    are scaled in place.
    """
    pattern, (lower, upper) = support.pattern, program.box
    scores = pattern.sample(left, right, pool)
    clipped = scores.clip(lower, upper)
    lengths = [np.sqrt(np.einsum("ik,ik->k", side, side)) for side in (left, right)]
    norm = float(lengths[0] @ lengths[1]) + excess_norm  # by the triangle inequality
    places = np.flatnonzero(scores != clipped)
    if len(places) and math.prod(pattern.shape) * min(pattern.shape) <= _DENSE_WORK:
        norm = float(np.linalg.svdvals((left @ right.T).clip(lower, upper)).sum())
    elif len(places):
        squares = (scores[places] - clipped[places]) ** 2
        sides = pattern.rows[places], pattern.columns[places]
        norm += min(float(np.sqrt(np.bincount(side, squares)).sum()) for side in sides)
    norm *= 1 + _ROUNDING
    slack, kept = max(program.radius - program.anchor_norm, 0), 1.0
    if norm > program.radius:
        kept = slack / max(norm - program.anchor_norm, 1e-300)
    shift = (1 - kept) * program.anchor
    low, high = (
        np.clip(kept * end + shift if kept else shift, lower, upper) for end in program.box
    )
    shrunk = (kept * clipped[support.observed] + shift).clip(low, high)
    left *= math.sqrt(kept)
    right *= math.sqrt(kept)
    limits = float(low), float(high)
    return Feasible(left, right, shift, limits, program.loss.value(shrunk, pool))


def duality_gap(
    program: Program,
    support: Support,
    loss: float,
    tangent: Tangent,
    tol: float,
    rng: np.random.Generator,
    pool: Pool,
    *,
    final: bool,
) -> Gap:
    """The gap of a feasible matrix with this loss. Unless `final`, give up once it passes `tol`."""
    if not math.isfinite(loss):
        return Gap(math.inf, math.inf)
    if loss == 0 or program.radius <= program.anchor_norm:
        return Gap(0.0, 0.0)  # no loss is negative; or the anchor is the only feasible matrix
    scores, slopes, normal = tangent
    active = normal[normal != 0]
    terms = (
        program.loss.value(scores, pool),
        -float(slopes @ scores),
        float(active @ np.where(active > 0, *program.box)),
    )
    if not math.isfinite(sum(terms)):
        return Gap(1.0, 1.0)
    rest = loss - sum(terms) + _ROUNDING * sum(map(abs, terms))
    multipliers = normal.copy()
    multipliers[support.observed] -= slopes
    cutoff = math.inf if final else (tol * loss - rest) / program.effective_radius
    precision = 0.2 * tol * loss / program.effective_radius
    norm = spectral_norm(support.pattern.matrix(multipliers), precision, cutoff, rng)
    # No loss is negative, so the gap is never more than the whole loss.
    estimate, proven = (min((rest + program.effective_radius * end) / loss, 1.0) for end in norm)
    return Gap(proven, estimate)
