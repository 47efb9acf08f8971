"""Answers about chosen cells."""

import warnings
from collections.abc import Callable
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np

from catmc.data.times import as_times
from catmc.data.vocabulary import as_ids
from catmc.errors import InputError
from catmc.estimators import ties
from catmc.estimators.fitted import Fitted
from catmc.estimators.predictions import Predictions
from catmc.estimators.state import FittedState
from catmc.estimators.withholding import among_kept
from catmc.methods.rules import Rule
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, open_pool

_BLOCK = 1 << 18  # probabilities that a thread holds at a time, where only a decision is wanted
Result = TypeVar("Result")


class CellPredictor(Fitted):
    """The methods that predict cells by their ids."""

    def predictions(self, rows: Any, columns: Any, *, time: Any = None) -> Predictions:
        """Predict cells once, for several kinds of answer.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells: one of each for a cell, or one row or column for all. An unseen
            id is predicted as a typical new one.
        time : sequence or single time, optional
            When the cells are rated, for a model that was fitted with times.

        Returns
        -------
        Predictions

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.predictions([0], ["party"]).codes().tolist()
        [1]
        """
        state = self._fit
        positions, places, times = _locate(state, rows, columns, time)
        with open_pool(self.n_jobs) as pool:
            return predict_at(state, positions, places, pool, times)

    def locate(self, rows: Any = (), columns: Any = ()) -> tuple[Array, Array]:
        """Return the positions of ids in the fit, for `predictions_at`.

        Parameters
        ----------
        rows, columns : sequence
            Ids, in any numbers.

        Returns
        -------
        rows, columns : ndarray
            Positions, with -1 for an unseen id. They hold until the model changes.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.locate([7, 999], ["party"])[0].tolist()
        [7, -1]
        """
        return self._rows.ids.positions(rows, "row"), self._fit.columns.locate(columns)

    def predictions_at(self, rows: Array, columns: Array, *, time: Any = None) -> Predictions:
        """Predict cells by position, which spares looking up ids that repeat.

        Parameters
        ----------
        rows, columns : ndarray of int
            Positions from `locate`, one of each for a cell.
        time : sequence or single time, optional
            When the cells are rated, for a model that was fitted with times.

        Returns
        -------
        Predictions

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.predictions_at(*model.locate([0], ["party"])).labels().tolist()
        ['republican']
        """
        counts = len(self._rows.ids), len(self._fit.columns.ids)
        rows, columns = (np.maximum(side, -1, dtype=np.int32) for side in (rows, columns))
        beyond = rows.max(initial=-1) >= counts[0] or columns.max(initial=-1) >= counts[1]
        if beyond or rows.shape != columns.shape or rows.ndim != 1:
            raise InputError("Give one row and one column for each cell, as `locate` gives them.")
        with open_pool(self.n_jobs) as pool:
            return predict_at(self._fit, rows, columns, pool, _times(self._fit, time, len(rows)))

    def predict_proba(self, rows: Any, columns: Any, *, time: Any = None) -> Array:
        """Return the probability of every category in each cell.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells: one of each for a cell, or one row or column for all. An unseen
            id is predicted as a typical new one.
        time : sequence or single time, optional
            When the cells are rated, for a model that was fitted with times.

        Returns
        -------
        ndarray of shape (cells, most categories)
            Ordered as `categories(column)`, and zero-padded.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.predict_proba([0, 1], ["party", "party"]).shape
        (2, 2)
        """
        state = self._fit
        positions, places, times = _locate(state, rows, columns, time)
        with open_pool(self.n_jobs) as pool:
            return predict_at(state, positions, places, pool, times).probabilities

    def predict(self, rows: Any, columns: Any, rule: Rule = "mode", *, time: Any = None) -> Array:
        """Return a label for each cell.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells: one of each for a cell, or one row or column for all. An unseen
            id is predicted as a typical new one.
        rule : {"mode", "median"}
            The most probable label, or the median of an ordered scale, which minimises the
            absolute error.
        time : sequence or single time, optional
            When the cells are rated, for a model that was fitted with times.

        Returns
        -------
        ndarray of shape (cells,)

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.predict([0], ["party"]).tolist()
        ['republican']
        """
        return np.concatenate(
            self._in_blocks(rows, columns, time, lambda found: found.labels(rule))
        )

    def expected(self, rows: Any, columns: Any, *, time: Any = None) -> Array:
        """Return the mean of each cell, in columns whose labels are numbers.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells: one of each for a cell, or one row or column for all. An unseen
            id is predicted as a typical new one.
        time : sequence or single time, optional
            When the cells are rated, for a model that was fitted with times.

        Returns
        -------
        ndarray of shape (cells,)

        Examples
        --------
        >>> import catmc, pyarrow as pa
        >>> lines = {"row": [1, 1, 2, 2, 3], "column": list("abaca"), "value": [5, 3, 4, 1, 5]}
        >>> model = catmc.Completer().fit(catmc.Observations.from_long(pa.table(lines)))
        >>> bool(1 < model.expected([3], ["b"])[0] < 5)
        True
        """
        return np.concatenate(self._in_blocks(rows, columns, time, Predictions.expected))

    def predict_set(
        self, rows: Any, columns: Any, level: float = 0.9, *, time: Any = None
    ) -> list[tuple[Any, ...]]:
        """Return sets of labels that hold the truth for a stated share of cells.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells: one of each for a cell, or one row or column for all. An unseen
            id is predicted as a typical new one.
        level : float
            That share.
        time : sequence or single time, optional
            When the cells are rated, for a model that was fitted with times.

        Returns
        -------
        list of tuple
            Each cell's labels. On an ordered scale they form an interval.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.predict_set([0], ["party"])
        [('republican',)]
        """
        self.calibrate()
        return list(chain(*self._in_blocks(rows, columns, time, lambda found: found.sets(level))))

    def _in_blocks(
        self, rows: Any, columns: Any, time: Any, decide: Callable[[Predictions], Result]
    ) -> list[Result]:
        """Return `decide` of the cells' predictions, a block of them at a time."""
        state = self._fit
        positions, places, times = _locate(state, rows, columns, time, stacklevel=5)
        step = max(1, _BLOCK // state.layout.width)

        def block(first: int) -> Result:
            part = slice(first, first + step)
            when = None if times is None else times[part]
            return decide(predict_at(state, positions[part], places[part], Pool(), when))

        with open_pool(self.n_jobs) as pool:
            return pool.map(block, range(0, max(len(positions), 1), step))


def predict_at(
    state: FittedState, rows: Array, columns: Array, pool: Pool, times: Array | None = None
) -> Predictions:
    """Predict cells at int32 positions in the state's store."""
    probabilities = state.store.probabilities(rows, columns, pool, times)[:, : state.columns.width]
    probabilities = ties.conditioned(state, rows, columns, probabilities, pool)
    probabilities = among_kept(state, columns, probabilities)
    return Predictions(probabilities, rows, columns, state)


def paired(rows: Any, columns: Any) -> tuple[Array, Array]:
    """Return a row id and a column id for each cell. A single one of either serves all."""
    rows, columns = _sides(rows, columns)
    return cast(tuple[Array, Array], np.broadcast_arrays(rows, columns))


def _sides(rows: Any, columns: Any) -> tuple[Array, Array]:
    single = [
        isinstance(one, str | bytes) or not hasattr(one, "__len__") for one in (rows, columns)
    ]
    if not all(single):
        rows, columns = [rows] if single[0] else rows, [columns] if single[1] else columns
    rows, columns = as_ids(rows), as_ids(columns)
    if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
        raise InputError(
            f"There are {len(rows):,} rows and {len(columns):,} columns. Give one of each per "
            "cell, or one row or column for all."
        )
    return rows, columns


def _locate(
    state: FittedState, rows: Any, columns: Any, time: Any, stacklevel: int = 4
) -> tuple[Array, Array, Array | None]:
    rows, columns = _sides(rows, columns)
    positions, places = state.store.locate(rows), state.columns.locate(columns)
    warn_unseen(rows[positions < 0].tolist(), columns[places < 0].tolist(), stacklevel)
    if len(rows) != len(columns):
        positions, places = map(np.array, np.broadcast_arrays(positions, places))
    return positions, places, _times(state, time, len(positions))


def _times(state: FittedState, time: Any, count: int) -> Array | None:
    if time is None:
        return None
    if state.store.settled.data.times is None:
        raise InputError(
            "This model was fitted without times. Leave out time, or fit "
            "Observations.from_long(..., time=COLUMN)."
        )
    times = as_times([time] if isinstance(time, str) or not hasattr(time, "__len__") else time)
    if len(times) not in (1, count):
        raise InputError(f"There are {count:,} cells and {len(times):,} times. Give one for each.")
    return np.broadcast_to(times, count)


def warn_unseen(rows: list[Any], columns: list[Any], stacklevel: int) -> None:
    """Warn once about the row and column ids that the fit did not see, if there are any."""
    if rows or columns:
        warnings.warn(
            f"{len(set(rows)):,} row ids and {len(set(columns)):,} column ids "
            "were not seen in fitting; their cells are predicted from the prior.",
            stacklevel=stacklevel,
        )
