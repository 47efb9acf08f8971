"""The default method's public object."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

from catmc.completers import drawing
from catmc.completers.base import BaseCompleter
from catmc.errors import InputError
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool, open_pool
from catmc.solvers.monitor import Monitor
from catmc.solvers.problem import Problem, Solution
from catmc.solvers.tables import ensemble
from catmc.solvers.variational import local
from catmc.solvers.variational.fit import Settings

_QUICK = Settings(max_rank=14, tol=1e-2, directions=16)


class Completer(BaseCompleter):
    """Completes a matrix of categories by averaging over low-rank scores. It needs no tuning.

    link: how an ordered column's score becomes probabilities.
    quick: trade a little accuracy for a fit several times faster.
    max_rank, max_iter, max_time: limits on the rank, the sweeps and the seconds.
    random_state: the seed; None means 0.
    n_jobs: threads; None means every core. It never changes the result.
    """

    METHOD: ClassVar[str] = "auto"

    def __init__(
        self,
        *,
        link: Literal["multinomial", "cumulative"] = "multinomial",
        quick: bool = False,
        max_rank: int | None = None,
        max_iter: int = 200,
        max_time: float | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(random_state=random_state, n_jobs=n_jobs, max_time=max_time)
        self.link = link
        self.quick = quick
        self.max_rank = max_rank
        self.max_iter = max_iter

    def _settings(self) -> Settings:
        if self.link not in ("multinomial", "cumulative"):
            raise InputError(
                f"link is {self.link!r}; use 'multinomial' or 'cumulative'. For a link object of "
                "your own, use ConvexCompleter."
            )
        if self.max_iter < 1 or (self.max_rank is not None and self.max_rank < 0):
            raise InputError(
                f"max_iter is {self.max_iter} and max_rank is {self.max_rank}; they must be at "
                "least 1 and 0."
            )
        settings = replace(
            _QUICK if self.quick else Settings(), link=self.link, max_iter=self.max_iter
        )
        return settings if self.max_rank is None else replace(settings, max_rank=self.max_rank)

    def _solve(self, problem: Problem, pool: Pool, monitor: Monitor) -> Solution:
        solve = ensemble.solve if ensemble.suits(problem.cells) and not self.quick else local.solve
        return solve(problem, self._settings(), self.random_state or 0, pool, monitor)

    def draws(self, table: Any, n_draws: int = 20) -> tuple[Array, Array, Array]:
        """Rows and columns of the table's holes, and (n_draws, holes) category codes."""
        with open_pool(self.n_jobs) as pool:
            return drawing.draw(self._fit, table, n_draws, self.random_state or 0, pool)
