"""Telling columns apart by name, and matching what the user states to them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from catmc.errors import InputError
from catmc.schema import words
from catmc.schema.spec import ColumnSchema, Schema, suggest


def unique_names(names: Sequence[Any]) -> list[Any]:
    """The names, with "column 3" for a blank one and "Q1 (2)" for the second "Q1"."""
    given, result = set(names), []
    taken: dict[Any, int] = {}
    for position, name in enumerate(names):
        base = f"column {position + 1}" if words.is_blank(name) else name
        unique = base
        while unique in taken or (unique is not name and unique in given):
            taken[base] = taken.get(base, 1) + 1
            unique = f"{base} ({taken[base]})"
        taken[unique] = 1
        result.append(unique)
    return result


def stated_columns(names: Sequence[Any], schema: Schema, missing: Any) -> list[ColumnSchema]:
    """What the schema and the extra missing codes state about each column."""
    place_of = {str(name): place for place, name in enumerate(names)}
    specs = [ColumnSchema()] * len(names)
    for name, spec in schema.columns.items():
        if str(name) not in place_of:
            raise InputError(
                f"In the schema, columns.{name} is not a column of the table. "
                + suggest(name, names)
            )
        specs[place_of[str(name)]] = spec
    for name, code in missing_codes(missing, place_of):
        for place in range(len(names)) if name is None else [place_of[name]]:
            specs[place] = _with_missing(specs[place], code)
    return specs


def missing_codes(missing: Any, names: Iterable[str]) -> list[tuple[str | None, Any]]:
    """Pairs of a column name, or None for all columns, and a code that is a hole there."""
    names = list(names)
    pairs: list[tuple[str | None, Any]] = []
    if isinstance(missing, Mapping):
        pairs = [(str(name), code) for name in missing for code in _listed(missing[name])]
    for code in () if isinstance(missing, Mapping) else _listed(missing):
        if isinstance(code, str) and "=" in code and code[0] not in "<>=":
            fitting = [name for name in names if code.startswith(f"{name}=")]
            name = max(fitting, key=len, default=code.partition("=")[0])
            pairs.append((name, code[len(name) + 1 :]))
        else:
            pairs.append((None, code))
    for column, code in pairs:
        if column is not None and column not in names:
            raise InputError(
                f"The missing code {code!r} is given for {column!r}, which is not a column. "
                + suggest(column, names)
            )
    return [(column, _plain(code)) for column, code in pairs]


def _listed(codes: Any) -> list[Any]:
    return list(codes) if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]


def _plain(code: Any) -> Any:
    code = code.item() if hasattr(code, "item") else code
    found = words.number(code)
    return "" if words.is_blank(code) else code if found is None else found


def _with_missing(spec: ColumnSchema, code: Any) -> ColumnSchema:
    def without(values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(value for value in values if words.key(value) != words.key(code))

    return replace(
        spec,
        categories=without(spec.categories or ()) or None,
        missing=(*without(spec.missing), code),
        skip=without(spec.skip),
    )
