"""The first-order solver: Douglas-Rachford splitting (ADMM) between the cells and the ball.

With A the state and L its projection on the ball, one iteration is

    x = prox(2 L - A)       cell by cell: the loss and the box
    A = L + (x - (2 L - A))
    L = project(A)

The bracket is zero except on the support, so A is always low-rank plus sparse. Unobserved cells
join the support when a scan finds them outside the box.
"""

import math
from typing import NamedTuple

import numpy as np

from catmc.methods.convex import thresholding
from catmc.methods.convex.box import find_violations
from catmc.methods.convex.certificate import Gap, Support, Tangent, duality_gap, feasible_point
from catmc.methods.convex.program import NO_BOX, Feasible, Outcome, Program
from catmc.methods.convex.thresholding import LowRank
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pattern import Pattern
from catmc.runtime.pool import Pool

_SUPPORT_CAPACITY = 8_000_000  # unobserved cells, or as many as are observed if that is more
_MAX_START_WEIGHT = 3  # in curvatures: a higher weight, suited to another program, would crawl
_RELINEARISE = 5  # iterations between tangents to the concave part of a loss
_SINGLE_PRECISION = 1e-5  # the least gap that float32 factors are trusted to reach


class AdmmState(NamedTuple):
    """The last four arrays are on the support. It is replaced whole, so a stop can keep it."""

    matrix: LowRank  # L
    support: Support
    weight: float  # the ADMM penalty rho, the inverse of the step size
    scores: Array  # L
    normal_step: Array  # A - L, normal to the ball
    sparse: Array  # x - (2 L - A): times the weight, the multipliers
    point: Array  # x


class BoxMultipliers(NamedTuple):
    """The box's multipliers, where they are not zero."""

    keys: Array
    normal: Array


class AdmmSolver:
    """The solver, from a constant matrix or from an earlier solution and its weight."""

    def __init__(
        self,
        program: Program,
        rng: np.random.Generator,
        pool: Pool,
        start: LowRank | None = None,
        weight: float | None = None,
    ) -> None:
        self.program, self.rng, self.pool = program, rng, pool
        loss = program.loss
        matrix = _constant(program) if start is None else start
        scores = matrix.sample(loss.pattern, pool)
        point = scores.clip(*program.box)
        slopes = loss.slopes(point, pool)
        loss.recentre(point, slopes)
        density = len(scores) / math.prod(program.shape)
        weight = min(
            weight or math.sqrt(density) * loss.curvature, _MAX_START_WEIGHT * loss.curvature
        )
        normal_step = (
            -slopes / weight if start is not None and loss.convex else np.zeros(len(scores))
        )
        support = Support(loss.pattern, slice(None))
        self.state = AdmmState(matrix, support, weight, scores, normal_step, normal_step, point)
        self.iterations, self.residual = 0, math.inf
        self._next_scan, self._scan_gap, self._next_balance, self._excess_norm = 2, 2, 2, 0.0
        self._imbalance: list[float] = []

    def change(self, program: Program) -> None:
        """Go on from here with another radius or box."""
        self.program, self._next_balance, self._scan_gap = program, self.iterations + 3, 2
        self._next_scan, self._imbalance = self.iterations + 1, []
        weight = min(self.state.weight, _MAX_START_WEIGHT * program.loss.curvature)
        self.state = self.state._replace(weight=weight)
        self.tangent()

    def step(self) -> None:
        if not self.program.loss.convex and self.iterations % _RELINEARISE == 0:
            self.tangent()  # the convex-concave procedure
        program, state = self.program, self.state
        observed, target = state.support.observed, state.scores - state.normal_step
        point = program.loss.prox(
            target[observed], state.weight, program.box, state.point[observed], self.pool
        )
        if not isinstance(observed, slice):
            seen, point = point, target.clip(*program.box)
            point[observed] = seen
        sparse = np.subtract(point, target, out=target)
        pattern = state.support.pattern
        matrix, moved = thresholding.project(
            state.matrix, pattern, sparse, program.radius, self.rng, self.pool
        )
        scores = matrix.sample(pattern, self.pool)
        normal_step = state.scores - scores
        normal_step += sparse
        changed = float(np.linalg.norm(sparse - state.sparse))
        self.state = AdmmState(
            matrix, state.support, state.weight, scores, normal_step, sparse, point
        )
        self.iterations += 1
        self.residual = math.hypot(changed, moved)
        self._balance(changed, moved)
        if self.iterations >= self._next_scan:
            self.scan()

    def _balance(self, changed: float, moved: float) -> None:
        """Steer the weight so that the multipliers and the matrix converge at the same pace."""
        self._imbalance.append(math.log((changed + 1e-300) / (1.5 * moved + 1e-300)))
        if self.iterations < self._next_balance:
            return
        # Changes grow rarer, because the method is only sure to converge at a fixed weight.
        self._next_balance += 3 + self.iterations // 12
        imbalance, self._imbalance = float(np.mean(self._imbalance[1:] or [0])), []
        if abs(imbalance) > 0.5:
            factor, state = math.exp(np.clip(imbalance / 2, -1, 1)), self.state
            self.state = state._replace(
                weight=state.weight * factor,
                normal_step=state.normal_step / factor,
                sparse=state.sparse / factor,
            )

    def scan(self) -> None:
        """Add to the support every cell that has left the box, and drop those that came back."""
        program, state = self.program, self.state
        if program.box == NO_BOX:
            self._next_scan = self.iterations + 2
            return
        observed = len(program.loss.pattern)
        capacity = max(_SUPPORT_CAPACITY, observed) + observed
        violations, self._excess_norm = find_violations(
            state.matrix, program.box, capacity, self.pool
        )
        grown = self._extend_support(violations)
        self._scan_gap = self._least_scan_gap() if grown else min(2 * self._scan_gap, 32)
        self._next_scan = self.iterations + self._scan_gap

    def multipliers(self) -> BoxMultipliers:
        normal = self.tangent().normal
        return BoxMultipliers(self.state.support.pattern.keys()[normal != 0], normal[normal != 0])

    def use_multipliers(self, multipliers: BoxMultipliers) -> None:
        """Start from a similar program's box multipliers, which take many iterations to find."""
        self._extend_support(multipliers.keys)
        state = self.state
        sparse = state.sparse.copy()
        places = np.searchsorted(state.support.pattern.keys(), multipliers.keys)
        sparse[places] += multipliers.normal / state.weight
        self.state = state._replace(normal_step=sparse, sparse=sparse)

    def _extend_support(self, violations: Array) -> bool:
        """Put these cells in the support. Returns whether any was new."""
        program, state = self.program, self.state
        old = state.support.pattern
        keys = old.keys() if len(violations) else violations
        known = keys.take(np.searchsorted(keys, violations), mode="clip") == violations
        if known.all():
            return False
        kept = state.sparse != 0
        observed = np.zeros(len(keys), bool)
        kept[state.support.observed] = observed[state.support.observed] = True
        kept[np.searchsorted(keys, violations[known])] = True
        keys, fresh = keys[kept], violations[~known]
        places = np.searchsorted(keys, fresh)
        keys = np.insert(keys, places, fresh)
        pattern = Pattern.from_keys(keys, old.shape)
        scores = state.matrix.sample(Pattern.from_keys(fresh, old.shape), self.pool)
        additions = scores, 0 * scores, 0 * scores, scores.clip(*program.box)
        arrays = [np.insert(a[kept], places, b) for a, b in zip(state[3:], additions, strict=True)]
        support = Support(pattern, np.flatnonzero(np.insert(observed[kept], places, False)))
        self.state = AdmmState(state.matrix, support, state.weight, *arrays)
        return True

    def _least_scan_gap(self) -> int:
        """Iterations between scans, so that scans take about a third of the time."""
        (rows, columns), state = self.program.shape, self.state
        iteration = 12 * len(state.scores) + 6 * (rows + columns) * len(state.matrix.values)
        return int(np.clip(2 * rows * columns / iteration, 3, 24))

    def solve(self, tol: float, max_iter: int, monitor: Monitor, stage: str) -> Outcome:
        """Iterate until the relative gap is at most `tol`."""
        trace: list[float] = []
        iterate = self._certified if self.program.loss.convex else self._stationary
        outcome = iterate(tol, max_iter, monitor, stage, trace)
        if outcome is None:
            point, gap = self._certify(tol, final=True)
            status = "optimal" if gap.proven <= tol else monitor.stop or "max_iter"
            outcome = point, gap.proven, status
        return Outcome(*outcome, self.state.weight * self.state.matrix.threshold, tuple(trace))

    def _certified(
        self, tol: float, max_iter: int, monitor: Monitor, stage: str, trace: list[float]
    ) -> tuple[Feasible, float, str] | None:
        """The gap is close to a multiple of the residual, which says when to try a certificate."""
        program = self.program
        loss = min(program.loss.value(self.observed_point, self.pool), len(self.state.point))
        multiple, wait, last_try, best = 0.3 / max(loss, 1e-12), 16, 0, math.inf
        while len(trace) < max_iter and not monitor.stop:
            self.step()
            size = program.effective_radius * self.state.weight * self.residual
            trace.append(min(multiple * size, 1.0))
            best = min(best, trace[-1])
            monitor.report(stage, math.log(max(best, tol)) / math.log(tol))
            if trace[-1] < _SINGLE_PRECISION * 3 and tol < _SINGLE_PRECISION:
                self._use_double_precision()
            overdue = len(trace) - last_try >= 2 * wait
            if overdue or (trace[-1] <= tol and len(trace) - last_try >= 2 + last_try // 32):
                point, gap = self._certify(tol, final=False)
                trace[-1] = gap.proven if gap.proven <= tol else gap.estimate
                if gap.proven <= tol:
                    return point, gap.proven, "optimal"
                del point
                multiple = 1.25 * max(gap.estimate, tol) / max(size, 1e-300)
                wait, last_try = max(wait, len(trace) // 4), len(trace)
                if len(trace) >= 200:
                    self._use_double_precision()
        return None

    def _stationary(
        self, tol: float, max_iter: int, monitor: Monitor, stage: str, trace: list[float]
    ) -> tuple[Feasible, float, str] | None:
        """Without convexity there is no gap, so stop when the iterates do."""
        while len(trace) < max_iter and not monitor.stop:
            self.step()
            stiffness = max(1.0, self.state.weight / self.program.loss.curvature)
            size = max(float(np.linalg.norm(self.state.scores)), 1e-300)
            trace.append(stiffness * self.residual / size)
            monitor.report(stage, math.log(max(min(trace), tol)) / math.log(tol))
            if trace[-1] < 3 * _SINGLE_PRECISION:
                self._use_double_precision()
            if max(trace[-_RELINEARISE - 1 :]) <= tol:
                point = self._certify(tol, final=False)[0]
                if math.isfinite(point.loss):
                    return point, math.inf, "local"
        return None

    @property
    def observed_point(self) -> Array:
        return self.state.point[self.state.support.observed]

    def _use_double_precision(self) -> None:
        self.state = self.state._replace(matrix=self.state.matrix.as_type(np.float64))

    def tangent(self) -> Tangent:
        """The loss's tangent at x, about which its prox is also made exact."""
        state, scores = self.state, self.observed_point
        slopes = self.program.loss.slopes(scores, self.pool)
        self.program.loss.recentre(scores, slopes)
        normal = state.weight * state.sparse
        normal[state.support.observed] += slopes
        lower, upper = self.program.box
        normal[np.where(normal > 0, state.point > lower, state.point < upper)] = 0
        return Tangent(scores, slopes, normal)

    def _certify(self, tol: float, *, final: bool) -> tuple[Feasible, Gap]:
        self.scan()
        program, state = self.program, self.state
        left, right = state.matrix.factors()
        point = feasible_point(program, state.support, left, right, self._excess_norm, self.pool)
        if not program.loss.convex:
            return point, Gap(math.inf, math.inf)
        tangent = self.tangent()
        return point, duality_gap(
            program, state.support, point.loss, tangent, tol, self.rng, self.pool, final=final
        )


def _constant(program: Program) -> LowRank:
    """A feasible start, off the box's edge: there every cell would look like a violation."""
    rows, columns = program.shape
    lower, upper = program.box
    most = program.radius / math.sqrt(rows * columns)
    entry = 0.0 if lower < 0 < upper else float(np.clip((lower + upper) / 2, -most, most))
    return thresholding.from_factors(np.full((rows, 1), entry), np.ones((columns, 1)))
