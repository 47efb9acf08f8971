"""Predictions that obey the relations between a table's columns."""

from dataclasses import replace
from functools import partial

import numpy as np

from catmc.errors import InputError
from catmc.estimators.state import FittedState
from catmc.methods import rules
from catmc.methods.numbers.model import NumberPredictions
from catmc.methods.rules import Rule
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.schema import EncodedTable
from catmc.schema.relations.base import Belief
from catmc.schema.relations.settling import within
from catmc.schema.relations.ties import CellValues


def conditioned(
    state: FittedState, rows: Array, columns: Array, probabilities: Array, pool: Pool
) -> Array:
    """Return the model's probabilities of category cells, given the relations."""
    ties = state.columns.ties
    for variable in np.intersect1d(columns, ties.variables).tolist() if ties else ():
        cells = np.flatnonzero(columns == variable)
        own, (support, weights), error = _distribution(state, rows[cells], variable, pool)
        cells, width = cells[own], probabilities.shape[1]
        places = np.arange(len(cells))[:, None] * width + support.astype(np.intp)
        exact = np.bincount(places.ravel(), weights.ravel(), len(cells) * width)
        probabilities[cells] = (1 - error) * exact.reshape(-1, width) + error * probabilities[cells]
    return probabilities


def predict_numbers(state: FittedState, rows: Array, column: int, pool: Pool) -> NumberPredictions:
    """Predict one numeric column, counted from 0, in the rows at these positions."""
    ties, variable = state.columns.ties, len(state.columns.ids) + column
    if ties is None or variable not in ties.variables:
        return _model_numbers(state, rows, column, pool)
    found = _distribution(state, rows, variable, pool, observed_too=True)[1]
    order = np.argsort(found.support, axis=1, kind="stable")
    support, probabilities = (np.take_along_axis(part, order, 1) for part in found)
    if variable in ties.computed:
        return NumberPredictions(support, probabilities, ties.grids[column])
    own = _model_numbers(state, rows[:0], column, pool)  # for its calibration
    return replace(own, support=support, probabilities=probabilities)


def tied_fills(state: FittedState, table: EncodedTable, rule: Rule, pool: Pool) -> CellValues:
    """Return the fills of the tied variables of the table, whose rows are the state's."""
    ties, tied, count = state.columns.ties, state.store.settled.data.tied, len(table.positions)
    assert ties is not None and tied is not None

    def decide(variable: int, belief: Belief) -> Array:
        if variable >= count:
            return NumberPredictions(*belief, ties.grids[variable - count]).fill(rule)
        ordered = state.layout.is_ordered(np.array([variable]))
        return rules.decide(belief.probabilities, rule, ordered).astype(float)

    sheet = dict(zip(ties.variables, tied.T, strict=True))
    return ties.settle(table, partial(_belief, state, pool), decide, sheet=sheet)


def _distribution(
    state: FittedState, rows: Array, variable: int, pool: Pool, observed_too: bool = False
) -> tuple[Array, Belief, float]:
    """Return the rows that the relations speak of, their distribution, and its error rate.

    An observed cell is predicted from the rest of its row, as in a column without ties.
    """
    ties = state.columns.ties
    assert ties is not None
    tied = np.full((len(rows), len(ties.variables)), np.nan)
    distinct, lines = np.unique(rows[rows >= 0], return_inverse=True)
    if (known := state.store.gather(distinct).data.tied) is not None:
        tied[rows >= 0] = known[lines]
    own = np.arange(len(rows))
    if not (observed_too or ties.is_settled_when_known(variable)):
        own = np.flatnonzero(np.isnan(tied[:, ties.variables.index(variable)]))
    beliefs = within(partial(_belief, state, pool), rows[own])
    return own, *ties.distribution(tied[own], variable, beliefs)


def _belief(state: FittedState, pool: Pool, variable: int, rows: Array) -> Belief:
    rows, count = rows.astype(np.int32), len(state.columns.ids)
    if variable >= count:
        found = _model_numbers(state, rows, variable - count, pool)
        return Belief(found.support, found.probabilities)
    levels = state.layout.column_levels[variable]
    probabilities = state.store.probabilities(rows, np.full(len(rows), variable, np.int32), pool)
    return Belief(
        np.tile(np.arange(levels, dtype=float), (len(rows), 1)), probabilities[:, :levels]
    )


def _model_numbers(state: FittedState, rows: Array, column: int, pool: Pool) -> NumberPredictions:
    if state.numbers is None:
        raise InputError("This model was fitted without its numbers. Fit it again to predict them.")
    store = state.store
    if store.recent is not None:  # positions count the recent rows apart, and the model cannot
        ids = np.append(store.settled.ids.ids, store.recent.ids.ids)
        store = store.merged()
        rows = np.where(rows < 0, -1, store.locate(ids[rows])).astype(np.int32)
    return state.numbers.predict(store.settled, rows, column, pool)
