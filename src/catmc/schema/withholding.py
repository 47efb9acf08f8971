"""Columns that inform the fit, but whose own holes are better left."""

import statistics
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from catmc.data.columns import Column
from catmc.schema import bookkeeping
from catmc.schema.decoding import HOLE
from catmc.schema.gates import Decoded
from catmc.schema.spec import ColumnSchema, Schema

NUMBERS_OFF = "numbers are not to be filled"

_FEW_ANSWERS = 30  # so few say little about twenty times as many holes
_FEW_HOLES = 10  # as in a tiny table, where every column has few answers
_MATRIX = 5  # columns on one scale that may be a matrix of ratings


def withheld(spec: ColumnSchema, why: str) -> ColumnSchema:
    """Return a column that is not filled, for this reason."""
    return replace(spec, fill=False).because(fill=why)


def with_fill(
    name: Any, spec: ColumnSchema, table: Mapping[Any, Column], numbers: bool
) -> ColumnSchema:
    """Return a column with `fill` decided, where the user left that open and it holds numbers."""
    if spec.fill is not None or not (spec.kind == "numeric" or spec.categories):
        return spec
    if isinstance(name, str) and str not in map(type, spec.categories or ()):
        if bookkeeping.is_survey_weight(name, table[name], table):
            return withheld(spec, "the column is a survey weight")
        if bookkeeping.is_coordinate(name):
            return withheld(spec, "the column holds coordinates")
    if spec.kind != "numeric":
        return spec
    return replace(spec, fill=True) if numbers else withheld(spec, NUMBERS_OFF)


def almost_empty(
    schema: Schema, table: Decoded, stated: Mapping[Any, ColumnSchema]
) -> dict[Any, ColumnSchema]:
    """Return the schemas of the columns whose answers are too few to fill their holes from.

    In a sparse matrix, the other columns on the same scale make up for them.
    """
    counts = {
        name: (int(np.count_nonzero(states >= 0)), int(np.count_nonzero(states == HOLE)))
        for name, states in table.states.items()
        if schema[name].is_filled
    }
    if not counts:
        return {}
    typical = statistics.median(holes / max(1, given + holes) for given, holes in counts.values())
    users = Counter(schema[name].categories for name in counts)
    found = {}
    for name, (given, holes) in counts.items():
        spec = schema[name]
        shared = users[spec.categories] >= max(_MATRIX, len(counts) / 2)
        if holes < _FEW_HOLES or _is_asked_for(stated[name]) or (shared and typical >= 0.25):
            continue
        if holes > (20 if given < _FEW_ANSWERS else 200) * given or given < 3:
            found[name] = withheld(spec, "almost no answers in the column")
        elif len(spec.categories or ()) == 1 and holes > (typical + 0.3) * (given + holes):
            found[name] = withheld(spec, "the column has one value, and far more blanks than most")
    return found


def block_labels(
    schema: Schema, table: Decoded, stated: Mapping[Any, ColumnSchema]
) -> dict[Any, ColumnSchema]:
    """Return the schemas of the leading columns that name each block of rows just once.

    A pivot table is exported so, and its blanks mean "as above".
    """
    found = {}
    for name in list(schema.columns)[:2]:
        spec = schema[name]
        worded = spec.is_filled and str in map(type, spec.categories or ())
        if worded and not spec.skip_when and not _is_asked_for(stated[name]):
            states = table.states[name]
            given = np.flatnonzero(states >= 0)
            steps = np.diff(given, append=len(states))
            if len(given) >= _FEW_HOLES and given[0] == 0 and 1 < steps.min() == steps.max():
                found[name] = withheld(spec, "the column labels blocks of rows")
    return found


def _is_asked_for(stated: ColumnSchema) -> bool:
    return bool(stated.fill or stated.is_category or stated.categories)
