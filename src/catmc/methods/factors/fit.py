"""The outer loop: sweep, watch the objective, raise the rank, and stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from catmc.data.cells import Layout
from catmc.methods.factors import shards as steps
from catmc.methods.factors import start
from catmc.methods.factors.cellwise import CUMULATIVE, MULTINOMIAL
from catmc.methods.factors.model import FactorModel
from catmc.methods.factors.shards import Shards
from catmc.methods.factors.state import OFFSETS, Features, SweepResult, VariationalState
from catmc.methods.solution import FitReport
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool

_SIZES = (16, 32, 48, 64)  # coordinates, offsets included, as the rank rises
_STEP = 1.0
_LEAST_STEP = 0.05
_SLACK = 1e-4  # nats per cell that the objective may fall, since its quadrature is not exact
_ALIVE = 1e-3  # score variance at which a direction counts towards the rank
_SETTLED = 8e-3  # the gain below which the directions' strengths can be judged
_SPARSE = 0.25  # the density below which the pattern of observed cells is informative
_CELLS_PER_RUN = 12_000  # for each 16 of its directions; with fewer, their regression overfits

MESSAGES = {
    "converged": "Converged: the objective no longer rises by the tolerance.",
    "max_iter": "Stopped at max_iter sweeps while still improving. Raise max_iter for more.",
    "max_time": "Stopped at max_time while still improving. Raise max_time for more.",
    "interrupted": "Interrupted; the last complete sweep was kept.",
}


@dataclass(frozen=True)
class Settings:
    link: str = "auto"
    max_rank: int = _SIZES[-1] - OFFSETS
    tol: float = 3e-4  # nats per cell and sweep
    max_iter: int = 200
    directions: int = 64  # of the pattern of observed cells
    neighbours: bool = True  # whether ratings try the neighbour term


@dataclass(frozen=True, eq=False)
class LoopState:
    """The loop's variables between two sweeps."""

    state: VariationalState  # to be swept next
    best: SweepResult | None = None  # the last sweep that was accepted
    step: float = _STEP
    recent: tuple[float, ...] = ()  # objectives per cell since the problem last changed
    trace: tuple[float, ...] = ()
    sweeps: int = 0
    judged: int = 0  # the size at which more coordinates were last found needless


class FactorFit:
    """A fit in two stages: `trial` leaves the held-out cells out, and `finish` takes them in."""

    def __init__(
        self, shards: Shards, settings: Settings, seed: int, pool: Pool, monitor: Monitor
    ) -> None:
        self.settings, self.seed, self.pool, self.monitor = settings, seed, pool, monitor
        self.shards = shards
        self.census: steps.Census = shards.summed(steps.census)
        self.cells = int(self.census.categories.sum() - self.census.held.sum())
        self.status = "converged"
        self.on_sweep: Callable[[], None] = lambda: None

    def begin(
        self,
        layout: Layout,
        orders: list[Array | None],
        given: tuple[int, Array | None],
        earlier: FactorModel | None = None,
    ) -> None:
        """Set the starting point. `given` is as for `Features.find`."""
        self.layout = layout
        census = self.census
        # The cumulative link runs through the categories as listed, so it needs a stated order.
        cumulative = layout.ordered & (self.settings.link == "cumulative")
        kinds = np.where(cumulative, CUMULATIVE, MULTINOMIAL)
        link, styles = start.first_link(layout, census.categories - census.held, orders, kinds)
        if earlier is not None:
            link = start.carried_link(earlier.columns.link, link)
        counts = layout.column_totals(census.categories)
        shape = census.rows, len(counts)
        sparse = counts.sum() < _SPARSE * shape[0] * shape[1]
        runs = min(min(shape) // 64, max(1, int(counts.sum()) // _CELLS_PER_RUN))
        directions = min(self.settings.directions, 16 * runs) if sparse else 0
        shards, features = Features.find(
            self.shards, census, counts, link, given, directions, self._rng(0)
        )
        del self.shards
        if earlier is None:
            self.loop_state = LoopState(VariationalState.first(shards, features, link, styles))
        else:
            self.loop_state = LoopState(VariationalState.carried(shards, features, link, earlier))

    def trial(self) -> Array:
        """Fit roughly, and return the held-out cells' probabilities."""
        # With so few held out, `finish` carries on almost as if there had been no break.
        few = 200 * self.census.held.sum() < self.cells
        self._run((16 if few else 4) * self.settings.tol, 0.0, 0.7)
        return np.vstack(self.state.shards.summed(steps.predict_held, self.state.side))

    def trial_model(self) -> FactorModel:
        """Fit roughly, and return the model that has not seen the held-out cells."""
        self._run(4 * self.settings.tol, 0.0, 0.7)
        return self._model()

    def finish(self) -> tuple[FactorModel, FitReport]:
        held = int(self.census.held.sum())
        if self.cells < self.census.categories.sum():
            self.loop_state, self.cells = _released(self.loop_state), self.cells + held
        # On sparse data the last sweeps shrink the priors, which hardly moves predictions.
        sparse = self.loop_state.state.features.design.pattern.shape[1] > 0
        self._run((2 if sparse else 1) * self.settings.tol, 0.7 if held else 0.0, 1.0)
        return self._model(), self.report()

    @property
    def state(self) -> VariationalState:
        """The rows and columns after the last sweep that was accepted."""
        return self._best.state

    def _model(self) -> FactorModel:
        means, moments, style_coefficients = self.state.shards.rows()
        side, design = self.state.side, self.state.features.design
        return FactorModel(self.layout, means, moments, style_coefficients, side, design)

    def report(self) -> FitReport:
        trace, name = self.loop_state.trace, "evidence lower bound per cell"
        return FitReport(self.status, MESSAGES[self.status], trace, name, self._rank())

    @property
    def _best(self) -> SweepResult:
        assert self.loop_state.best is not None  # `_run` always makes one sweep
        return self.loop_state.best

    def _rng(self, stage: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stage])

    def _rank(self) -> int:
        return int((self._best.strengths() > _ALIVE).sum())

    def _run(self, tol: float, first: float, last: float) -> None:
        """Sweep until the gain is below `tol`, reporting progress from `first` to `last`."""
        done = 0.0
        while True:
            if self.loop_state.best is not None:
                spent = "max_iter" if self.loop_state.sweeps >= self.settings.max_iter else None
                if reason := self.monitor.stop or spent:
                    self.status = reason
                    return
            self.loop_state = self._swept(self.loop_state)
            if self.loop_state.step < _LEAST_STEP:
                self.loop_state, self.status = replace(self.loop_state, step=_STEP / 4), "converged"
                return
            self.loop_state = self._resized(self.loop_state)
            gain = _gain(self.loop_state.recent)
            if gain < tol:
                self.status = "converged"
                return
            self.on_sweep()
            done = max(done, 1 - math.log(max(gain, tol) / tol) / math.log(1 + 0.05 / tol))
            self.monitor.report("Fitting factors", first + (last - first) * done)

    def _swept(self, loop_state: LoopState) -> LoopState:
        """One sweep. If the objective falls, go back to the last good one with a shorter step."""
        swept = loop_state.state.swept(loop_state.step)
        loop_state = replace(loop_state, sweeps=loop_state.sweeps + 1)
        if swept.objective is not None:
            value = float(swept.objective / self.cells)
            if loop_state.recent and not value > max(loop_state.recent) - _SLACK:
                assert loop_state.best is not None
                step = 0.6 * loop_state.step
                return replace(
                    loop_state, state=loop_state.best.advanced(step, self.pool), step=step
                )
            loop_state = replace(
                loop_state, recent=(*loop_state.recent, value), trace=(*loop_state.trace, value)
            )
        return replace(loop_state, state=swept.advanced(loop_state.step, self.pool), best=swept)

    def _resized(self, loop_state: LoopState) -> LoopState:
        """With more coordinates, if the present ones are all in use."""
        state, size = loop_state.state, loop_state.state.side.size
        most = min(
            self.settings.max_rank + OFFSETS, len(state.features.slots) + 1, state.features.rows + 2
        )
        larger = min(next((more for more in _SIZES if more > size), size + 16), most)
        if larger <= size or (size > OFFSETS and _gain(loop_state.recent) > _SETTLED):
            return loop_state
        # A direction stands out from noise at a variance near sqrt(rows * columns) / cells. Weaker
        # ones still help a little, which is worth less the more a sweep costs. A late rise repeats
        # many sweeps, so after the first look it takes stronger evidence.
        visible = math.sqrt(state.features.rows * len(state.features.slots)) / self.cells
        needed = max(0.12 * (size / _SIZES[0]) ** 2.5 * visible, _ALIVE / 2)
        needed *= 5 if loop_state.judged == size else 1
        if size > OFFSETS and self._best.strengths()[-1 - OFFSETS] < needed:
            return replace(loop_state, judged=size)
        return replace(loop_state, state=state.widened(larger - size, self._rng(size)), recent=())


def _released(loop_state: LoopState) -> LoopState:
    state = replace(loop_state.state, shards=loop_state.state.shards.changed(steps.release))
    return replace(loop_state, state=state, recent=())


def _gain(recent: tuple[float, ...]) -> float:
    """The rise per sweep, over two where it can, since steps can alternate in size.

    The first rise after the problem changes is its largest, so that one may stand alone.
    """
    last = recent[-3:]
    return (last[-1] - last[0]) / (len(last) - 1) if len(last) > 1 else math.inf
