"""One column's distribution given the rest of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from catmc.methods.chained.design import Design
from catmc.methods.chained.equation import choose, chunked, predict
from catmc.methods.chained.regression import Regression
from catmc.methods.chained.terms import Menu
from catmc.methods.chained.variables import HOLE, Kind, Variable
from catmc.runtime.jit import Array

_ROUNDS = 4  # in which a group's holes are drawn, so that each sees the others' new values
_WINDOW = 16  # donors open to one hole
_WIDE_WINDOW = 96  # and to one whose value other cells restrict
_MAX_DONORS = 4096  # in one sweep
_STRATA, _STRATUM = 8, 80  # the most strata of spread, and the fewest donors in one
_LEAST_SPREAD_FIT = 0.01  # the share of variance that a regression of the spread must explain
_NUMBER = np.zeros((0, 1), np.float32)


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
            targets = targets[: 1 + (len(observed) >= 2 * _STRATUM and not design.is_wide)]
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

    def at(self, parameters: Sequence[Array], features: Array, weights: Array) -> "Categories":
        """Return the distribution under these parameters. It follows changes to the features."""
        kind = Donors if self.variable.kind == Kind.NUMERIC else Categories
        return kind(self, parameters, features, weights)


class Categories:
    """The multinomial logit."""

    def __init__(
        self, conditional: Conditional, parameters: Sequence[Array], features: Array, weights: Array
    ) -> None:
        self.conditional, self.parameters, self.features = conditional, parameters, features

    def _predict(self, which: int, rows: Array) -> Array:
        equation = self.conditional.regressions[which].equation
        return predict(equation, self.parameters[which], self.features, rows)

    def distribution(self, rows: Array) -> tuple[Array, Array]:
        """Return (rows, points) positions in the column's support, and their probabilities."""
        probabilities = self._predict(0, rows)
        codes = np.arange(probabilities.shape[1])
        return np.broadcast_to(codes, probabilities.shape), probabilities

    def draw(self, rows: Array, uniforms: Array) -> Array:
        """Return a position in the column's support for each row."""
        return choose(self._predict(0, rows), uniforms)


class Donors(Categories):
    """Local residual draws: the prediction plus the residual of a row with a close prediction.

    The result is the nearest observed value. Donors are matched on the predicted spread too, which
    keeps a U-shaped relation, and are picked by their bootstrap weights.
    """

    def __init__(
        self, conditional: Conditional, parameters: Sequence[Array], features: Array, weights: Array
    ) -> None:
        super().__init__(conditional, parameters, features, weights)
        rows, weights = conditional.observed, weights.reshape(-1)
        if len(rows) > _MAX_DONORS:  # resample by weight, at even steps
            masses = weights[rows].cumsum(dtype=float)
            rows = rows[masses.searchsorted(np.linspace(0, masses[-1], _MAX_DONORS, False))]
            weights = np.ones_like(weights)
        self.edges, strata = np.zeros(0, np.float32), np.zeros(len(rows), np.intp)
        if len(parameters) > 1:
            spreads, count = self._predict(1, rows)[:, 0], min(len(rows) // _STRATUM, _STRATA)
            ordered = np.sort(spreads)
            self.edges = np.unique(ordered[len(rows) * np.arange(1, count) // count])
            self.edges = self.edges[self.edges > ordered[0]]
            strata = (spreads >= self.edges[:, None]).sum(axis=0)
        means = self._means(rows)
        keys = _keys(strata, means, rows)
        order = np.argsort(keys)
        rows, self.keys, self.means = rows[order], keys[order], means[order]
        self.codes, self.weights = conditional.variable.codes[rows], weights[rows]
        self.bounds = np.append(0, np.bincount(strata).cumsum())
        self.most = int(min(max(len(rows) // 4, 3), np.diff(self.bounds).min()))

    def _means(self, rows: Array) -> Array:
        return self._predict(0, rows)[:, 0] * np.float32(self.conditional.regressions[0].unit)

    def _windows(self, rows: Array, window: int) -> tuple[Array, Array]:
        """Return each row's prediction, and its (rows, window) donors."""
        means, strata = self._means(rows), np.zeros(len(rows), np.intp)
        window = min(window, self.most)
        if len(self.edges):
            strata = (self._predict(1, rows)[:, 0] >= self.edges[:, None]).sum(axis=0)
        first = self.keys.searchsorted(_keys(strata, means, rows)) - window // 2
        first = np.minimum(np.maximum(first, self.bounds[strata]), self.bounds[strata + 1] - window)
        return means, first[:, None] + np.arange(window)

    def _values(self, means: Array, donors: Array) -> Array:
        scale, codes = self.conditional.variable.scale, self.codes[donors]
        moved = ((scale[1:] + scale[:-1]) / 2).searchsorted(
            scale[codes] + means - self.means[donors]
        )
        return np.where(self.conditional.variable.spikes[codes], codes, moved).astype(np.int32)

    def distribution(self, rows: Array) -> tuple[Array, Array]:
        means, donors = self._windows(rows, _WIDE_WINDOW)
        weights = self.weights[donors]
        return self._values(means[:, None], donors), weights / weights.sum(axis=1, keepdims=True)

    def draw(self, rows: Array, uniforms: Array) -> Array:
        means, donors = self._windows(rows, _WINDOW)
        return self._values(means, donors[:, 0] + choose(self.weights[donors], uniforms))


def _keys(strata: Array, means: Array, rows: Array) -> Array:
    """Return what orders rows by stratum, then by prediction, and ties in no order of the table."""
    scrambled = (rows * 2654435761 & 0xFFFFFFFF) * 2.0**-52
    return np.asarray(strata * 256.0 + means.clip(-100, 100) + scrambled)
