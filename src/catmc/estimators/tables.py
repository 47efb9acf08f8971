"""Filling and scoring whole tables."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from catmc.data import splitting
from catmc.data.dataset import Dataset
from catmc.data.features import recode
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.estimators import numeric
from catmc.estimators.fills import Completion, Fills, choose_fills
from catmc.estimators.fitted import Fitted
from catmc.estimators.state import FittedState
from catmc.methods import scores
from catmc.methods.rows import Rows
from catmc.methods.rules import Rule
from catmc.options import share
from catmc.runtime.pool import open_pool

_SCORE_FOLDS = 10


class TableFiller(Fitted):
    """The methods that take a table with the fitted columns."""

    def transform(
        self,
        table: Any,
        *,
        rule: Rule = "mode",
        mask: Any = None,
        min_confidence: float = 0.0,
        row_features: Any = None,
    ) -> Any:
        """Return the table with its holes filled.

        Parameters
        ----------
        table : frame or 2-D array
            It has the fitted columns. Its rows may be new; nothing is refitted.
        rule : {"mode", "median"}
            As for `predict`.
        mask : frame or array of bool, optional
            Of the table's shape. Only the holes where it is true are filled.
        min_confidence : float
            Holes whose fill is less probable stay.
        row_features : frame or array, optional
            As for `fit`. Fitted rows keep their own.

        Returns
        -------
        frame or 2-D array
            Of the same type, with the same index, columns and dtypes.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.transform(votes[:5]).drop_null().num_rows
        5
        """
        found = self._complete(table, rule, mask, min_confidence, row_features, level=None)
        return found.table.filled(*found.cells())

    def fills(
        self,
        table: Any,
        *,
        rule: Rule = "mode",
        mask: Any = None,
        min_confidence: float = 0.0,
        row_features: Any = None,
    ) -> Fills:
        """Return the categories that `transform` would fill, with their probabilities.

        Parameters
        ----------
        table : frame or 2-D array
            It has the fitted columns. Its rows may be new; nothing is refitted.
        rule : {"mode", "median"}
            As for `predict`.
        mask : frame or array of bool, optional
            Of the table's shape. Only the holes where it is true are filled.
        min_confidence : float
            Holes whose fill is less probable stay.
        row_features : frame or array, optional
            As for `fit`. Fitted rows keep their own.

        Returns
        -------
        Fills
            `rows`, `columns`, `categories` and `probabilities`. Columns are positions in
            `observations_.columns.ids`.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.fills(votes).probabilities.shape
        (392, 2)
        """
        return self._complete(table, rule, mask, min_confidence, row_features, 0.9).categories

    def completion(
        self,
        table: Any,
        *,
        rule: Rule = "mode",
        mask: Any = None,
        min_confidence: float = 0.0,
        row_features: Any = None,
        level: float = 0.9,
    ) -> Completion:
        """Return `fills`, and the numeric fills with their intervals.

        Parameters
        ----------
        table, rule, mask, min_confidence, row_features
            As for `transform`.
        level : float
            Of the intervals.

        Returns
        -------
        Completion
            `categories` is as from `fills`. `numbers` has `rows`, `columns`, `values` and
            `intervals`, where columns are positions in `table.numeric_names`.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> len(catmc.Completer(quick=True).fit(votes).completion(votes).numbers.values)
        0
        """
        level = share("level", level, 0.9)
        return self._complete(table, rule, mask, min_confidence, row_features, level)

    def for_table(self, table: Any, row_features: Any = None) -> Self:
        """Return a completer with the fitted columns and the rows of this table alone.

        Parameters
        ----------
        table, row_features
            As for `transform`.

        Returns
        -------
        completer
            Its row ids are the table's. This one does not change.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.for_table(votes[2:]).predict([0], ["party"]).tolist()
        ['democrat']
        """
        state = self._fit
        reading, data = state.read(table)
        ids, fitted = reading.observations.rows, state.store.settled
        if row_features is None and _is_same(data, ids, fitted):
            return self._with_rows(replace(fitted, ids=ids))
        data = with_row_features(state, data, ids, row_features)
        with open_pool(self.n_jobs) as pool:
            return self._with_rows(Rows(ids, data, fitted.model.fold_in(data, pool)))

    def score(self, table: Any) -> float:
        """Return the mean log probability of a table's cells, a tenth being hidden at a time.

        Parameters
        ----------
        table : frame or 2-D array
            The columns stay as fitted, so give rows that the fit has not seen.

        Returns
        -------
        float
            In nats. Higher is better. A number counts by the probability of its quantile level.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.score(votes) > -0.6
        True
        """
        state = self._fit
        reading, data = state.read(table)
        data = with_row_features(state, data, reading.observations.rows, None)
        rows, columns, truth = data.cells.triples()
        folds = splitting.random_folds(len(rows), _SCORE_FOLDS, np.random.default_rng(0))
        filled = numeric.filled_columns(state.columns.schema, len(state.columns.edges))
        folds[~np.pad(filled, (len(state.columns.ids), 0), constant_values=True)[columns]] = -1
        if folds.max(initial=-1) < 0:
            raise InputError("The table has no observed cells to score.")
        losses = []
        with open_pool(self.n_jobs) as pool:
            for held in (folds == fold for fold in range(_SCORE_FOLDS)):
                model = state.store.settled.model.fold_in(data.select(~held), pool)
                probabilities = model.probabilities(rows[held], columns[held], pool)
                losses.append(scores.log_losses(probabilities, truth[held]))
        return -float(np.concatenate(losses).mean())

    def _complete(
        self, table: Any, rule: Rule, mask: Any, least: float, features: Any, level: float | None
    ) -> Completion:
        if not 0 <= least <= 1:
            raise InputError(f"min_confidence is {least}; give a probability from 0 to 1.")
        reading = self._fit.reread(table)
        state = self.for_table(reading, features)._fit
        allowed = None if mask is None else reading.masked(mask)
        with open_pool(self.n_jobs) as pool:
            return choose_fills(state, reading, allowed, rule, least, level, pool)


def _is_same(data: Dataset, ids: Vocabulary, fitted: Rows) -> bool:
    """Say whether a table is the fitted one. Its ids count only where features go by them."""
    if fitted.data.row_features is not None and not np.array_equal(ids.ids, fitted.ids.ids):
        return False
    for name in ("numbers", "tied", "groups"):
        new, old = getattr(data, name), getattr(fitted.data, name)
        if new is not None and old is not None and not np.array_equal(new, old, equal_nan=True):
            return False
    return all(map(np.array_equal, data.cells.by_row, fitted.cells.by_row))


def with_row_features(state: FittedState, data: Dataset, ids: Vocabulary, given: Any) -> Dataset:
    """Return a table's data with the given row features, or else those of its fitted rows.

    Other people often arrive under the same ids, such as 0, 1, 2. So a row is a fitted one only
    if its answers agree with that row's, and so do those of most rows with fitted ids.
    """
    coding, known = state.columns.row_coding, None
    if coding is not None:
        known, fitted = coding.encode(None, ids), state.store.merged().settled
        comparable = (ids.ids.dtype == object) == (fitted.ids.ids.dtype == object)
        positions = fitted.ids.positions(ids.ids) if comparable else np.full(len(ids), -1)
        own = np.flatnonzero(positions >= 0)
        before = fitted.data.take_rows(positions[own])
        now, then = data.cells.take_rows(own).codes(), before.cells.codes()
        agree = ((now == then) | (now < 0) | (then < 0)).all(axis=1)
        if before.row_features is not None and 2 * agree.sum() > len(own):
            known[own[agree]] = before.row_features[agree]
    return replace(data, row_features=recode(coding, given, ids, known, "row"))
