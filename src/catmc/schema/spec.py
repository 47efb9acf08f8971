"""What each column is: stated by the user, guessed from the cells, or some of each."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from catmc.data.scale import MAX_LEVELS
from catmc.errors import InputError
from catmc.schema.conditions import Condition, comparisons

CATEGORY_KINDS = ("ordinal", "nominal", "binary")
KINDS = (
    *CATEGORY_KINDS,
    *("numeric", "tick-box", "id", "date", "text", "multi-select", "bookkeeping", "empty"),
)


@dataclass(frozen=True)
class ColumnSchema:
    """One column. None leaves a field to be guessed.

    Parameters
    ----------
    kind : str, optional
        Such as "ordinal", "nominal", "numeric", "id" or "text". A question mark after a category
        kind ("ordinal?") marks a guess that the fit may overrule.
    categories : tuple, optional
        The levels, from low to high.
    missing, skip : tuple
        Codes that are holes, and codes that stay as they are. "" stands for a blank cell.
    fill : bool, optional
        False keeps the column's holes, while its answers still inform the fit.
    skip_when : mapping, optional
        For other columns, the answers or the comparison under which this one is not asked.
    formula : str, optional
        How other columns determine it; "" says that they do not.

    Attributes
    ----------
    listed : bool
        Whether its categories were declared.
    why : mapping
        The reason for each guess, by its field. It is neither compared nor stored.

    Examples
    --------
    >>> ColumnSchema("ordinal", ("Poor", "Good"), skip_when={"age": "< 16"}).is_filled
    True
    """

    kind: str | None = None
    categories: tuple[Any, ...] | None = None
    missing: tuple[Any, ...] = ()
    skip: tuple[Any, ...] = ()
    fill: bool | None = None
    skip_when: Mapping[Any, Condition] | None = None
    formula: str | None = None
    listed: bool = field(default=False, compare=False, repr=False)
    why: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    def because(self, **reasons: str) -> Self:
        """Return the column with these further reasons."""
        return replace(self, why={**self.why, **reasons})

    @property
    def is_filled(self) -> bool:
        """Whether the holes of a complete schema's column are filled."""
        return self.is_category if self.fill is None else self.fill

    @property
    def is_category(self) -> bool:
        return (self.kind or "").rstrip("?") in CATEGORY_KINDS

    @property
    def is_feature(self) -> bool:
        """Whether the column informs the fit as a number."""
        return self.kind in ("numeric", "tick-box")

    @property
    def ordered(self) -> bool:
        return not (self.kind or "").startswith("nominal")

    @property
    def declared(self) -> bool:
        return not (self.kind or "?").endswith("?")

    def to_dict(self) -> dict[str, Any]:
        entries = {name: getattr(self, name) for name in _KEYS}
        if self.skip_when:
            entries["skip_when"] = {
                str(gate): when if isinstance(when, str) else list(when)
                for gate, when in self.skip_when.items()
            }
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in entries.items()
            if value is not None and value != ()
        }

    @classmethod
    def from_dict(cls, entries: Any, place: str = "column") -> "ColumnSchema":
        """From a mapping of this class's fields, or from just a kind."""
        if isinstance(entries, ColumnSchema):
            entries = entries.to_dict()
        if isinstance(entries, str):
            entries = {"kind": entries}
        if not isinstance(entries, Mapping):
            raise _mistake(place, f"is {entries!r}. Give a kind, or keys such as kind = ...")
        for name in entries:
            if name not in _KEYS:
                nested = isinstance(entries[name], Mapping)
                remedy = (
                    " Put each column under [columns.NAME], in quotes if it holds a dot." * nested
                )
                raise _mistake(f"{place}.{name}", f"is not a key. {suggest(name, _KEYS)}{remedy}")
        kind, fill, gates = entries.get("kind"), entries.get("fill"), entries.get("skip_when")
        if kind is not None and kind not in (*KINDS, *(f"{one}?" for one in CATEGORY_KINDS)):
            raise _mistake(f"{place}.kind", f"is {kind!r}. {suggest(kind, KINDS)}")
        if not isinstance(fill, bool | None):
            raise _mistake(f"{place}.fill", f"is {fill!r}. Use true or false.")
        if not isinstance(gates, Mapping | None):
            raise _mistake(f"{place}.skip_when", 'must map columns to answers: { smokes = ["No"] }')
        lists: dict[str, Any] = {
            name: _values(entries[name], f"{place}.{name}")
            for name in ("categories", "missing", "skip")
            if entries.get(name) is not None
        }
        if gates is not None:
            gates = {gate: _condition(gates[gate], f"{place}.skip_when.{gate}") for gate in gates}
        if not isinstance(formula := entries.get("formula"), str | None):
            raise _mistake(f"{place}.formula", f'is {formula!r}. Give text, such as "q1 + q2".')
        column = cls(kind=kind, fill=fill, skip_when=gates, formula=formula, **lists)
        column._check(place)
        return column

    def _check(self, place: str) -> None:
        seen: dict[Any, str] = {}
        for name in ("categories", "missing", "skip"):
            for value in getattr(self, name) or ():
                if value in seen:
                    raise _mistake(f"{place}.{name}", f"lists {value!r}, as {seen[value]} does.")
                seen[value] = name
        if self.kind not in (None, "numeric") and not self.is_category and self.fill:
            raise _mistake(
                f"{place}.fill",
                f"is true, but {self.kind} columns are never filled. Make it ordinal or nominal.",
            )
        if self.categories is not None:
            most = 2 if self.kind == "binary" else MAX_LEVELS
            if not 0 < len(self.categories) <= most:
                count = len(self.categories)
                raise _mistake(f"{place}.categories", f"has {count:,} values; give 1 to {most:,}.")


_KEYS = tuple(one.name for one in fields(ColumnSchema) if one.compare)


@dataclass(frozen=True)
class Schema:
    """The columns of a table, by name. Columns that it leaves out are guessed.

    Parameters
    ----------
    columns : mapping
        For each name a `ColumnSchema`, a mapping of its fields, or just a kind.
    groups : optional
        The column of each row's group. None takes an id that repeats, and False takes none.
    time, weights : optional
        The column that orders a group's rows, and the column of survey weights.
    numbers : bool
        Whether numeric columns are filled, where their own `fill` is not given.
    relations : tuple of mappings
        Ties between columns that the fills keep.
    find_relations : bool
        Whether to look for further ones.
    fill_empty_rows : bool, optional
        Whether a file's rows without any answer are filled.

    Examples
    --------
    >>> schema = Schema({"mood": "nominal", "stars": {"missing": [-99]}})
    >>> schema["mood"].kind, schema["stars"].missing
    ('nominal', (-99,))
    """

    columns: Mapping[Any, ColumnSchema] = field(default_factory=dict)
    groups: Any = None
    time: Any = None
    weights: Any = None
    numbers: bool = True
    relations: tuple[Mapping[str, Any], ...] = ()
    find_relations: bool = True
    fill_empty_rows: bool | None = None

    @property
    def variables(self) -> list[Any]:
        """The names of the category columns, and then of the numeric and tick-box ones."""
        categories = [name for name, spec in self.columns.items() if spec.is_category]
        return categories + [name for name, spec in self.columns.items() if spec.is_feature]

    def given(self, **settings: Any) -> Self:
        """Return the schema with those of these settings that are not None."""
        return replace(self, **{k: value for k, value in settings.items() if value is not None})

    def settings(self) -> dict[str, Any]:
        """Return all that it states beside the columns."""
        return {k: v for k, default in _SETTINGS.items() if (v := getattr(self, k)) is not default}

    def __post_init__(self) -> None:
        columns = {
            name: column
            if isinstance(column, ColumnSchema)
            else ColumnSchema.from_dict(column, f"columns.{name}")
            for name, column in self.columns.items()
        }
        object.__setattr__(self, "columns", columns)
        for name in ("numbers", "find_relations", "fill_empty_rows"):
            if not isinstance(getattr(self, name), (bool, type(_SETTINGS[name]))):
                raise _mistake(name, f"is {getattr(self, name)!r}. Use true or false.")
        if not all(isinstance(one, Mapping) for one in self.relations):
            raise _mistake("relations", "must be a list of tables: [[relations]].")
        object.__setattr__(self, "relations", tuple(self.relations))

    def gate_names(self) -> set[str]:
        """Return the names, as text, of the columns that some `skip_when` refers to."""
        return {str(gate) for spec in self.columns.values() for gate in spec.skip_when or ()}

    def __getitem__(self, name: Any) -> ColumnSchema:
        return self.columns[name]

    def to_dict(self) -> dict[str, Any]:
        """Lists, strings and numbers only, so that JSON can hold it."""
        return self.settings() | {
            "columns": [
                [name if isinstance(name, int | float) else str(name), column.to_dict()]
                for name, column in self.columns.items()
            ]
        }

    @classmethod
    def from_dict(cls, entries: Mapping[Any, Any]) -> Self:
        """From `to_dict`, from {"columns": {name: column}}, or from just {name: column}."""
        inner = entries.get("columns")
        # A column may be named "columns", and another "kind".
        one_column = (
            isinstance(inner, Mapping)
            and isinstance(inner.get("kind"), str)
            and inner.keys() <= set(_KEYS)
        )
        if isinstance(inner, list | Mapping) and not one_column:
            for name in entries.keys() - {"columns", *_SETTINGS}:
                raise _mistake(name, "is not a key. Put each column under [columns.NAME].")
            try:
                columns = dict(inner)
            except (TypeError, ValueError):
                raise _mistake("columns", "must map names to columns: [columns.NAME].") from None
            return cls(columns, **{name: entries[name] for name in entries.keys() & _SETTINGS})
        return cls(entries)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """From a TOML file."""
        try:
            entries = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the schema {path}: {error.strerror}.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"The schema {path} is not TOML in UTF-8: {error}.") from None
        if entries and all(k in _SETTINGS and not isinstance(v, dict) for k, v in entries.items()):
            entries["columns"] = {}
        schema = cls.from_dict(entries)
        # In a file, kind = "numeric" has always kept the column's holes, so filling must be asked.
        kept = {
            name: replace(spec, fill=False).because(fill="the schema says numeric, without fill")
            for name, spec in schema.columns.items()
            if spec.kind == "numeric" and spec.fill is None and not (spec.formula or spec.skip_when)
        }
        return replace(schema, columns={**schema.columns, **kept})

    @classmethod
    def of(cls, schema: "Schema | Mapping[Any, Any] | str | Path | None") -> "Schema":
        """From any form in which users give one."""
        if isinstance(schema, Schema):
            return schema
        if isinstance(schema, str | Path):
            return cls.read(schema)
        if isinstance(schema, Mapping | None):
            return cls.from_dict(schema or {})
        raise InputError(f"schema is {schema!r}. Give a Schema, a mapping or a TOML file's path.")


_SETTINGS = {one.name: one.default for one in fields(Schema)[1:]}


def suggest(wrong: Any, choices: Iterable[Any]) -> str:
    """A sentence that offers the nearest choice, or the first few."""
    names = [str(choice) for choice in choices]
    if near := difflib.get_close_matches(str(wrong), names[:5000], 1):
        return f"Did you mean {near[0]!r}?"
    return f"Use one of: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."


def _condition(condition: Any, place: str) -> Condition:
    if not isinstance(condition, str):
        return _values(condition, place)
    if not comparisons(condition):
        raise _mistake(
            place, f'is {condition!r}. Give a list, such as [{condition!r}], or compare: "< 16".'
        )
    return condition


def _values(values: Any, place: str) -> tuple[Any, ...]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise _mistake(place, f"is {values!r}. Give a list, such as [{values!r}].")
    plain = tuple(one.item() if isinstance(one, np.generic) else one for one in values)
    for one in plain:
        if not isinstance(one, str | int | float) or one != one:
            raise _mistake(place, f"holds {one!r}. Give text or numbers.")
    return plain


def _mistake(key: str, problem: str) -> InputError:
    return InputError(f"In the schema, {key} {problem}")
