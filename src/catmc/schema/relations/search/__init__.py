"""Finding the relations that a table's schema does not state."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from catmc.data.numbers import Grid
from catmc.runtime.jit import Array
from catmc.runtime.pool import open_pool
from catmc.schema.encoded import EncodedTable
from catmc.schema.reading import reread_table
from catmc.schema.relations.base import Definition, Relation
from catmc.schema.relations.constraints import Gate
from catmc.schema.relations.entries import entry_of, members_of, places_of, relations_of
from catmc.schema.relations.search.blocks import find_one_hot, find_rankings
from catmc.schema.relations.search.bounds import find_bounds, find_constants
from catmc.schema.relations.search.evidence import Sample
from catmc.schema.relations.search.formulas import find_formulas
from catmc.schema.relations.search.functions import find_functions, learn_function
from catmc.schema.relations.search.implications import find_implications
from catmc.schema.relations.ties import FreeTable
from catmc.schema.relations.variables import Variable, values_of, variables_of
from catmc.schema.spec import ColumnSchema, Schema

_MOST_ROWS = 5000
_WINDOW, _STRIDE = 2000, 1800  # columns searched together, so that time grows with the width


def with_relations(table: EncodedTable) -> EncodedTable:
    """Return the table with a schema that states all its relations, so none is sought again."""
    schema = table.schema
    if isinstance(table, FreeTable) or not (
        schema.find_relations or schema.relations or any(s.formula for s in schema.columns.values())
    ):
        return table
    variables = variables_of(schema, map(Grid.of, table.numeric.T))
    entries = tuple(_completed(entry, table, variables) for entry in schema.relations)
    found = _Found(replace(schema, relations=entries), variables)
    if schema.find_relations:
        # A pool holds BLAS to one thread, so that results repeat. Huge values overflow harmlessly.
        with open_pool(1), np.errstate(over="ignore", invalid="ignore"):
            for sample, groups in _samples(table, variables):
                found.search(table, sample, groups)
    specs = {
        name: replace(spec, formula=found.formulas.get(name, spec.formula))
        for name, spec in schema.columns.items()
    }
    # A total can take values that no row shows, so one that was guessed to be categories is not.
    gates = schema.gate_names()
    totals = {
        name: replace(spec, kind="numeric", categories=None, fill=spec.fill is not False)
        for name, spec in specs.items()
        if spec.formula
        and spec.is_category
        and not spec.declared
        and str(name) not in gates
        and all(isinstance(label, int | float) for label in spec.categories or ())
        and not found.is_source_of_recode(name)
    }
    changed = totals | dict(_with_every_rank(specs, found.entries))
    schema = replace(
        schema, columns=specs | changed, relations=tuple(found.entries), find_relations=False
    )
    return reread_table(table.frame, schema) if changed else replace(table, schema=schema)


def _with_every_rank(
    specs: dict[Any, ColumnSchema], entries: Sequence[Any]
) -> Iterator[tuple[Any, ColumnSchema]]:
    """Yield the columns of rankings that lack a label of the others: it may be the one left."""
    names = {str(name): name for name in specs}
    for entry in entries:
        if entry.get("kind") == "ranking" and not entry.get("off"):
            own = {names[str(name)]: specs[names[str(name)]] for name in entry["columns"]}
            every = tuple(dict.fromkeys(one for s in own.values() for one in s.categories or ()))
            if not any(isinstance(label, str) for label in every):
                every = tuple(sorted(every))
            for name, spec in own.items():
                if len(spec.categories or ()) < len(every) and not spec.declared:
                    yield name, replace(spec, categories=every)


class _Found:
    """The relations so far, among which each variable has one definition and none is circular."""

    def __init__(self, schema: Schema, variables: Sequence[Variable]) -> None:
        self.variables, self.entries = variables, list(schema.relations)
        self.formulas: dict[Any, str] = {}
        stated = [one for one in relations_of(schema, variables) if not isinstance(one, Gate)]
        self.sources = {one.derived: one.sources for one in stated if isinstance(one, Definition)}
        places = places_of(variables)
        self.seen = {frozenset(one.members) for one in stated}
        self.off = [
            set(members_of(entry, places)) for entry in schema.relations if entry.get("off")
        ]
        # Columns that the user says are not derived, and tick boxes, which have no holes.
        specs = (schema[one.name] for one in variables)
        self.underived = {k for k, s in enumerate(specs) if s.formula == "" or s.kind == "tick-box"}

    def search(self, table: EncodedTable, sample: Sample, groups: Array | None) -> None:
        for derived, sources, text in find_formulas(sample, set(self.sources), self.underived):
            if self._defines(derived, sources):
                self.formulas[self.variables[derived].name] = text
        pairs = list(find_functions(sample))
        for derived, source in sorted(pairs, key=lambda pair: pair[1] in self.sources):
            if self._defines(derived, (source,)):
                values = values_of(table, derived), values_of(table, source)
                self.entries.append(
                    entry_of(learn_function(self.variables, (derived, source), *values))
                )
        others = [
            *find_one_hot(sample),
            *find_rankings(sample),
            *find_implications(sample),
            *find_bounds(sample, set(self.sources)),
        ]
        for relation in others + ([] if groups is None else list(find_constants(sample, groups))):
            self._add(relation)

    def is_source_of_recode(self, name: Any) -> bool:
        return any(e.get("kind") == "recode" and str(e["of"]) == str(name) for e in self.entries)

    def _is_new(self, members: Sequence[int]) -> bool:
        own = frozenset(members)
        return own not in self.seen and not any(
            off <= own if len(off) > 1 else off == own for off in self.off
        )

    def _defines(self, derived: int, sources: Sequence[int]) -> bool:
        ancestors = list(sources)
        for one in ancestors:
            ancestors += [k for k in self.sources.get(one, ()) if k not in ancestors]
        if (
            derived in self.sources
            or derived in self.underived
            or derived in ancestors
            or not self._is_new((derived, *sources))
        ):
            return False
        self.sources[derived] = tuple(sources)
        self.seen.add(frozenset((derived, *sources)))
        return True

    def _add(self, relation: Relation) -> None:
        implied = all(one in self.sources for one in relation.members) and len(
            {self.sources[one] for one in relation.members}
        ) == 1 < len(relation.members)
        if self._is_new(relation.members) and not implied:
            self.seen.add(frozenset(relation.members))
            self.entries.append(entry_of(relation))


def _samples(
    table: EncodedTable, variables: Sequence[Variable]
) -> Iterator[tuple[Sample, Array | None]]:
    """Yield each window of columns, with the groups of its rows."""
    count, groups = len(table.holes), table.groups
    rows = np.random.default_rng(0).permutation(count)
    if groups is not None and count > _MOST_ROWS:  # whole groups, which come in no order
        rows = rows[np.argsort(groups[rows], kind="stable")]
        rows = np.random.default_rng(0).permutation(
            rows[:_MOST_ROWS] if len(np.unique(groups[rows[:_MOST_ROWS]])) > 30 else rows
        )
    rows, split = rows[:_MOST_ROWS], len(table.positions)
    codes = table.observations.cells.take_rows(rows).codes().T
    order = np.argsort(table.variable_positions).tolist()
    for first in range(0, max(len(order) - _WINDOW + _STRIDE, 1), _STRIDE):
        members = order[first : first + _WINDOW]
        lines = [
            np.where(codes[k] < 0, np.nan, codes[k])
            if k < split
            else table.numeric[rows, k - split]
            for k in members
        ]
        if lines:
            yield (
                Sample(variables, members, np.array(lines)),
                None if groups is None else groups[rows],
            )


def _completed(entry: Any, table: EncodedTable, variables: Sequence[Variable]) -> Any:
    """Return an entry with the values of a recode or of bands learned, if it leaves them out."""
    members = members_of(entry, places_of(variables))
    if (
        entry.get("kind") not in ("recode", "bands")
        or entry.get("off")
        or "values" in entry
        or "cuts" in entry
    ):
        return entry
    values = (values_of(table, one) for one in members)
    return entry_of(learn_function(variables, (members[0], members[1]), *values))
