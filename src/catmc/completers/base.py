"""Fitting, refitting and saving, whichever method solves the problem."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from catmc.completers import numeric
from catmc.completers.calibration import HeldOut
from catmc.completers.features import FeatureCoding, FeatureTable, recode
from catmc.completers.predictor import Predictor
from catmc.completers.rows import Rows, RowStore, no_cells
from catmc.completers.state import Columns, State, as_observations
from catmc.data.cells import Cells
from catmc.data.observations import Duplicates
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool, open_pool
from catmc.model import rules, scores, storage
from catmc.model.rules import Rule
from catmc.options import seed_of
from catmc.schema import Reading, read_table
from catmc.solvers.monitor import Monitor, Progress
from catmc.solvers.problem import Problem, Solution, Trial, held_out_count


class BaseCompleter(Predictor, ABC):
    """A method implements `_solve`, and keeps each argument of `__init__` as an attribute.

    Whatever else it must save belongs on its model.
    """

    METHOD: ClassVar[str]  # its name in model files and for `make_completer`

    def __init__(
        self,
        *,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.max_time = max_time

    @abstractmethod
    def _solve(self, problem: Problem, pool: Pool, monitor: Monitor) -> Solution:
        """Fit. On `monitor.stop`, which Ctrl-C sets, return the best model so far."""

    def _read(self, table: Any, schema: Any, missing: Sequence[Any]) -> Reading:
        """How `fit` reads a table."""
        return read_table(table, schema=schema, missing=missing)

    def _uses_numeric(self) -> bool:
        """Whether a table's numeric columns join the problem, as columns of bins."""
        return True

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(seed_of(self.random_state))

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        given = [f"{k}={v!r}" for k, v in self._options().items() if v is not defaults[k].default]
        return f"{type(self).__name__}({', '.join(given)})"

    def fit(
        self,
        data: Any,
        *,
        schema: Any = None,
        missing: Sequence[Any] = (),
        row_features: Any = None,
        column_features: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit a table, a SciPy sparse matrix or `Observations`.

        `schema` and `missing` say how to read a table. Features are frames with one line per id;
        an id that has features and no cells joins the fit. `progress(stage, share)` is called
        as it runs.
        """
        observations, reading = as_observations(data), None
        edges: tuple[Array, ...] = ()
        if observations is None:
            reading = data if isinstance(data, Reading) else self._read(data, schema, missing)
            observations = reading.observations
            edges = numeric.bin_edges(reading.numeric) if self._uses_numeric() else ()
        elif schema is not None or len(missing):
            raise InputError("schema and missing apply to tables. For long data, use categories.")
        if not len(observations):
            raise InputError("There are no observed cells in any column of categories to fit.")
        long, cells = reading is None, observations.cells
        rows, row_coding, by_row = _side(row_features, observations.rows, "row", long)
        grows = long and len(observations.scales) == 1
        ids, coding, by_column = _side(column_features, observations.columns, "column", grows)
        if reading is not None:
            cells = numeric.with_bins(cells, reading.numeric, edges)
        elif (len(rows), len(ids)) != cells.shape:
            cells = cells.append_rows(no_cells(cells, len(rows) - cells.shape[0]))
            scales = np.pad(cells.layout.column_scale, (0, len(ids) - cells.shape[1]))
            cells = Cells(cells.by_row, replace(cells.layout, column_scale=scales))
        how = None if reading is None else reading.schema
        none = np.zeros(0, np.int64)
        columns = Columns(ids, observations.scales, how, edges, none, by_column, coding, row_coding)
        return self._refit(columns, rows, _problem(columns, cells, by_row), progress)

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
        """`fit`, then `transform` of the same table."""
        if as_observations(table) is not None:
            raise InputError("Long and sparse data has no table to fill. Use fit, then predict.")
        reading = table if isinstance(table, Reading) else self._read(table, schema, missing)
        self.fit(reading, **options)
        return self.transform(reading, rule=rule, mask=mask, min_confidence=min_confidence)

    def fold_in(
        self, data: Any, *, row_features: Any = None, duplicates: Duplicates = "error"
    ) -> Self:
        """Add rows, or add cells to known rows, with the column side fixed."""
        state = self._fit
        ids, columns, cells = state.match(data, new_columns=False)
        old = state.store.gather(state.store.locate(ids.ids))
        ids, cells = state.joined(old, ids, columns, cells, duplicates)
        features = recode(state.columns.row_coding, row_features, ids, old.features, "row")
        with open_pool(self.n_jobs) as pool:
            model = old.model.fold_in(cells, pool, features)
        self._state = replace(state, store=state.store.added(Rows(ids, cells, model, features)))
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
        """Refit on the old cells and these new ones, starting from the present fit."""
        old, state = self._rows_kept("update"), self._fit
        ids, column_ids, cells = state.match(data, new_columns=True)
        ids, cells = state.joined(old, ids, column_ids, cells, duplicates)
        columns = replace(state.columns, ids=column_ids)
        by_column = recode(columns.coding, column_features, column_ids, columns.features, "column")
        columns = replace(columns, features=by_column)
        by_row = recode(columns.row_coding, row_features, ids, old.features, "row")
        problem = _problem(columns, cells, by_row)
        return self._refit(columns, ids, replace(problem, start=old.model), progress)

    def surprises(self, n: int = 20, folds: int = 5) -> Any:
        """The `n` least probable observed cells, each scored by a fit that did not see it.

        A pyarrow table of row, column, value, probability, likeliest and likeliest_probability.
        It costs `folds` more fits.
        """
        import pyarrow as pa

        if n < 1 or folds < 2:
            raise InputError(f"n is {n} and folds is {folds}; they must be at least 1 and 2.")
        fitted, columns = self._rows_kept("surprises"), self._fit.columns
        rows, places, truth = fitted.cells.triples()
        fold = self._rng().permutation(len(rows)) % folds
        chance, best = np.full((2, len(rows)), np.inf)
        likeliest = np.zeros(len(rows), np.int16)
        for number in range(folds):
            held = (fold == number) & (places < len(columns.ids))
            if held.any() and not held.all():
                chances = self._trial(held).probabilities
                chance[held], best[held] = (
                    scores.of_truth(chances, truth[held]),
                    chances.max(axis=1),
                )
                likeliest[held] = rules.mode(chances)
        worst = np.argsort(chance, kind="stable")[: min(n, int(np.isfinite(chance).sum()))]
        labels, starts = columns.labels
        if len(set(map(type, labels))) > 1:
            labels = labels.astype(str)
        firsts = starts[fitted.cells.layout.column_scale[places[worst]]]
        return pa.table(
            {
                "row": fitted.ids.ids[rows[worst]],
                "column": columns.ids.ids[places[worst]],
                "value": labels[firsts + truth[worst]],
                "probability": chance[worst],
                "likeliest": labels[firsts + likeliest[worst]],
                "likeliest_probability": best[worst],
            }
        )

    def draws(self, table: Any, n_draws: int = 20) -> tuple[Array, Array, Array]:
        """Rows and columns of the table's holes, and (n_draws, holes) category codes."""
        raise InputError(
            f"{type(self).__name__} gives a point estimate, so draws from it would understate the "
            "uncertainty. Use catmc.Completer, the default method."
        )

    def sample(self, table: Any, n_draws: int = 20) -> list[Any]:
        """Completed tables for multiple imputation, with the uncertainty of cells and model."""
        reading = self._fit.read(table)[0]
        rows, columns, draws = self.draws(reading, n_draws)
        return [reading.filled(rows, columns, categories) for categories in draws]

    def save(self, path: str | Path, *, rows: bool = True) -> None:
        """Write the model. With `rows`, the file holds every row's id and observed cells."""
        options = self._options() | {"n_jobs": None}
        storage.write(
            path, {"method": self.METHOD, "options": options} | self._fit.to_content(rows)
        )

    def _refit(
        self, columns: Columns, rows: Vocabulary, problem: Problem, progress: Progress | None
    ) -> Self:
        cells = problem.cells
        with (
            open_pool(self.n_jobs) as pool,
            Monitor(progress, self.max_time).listening() as monitor,
        ):
            model, report, trial = self._solve(problem, pool, monitor)
        totals = cells.category_counts()
        counts = cells.layout.column_totals(totals)[: len(columns.ids)]
        self._state = State(
            replace(columns, counts=counts),
            RowStore(Rows(rows, cells, model, problem.row_features)),
            report,
            None if trial is None else HeldOut.measure(trial, totals, len(columns.ids)),
        )
        return self

    def _rows_kept(self, purpose: str) -> Rows:
        rows = self._rows
        if len(rows.cells) < self._fit.columns.counts.sum():
            raise InputError(
                f"This model was saved without its rows, and {purpose} needs them. Fit it again."
            )
        return rows

    def _trial(self, held: Array) -> Trial:
        """Fit without the marked cells, and predict them."""
        rows = self._rows
        problem = _problem(self._fit.columns, rows.cells.select(~held), rows.features)
        cells = rows.cells.select(held)
        with open_pool(self.n_jobs) as pool:
            model, report, _ = self._solve(problem, pool, Monitor(None, self.max_time))
            if report.status == "interrupted":
                raise KeyboardInterrupt
            return Trial(cells, model.probabilities(*cells.triples()[:2], pool))

    def _calibration(self) -> Array:
        if self._fit.held_out is None:
            cells = self._rows_kept("calibrating its sets").cells
            held = cells.pick(held_out_count(len(cells)), self._rng())
            if held.any():
                trial, count = self._trial(held), len(self._fit.columns.ids)
                held_out = HeldOut.measure(trial, cells.category_counts(), count)
                self._state = replace(self._fit, held_out=held_out)
        return np.zeros(0) if self._fit.held_out is None else self._fit.held_out.conformity


def _side(
    features: Any, ids: Vocabulary, what: str, grows: bool
) -> tuple[Vocabulary, FeatureCoding | None, Array | None]:
    """The ids of one side, with those that only have features if it `grows`, and their coding."""
    if features is None:
        return ids, None, None
    table = FeatureTable.read(features, ids, what)
    table.check_overlap(ids, what)
    ids = ids.extended(table.ids) if grows else ids
    coding = FeatureCoding.learn(table)
    return ids, coding, coding.encode(table, ids)


def _problem(columns: Columns, cells: Cells, row_features: Array | None) -> Problem:
    features = columns.features
    if features is not None:
        features = np.pad(features, ((0, len(columns.edges)), (0, 0)))
    return Problem(cells, row_features, features)
