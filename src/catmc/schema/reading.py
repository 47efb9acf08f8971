"""Reading a table: by rules that guess its schema, or by the schema of a fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from catmc.data.cells import Cells
from catmc.data.columns import Column
from catmc.data.frames import Frame, as_frame
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema import bookkeeping
from catmc.schema.across import settle
from catmc.schema.decoding import (
    HOLE,
    CellStatus,
    numbers_of,
    refuse_unlisted,
    states_of,
)
from catmc.schema.encoded import EncodedTable
from catmc.schema.follow_ups import with_follow_ups
from catmc.schema.gates import mark_follow_ups
from catmc.schema.guessing import Draft, guess
from catmc.schema.markers import Markers
from catmc.schema.naming import stated_columns, unique_names
from catmc.schema.numbers import number_states
from catmc.schema.observations import Observations, layout_of
from catmc.schema.roles import with_roles
from catmc.schema.spec import ColumnSchema, Schema
from catmc.schema.withholding import almost_empty, block_labels, with_fill, withheld


def read_table(table: Any, schema: Any = None, missing: Iterable[Any] | Any = ()) -> EncodedTable:
    """Read a frame or a 2-D array, guessing whatever `schema` does not state.

    Parameters
    ----------
    table : frame or array
        A pandas, polars or pyarrow table, or a 2-D NumPy array.
    schema : Schema, mapping or path, optional
        What is known of the columns. A path is that of a TOML file.
    missing : list or mapping
        Further codes that are holes, each as CODE or "COLUMN=CODE"; or each column's codes.

    Returns
    -------
    EncodedTable
        The complete `schema`, and the `holes` and `numeric_holes` that would be filled.

    Examples
    --------
    >>> import pyarrow as pa
    >>> reading = read_table(pa.table({"mood": ["Good", "Poor", None, "Good"]}))
    >>> reading.schema["mood"].categories, int(reading.holes.sum())
    (('Poor', 'Good'), 1)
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
    stated = dict(zip(names, stated_columns(names, schema, missing), strict=True))
    by_name = dict(zip(names, columns, strict=True))
    specs = _guess_columns(by_name, stated, schema.numbers)
    schema = replace(schema, columns=specs, fill_empty_rows=bool(schema.fill_empty_rows))
    schema = with_roles(schema, by_name)
    encoded = _encode(frame, columns, schema, range(len(names)), guessing=True)
    encoded = _revised(encoded, with_follow_ups(schema.columns, encoded.decoded(), stated))
    encoded = _marked(encoded)
    sparse: dict[Any, ColumnSchema] = {}
    for rule in (almost_empty, block_labels) if frame.named else ():
        sparse |= rule(encoded.schema, encoded.decoded(), stated)
    # Such a column may be a gate, whose holes no longer leave its follow-ups undecided.
    return _marked(_revised(encoded, sparse)) if sparse else encoded


def _guess_columns(
    columns: Mapping[Any, Column], stated: Mapping[Any, ColumnSchema], numbers: bool
) -> dict[Any, ColumnSchema]:
    """Return a complete schema for each column, but for its gates."""
    names, cells = list(columns), list(columns.values())
    markers = Markers(cells)
    drafts = [guess(name, columns[name], stated[name], markers=markers) for name in names]
    for name, why in bookkeeping.export_columns(names).items():
        if stated[name].kind is None and not (stated[name].fill or stated[name].categories):
            drafts[names.index(name)] = _as_bookkeeping(name, drafts[names.index(name)], why)
    settle(drafts, names, cells)
    specs = {}
    for name, draft in zip(names, drafts, strict=True):
        spec = specs[name] = with_fill(name, draft.spec, columns, numbers)
        if spec.is_category and _is_listed(spec, columns[name], stated[name]):
            specs[name] = replace(spec, listed=True)
    return specs


def _as_bookkeeping(name: Any, draft: Draft, why: str) -> Draft:
    if draft.spec.kind in ("date", "empty"):
        return draft
    if draft.spec.is_category and bookkeeping.informs(name):
        return Draft(withheld(draft.spec, why))
    return Draft(ColumnSchema("bookkeeping", why={"kind": why}))


def _is_listed(spec: ColumnSchema, column: Column, stated: ColumnSchema) -> bool:
    """Say whether the user or the file declared a column's categories."""
    labels = column.notes.labels
    labelled = bool(labels) and labels.keys() >= set(spec.categories or ())
    return stated.categories is not None or column.ordered is True or labelled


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
    return _marked(_encode(frame, list(frame.columns()), schema, places, guessing=False))


def _encode(
    frame: Frame, columns: Sequence[Column], schema: Schema, places: Sequence[int], guessing: bool
) -> EncodedTable:
    """Decode each column by itself."""
    specs = schema.columns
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
        _mark_locked(column, cells)
    features = [name for name, spec in specs.items() if spec.is_feature]
    numeric = np.empty((frame.row_count, len(features)))
    numeric_states = np.empty(numeric.shape[::-1], np.int8)
    for index, (name, cells) in enumerate(zip(features, numeric_states, strict=True)):
        column = columns[place_of[name]]
        numeric[:, index] = numbers = numbers_of(column, specs[name])
        cells[:] = number_states(column, specs[name], numbers)
        _mark_locked(column, cells)
    layout = layout_of(scales or [Scale((), False)], column_scale)
    answers = Cells.from_codes(np.ascontiguousarray(states.T), layout)
    return EncodedTable(
        schema=schema,
        observations=Observations(answers, Vocabulary(frame.row_ids()), Vocabulary(names), scales),
        numeric=numeric,
        states=states,
        frame=frame,
        columns=columns,
        places=places,
        positions=positions,
        value_states=value_states,
        numeric_names=features,
        numeric_states=numeric_states,
        empty_rows=np.zeros(0, np.intp),
    )


def _mark_locked(column: Column, cells: Array) -> None:
    if (locked := column.notes.locked) is not None:
        cells[locked[cells[locked] == HOLE]] = CellStatus.FORMULA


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


def _revised(table: EncodedTable, specs: Mapping[Any, ColumnSchema]) -> EncodedTable:
    """Return the table with these columns' schemas, decoded anew if their codes changed."""
    if not specs:
        return table
    schema = replace(table.schema, columns={**table.schema.columns, **specs})
    if all(spec.skip == table.schema[name].skip for name, spec in specs.items()):
        return replace(table, schema=schema)
    return _encode(table.frame, table.columns, schema, table.places, guessing=False)


def _marked(table: EncodedTable) -> EncodedTable:
    """Mark the blanks that stay because of other columns."""
    if table.frame.from_file and table.schema.fill_empty_rows is False:
        table = replace(table, empty_rows=_mark_empty_rows(table))
    mark_follow_ups(table.schema, table.decoded())
    return table


def _mark_empty_rows(table: EncodedTable) -> Array:
    """Mark the holes of the rows that have no answer and no tick, and return those rows.

    A weight or an event's name is no answer. Where there is just one question, its holes are what
    the user came for.
    """
    schema, cells = table.schema, table.decoded()
    questions = [name for name in schema.variables if not _is_design(name, schema, cells.columns)]
    if len(questions) < 2:
        return table.empty_rows
    rows = np.arange(table.frame.row_count)
    for name in questions:
        ticks = schema[name].kind == "tick-box"
        rows = rows[cells.values[name][rows] == 0 if ticks else cells.states[name][rows] < 0]
        if not len(rows):
            return rows
    for name in questions:
        states = cells.states[name]
        if schema[name].is_filled:
            states[rows[states[rows] == HOLE]] = CellStatus.EMPTY_ROW
    return rows


def _is_design(name: Any, schema: Schema, columns: Mapping[Any, Column]) -> bool:
    """Say whether a variable is set by the study, and not by an answer."""
    if schema[name].fill is not False:
        return False
    weight = bookkeeping.is_survey_weight(name, columns[name], columns)
    return weight or name in (schema.weights, schema.time) or bookkeeping.informs(name)
