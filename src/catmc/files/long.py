"""Files of one line per cell: (row, column, value)."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from catmc.data.frames import Change, Column
from catmc.data.observations import Duplicates, Observations
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.errors import InputError
from catmc.files.document import Document
from catmc.files.listings import take
from catmc.files.tables import to_array
from catmc.kernels.jit import Array
from catmc.schema import Schema, State, words
from catmc.schema.accounts import REASONS, Account
from catmc.schema.decoding import spellings_of
from catmc.schema.naming import stated_columns, unique_names
from catmc.schema.reading import read_values

_WHOLE = re.compile(r"(?:0|-?[1-9]\d{0,17})(?:\.0)?", re.ASCII)
_ROW_NAME = re.compile(r"(?:user|row|customer|person|rater|reviewer|voter|u)[ _.]?(?:id)?")
_COLUMN_NAME = re.compile(
    r"(?:item|col|column|movie|film|product|book|song|question|variable|i)[ _.]?(?:id)?"
)


@dataclass(frozen=True, eq=False)
class LongData:
    """The cells of a long file, and its lines that have no value."""

    observations: Observations
    positions: tuple[int, int, int]  # of the row, column and value in the file
    account: Account  # of the values
    spellings: dict[int, list[Any]]  # of each category, the commonest first
    blank_lines: Array
    blank_cells: tuple[Array, Array]  # their rows and columns
    kept_cells: tuple[Array, Array]  # those that hold a code such as "N/A"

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
) -> LongData:
    """Read the three columns, each given by name or by position from 1."""
    row, column, value = map(document.position, columns)
    if len({row, column, value}) < 3:
        raise InputError(f"--long needs three different columns, not {','.join(columns)}.")
    document.cell_columns = row, column, value
    names = unique_names(document.names)
    stated = stated_columns(names, Schema.of(schema), missing)[value]
    cells = document.columns([value, column, row])
    row_ids, rows = read_ids(document, names[row], cells.pop())
    column_ids, places = read_ids(document, names[column], cells.pop())
    spec, value_states = read_values(names[value], cells[0], stated)
    states = np.array(value_states, np.int16)[cells[0].codes]
    labels = cells[0].notes.labels
    spellings = spellings_of(cells.pop(), value_states)
    unseen = np.flatnonzero(states < 0)
    holes = (states[unseen] == State.HOLE) & (spec.fill is not False)
    blank, kept = unseen[holes], unseen[~holes]
    others = (rows[blank], places[blank]), (rows[kept], places[kept])
    if len(unseen):
        seen = states >= 0
        rows, places, states = rows[seen], places[seen], states[seen]
    scale = Scale(spec.categories or (), spec.ordered, spec.declared)
    observations = Observations.from_positions(
        row_ids, column_ids, scale, rows, places, states, duplicates=duplicates
    )
    left = +Counter({REASONS[State.SKIP_CODE]: len(kept)})
    merges = [one for one in spellings.values() if len(one) > 1]
    account = Account(names[value], spec, labels, len(states), len(blank), left, merges)
    return LongData(observations, (row, column, value), account, spellings, blank, *others)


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


def read_ids(
    document: Document, name: Any, column: Column, like: Vocabulary | None = None
) -> tuple[Vocabulary, Array]:
    """The sorted ids of a column, and each line's position among them.

    Text becomes whole numbers only if no id would change, as 007 would, and `like` has numbers.
    """
    text = like is not None and len(like) > 0 and isinstance(like.ids[0], str)
    distinct = column.distinct
    typed = isinstance(distinct, pa.Array) and pa.types.is_integer(distinct.type)
    if typed and not distinct.null_count and not text:
        ids = as_ids(np.from_dlpack(distinct))
    else:
        values = [value.strip() if isinstance(value, str) else value for value in column.values]
        blank = [place for place, value in enumerate(values) if words.is_blank(value)]
        if blank and len(lines := np.flatnonzero(np.isin(column.codes, blank))):
            raise InputError(
                f"{document.name}, {document.place(lines[0])}, has no {name!r}. "
                "Give it one, or drop the line."
            )
        for place in blank:  # an unused level
            values[place] = values[column.codes[0]]
        spelled = [str(words.number(v) if isinstance(v, float) else v) for v in values]
        if not text and all(map(_WHOLE.fullmatch, spelled)):
            ids = np.array([int(one.removesuffix(".0")) for one in spelled], np.int64)
        else:
            ids = np.array(spelled, object)
    ids, positions = np.unique(ids, return_inverse=True)
    return Vocabulary(ids, str(name)), positions.astype(np.int32)[column.codes]


def long_columns(names: Sequence[Any], columns: Sequence[Column]) -> tuple[int, int, int] | None:
    """The row, column and value positions, if a table is plainly one line per cell.

    Two columns must name each line between them, far more often than by chance or under telling
    names, and just one other column must hold categories.
    """
    if not 3 <= len(columns) <= 6:
        return None
    count = len(columns[0].codes)
    for row, column in combinations(range(len(columns)), 2):
        pair = columns[row], columns[column]
        if any(words.is_blank(value) for one in pair for value in one.sample):
            continue
        folded = [words.fold(str(names[position])) for position in (row, column)]
        if _ROW_NAME.fullmatch(folded[1]):
            row, column, folded = column, row, folded[::-1]
        told = bool(_ROW_NAME.fullmatch(folded[0]) and _COLUMN_NAME.fullmatch(folded[1]))
        others = [position for position in range(len(columns)) if position not in (row, column)]
        few = [p for p in others if len(columns[p].distinct) <= min(101, max(count / 2, 6))]
        if len(few) != 1 and not (told and (few or len(others) == 1)):
            continue
        cells = pair[0].codes[:200_000].astype(np.int64) << 32 | pair[1].codes[:200_000]
        repeats = len(cells) - len(np.unique(cells))
        shares = [np.bincount(one.codes[:200_000]) / len(cells) for one in pair]
        by_chance = len(cells) ** 2 / 2 * np.prod([share @ share for share in shares])
        sizes = [len(one.distinct) for one in pair]
        both_ids = min(sizes) > 100 and max(sizes) < count / 2 and repeats <= by_chance / 3
        if (told and 10 * repeats < len(cells) and len(few) < 3) or both_ids:
            return row, column, (few or others)[0]
        if by_chance >= 8 and repeats <= 0.03 * by_chance:
            return row, column, few[0] if few else others[0]
    return None
