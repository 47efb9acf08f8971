"""Multiple imputation of a table, informed also by the fitted rows that it lacks."""

from collections import Counter
from typing import Any, ClassVar

import numpy as np

from catmc.data.cells import Cells
from catmc.errors import InputError
from catmc.estimators.fitted import Fitted
from catmc.estimators.state import FittedState
from catmc.methods.chained import chains
from catmc.options import seed_of, whole_number
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, open_pool

MAX_DRAWS = 10_000


class Sampler(Fitted):
    """The methods that draw completed tables."""

    DRAWS: ClassVar[bool] = False  # whether the method has any uncertainty to draw from

    def sample(self, table: Any, n_draws: int = 20) -> list[Any]:
        """Return completed tables for multiple imputation.

        Parameters
        ----------
        table : frame or 2-D array
        n_draws : int

        Returns
        -------
        list
            Tables like this one, which differ by the uncertainty of the cells and of the model.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> len(model.sample(votes, 5))
        5
        """
        reading = self._fit.reread(table)
        rows, columns, draws = self.draws(reading, n_draws)
        return [reading.filled(rows, columns, categories) for categories in draws]

    def draws(self, table: Any, n_draws: int = 20) -> tuple[Array, Array, Array]:
        """Return `sample` as positions and category codes.

        Parameters
        ----------
        table, n_draws
            As for `sample`.

        Returns
        -------
        rows, columns : ndarray of shape (holes,)
        categories : ndarray of shape (n_draws, holes)

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.draws(votes, 5)[2].shape
        (5, 392)
        """
        if not self.DRAWS:
            raise InputError(
                f"{type(self).__name__} gives a point estimate, so draws from it would understate "
                "the uncertainty. Use catmc.Completer, the default method."
            )
        count = whole_number("n_draws", n_draws, 1, MAX_DRAWS)
        with open_pool(self.n_jobs) as pool:
            return _draw(self._fit, table, count, seed_of(self.random_state), pool)


def _draw(
    state: FittedState, table: Any, count: int, seed: int, pool: Pool
) -> tuple[Array, Array, Array]:
    reading, data = state.read(table)
    cells = data.cells
    own, width = reading.holes.shape
    if not reading.holes.any():
        return np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros((count, 0), np.int16)
    others = _not_among(state.store.merged().settled.cells, cells)
    both = cells.append_rows(others)
    seen = np.bincount(both.by_row.indices, minlength=width)[:width]
    if (bare := reading.holes.any(axis=0) & (seen == 0) & (state.columns.counts > 0)).any():
        raise InputError(
            f"Draws are learned from rows, this model was saved without its own, and the table has "
            f"no answer in {state.columns.ids.ids.item(bare.argmax())!r}. Give it more rows."
        )
    # Fitted rows keep only the bins of their numbers, so exact values serve only without them.
    exact = not others.shape[0] and len(state.columns.edges)
    extra = _within_bins(reading.numeric, cells) if exact else np.zeros((both.shape[0], 0))
    rows, columns, draws = chains.draw(both, extra, count, seed, pool)
    wanted = np.flatnonzero((rows < own) & (columns < width))
    wanted = wanted[reading.holes[rows[wanted], columns[wanted]]]
    wanted = wanted[np.argsort(rows[wanted], kind="stable")]
    return rows[wanted], columns[wanted], draws[:, wanted]


def _not_among(fitted: Cells, table: Cells) -> Cells:
    """The fitted rows, less one equal row for each of the table's, so that none counts twice."""
    if all(map(np.array_equal, fitted.by_row, table.by_row)):
        return fitted.take_rows(np.zeros(0, np.int64))
    left = Counter(row.tobytes() for row in table.codes())
    keep = []
    for position, row in enumerate(fitted.codes()):
        left[row.tobytes()] -= 1
        if left[row.tobytes()] < 0:
            keep.append(position)
    return fitted.take_rows(np.array(keep, np.int64))


def _within_bins(numeric: Array, cells: Cells) -> Array:
    """What a straight line through each numeric column's bins leaves out; 0 where it is missing."""
    result = np.zeros(numeric.shape)
    bins = cells.codes()[:, -numeric.shape[1] :]
    for values, codes, out in zip(numeric.T, bins.T, result.T, strict=True):
        seen = np.isfinite(values)
        if seen.sum() > 2 and values[seen].std() > 0:
            line = np.column_stack([np.ones(seen.sum()), codes[seen]])
            rest = values[seen] - line @ np.linalg.lstsq(line, values[seen])[0]
            out[seen] = rest / values[seen].std()
    return result
