"""Answers about chosen cells."""

import warnings
from collections.abc import Callable
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from catmc.data.vocabulary import as_ids
from catmc.errors import InputError
from catmc.estimators import ties
from catmc.estimators.fitted import Fitted
from catmc.estimators.predictions import Predictions
from catmc.estimators.state import FittedState
from catmc.methods.rules import Rule
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, open_pool

_BLOCK = 1 << 18  # probabilities that a thread holds at a time, where only a decision is wanted
Result = TypeVar("Result")


class CellPredictor(Fitted):
    """The methods that predict cells by their ids."""

    def predictions(self, rows: Any, columns: Any) -> Predictions:
        """Predict cells once, for several kinds of answer.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells, one of each for a cell. An unseen id is predicted from the prior.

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
        with open_pool(self.n_jobs) as pool:
            return predict_at(state, *_locate(state, rows, columns), pool)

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

    def predictions_at(self, rows: Array, columns: Array) -> Predictions:
        """Predict cells by position, which spares looking up ids that repeat.

        Parameters
        ----------
        rows, columns : ndarray of int
            Positions from `locate`, one of each for a cell.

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
            return predict_at(self._fit, rows, columns, pool)

    def predict_proba(self, rows: Any, columns: Any) -> Array:
        """Return the probability of every category in each cell.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells, one of each for a cell. An unseen id is predicted from the prior.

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
        with open_pool(self.n_jobs) as pool:
            return predict_at(state, *_locate(state, rows, columns), pool).probabilities

    def predict(self, rows: Any, columns: Any, rule: Rule = "mode") -> Array:
        """Return a label for each cell.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells, one of each for a cell. An unseen id is predicted from the prior.
        rule : {"mode", "median"}
            The most probable label, or the median of an ordered scale, which minimises the
            absolute error.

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
        return np.concatenate(self._in_blocks(rows, columns, lambda found: found.labels(rule)))

    def expected(self, rows: Any, columns: Any) -> Array:
        """Return the mean of each cell, in columns whose labels are numbers.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells, one of each for a cell. An unseen id is predicted from the prior.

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
        return np.concatenate(self._in_blocks(rows, columns, Predictions.expected))

    def predict_set(self, rows: Any, columns: Any, level: float = 0.9) -> list[tuple[Any, ...]]:
        """Return sets of labels that hold the truth for a stated share of cells.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells, one of each for a cell. An unseen id is predicted from the prior.
        level : float
            That share.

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
        return list(chain(*self._in_blocks(rows, columns, lambda found: found.sets(level))))

    def _in_blocks(
        self, rows: Any, columns: Any, decide: Callable[[Predictions], Result]
    ) -> list[Result]:
        """Return `decide` of the cells' predictions, a block of them at a time."""
        state = self._fit
        positions, places = _locate(state, rows, columns, stacklevel=5)
        step = max(1, _BLOCK // state.layout.width)

        def block(first: int) -> Result:
            part = slice(first, first + step)
            return decide(predict_at(state, positions[part], places[part], Pool()))

        with open_pool(self.n_jobs) as pool:
            return pool.map(block, range(0, max(len(positions), 1), step))


def predict_at(state: FittedState, rows: Array, columns: Array, pool: Pool) -> Predictions:
    """Predict cells at int32 positions in the state's store."""
    probabilities = state.store.probabilities(rows, columns, pool)[:, : state.columns.width]
    probabilities = ties.conditioned(state, rows, columns, probabilities, pool)
    return Predictions(probabilities, rows, columns, state)


def _locate(
    state: FittedState, rows: Any, columns: Any, stacklevel: int = 4
) -> tuple[Array, Array]:
    rows, columns = as_ids(rows), as_ids(columns)
    if len(rows) != len(columns):
        raise InputError(
            f"There are {len(rows):,} rows and {len(columns):,} columns. Give one of each per cell."
        )
    positions, places = state.store.locate(rows), state.columns.locate(columns)
    warn_unseen(rows[positions < 0].tolist(), columns[places < 0].tolist(), stacklevel)
    return positions, places


def warn_unseen(rows: list[Any], columns: list[Any], stacklevel: int) -> None:
    """Warn once about the row and column ids that the fit did not see, if there are any."""
    if rows or columns:
        warnings.warn(
            f"{len(set(rows)):,} row ids and {len(set(columns)):,} column ids "
            "were not seen in fitting; their cells are predicted from the prior.",
            stacklevel=stacklevel,
        )
