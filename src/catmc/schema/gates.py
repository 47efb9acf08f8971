"""A table's follow-ups and their gates, and the blanks that they leave unasked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from catmc.data.columns import Column
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.conditions import OPERATORS, Condition, chosen_options, comparisons, option_key
from catmc.schema.decoding import HOLE, UNDECIDED, CellStatus
from catmc.schema.spec import ColumnSchema, Schema, suggest

Closes = Callable[[Array], Array]


class Gate(NamedTuple):
    """One condition under which a follow-up is not asked."""

    gate: int  # positions among the variables
    follow_up: int
    closes: Closes  # marks the gate's codes or numbers, of any shape, that close it


@dataclass(frozen=True)
class Decoded:
    """A table's cells by column name."""

    columns: Mapping[Any, Column]
    states: Mapping[Any, Array]  # of each variable: negative for a `CellStatus`
    values: Mapping[Any, Array]  # of each variable: category codes or numbers

    def closed_rows(self, gate: Any, spec: ColumnSchema, condition: Condition) -> Array:
        """Return the rows in which a column's answer meets a condition."""
        if gate not in self.states:
            return _meets(self.columns[gate], condition, "")
        return _closes(spec, condition, "")(self.values[gate]) & (self.states[gate] >= 0)


def gates_of(schema: Schema) -> list[Gate]:
    """Return the conditions of a complete schema in which both columns are variables."""
    index_of = {name: index for index, name in enumerate(schema.variables)}
    return [
        Gate(index_of[gate], index_of[name], _closes(schema[gate], condition, place))
        for name, gate, condition, place in _conditions(schema)
        if gate in index_of
    ]


def mark_follow_ups(schema: Schema, table: Decoded) -> None:
    """Keep a follow-up blank unless an answer to each of its gates shows that it was asked."""
    for name, gate, condition, place in _conditions(schema):
        if gate not in table.columns:
            raise InputError(f"The table lacks the fitted column {gate!r}, which {name!r} needs.")
        if gate not in table.states:
            _close(table.states[name], _meets(table.columns[gate], condition, place))
    names, gates = schema.variables, gates_of(schema)
    changed = True
    while changed:  # a gate may be a follow-up too, of a column on either side
        changed = False
        for gate, follow_up, closes in gates:
            given, cells = table.states[names[gate]], table.states[names[follow_up]]
            rows = np.flatnonzero(_is_open(cells))
            given = given[rows]
            undecided = _is_open(given) & schema[names[gate]].is_filled
            closed = np.where(given < 0, ~undecided, closes(table.values[names[gate]][rows]))
            before = cells[rows]
            cells[rows[undecided]] = CellStatus.UNDECIDED
            cells[rows[closed]] = CellStatus.FOLLOW_UP
            changed |= bool((cells[rows] != before).any())


def _is_open(states: Array) -> Array:
    return np.asarray((states == HOLE) | (states == UNDECIDED))


def _close(states: Array, closed: Array) -> None:
    states[closed & _is_open(states)] = CellStatus.FOLLOW_UP


def _conditions(schema: Schema) -> list[tuple[Any, Any, Condition, str]]:
    """Return each variable's gates, with the condition and the words that point to it."""
    follow_ups = [name for name in schema.variables if schema[name].skip_when]
    names = {str(name): name for name in schema.columns} if follow_ups else {}
    found = []
    for name in follow_ups:
        place = f"In the schema, columns.{name}.skip_when"
        for gate, condition in (schema[name].skip_when or {}).items():
            if names.get(str(gate), name) == name:
                others = [other for other in schema.columns if other != name]
                raise InputError(
                    f"{place} names {gate!r}, which is not another column. {suggest(gate, others)}"
                )
            found.append((name, names[str(gate)], condition, f"{place}.{gate}"))
    return found


def _closes(spec: ColumnSchema, condition: Condition, place: str) -> Closes:
    """Return a condition as a test of a variable's codes or numbers."""
    if spec.is_category:
        return partial(np.isin, test_elements=_closing_codes(spec, condition, place))
    if isinstance(condition, str):
        tests = [(sign, _number(operand, place)) for sign, operand in _signed(condition, place)]
        return partial(_compare, tests)
    if spec.kind == "tick-box":
        ticks = [words.key(answer) not in ("", 0, "false") for answer in condition]
        return partial(np.isin, test_elements=ticks)
    return partial(np.isin, test_elements=[_number(answer, place) for answer in condition])


def _compare(tests: list[tuple[str, float]], values: Array) -> Array:
    met = [OPERATORS[sign](values, operand) for sign, operand in tests]
    return np.asarray(np.logical_or.reduce(met) & ~np.isnan(values))


def _closing_codes(spec: ColumnSchema, condition: Condition, place: str) -> list[int]:
    labels = spec.categories or ()
    known = {words.key(label, keep_case=True): code for code, label in enumerate(labels)}

    def code_of(answer: Any) -> int:
        if words.key(answer, keep_case=True) not in known:
            raise InputError(f"{place} lists {answer!r}. {suggest(answer, labels)}")
        return known[words.key(answer, keep_case=True)]

    if not isinstance(condition, str):
        return [code_of(answer) for answer in condition]
    signed, numbers = _signed(condition, place), [words.number(label) for label in labels]
    if None not in numbers:
        tests = [(sign, _number(operand, place)) for sign, operand in signed]
        return np.flatnonzero(_compare(tests, np.array(numbers, float))).tolist()
    if not spec.ordered and any(sign[0] in "<>" for sign, _ in signed):
        raise InputError(f"{place} is {condition!r}, but that column has no order. List answers.")
    tests = [(sign, code_of(operand)) for sign, operand in signed]
    return np.flatnonzero(_compare(tests, np.arange(len(labels)))).tolist()


def _meets(column: Column, condition: Condition, place: str) -> Array:
    """Return the rows that meet a condition on a column that is not a variable."""
    if not isinstance(condition, str):
        wanted = {words.key(answer) for answer in condition}
        met = [("" if words.is_hole(one) else words.key(one)) in wanted for one in column.values]
        return np.asarray(np.array(met)[column.codes])
    found = np.zeros(len(column.values), bool)
    for sign, operand in comparisons(condition):
        if sign in OPERATORS:
            numbers = np.array(words.amounts(column.values), float)
            found |= _compare([(sign, _number(operand, place))], numbers)
        else:
            has = np.array([option_key(operand) in one for one in chosen_options(column.values)])
            found |= has if sign == "has" else ~has
    return np.asarray(found[column.codes])


def _signed(condition: str, place: str) -> list[tuple[str, str]]:
    found = comparisons(condition)
    if any(sign not in OPERATORS for sign, _ in found):
        raise InputError(f"{place} is {condition!r}, but only a multi-select has options.")
    return found


def _number(operand: Any, place: str) -> float:
    if (found := words.number(operand)) is None:
        raise InputError(f"{place} gives {operand!r}, but that column is compared with numbers.")
    return found
