"""What a row's group says about it, as further numeric predictors for single fills."""

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.encoded import EncodedTable
from catmc.schema.roles import time_numbers
from catmc.schema.spec import Schema

_MAX_PREDICTORS = 60
_MAX_LEVELS = 5  # of an unordered column, whose shares are predictors


def times_of(table: EncodedTable) -> Array | None:
    """Return numbers that order the rows in time, if the table has the schema's time and groups."""
    name = table.schema.time
    if not _has(name) or (_has(table.schema.groups) and table.groups is None):
        return None
    place = table.places[list(table.schema.columns).index(name)]
    return None if place < 0 else time_numbers(name, table.columns[place], table.schema[name])


def predictor_count(schema: Schema) -> int:
    """Return the number of columns of `group_predictors`."""
    return len(_summarised(schema)) * _kinds(schema)


def group_predictors(table: EncodedTable) -> Array:
    """Return (rows, predictors) summaries of each row's group, which leave the row itself out.

    For each column that can be filled they are the mean of the group's other observed values, and
    with a time, the last observed value before the row and the first after it. NaN is unknown.
    """
    schema, rows, times = table.schema, table.frame.row_count, times_of(table)
    summarised, count = _summarised(schema), len(table.positions)
    result = np.full((_kinds(schema), len(summarised), rows), np.nan)
    labels = table.groups if _has(schema.groups) else np.zeros(rows, np.int64)
    if result.size and labels is not None:
        groups = np.unique(np.where(labels < 0, -1 - np.arange(rows), labels), return_inverse=True)[
            1
        ]
        order = None if times is None else np.lexsort((times, groups))
        order = None if order is None or times is None else order[~np.isnan(times[order])]
        codes = table.observations.cells.codes()
        for place, (variable, level) in enumerate(summarised):
            if variable < count:
                own = codes[:, variable]
                values = np.where(own < 0, np.nan, own if level is None else own == level)
            else:
                values = table.numeric[:, variable - count]
            if _has(schema.groups):
                result[0, place] = _mean_of_others(values, groups)
            if order is not None:
                for side, walk in ((-2, order), (-1, order[::-1])):
                    result[side, place, walk] = _last_before(values[walk], groups[walk])
    return result.reshape(-1, rows).T


def _has(role: object) -> bool:
    return role is not None and role is not False


def _kinds(schema: Schema) -> int:
    return _has(schema.groups) + 2 * _has(schema.time)


def _summarised(schema: Schema) -> list[tuple[int, int | None]]:
    """Return the variables whose values are summarised, or one of whose levels is."""
    found: list[tuple[int, int | None]] = []
    for variable, name in enumerate(schema.variables if _kinds(schema) else ()):
        spec = schema[name]
        levels = len(spec.categories or ())
        if spec.is_filled and (spec.ordered or levels <= 2):
            found.append((variable, None))
        elif spec.is_filled:
            found += [(variable, level) for level in range(min(levels, _MAX_LEVELS))]
    return found[: _MAX_PREDICTORS // max(_kinds(schema), 1)]


def _mean_of_others(values: Array, groups: Array) -> Array:
    seen, known = ~np.isnan(values), np.nan_to_num(values)
    others = np.bincount(groups, seen)[groups] - seen
    return np.asarray(
        (np.bincount(groups, known)[groups] - known) / np.where(others, others, np.nan)
    )


def _last_before(values: Array, groups: Array) -> Array:
    """Return the last observed value before each one in its group, for rows in order."""
    last = np.maximum.accumulate(np.where(np.isnan(values), -1, np.arange(len(values))))
    last = np.append(-1, last)[:-1]
    return np.where((last >= 0) & (groups[last] == groups), values[last], np.nan)
