"""One fold: every member fitted without the held-out cells, and what each says of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from catmc.data import ragged
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.methods.blend.member import Learner, Member, RowValues, Table, ask, memory_of, recall
from catmc.methods.blend.members import MEMBERS
from catmc.methods.blend.model import ask_factors, lift
from catmc.methods.blend.weights import Evidence, least_loss, shared_weights
from catmc.methods.factors import local
from catmc.methods.factors.checkpoint import Stages
from catmc.methods.factors.fit import FactorFit, Settings
from catmc.methods.frequencies import FrequencyModel
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool

_MOST_ROWS = 50_000  # that members other than the factors learn from
_FIRST_RANK = 14
_PILOT_GAIN = 0.004  # the share of the log loss that a costly member's pilot must save
_MAX_LOSS_RATIO = 1.15  # times the best member's loss, at which a higher rank is not tried
_SMALL = 20_000  # cells, below which the factors are not tried again at a higher rank
_EARLY = 6.0  # times the tolerance, at which the factors stop unless they earn a weight
_NARROW, _WIDE_SCORES = 32, 1e6  # see `_affordable`


class Fold(NamedTuple):
    factors: FactorFit
    learners: dict[int, Learner]  # those that were fitted, by their place among all
    members: list[Member]  # what they made
    places: Array  # of the held-out cells, in the order of the evidence
    evidence: Evidence  # the factors' lifts come first


class _Questions:
    """Held-out cells, which each member predicts from what is left of their rows."""

    def __init__(
        self, data: Dataset, held: Array, values: RowValues, shares: Array, short: int
    ) -> None:
        self.rows, self.columns, truth = data.cells.select(held).triples()
        distinct, self.lines = np.unique(self.rows, return_inverse=True)
        self.values, self.shares = values.take(distinct), shares
        self.levels = values.layout.column_levels[self.columns]
        counts = np.count_nonzero(self.values.codes >= 0, axis=1)[self.lines]
        self.cold = counts == 0
        self.order = np.argsort(self.columns, kind="stable")
        columns, levels = self.columns[self.order], self.levels[self.order]
        self.starts = np.empty(len(levels), np.int64)
        self.starts[self.order] = pointers_of(levels)[:-1]
        base = np.log(shares.ravel()[ragged.entries(columns * np.int64(shares.shape[1]), levels)])
        truth, marks = truth[self.order], counts[self.order] < short
        self.blank = Evidence(columns, levels, truth, marks, base.astype(np.float32), base[:0])

    def lifts(self, predict: Callable[[Array, int], Array], cells: Array) -> Array:
        """Return the lifts of `predict(places, width)` at the marked cells, and 0 at the rest."""
        out, asked = np.zeros(len(self.blank.base), np.float32), np.flatnonzero(cells)
        for group in ragged.groups(ragged.width_classes(self.levels[asked])):
            part = asked[group]
            levels = self.levels[part]
            width = int(levels.max())
            lifts = lift(predict(part, width), self.shares[self.columns[part], :width])
            out[ragged.entries(self.starts[part], levels)] = lifts[ragged.real(levels, width)]
        return out

    def evidence(self, lifts: list[Array]) -> Evidence:
        return replace(self.blank, lifts=np.stack(lifts))

    def loss(self, lifts: Array) -> float:
        """Return the mean log loss of one member alone."""
        alone = self.evidence([lifts])
        return float(alone.losses(alone.pooled(np.ones((1, 1)))).mean())


@dataclass(frozen=True)
class Trials:
    """What every fold of a fit shares."""

    data: Dataset
    positions: list[Array | None]  # found once, so that every fold gets the same members
    settings: Settings
    seed: int
    rng: np.random.Generator
    pool: Pool
    monitor: Monitor
    stages: Stages

    @cached_property
    def short(self) -> int:
        """The count of cells below which a row has clearly fewer than most."""
        cells = self.data.cells
        usual = np.median(np.diff(cells.by_row.pointers))
        return int(
            min(0.75 * usual, usual - 2.5 * np.sqrt(usual * (1 - usual / cells.shape[1]))) + 1
        )

    def table(self, values: RowValues, frequencies: FrequencyModel) -> Table:
        """Return the rows as members learn from them."""
        if (rows := len(values.codes)) > _MOST_ROWS:
            values = values.take(np.sort(self.rng.choice(rows, _MOST_ROWS, replace=False)))
        shares, monitor = frequencies.shares[:-1], self.monitor
        return Table(
            **vars(values),
            positions=self.positions,
            base=shares[shares > 0].astype(np.float32),
            cells=int(np.count_nonzero(values.codes >= 0)),
            stopped=lambda: monitor.stop,
        )

    def fold(self, held: Array, wanted: list[int] | None) -> Fold:
        """Fit without the marked cells the `wanted` learners, or all that show promise."""
        data, pool, stages, kept = self.data, self.pool, self.stages, self.data.select(~held)
        values, frequencies = RowValues.of(kept), FrequencyModel.fit(kept.cells)
        asked = _Questions(data, held, values, frequencies.shares, self.short)
        table = self.table(values, frequencies)
        del kept, values
        learners = [one for kind in MEMBERS for one in kind.learners(table, self.rng, pool)]
        modest = replace(self.settings, max_rank=min(self.settings.max_rank, _FIRST_RANK))
        size, some = len(data.cells), _affordable(data.cells, self.seed)
        first = replace(modest, tol=_EARLY * modest.tol)
        given = (data, None, held) if some is None else (data.select(some), None, held[some])
        factors = local.begin(*given, first, self.seed, pool, self.monitor, stages)

        def of_factors() -> Array:
            model, rows, columns = factors.trial_model(), asked.rows, asked.columns
            return asked.lifts(
                lambda part, width: ask_factors(model, rows[part], columns[part], width),
                ~asked.cold | (data.row_features is not None),
            )

        own = stages.stage("modest trial", of_factors)
        self.monitor.report("Fitting classes and regressions", 0.0)
        found = self._members(learners, wanted, table, asked, own)
        others, factors.settings = [lifts for _, lifts in found.values()], modest
        if size >= _SMALL and shared_weights(asked.evidence([own, *others]))[0]:
            limit = asked.loss(own) / _MAX_LOSS_RATIO
            if all(asked.loss(other) > limit for other in others):
                factors.settings = self.settings
            own = stages.stage("trial", of_factors)
        chosen = {number: learners[number] for number in found}
        places = np.flatnonzero(held)[asked.order]
        members = [member for member, _ in found.values()]
        return Fold(factors, chosen, members, places, asked.evidence([own, *others]))

    def _members(
        self,
        learners: list[Learner],
        wanted: list[int] | None,
        table: Table,
        asked: _Questions,
        own: Array,
    ) -> dict[int, tuple[Member, Array]]:
        """Return each member and its lifts. A costly one is fitted only if its pilot helps."""
        values, lines, columns = asked.values, asked.lines, asked.columns

        def fitted(learner: Learner, cells: Array) -> tuple[Member, Array]:
            member = learner.first(table)
            return member, asked.lifts(
                lambda part, width: ask(member, values, lines[part], columns[part], width),
                cells & ~asked.cold,
            )

        def attempt(number: int) -> tuple[Member, Array]:
            learner = learners[number]
            found, memory = self.stages.stage(
                f"first {number}", lambda: (fitted(learner, np.array(True)), memory_of(learner))
            )
            recall(learner, memory)
            return found

        if wanted is not None:
            return dict(zip(wanted, self.pool.map(attempt, wanted), strict=True))
        pilots = {n: pilot for n, one in enumerate(learners) if (pilot := one.pilot())}
        covered = {number: np.isin(asked.columns, pilot[1]) for number, pilot in pilots.items()}

        def cheaply(number: int) -> tuple[Member, Array]:
            if number not in pilots:
                return attempt(number)
            work = partial(fitted, pilots[number][0], covered[number])
            return self.stages.stage(f"pilot {number}", work)

        first = self.pool.map(cheaply, range(len(learners)))
        found = {number: one for number, one in enumerate(first) if number not in pilots}
        known, promising = [own, *(lifts for _, lifts in found.values())], []
        for number in pilots:
            if len(cells := np.flatnonzero(covered[number][asked.order])):
                evidence = asked.evidence([*known, first[number][1]]).take(cells)
                before = least_loss(evidence.of_members(np.arange(len(known))))
                if least_loss(evidence) < (1 - _PILOT_GAIN) * before:
                    promising.append(number)
                    known.append(first[number][1])
        found |= zip(promising, self.pool.map(attempt, promising), strict=True)
        return dict(sorted(found.items()))


def _affordable(cells: Cells, seed: int) -> Array | None:
    """Mark the cells that the factors fit, or return None for all.

    A cell of an unordered column costs them one score for each level. So wide columns are sampled,
    down to the cost of a narrow one, until together they cost `_WIDE_SCORES`.
    """
    layout = cells.layout
    wide = ~layout.ordered[layout.column_scale] & (layout.column_levels > _NARROW)
    if not wide.any():
        return None
    levels, counts = layout.column_levels, layout.column_totals(cells.category_counts())
    affordable = np.maximum(_NARROW, _WIDE_SCORES / max(counts[wide].sum(), 1))
    shares = np.where(wide, affordable / levels, 1)
    return np.random.default_rng(seed).random(len(cells), np.float32) < shares[cells.by_row.indices]
