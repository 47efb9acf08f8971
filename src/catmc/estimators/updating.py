"""New rows and cells for a fit."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np

from catmc.data.cells import Cells, row_order
from catmc.data.dataset import Dataset
from catmc.data.features import recode
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.estimators.fitted import Fitted
from catmc.estimators.state import Columns, FittedState
from catmc.methods.base import Model
from catmc.methods.factors.model import FactorModel
from catmc.methods.factors.ratings import RatingModel
from catmc.methods.ranking import clicks
from catmc.methods.rows import Rows, RowStore
from catmc.methods.solution import ValidationPredictions
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Progress
from catmc.runtime.pool import Pool, open_pool
from catmc.schema.long import CLICK
from catmc.schema.observations import Duplicates, Observations, as_observations


class Updater(Fitted):
    """The methods that add data to a fit."""

    def fold_in(
        self, data: Any, *, row_features: Any = None, duplicates: Duplicates = "error"
    ) -> Self:
        """Add rows, or add cells to known rows, with the column side fixed.

        Parameters
        ----------
        data : table, sparse matrix or Observations
            It matches by id and label. Cells with an unseen column or label are not used.
        row_features : frame or array, optional
            As for `fit`.
        duplicates : {"error", "first", "last"}
            Which value wins when a cell is already known with another one.

        Returns
        -------
        self

        Examples
        --------
        >>> import catmc, pyarrow as pa
        >>> lines = {"row": [1, 1, 2, 2, 3], "column": list("abaca"), "value": [5, 3, 4, 1, 5]}
        >>> model = catmc.Completer().fit(catmc.Observations.from_long(pa.table(lines)))
        >>> new = pa.table({"row": [9], "column": ["a"], "value": [4]})
        >>> model.fold_in(catmc.Observations.from_long(new)).observations_
        Observations(6 cells in 4 x 3)
        """
        state = self._fit
        with open_pool(self.n_jobs) as pool:
            rows = folded_in(state, data, row_features, duplicates, pool)
        self._state = replace(state, store=state.store.added(rows))
        return self

    def update(
        self,
        data: Any,
        *,
        row_features: Any = None,
        column_features: Any = None,
        duplicates: Duplicates = "error",
        progress: Progress | None = None,
    ) -> Self:
        """Refit on the old cells and these new ones.

        It starts from the present fit until the cells have grown by 5%, and then afresh,
        which chooses the rank and measures `held_out_` again.

        Parameters
        ----------
        data, duplicates
            As for `fold_in`, but long data may bring new columns.
        row_features, column_features, progress
            As for `fit`.

        Returns
        -------
        self

        Examples
        --------
        >>> import catmc, pyarrow as pa
        >>> lines = {"row": [1, 1, 2, 2, 3], "column": list("abaca"), "value": [5, 3, 4, 1, 5]}
        >>> model = catmc.Completer().fit(catmc.Observations.from_long(pa.table(lines)))
        >>> new = pa.table({"row": [1], "column": ["d"], "value": [4]})
        >>> model.update(catmc.Observations.from_long(new)).observations_
        Observations(6 cells in 3 x 4)
        """
        old, state = self._rows_kept("update"), self._fit
        ids, column_ids, new = _match(state, data, new_columns=True)
        ids, joined = _joined(state, old, ids, column_ids, new, duplicates)
        columns, known = replace(state.columns, ids=column_ids), old.data.column_features
        known = None if known is None else known[: len(state.columns.ids)]
        by_column = recode(columns.column_coding, column_features, column_ids, known, "column")
        by_row = recode(columns.row_coding, row_features, ids, old.data.row_features, "row")
        joined = joined.with_features(by_row, by_column)
        start = old.model
        warm = isinstance(start, RatingModel) and start.can_start(len(joined.cells), len(new.cells))
        self._refit(
            columns,
            ids,
            joined,
            start if warm or not isinstance(start, FactorModel) else None,
            progress,
        )
        if warm and self._fit.held_out is None:
            self._state = replace(self._fit, held_out=state.held_out)
        return self

    def _predict_held_out(self, held: Array) -> ValidationPredictions:
        if isinstance(self._rows.model, clicks.ClickModel):
            raise clicks.refusal("scoring a cell's value")
        return super()._predict_held_out(held)

    def _refit(
        self,
        columns: Columns,
        ids: Vocabulary,
        data: Dataset,
        start: Model | None,
        progress: Progress | None,
    ) -> Self:
        """Clicks have no values, so no method has anything to solve for."""
        if columns.schema is not None or data.cells.layout.levels.tolist() != [1]:
            return super()._refit(columns, ids, data, start, progress)
        store = RowStore(Rows(ids, data, clicks.ClickModel(data.cells.layout)))
        self._state = FittedState.of(
            columns, store, data.cells.category_counts(), clicks.REPORT, None
        )
        return self


def folded_in(
    state: FittedState, data: Any, row_features: Any, duplicates: Duplicates, pool: Pool
) -> Rows:
    """Return the rows of new data, with any cells that they already have, and their parameters."""
    ids, columns, new = _match(state, data, new_columns=False)
    old = state.store.gather(state.store.locate(ids.ids))
    ids, joined = _joined(state, old, ids, columns, new, duplicates)
    by_row = recode(state.columns.row_coding, row_features, ids, old.data.row_features, "row")
    joined = joined.with_features(by_row, old.data.column_features)
    return Rows(ids, joined, old.model.fold_in(joined, pool), old.picks)


def _match(
    state: FittedState, data: Any, *, new_columns: bool
) -> tuple[Vocabulary, Vocabulary, Dataset]:
    """Row ids, column ids and cells of new data, on the fitted columns and scales.

    Cells with an unknown label are left out, as are those of an unknown column unless
    `new_columns` lets long data add it.
    """
    given = as_observations(data)
    if given is None:
        reading, table = state.read(data)
        return reading.observations.rows, state.columns.ids, table
    given = given if given.literal is None else given.literal
    ids, layout, scales = state.columns.ids, state.layout, state.columns.scales
    no_values = scales[0].labels == (CLICK,)
    if not given.has_values and layout.width > 1:
        raise InputError(
            "These lines have no values, and the model is of ratings. Name their value column."
        )
    given = given.on_levels(scales[0])
    if new_columns and state.columns.schema is None:
        ids = ids.extended(given.columns.ids, "column")
        layout = replace(layout, column_scale=np.zeros(len(ids), np.int32))
    rows, own_columns, own_codes = given.cells.triples()
    columns = ids.positions(given.columns.ids, "column")[own_columns]
    pairs = given.cells.layout.column_scale[own_columns] * np.int64(len(state.columns.scales))
    pairs += layout.scales_of(columns)
    codes = np.empty(len(rows), np.int16)
    for pair in np.unique(pairs).tolist():
        source, target = divmod(pair, len(state.columns.scales))
        recoded = state.columns.scales[target].codes(given.scales[source].labels)
        codes[pairs == pair] = recoded[own_codes[pairs == pair]]
    if no_values or not given.has_values:
        codes[:] = 0
    keep = (columns >= 0) & (codes >= 0)
    if not keep.all():
        warnings.warn(
            f"{(~keep).sum():,} of {len(keep):,} cells have a column or a label that the fit "
            "did not see, and are not used.",
            stacklevel=3 if new_columns else 4,
        )
    cells = Cells.from_triples(rows[keep], columns[keep], codes[keep], len(given.rows), layout)
    if state.store.settled.data.times is None:
        if given.times is not None:  # a cell may have come at several, and the latest stands
            cells = cells.select(~cells.repeats()[1:])
        return given.rows, ids, Dataset(cells)
    times = np.full(len(keep), np.nan) if given.times is None else given.times
    order = row_order(rows[keep], columns[keep], cells.shape, None)
    return given.rows, ids, Dataset(cells, times=times[keep][order])


def _joined(
    state: FittedState,
    old: Rows,
    ids: Vocabulary,
    columns: Vocabulary,
    new: Dataset,
    duplicates: Duplicates,
) -> tuple[Vocabulary, Dataset]:
    """The old rows, followed by the new ones, with the cells of both."""
    if not len(old.ids):
        blank = replace(old.data.without_cells(len(ids)), cells=new.cells, times=new.times)
        return Vocabulary(ids.ids, old.ids.name), blank.with_row_fields(new, np.arange(len(ids)))
    every = old.ids.extended(ids.ids, "row")
    rows, *rest = new.cells.triples()
    moved = (every.positions(ids.ids)[rows], *rest)
    both = [np.concatenate(pair) for pair in zip(old.cells.triples(), moved, strict=True)]
    times = None
    if old.data.times is not None and new.times is not None:
        times = np.concatenate([old.data.times, new.times])
        order = row_order(both[0], both[1], (len(every), new.cells.shape[1]), times)
        both, times = [part[order] for part in both], times[order]
    cells = Cells.from_triples(both[0], both[1], both[2], len(every), new.cells.layout)
    # Binned numeric columns get names and labels here only so that a clash can be shown.
    bins = tuple(Scale(tuple(range(len(inner) + 1)), True) for inner in state.columns.edges)
    if bins:
        names = [*columns.ids, *(f"numeric column {k + 1}, in bins" for k in range(len(bins)))]
        columns = Vocabulary(names)
    merged = Observations(cells, every, columns, state.columns.scales + bins, times=times)
    merged = merged.without_repeats(duplicates)
    data = Dataset(merged.cells, times=merged.times)
    sides = [(old.data, np.arange(len(old.ids))), (new, every.positions(ids.ids))]
    for side, positions in sides[::-1] if duplicates == "first" else sides:
        data = data.with_row_fields(side, positions)
    return every, data
