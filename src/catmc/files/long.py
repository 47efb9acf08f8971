"""Files of one line per cell: (row, column, value), or (row, column) for clicks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from catmc.data.columns import Column
from catmc.data.frames import Change
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.files.document import Document
from catmc.files.listings import take
from catmc.files.tables import to_array
from catmc.runtime.jit import Array
from catmc.schema import CellStatus, ColumnSchema, EncodedTable, Schema, long
from catmc.schema.accounts import REASONS, Account, hole_markers
from catmc.schema.decoding import spellings_of, states_of
from catmc.schema.long import Ids, Values
from catmc.schema.naming import stated_columns, unique_names
from catmc.schema.numbers import spell_numbers
from catmc.schema.observations import Duplicates, Observations


@dataclass(frozen=True, eq=False)
class LongData:
    """The cells of a long file, and its lines that have no value."""

    observations: Observations
    positions: tuple[int, ...]  # of the row, the column and any value in the file
    account: Account  # of the values
    spellings: dict[int, list[Any]]  # of each category, the commonest first
    blank_lines: Array
    blank_cells: tuple[Array, Array]  # their rows and columns
    kept_cells: tuple[Array, Array]  # those that hold a code such as "N/A"
    blank_times: Array | None = None

    def spelled(self) -> list[Any]:
        """How the file writes each category."""
        labels = self.observations.scales[0].labels
        return [self.spellings.get(code, [label])[0] for code, label in enumerate(labels)]

    def new_lines(self, rows: Array, columns: Array, categories: Array) -> dict[int, Column]:
        """Cells as further lines, by the file's column."""
        ids = self.observations.rows.ids.tolist(), self.observations.columns.ids.tolist()
        cells = Column(ids[0], rows), Column(ids[1], columns), Column(self.spelled(), categories)
        return dict(zip(self.positions, cells, strict=True))

    def changes(self, lines: Array, categories: Array) -> dict[int, Change]:
        return {self.positions[2]: Change(lines, categories, self.spelled())} if len(lines) else {}


def read_long(
    document: Document,
    columns: Sequence[str],
    schema: Any = None,
    missing: Any = (),
    duplicates: Duplicates = "error",
    time: str | None = None,
) -> LongData:
    """Read the row, the column, any value and any time, each by name or by position from 1."""
    row, column, *value = positions = tuple(document.cell_positions(columns))
    document.cell_columns = positions
    names, times = unique_names(document.names), None
    if time is not None:
        if (when := document.position(time)) in positions:
            raise InputError(f"--time names {time!r}, which --long names too. Give another column.")
        times = long.read_times(names[when], document.columns([when])[0])
    stated = stated_columns(names, Schema.of(schema), missing)
    cells = document.columns([*value, column, row])
    rows = read_ids(document, names[row], cells.pop())
    places = read_ids(document, names[column], cells.pop())
    name = names[value[0]] if value else "(clicks)"
    values = (
        Values.read(name, cells.pop(), stated[value[0]]) if value else Values.clicks(len(rows[1]))
    )
    observations = Observations.from_lines(rows, places, values, duplicates, times)
    states, spec = values.by_line(), values.spec
    unseen = np.flatnonzero(states < 0)
    holes = (states[unseen] == CellStatus.HOLE) & (spec.fill is not False)
    blank, kept = unseen[holes], unseen[~holes]
    others = [(rows[1][lines], places[1][lines]) for lines in (blank, kept)]
    left = +Counter({REASONS[CellStatus.SKIP_CODE]: len(kept)})
    spellings, labels = _spellings(values), values.column.notes.labels
    merges = [one for one in spellings.values() if len(one) > 1]
    answers = len(states) - len(unseen)
    account = Account(
        name,
        spec,
        labels,
        answers,
        len(blank),
        left,
        merges,
        markers=hole_markers(values.column, values.states),
    )
    blank_times = None if times is None else times[blank]
    return LongData(
        observations, positions, account, spellings, blank, others[0], others[1], blank_times
    )


def _spellings(values: Values) -> dict[int, list[Any]]:
    if values.numbers is None:
        return spellings_of(values.column, values.states)
    means = spell_numbers(values.column, np.array(values.scale.labels, float))
    return {code: [mean] for code, mean in enumerate(means)}


def read_cells(document: Document, rows: Vocabulary, columns: Vocabulary) -> tuple[Array, Array]:
    """Return each line's row id and column id: under the fitted names, or first and second."""
    names, sides = [rows.name or "row", columns.name or "column"], []
    if len(document.names) < 2:
        raise InputError(f"{document.name} has one column. Give a row id and a column id a line.")
    named = set(names) <= set(document.names)
    positions = [document.names.index(name) for name in names] if named else [0, 1]
    for name, column, like in zip(names, document.columns(positions), (rows, columns), strict=True):
        ids, places = read_ids(document, name, column, like)
        sides.append(ids.ids[places])
    return sides[0], sides[1]


def read_listed_cells(document: Document, table: EncodedTable, policy: Duplicates) -> Observations:
    """Read lines of row, column and value. Each value is read as its column of `table` is."""
    row, column, value = document.columns(range(3))
    rows = read_ids(document, document.names[0], row, table.observations.rows)
    names, places = read_ids(document, document.names[1], column, table.observations.columns)
    labels: dict[Any, int] = {}
    codes = np.full((len(names), len(value.values)), -1)
    for name, line in zip(names.ids.tolist(), codes, strict=True):
        spec = table.schema.columns.get(name)
        if spec is None or not spec.is_category:
            raise InputError(
                f"{document.name} names {name!r}, which is not a column of categories in the data. "
                "Give lines of row, column and value, or a table with the data's columns."
            )
        for place, state in enumerate(states_of(value, spec)):
            if state >= 0 or state == CellStatus.UNSEEN:
                label = (spec.categories or ())[state] if state >= 0 else None
                line[place] = labels.setdefault(label, len(labels))
    found = Column([*labels, None], codes[places, value.codes])
    values = Values(found, ColumnSchema("nominal?", tuple(labels)), [*range(len(labels)), -1])
    return Observations.from_lines(rows, (names, places), values, policy)


def read_features(document: Document, ids: Vocabulary) -> Any:
    """An Arrow table of features. The ids are under their fitted name, or in the first column."""
    names = [str(name) for name in unique_names(document.names)]
    key = names.index(ids.name) if ids.name in names else 0
    columns = document.columns(range(len(names)))
    own, positions = read_ids(document, names[key], columns.pop(key), ids)
    table = {ids.name or names[key]: take(own.ids, positions)}
    del names[key]
    return pa.table(
        table | {n: to_array(c, typed=True) for n, c in zip(names, columns, strict=True)}
    )


def read_ids(document: Document, name: Any, column: Column, like: Vocabulary | None = None) -> Ids:
    """Return the sorted ids of a file's column, and each line's position among them."""
    typed = long.parse_ids(column, like)
    return long.read_ids(str(name), typed, lambda line: f"{document.name}, {document.place(line)},")
