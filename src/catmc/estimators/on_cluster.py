"""The one seam between the estimators and a Dask cluster."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from catmc.cluster import bulk, fitting
from catmc.cluster.store import ClusterStore
from catmc.data.frames import named_columns
from catmc.errors import InputError
from catmc.estimators.base import BaseCompleter
from catmc.estimators.lists import Request, prepare
from catmc.estimators.state import Columns, FittedState
from catmc.methods.factors.fit import Settings
from catmc.methods.factors.memory import FitSize, MemoryBudget
from catmc.methods.rows import Rows, RowStore
from catmc.methods.rules import Rule
from catmc.options import seed_of
from catmc.runtime.monitor import Monitor, Progress
from catmc.runtime.pool import Pool, open_pool
from catmc.schema.long import check_names, read_ids
from catmc.schema.partitioned import Partitioned, is_dask_frame


class OnCluster(BaseCompleter):
    """The methods that work where the rows are. A local model's rows are sent first."""

    def predict_frame(
        self, cells: Any, row: Any = None, column: Any = None, rule: Rule = "mode"
    ) -> Any:
        """Predict the cells of a Dask dataframe on the current cluster.

        Parameters
        ----------
        cells : Dask dataframe
            A line for each cell.
        row, column : str, optional
            The columns that hold the ids. By default, the fitted names.
        rule : {"mode", "median"}
            As for `predict`.

        Returns
        -------
        Dask dataframe
            The lines in another order, with `prediction`, `probability`, `expected`, a `p(label)`
            for each label, and `seen`.

        Examples
        --------
        >>> model.predict_frame(dask.dataframe.read_parquet("wanted")).compute()  # doctest: +SKIP
        """
        if not is_dask_frame(cells):
            raise InputError("predict_frame takes a Dask dataframe. For other cells, use predict.")
        state = self._fit
        if len(state.columns.scales) > 1:
            raise InputError("predict_frame needs one scale for all columns. Use predict_proba.")
        store = ClusterStore.of(state.store)
        names = row or store.ids.name or "row", column or state.columns.ids.name or "column"
        check_names(list(cells.columns), *names)
        work = partial(self._for_tasks()._predict_lines, names, rule)
        return bulk.map_lines(store, cells, names[0], work)

    def top_frame(self, n: int = 10, *arguments: Any, **options: Any) -> Any:
        """Return `top` of every row as a Dask dataframe, made on the current cluster.

        Parameters
        ----------
        n, *arguments, **options
            As for `top`, without `rows`.

        Returns
        -------
        Dask dataframe

        Examples
        --------
        >>> model.top_frame(10).to_parquet("lists")  # doctest: +SKIP
        """
        request = prepare(self, n, *arguments, **options)
        return bulk.map_rows(
            ClusterStore.of(self._fit.store), partial(_lists, request), lazily=True
        )

    def _list_all(self, request: Request, pool: Pool) -> Any:
        if not isinstance(store := self._fit.store, ClusterStore):
            return super()._list_all(request, pool)
        return bulk.map_rows(store, partial(_lists, request), lazily=False)

    def collect(self) -> Self:
        """Bring the rows from the cluster to this process, so that the model outlives it.

        Returns
        -------
        self

        Examples
        --------
        >>> model = catmc.Completer().fit(dask_frame).collect()  # doctest: +SKIP
        """
        self._state = replace(self._fit, store=self._fit.store.merged())
        return self

    @abstractmethod
    def _settings_for(self, size: FitSize, budget: MemoryBudget | None) -> tuple[Settings, int]:
        """Return settings whose rank fits in memory, and the rank allowed with no limit."""

    def _fit_on_cluster(
        self, data: Partitioned, features: tuple[Any, Any], progress: Progress | None
    ) -> Self:
        if self._options().get("checkpoint") is not None:
            raise InputError("A cluster replaces lost work itself. Leave out checkpoint.")
        plan, seed = self._settings_for, seed_of(self.random_state)
        with (
            open_pool(self.n_jobs) as pool,
            Monitor(progress, self.max_time).listening() as monitor,
        ):
            fit = fitting.fit(data, features, plan, seed, pool, monitor)
        codings, uncounted = (fit.column_coding, fit.row_coding), np.zeros(0, np.int64)
        columns = Columns(fit.columns, (fit.scale,), None, (), uncounted, *codings)
        self._state = FittedState.of(
            columns, fit.store, fit.category_counts, fit.report, fit.validation
        )
        return self

    def _for_tasks(self) -> Self:
        """Return a copy without rows, for tasks, each of which has one thread."""
        bare = type(self)(**self._options() | {"n_jobs": 1})
        bare._state = replace(self._fit, store=RowStore(self._fit.store.settled.none().detached()))
        return bare

    def _predict_lines(self, names: tuple[Any, Any], rule: Rule, rows: Rows, frame: Any) -> Any:
        completer, scale = self._with_rows(rows), self._fit.columns.scales[0]
        by_row, by_column = map(read_ids, names, named_columns(frame, names))
        positions, places = completer.locate(by_row[0].ids, by_column[0].ids)
        found = completer.predictions_at(positions[by_row[1]], places[by_column[1]])
        codes = found.codes(rule)
        added = {"prediction": found.labels_of(codes), "probability": found.probability_of(codes)}
        if scale.numbers is not None:
            added["expected"] = found.expected()
        added |= {f"p({label})": found.probabilities[:, k] for k, label in enumerate(scale.labels)}
        added["seen"] = (found.rows >= 0) & (found.columns >= 0)
        if taken := [name for name in added if name in frame]:
            raise InputError(f"The frame already has a column {taken[0]!r}. Rename it, or drop it.")
        return frame.reset_index(drop=True).assign(**added)


def _lists(request: Request, rows: Rows) -> Any:
    with open_pool(1) as pool:
        return request.lists(rows, pool)
