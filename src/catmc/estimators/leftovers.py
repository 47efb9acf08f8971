"""The holes that `complete` leaves on purpose, and that the next step of a Pipeline cannot take."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from catmc.data.columns import Column
from catmc.data.frames import Change, as_frame
from catmc.runtime.jit import Array
from catmc.schema import EncodedTable, Schema, words
from catmc.schema.naming import stated_columns
from catmc.schema.spec import ColumnSchema


class Leftover(NamedTuple):
    """What goes in a column's remaining holes."""

    value: Any
    spec: ColumnSchema


def filling_all(table: EncodedTable, stated: Schema) -> Schema | None:
    """Return the stated schema, with each guess not to fill overruled. None if there was none."""
    names, specs = list(table.schema.columns), {}
    for name, column, given in zip(names, table.columns, _given(table, stated), strict=True):
        spec = table.schema[name]
        if _is_kept(name, given, table.schema, stated):
            continue
        if spec.is_category or spec.kind == "numeric":
            if not spec.is_filled or spec.skip_when:
                specs[name] = replace(given, fill=True, skip_when={})
        elif given.kind is None and spec.kind in ("id", "date") and name != table.schema.groups:
            plain = all(type(one) in (int, float) or one is None for one in column.sample)
            if plain:
                specs[name] = replace(given, kind="numeric", fill=True, skip_when={})
    if not specs:
        return None
    known = {str(name): spec for name, spec in (*stated.columns.items(), *specs.items())}
    return replace(stated, columns=known)


def commonest_values(table: EncodedTable, stated: Schema) -> dict[int, Leftover]:
    """Return, by position, each column's commonest value: the middle one, if several tie."""
    found = {}
    for place, (name, given) in enumerate(
        zip(table.schema.columns, _given(table, stated), strict=True)
    ):
        spec, column = table.schema[name], table.columns[place]
        codes = {words.key(code) for code in spec.skip}
        counts = np.where(_is_hole(column, spec), 0, column.counts)[: len(column.sample)]
        if codes:
            counts = counts * [words.key(value) not in codes for value in column.sample]
        if _is_kept(name, given, table.schema, stated) or not counts.any():
            continue
        tied = [column.sample[k] for k in np.flatnonzero(counts == counts.max())]
        tied.sort(key=lambda one: (type(one).__name__, one))
        value = tied[len(tied) // 2]
        if spec.kind == "tick-box":  # a blank is no tick: 0, False, or the text "no"
            value = "no" if isinstance(value, str) else type(value)()
        found[place] = Leftover(value, spec)
    return found


def filled(table: Any, leftovers: dict[int, Leftover]) -> Any:
    """Return the table with these values in its holes."""
    frame, changes = as_frame(table), {}
    for place, column in enumerate(frame.columns()):
        if place in leftovers:
            value, spec = leftovers[place]
            if len(rows := np.flatnonzero(_is_hole(column, spec)[column.codes])):
                changes[place] = Change(rows, np.zeros(len(rows), np.intp), [value])
    return frame.changed(changes) if changes else table


def _given(table: EncodedTable, stated: Schema) -> list[ColumnSchema]:
    return stated_columns(list(table.schema.columns), stated, ())


def _is_kept(name: Any, given: ColumnSchema, read: Schema, stated: Schema) -> bool:
    """Say whether the user asked for some of a column's holes to stay."""
    numbers_off = not stated.numbers and read[name].kind == "numeric" and not given.fill
    return given.fill is False or bool(given.skip_when) or "" in given.skip or numbers_off


def _is_hole(column: Column, spec: ColumnSchema) -> Array:
    """Mark the column's distinct values that are holes."""
    distinct = column.distinct
    if isinstance(distinct, pa.Array) and pa.types.is_primitive(distinct.type) and not spec.missing:
        return np.array(distinct.is_null(nan_is_null=True))
    answers, codes = set(spec.categories or ()), {words.key(code) for code in spec.missing}
    return np.array(
        [
            value not in answers
            and (words.is_hole(value) or (bool(codes) and words.key(value) in codes))
            for value in column.values
        ],
        bool,
    )
