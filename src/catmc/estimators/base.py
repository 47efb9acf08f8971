"""What every completer can do, whichever method it fits by."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from catmc.data.features import learn_features
from catmc.data.frames import Frame, as_frame
from catmc.errors import InputError
from catmc.estimators import numeric, saving
from catmc.estimators.drawing import Sampler
from catmc.estimators.ranking import Ranker
from catmc.estimators.state import Columns
from catmc.estimators.surprises import SurpriseFinder
from catmc.estimators.tables import TableFiller
from catmc.estimators.traits import TraitReader
from catmc.estimators.updating import Updater
from catmc.methods.rules import Rule
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Progress
from catmc.schema import EncodedTable, Schema, read_table
from catmc.schema.long_shape import long_columns
from catmc.schema.observations import Observations, as_observations
from catmc.schema.partitioned import Partitioned, is_dask_frame
from catmc.schema.relations import FreeTable, Ties, with_relations

SETTINGS = ("numbers", "groups", "time", "weights")  # of a schema, which calls take by name too
_MOST_LONG_COLUMNS = 10  # a wider table is not read twice to see if it is long data


class BaseCompleter(SurpriseFinder, TableFiller, Ranker, Updater, Sampler, TraitReader):
    """Reading, fitting and saving. Each of the bases adds one kind of question."""

    def read(
        self, data: Any, schema: Any = None, missing: Sequence[Any] = (), **settings: Any
    ) -> EncodedTable | Observations:
        """Read data as `fit` would, so that several fits can share the work.

        Parameters
        ----------
        data, schema, missing, **settings
            As for `fit`. The settings are its `numbers`, `groups`, `time` and `weights`.

        Returns
        -------
        EncodedTable or Observations
            The first for a table, and the second for long or sparse data.

        Examples
        --------
        >>> import catmc
        >>> catmc.Completer().read(catmc.datasets.house_votes()).observations
        Observations(7,003 cells in 435 x 17)
        """
        if isinstance(data, EncodedTable):
            return self._with_relations(data)
        if (observations := as_observations(data)) is None:
            if schema is None and all(one is None for one in settings.values()):
                data = _unless_long(data)
            table = self._read_table(data, Schema.of(schema).given(**settings), missing)
            return self._with_relations(table)
        if schema is not None or len(missing) or any(one is not None for one in settings.values()):
            raise InputError(
                "schema, missing, numbers, groups, time and weights apply to tables. For long "
                "data, see Observations.from_long."
            )
        return observations

    def fit(
        self,
        data: Any,
        *,
        schema: Any = None,
        missing: Sequence[Any] = (),
        numbers: bool | None = None,
        groups: Any = None,
        time: Any = None,
        weights: Any = None,
        row_features: Any = None,
        column_features: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit the observed cells.

        Parameters
        ----------
        data : frame, 2-D array, sparse matrix or Observations
            `Completer` also takes a Dask dataframe of ratings, and fits it on the cluster.
        schema : Schema, mapping or path, optional
            What a table's columns are. Whatever it leaves out is guessed.
        missing : sequence
            Further codes that are holes in a table, each as CODE or "COLUMN=CODE".
        numbers : bool, optional
            False leaves the holes of numeric columns, whose values still inform the fit.
        groups, time, weights : column name, optional
            The columns of each row's group (a school, a person), of its time within the group,
            and of survey weights. By default an id that repeats is the group; False says none.
        row_features, column_features : frame or array, optional
            One line for each id. An id that has features and no cells joins the fit.
        progress : callable, optional
            Called as `progress(stage, share)` while it runs.

        Returns
        -------
        self

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.observations_
        Observations(7,003 cells in 435 x 17)
        """
        if is_dask_frame(data) or isinstance(data, Partitioned):
            if schema is not None or len(missing):
                raise InputError(
                    "schema and missing do not apply to a Dask dataframe. Leave them out: "
                    "Observations.from_long takes categories."
                )
            parts = Partitioned(data, tuple(data.columns)) if is_dask_frame(data) else data
            return self._fit_on_cluster(parts, (row_features, column_features), progress)
        settings = {"numbers": numbers, "groups": groups, "time": time, "weights": weights}
        source = self.read(data, schema, missing, **settings)
        table = source if isinstance(source, EncodedTable) else None
        observations = source.observations if isinstance(source, EncodedTable) else source
        if not (len(observations) if table is None else table.has_cells):
            raise InputError("There are no observed cells in any column of categories to fit.")
        long, (rows, ids) = table is None, (observations.rows, observations.columns)
        rows, row_coding, by_row = learn_features(row_features, rows, "row", long)
        grows = long and len(observations.scales) == 1
        ids, coding, by_column = learn_features(column_features, ids, "column", grows)
        edges: tuple[Array, ...] = ()
        ties = None
        if table is None:
            observations.warn_of_codes()
            dataset = observations.as_dataset(len(rows), len(ids))
        else:
            ties = Ties.of(table) if self._uses_numeric() else None
            free, tied = (table, None) if ties is None else ties.split(table)
            edges = numeric.bin_edges(free, groups=True) if self._uses_numeric() else ()
            dataset = replace(numeric.dataset_of(free, edges), tied=tied)
            if isinstance(free, FreeTable):  # any columns after its variables are tied to none
                others = np.arange(len(free.ties), dataset.cells.shape[1])
                dataset = replace(
                    dataset, ties=np.append(free.ties, others)[: dataset.cells.shape[1]]
                )
        how, uncounted = None if table is None else table.schema, np.zeros(0, np.int64)
        columns = Columns(ids, observations.scales, how, edges, uncounted, coding, row_coding, ties)
        return self._refit(columns, rows, dataset.with_features(by_row, by_column), None, progress)

    def fit_transform(
        self,
        table: Any,
        *,
        schema: Any = None,
        missing: Sequence[Any] = (),
        rule: Rule = "mode",
        mask: Any = None,
        min_confidence: float = 0.0,
        **options: Any,
    ) -> Any:
        """Fit a table, and return it with its holes filled.

        Parameters
        ----------
        table : frame or 2-D array
        schema, missing, **options
            As for `fit`.
        rule, mask, min_confidence
            As for `transform`.

        Returns
        -------
        frame or 2-D array

        Examples
        --------
        >>> import catmc
        >>> catmc.Completer().fit_transform(catmc.datasets.house_votes()).drop_null().num_rows
        435
        """
        settings = {name: options.pop(name, None) for name in SETTINGS}
        reading = self.read(table, schema, missing, **settings)
        if not isinstance(reading, EncodedTable):
            raise InputError("Long and sparse data has no table to fill. Use fit, then predict.")
        self.fit(reading, **options)
        return self.transform(reading, rule=rule, mask=mask, min_confidence=min_confidence)

    def save(self, path: str | Path, *, rows: bool = True) -> None:
        """Write the model, whole or not at all, for `catmc.load`.

        Parameters
        ----------
        path : str or Path
        rows : bool
            Whether the file holds every row's id and observed cells.

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.save("votes.catmc", rows=False)
        """
        if not rows:
            self._keep_factors()
        saving.save(path, self.METHOD, self._options(), self._fit, rows)

    def _fit_on_cluster(
        self, data: Partitioned, features: tuple[Any, Any], progress: Progress | None
    ) -> Self:
        raise InputError("Only Completer fits a Dask dataframe. Use it, or call compute() first.")

    def _read_table(self, table: Any, schema: Any, missing: Sequence[Any]) -> EncodedTable:
        return read_table(table, schema=schema, missing=missing)

    def _with_relations(self, table: EncodedTable) -> EncodedTable:
        return with_relations(table) if self._uses_numeric() else table

    def _uses_numeric(self) -> bool:
        """Say whether a table is more than one matrix: whether its numbers and ties count."""
        return True


def _unless_long(table: Any) -> Frame:
    """Return a table as a frame, unless it plainly has one line per cell."""
    frame = as_frame(table)
    if frame.named and len(frame.names) <= _MOST_LONG_COLUMNS and frame.row_count:
        positions = long_columns(frame.names, list(frame.columns()))
        if positions is not None:
            names = ", ".join(repr(frame.names[position]) for position in positions)
            raise InputError(
                "The table looks like one line per cell, such as (user, item, rating). Fit "
                f"catmc.Observations.from_long(table, {names}). If it is an ordinary table, give "
                "schema={}."
            )
    return frame
