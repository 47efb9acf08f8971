"""Observed cells that the rest of the data makes unlikely."""

from typing import Any

import numpy as np

from catmc.data import splitting
from catmc.estimators.fitted import Fitted
from catmc.estimators.predictions import Predictions
from catmc.options import whole_number


class SurpriseFinder(Fitted):
    """The method that looks for entry errors."""

    def surprises(self, n: int = 20, folds: int = 5) -> Any:
        """Return the least probable observed cells, each scored by a fit that did not see it.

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
        import pyarrow as pa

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
        if len(set(map(type, labels))) > 1:
            labels = labels.astype(str)
        firsts = starts[state.layout.column_scale[places[worst]]]
        return pa.table(
            {
                "row": fitted.ids.ids[rows[worst]],
                "column": state.columns.ids.ids[places[worst]],
                "value": labels[firsts + truth[worst]],
                "probability": own[worst],
                "likeliest": labels[firsts + likeliest[worst]],
                "likeliest_probability": best[worst],
            }
        )
