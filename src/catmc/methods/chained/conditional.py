"""One column's distribution given the rest of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from catmc.methods.chained.design import Design
from catmc.methods.chained.donors import STRATUM, Matching
from catmc.methods.chained.equation import choose, chunked, predict
from catmc.methods.chained.regression import Regression
from catmc.methods.chained.terms import Menu
from catmc.methods.chained.variables import HOLE, Kind, Variable
from catmc.runtime.jit import Array

_ROUNDS = 4  # in which a group's holes are drawn, so that each sees the others' new values
_LEAST_SPREAD_FIT = 0.02  # the share of variance that a regression of the spread must explain
_NUMBER = np.zeros((0, 1), np.float32)


class State(NamedTuple):
    """Where a chain stands, as one conditional sees it."""

    parameters: Sequence[Array]  # of each regression
    features: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Conditional:
    """A column's regressions: one for a category, and for a number its mean and maybe its spread.

    A column that belongs to groups is fitted and drawn on one row of each.
    """

    column: int
    variable: Variable
    regressions: tuple[Regression, ...]
    partner: int | None  # a column that it leaves out, to draw only the holes that they share
    observed: Array  # the rows that it is fitted on
    holes: Array  # the rows that are drawn
    rounds: tuple[Array, ...]  # positions among the holes
    cells: Array  # the rows that take those draws
    sources: Array  # and the position of each one's draw

    @classmethod
    def start(cls, design: Design, column: int, partner: int | None = None) -> "Conditional":
        """Return a column's first equations, not yet `refined`."""
        variable, grouping = design.variables[column], design.grouping
        observed = np.flatnonzero(variable.codes >= 0)
        cells = np.flatnonzero(variable.codes == HOLE)
        if partner is not None:
            cells = cells[design.variables[partner].codes[cells] == HOLE]
        holes, sources = cells, np.arange(len(cells))
        rounds = [sources]
        if grouping is not None and design.by_group[column]:
            observed, holes = grouping.firsts(observed), grouping.firsts(cells)
            places = np.zeros(len(grouping.sizes), np.int64)
            places[grouping.groups[holes]] = rounds[0] = np.arange(len(holes))
            sources = places[grouping.groups[cells]]
        elif grouping is not None:
            turns = grouping.ranks(holes) % _ROUNDS
            rounds = [np.flatnonzero(turns == turn) for turn in range(turns.max() + 1)]
        seen = np.zeros(design.rows, np.float32)
        seen[observed] = 1
        menu, codes = Menu.of(design, column, len(observed), partner), np.maximum(variable.codes, 0)
        if variable.kind == Kind.NUMERIC:
            spread = np.minimum(np.abs(variable.scale), 3)[codes]
            spread = (spread - spread[observed].mean()) / max(spread[observed].std(), 1e-3)
            coding, counts, targets = _NUMBER, np.zeros(0, np.intp), [variable.scale[codes], spread]
            targets = targets[: 1 + (len(observed) >= 2 * STRATUM and not design.is_wide)]
        else:
            coding = np.ascontiguousarray(variable.features[:, : variable.smooth])
            counts, targets = np.bincount(codes[observed]), [codes]
        terms = menu.first_terms(design, counts, coding.shape[1], len(observed))
        regressions = tuple(
            Regression.start(coding, chunked(target), chunked(seen), menu, terms, counts)
            for target in targets
        )
        rows = (observed, holes, tuple(rounds), cells, sources)
        return cls(column, variable, regressions, partner, *rows)

    def refined(self, features: Array, false_terms: float) -> "Conditional":
        """Return it with each regression refined."""
        regressions = tuple(one.refined(features, false_terms) for one in self.regressions)
        return replace(self, regressions=regressions)

    def pruned(self) -> "Conditional":
        """Return it without a regression of the spread that explains little."""
        useful = self.regressions[-1].unit ** 2 < 1 - _LEAST_SPREAD_FIT
        return self if useful else replace(self, regressions=self.regressions[:1])

    def draw(self, state: State, rows: Array, uniforms: Array) -> Array:
        """Return a position in the column's support for each row."""
        if self.variable.kind == Kind.NUMERIC:
            return self._matching(state).draw(rows, uniforms)
        return choose(self._predict(state, 0, rows), uniforms)

    def distribution(self, state: State, rows: Array) -> tuple[Array, Array]:
        """Return (rows, points) positions in the column's support, and their probabilities."""
        if self.variable.kind == Kind.NUMERIC:
            return self._matching(state).distribution(rows)
        probabilities = self._predict(state, 0, rows)
        codes = np.arange(probabilities.shape[1])
        return np.broadcast_to(codes, probabilities.shape), probabilities

    def _predict(self, state: State, which: int, rows: Array) -> Array:
        equation = self.regressions[which].equation
        return predict(equation, state.parameters[which], state.features, rows)

    def _matching(self, state: State) -> Matching:
        rows = np.arange(len(self.variable.codes))
        means = self._predict(state, 0, rows).ravel() * np.float32(self.regressions[0].unit)
        spreads = self._predict(state, 1, rows).ravel() if len(self.regressions) > 1 else None
        return Matching(self.variable, self.observed, state.weights.ravel(), means, spreads)
