"""Choosing the value of each hole of a table."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from catmc.estimators import ties
from catmc.estimators.cells import predict_at
from catmc.estimators.state import FittedState
from catmc.estimators.withholding import are_kept
from catmc.methods.rules import Rule
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges
from catmc.schema import EncodedTable

_BLOCK = 1 << 21  # probabilities held at a time
_NUMBER_BLOCK = 1 << 15  # numeric cells predicted at a time


class Fills(NamedTuple):
    """Cells of a table and what goes in them, by position and category code."""

    rows: Array
    columns: Array
    categories: Array
    probabilities: Array  # (cells, width)


class NumberFills(NamedTuple):
    """Numeric cells of a table and what goes in them. Columns count the numeric ones."""

    rows: Array
    columns: Array
    values: Array
    intervals: Array  # (cells, 2)


class Completion(NamedTuple):
    """All the fills of one table."""

    table: EncodedTable
    categories: Fills
    numbers: NumberFills

    def cells(self) -> tuple[Array, Array, Array]:
        """Return the rows, variables and values of the fills, as `EncodedTable.changes` takes."""
        own, numbers = self.categories, self.numbers
        return (
            np.append(own.rows, numbers.rows),
            np.append(own.columns, numbers.columns + len(self.table.positions)),
            np.append(own.categories, numbers.values) if len(numbers.rows) else own.categories,
        )


def choose_fills(
    state: FittedState,
    table: EncodedTable,
    allowed: Array | None,
    rule: Rule,
    least: float,
    level: float | None,
    pool: Pool,
) -> Completion:
    """Fill the `allowed` holes of a table whose rows are the state's.

    A category must have a probability of `least`. With no `level`, neither probabilities nor
    intervals are kept.
    """
    count = len(table.positions)
    holes = np.hstack([table.holes, table.numeric_holes & (state.numbers is not None)])
    if allowed is not None:
        holes &= allowed
    if state.columns.ties is not None:
        holes[:, state.columns.ties.variables] = False
    rows, columns = np.nonzero(holes[:, :count])
    categories = _category_fills(state, rows, columns, None, rule, least, level is not None, pool)
    columns, rows = np.nonzero(holes[:, count:].T)
    found = Completion(
        table, categories, _number_fills(state, rows, columns, None, rule, level, pool)
    )
    if state.columns.ties is None:
        return found
    return _with_tied(state, found, allowed, rule, least, level, pool)


def _with_tied(
    state: FittedState,
    found: Completion,
    allowed: Array | None,
    rule: Rule,
    least: float,
    level: float | None,
    pool: Pool,
) -> Completion:
    """Add the fills of the tied columns, which are chosen together."""
    table, count = found.table, len(found.table.positions)
    assert state.columns.ties is not None
    rows, variables, values = cells = ties.tied_fills(state, table, rule, pool)
    keep = np.ones(len(rows), bool) if allowed is None else allowed[rows, variables]
    if least:
        own = variables < count
        keep[own] &= (
            predict_at(state, rows[own], variables[own], pool).probability_of(
                values[own].astype(int)
            )
            >= least
        )
    keep = state.columns.ties.behind_open_gates(table, cells, keep)
    own, is_number = keep & (variables < count), keep & (variables >= count)
    categories = _category_fills(
        state, rows[own], variables[own], values[own], rule, 0.0, level is not None, pool
    )
    numbers = _number_fills(
        state, rows[is_number], variables[is_number] - count, values[is_number], rule, level, pool
    )
    both = Fills(*map(np.concatenate, zip(found.categories, categories, strict=True)))
    order = np.lexsort((both.columns, both.rows)) if level is not None else slice(None)
    return Completion(
        table,
        Fills(*(part[order] for part in both)),
        NumberFills(*map(np.concatenate, zip(found.numbers, numbers, strict=True))),
    )


def _category_fills(
    state: FittedState,
    rows: Array,
    columns: Array,
    chosen: Array | None,
    rule: Rule,
    least: float,
    keep: bool,
    pool: Pool,
) -> Fills:
    """Fill these cells, by `rule` unless they are `chosen`. With `keep`, give probabilities."""
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    none, step = np.zeros((0, state.columns.width)), max(1, _BLOCK // state.layout.width)
    if chosen is not None and not (kept := are_kept(state, columns, chosen)).all():
        rows, columns, chosen = rows[kept], columns[kept], chosen[kept]
    if chosen is not None and not keep:
        return Fills(rows, columns, chosen.astype(np.int16), none)
    parts = [(rows[:0], columns[:0], np.zeros(0, np.int16), none)]
    for part in (slice(first, first + step) for first in range(0, len(rows), step)):
        found = predict_at(state, rows[part], columns[part], pool)
        codes = (found.codes(rule) if chosen is None else chosen[part]).astype(np.int16)
        sure = found.probability_of(codes) >= least
        kept = found.probabilities[sure] if keep else none
        parts.append((found.rows[sure], found.columns[sure], codes[sure], kept))
    return Fills(*map(np.concatenate, zip(*parts, strict=True)))


def _number_fills(
    state: FittedState,
    rows: Array,
    columns: Array,
    chosen: Array | None,
    rule: Rule,
    level: float | None,
    pool: Pool,
) -> NumberFills:
    """The same for numeric cells, which come by column. With a `level`, give intervals."""
    rows, columns = rows.astype(np.int32), columns.astype(np.int32)
    values = np.empty(len(rows)) if chosen is None else chosen
    intervals = np.empty((0 if level is None else len(rows), 2))
    edges = np.union1d(np.flatnonzero(np.diff(columns)) + 1, even_edges(len(rows), _NUMBER_BLOCK))
    for start, stop in pairwise(edges.tolist() if chosen is None or level else ()):
        found = ties.predict_numbers(state, rows[start:stop], int(columns[start]), pool)
        if chosen is None:
            values[start:stop] = found.fill(rule)
        if level is not None:
            intervals[start:stop] = found.interval(level)
    return NumberFills(rows, columns, values, intervals)
