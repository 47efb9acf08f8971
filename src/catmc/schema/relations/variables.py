"""A table's variables as plain numbers: a category code or a number, and NaN where unknown."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from catmc.data.numbers import Grid
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.decoding import CellStatus
from catmc.schema.encoded import EncodedTable
from catmc.schema.spec import ColumnSchema, Schema

# Arrays by variable, which broadcast against each other.
Values = Mapping[int, Array]
NOT_ASKED = np.inf  # the value of a follow-up whose gate is closed

_COUNT_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_COUNTS = {word: count for count, word in enumerate(_COUNT_WORDS.split())} | {"none": 0}
_OPEN_END = re.compile(r" ?(?:\+|or more)$")


@dataclass(frozen=True, eq=False)
class Variable:
    """A column of categories, which has `labels`, or a numeric one, which has a `grid`."""

    name: Any
    labels: tuple[Any, ...] | None
    grid: Grid

    @cached_property
    def amounts(self) -> Array | None:
        """The number that each category stands for, such as 2 for "Two", if all have one."""
        found = [_amount(label) for label in self.labels or ()]
        return None if not found or None in found else np.array(found, float)

    @property
    def is_quantity(self) -> bool:
        return self.labels is None or self.amounts is not None

    @cached_property
    def span(self) -> Grid:
        """The range and precision of its amounts."""
        return self.grid if self.amounts is None else Grid.of(self.amounts)

    @property
    def step(self) -> float:
        return float(10.0**-self.span.decimals)

    @property
    def tolerance(self) -> float:
        """How far an amount may lie from its exact value: half a digit, or single precision."""
        largest = max(abs(self.span.low), abs(self.span.high))
        return max(0.5001 * self.step, 3e-7 * largest * bool(self.span.decimals))

    def amount(self, values: Array) -> Array:
        """Return the numbers that these values stand for."""
        return values if self.amounts is None else lookup(self.amounts, values)

    def value(self, amounts: Array) -> Array:
        """Return the values that stand for these numbers; NaN where no category does."""
        rounded = np.round(np.where(np.isfinite(amounts), amounts, np.nan), self.span.decimals)
        if self.amounts is None:
            return np.asarray(rounded + 0.0)  # not -0.0
        same = np.abs(rounded[..., None] - self.amounts) < self.step / 2
        return np.where(same.any(axis=-1), same.argmax(axis=-1), np.nan)

    def label(self, value: float) -> Any:
        """Return a value as a schema writes it."""
        return words.number(float(value)) if self.labels is None else self.labels[int(value)]

    def parse(self, label: Any) -> float:
        """Undo `label`, with NaN for a label that the column lacks."""
        found = words.number(label) if self.labels is None else self._codes.get(_key(label))
        return np.nan if found is None else float(found)

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {_key(label): code for code, label in enumerate(self.labels or ())}


def variables_of(schema: Schema, grids: Iterable[Grid]) -> list[Variable]:
    """Return a complete schema's variables, given the grids of the numeric ones."""
    numeric, none = iter(grids), Grid.of(np.zeros(0))
    return [
        Variable(name, spec.categories, none)
        if spec.is_category
        else Variable(name, None, next(numeric))
        for name, spec in ((name, schema[name]) for name in schema.variables)
    ]


def values_of(table: EncodedTable, variable: int) -> Array:
    """Return one variable's values."""
    cells, count = table.observations.cells, len(table.positions)
    if variable >= count:
        return np.array(table.numeric[:, variable - count])
    pointers, rows, codes = cells.by_column
    values, own = np.full(cells.shape[0], np.nan), slice(*pointers[variable : variable + 2])
    values[rows[own]] = codes[own]
    return values


def status_of(table: EncodedTable, variable: int) -> Array:
    """Return one variable's `CellStatus` in each row that has no value."""
    count = len(table.positions)
    return np.asarray(
        table.states[variable] if variable < count else table.numeric_states[variable - count]
    )


def fillable(table: EncodedTable, variable: int) -> Array:
    """Mark one variable's holes, and its blanks that are holes if their gate opens."""
    count, spec = len(table.positions), _spec(table, variable)
    holes = (
        table.holes[:, variable] if variable < count else table.numeric_holes[:, variable - count]
    )
    return np.asarray(
        holes | ((status_of(table, variable) == CellStatus.UNDECIDED) & spec.is_filled)
    )


def lookup(table: Array, codes: Array) -> Array:
    """Return `table[codes]`, with NaN where the code is unknown."""
    places = np.where(np.isfinite(codes), codes, -1).astype(np.intp)
    return np.asarray(np.append(table, np.nan)[places])


def _spec(table: EncodedTable, variable: int) -> ColumnSchema:
    ids = table.observations.columns.ids
    return table.schema[
        ids.item(variable) if variable < len(ids) else table.numeric_names[variable - len(ids)]
    ]


def _key(label: Any) -> Any:
    return words.key(label, keep_case=True)


def _amount(label: Any) -> float | None:
    if not isinstance(label, str):
        return float(label) if isinstance(label, int | float) else None
    text = _OPEN_END.sub("", words.fold(label))
    return _COUNTS.get(text, words.number(text))
