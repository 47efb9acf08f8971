"""Reading one line per cell. Frames, sparse matrices, files and the cluster all come here."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from catmc.data.columns import Column, whole_if_possible
from catmc.data.scale import Scale
from catmc.data.times import as_times
from catmc.data.vocabulary import Vocabulary, merge_forms
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema import continuous, words
from catmc.schema.decoding import numbers_of, refuse_unlisted, states_of
from catmc.schema.guessing import guess
from catmc.schema.numbers import number_states
from catmc.schema.spec import ColumnSchema

_WHOLE = re.compile(r"(?:0|-?[1-9]\d{0,17})(?:\.0)?", re.ASCII)

CLICK = "clicked"  # the one label of long data that has no values

Duplicates = Literal["error", "first", "last"]
# Distinct ids, and each line's position among them.
Ids = tuple[Vocabulary, Array]


@dataclass(frozen=True, eq=False)
class Values:
    """The value column of long data, which is always on one scale."""

    column: Column
    spec: ColumnSchema
    states: list[int]  # of its distinct values: a category code, or a `CellStatus`
    numbers: Array | None = None  # its distinct values, if they are continuous
    edges: tuple[float, ...] = ()  # between their levels

    @classmethod
    def clicks(cls, lines: int) -> "Values":
        """Return the values of lines that have none."""
        column = Column([CLICK], np.zeros(lines, np.uint8))
        return cls(column, ColumnSchema("ordinal", (CLICK,)), [0])

    @classmethod
    def read(cls, name: Any, column: Column, stated: ColumnSchema) -> "Values":
        """Read it by the rules for a table's column: as categories, or else as numbers."""
        if any(isinstance(value, float) and abs(value) == np.inf for value in column.sample):
            raise InputError("The values include an infinity. Replace it, or make it missing.")
        if continuous.is_continuous(column, stated):
            return cls._measured(column, guess(name, column, replace(stated, kind="numeric")).spec)
        spec = guess(name, column, stated, categories=True).spec
        if not spec.is_category:
            raise InputError(
                f"There are no observed cells: column {name!r} is of kind {spec.kind}."
            )
        states = states_of(column, spec)
        refuse_unlisted(name, column, states)
        return cls(column, spec, states)

    @classmethod
    def _measured(cls, column: Column, spec: ColumnSchema) -> "Values":
        each = Column(column.distinct, np.arange(len(column.distinct)))
        numbers = numbers_of(each, spec)
        if np.isnan(numbers).all():
            raise InputError("There are no observed cells: no value is a number.")
        scale = continuous.quantile_scale(numbers, column.counts)
        states = number_states(each, spec, numbers) + continuous.levels_of(scale, numbers).clip(0)
        return cls(
            column, replace(spec, categories=scale.labels), states.tolist(), numbers, scale.edges
        )

    @property
    def scale(self) -> Scale:
        labels = self.spec.categories or ()
        if self.numbers is not None:
            return Scale(labels, True, True, self.edges)
        return Scale(labels, self.spec.ordered, self.spec.declared)

    def by_line(self) -> Array:
        """Return each line's category code or `CellStatus`."""
        return np.asarray(np.array(self.states, np.int16)[self.column.codes])


def stated_categories(categories: Sequence[Any] | None) -> ColumnSchema:
    """Return the schema that the `categories` argument states."""
    if categories is None:
        return ColumnSchema()
    labels = tuple(map(whole_if_possible, categories))
    if len(set(labels)) < len(labels):
        raise InputError(f"The categories {list(labels)} repeat a label. List each once.")
    return ColumnSchema("ordinal", labels)


def check_names(names: Sequence[Any], *wanted: Any) -> None:
    """Refuse columns that the frame lacks, or that are named twice."""
    for name in wanted:
        if name not in names:
            raise InputError(f"The frame has no column {name!r}. Its columns are {list(names)}.")
    if len(set(wanted)) < len(wanted):
        raise InputError(f"Row, column, value and time must be different columns, not {wanted}.")


def read_ids(
    name: Any, column: Column, place: Callable[[int], str] = lambda line: f"Line {line + 1}"
) -> Ids:
    """Return a column's sorted ids, as typed. `place` names a line that has none."""
    ids, positions = column.factorize()
    if positions.min(initial=0) < 0:
        where = place(int(positions.argmin()))
        raise InputError(f"{where} has no {name!r}. Give it one, or drop the line.")
    merged, places = merge_forms(ids)
    return Vocabulary(merged, name), positions if merged is ids else places[positions]


def read_times(name: Any, column: Column) -> Array:
    """Return each line's time, or NaN."""
    return np.asarray(as_times(column.distinct, name)[column.codes])


def parse_ids(column: Column, like: Vocabulary | None = None) -> Column:
    """Return a file's column of ids as whole numbers, or else as trimmed text.

    They are numbers only if no id would change, as 007 would, and `like` is not text.
    """
    text = like is not None and len(like) > 0 and isinstance(like.ids[0], str)
    if not text and str(getattr(column.distinct, "type", "")).startswith(("int", "uint")):
        return column
    spelled = [
        None if words.is_blank(value) else str(whole_if_possible(value)).strip()
        for value in column.values
    ]
    if text or not all(one is None or _WHOLE.fullmatch(one) for one in spelled):
        return Column(spelled, column.codes, column.ordered)
    numbers = [None if one is None else int(one.removesuffix(".0")) for one in spelled]
    return Column(numbers, column.codes, column.ordered)
