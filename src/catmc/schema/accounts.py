"""How each column was read, in counts that a user can check against the table."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from catmc.data.frames import Column
from catmc.schema import words
from catmc.schema.decoding import CellStatus
from catmc.schema.encoded import EncodedTable
from catmc.schema.spec import ColumnSchema

REASONS = {
    CellStatus.SKIP_CODE: "coded as no answer",
    CellStatus.NOT_ASKED: "not asked (the column codes its non-response)",
    CellStatus.FOLLOW_UP: "not asked (follow-up question)",
    CellStatus.UNDECIDED: "not asked (follow-up question)",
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


def accounts(reading: EncodedTable) -> Iterator[Account]:
    """An account of each column that the schema and the table share."""
    index = 0
    numeric_states = dict(zip(reading.numeric_names, reading.numeric_states, strict=True))
    for (name, spec), place in zip(reading.schema.columns.items(), reading.places, strict=True):
        if place < 0:
            continue
        column = reading.columns[place]
        if not spec.is_category and spec.kind != "numeric":
            blanks = _count_blanks(column)
            left = Counter(
                {_BLANK_IN.get(spec.kind or "", f"missing in {spec.kind} column"): blanks}
            )
            yield Account(name, spec, column.notes.labels, len(column.codes) - blanks, 0, +left)
            continue
        states = reading.states[index] if spec.is_category else numeric_states[name]
        counts = np.bincount(-np.minimum(states, 0), minlength=len(CellStatus) + 1).tolist()
        left = Counter[str]()
        for state, why in REASONS.items():
            left += Counter({why: counts[-state]})
        holes = counts[-CellStatus.HOLE]
        if holes and not (spec.is_category if spec.fill is None else spec.fill):
            left["column set not to be filled"], holes = holes, 0
        spellings = reading.spellings[index] if spec.is_category else {}
        merges = [one for one in spellings.values() if len(one) > 1]
        yield Account(name, spec, column.notes.labels, counts[0], holes, left, merges)
        index += spec.is_category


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
