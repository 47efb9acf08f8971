"""Observed cells that the rest of the data makes unlikely."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from catmc.data import splitting
from catmc.estimators.numbers import NumberPredictor
from catmc.estimators.predictions import Predictions
from catmc.estimators.state import FittedState
from catmc.methods.rows import Rows
from catmc.options import whole_number
from catmc.runtime.jit import Array


class _Surprise(NamedTuple):
    row: int
    column: Any
    value: Any
    probability: float
    likeliest: Any
    likeliest_probability: float | None


class SurpriseFinder(NumberPredictor):
    """The method that looks for entry errors."""

    def surprises(self, n: int = 20, folds: int = 5) -> Any:
        """Return the least probable observed cells, each scored by a fit that did not see it.

        Cells that break a relation between columns come first, with probability 0. For a number,
        `probability` is that of a value at least as far out, and `likeliest` is the median.

        Parameters
        ----------
        n : int
            How many cells to list.
        folds : int
            How many more fits to make.

        Returns
        -------
        pyarrow.Table
            `row`, `column`, `value`, `probability`, `likeliest` and `likeliest_probability`.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> len(model.surprises(3))
        3
        """
        n, folds = whole_number("n", n, 1), whole_number("folds", folds, 2)
        fitted, state = self._rows_kept("surprises"), self._fit
        rows, places, truth = fitted.cells.triples()
        fold = splitting.random_folds(len(rows), folds, self._rng())
        own, best = np.full((2, len(rows)), np.inf)
        likeliest = np.zeros(len(rows), np.int16)
        for number in range(folds):
            held = (fold == number) & (places < len(state.columns.ids))
            if held.any() and not held.all():
                probabilities = self._predict_held_out(held).probabilities
                found = Predictions(probabilities, rows[held], places[held], state)
                own[held], likeliest[held] = found.probability_of(truth[held]), found.codes()
                best[held] = found.probability_of(likeliest[held])
        worst = np.argsort(own, kind="stable")[: min(n, int(np.isfinite(own).sum()))]
        labels, starts = state.columns.labels
        firsts = starts[state.layout.column_scale[places[worst]]]
        listed = zip(
            rows[worst],
            state.columns.ids.ids[places[worst]].tolist(),
            labels[firsts + truth[worst]].tolist(),
            own[worst].tolist(),
            labels[firsts + likeliest[worst]].tolist(),
            best[worst].tolist(),
            strict=True,
        )
        numbers = (_Surprise(*line, None) for line in self._surprising_numbers(n, folds))
        ranked = sorted([*map(_Surprise._make, listed), *numbers], key=lambda one: one.probability)
        lines = [*_rule_breaks(state, fitted), *ranked][:n]
        return _as_table(lines, fitted.ids.ids)


def _rule_breaks(state: FittedState, fitted: Rows) -> Iterator[_Surprise]:
    """Yield a cell for each row that breaks a relation, with the value that it calls for."""
    ties, tied = state.columns.ties, fitted.data.tied
    if ties is None or tied is None:
        return
    for row, variable, value, wanted in ties.breaks(tied, fitted.data.groups):
        column = ties.columns[variable]
        likeliest = (column.label(wanted), 1.0) if np.isfinite(wanted) else (None, None)
        yield _Surprise(row, column.name, column.label(value), 0.0, *likeliest)


def _as_table(lines: list[_Surprise], ids: Array) -> Any:
    import pyarrow as pa

    from catmc.files.tables import array_of

    cells = {name: [getattr(line, name) for line in lines] for name in _Surprise._fields}
    labels = array_of(cells["value"] + cells["likeliest"])
    arrays = {name: array_of(values) for name, values in cells.items()}
    arrays |= {"value": labels[: len(lines)], "likeliest": labels[len(lines) :]}
    return pa.table(arrays | {"row": ids[np.array(cells["row"], np.intp)]})
