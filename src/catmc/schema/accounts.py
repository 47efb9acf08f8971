"""How each column was read, in counts that a user can check against the table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from catmc.data.columns import Column
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.decoding import CellStatus
from catmc.schema.encoded import EncodedTable
from catmc.schema.levels import label_of
from catmc.schema.spec import ColumnSchema

REASONS = {
    CellStatus.SKIP_CODE: "coded as no answer",
    CellStatus.NOT_ASKED: "not asked (by the column's codes, or by earlier answers)",
    CellStatus.FOLLOW_UP: "not asked (follow-up question)",
    CellStatus.EMPTY_ROW: "in rows without any answer",
    CellStatus.FORMULA: "formula, merged cell or long string",
    CellStatus.UNSEEN: "label not seen in fitting",
}
_BLANK_IN = {"tick-box": "not ticked", "empty": "column without answers"}


@dataclass(frozen=True)
class Account:
    """One column's cells: answers, holes to fill, and cells left as they are, by reason."""

    name: Any
    spec: ColumnSchema
    labels: Mapping[Any, str]  # its value labels
    answers: int
    holes: int
    left: Counter[str]
    merges: list[list[Any]] = field(default_factory=list)  # spellings, the commonest first
    markers: list[Any] = field(default_factory=list)  # what was read as a hole, blanks apart
    undecided: int = 0  # follow-ups that are holes if the fill of their gate opens them


def accounts(reading: EncodedTable) -> Iterator[Account]:
    """Yield an account of each column that the schema and the table share."""
    index = 0
    numeric_states = dict(zip(reading.numeric_names, reading.numeric_states, strict=True))
    for (name, spec), place in zip(reading.schema.columns.items(), reading.places, strict=True):
        if place < 0:
            continue
        column = reading.columns[place]
        if spec.is_category:
            spellings = reading.spellings[index].values()  # 2 and "2" are not worth a word
            merges = [one for one in spellings if len(set(map(str, one))) > 1]
            markers = hole_markers(column, reading.value_states[index])
            yield _account(name, spec, column, reading.states[index], merges, markers)
            index += 1
        elif spec.kind == "numeric":
            states = numeric_states[name]
            codes = np.unique(column.codes[(states < 0) & (states != CellStatus.SKIP_CODE.value)])
            markers = [label_of(one) for one in column.take(codes) if not words.is_blank(one)]
            yield _account(name, spec, column, states, [], markers)
        else:
            blanks = _count_blanks(column)
            left = +Counter({blank_reason(spec): blanks})
            yield Account(name, spec, column.notes.labels, len(column.codes) - blanks, 0, left)


def blank_reason(spec: ColumnSchema) -> str:
    """Return the reason why the blanks of a column that is not filled stay."""
    if spec.is_category or spec.kind == "numeric":
        return spec.why.get("fill", "not filled, by the schema or the model")
    return _BLANK_IN.get(spec.kind or "", f"missing in {spec.kind} column")


def hole_markers(column: Column, states: Sequence[int]) -> list[Any]:
    """Return the values that are read as holes, given each distinct value's state."""
    return [
        label_of(value)
        for value, state, count in zip(column.values, states, column.counts, strict=True)
        if state == CellStatus.HOLE and count and not words.is_blank(value)
    ]


def _account(
    name: Any, spec: ColumnSchema, column: Column, states: Array, merges: Any, markers: Any
) -> Account:
    counts = np.bincount(-np.minimum(states, 0), minlength=len(CellStatus) + 1).tolist()
    left = Counter({why: counts[-state] for state, why in REASONS.items() if counts[-state]})
    holes, undecided = counts[-CellStatus.HOLE], counts[-CellStatus.UNDECIDED]
    if holes + undecided and not spec.is_filled:
        left[blank_reason(spec)], holes, undecided = holes + undecided, 0, 0
    labels = column.notes.labels
    return Account(name, spec, labels, counts[0], holes, left, merges, markers, undecided)


def _count_blanks(column: Column) -> int:
    places: Any = np.arange(len(column.distinct))
    values = column.sample
    if column.many and isinstance(column.distinct, pa.Array):
        import pyarrow.compute as pc

        maybe = pc.is_null(column.distinct, nan_is_null=True)
        if isinstance(values[0] or values[1], str):
            short = pc.match_substring_regex(column.distinct.cast(pa.string()), r"^\D{0,8}$")
            maybe = pc.or_kleene(maybe, short)
        places = np.flatnonzero(maybe)
        values = column.distinct.take(places).to_pylist()
    elif column.many:
        values = column.values
    return int(column.counts[places[[words.is_hole(value) for value in values]]].sum())
