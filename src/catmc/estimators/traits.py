"""Reading the hidden matrix: trait scores, loadings and the matrix itself."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.errors import InputError
from catmc.estimators.fitted import Fitted
from catmc.estimators.state import Columns, FittedState
from catmc.estimators.trait_results import Factors
from catmc.methods.ranking import clicks
from catmc.methods.rows import Rows, RowStore
from catmc.methods.traits.fit import SEARCH_CELLS, fit_graded, identified
from catmc.methods.traits.levels import Levels
from catmc.methods.traits.model import GradedModel
from catmc.methods.traits.rotation import ROTATIONS, rotation_of
from catmc.options import whole_number
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, open_pool

MOST_LATENT_ENTRIES = 1 << 28


class TraitReader(Fitted):
    """The methods that show the low-rank matrix behind the categories."""

    # For a copy that holds other rows: the columns, and the completer that was fitted to them.
    _origin: "tuple[Columns, TraitReader] | None" = None

    def factors(
        self,
        n: int | None = None,
        rotation: Literal["oblimin", "varimax"] | None = "oblimin",
        *,
        columns: Any = None,
    ) -> Factors:
        """Return the traits behind the matrix: scores, loadings, abilities or ideal points.

        They are those of a graded response model of the fitted cells, under the fit's survey
        `weights`. Rows from `fold_in` or `for_table` are scored on the same traits.

        Parameters
        ----------
        n : int, optional
            The number of factors. By default it is chosen from the data.
        rotation : {"oblimin", "varimax", None}
            Correlated factors, uncorrelated ones, or the principal axes.
        columns : sequence, optional
            The ids of the columns to use, such as a questionnaire's items. By default, all but
            those of weights and time.

        Returns
        -------
        Factors

        Examples
        --------
        >>> import catmc
        >>> found = catmc.Completer(quick=True).fit(catmc.datasets.house_votes()).factors(1)
        >>> bool(abs(found.loadings[found.position("party"), 0]) > 0.9)
        True
        """
        n = None if n is None else whole_number("n", n, 1)
        if rotation not in (*ROTATIONS, None):
            raise InputError(f"rotation is {rotation!r}. Use 'oblimin', 'varimax' or None.")
        ids, labels = _variables(self._fit)
        places = _items(self._fit) if columns is None else _positions(ids, columns)
        rows = self._rows
        cells = _only(rows.data, places)
        with open_pool(self.n_jobs) as pool:
            model = self._graded(n, None if columns is None else places, pool)
            posteriors = model.posteriors(cells, pool)
            if self._fit.columns.schema is not None:  # a derived column has no cells of its own
                places = places[model.levels.counts[places].any(axis=1)]
            turn = rotation_of(model.loadings[places], rotation)
        if model.size == 1 and not model.clear:
            warnings.warn(
                "No factor stands out from noise: the columns look unrelated, or the rows are too "
                "few. The scores and loadings mean little.",
                stacklevel=2,
            )
        own, data = [labels[place] for place in places], rows.data
        return Factors(rows.ids.ids, ids.ids[places], model, places, own, turn, posteriors, data)

    def latent(self, rows: Any = None, columns: Any = None) -> Array:
        """Return the estimate of the hidden matrix, or its entries at pairs of fitted ids.

        It is the traits of `factors` times the columns' slopes, in logits, with no offsets. An
        unordered column of three or more categories has one entry for each, side by side.

        Parameters
        ----------
        rows, columns : sequence, optional
            One row id and one column id for each cell. By default, the whole matrix.

        Returns
        -------
        ndarray
            (rows, entries) over the category columns, or a flat array of the cells' entries.

        Examples
        --------
        >>> import catmc
        >>> model = catmc.Completer(quick=True).fit(catmc.datasets.house_votes())
        >>> model.latent().shape, model.latent([0, 1], ["party", "party"]).shape
        ((435, 17), (2,))
        """
        cells, count = self._rows.data.distinct_cells(), len(self._fit.columns.ids)
        pairs = self._latent_cells(rows, columns, cells.shape[0] * count)
        with open_pool(self.n_jobs) as pool:
            model = self._graded(None, None, pool)
            if pairs is None:
                return np.asarray(
                    model.posteriors(cells, pool).means @ model.entries(np.arange(count))[1].T
                )
            distinct, lines = np.unique(pairs[0], return_inverse=True)
            means = model.posteriors(cells.take_rows(distinct), pool).means
        owners, slopes = model.entries(pairs[1])
        return np.asarray((means[lines[owners]] * slopes).sum(axis=1))

    def _latent_cells(self, rows: Any, columns: Any, entries: int) -> tuple[Array, Array] | None:
        """Return the positions that `latent` is asked for, or None for the whole matrix."""
        if rows is None and columns is None:
            if entries > MOST_LATENT_ENTRIES:
                raise InputError(
                    f"The matrix has about {entries:,} entries, too many to form. Ask for some "
                    "with latent(rows, columns)."
                )
            return None
        if rows is not None and columns is not None:
            pairs = self._rows.ids.positions(rows, "row"), self._fit.columns.locate(columns)
            if len(pairs[0]) == len(pairs[1]) and np.min(pairs, initial=0) >= 0:
                return pairs
        raise InputError("latent needs one fitted row id and one fitted column id per cell.")

    def _with_rows(self, rows: Rows) -> Self:
        other = super()._with_rows(rows)
        other._origin = self._fit.columns, self._source()
        return other

    def _source(self) -> "TraitReader":
        """Return the completer that holds the fitted rows."""
        columns, origin = self._origin or (None, self)
        return origin if columns is self._fit.columns is origin._fit.columns else self

    def _keep_factors(self) -> None:
        """Fit the traits before the rows are left out of a file, if that is quick and possible."""
        state = self._fit
        if isinstance(state.store, RowStore) and state.columns.counts.sum() <= SEARCH_CELLS:
            with open_pool(self.n_jobs) as pool, suppress(InputError):
                self._graded(None, None, pool)

    def _graded(self, n: int | None, places: Array | None, pool: Pool) -> GradedModel:
        """Return the model of these columns, fitting it if need be. One of them all is kept."""
        if isinstance(self._fit.store.settled.model, clicks.ClickModel):
            raise clicks.refusal("finding factors")
        kept = self._fit.traits if places is None else ()
        for model in kept:
            if model.chosen if n is None else model.size == n:
                return model
        if (source := self._source()) is not self:
            model = source._graded(n, places, pool)
        else:
            data = self._fitted_data()
            cells = _only(data, _items(self._fit) if places is None else places)
            model = _fit(cells, _weights(self._fit, data), n, pool)
        if places is None:
            self._state = replace(self._fit, traits=(*kept, model))
        return model

    def _fitted_data(self) -> Dataset:
        """Return the leading rows, which hold the fitted cells. Later ones were folded in."""
        data, state = self._rows.data, self._fit
        pointers, columns, _ = data.cells.by_row
        totals = np.append(0, np.cumsum(columns < len(state.columns.ids)))[pointers]
        fitted = state.columns.counts.sum()
        if totals[-1] < fitted or not len(columns):
            sizes = sorted({model.size for model in state.traits})
            raise InputError(
                "This model was saved or loaded without its rows, and finding these factors needs "
                "them. Call factors before saving it, or keep the rows."
                + f" It holds the factors for n = {', '.join(map(str, sizes))}."
                * bool(sizes)
            )
        count = int(np.searchsorted(totals, fitted, "right")) - 1
        return data if count == data.cells.shape[0] else data.take_rows(np.arange(max(count, 1)))


def _fit(cells: Cells, weights: Array | None, n: int | None, pool: Pool) -> GradedModel:
    levels = Levels.learn(cells)
    if levels.varied.sum() < 2:
        raise InputError("Factors need two or more columns whose answers vary. Add columns.")
    if n is not None and n > (most := identified(levels)):
        raise InputError(
            f"n is {n}, and these rows and columns allow {most} at most. Ask for fewer factors."
        )
    return fit_graded(cells, weights, levels, n, pool)


def _variables(state: FittedState) -> tuple[Vocabulary, list[Sequence[Any]]]:
    """Return the ids and the labels of the model's columns. A number's labels are intervals."""
    columns = state.columns
    scales = state.layout.column_scale[: len(columns.ids)].tolist()
    labels: list[Sequence[Any]] = [columns.scales[scale].labels for scale in scales]
    if columns.schema is None or not columns.edges:
        return columns.ids, labels
    for edges in columns.edges[: len(columns.schema.variables) - len(scales)]:
        labels.append([*(f"up to {edge:.4g}" for edge in edges), f"over {edges[-1]:.4g}"])
    return Vocabulary(columns.schema.variables), labels


def _positions(ids: Vocabulary, columns: Any) -> Array:
    places = ids.positions(columns, "column")
    if places.min(initial=0) < 0:
        raise InputError(
            f"{as_ids(columns).item(places.argmin())!r} is not one of the fitted columns, such as "
            f"{ids.ids[:5].tolist()}. Remove it."
        )
    return np.array(list(dict.fromkeys(places.tolist())), np.intp)


def _items(state: FittedState) -> Array:
    """Return the positions of all columns but those of survey weights and of time."""
    schema, places = state.columns.schema, np.arange(len(state.layout.column_scale))
    if schema is None:
        return places
    roles = [name for name in (schema.weights, schema.time) if name is not False]
    return np.flatnonzero([name not in roles for name in schema.variables[: len(places)]])


def _weights(state: FittedState, data: Dataset) -> Array | None:
    """Return the rows' survey weights, if the schema names any. A blank one is the mean."""
    schema, count = state.columns.schema, len(state.columns.ids)
    if schema is None or schema.weights is False or schema.weights not in schema.variables:
        return None
    place = schema.variables.index(schema.weights)
    if place >= count:
        if data.numbers is None:
            return None
        values = data.numbers[:, place - count]
    else:
        numbers = state.columns.scales[state.layout.column_scale[place]].numbers
        if numbers is None:
            return None
        values = np.append(numbers, np.nan)[data.cells.codes()[:, place]]
    return np.where(np.isnan(values), np.nanmean(values), values)


def _only(data: Dataset, places: Array) -> Cells:
    """Return the cells of these columns, with one for each that was observed several times."""
    cells = data.distinct_cells()
    whole = len(places) == cells.shape[1]
    return cells if whole else cells.select(np.isin(cells.by_row.indices, places))
