"""The factor fit on one machine."""

import numpy as np

from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool
from catmc.model.factors.model import FactorModel
from catmc.solvers.monitor import Monitor
from catmc.solvers.problem import Problem, Solution, Trial, held_out_count
from catmc.solvers.variational.checkpoint import Stages
from catmc.solvers.variational.fit import FactorFit, Settings
from catmc.solvers.variational.ordering import category_positions
from catmc.solvers.variational.shards import LocalShards


def begin(
    problem: Problem,
    held: Array,
    settings: Settings,
    seed: int,
    pool: Pool,
    monitor: Monitor,
    stages: Stages,
) -> FactorFit:
    """A fit at its starting point, or at the checkpoint's, with the marked cells held out."""
    cells = problem.cells
    fit = FactorFit(
        LocalShards.cut(cells, held, problem.row_features, pool), settings, seed, pool, monitor
    )
    if stages.follow(fit):
        return fit
    given = 0 if problem.row_features is None else problem.row_features.shape[1]
    earlier = problem.start if isinstance(problem.start, FactorModel) else None
    fit.begin(cells.layout, category_positions(cells), (given, problem.column_features), earlier)
    return fit


def solve(
    problem: Problem,
    settings: Settings,
    seed: int,
    pool: Pool,
    monitor: Monitor,
    stages: Stages,
) -> Solution:
    """Factors alone. A warm start has seen the cells already, so it holds none out."""
    cells = problem.cells
    count = 0 if problem.start else trial_count(len(cells))
    held = cells.pick(count, np.random.default_rng(seed))
    fit = begin(problem, held, settings, seed, pool, monitor, stages)
    held_cells = cells.select(held)
    del held
    if not count:
        return Solution(*fit.finish())
    chances = stages.stage("trial", fit.trial)
    return Solution(*fit.finish(), Trial(held_cells, chances))


def trial_count(cells: int) -> int:
    """How many cells the factors hold out when they are the only member."""
    return held_out_count(cells) // 2
