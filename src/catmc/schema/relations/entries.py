"""Relations as a schema states them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from catmc.errors import InputError
from catmc.schema import gates
from catmc.schema.relations.base import Relation
from catmc.schema.relations.constraints import AtMost, Constant, Gate, Implies, OneHot, Ranking
from catmc.schema.relations.definitions import Bands, Formula, Recode
from catmc.schema.relations.expressions import Expression
from catmc.schema.relations.variables import Variable
from catmc.schema.spec import Schema, suggest

Entry = Mapping[str, Any]
# The keys of each kind, beside `kind` and `off`.
_KEYS = {
    "recode": ("column", "of", "values"),
    "bands": ("column", "of", "cuts", "values"),
    "at-most": ("column", "of", "strict"),
    "implies": ("column", "of", "when", "then", "only"),
    "constant": ("column",),
    "one-hot": ("columns",),
    "at-most-one": ("columns",),
    "ranking": ("columns",),
}


def relations_of(schema: Schema, variables: Sequence[Variable]) -> list[Relation]:
    """Return every relation that a complete schema states, gates included."""
    quantities = {str(one.name): k for k, one in enumerate(variables) if one.is_quantity}
    places = places_of(variables)
    relations: list[Relation] = []
    for name, spec in schema.columns.items():
        if spec.formula:
            place = f"columns.{name}.formula"
            expression = Expression.parse(spec.formula, quantities, place)
            if str(name) not in quantities or not expression.variables:
                raise InputError(
                    f"In the schema, {place} must give a column of numbers from others."
                )
            members = quantities[str(name)], *expression.variables
            relations.append(Formula(variables, members, spec.formula, expression))
    for entry in schema.relations:
        members = members_of(entry, places)
        if not entry.get("off"):
            relations.append(_relation(entry, members, variables, schema))
    by_gate = defaultdict(list)
    for gate in gates.gates_of(schema):
        by_gate[gate.gate].append(gate)
    for position, own in by_gate.items():
        members = position, *(gate.follow_up for gate in own)
        relations.append(Gate(variables, members, tuple(gate.closes for gate in own)))
    return relations


def places_of(variables: Sequence[Variable]) -> dict[str, int]:
    return {str(one.name): place for place, one in enumerate(variables)}


def members_of(entry: Entry, places: Mapping[str, int]) -> tuple[int, ...]:
    """Return the variables that an entry names, having checked its keys."""
    kind = str(entry.get("kind"))
    if kind not in _KEYS and not (entry.get("off") and "kind" not in entry):
        raise _mistake(entry, f"has the kind {kind!r}. {suggest(kind, _KEYS)}")
    keys = _KEYS.get(kind, ("columns",))
    for key in entry.keys() - {"kind", "off", *keys}:
        raise _mistake(entry, f"has the key {key!r}. {suggest(key, keys)}")
    names = entry.get("columns") if "columns" in keys else [entry.get(k) for k in keys[:2]]
    if (
        not isinstance(names, list | tuple)
        or None in names
        or len(set(map(str, names))) < max(len(names), len(keys[:2]) + ("columns" in keys))
    ):
        wanted = (
            "two or more `columns`"
            if "columns" in keys
            else " and ".join(f"`{k}`" for k in keys[:2])
        )
        raise _mistake(entry, f"must name {wanted}, all different.")
    for name in names:
        if str(name) not in places:
            raise _mistake(
                entry,
                f"names {name!r}, which holds no categories or numbers. {suggest(name, places)}",
            )
    return tuple(places[str(name)] for name in names)


def entry_of(relation: Relation) -> dict[str, Any]:
    """Return the entry of a relation that is neither a formula nor a gate."""
    names = [name if isinstance(name, int) else str(name) for name in relation.names()]
    pair = dict(zip(("column", "of"), names, strict=False))
    first, last = (relation.variables[relation.members[k]] for k in (0, -1))
    match relation:
        case Recode(table=table):
            known = np.flatnonzero(np.isfinite(table)).tolist()
            return {
                "kind": "recode",
                **pair,
                "values": [[last.label(k), first.label(table[k])] for k in known],
            }
        case Bands(cuts=cuts, table=table):
            return {
                "kind": "bands",
                **pair,
                "cuts": cuts.tolist(),
                "values": list(map(first.label, table)),
            }
        case AtMost(strict=strict):
            return {"kind": "at-most", **pair, "strict": strict}
        case Implies(when=when, then=then, only=only):
            labels = {"when": last.label(when), "then": first.label(then)}
            return {"kind": "implies", **pair, **labels, "only": only}
        case OneHot(exhaustive=exhaustive):
            return {"kind": "one-hot" if exhaustive else "at-most-one", "columns": names}
        case Ranking():
            return {"kind": "ranking", "columns": names}
    return {"kind": "constant", **pair}


def _relation(
    entry: Entry, members: tuple[int, ...], variables: Sequence[Variable], schema: Schema
) -> Relation:
    own = [variables[one] for one in members]
    levels = [len(one.labels or ()) for one in own]

    def need(holds: Any, what: str) -> None:
        if not holds:
            raise _mistake(entry, f"needs {what}.")

    values = entry.get("values")
    match entry["kind"]:
        case "recode":
            need(levels[1], "categories in `of`; for a number, use bands or a formula")
            pairs = isinstance(values, list | tuple) and all(
                isinstance(v, list | tuple) and len(v) == 2 for v in values
            )
            need(pairs, '`values` as pairs, such as [["18-29", "No"], ["45-59", "Yes"]]')
            table = np.full(levels[1], np.nan)
            for source, derived in values or ():
                if np.isfinite(code := own[1].parse(source)):
                    table[int(code)] = own[0].parse(derived)
            return Recode(variables, members, table)
        case "bands":
            cuts = entry.get("cuts")
            need(own[1].is_quantity, "numbers in `of`")
            numbers = isinstance(cuts, list | tuple) and all(
                isinstance(c, int | float) for c in cuts
            )
            need(numbers and cuts and (np.diff(cuts) > 0).all(), "rising numbers as `cuts`")
            need(
                isinstance(values, list | tuple) and len(values) == len(cuts or ()) + 1,
                "one more of `values` than of `cuts`",
            )
            return Bands(
                variables,
                members,
                np.array(cuts, float),
                np.array(list(map(own[0].parse, values or ()))),
            )
        case "at-most":
            need(all(one.is_quantity for one in own), "two columns of numbers")
            return AtMost(variables, members, bool(entry.get("strict")))
        case "implies":
            need("when" in entry and "then" in entry, "an answer in `when`, and a value in `then`")
            when, then = own[1].parse(entry["when"]), own[0].parse(entry["then"])
            return Implies(variables, members, when, then, bool(entry.get("only")))
        case "constant":
            need(
                schema.groups is not None and schema.groups is not False,
                "a column of groups: set `groups`",
            )
            return Constant(variables, members)
        case "ranking":
            need(all(levels), "columns of categories")
            return Ranking(variables, members)
    need(set(levels) == {2}, "columns of two categories, of which the second is on")
    return OneHot(variables, members, entry["kind"] == "one-hot")


def _mistake(entry: Entry, problem: str) -> InputError:
    names = entry.get("columns", entry.get("column"))
    return InputError(f"In the schema, the relation of {names!r} {problem}")
