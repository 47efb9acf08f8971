"""Multiple imputation of a table, informed also by the fitted rows that it lacks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from catmc.data.dataset import Dataset
from catmc.errors import InputError
from catmc.estimators.fitted import Fitted
from catmc.estimators.imputation.problem import OtherRows
from catmc.estimators.imputation.recipe import checked
from catmc.estimators.imputation.run import Imputation, draw_table
from catmc.estimators.numeric import without_bins
from catmc.estimators.state import FittedState
from catmc.estimators.tables import with_row_features
from catmc.estimators.withholding import require_every_label
from catmc.inference.draws import Draws
from catmc.runtime.jit import Array
from catmc.schema import EncodedTable


class Sampler(Fitted):
    """The methods that draw completed tables."""

    DRAWS: ClassVar[bool] = False  # whether the method has any uncertainty to draw from

    def sample(
        self,
        table: Any,
        n_draws: int = 20,
        *,
        terms: Sequence[Any] = (),
        shift: Mapping[Any, Any] | None = None,
        row_features: Any = None,
    ) -> Draws:
        """Return completed tables for multiple imputation, as `catmc.impute` does.

        The table is read by the fitted schema. The fitted rows and row features inform the draws.

        Parameters
        ----------
        table : frame or 2-D array
        n_draws : int
        terms, shift
            As for `catmc.impute`.
        row_features : frame or array, optional
            As for `transform`.

        Returns
        -------
        Draws
            A list of tables like this one, which differ by the uncertainty of the cells and of
            the model.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> len(model.sample(votes, 5))
        5
        """
        return checked(imputation_by(self, table, n_draws, terms, shift, row_features)).tables()

    def draws(self, table: Any, n_draws: int = 20) -> tuple[Array, Array, Array]:
        """Return the category columns of `sample`, as positions and category codes.

        A follow-up whose gate is a hole is left out, since only some draws ask it.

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
        found = checked(imputation_by(self, table, n_draws))
        rows, columns = (part.astype(np.int32) for part in np.nonzero(found.table.holes))
        codes = np.empty((len(found.cells), len(rows)), np.int16)
        for own, cells in zip(codes, found.cells, strict=True):
            grid = np.full((len(found.table.holes), len(found.table.schema.variables)), -1.0)
            grid[cells[:2]] = cells[2]
            own[:] = grid[rows, columns]
        drawn = (codes >= 0).all(axis=0)
        return rows[drawn], columns[drawn], codes[:, drawn]


def imputation_by(
    model: Sampler,
    table: Any,
    n_draws: int,
    terms: Any = (),
    shift: Any = None,
    row_features: Any = None,
) -> Imputation:
    """Draw a table's holes with a fitted model's schema, rows, features and seed."""
    if not model.DRAWS:
        raise InputError(
            f"{type(model).__name__} gives a point estimate, so draws from it would understate "
            "the uncertainty. Use catmc.impute, or catmc.Completer, the default method."
        )
    state = model._fit
    require_every_label(state, "drawing")
    reading, data = state.read(table)
    fitted = _not_among(state.store.merged().settled.data, data, len(reading.schema.variables))
    features = with_row_features(state, data, reading.observations.rows, row_features).row_features
    if features is not None and fitted.row_features is not None:
        features = np.vstack([features, fitted.row_features])
    others = _other_rows(state, reading, fitted) if fitted.cells.shape[0] else None
    options = model.random_state, model.n_jobs, others, features
    found = draw_table(reading, n_draws, terms, shift, *options)
    counts = dict(zip(state.columns.ids.ids.tolist(), state.columns.counts, strict=True))
    for name in found.diagnostics.undrawn if others is None else ():
        if counts.get(name, 1):
            raise InputError(
                "Draws are learned from rows, this model was saved without its own, and the table "
                f"has no answer in {name!r}. Give it more rows."
            )
    return found


def _not_among(fitted: Dataset, table: Dataset, width: int) -> Dataset:
    """Return the fitted rows, less one equal row for each of the table's: none counts twice."""
    if all(map(np.array_equal, fitted.cells.by_row, table.cells.by_row)):
        return fitted.take_rows(np.zeros(0, np.int64))
    left = Counter(row.tobytes() for row in table.cells.codes()[:, :width])
    keep = []
    for position, row in enumerate(fitted.cells.codes()[:, :width]):
        left[row.tobytes()] -= 1
        if left[row.tobytes()] < 0:
            keep.append(position)
    return fitted.take_rows(np.array(keep, np.int64))


def _other_rows(state: FittedState, reading: EncodedTable, fitted: Dataset) -> OtherRows:
    codes, width = fitted.cells.codes(), len(reading.schema.variables)
    numbers = np.full((len(codes), len(reading.numeric_names)), np.nan)
    if fitted.numbers is not None:
        numbers = fitted.numbers[:, : numbers.shape[1]]
    holes = np.hstack([codes[:, : len(reading.positions)] < 0, np.isnan(numbers)])
    if fitted.holes is not None:
        kept = np.array([reading.schema[name].fill is False for name in reading.schema.variables])
        holes &= kept | fitted.holes[:, :width]
    groups = np.full(len(codes), -1) if fitted.groups is None else fitted.groups
    return OtherRows(without_bins(fitted.cells, len(state.columns.edges)), numbers, holes, groups)
