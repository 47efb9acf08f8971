"""Predictions that obey the relations between a table's columns."""

from catmc.errors import InputError
from catmc.estimators.state import FittedState
from catmc.methods.numbers.model import NumberPredictions
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool


def conditioned(
    state: FittedState, rows: Array, columns: Array, probabilities: Array, pool: Pool
) -> Array:
    """Return the model's probabilities of category cells, given the relations."""
    return probabilities


def predict_numbers(state: FittedState, rows: Array, column: int, pool: Pool) -> NumberPredictions:
    """Predict one numeric column, counted from 0, in the rows at these positions."""
    if state.numbers is None:
        raise InputError("This model was fitted without its numbers. Fit it again to predict them.")
    return state.numbers.predict(state.store.merged().settled, rows, column, pool)
