"""A plan from a pilot's own answers.

Data simulated from a fitted model are easier than the data themselves, so nothing is simulated:
the pilot is thinned to each rate and scored on its other cells. What it cannot show is how much
more rows teach about the columns. That is measured by fitting its halves and quarters on the same
cells, and the trend is continued to the planned rows.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.links import Link, MultinomialLogit
from catmc.methods import scores
from catmc.methods.frequencies import FrequencyModel
from catmc.options import RandomState, seed_of
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Progress
from catmc.runtime.pool import Pool
from catmc.schema import EncodedTable
from catmc.schema.observations import Observations
from catmc.schema.relations import free_table
from catmc.theory.planning.curve import Plan, PlanPoint, chosen_cells
from catmc.theory.planning.simulated import completer_for, fitted_copy, theorems

if TYPE_CHECKING:
    from catmc.estimators.base import BaseCompleter

MIN_ROWS = 40
_USUAL_SHARES = (0.1, 0.2, 0.35, 0.55, 0.75, 0.9)  # of the pilot's cells
_MOST_SHARE = 0.95
_TEST_CELLS = 20_000
_MOST_MASKS = 5
_ENOUGH_ANSWERS = 50  # in a column; a quarter of the pilot then has a dozen
_PARTS = (1, 2, 4)
# Each doubling of the rows gains this share of the last one's gain: a half for a model of fixed
# size, and more for one that grows with the data.
_DECAY_RANGE = (0.5, 0.8)


def plan_from_pilot(
    pilot: Any,
    rows: int | None = None,
    *,
    cells: Sequence[int] | None = None,
    rates: Sequence[float] | None = None,
    method: "str | BaseCompleter" = "auto",
    schema: Any = None,
    missing: Sequence[Any] = (),
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Return the held-out error of a study with rows like the pilot's, on the same columns.

    Parameters
    ----------
    pilot : table, sparse matrix or Observations
    rows : int, optional
        Of the study. By default, the pilot's.
    cells, rates : sequence, optional
        The numbers of observed cells, or their shares of all. They can reach 95% of the pilot's own
        rate: it says nothing of fuller rows than it has.
    method : {"auto", "convex"} or completer
    schema, missing
        As for `Completer.fit`.
    random_state, n_jobs
        As for `Completer`.
    progress : callable, optional
        Called as `progress(stage, share)` while it runs.

    Returns
    -------
    Plan

    Examples
    --------
    >>> import catmc
    >>> votes, quick = catmc.datasets.house_votes(), catmc.Completer(quick=True)
    >>> catmc.theory.plan_from_pilot(votes, 1000, rates=[0.3], method=quick).shape
    (1000, 17)
    """
    seed = seed_of(random_state)
    completer = completer_for(method, seed, n_jobs)
    data: Any = free_table(completer.read(pilot, schema, missing))
    observations: Observations = getattr(data, "observations", data)
    own_rows, columns = observations.shape
    answering = int(np.count_nonzero(np.diff(observations.cells.by_row.pointers)))
    rows = own_rows if rows is None else rows
    if answering < MIN_ROWS or rows < own_rows / _PARTS[-1]:
        raise InputError(
            f"The pilot has answers in {answering:,} rows, and the study has {rows:,} rows. A plan "
            f"needs a pilot of at least {MIN_ROWS} rows, and a study of at least a quarter of its."
        )
    full = len(observations) * rows / own_rows
    counts = chosen_cells((rows, columns), cells, rates, [share * full for share in _USUAL_SHARES])
    if counts[-1] > _MOST_SHARE * full + 1 or counts[0] < MIN_ROWS * rows / own_rows:
        low, high = MIN_ROWS / own_rows / columns, _MOST_SHARE * full / rows / columns
        raise InputError(
            f"This pilot can be thinned to rates from {low:.3g} to {high:.3g}, and the plan asks "
            f"for {counts[0] / rows / columns:.3g} to {counts[-1] / rows / columns:.3g}. "
            "Give rates in its range, or run a fuller pilot."
        )

    rng = np.random.default_rng([seed, 1])
    row_order, cell_order = rng.permutation(own_rows), rng.permutation(len(observations))
    measured = []
    for number, count in enumerate(counts):
        if progress is not None:
            progress(f"thinning the pilot to {count / rows / columns:.1%}", number / len(counts))
        kept = round(len(observations) * count / full)
        measured.append(_measure(completer, data, kept, row_order, cell_order))
    means, errors = (np.array(part) for part in zip(*measured, strict=True))
    expected = _at_size(means, math.log2(rows / own_rows))
    # The continued trend is trusted to a third of itself.
    errors = np.hypot(errors, (expected[:, 0] - means[:, 0, 0]) / 3)
    stand_in, note = _paper_model(completer, data, cell_order % 5 == 0)
    notes = ["It assumes rows like the pilot's, and cells left out at random.", note]
    too_small = _too_small(means, observations, np.array(counts) / full)
    points, even = [], _evenly_observed(observations)
    for count, losses, error, small in zip(counts, expected, errors, too_small, strict=True):
        loss, misses, baseline = losses.tolist()
        rate, at_most = count / rows / columns, bool(small and rows > own_rows)
        point = PlanPoint(count, rate, loss, float(error), 1 - misses, baseline, at_most=at_most)
        if stand_in is not None:
            link, bound, rank = stand_in
            upper, lower = theorems(link, bound, (rows, columns), min(rank, rows), count, even)
            point = replace(point, upper=upper, lower=lower)
        points.append(point)
    basis = f"From a pilot of {own_rows:,} rows, for a study of {rows:,} x {columns:,}."
    if rows > 10 * own_rows:
        notes.append("The study is over ten times the pilot, so the gain from its rows is a guess.")
    return Plan((rows, columns), basis, tuple(points), tuple(notes))


def _measure(
    completer: "BaseCompleter", data: Any, kept: int, row_order: Array, cell_order: Array
) -> tuple[Array, float]:
    """(parts, losses) mean losses with `kept` cells observed, and the first one's standard error.

    Masks hide different cells, until most have been hidden once. Halves and quarters use the first
    two, and are compared with the whole on the same cells.
    """
    hidden = len(cell_order) - kept
    masks = min(_MOST_MASKS, math.ceil(0.9 * min(len(cell_order), _TEST_CELLS) / hidden))
    whole, changes, owners = [], [], []
    all_owners = getattr(data, "observations", data).cells.by_row.owners()
    for number in range(masks):
        held = (cell_order + number * hidden) % len(cell_order) >= kept
        parts = _PARTS if number < 2 else _PARTS[:1]
        losses = [_losses(completer, data, held, row_order % count) for count in parts]
        whole.append(losses[0])
        owners.append(all_owners[held])
        if number < 2:
            changes.append([(one - losses[0]).mean(axis=0) for one in losses])
    values = np.concatenate(whole)
    mean = values.mean(axis=0)
    by_row = np.bincount(np.concatenate(owners), values[:, 0] - mean[0])
    return mean + np.mean(changes, axis=0), float(np.linalg.norm(by_row)) / len(values)


def _losses(completer: "BaseCompleter", data: Any, held: Array, part_of: Array) -> Array:
    """(held cells, 3) log loss, miss and baseline log loss, each part of the rows fitted alone."""
    observations: Observations = getattr(data, "observations", data)
    train = observations.cells.select(~held)
    rows, columns, truth = observations.cells.select(held).triples()
    losses = np.empty((len(rows), 3))
    for part in range(part_of.max() + 1):
        members, inside = np.flatnonzero(part_of == part), part_of[rows] == part
        cells = train.take_rows(members)
        own: Any = replace(observations, cells=cells, rows=Vocabulary.range(len(members)))
        if data is not observations:
            own = _table_of(data, members, own)
        where = np.searchsorted(members, rows[inside]).astype(np.int32), columns[inside], Pool()
        baseline = FrequencyModel.fit(cells).probabilities(columns[inside])
        probabilities = (
            fitted_copy(completer, own).model_.probabilities(*where) if len(cells) else baseline
        )
        losses[inside, 0] = scores.log_losses(probabilities, truth[inside])
        losses[inside, 1] = probabilities.argmax(axis=1) != truth[inside]
        losses[inside, 2] = scores.log_losses(baseline, truth[inside])
    return losses


def _table_of(table: EncodedTable, rows: Array, kept: Observations) -> EncodedTable:
    """Return these rows of a table, with just the `kept` answers."""
    return replace(
        table,
        observations=kept,
        states=table.states[:, rows],
        numeric=table.numeric[rows],
        numeric_states=table.numeric_states[:, rows],
        columns=[replace(column, codes=column.codes[rows]) for column in table.columns],
        empty_rows=np.flatnonzero(np.isin(rows, table.empty_rows)),
    )


def _too_small(means: Array, observations: Observations, shares: Array) -> Array:
    """For each rate: whether the pilot is too small to show how far more rows will help.

    Structure appears rather suddenly as rows are added. Until half the pilot finds most of what
    the whole finds, and a typical cell's column has enough answers, there is no trend to continue.
    """
    loss, baseline = means[:, :2, 0], means[:, :2, 2]
    whole, half = (1 - loss / baseline).T
    counts = np.diff(observations.cells.by_column.pointers)
    answers = shares * np.average(counts, weights=counts)
    return np.asarray((whole < 0.02) | (half < 0.7 * whole) | (answers < _ENOUGH_ANSWERS))


def _evenly_observed(observations: Observations) -> bool:
    """Whether no row or column is busier than uniform sampling plausibly makes it."""
    sides = observations.cells.by_row, observations.cells.by_column
    counts = [np.diff(side.pointers) for side in sides]
    return all(one.max() <= 1.2 * one.mean() + 6 * math.sqrt(one.mean()) + 3 for one in counts)


def _paper_model(
    completer: "BaseCompleter", data: Any, held: Array
) -> tuple[tuple[Link, float, int] | None, str]:
    """A link, bound and rank that stand in for the pilot in the theorems, and a note on them."""
    observations: Observations = getattr(data, "observations", data)
    scale, *others = observations.scales
    if others or len(scale) < 2 or not (scale.ordered or len(scale) == 2):
        return None, "The paper's bounds need all columns on one ordered scale, so none is shown."
    own = observations.select(~held)
    fit = fitted_copy(completer, own if data is observations else replace(data, observations=own))
    rows, columns, truth = observations.cells.select(held).triples()
    x = fit.model_.probabilities(rows, columns, Pool())[:, : len(scale)] @ np.arange(len(scale))
    x -= (x.max() + x.min()) / 2
    bound, rank = max(float(x.max()), 1e-3), min(max(fit.report_.rank, 1), observations.shape[1])
    note = (
        f"The bounds are on the squared error of scores, for the paper's model with rank {rank}, "
        f"scores within {bound:.2f} categories of the middle and equation 2 fitted to the pilot."
    )
    return (MultinomialLogit.fit(x, truth, len(scale)), bound, rank), note


def _at_size(means: Array, doublings: float) -> Array:
    """(rates, losses) after this many doublings of the rows, from (rates, parts, losses) means."""
    logs = np.log(np.maximum(means, 1e-6))
    if doublings <= 0:
        weights = np.maximum(1 - np.abs(np.arange(len(_PARTS)) + doublings), 0)
        return np.asarray(np.exp(weights @ logs))
    last, before = np.moveaxis(np.diff(logs, axis=1), 1, 0)
    decay = np.clip(last.sum(axis=0) / np.maximum(before.sum(axis=0), 1e-9), *_DECAY_RANGE)
    # Both doublings estimate the last one's gain, and together they are less noisy.
    gain = np.maximum(last + before, 0) * decay / (1 + decay)
    return np.asarray(np.exp(logs[:, 0] - gain * decay * (1 - decay**doublings) / (1 - decay)))
