"""Reading one line per cell. Frames, sparse matrices, files and the cluster all come here."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from catmc.data.frames import Column, whole_if_possible
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.decoding import refuse_unlisted, states_of
from catmc.schema.guessing import guess
from catmc.schema.spec import ColumnSchema

_WHOLE = re.compile(r"(?:0|-?[1-9]\d{0,17})(?:\.0)?", re.ASCII)

Duplicates = Literal["error", "first", "last"]
# Distinct ids, and each line's position among them.
Ids = tuple[Vocabulary, Array]


@dataclass(frozen=True, eq=False)
class Values:
    """The value column of long data, which is always on one scale."""

    column: Column
    spec: ColumnSchema
    states: list[int]  # of its distinct values: a category code, or a `CellStatus`

    @classmethod
    def read(cls, name: Any, column: Column, stated: ColumnSchema) -> "Values":
        """Read it by the rules for a table's column of categories."""
        if any(isinstance(value, float) and abs(value) == np.inf for value in column.sample):
            raise InputError("The values include an infinity. Replace it, or make it missing.")
        spec = guess(name, column, stated, categories=True).spec
        if not spec.is_category:
            raise InputError(
                f"There are no observed cells: column {name!r} is of kind {spec.kind}."
            )
        states = states_of(column, spec)
        refuse_unlisted(name, column, states)
        return cls(column, spec, states)

    @property
    def scale(self) -> Scale:
        return Scale(self.spec.categories or (), self.spec.ordered, self.spec.declared)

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
        raise InputError(f"Row, column and value must be different columns, not {wanted}.")


def read_ids(
    name: Any, column: Column, place: Callable[[int], str] = lambda line: f"Line {line + 1}"
) -> Ids:
    """Return a column's sorted ids, as typed. `place` names a line that has none."""
    ids, positions = column.factorize()
    if positions.min(initial=0) < 0:
        where = place(int(positions.argmin()))
        raise InputError(f"{where} has no {name!r}. Give it one, or drop the line.")
    return Vocabulary(ids, name), positions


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
