"""A completer's options and fitted state, and the runs of its method that make that state."""

import copy
import inspect
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from catmc.data import splitting
from catmc.data.dataset import Dataset
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.estimators import numeric
from catmc.estimators.state import Columns, FittedState
from catmc.methods.base import Model
from catmc.methods.calibration import HeldOut
from catmc.methods.numbers.model import NumberModel
from catmc.methods.rows import Rows, RowStore
from catmc.methods.solution import FitReport, Solution, ValidationPredictions
from catmc.options import RandomState, seed_of
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor, Progress
from catmc.runtime.pool import Pool, open_pool
from catmc.schema import Schema
from catmc.schema.observations import Observations


class NotFittedError(InputError, AttributeError):
    """The completer is used before `fit`."""


class Fitted(ABC):
    """A method implements `_solve`, and keeps each argument of `__init__` as an attribute."""

    METHOD: ClassVar[str]  # its name in model files and for `make_completer`
    _state: FittedState | None = None

    def __init__(
        self,
        *,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_time = max_time

    @abstractmethod
    def _solve(self, data: Dataset, start: Model | None, pool: Pool, monitor: Monitor) -> Solution:
        """Fit, perhaps from an earlier model of the leading rows and columns.

        On `monitor.stop`, which Ctrl-C sets, return the best model so far.
        """

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        given = [f"{k}={v!r}" for k, v in self._options().items() if v is not defaults[k].default]
        return f"{type(self).__name__}({', '.join(given)})"

    @property
    def model_(self) -> Model:
        """The fitted model, by position."""
        return self._rows.model

    @property
    def dataset_(self) -> Dataset:
        """The fitted cells and their side information, as `model_` takes them."""
        return self._rows.data

    @property
    def observations_(self) -> Observations:
        """The cells that were fitted or folded in."""
        return self._fit.observations()

    @property
    def column_counts_(self) -> Array:
        """The number of fitted cells in each column."""
        return self._fit.columns.counts

    @property
    def schema_(self) -> Schema | None:
        """How the table was read; None for long and sparse data."""
        return self._fit.columns.schema

    @property
    def report_(self) -> FitReport:
        """Why the fit stopped, its trace and its rank."""
        return self._fit.report

    @property
    def held_out_(self) -> HeldOut | None:
        """Scores on cells that the fit held out, if it held out any."""
        return self._fit.held_out

    @property
    def numbers_(self) -> NumberModel | None:
        """What the fit knows of the numeric columns, with their held-out scores."""
        return self._fit.numbers

    def categories(self, column: Any) -> list[Any]:
        """Return a column's labels, in order.

        Parameters
        ----------
        column : hashable
            The column's id.

        Returns
        -------
        list

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.categories("party")
        ['democrat', 'republican']
        """
        state = self._fit
        scale = state.layout.scales_of(state.columns.locate([column]))[0]
        return list(state.columns.scales[scale].labels)

    def calibrate(self) -> Self:
        """Measure `held_out_` by one more fit, unless the fit already held out some cells.

        Prediction sets need it, and `predict_set` calls it.

        Returns
        -------
        self

        Examples
        --------
        >>> import catmc
        >>> votes = catmc.datasets.house_votes()
        >>> model = catmc.Completer(quick=True).fit(votes)
        >>> model.calibrate().held_out_.accuracy > 0.7
        True
        """
        if self._fit.held_out is None:
            data = self._rows_kept("calibrating its sets").data
            if (held := splitting.validation(data, self._rng())).any():
                counts, columns = data.cells.category_counts(), len(self._fit.columns.ids)
                held_out = HeldOut.measure(
                    self._predict_held_out(held),
                    counts,
                    columns,
                    data,
                    self._fit.columns.level_values,
                )
                self._state = replace(self._fit, held_out=held_out)
        return self

    @property
    def _fit(self) -> FittedState:
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    @property
    def _rows(self) -> Rows:
        """Every row, in this process."""
        state = self._fit
        if (store := state.store.merged()) is not state.store:
            self._state = replace(state, store=store)
        return store.settled

    def _rows_kept(self, purpose: str) -> Rows:
        rows = self._rows
        if len(rows.cells) < self._fit.columns.counts.sum():
            raise InputError(
                f"This model was saved without its rows, and {purpose} needs them. Fit it again."
            )
        return rows

    def _with_rows(self, rows: Rows) -> Self:
        """Return a copy that has these rows alone."""
        other = copy.copy(self)
        other._state = replace(self._fit, store=RowStore(rows))
        return other

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(seed_of(self.random_state))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _refit(
        self,
        columns: Columns,
        ids: Vocabulary,
        data: Dataset,
        start: Model | None,
        progress: Progress | None,
    ) -> Self:
        with (
            open_pool(self.n_jobs) as pool,
            Monitor(progress, self.max_time).listening() as monitor,
        ):
            model, report, validation = solution = self._solve(data, start, pool, monitor)
            numbers, seed = None, seed_of(self.random_state)
            if data.numbers is not None:
                wanted = numeric.filled_columns(columns.schema, data.numbers.shape[1])
                numbers = NumberModel.fit(data, solution, pool, wanted, seed, monitor)
        store, counts = RowStore(Rows(ids, data, model)), data.cells.category_counts()
        state = FittedState.of(columns, store, counts, report, validation)
        self._state = replace(state, numbers=numbers)
        return self

    def _predict_held_out(self, held: Array) -> ValidationPredictions:
        """Fit without the marked cells, and predict them."""
        data = self._rows.data
        cells = data.cells.select(held)
        with open_pool(self.n_jobs) as pool:
            solution = self._solve(data.select(~held), None, pool, Monitor(None, self.max_time))
            if solution.report.status == "interrupted":
                raise KeyboardInterrupt
            probabilities = solution.model.probabilities(*cells.triples()[:2], pool)
        return ValidationPredictions(cells, probabilities)
