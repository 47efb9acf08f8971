"""A plan from a shape, a rank and a link, by simulating the paper's model and fitting it."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from catmc.errors import InputError
from catmc.links import Link
from catmc.methods.frequencies import FrequencyModel
from catmc.options import RandomState, seed_of
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Progress
from catmc.runtime.pool import Pool
from catmc.theory.assumptions import Assumption, Interval, checked_shape
from catmc.theory.bounds import Bound, lower_bound, upper_bound
from catmc.theory.planning.curve import Plan, PlanPoint, chosen_cells
from catmc.theory.simulation import Sampling, Simulation, simulate

if TYPE_CHECKING:
    from catmc.estimators.base import BaseCompleter

MAX_CELLS = 200_000_000
MAX_FACTORS = 200_000_000  # (rows + columns) * rank
_TEST_CELLS = 20_000


def plan(
    shape: tuple[int, int],
    rank: int,
    link: Link,
    *,
    bound: Interval | None = None,
    cells: Sequence[int] | None = None,
    rates: Sequence[float] | None = None,
    sampling: Sampling = "bernoulli",
    method: "str | BaseCompleter" = "auto",
    repeats: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Return the error on the holes of matrices from `simulate`, at each number of cells.

    Parameters
    ----------
    shape, rank, link, bound, sampling
        As for `simulate`.
    cells, rates : sequence, optional
        The numbers of observed cells, or their shares of all. By default, seven numbers.
    method : {"auto", "convex"} or completer
        It is not told the rank or the link, unless it is a completer that was given them.
    repeats : int, optional
        Matrices for each number. By default three, or one above a million cells.
    random_state, n_jobs
        As for `Completer`.
    progress : callable, optional
        Called as `progress(stage, share)` while it runs.

    Returns
    -------
    Plan

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> curve = theory.plan((60, 30), 1, link, bound=3, rates=[0.2, 0.6], repeats=1)
    >>> [point.cells for point in curve.points]
    [360, 1080]
    """
    rows, columns = checked_shape(shape, rank)
    unknowns = rank * (rows + columns)
    most = min(0.9 * rows * columns, 100 * unknowns)
    counts = chosen_cells(
        shape, cells, rates, np.geomspace(min(unknowns, most / 8), most, 7).tolist()
    )
    if counts[-1] > MAX_CELLS or unknowns > MAX_FACTORS:
        raise InputError(
            f"This would simulate {counts[-1]:,} cells from {unknowns:,} factors, and the limit of "
            f"each is {MAX_CELLS:,}. Give fewer cells or a smaller shape."
        )
    repeats = (3 if counts[-1] <= 1_000_000 else 1) if repeats is None else repeats
    if repeats < 1:
        raise InputError(f"repeats is {repeats}; give 1 or more.")
    seed = seed_of(random_state)
    completer = completer_for(method, seed, n_jobs)
    points, floors, done = [], [], 0
    for count in counts:
        results = []
        for repeat in range(repeats):
            if progress is not None:
                progress(f"simulating {count:,} cells", done / repeats / sum(counts))
            truth = simulate(
                shape,
                rank,
                link,
                count,
                bound=bound,
                sampling=sampling,
                random_state=seed * repeats + repeat,
            )
            results.append(_errors(truth, completer))
            done += count
        loss, accuracy, baseline, score_error, floor = np.mean(results, axis=0).tolist()
        error = float(np.std(results, axis=0, ddof=1)[0]) / repeats**0.5 if repeats > 1 else None
        bounds = theorems(link, truth.interval, shape, rank, count, sampling == "bernoulli")
        rate = count / rows / columns
        points.append(PlanPoint(count, rate, loss, error, accuracy, baseline, score_error, *bounds))
        floors.append(floor)
    low, high = truth.interval
    basis = (
        f"Simulated: {rows:,} x {columns:,}, rank {rank}, {link.levels} categories, scores in "
        f"[{low:.3g}, {high:.3g}], {sampling} sampling."
    )
    notes = (
        f"Knowing the true scores would give a log loss of {np.mean(floors):.3f}.",
        "Real data follow no model exactly, so they usually need more cells. A pilot is safer.",
    )
    return Plan((rows, columns), basis, tuple(points), notes)


def completer_for(
    method: "str | BaseCompleter", random_state: RandomState, n_jobs: int | None
) -> "BaseCompleter":
    # Imported here, so that the bounds load without the readers of tables.
    from catmc.estimators.recipes import make_completer

    if isinstance(method, str):
        return make_completer(method, random_state=random_state, n_jobs=n_jobs)
    return method


def fitted_copy(completer: "BaseCompleter", data: Any) -> "BaseCompleter":
    """A fit of `data` with the completer's options. An interrupted fit would bend the curve."""
    fitted = copy.copy(completer).fit(data)
    if fitted.report_.status == "interrupted":
        raise KeyboardInterrupt
    return fitted


def theorems(
    link: Link, bound: Interval, shape: tuple[int, int], rank: int, cells: int, uniform: bool
) -> tuple[Bound, Bound]:
    """Theorems 1 and 2. Only the first needs cells to be sampled uniformly."""
    upper = upper_bound(link, bound, shape, rank, cells)
    if not uniform:
        uneven = Assumption("all cells are equally likely to be observed", False, "they are not")
        upper = replace(upper, assumptions=(*upper.assumptions, uneven))
    return upper, lower_bound(link, bound, shape, rank, cells)


def _errors(truth: Simulation, completer: "BaseCompleter") -> list[float]:
    """Log loss, accuracy, baseline log loss, score error and the least possible log loss.

    The true probabilities are known, so each is an expectation and no test answer is drawn.
    """
    observations = truth.observations()
    size, width = math.prod(truth.shape), truth.shape[1]
    if not 0 < len(observations) < size:
        raise InputError(
            f"A simulated matrix had {len(observations):,} of its {size:,} cells observed, which "
            "leaves nothing to learn from or to fill. Give a larger shape or other rates."
        )
    seen_rows, seen_columns, _ = observations.cells.triples()
    seen = seen_rows * np.int64(width) + seen_columns
    rng, holes = np.random.default_rng([truth.random_state, 2]), size - len(seen)
    ranks = rng.choice(holes, min(holes, _TEST_CELLS), replace=False)
    places = ranks + np.searchsorted(seen - np.arange(len(seen)), ranks, "right")
    rows, columns = (part.astype(np.int32) for part in np.divmod(places, width))

    scores = truth.scores(rows, columns)
    exact = truth.link.probabilities(scores)
    fitted = fitted_copy(completer, observations).model_.probabilities(rows, columns, Pool())
    baseline = FrequencyModel.fit(observations.cells).probabilities(columns)

    def loss(probabilities: Array) -> float:
        return float(-(exact * np.log(np.maximum(probabilities, 1e-300))).sum() / len(exact))

    accuracy = float(exact[np.arange(len(exact)), fitted.argmax(axis=1)].mean())
    score_error = float(np.mean((_nearest_scores(truth, fitted) - scores) ** 2))
    return [loss(fitted), accuracy, loss(baseline), score_error, loss(exact)]


def _nearest_scores(truth: Simulation, probabilities: Array) -> Array:
    """The scores whose true probabilities are nearest in Hellinger distance to the fitted ones.

    A method that learns its own link has its own scale of scores; this puts it on the true one.
    """
    grid = np.linspace(*truth.interval, 513)
    roots = np.sqrt(truth.link.probabilities(grid)).T
    blocks = np.array_split(np.sqrt(probabilities), 16)
    return np.concatenate([grid[(block @ roots).argmax(axis=1)] for block in blocks])
