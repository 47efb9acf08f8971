"""From probabilities to labels, means and sets: every answer about a cell is derived here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from catmc.data.scale import category_values
from catmc.errors import InputError
from catmc.estimators.state import FittedState
from catmc.methods import calibration, rules, scores
from catmc.methods.rules import Rule
from catmc.runtime.jit import Array
from catmc.schema.continuous import levels_of


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """The probabilities of some cells, and the decisions that follow from them.

    Attributes
    ----------
    probabilities : ndarray of shape (cells, most categories)
        In the order of each column's categories, and zero-padded.
    rows, columns : ndarray of shape (cells,)
        The cells' positions in the fit, with -1 for an id that it did not see.

    Examples
    --------
    >>> import catmc
    >>> model = catmc.Completer(quick=True).fit(catmc.datasets.house_votes())
    >>> model.predictions([0, 2], ["party", "party"]).labels().tolist()
    ['republican', 'democrat']
    """

    probabilities: Array
    rows: Array
    columns: Array
    _state: FittedState

    @cached_property
    def scales(self) -> Array:
        """Each cell's scale, as its position in `observations_.scales`."""
        return self._state.layout.scales_of(self.columns)

    def codes(self, rule: Rule = "mode") -> Array:
        """Return the chosen categories' positions on their scales. `rule` is as for `predict`."""
        scales = self._state.columns.scales
        if rule == "mode" and scales and scales[0].edges:  # the mode of quantile levels is noise
            return levels_of(scales[0], self.expected())
        return rules.decide(self.probabilities, rule, self._state.layout.ordered[self.scales])

    def labels(self, rule: Rule = "mode") -> Array:
        """Return the chosen categories' labels. `rule` is as for `predict`."""
        return self.labels_of(self.codes(rule))

    def labels_of(self, codes: Array) -> Array:
        """Return the label of one category code for each cell."""
        labels, starts = self._state.columns.labels
        return np.asarray(labels[starts[self.scales] + codes])

    def probability_of(self, codes: Array) -> Array:
        """Return the probability of one category code for each cell."""
        return scores.of_truth(self.probabilities, codes)

    def expected(self) -> Array:
        """Return each cell's mean. Its column's labels must be numbers."""
        columns = self._state.columns
        values = category_values(columns.scales, self.probabilities.shape[1])
        if (text := np.isnan(values[:, 0])[self.scales]).any():
            name = columns.ids.ids.item(max(self.columns[text.argmax()], 0))
            raise InputError(
                f"The labels of column {name!r} are not numbers, so they have no mean. "
                "Use predict or predict_proba."
            )
        return np.asarray(np.einsum("ck,ck->c", self.probabilities, values[self.scales]))

    def in_set(self, level: float = 0.9) -> Array:
        """Mark the categories in each cell's prediction set, in the shape of `probabilities`.

        The fit must have held-out cells; `Completer.calibrate` sees to that.
        """
        held_out, layout = self._state.held_out, self._state.layout
        sets = calibration.prediction_sets(
            held_out, self.probabilities, self.columns, layout, level
        )
        model = self._state.store.settled.model
        return model.widen_sets(sets, self.probabilities, self.rows, self.columns, level)

    def sets(self, level: float = 0.9) -> list[tuple[Any, ...]]:
        """Return `in_set` as a tuple of labels for each cell."""
        # Few distinct sets occur, so build each tuple once.
        bits = np.packbits(self.in_set(level), axis=1)
        keys = np.hstack([self.scales.astype(np.int32)[:, None].view(np.uint8), bits])
        whole = np.ascontiguousarray(keys).view(f"V{keys.shape[1]}").ravel()
        _, firsts, which = np.unique(whole, return_index=True, return_inverse=True)
        distinct = []
        for first in firsts:
            labels = self._state.columns.scales[self.scales[first]].labels
            distinct.append(tuple(labels[k] for k in np.flatnonzero(np.unpackbits(bits[first]))))
        return [distinct[index] for index in which.tolist()]
