"""The default method's public object."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from catmc.data.dataset import Dataset
from catmc.errors import InputError
from catmc.estimators.on_cluster import OnCluster
from catmc.methods.base import Model
from catmc.methods.blend import fit as blend
from catmc.methods.factors import local
from catmc.methods.factors.checkpoint import Checkpoint, Stages
from catmc.methods.factors.fit import Settings
from catmc.methods.factors.memory import FitSize, MemoryBudget, affordable_rank, warn_if_cramped
from catmc.methods.solution import Solution
from catmc.options import RandomState, seed_of, whole_number
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool
from catmc.version import __version__

_QUICK = Settings(max_rank=14, tol=1e-2, directions=16, neighbours=False)


class Completer(OnCluster):
    """Completes a matrix of categories by averaging over low-rank scores. It needs no tuning.

    Parameters
    ----------
    link : {"auto", "multinomial", "cumulative"}
        How an ordered column's score becomes probabilities.
    quick : bool
        Trade a little accuracy for a fit several times faster.
    max_rank, max_iter, max_time : optional
        Limits on the rank, the sweeps and the seconds.
    checkpoint : str or Path, optional
        A file that a fit writes, resumes from if it was killed, and removes when it returns.
    checkpoint_every : float
        The seconds between writes.
    random_state : int or NumPy generator
        The seed. None means 0.
    n_jobs : int, optional
        Threads. By default, one for each core. It never changes the result.

    Examples
    --------
    >>> import catmc
    >>> votes = catmc.datasets.house_votes()
    >>> catmc.Completer().fit(votes).transform(votes).drop_null().num_rows
    435
    """

    METHOD: ClassVar[str] = "auto"
    DRAWS: ClassVar[bool] = True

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
        random_state: RandomState = 0,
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

    def _settings_for(
        self, size: FitSize, budget: MemoryBudget | None = None
    ) -> tuple[Settings, int]:
        settings = self._settings()
        wanted = size.usual_rank(settings.max_rank) if self.max_rank is None else self.max_rank
        return replace(settings, max_rank=affordable_rank(size, wanted, budget)), wanted

    def _solve(self, data: Dataset, start: Model | None, pool: Pool, monitor: Monitor) -> Solution:
        cells, seed = data.cells, seed_of(self.random_state)
        blended = blend.suits(data) and not self.quick
        size = FitSize.of(len(cells), cells.shape[0], cells.layout, data.row_features, blended)
        settings, wanted = self._settings_for(size)
        stages = Stages()
        if self.checkpoint is not None:
            options = replace(settings, max_rank=wanted), seed, __version__
            stages = Checkpoint(
                self.checkpoint, self.checkpoint_every, data, start, options, monitor
            )
        if blended:  # a warm start has seen the cells to be held out
            solution = blend.solve(data, settings, seed, pool, monitor, stages)
        else:
            solution = local.solve(data, start, settings, seed, pool, monitor, stages)
            solution = blend.within_forms(solution, data, pool)
        stages.remove()
        warn_if_cramped(solution.report.rank, settings.max_rank, wanted)
        return solution
