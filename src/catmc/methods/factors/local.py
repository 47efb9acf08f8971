"""The factor fit on one machine."""

import numpy as np

from catmc.data import splitting
from catmc.data.dataset import Dataset
from catmc.methods.base import Model
from catmc.methods.factors import ratings
from catmc.methods.factors.checkpoint import Stages
from catmc.methods.factors.fit import FactorFit, Settings
from catmc.methods.factors.model import FactorModel
from catmc.methods.factors.shards import LocalShards
from catmc.methods.ordering import category_positions
from catmc.methods.solution import Solution, ValidationPredictions
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool


def begin(
    data: Dataset,
    start: Model | None,
    held: Array,
    settings: Settings,
    seed: int,
    pool: Pool,
    monitor: Monitor,
    stages: Stages,
) -> FactorFit:
    """A fit at its starting point, or at the checkpoint's, with the marked cells held out."""
    cells = data.cells
    shards = LocalShards.cut(cells, held, data.row_features, pool)
    if data.times is not None:
        shards = ratings.with_times(shards, data.times, held)
    fit = FactorFit(shards, settings, seed, pool, monitor)
    del shards
    if stages.follow(fit):
        return fit
    given = 0 if data.row_features is None else data.row_features.shape[1]
    earlier = start if isinstance(start, FactorModel) else None
    fit.begin(cells.layout, category_positions(cells), (given, data.column_features), earlier)
    return fit


def solve(
    data: Dataset,
    start: Model | None,
    settings: Settings,
    seed: int,
    pool: Pool,
    monitor: Monitor,
    stages: Stages,
) -> Solution:
    """Fit the factors alone. A warm `start` has seen the cells already, so none is held out."""
    cells, held = data.cells, np.zeros(len(data.cells), bool)
    if start is None:
        held = splitting.validation(data, np.random.default_rng(seed), weighing=False)
    fit = begin(data, start, held, settings, seed, pool, monitor, stages)
    held_cells = cells.select(held)
    del held
    neighbours, validation, fresh_cells = None, None, len(cells)
    if isinstance(start, ratings.RatingModel):
        neighbours = start.neighbours and start.neighbours.widened(cells.shape[1])
        fresh_cells = start.fresh_cells
    elif len(held_cells):
        truth = held_cells.by_row.values
        probabilities, neighbours = stages.stage("trial", lambda: ratings.trial(fit, truth))
        validation = ValidationPredictions(held_cells, probabilities)
    model, report = fit.finish()
    return Solution(ratings.extended(fit, model, data, neighbours, fresh_cells), report, validation)
