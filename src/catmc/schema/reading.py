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
from catmc.schema.numbers import number_states, spell_numbers
from catmc.schema.observations import Observations, layout_of
from catmc.schema.roles import group_numbers, with_roles
from catmc.schema.spec import ColumnSchema, Schema, suggest


@dataclass(frozen=True, eq=False, repr=False)
class EncodedTable:
    """What a fit needs from a table.

    Its *variables* are the category columns, and then the numeric and tick-box ones. A variable's
    value is a category code or a number.
    """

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
    numeric_names: Sequence[Any]
    numeric_states: Array  # (numeric columns, rows): 0 for a number, or a `CellStatus`
    numeric_holes: Array  # (rows, numeric columns) bool: the cells that may be filled

    @cached_property
    def variable_positions(self) -> list[int]:
        """Where each variable lies in the frame."""
        return [*self.positions, *map(self._place_of.__getitem__, self.numeric_names)]

    @cached_property
    def groups(self) -> Array | None:
        """A number for each row's group, if the schema names a column of groups that is here."""
        name = self.schema.groups
        place = -1 if name is None or name is False else self._place_of[name]
        return None if place < 0 else group_numbers(self.columns[place])

    @cached_property
    def _place_of(self) -> dict[Any, int]:
        return dict(zip(self.schema.columns, self.places, strict=True))

    @property
    def has_cells(self) -> bool:
        """Whether any column that can be filled has an answer."""
        fillable = [bool(self.schema[name].fill) for name in self.numeric_names]
        return bool(len(self.observations) or np.isfinite(self.numeric[:, fillable]).any())

    def require_cells(self) -> None:
        if not self.has_cells:
            kinds = ", ".join(sorted({str(spec.kind) for spec in self.schema.columns.values()}))
            raise InputError(
                f"There are no observed cells in any column of categories (kinds found: {kinds}). "
                'If one holds categories, give it kind = "ordinal" or "nominal" in a schema.'
            )

    def masked(self, mask: Any) -> Array:
        """Return (rows, variables) where a boolean frame or array of the table's shape is true."""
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
        return np.asarray(cells[:, self.variable_positions].astype(bool))

    def filled(self, rows: Array, variables: Array, values: Array) -> Any:
        """Return a table like the input, with these cells set to these codes or numbers."""
        return self.frame.changed(self.changes(rows, variables, values))

    def changes(self, rows: Array, variables: Array, values: Array) -> dict[int, Change]:
        """Return the same cells by frame column, spelled as that column spells its own."""
        places = self.variable_positions
        narrow = np.uint16 if len(places) < 1 << 16 else np.int32  # sorts in linear time
        order = np.argsort(np.asarray(variables).astype(narrow), kind="stable")
        rows, values = np.asarray(rows)[order], np.asarray(values)[order]
        counts = np.bincount(np.asarray(variables, np.intp), minlength=len(places))
        ends = np.cumsum(counts).tolist()
        changes = {}
        for variable in np.flatnonzero(counts).tolist():
            part = slice(ends[variable] - counts[variable], ends[variable])
            if variable < len(self.positions):
                codes = values[part].astype(np.intp)
                used = np.bincount(codes) > 0
                spelled = [self.spelling(variable, code) for code in np.flatnonzero(used).tolist()]
                choices = (np.cumsum(used) - 1)[codes]
            else:
                numbers, choices = np.unique(values[part].astype(float), return_inverse=True)
                spelled = spell_numbers(self.columns[places[variable]], numbers)
            changes[places[variable]] = Change(rows[part], choices, spelled)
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
    schema = Schema.of(schema)
    stated = stated_columns(names, schema, missing)
    drafts = [guess(*one) for one in zip(names, columns, stated, strict=True)]
    settle(drafts, names, columns)
    specs = {name: draft.spec for name, draft in zip(names, drafts, strict=True)}
    for name, spec in specs.items():
        if spec.kind == "numeric" and spec.fill is None:
            specs[name] = replace(spec, fill=schema.numbers)
    schema = with_roles(replace(schema, columns=specs), dict(zip(names, columns, strict=True)))
    return _read(frame, columns, schema, range(len(names)), guessing=True)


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
    return _read(frame, list(frame.columns()), schema, places, guessing=False)


def _read(
    frame: Frame,
    columns: Sequence[Column],
    schema: Schema,
    places: Sequence[int],
    guessing: bool,
) -> EncodedTable:
    specs = dict(schema.columns)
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
    numeric_states = np.empty(numeric.shape[::-1], np.int8)
    for index, (name, cells) in enumerate(zip(features, numeric_states, strict=True)):
        column = columns[place_of[name]]
        numeric[:, index] = numbers = numbers_of(column, specs[name])
        cells[:] = number_states(column, specs[name], numbers)
        if (locked := column.notes.locked) is not None:
            cells[locked[cells[locked] == CellStatus.HOLE]] = CellStatus.FORMULA
    numeric_holes = (numeric_states.T == CellStatus.HOLE) & np.array(
        [bool(specs[n].fill) for n in features], bool
    )
    layout = layout_of(scales or [Scale((), False)], column_scale)
    observations = Observations(
        Cells.from_codes(by_row, layout), Vocabulary(frame.row_ids()), Vocabulary(names), scales
    )
    way_back = (
        frame,
        columns,
        places,
        positions,
        value_states,
        features,
        numeric_states,
        numeric_holes,
    )
    return EncodedTable(
        replace(schema, columns=specs), observations, numeric, holes, states, *way_back
    )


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
            unknown = np.isin(given, (CellStatus.HOLE, CellStatus.UNDECIDED))
            closed = ((given < 0) & ~unknown) | np.isin(given, codes)
            cells[unknown & (cells == CellStatus.HOLE)] = CellStatus.UNDECIDED
            cells[closed & np.isin(cells, (CellStatus.HOLE, CellStatus.UNDECIDED))] = (
                CellStatus.FOLLOW_UP
            )
