"""Answers about the cells of numeric columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from catmc.errors import InputError
from catmc.estimators import ties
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
        if not (numeric := places >= 0).any():
            return super().expected(rows, columns, **options)
        result = np.empty(len(rows))
        result[numeric] = self._numbers(rows[numeric], places[numeric], NumberPredictions.expected)
        if not numeric.all():
            result[~numeric] = super().expected(rows[~numeric], columns[~numeric])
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
