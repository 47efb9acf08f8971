"""Filling and scoring whole tables."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from catmc.data import splitting
from catmc.data.dataset import Dataset
from catmc.data.features import recode
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.estimators import numeric, ties
from catmc.estimators.cells import predict_at
from catmc.estimators.fitted import Fitted
from catmc.estimators.state import FittedState
from catmc.estimators.withholding import are_kept
from catmc.methods import scores
from catmc.methods.rows import Rows
from catmc.methods.rules import Rule
from catmc.options import share
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges, open_pool
from catmc.schema import EncodedTable

_BLOCK = 1 << 21  # probabilities held at a time
_NUMBER_BLOCK = 1 << 15  # numeric cells predicted at a time
_SCORE_FOLDS = 10


class Fills(NamedTuple):
    """Cells of a table and what goes in them, by position and category code."""

    rows: Array
    columns: Array
    categories: Array
    probabilities: Array  # (cells, width)


class NumberFills(NamedTuple):
    """Numeric cells of a table and what goes in them. Columns count the numeric ones."""

    rows: Array
    columns: Array
    values: Array
    intervals: Array  # (cells, 2)


class Completion(NamedTuple):
    """All the fills of one table."""

    table: EncodedTable
    categories: Fills
    numbers: NumberFills

    def cells(self) -> tuple[Array, Array, Array]:
        """Return the rows, variables and values of the fills, as `EncodedTable.changes` takes."""
        own, numbers = self.categories, self.numbers
        return (
            np.append(own.rows, numbers.rows),
            np.append(own.columns, numbers.columns + len(self.table.positions)),
            np.append(own.categories, numbers.values) if len(numbers.rows) else own.categories,
        )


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
        data = _with_features(state, data, ids, row_features)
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
        data = _with_features(state, data, reading.observations.rows, None)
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
        """Choose the fills. With no `level`, keep neither probabilities nor intervals."""
        if not 0 <= least <= 1:
            raise InputError(f"min_confidence is {least}; give a probability from 0 to 1.")
        reading = self._fit.reread(table)
        state, count = self.for_table(reading, features)._fit, len(reading.positions)
        holes = np.hstack([reading.holes, reading.numeric_holes & (state.numbers is not None)])
        allowed = None if mask is None else reading.masked(mask)
        if allowed is not None:
            holes &= allowed
        with open_pool(self.n_jobs) as pool:
            if state.columns.ties is not None:
                holes[:, state.columns.ties.variables] = False
            rows, columns = np.nonzero(holes[:, :count])
            categories = _category_fills(
                state, rows, columns, None, rule, least, level is not None, pool
            )
            columns, rows = np.nonzero(holes[:, count:].T)
            found = Completion(
                reading, categories, _number_fills(state, rows, columns, None, rule, level, pool)
            )
            if state.columns.ties is None:
                return found
            return _with_tied(state, found, allowed, rule, least, level, pool)


def _with_tied(
    state: FittedState,
    found: Completion,
    allowed: Array | None,
    rule: Rule,
    least: float,
    level: float | None,
    pool: Pool,
) -> Completion:
    """Add the fills of the tied columns, which are chosen together."""
    table, count = found.table, len(found.table.positions)
    assert state.columns.ties is not None
    rows, variables, values = cells = ties.tied_fills(state, table, rule, pool)
    keep = np.ones(len(rows), bool) if allowed is None else allowed[rows, variables]
    if least:
        own = variables < count
        keep[own] &= (
            predict_at(state, rows[own], variables[own], pool).probability_of(
                values[own].astype(int)
            )
            >= least
        )
    keep = state.columns.ties.behind_open_gates(table, cells, keep)
    own, is_number = keep & (variables < count), keep & (variables >= count)
    categories = _category_fills(
        state, rows[own], variables[own], values[own], rule, 0.0, level is not None, pool
    )
    numbers = _number_fills(
        state, rows[is_number], variables[is_number] - count, values[is_number], rule, level, pool
    )
    both = Fills(*map(np.concatenate, zip(found.categories, categories, strict=True)))
    order = np.lexsort((both.columns, both.rows)) if level is not None else slice(None)
    return Completion(
        table,
        Fills(*(part[order] for part in both)),
        NumberFills(*map(np.concatenate, zip(found.numbers, numbers, strict=True))),
    )


def _category_fills(
    state: FittedState,
    rows: Array,
    columns: Array,
    chosen: Array | None,
    rule: Rule,
    least: float,
    keep: bool,
    pool: Pool,
) -> Fills:
    """Fill these cells, by `rule` unless they are `chosen`. With `keep`, give probabilities."""
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    none, step = np.zeros((0, state.columns.width)), max(1, _BLOCK // state.layout.width)
    if chosen is not None and not (kept := are_kept(state, columns, chosen)).all():
        rows, columns, chosen = rows[kept], columns[kept], chosen[kept]
    if chosen is not None and not keep:
        return Fills(rows, columns, chosen.astype(np.int16), none)
    parts = [(rows[:0], columns[:0], np.zeros(0, np.int16), none)]
    for part in (slice(first, first + step) for first in range(0, len(rows), step)):
        found = predict_at(state, rows[part], columns[part], pool)
        codes = (found.codes(rule) if chosen is None else chosen[part]).astype(np.int16)
        sure = found.probability_of(codes) >= least
        kept = found.probabilities[sure] if keep else none
        parts.append((found.rows[sure], found.columns[sure], codes[sure], kept))
    return Fills(*map(np.concatenate, zip(*parts, strict=True)))


def _number_fills(
    state: FittedState,
    rows: Array,
    columns: Array,
    chosen: Array | None,
    rule: Rule,
    level: float | None,
    pool: Pool,
) -> NumberFills:
    """The same for numeric cells, which come by column. With a `level`, give intervals."""
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    values = np.empty(len(rows)) if chosen is None else chosen
    intervals = np.empty((0 if level is None else len(rows), 2))
    edges = np.union1d(np.flatnonzero(np.diff(columns)) + 1, even_edges(len(rows), _NUMBER_BLOCK))
    for start, stop in pairwise(edges.tolist() if chosen is None or level else ()):
        found = ties.predict_numbers(state, rows[start:stop], int(columns[start]), pool)
        if chosen is None:
            values[start:stop] = found.fill(rule)
        if level is not None:
            intervals[start:stop] = found.interval(level)
    return NumberFills(rows, columns, values, intervals)


def _is_same(data: Dataset, ids: Vocabulary, fitted: Rows) -> bool:
    """Say whether a table is the fitted one. Its ids count only where features go by them."""
    if fitted.data.row_features is not None and not np.array_equal(ids.ids, fitted.ids.ids):
        return False
    for name in ("numbers", "tied", "groups"):
        new, old = getattr(data, name), getattr(fitted.data, name)
        if new is not None and old is not None and not np.array_equal(new, old, equal_nan=True):
            return False
    return all(map(np.array_equal, data.cells.by_row, fitted.cells.by_row))


def _with_features(state: FittedState, data: Dataset, ids: Vocabulary, given: Any) -> Dataset:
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
