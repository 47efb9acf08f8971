"""The pilot chain that chooses the equations, and one chain for each draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from catmc.methods.chained import mixing
from catmc.methods.chained.conditional import Conditional, State
from catmc.methods.chained.design import Design, Problem
from catmc.methods.chained.equation import chunked, improve
from catmc.methods.chained.neighbours import tight_pairs
from catmc.methods.chained.variables import HOLE
from catmc.runtime import lanes
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool

# Before each sweep of the pilot: "h" renews the Hessians, and "s" also searches for terms.
_PILOT, _LONG_PILOT, _WIDE_PILOT = "hhs.s.sh", "h.s.sh", "hs"
_LONG = 2000  # rows, beyond which two searches are enough
_WARM_UP = 4  # sweeps that keep the pilot's parameters, while a chain leaves its random start
_SWEEPS = (9, 12, 18, 27, 42, 63, 96)  # after which the chains are checked
_WIDE_SWEEPS = 42  # the most
_TOLERANCE, _PILOT_TOLERANCE = 0.1, 0.01  # the share of its sampling variance that a fit may leave
_MAX_STEPS = 8
_MAX_LEVERAGE = 0.4


class Chain:
    """One sequence of completed tables. Between runs it keeps only its draws and parameters."""

    def __init__(
        self, design: Design, conditionals: Sequence[Conditional], rng: np.random.Generator
    ) -> None:
        self.design, self.conditionals, self.rng = design, conditionals, rng
        self.parameters = [[one.parameters.copy() for one in c.regressions] for c in conditionals]
        self.codes = [
            c.variable.codes[c.observed[rng.integers(len(c.observed), size=len(c.holes))]]
            for c in conditionals
        ]
        self.places = {one.column: place for place, one in enumerate(conditionals)}  # the last
        self._gates: dict[int, list[tuple[int, Array]]] = {}
        self._follow_ups: dict[int, list[int]] = {}
        for gate, follow_up, closes in design.problem.gates:
            if gate in self.places and follow_up in self.places:
                closed = np.append(closes(design.variables[gate].support), [False, False])
                self._gates.setdefault(follow_up, []).append((gate, closed))
                self._follow_ups.setdefault(gate, []).append(self.places[follow_up])
        sizes = [len(c.regressions[0].parameters) / len(c.observed) for c in conditionals]
        self._leverage = sum(sizes) / max(len(sizes), 1)
        self.last_weights = np.zeros(0, np.float32)
        self.traces: list[Array] = []  # for each sweep, (columns, 2) the draws' mean and deviation

    def features(self) -> Array:
        """Return the features of the table as this chain has completed it."""
        features = lanes.pad(self.design.features)
        for place in self.places.values():
            self._write(features, place)
        return features

    def completed(self, column: int) -> Array:
        """Return the position in a column's support of each row's value, or a negative number."""
        codes = self.design.variables[column].codes.copy()
        if (place := self.places.get(column)) is not None:
            one = self.conditionals[place]
            codes[one.cells] = self.codes[place][one.sources]
        return codes

    def _write(self, features: Array, place: int) -> None:
        """Show one conditional's draws to the other equations, except behind a closed gate."""
        one = self.conditionals[place]
        codes = self.codes[place][one.sources]
        for gate, closed in self._gates.get(one.column, ()):
            codes[closed[self.completed(gate)[one.cells]]] = HOLE
        self.design.write(features, one.column, one.cells, codes)

    def weights(self) -> Array:
        """Return the rows' weights in a Bayesian bootstrap, which takes groups whole."""
        grouping = self.design.grouping
        # A fit's residuals are smaller than its errors, by its leverage; the weights make that up.
        shape = 1 - min(self._leverage, _MAX_LEVERAGE)
        if grouping is not None and grouping.is_many:
            weights = self.rng.standard_gamma(shape, len(grouping.sizes))[grouping.groups]
        else:
            weights = self.rng.standard_gamma(shape, self.design.rows)
        return chunked(weights / weights.mean() + 1e-4)

    def sweep(self, features: Array, weights: Array, tolerance: float | None) -> None:
        """Draw each column in turn. With a `tolerance`, refit its equations first."""
        for place, one in enumerate(self.conditionals):
            parameters, codes = self.parameters[place], self.codes[place]
            if tolerance is not None:
                for regression, own in zip(one.regressions, parameters, strict=True):
                    bar = tolerance * len(own)
                    improve(regression.equation, own, features, weights, bar, _MAX_STEPS)
            state = State(parameters, features, weights)
            for places in one.rounds:
                uniforms = self.rng.random(len(places), np.float32)
                codes[places] = one.draw(state, one.holes[places], uniforms)
                self._write(features, place)
            for follow_up in self._follow_ups.get(one.column, ()):
                self._write(features, follow_up)

    def run(self, sweeps: int) -> None:
        """Continue until this many sweeps are done."""
        features = self.features()
        pairs = [(self.conditionals[k], self.codes[k]) for k in self.places.values()]
        sizes = np.array([len(codes) for _, codes in pairs])
        starts = sizes.cumsum() - sizes
        while len(self.traces) < sweeps:
            self.last_weights, warm = self.weights(), len(self.traces) >= _WARM_UP
            self.sweep(features, self.last_weights, _TOLERANCE if warm else None)
            values = np.concatenate([one.variable.support[codes] for one, codes in pairs])
            means = np.add.reduceat(values, starts) / sizes
            variances = np.add.reduceat((values - means.repeat(sizes)) ** 2, starts) / sizes
            self.traces.append(np.column_stack([means, np.sqrt(variances)]))


@dataclass(frozen=True, eq=False)
class Chains:
    """Chains that have been run, with what is known of their mixing."""

    design: Design
    conditionals: Sequence[Conditional]  # one for each column that is drawn
    chains: Sequence[Chain]
    traces: Array  # (chains, sweeps, conditionals, 2)
    rhat: Array  # (conditionals,) the larger of the mean's and the deviation's
    limit: float


def run(problem: Problem, count: int, seed: int, pool: Pool) -> Chains:
    """Choose the equations, and run `count` chains until they have mixed."""
    design = Design(problem, pool)
    pilot, *generators = np.random.default_rng(seed).spawn(count + 1)
    conditionals = _choose_equations(design, pilot, pool)
    chains = [Chain(design, conditionals, rng) for rng in generators]
    if not conditionals:
        return Chains(design, [], chains, np.zeros((count, 0, 0, 2)), np.zeros(0), np.inf)
    # Associations settle more slowly than the traces show, the more so the more is missing.
    known = sum(len(one.observed) for one in conditionals)
    share = known / (known + sum(len(one.holes) for one in conditionals))
    least = max(_WARM_UP + 3.5 / max(share, 0.3) ** 1.5, _SWEEPS[not design.is_wide])
    for sweeps in (one for one in _SWEEPS if one >= least):
        pool.map(lambda chain: chain.run(sweeps), chains)  # noqa: B023
        traces = np.array([chain.traces for chain in chains])
        rhat, limit = mixing.split_rhat(traces).max(axis=1), mixing.rhat_limit(traces)
        if rhat.max() <= limit or (design.is_wide and sweeps >= _WIDE_SWEEPS):
            break
    conditionals = [conditionals[place] for place in chains[0].places.values()]
    return Chains(design, conditionals, chains, traces, rhat, limit)


def _schedule(design: Design) -> list[tuple[int, int | None]]:
    """Return the steps of a sweep: a column to draw, and any partner that it leaves out.

    Of a tight pair, the first is drawn without the second where both are missing, and then the
    second given it. That is one blocked Gibbs step.
    """
    pairs = {} if design.is_wide else tight_pairs(design.variables, design.neighbours)
    steps: list[tuple[int, int | None]] = []
    for column, variable in enumerate(design.variables):
        if column in pairs:
            steps += [(column, pairs[column]), (pairs[column], None), (column, None)]
        elif len(variable.support) > 1 and (variable.codes == HOLE).any():
            steps += [] if column in pairs.values() else [(column, None)]
    return steps


def _choose_equations(design: Design, rng: np.random.Generator, pool: Pool) -> list[Conditional]:
    """Run the pilot chain, which starts from the columns' means and weights every row alike."""
    conditionals = [Conditional.start(design, *step) for step in _schedule(design)]
    chain = Chain(design, conditionals, rng)
    features, weights = lanes.pad(design.features), chunked(np.ones(design.rows))

    def refined(one: Conditional, search: bool) -> Conditional:
        false_terms = 0.2 if design.is_wide else np.clip(len(one.observed) / 200, 0.5, 3)
        return one.refined(features, false_terms * search)

    steps = _WIDE_PILOT if design.is_wide else _LONG_PILOT if design.rows > _LONG else _PILOT
    for number, step in enumerate(steps):
        if step != ".":
            conditionals = pool.map(lambda one: refined(one, step == "s"), conditionals)  # noqa: B023
        if number > 3:
            conditionals = [one.pruned() for one in conditionals]
        chain.conditionals = conditionals
        chain.parameters = [[one.parameters for one in c.regressions] for c in conditionals]
        chain.sweep(features, weights, _PILOT_TOLERANCE)
    return conditionals
