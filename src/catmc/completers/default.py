"""The default method's public object."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from catmc.completers import drawing
from catmc.completers.base import BaseCompleter
from catmc.completers.cluster import bulk, fitting
from catmc.completers.cluster.store import ClusterStore
from catmc.completers.memory import Job, Room, affordable_rank, warn_if_cramped
from catmc.completers.rows import Rows, RowStore
from catmc.data.partitioned import Partitioned, is_dask_frame
from catmc.errors import InputError
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool, open_pool
from catmc.model.rules import Rule
from catmc.options import seed_of, whole_number
from catmc.solvers.monitor import Monitor, Progress
from catmc.solvers.problem import Problem, Solution
from catmc.solvers.tables import ensemble
from catmc.solvers.variational import local
from catmc.solvers.variational.checkpoint import Checkpoint, Stages
from catmc.solvers.variational.fit import Settings
from catmc.version import __version__

_QUICK = Settings(max_rank=14, tol=1e-2, directions=16)


class Completer(BaseCompleter):
    """Completes a matrix of categories by averaging over low-rank scores. It needs no tuning.

    link: how an ordered column's score becomes probabilities.
    quick: trade a little accuracy for a fit several times faster.
    max_rank, max_iter, max_time: limits on the rank, the sweeps and the seconds.
    checkpoint, checkpoint_every: a file that a fit writes every so many seconds, resumes from if
        it was killed, and removes when it returns.
    random_state: the seed; None means 0.
    n_jobs: threads; None means every core. It never changes the result.
    """

    METHOD: ClassVar[str] = "auto"

    def __init__(
        self,
        *,
        link: Literal["auto", "multinomial", "cumulative"] = "auto",
        quick: bool = False,
        max_rank: int | None = None,
        max_iter: int = 200,
        max_time: float | None = None,
        checkpoint: str | Path | None = None,
        checkpoint_every: float = 60.0,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(random_state=random_state, n_jobs=n_jobs, max_time=max_time)
        self.link = link
        self.quick = quick
        self.max_rank = max_rank
        self.max_iter = max_iter
        self.checkpoint = checkpoint
        self.checkpoint_every = checkpoint_every

    def _settings(self) -> Settings:
        if self.link not in ("auto", "multinomial", "cumulative"):
            raise InputError(
                f"link is {self.link!r}; use 'auto', 'multinomial' or 'cumulative'. For a link "
                "object of your own, use ConvexCompleter."
            )
        whole_number("max_iter", self.max_iter, 1)
        if self.max_rank is not None:
            whole_number("max_rank", self.max_rank, 0)
        settings = replace(
            _QUICK if self.quick else Settings(), link=self.link, max_iter=self.max_iter
        )
        return settings if self.max_rank is None else replace(settings, max_rank=self.max_rank)

    def _settings_for(self, job: Job, room: Room | None = None) -> tuple[Settings, int]:
        """Settings whose rank fits in memory, and the rank allowed if memory were no object."""
        settings = self._settings()
        wanted = job.usual_rank(settings.max_rank) if self.max_rank is None else self.max_rank
        return replace(settings, max_rank=affordable_rank(job, wanted, room)), wanted

    def _solve(self, problem: Problem, pool: Pool, monitor: Monitor) -> Solution:
        cells, seed = problem.cells, seed_of(self.random_state)
        job = Job.of(len(cells), cells.shape[0], cells.layout, problem.row_features)
        settings, wanted = self._settings_for(job)
        stages = Stages()
        if self.checkpoint is not None:
            options = replace(settings, max_rank=wanted), seed, __version__
            stages = Checkpoint(self.checkpoint, self.checkpoint_every, problem, options, monitor)
        solve = ensemble.solve if ensemble.suits(cells) and not self.quick else local.solve
        solution = solve(problem, settings, seed, pool, monitor, stages)
        stages.remove()
        warn_if_cramped(solution.report.rank, settings.max_rank, wanted)
        return solution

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
        """As `BaseCompleter.fit`. A Dask dataframe of ratings is fitted on the current cluster."""
        data = Partitioned(data, tuple(data.columns)) if is_dask_frame(data) else data
        if not isinstance(data, Partitioned):
            features = {"row_features": row_features, "column_features": column_features}
            return super().fit(data, schema=schema, missing=missing, progress=progress, **features)
        if schema is not None or len(missing) or self.checkpoint is not None:
            raise InputError(
                "schema, missing and checkpoint do not apply to a Dask dataframe. Leave them out: "
                "Observations.from_long takes categories, and the cluster replaces lost work."
            )
        self._settings()  # a bad option is refused before anything is read
        with (
            open_pool(self.n_jobs) as pool,
            Monitor(progress, self.max_time).listening() as monitor,
        ):
            self._state = fitting.fit(
                data,
                (row_features, column_features),
                self._settings_for,
                seed_of(self.random_state),
                pool,
                monitor,
            )
        return self

    def predict_frame(
        self, cells: Any, row: Any = None, column: Any = None, rule: Rule = "mode"
    ) -> Any:
        """A Dask dataframe of cells, in another order, with their predictions added.

        The ids are under `row` and `column`, by default the fitted names.
        """
        return bulk.predict(self._fit, cells, row, column, rule)

    def top_frame(self, n: int = 10, candidates: Any = None, min_count: int | None = None) -> Any:
        """`top` of every row, as a Dask dataframe."""
        return bulk.top(self._fit, {"n": n, "candidates": candidates, "min_count": min_count})

    def top(
        self, n: int = 10, rows: Any = None, candidates: Any = None, min_count: int | None = None
    ) -> Any:
        if rows is not None or not isinstance(self._fit.store, ClusterStore):
            return super().top(n, rows, candidates, min_count)
        return bulk.top_table(self._fit, {"n": n, "candidates": candidates, "min_count": min_count})

    def collect(self) -> Self:
        """Bring the rows from the cluster to this process, so that the model outlives it."""
        self._state = replace(self._fit, store=self._fit.store.merged())
        return self

    @property
    def _rows(self) -> Rows:
        if isinstance(self._fit.store, ClusterStore):
            self.collect()
        return super()._rows

    def save(self, path: str | Path, *, rows: bool = True) -> None:
        saved, store = copy.copy(self), self._fit.store
        saved.checkpoint = None  # a path on this machine is no part of a model
        if isinstance(store, ClusterStore):
            store = store.in_pieces() if rows else RowStore(store.settled)
            saved._state = replace(self._fit, store=store)
        BaseCompleter.save(saved, path, rows=rows)

    def draws(self, table: Any, n_draws: int = 20) -> tuple[Array, Array, Array]:
        """Rows and columns of the table's holes, and (n_draws, holes) category codes."""
        with open_pool(self.n_jobs) as pool:
            return drawing.draw(self._fit, table, n_draws, seed_of(self.random_state), pool)
