"""The interior-point solver, for small problems: cvxpy states the program and Clarabel solves it.

The logit links are written with exponential cones. Any other link has no such form, so Newton's
method solves a short sequence of quadratic models of its loss; that also polishes a conic answer
whose gap is too wide.
"""

import math
import warnings
from typing import Any

import numpy as np

from catmc.errors import InputError, require
from catmc.links import CumulativeLogit, MultinomialLogit
from catmc.methods.convex.certificate import Support, Tangent, duality_gap, feasible_point
from catmc.methods.convex.given import LinkLoss
from catmc.methods.convex.program import Outcome, Program
from catmc.runtime.jit import Array
from catmc.runtime.pattern import Pattern
from catmc.runtime.pool import Pool

# Its memory grows as the fourth power of rows + columns: this many take about 3 GB.
MOST_ROWS_AND_COLUMNS = 120
_TIGHT = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}


def check_size(shape: tuple[int, int]) -> None:
    if sum(shape) > MOST_ROWS_AND_COLUMNS:
        raise InputError(
            f"The interior solver takes at most {MOST_ROWS_AND_COLUMNS} rows and columns together, "
            f"and this matrix is {shape[0]:,} x {shape[1]:,}. Use the default solver."
        )


def solve_interior(program: Program, tol: float, rng: np.random.Generator, pool: Pool) -> Outcome:
    """The answer is made feasible and certified just as the default solver's is."""
    cp = require("cvxpy", "interior")
    loss, pattern, (lower, upper) = program.loss, program.loss.pattern, program.box
    assert isinstance(loss, LinkLoss)
    variable = cp.Variable(program.shape)
    ball = cp.normNuc(variable) <= program.radius
    walls = {1: variable >= lower} if lower > -math.inf else {}
    walls |= {-1: variable <= upper} if upper < math.inf else {}
    observed = variable[pattern.rows, pattern.columns]
    keys = np.arange(math.prod(program.shape))
    support = Support(Pattern.from_keys(keys, program.shape), pattern.keys())
    conic = _conic_loss(cp, loss, observed)
    matrix, trace = np.full(program.shape, program.anchor), []
    for count in range(30):
        scores = matrix[pattern.rows, pattern.columns]
        objective = conic
        if count or conic is None:
            objective = _quadratic_loss(cp, loss, observed, scores, pool)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the certificate judges its accuracy
            cp.Problem(cp.Minimize(objective), [ball, *walls.values()]).solve(cp.CLARABEL, **_TIGHT)
        if variable.value is None:
            raise InputError("Clarabel could not solve this problem. Use the default solver.")
        move, length = variable.value.clip(lower, upper) - matrix, 1.0
        moves, before = move[pattern.rows, pattern.columns], loss.value(scores, pool)
        while length > 1e-6 and loss.value(scores + length * moves, pool) > before * (1 + 1e-9):
            length /= 2
        matrix = matrix + length * move

        rows, values, columns = np.linalg.svd(matrix, full_matrices=False)
        kept = values > 1e-9 * values[0]
        roots = np.sqrt(values[kept])
        left, right = (np.ascontiguousarray(side[:, kept] * roots) for side in (rows, columns.T))
        point = feasible_point(program, support, left, right, 0.0, pool)
        scores = matrix[pattern.rows, pattern.columns]
        normal = np.zeros(len(keys))
        for sign, wall in walls.items():
            normal += sign * wall.dual_value.clip(0).ravel()
        tangent = Tangent(scores, loss.slopes(scores, pool), normal)
        gap = duality_gap(program, support, point.loss, tangent, tol, rng, pool, final=True).proven
        trace.append(gap)
        if gap <= tol or loss.value(scores, pool) > before * (1 - 1e-12):
            break
    status = "optimal" if gap <= tol else "stalled"
    return Outcome(point, gap, status, float(ball.dual_value), tuple(trace))


def _conic_loss(cp: Any, loss: LinkLoss, x: Any) -> Any:
    """The loss up to a constant, or None if cones cannot express it."""
    link, categories = loss.link, loss.categories
    if isinstance(link, MultinomialLogit):
        logits = cp.vstack([a + b * x for a, b in zip(link.intercepts, link.slopes, strict=True)])
        return cp.sum(cp.log_sum_exp(logits, axis=0)) - link.slopes[categories] @ x
    if isinstance(link, CumulativeLogit):
        # F(b) - F(a) = F(b) F(-a) (1 - exp(a - b)), and the last factor is constant.
        sides = (categories < link.levels - 1, 0, 1), (categories > 0, 1, -1)
        return sum(
            cp.sum(cp.logistic(sign * (link.slope * x[has] - link.thresholds[categories[has] - k])))
            for has, k, sign in sides
            if has.any()
        )
    return None


def _quadratic_loss(cp: Any, loss: LinkLoss, x: Any, scores: Array, pool: Pool) -> Any:
    below, above = ((scores + move).clip(*loss.box) for move in (-1e-4, 1e-4))
    curvatures = (loss.slopes(above, pool) - loss.slopes(below, pool)) / (above - below)
    roots = np.sqrt(np.maximum(curvatures, 1e-8))
    return loss.slopes(scores, pool) @ x + cp.sum_squares(cp.multiply(roots, x - scores)) / 2
