"""The `terms` and `shift` that a user gives, by position among a table's variables."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from catmc.data.numbers import Grid
from catmc.errors import InputError
from catmc.methods.chained.outcome import Shift
from catmc.schema import EncodedTable, words
from catmc.schema.spec import suggest


def read_terms(table: EncodedTable, terms: Any) -> list[tuple[int, ...]]:
    """Return the one or two variables of each term: "a", "a:b", "a*b", "a^2" or a pair of names."""
    places, found = _places(table), []
    for term in [terms] if isinstance(terms, str) else terms or ():
        parts = [str(part) for part in term] if isinstance(term, tuple | list) else None
        parts = _split(str(term), places) if parts is None else parts
        positions = tuple(_place(table, places, part, f"The term {term!r}") for part in parts)
        if not 0 < len(parts) < 3:
            raise InputError(
                f"The term {term!r} has {len(parts)} columns. Give one or two, as in 'sex:class'. "
                "For more, impute each level of one of them apart."
            )
        found.append(positions)
    return found


def _split(term: str, places: Mapping[str, int]) -> list[str]:
    """Return a term's names, which may themselves hold a colon."""
    if term in places:
        return [term]
    for mark in re.finditer("[:*]", term):
        sides = [term[: mark.start()].strip(), term[mark.end() :].strip()]
        if all(side in places for side in sides):
            return sides
    return [part.strip() for part in re.split("[:*]", re.sub(r"(\^|\*\*) ?[23]$", "", term))]


def read_shifts(table: EncodedTable, shift: Any) -> tuple[dict[int, Shift], tuple[str, ...]]:
    """Return the shift of each variable that has one, and each in words."""
    if not isinstance(shift, Mapping | None):
        raise InputError(f"shift is {shift!r}. Map columns to amounts, as in {{'smoke': 0.5}}.")
    places, count = _places(table), len(table.positions)
    shifts, phrases = {}, []
    for name, given in (shift or {}).items():
        place = _place(table, places, str(name), "shift")
        if not (
            table.holes[:, place] if place < count else table.numeric_holes[:, place - count]
        ).any():
            raise InputError(
                f"shift names {name!r}, which has no holes, or is computed from other columns. "
                "Shift a column that is drawn."
            )
        if place < count:
            shifts[place], phrase = _of_category(table, place, name, given)
        else:
            shifts[place] = Shift(_amount(name, given), Grid.of(table.numeric[:, place - count]))
            phrase = f"{name} by {shifts[place].amount:+g}"
        phrases.append(phrase)
    return shifts, tuple(phrases)


def _of_category(table: EncodedTable, place: int, name: Any, given: Any) -> tuple[Shift, str]:
    scale = table.observations.scale_of(place)
    if not isinstance(given, Mapping):
        if len(scale) > 2 and not scale.ordered:
            raise InputError(
                f"shift names {name!r}, whose categories have no order. Say which one gains, as "
                f"in {{{name!r}: {{{scale.labels[0]!r}: {given!r}}}}}, or COLUMN:LEVEL=DELTA."
            )
        which = "a higher category" if len(scale) > 2 else repr(scale.labels[-1])
        amount = _amount(name, given)
        return Shift(amount), f"the log odds of {which} in {name} by {amount:+g}"
    codes = {words.key(label, keep_case=True): code for code, label in enumerate(scale.labels)}
    amounts = np.zeros(len(scale))
    for label, amount in given.items():
        if (code := codes.get(words.key(label, keep_case=True))) is None:
            raise InputError(f"shift names {label!r} in {name!r}. {suggest(label, scale.labels)}")
        amounts[code] = _amount(name, amount)
    parts = (f"{label!r} in {name} by {amount:+g}" for label, amount in given.items())
    return Shift(by_level=amounts), f"the log odds of {' and '.join(parts)}"


def _amount(name: Any, amount: Any) -> float:
    if not isinstance(amount, Real) or not np.isfinite(float(amount)):
        raise InputError(f"The shift of {name!r} is {amount!r}. Give a number.")
    return float(amount)


def _places(table: EncodedTable) -> dict[str, int]:
    return {str(name): place for place, name in enumerate(table.schema.variables)}


def _place(table: EncodedTable, places: Mapping[str, int], name: str, what: str) -> int:
    if name in places:
        return places[name]
    for other, spec in table.schema.columns.items():
        if str(other) == name:
            raise InputError(
                f"{what} names {name!r}, which is read as {spec.kind} and is in no equation. "
                "Give it another kind in the schema."
            )
    raise InputError(f"{what} names {name!r}, which is not a column. {suggest(name, places)}")
