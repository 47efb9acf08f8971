"""From observed cells to a certified model: choose what the user left open, then solve."""

import math
from dataclasses import replace

import numpy as np

from catmc.data import splitting
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.methods.base import Model
from catmc.methods.convex import thresholding
from catmc.methods.convex.admm import AdmmSolver
from catmc.methods.convex.given import GivenLink
from catmc.methods.convex.interior import solve_interior
from catmc.methods.convex.learned import LearnedLinks
from catmc.methods.convex.learning import Learner, calibrated
from catmc.methods.convex.model import Certificate, ConvexModel
from catmc.methods.convex.program import NO_BOX, Outcome, Program
from catmc.methods.convex.response import Response
from catmc.methods.convex.settings import Settings
from catmc.methods.convex.tuning import Path, solve_roughly
from catmc.methods.solution import FitReport, Solution, ValidationPredictions
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool

_REMEDIES = {
    "max_iter": "It ran out of iterations; raise max_iter or tol.",
    "max_time": "It ran out of time; raise max_time or tol.",
    "interrupted": "It was interrupted.",
    "stalled": "The interior-point solver gets no closer; raise tol, or use the default solver.",
}


def fit_convex(
    data: Dataset,
    earlier: Model | None,
    settings: Settings,
    rng: np.random.Generator,
    pool: Pool,
    monitor: Monitor,
) -> Solution:
    """Solve equation 4. An `earlier` model of the leading rows and columns is a warm start."""
    cells = data.cells
    trial, start, weight, learner, multipliers = None, None, None, None, None
    radius, box = settings.radius, settings.box or NO_BOX
    if settings.link is None or radius is None:
        marked = splitting.validation(data, rng)
        kept, held = cells.select(~marked), cells.select(marked)
        path = Path(kept, held, settings, rng, pool, monitor)
        best, plain, multipliers = path.search(), path.plain, path.multipliers()
        trial = ValidationPredictions(held, best.probabilities) if len(held) else None
        start, weight, box, weights = best.state.matrix, best.state.weight, best.box, best.weights
        if radius is None:  # more cells pin down more of the matrix
            radius = best.radius * math.sqrt(len(cells) / len(kept))
            start = start._replace(values=start.values * radius / best.radius)
        if path.learner is not None and best.parameters is not None:
            path.learner.use(best.parameters)
            learner = Learner(cells, like=path.learner)
        del path, best, kept
    elif isinstance(earlier, ConvexModel):
        start = _grown(earlier, cells)

    response: Response
    if settings.link is not None:
        response = GivenLink(settings.link, cells.shape[1], settings.numbers)
        program = Program(response.loss(cells, np.zeros(0), box), radius, box)
    else:
        assert learner is not None
        program = Program(learner.loss, radius, box)
    solver = AdmmSolver(program, rng, pool, start, weight)
    del start
    if multipliers is not None:
        solver.use_multipliers(multipliers)
    if learner is not None:
        # The links keep their shape, for which the calibration was made.
        solve_roughly(solver, learner.sweep_offsets, monitor)
        response = learner.links
    if settings.interior:
        outcome = solve_interior(program, settings.tol, rng, pool)
    else:
        outcome = solver.solve(settings.tol, settings.max_iter, monitor, "solving")

    model = _model(cells, program, outcome, response)
    if learner is not None and isinstance(response, LearnedLinks):
        assert isinstance(plain, LearnedLinks)
        model = replace(
            model,
            offsets=learner.parameters.row_offsets,
            offset_penalty=1 / learner.parameters.row_variance.item(),
            calibrated=calibrated(response, plain, weights),
        )
    return Solution(model, _report(model, outcome), trial)


def _grown(model: ConvexModel, cells: Cells) -> thresholding.LowRank | None:
    """An earlier solution, with zeros for the rows and columns added since."""
    if not model.left.shape[1]:
        return None
    left, right = (
        np.pad(factors, ((0, size - len(factors)), (0, 0)))
        for factors, size in zip((model.left, model.right[:-1]), cells.shape, strict=True)
    )
    return thresholding.from_factors(left, right)


def _model(cells: Cells, program: Program, outcome: Outcome, response: Response) -> ConvexModel:
    left, right, shift, limits, loss = outcome.point
    curvature = program.loss.curvature
    certificate = Certificate(
        -loss, outcome.gap, outcome.status, len(outcome.trace), program.radius, program.box
    )
    # A column never seen is the average of those on scale 0.
    unseen = len(response.slots(np.array([-1]))[1])
    slots = response.slots(np.flatnonzero(cells.layout.column_scale == 0))[1].reshape(-1, unseen)
    right = np.vstack([right, right[slots].mean(axis=0)])
    penalties = np.full(left.shape[1], max(outcome.penalty, 1e-3 * math.sqrt(curvature)))
    return ConvexModel(
        layout=cells.layout,
        left=np.ascontiguousarray(left),
        offsets=np.zeros(len(left)),
        right=np.ascontiguousarray(right),
        average_row=_average(left, cells),
        shift=shift,
        limits=limits,
        fitted=response,
        calibrated=response,
        penalties=penalties,
        offset_penalty=1.0,
        certificate=certificate,
    )


def _average(left: Array, cells: Cells) -> Array:
    answered = np.diff(cells.by_row.pointers) > 0
    return np.asarray(answered @ left / answered.sum())


def _report(model: ConvexModel, outcome: Outcome) -> FitReport:
    status, gap = outcome.status, outcome.gap
    if status == "optimal":
        message = f"The log-likelihood is within {gap:.1e} of its maximum (relative duality gap)."
    elif status == "local":
        message = (
            "The link is not log-concave, so the program is not convex: this is a stationary "
            "point, and a better one may exist."
        )
    elif math.isinf(outcome.point.loss):
        message = "The result gives an observed cell probability 0. Raise the radius or the bound."
    else:
        reached = f"a relative gap of {gap:.1e}" if math.isfinite(gap) else "no stationary point"
        message = f"The result is feasible, with {reached}. {_REMEDIES[status]}"
    return FitReport(
        "converged" if status in ("optimal", "local") else status,
        message,
        outcome.trace,
        "estimated relative gap" if math.isfinite(gap) else "relative residual",
        model.left.shape[1],
    )
