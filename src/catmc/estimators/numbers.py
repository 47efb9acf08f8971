"""Answers about the cells of numeric columns."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from catmc.data import splitting
from catmc.errors import InputError
from catmc.estimators import numeric, ties
from catmc.estimators.cells import CellPredictor, paired, warn_unseen
from catmc.methods.numbers.model import NumberPredictions
from catmc.options import share
from catmc.runtime.jit import Array
from catmc.runtime.pool import open_pool

_BLOCK = 1 << 15  # cells whose distributions are held at a time


class NumberPredictor(CellPredictor):
    """The methods that predict numeric cells by their ids."""

    def expected(self, rows: Any, columns: Any, **options: Any) -> Array:
        """Return the mean of each cell, in numeric columns and those whose labels are numbers.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells, one of each for a cell. One row or column may serve all.
        **options
            `time`, as for `predict_proba`.

        Returns
        -------
        ndarray of shape (cells,)

        Examples
        --------
        >>> import catmc, numpy as np
        >>> table = np.random.default_rng(0).normal(size=(99, 1)).round(2) * [1, 3] + [0, 0.5]
        >>> catmc.Completer(quick=True).fit(table).expected([0], [1]).shape
        (1,)
        """
        if self._fit.columns.schema is None:
            return super().expected(rows, columns, **options)
        rows, columns = paired(rows, columns)
        places = self._fit.columns.numeric_positions(columns)
        if not (own := places >= 0).any():
            return super().expected(rows, columns, **options)
        result = np.empty(len(rows))
        result[own] = self._numbers(rows[own], places[own], NumberPredictions.expected)
        if not own.all():
            result[~own] = super().expected(rows[~own], columns[~own])
        return result

    def predict_interval(self, rows: Any, columns: Any, level: float = 0.9) -> Array:
        """Return intervals that hold the truth for a stated share of numeric cells.

        Parameters
        ----------
        rows, columns : sequence
            The ids of the cells, one of each for a cell. One row or column may serve all.
        level : float
            That share.

        Returns
        -------
        ndarray of shape (cells, 2)

        Examples
        --------
        >>> import catmc, numpy as np
        >>> table = np.random.default_rng(0).normal(size=(99, 2)).round(2)
        >>> catmc.Completer(quick=True).fit(table).predict_interval([0], [1]).shape
        (1, 2)
        """
        (rows, columns), level = paired(rows, columns), share("level", level, 0.9)
        places = self._fit.columns.numeric_positions(columns)
        if places.min(initial=0) < 0:
            raise InputError(
                f"{columns.item(places.argmin())!r} is not a fitted numeric column. For "
                "categories, use predict_set."
            )
        return self._numbers(rows, places, lambda found: found.interval(level), 2)

    def numbers_at(self, rows: Array, column: int) -> NumberPredictions:
        """Return the distributions of one numeric column's cells, by position.

        Parameters
        ----------
        rows : ndarray of int
            Positions in the fit, with -1 for a row that it did not see.
        column : int
            The column's position among the numeric ones.

        Returns
        -------
        NumberPredictions
            With `expected()`, `quantile(share)`, `interval(level)` and `fill(rule)`.

        Examples
        --------
        >>> import catmc, numpy as np
        >>> table = np.random.default_rng(0).normal(size=(99, 2)).round(2)
        >>> catmc.Completer(quick=True).fit(table).numbers_at([0, 1], 1).quantile(0.25).shape
        (2,)
        """
        with open_pool(self.n_jobs) as pool:
            return ties.predict_numbers(self._fit, np.asarray(rows, np.int32), column, pool)

    def _surprising_numbers(self, n: int, folds: int) -> list[tuple[int, Any, Any, float, Any]]:
        """Return the row, column, value, tail probability and median of the `n` furthest out."""
        state, fitted = self._fit, self._rows_kept("surprises")
        schema, data, found = state.columns.schema, fitted.data, []
        if schema is None or data.numbers is None:
            return []
        (rows, columns, _), first = data.cells.triples(), len(state.columns.ids)
        scored = np.pad(numeric.filled_columns(schema, data.numbers.shape[1]), (first, 0))[columns]
        fold = splitting.random_folds(len(rows), folds, self._rng())
        for held in (scored & (fold == number) for number in range(folds)):
            if not held.any() or held.all():
                continue
            other = copy.copy(self)._refit(
                state.columns, fitted.ids, data.select(~held), None, None
            )
            if other.report_.status == "interrupted":
                raise KeyboardInterrupt
            assert other.numbers_ is not None
            for column in np.unique(columns[held]).tolist():
                own, name = rows[held & (columns == column)], schema.variables[column]
                for part in np.split(own, range(_BLOCK, len(own), _BLOCK)):
                    with open_pool(self.n_jobs) as pool:
                        cells = other.numbers_.predict(other._rows, part, column - first, pool)
                    truth = data.numbers[part, column - first]
                    tails, medians = cells.surprise(truth), cells.fill("median")
                    found += [
                        (int(part[k]), name, _plain(truth[k]), float(tails[k]), _plain(medians[k]))
                        for k in np.argsort(tails, kind="stable")[:n]
                    ]
        return sorted(found, key=lambda line: line[3])[:n]

    def _numbers(
        self, rows: Array, places: Array, answer: Callable[[NumberPredictions], Array], *shape: int
    ) -> Array:
        positions, result = self.locate(rows)[0], np.empty((len(rows), *shape))
        warn_unseen(rows[positions < 0].tolist(), [], stacklevel=4)
        for place in np.unique(places).tolist():
            own = np.flatnonzero(places == place)
            for part in np.split(own, range(_BLOCK, len(own), _BLOCK)):
                result[part] = answer(self.numbers_at(positions[part], place))
        return result


def _plain(number: float) -> int | float:
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else float(number)
