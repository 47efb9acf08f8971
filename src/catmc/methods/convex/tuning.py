"""Choosing the radius and the bound on held-out cells, along a warm-started path."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from catmc.data.cells import Cells
from catmc.methods.convex.admm import AdmmSolver, AdmmState, BoxMultipliers
from catmc.methods.convex.given import GivenLink
from catmc.methods.convex.learned import LearnedLinks
from catmc.methods.convex.learning import Learner, Parameters, calibrated, calibration_weights
from catmc.methods.convex.program import NO_BOX, Program
from catmc.methods.convex.response import Box, Loss, Response
from catmc.methods.convex.settings import Settings
from catmc.methods.scores import log_losses
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pattern import Pattern
from catmc.runtime.pool import Pool

_FIRST_SIZE = 0.15  # the first matrix's typical entry, in units of one cell's noise
_GROWTH = 1.5
_MOST_RADII = 30
_SMOOTH_RANK = 150
_MIN_GAIN = 3e-4  # the least relative gain for which a costlier program is chosen
_MIN_BOX_GAIN = 1e-3  # the same for a box, which slows the solver the more cells it binds
_CALIBRATION_ENTRIES = 1 << 21


class PathPoint(NamedTuple):
    """A place on the path."""

    errors: Array  # of the held-out cells
    radius: float
    box: Box
    state: AdmmState
    parameters: Parameters | None
    weights: Array  # see calibration_weights
    probabilities: Array  # of the held-out cells

    @property
    def error(self) -> float:
        return float(self.errors.sum()) / max(len(self.errors), 1)

    def beats(self, other: "PathPoint", least: float) -> bool:
        """Whether it is better by the share `least`, and by more than noise would often give."""
        if not len(self.errors):
            return False
        noise = 0.25 * float(np.std(other.errors - self.errors)) / math.sqrt(len(self.errors))
        return other.error - self.error > max(noise, least * other.error)


def solve_roughly(
    solver: AdmmSolver,
    learn: Callable[[Array, Pool], None] | None,
    monitor: Monitor,
    change: float = 0.02,
) -> None:
    """Iterate until the matrix changes by only this share, which is long before a certificate."""
    for count in range(40):
        if monitor.stop:
            return
        solver.step()
        state = solver.state
        if learn is not None and count % 3 == 1:
            learn(state.scores[state.support.observed], solver.pool)
        if count >= 4 and solver.residual <= change * np.linalg.norm(state.matrix.values):
            return


class Path:
    """Fits `cells` at one radius and box after another, and keeps the best."""

    def __init__(
        self,
        cells: Cells,
        held: Cells,
        settings: Settings,
        rng: np.random.Generator,
        pool: Pool,
        monitor: Monitor,
    ) -> None:
        self.held, self.settings, self.pool, self.monitor = held, settings, pool, monitor
        box = settings.box or NO_BOX
        self.learner: Learner | None = None
        self.plain: Response  # the links before any matrix is fitted
        loss: Loss
        if settings.link is None:
            self.learner = learner = Learner(cells)
            for _ in range(8):
                learner.sweep(np.zeros(len(learner.loss.pattern)), pool)
            self.plain, loss = learner.links, learner.loss
        else:
            self.plain = GivenLink(settings.link, cells.shape[1], settings.numbers)
            loss = self.plain.loss(cells, np.zeros(0), box)
        radius = math.inf if settings.radius is None else settings.radius
        self.solver = AdmmSolver(Program(loss, radius, box), rng, pool)
        self.best: PathPoint | None = None
        self._visits = 0

    def search(self) -> PathPoint:
        """The best point. If the search is cut short, the best so far."""
        program = self.solver.program
        size = _FIRST_SIZE * math.sqrt(math.prod(program.shape) / program.loss.curvature)
        if self.settings.radius is not None:
            self._visit(self.settings.radius, program.box)
        else:
            self._search_radius(program.anchor_norm, size)
            if self.settings.box is None and program.loss.convex:
                self._search_bound()
        if self.learner is not None:  # calibrate on a matrix as exact as the final one
            best = self._return_to_best()
            solve_roughly(self.solver, None, self.monitor, change=0.003)
            self.best = self._point(best.radius, best.box)
        assert self.best is not None
        return self.best

    def _search_radius(self, least: float, size: float) -> None:
        box, errors, chosen = self.solver.program.box, [], 0
        for number in range(_MOST_RADII):
            point = self._visit(least + size * _GROWTH**number, box)
            errors.append(point.error)
            chosen = number if point is self.best else chosen
            worse = point.error > errors[chosen] * (1 + 5 * _MIN_GAIN)
            slack = point.state.matrix.threshold == 0
            # A given link may need large scores before it predicts anything at all.
            useful = errors[chosen] < 1 + math.log(self.held.layout.width)
            # At high rank the curve is smooth, and one radius too many is the costliest of all.
            smooth = number >= 2 and point.state.matrix.rank >= _SMOOTH_RANK
            gains = -np.diff(errors[-3:])
            turning = smooth and gains[1] < min(gains[0] / 2, 0.02 * point.error)
            passed = useful and (worse or turning or number >= chosen + 2)
            if passed or slack or not len(self.held) or self.monitor.stop:
                break
        if 0 < chosen < len(errors) - 1:  # try the vertex of the parabola through the best three
            before, middle, after = errors[chosen - 1 : chosen + 2]
            curvature = max(before - 2 * middle + after, 1e-12)
            shift = np.clip((before - after) / (2 * curvature), -0.5, 0.5)
            if curvature * shift**2 / 2 > _MIN_GAIN * middle:
                self._return_to_best()
                self._visit(float(least + size * _GROWTH ** (chosen + shift)), box)

    def _search_bound(self) -> None:
        """Tighten the box while that helps. If it never does, there is no box.

        A tight box raises the rank, so the search also ends once that has grown costly.
        """
        best = self._return_to_best()
        radius, bound = best.radius, 0.6 * float(abs(best.state.scores).max())
        most_rank = max(_SMOOTH_RANK, 1.5 * best.state.matrix.rank)
        del best
        while bound > 0 and len(self.held) and not self.monitor.stop:
            point = self._visit(radius, (-bound, bound), _MIN_BOX_GAIN)
            if point is not self.best or point.state.matrix.rank > most_rank:
                break
            bound *= 0.7

    def _return_to_best(self) -> PathPoint:
        assert self.best is not None
        best, solver = self.best, self.solver
        solver.state = best.state
        if self.learner is not None and best.parameters is not None:
            self.learner.use(best.parameters)
        solver.change(replace(solver.program, radius=best.radius, box=best.box))
        return best

    def multipliers(self) -> BoxMultipliers | None:
        """Of the best point's box, if it has one."""
        if self._return_to_best().box == NO_BOX or not self.solver.program.loss.convex:
            return None
        return self.solver.multipliers()

    def _visit(self, radius: float, box: Box, least_gain: float = _MIN_GAIN / 3) -> PathPoint:
        self.monitor.report("choosing the radius", 1 - 0.8**self._visits)
        self._visits += 1
        self.solver.change(replace(self.solver.program, radius=radius, box=box))
        solve_roughly(
            self.solver, None if self.learner is None else self.learner.sweep, self.monitor
        )
        point = self._point(radius, box)
        if self.best is None or point.beats(self.best, least_gain):
            self.best = point
        return point

    def _point(self, radius: float, box: Box) -> PathPoint:
        state, response = self.solver.state, self.plain
        rows, columns, categories = self.held.triples()
        owners, slots = response.slots(columns)
        pattern = Pattern(rows[owners], slots.astype(np.int32), self.solver.program.shape)
        scores = state.matrix.sample(pattern, self.pool).clip(*box)
        parameters, weights, offsets = None, np.ones(0), np.zeros(self.held.shape[0])
        if self.learner is not None and isinstance(response, LearnedLinks):
            parameters, links = self.learner.parameters, self.learner.links
            offsets = parameters.row_offsets
            stride = 1 + len(rows) * self.held.layout.width // _CALIBRATION_ENTRIES
            some = np.arange(len(rows)) % stride == 0
            sample = self.held.select(some), scores[some[owners]]
            weights = calibration_weights(links, response, *sample, offsets)
            response = calibrated(links, response, weights)
        probabilities = response.probabilities(scores, columns, offsets[rows])
        if self.settings.numbers is None:
            errors = np.minimum(log_losses(probabilities, categories), 30)  # a link may have zeros
        else:
            errors = np.square(scores - self.settings.numbers[categories]) / 2
        return PathPoint(errors, radius, box, state, parameters, weights, probabilities)
