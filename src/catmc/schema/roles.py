"""The columns that say which group a row is in, when it was measured, and what it weighs."""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from catmc.data.columns import Column
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.decoding import numbers_of, states_of
from catmc.schema.spec import ColumnSchema, Schema, suggest

_LEAST_GROUPED = 0.3  # the share of rows whose id must repeat; fewer may be entries made twice
_DIGITS = re.compile(r"\d+(?:\.\d+)?")
_START = re.compile("base|screen|pre|start", re.IGNORECASE)
_DAYS = (
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %m %y",
    "%m %d %y",
    "%d %b %Y",
    "%b %d %Y",
    "%b %Y",
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def with_roles(schema: Schema, columns: Mapping[Any, Column]) -> Schema:
    """Return a complete schema with its role columns checked, and none of them to be filled.

    Unless it names the groups or says there are none, they are given by an id that repeats.
    """
    specs, names = dict(schema.columns), {str(name): name for name in columns}
    roles: dict[Any, str] = {}
    for role in ("groups", "time", "weights"):
        if (given := getattr(schema, role)) is None or given is False:
            continue
        if str(given) not in names:
            raise InputError(f"{role} is {given!r}, which is not a column. {suggest(given, names)}")
        name = names[str(given)]
        if roles.setdefault(name, role) != role:
            raise InputError(
                f"{roles[name]} and {role} are both {name!r}. Give each its own column."
            )
        specs[name] = _in_role(role, name, specs[name], columns[name])
        schema = replace(schema, **{role: name})
    if schema.groups is None:
        ids = {name: columns[name] for name in specs.keys() - roles if specs[name].kind == "id"}
        counts = {name: _repeating(ids[name]) for name in specs if name in ids and _may_group(name)}
        if any(counts.values()):  # of nested ids, the innermost says most about a row
            schema = replace(schema, groups=max(counts, key=counts.__getitem__))
    return replace(schema, columns=specs)


def _in_role(role: str, name: Any, spec: ColumnSchema, column: Column) -> ColumnSchema:
    if role == "groups":
        return spec if spec.kind == "id" else ColumnSchema("id")
    if role == "time" and spec.kind not in ("id", "text", "date"):
        if spec.is_category and not spec.ordered and len(spec.categories or ()) > 2:
            _label_times(name, spec.categories or ())
        return replace(spec, fill=False)
    if role == "time":
        time_numbers(name, column, spec)
        return spec if spec.kind == "date" else ColumnSchema("numeric", fill=False)
    spec = ColumnSchema("numeric", missing=spec.missing, fill=False)
    weights = numbers_of(column, spec)
    if not (weights > 0).any() or (weights < 0).any():
        raise InputError(
            f"weights is {name!r}, which must hold numbers that are 0 or more. Name another "
            "column, or list its codes for no weight in `missing`."
        )
    return spec


def _may_group(name: Any) -> bool:
    """Say whether an id could name the rows' groups: a first name or a surname cannot."""
    return not re.search(r"(?:first|last|given|family|middle|sur) ?name", words.name_words(name))


def _repeating(column: Column) -> int:
    """Return an id's number of groups, or 0 unless there are several and they hold many rows."""
    if column.counts[column.counts > 1].sum() < _LEAST_GROUPED * len(column.codes):
        return 0
    labels = group_numbers(column)
    sizes = np.unique(labels[labels >= 0], return_counts=True)[1]
    shared = sizes[sizes > 1]
    return len(sizes) if len(shared) > 1 and shared.sum() >= _LEAST_GROUPED * len(labels) else 0


def time_numbers(name: Any, column: Column, spec: ColumnSchema) -> Array:
    """Return numbers that put a column's rows in order of time, with NaN where it is blank."""
    if spec.is_category:
        labels = spec.categories or ()
        times = np.arange(len(labels), dtype=float)
        if not spec.ordered and (len(labels) > 2 or all(map(_DIGITS.search, map(str, labels)))):
            times = _label_times(name, labels)
        states = np.maximum(states_of(column, spec), -1)
        return np.asarray(np.append(times, np.nan)[states][column.codes])
    if spec.kind != "date":
        numbers = numbers_of(column, replace(spec, kind="numeric"))
        if spec.kind == "numeric" or np.isfinite(numbers).any():
            return numbers
        raise _unordered(name, column.values)
    known = [k for k, value in enumerate(column.values) if not words.is_hole(value)]
    times = np.full(len(column.values), np.nan)
    times[known] = _date_times(name, [column.values[k] for k in known])
    return np.asarray(times[column.codes])


def _label_times(name: Any, labels: Sequence[Any]) -> Array:
    """Return the ranks of labels such as "baseline", "wave 2" and "wave 10"."""
    texts = [str(label) for label in labels]
    stems = {_DIGITS.sub("", text).casefold() for text in texts if _DIGITS.search(text)}
    plain = [text for text in texts if not _DIGITS.search(text)]
    if len(stems) != 1 or len(plain) > 1 or not all(map(_START.search, plain)):
        raise _unordered(name, labels)
    return _ranks([[float(one) for one in _DIGITS.findall(text)] for text in texts])


def _date_times(name: Any, values: Sequence[Any]) -> Array:
    """Return the ranks of dates, which as text must all follow one format."""
    if not any(isinstance(value, str) for value in values):
        return _ranks(values)
    texts, found = [str(value).strip() for value in values], []
    if all(re.match(r"\d{4}\D?\d\d(?!\d?\D\d(?!\d))", text) for text in texts):
        return _ranks(texts)
    for day, clock in itertools.product(_DAYS, _CLOCKS):
        with suppress(ValueError):
            parts = (re.sub("[-/., ]+", " ", text) for text in texts)
            found.append(_ranks([datetime.strptime(part, day + clock) for part in parts]))
    if not found or not all(np.array_equal(found[0], other) for other in found):
        raise _unordered(name, values)
    return found[0]


def _ranks(keys: Sequence[Any]) -> Array:
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).astype(float)


def _unordered(name: Any, values: Sequence[Any]) -> InputError:
    return InputError(
        f"time is {name!r}, whose values (such as {', '.join(map(repr, values[:3]))}) have no "
        "clear order. Use numbers or dates as in 2024-01-31, or list its categories in a schema."
    )


def group_numbers(column: Column) -> Array:
    """Return a number for each row's group that is the same in any table, or -1 for a blank."""
    numbers = [
        -1 if words.is_hole(value) else _digest(str(words.key(value, keep_case=True)))
        for value in column.values
    ]
    return np.asarray(np.array(numbers, np.int64)[column.codes])


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest())
