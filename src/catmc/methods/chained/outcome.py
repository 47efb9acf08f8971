"""What a chain ends with: a value for each hole, moved by any shift, and its distribution."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from catmc.data.numbers import Grid
from catmc.methods.chained.chains import Chain
from catmc.methods.chained.conditional import State
from catmc.methods.chained.equation import choose
from catmc.runtime.jit import Array


class Shift(NamedTuple):
    """How far a column's holes are taken to lie from where they would be if missing at random."""

    amount: float = 0.0  # in a number's units, or the log odds of a higher category
    grid: Grid | None = None  # of a number
    by_level: Array | None = None  # the log odds to add to each category, in place of `amount`

    def numbers(self, values: Array, uniforms: Array | float) -> Array:
        """Return moved numbers, rounded at random so that their mean moves by the whole amount."""
        assert self.grid is not None
        unit = 10.0**-self.grid.decimals
        moved = values + np.floor(self.amount / unit + uniforms) * unit
        return np.asarray(
            moved.round(self.grid.decimals).clip(0 if self.grid.low >= 0 else -np.inf)
        )

    def probabilities(self, support: Array, probabilities: Array) -> Array:
        """Return (rows, levels) probabilities of the categories in `support`, after the shift."""
        if self.by_level is not None:
            tilted = probabilities * np.exp(self.by_level[support.astype(int)].clip(-60, 60))
            return np.asarray(tilted / tilted.sum(axis=1, keepdims=True))
        below = probabilities.cumsum(axis=1, dtype=float)[:, :-1].clip(0, 1)
        below = below / (below + (1 - below) * np.exp(np.clip(self.amount, -60, 60)))
        return np.asarray(np.diff(below, axis=1, prepend=0, append=1))


class Outcome:
    """One draw. Shifts act on the finished chain, so that they move nothing but their columns."""

    def __init__(self, chain: Chain, shifts: Mapping[int, Shift]) -> None:
        self.chain, self.shifts = chain, shifts
        self._rng = chain.rng.spawn(1)[0]

    @cached_property
    def _state(self) -> tuple[Array, Array]:
        return self.chain.features(), self.chain.last_weights

    def values(self, column: int, rows: Array) -> Array:
        """Return the codes or numbers drawn for these holes of a column that has observed cells."""
        variable = self.chain.design.variables[column]
        values = variable.support[np.maximum(variable.codes, 0)]
        if (place := self.chain.places.get(column)) is not None:
            one, codes = self.chain.conditionals[place], self.chain.codes[place]
            drawn = variable.support[codes]
            if column in self.shifts:
                drawn = self._shifted(place, self.shifts[column], codes)
            values[one.cells] = drawn[one.sources]
        return np.asarray(values[rows])

    def beliefs(self, column: int, rows: Array) -> tuple[Array, Array]:
        """Return the (rows, points) values that these holes could take, and their probabilities."""
        variable, shift = self.chain.design.variables[column], self.shifts.get(column)
        if (place := self.chain.places.get(column)) is None:
            values = self.values(column, rows) if len(variable.support) else np.zeros(len(rows))
            return values[:, None], np.ones((len(rows), 1))
        codes, probabilities = self._distribution(place, rows)
        values = variable.support[codes]
        if shift is not None and shift.grid is not None:
            values = shift.numbers(values, self._rng.random(values.shape))
        elif shift is not None:
            probabilities = shift.probabilities(variable.support, probabilities)
        return values, probabilities.astype(float)

    def _distribution(self, place: int, rows: Array) -> tuple[Array, Array]:
        state = State(self.chain.parameters[place], *self._state)
        return self.chain.conditionals[place].distribution(state, rows.astype(np.int64))

    def _shifted(self, place: int, shift: Shift, codes: Array) -> Array:
        one, uniforms = self.chain.conditionals[place], self._rng.random(len(codes))
        support = one.variable.support
        if shift.grid is not None:
            return shift.numbers(support[codes], uniforms)
        # Each draw keeps its quantile, so that results move smoothly with the shift.
        before, own = self._distribution(place, one.holes)[1].astype(float), np.arange(len(codes))
        before /= before.sum(axis=1, keepdims=True)
        quantiles = before.cumsum(axis=1)[own, codes] - uniforms * before[own, codes]
        after = shift.probabilities(support, before)
        return np.asarray(support[choose(after.astype(np.float32), quantiles.astype(np.float32))])
