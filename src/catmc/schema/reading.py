"""A table read by its schema: the answers, the holes, and the way back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from catmc.data.cells import Cells
from catmc.data.frames import Change, Column, Frame, as_frame
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.across import settle
from catmc.schema.decoding import CellStatus, numbers_of, refuse_unlisted, spellings_of, states_of
from catmc.schema.follow_ups import find_follow_ups
from catmc.schema.guessing import guess
from catmc.schema.naming import stated_columns, unique_names
from catmc.schema.observations import Observations, layout_of
from catmc.schema.spec import ColumnSchema, Schema, suggest


@dataclass(frozen=True, eq=False, repr=False)
class EncodedTable:
    """What a fit needs from a table. Column positions count the category columns only."""

    schema: Schema
    observations: Observations
    numeric: Array  # (rows, numeric and tick-box columns) float64, NaN where missing
    holes: Array  # (rows, category columns) bool: the cells that may be filled
    states: Array  # (category columns, rows): a category code, or a `CellStatus`
    frame: Frame
    columns: Sequence[Column]  # every column of the frame
    places: Sequence[int]  # where each column of the schema lies in the frame, or -1
    positions: Sequence[int]  # where each category column lies in the frame
    value_states: Sequence[list[int]]  # the state of each category column's distinct values

    def require_cells(self) -> None:
        if not len(self.observations):
            kinds = ", ".join(sorted({str(spec.kind) for spec in self.schema.columns.values()}))
            raise InputError(
                f"There are no observed cells in any column of categories (kinds found: {kinds}). "
                'If one holds categories, give it kind = "ordinal" or "nominal" in a schema.'
            )

    def masked_holes(self, mask: Any) -> Array:
        """`holes`, where a boolean frame or array of the table's shape is true."""
        shape = (self.frame.row_count, len(self.frame.names))
        names = getattr(mask, "column_names", getattr(mask, "columns", None))
        cells = np.asarray(mask)
        if cells.shape != shape or cells.dtype.kind not in "biuO":
            raise InputError(
                f"mask has shape {cells.shape} and type {cells.dtype}. Give true or false for each "
                f"of the table's {shape[0]} x {shape[1]} cells."
            )
        if self.frame.named and names is not None and list(names) != list(self.frame.names):
            raise InputError("mask has other columns than the table, or another order. Align it.")
        return np.asarray(self.holes & cells[:, self.positions].astype(bool))

    def filled(self, rows: Array, columns: Array, categories: Array) -> Any:
        """A table like the input, with these cells set to these category codes."""
        return self.frame.changed(self.changes(rows, columns, categories))

    def changes(self, rows: Array, columns: Array, categories: Array) -> dict[int, Change]:
        """The same cells by frame column, spelled as that column most often spells them."""
        narrow = np.uint16 if len(self.positions) < 1 << 16 else np.int32  # sorts in linear time
        order = np.argsort(np.asarray(columns).astype(narrow), kind="stable")
        rows, categories = np.asarray(rows)[order], np.asarray(categories, np.intp)[order]
        counts = np.bincount(np.asarray(columns, np.intp), minlength=len(self.positions))
        ends = np.cumsum(counts).tolist()
        changes = {}
        for column in np.flatnonzero(counts).tolist():
            part = slice(ends[column] - counts[column], ends[column])
            used = np.bincount(categories[part]) > 0
            values = [self.spelling(column, code) for code in np.flatnonzero(used).tolist()]
            choices = (np.cumsum(used) - 1)[categories[part]]
            changes[self.positions[column]] = Change(rows[part], choices, values)
        return changes

    def spelling(self, column: int, code: int) -> Any:
        """How a category is written in this column, or else in others on its scale."""
        own = self.spellings[column]
        if code in own:
            return own[code][0]
        label = self.observations.scale_of(column).labels[code]
        if not any(isinstance(values[0], str) for values in own.values()):
            return label
        scale = int(self.observations.cells.layout.column_scale[column])
        return self._text_spellings.get((scale, code), str(label))

    @cached_property
    def spellings(self) -> list[dict[int, list[Any]]]:
        """For each category column and code: the spellings it holds, the commonest first."""
        pairs = zip(self.positions, self.value_states, strict=True)
        return [spellings_of(self.columns[position], states) for position, states in pairs]

    @cached_property
    def _text_spellings(self) -> dict[tuple[int, int], str]:
        scales = self.observations.cells.layout.column_scale.tolist()
        return {
            (scale, code): values[0]
            for scale, spellings in zip(scales, self.spellings, strict=True)
            for code, values in spellings.items()
            if isinstance(values[0], str)
        }


def read_table(table: Any, schema: Any = None, missing: Iterable[Any] | Any = ()) -> EncodedTable:
    """Read a frame or a 2-D array, guessing whatever `schema` does not state.

    `schema` is a `Schema`, a mapping or the path of a TOML file. `missing` lists further codes
    that are holes, each as CODE or "COLUMN=CODE", or maps columns to their codes.
    """
    reading = survey_table(table, schema, missing)
    reading.require_cells()
    return reading


def survey_table(table: Any, schema: Any = None, missing: Iterable[Any] | Any = ()) -> EncodedTable:
    """As `read_table`, but a table with nothing to fit is no error."""
    frame = as_frame(table)
    if not frame.row_count or not frame.names:
        raise InputError("There are no observed cells: the table has no rows or no columns.")
    names, columns = unique_names(frame.names), list(frame.columns())
    stated = stated_columns(names, Schema.of(schema), missing)
    drafts = [guess(*one) for one in zip(names, columns, stated, strict=True)]
    settle(drafts, names, columns)
    specs = {name: draft.spec for name, draft in zip(names, drafts, strict=True)}
    return _read(frame, columns, specs, range(len(names)), guessing=True)


def reread_table(table: Any, schema: Schema) -> EncodedTable:
    """Read new rows by a fitted schema. A label that it lacks is kept, and says nothing."""
    frame = as_frame(table)
    wanted = list(schema.columns)
    positional = not frame.named or wanted == list(range(len(wanted)))
    by_name = {str(name): place for place, name in enumerate(unique_names(frame.names))}
    places = [by_name.get(str(name), -1) for name in wanted]
    if (positional and min(places) < 0) or not frame.named:
        if len(frame.names) != len(wanted):
            raise InputError(
                f"The table has {len(frame.names)} columns, but the fitted one had {len(wanted)}."
            )
        places = list(range(len(wanted)))
    for name, place in zip(wanted, places, strict=True):
        if place < 0 and (schema[name].is_category or schema[name].is_feature):
            raise InputError(
                f"The table lacks the fitted column {name!r}. Add it, even if it is empty."
            )
    return _read(frame, list(frame.columns()), dict(schema.columns), places, guessing=False)


def _read(
    frame: Frame,
    columns: Sequence[Column],
    specs: dict[Any, ColumnSchema],
    places: Sequence[int],
    guessing: bool,
) -> EncodedTable:
    place_of = dict(zip(specs, places, strict=True))
    names = [name for name, spec in specs.items() if spec.is_category]
    positions = [place_of[name] for name in names]
    scales, column_scale = _scales([specs[name] for name in names])
    narrow = max(map(len, scales), default=0) < 128
    states = np.empty((len(names), frame.row_count), np.int8 if narrow else np.int16)
    value_states = []
    for name, position, cells in zip(names, positions, states, strict=True):
        column = columns[position]
        value_states.append(states_of(column, specs[name]))
        if guessing and CellStatus.UNSEEN in value_states[-1]:
            refuse_unlisted(name, column, value_states[-1])
        np.array(value_states[-1], states.dtype).take(column.codes, out=cells, mode="clip")
        if (locked := column.notes.locked) is not None:
            cells[locked[cells[locked] == CellStatus.HOLE]] = CellStatus.FORMULA
    if guessing:
        _add_follow_ups(specs, names, states, [columns[position] for position in positions])
    _mark_follow_ups(specs, names, states)
    by_row = np.ascontiguousarray(states.T)
    holes = by_row == CellStatus.HOLE
    holes[:, [specs[name].fill is False for name in names]] = False
    features = [name for name, spec in specs.items() if spec.is_feature]
    numeric = np.empty((frame.row_count, len(features)))
    for index, name in enumerate(features):
        numeric[:, index] = numbers_of(columns[place_of[name]], specs[name])
    layout = layout_of(scales or [Scale((), False)], column_scale)
    observations = Observations(
        Cells.from_codes(by_row, layout), Vocabulary(frame.row_ids()), Vocabulary(names), scales
    )
    way_back = frame, columns, places, positions, value_states
    return EncodedTable(Schema(specs), observations, numeric, holes, states, *way_back)


def _scales(specs: Sequence[ColumnSchema]) -> tuple[tuple[Scale, ...], Array]:
    """The distinct scales, and the one that each column is on."""
    places: dict[tuple[Any, ...], int] = {}
    column_scale = []
    for spec in specs:
        labels = spec.categories or ()
        # True equals 1, and a column of truth values is not on the scale 0, 1.
        key = (labels, spec.ordered, spec.declared, isinstance(labels[0], bool))
        column_scale.append(places.setdefault(key, len(places)))
    return tuple(Scale(*key[:3]) for key in places), np.array(column_scale, np.int32)


def _add_follow_ups(
    specs: dict[Any, ColumnSchema], names: Sequence[Any], states: Array, columns: Sequence[Column]
) -> None:
    labels = [specs[name].categories or () for name in names]
    answers = [
        [column.notes.labels.get(label, label) for label in own] if column.notes.labels else own
        for own, column in zip(labels, columns, strict=True)
    ]
    for follow_up, gates in find_follow_ups(states, answers).items():
        spec = specs[names[follow_up]]
        if spec.skip_when is None and "" not in spec.missing:
            found = {names[g]: tuple(labels[g][code] for code in gates[g]) for g in gates}
            specs[names[follow_up]] = replace(spec, skip_when=found)


def _mark_follow_ups(
    specs: Mapping[Any, ColumnSchema], names: Sequence[Any], states: Array
) -> None:
    """Keep a follow-up blank unless an answer to each of its gates shows that it was asked."""
    index_of = {str(name): index for index, name in enumerate(names)}
    for name, cells in zip(names, states, strict=True):
        for gate, answers in (specs[name].skip_when or {}).items():
            place = f"In the schema, columns.{name}.skip_when"
            if str(gate) not in index_of:
                raise InputError(
                    f"{place} names {gate!r}, which is not a column of categories. "
                    + suggest(gate, names)
                )
            labels = specs[names[index_of[str(gate)]]].categories or ()
            known = {words.key(label, keep_case=True): code for code, label in enumerate(labels)}
            for answer in answers:
                if words.key(answer, keep_case=True) not in known:
                    raise InputError(f"{place}.{gate} lists {answer!r}. {suggest(answer, labels)}")
            codes = [known[words.key(answer, keep_case=True)] for answer in answers]
            given = states[index_of[str(gate)]]
            closed = (given < 0) | np.isin(given, codes)
            cells[closed & (cells == CellStatus.HOLE)] = CellStatus.FOLLOW_UP
