"""A table's relations at work: its free variables, and from their fills a possible table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from catmc.data.cells import Cells
from catmc.data.numbers import Grid
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record
from catmc.schema.decoding import CellStatus
from catmc.schema.encoded import EncodedTable
from catmc.schema.relations.base import Belief, Definition, Relation
from catmc.schema.relations.constraints import AtMost, Constant, Gate, Implies, commonest_in_group
from catmc.schema.relations.definitions import Formula
from catmc.schema.relations.entries import relations_of
from catmc.schema.relations.settling import (
    Beliefs,
    Component,
    Decide,
    Sheet,
    asked,
    components,
    within,
)
from catmc.schema.relations.variables import (
    NOT_ASKED,
    Variable,
    fillable,
    status_of,
    values_of,
    variables_of,
)
from catmc.schema.spec import Schema

# A derived column stays in a fit if it is known in this share of the rows that lack its source.
_TELLING_SHARE = 0.1
_BLOCK_ROWS = 1 << 15

# Rows, variables and values, as `EncodedTable.changes` takes them.
CellValues = tuple[Array, Array, Array]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FreeTable(EncodedTable):
    """A table from which the relations have been taken out, so that cells can be hidden."""

    ties: Array  # a number for each variable, shared by those that must be hidden together
    computed: frozenset[int]  # the variables that are emptied
    gates: Sequence[Gate]
    unknown: Mapping[int, Array]  # for each gate's variable, a mark on the rows that lack it

    def scored_holes(self) -> Array:
        """Leave out unknown gates, and their follow-ups, which may never be filled.

        Such a gate's fill rests on its follow-ups being blank, which no hidden cell can imitate.
        """
        holes = super().scored_holes()
        for gate in self.gates:
            holes[:, gate.members] &= ~self.unknown[gate.members[0]][:, None]
        return holes


@dataclass(frozen=True, eq=False)
class Ties:
    """A schema's relations, with what the fitted table showed of them."""

    schema: Schema
    grids: Sequence[Grid]  # of the numeric columns
    computed: frozenset[int] = frozenset()  # variables that are left out of the fit
    error_rates: Sequence[float] = ()  # the share of rows that break each relation
    blank_rates: Sequence[float] = ()  # `Gate.blank_when_open`, for each relation

    @classmethod
    def of(cls, table: EncodedTable, for_draws: bool = False) -> Self | None:
        """Return the ties that a table's schema states, or None if there are none.

        A chain of draws cannot mix with a derived column in it, so there all are computed.
        """
        specs = table.schema.columns.values()
        stated = table.schema.relations or any(one.formula or one.skip_when for one in specs)
        if isinstance(table, FreeTable) or not stated:
            return None
        ties = cls(table.schema, [Grid.of(column) for column in table.numeric.T])
        if not ties.relations:
            return None
        observed = ties.observed(table)
        errors = [
            (rows.sum() + 0.5) / (tested + 1)
            for _, rows, tested in ties.exceptions(observed, table.groups)
        ]
        blanks = [
            _blank_rate(one, observed) if isinstance(one, Gate) else 1.0 for one in ties.relations
        ]
        known, computed = ties.deduced(observed, table.groups), set()
        for component in ties.components:
            for derived, definition in component.definitions.items():
                lacking = np.isnan(known[definition.sources[0]])
                telling = (
                    np.isfinite(known[derived][lacking]).sum() > _TELLING_SHARE * lacking.sum()
                )
                if definition.is_total and (
                    for_draws or isinstance(definition, Formula) or not telling
                ):
                    computed.add(derived)
        return cls(ties.schema, ties.grids, frozenset(computed), errors, blanks)

    def record(self) -> Fields:
        return {
            "grids": [list(grid) for grid in self.grids],
            "computed": sorted(self.computed),
            "error_rates": list(self.error_rates),
            "blank_rates": list(self.blank_rates),
        }

    @classmethod
    def from_record(cls, record: Record, schema: Schema) -> Self:
        grids, rates = (
            [Grid(*one) for one in record["grids"]],
            (record["error_rates"], record["blank_rates"]),
        )
        ties = cls(schema, grids, frozenset(record["computed"]), *rates)
        record.require(len(ties.relations) == len(ties.error_rates), "error_rates")
        return ties

    @cached_property
    def columns(self) -> list[Variable]:
        """Every variable of the table."""
        return variables_of(self.schema, self.grids)

    @cached_property
    def relations(self) -> list[Relation]:
        found = relations_of(self.schema, self.columns)
        for number, rate in enumerate(self.blank_rates):
            if isinstance(gate := found[number], Gate):
                found[number] = replace(gate, blank_when_open=rate)
        return found

    @cached_property
    def components(self) -> list[Component]:
        return components(self.relations)

    @cached_property
    def variables(self) -> list[int]:
        """The variables that some relation ties, in rising order."""
        return sorted(self._component_of)

    @cached_property
    def _component_of(self) -> dict[int, Component]:
        return {variable: one for one in self.components for variable in one.order}

    def _hidden_together(self) -> Array:
        """Return a number for each variable, shared by those that give each other away."""
        numbers = np.arange(len(self.columns))
        telling = [
            one
            for one in self.relations
            if not isinstance(one, AtMost | Gate | Implies) and one.members[0] not in self.computed
        ]
        for component in components(telling):
            numbers[component.order] = component.order[0]
        return numbers

    @property
    def has_constants(self) -> bool:
        return any(one.constants for one in self.components)

    def is_settled_when_known(self, variable: int) -> bool:
        """Say whether `split` gives a variable values that the model cannot predict as well."""
        return variable in self.computed or variable in self._component_of[variable].constants

    def split(self, table: EncodedTable, earlier: Any = None) -> tuple[FreeTable, Array]:
        """Return `reduced`, and the (rows, tied variables) values from which the rest follows.

        `earlier` is the groups and such values of other rows, which may know a group's constants.
        """
        sheet = self.observed(table)
        for variable in (k for one in self.components for k in one.constants):
            groups, own = table.groups, sheet[variable]
            if groups is not None:
                values = own
                if earlier is not None and earlier[0] is not None:
                    groups = np.append(groups, earlier[0])
                    values = np.append(own, earlier[1][:, self.variables.index(variable)])
                shared = commonest_in_group(groups, values)[: len(own)]
                sheet[variable] = np.where(np.isnan(own), shared, own)
        return self.reduced(table, sheet), np.column_stack(list(sheet.values()))

    def observed(self, table: EncodedTable) -> Sheet:
        """Return the tied variables' own values."""
        sheet = {variable: values_of(table, variable) for variable in self.variables}
        for variable, values in sheet.items():
            closed = np.isin(
                status_of(table, variable), (CellStatus.FOLLOW_UP, CellStatus.NOT_ASKED)
            )
            values[closed] = NOT_ASKED
        return sheet

    def deduced(self, sheet: Sheet, groups: Array | None) -> Sheet:
        """Return the values with all that they determine."""
        sheet = {variable: values.copy() for variable, values in sheet.items()}
        for component in self.components:
            component.propagate(sheet, groups)
        return sheet

    def exceptions(
        self, sheet: Sheet, groups: Array | None
    ) -> Iterator[tuple[Relation, Array, int]]:
        """Yield each relation, a mark on the rows that break it, and how many rows could."""
        sheet = asked(sheet, self.variables)
        for relation in self.relations:
            own = [sheet[one] for one in relation.members]
            broken, whole = relation.violated(sheet), np.isfinite(own).all(axis=0)
            if isinstance(relation, Constant) and groups is not None:
                broken = np.abs(own[0] - commonest_in_group(groups, own[0])) > 0
            elif isinstance(relation, Gate):
                whole = np.isfinite(own[1:]).any(axis=0)
            yield relation, broken, int((whole | broken).sum())

    def breaks(self, tied: Array, groups: Array | None) -> Iterator[tuple[int, int, float, float]]:
        """Yield a row that breaks a relation, the variable at fault, and its value and due value.

        The due value is NaN where the relation leaves several. The steadiest relations come first.
        """
        sheet = asked(dict(zip(self.variables, tied.T, strict=True)), self.variables)
        found = sorted(self.exceptions(sheet, groups), key=lambda one: one[1].sum() / (one[2] + 1))
        for relation, broken, _ in found:
            due = np.full(len(tied), np.nan)
            if isinstance(relation, Definition):
                due = relation.compute(sheet)
            elif isinstance(relation, Constant) and groups is not None:
                due = commonest_in_group(groups, sheet[relation.members[0]])
            for row in np.flatnonzero(broken).tolist():
                variable = next(k for k in relation.members if np.isfinite(sheet[k][row]))
                yield row, variable, sheet[variable][row], due[row]

    def reduced(self, table: EncodedTable, sheet: Sheet | None = None) -> FreeTable:
        """Return the table with determined cells filled in, and computed columns emptied.

        Its holes are the cells that a model must predict. `sheet` stands for its own values.
        """
        known = self.deduced(sheet or self.observed(table), table.groups)
        count, cells = len(table.positions), table.observations.cells
        codes, numeric = cells.codes(), table.numeric.copy()
        states, numeric_states = table.states.copy(), table.numeric_states.copy()
        for variable, values in known.items():
            status = states[variable] if variable < count else numeric_states[variable - count]
            status[fillable(table, variable) & np.isnan(values)] = CellStatus.HOLE
            status[(values == NOT_ASKED) & fillable(table, variable)] = CellStatus.FOLLOW_UP
            if variable in self.computed:
                values, status[:] = np.full(len(values), np.nan), CellStatus.SKIP_CODE
            seen = np.isfinite(values)
            status[seen] = values[seen] if variable < count else 0
            if variable < count:
                codes[:, variable] = np.where(seen, values, -1)
            else:
                numeric[:, variable - count] = np.where(seen, values, np.nan)
        fields: dict[str, Any] = {
            name: getattr(table, name) for name in EncodedTable.__dataclass_fields__
        }
        fields |= {"states": states, "numeric": numeric, "numeric_states": numeric_states}
        fields["observations"] = replace(
            table.observations, cells=Cells.from_codes(codes, cells.layout)
        )
        gates = [one for one in self.relations if isinstance(one, Gate)]
        unknown = {one.members[0]: np.isnan(known[one.members[0]]) for one in gates}
        return FreeTable(
            **fields,
            ties=self._hidden_together(),
            computed=self.computed,
            gates=gates,
            unknown=unknown,
        )

    def settle(
        self,
        table: EncodedTable,
        beliefs: Beliefs,
        choice: Decide | np.random.Generator,
        proposed: CellValues | None = None,
        sheet: Sheet | None = None,
    ) -> CellValues:
        """Return fills of a table's tied variables that keep every relation, by variable.

        A `proposed` fill is kept where the relations allow it, and those of other variables pass
        through. `beliefs` is also asked about cells that are blank but no holes, whose values are
        only used to compute others.
        """
        observed = sheet or self.observed(table)
        known = self.deduced(observed, table.groups)
        offered = {variable: np.full(len(table.holes), np.nan) for variable in known if proposed}
        parts = [(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0))]
        if proposed is not None:
            for variable, values in offered.items():
                own = proposed[1] == variable
                values[proposed[0][own]] = proposed[2][own]
            others = ~np.isin(proposed[1], self.variables)
            parts.append((proposed[0][others], proposed[1][others], proposed[2][others]))
        wanted = {variable: fillable(table, variable) for variable in known}
        for component in self.components:
            open_ = np.any([wanted[k] & np.isnan(known[k]) for k in component.order], axis=0)
            every = np.flatnonzero(open_).astype(np.int32)
            size = max(len(every), 1) if component.constants else _BLOCK_ROWS  # groups stay whole
            for rows in (every[first : first + size] for first in range(0, len(every), size)):
                part = {k: known[k][rows] for k in component.order}
                groups = None if table.groups is None else table.groups[rows]
                offers = {k: offered[k][rows] for k in component.order if k in offered}
                component.settle(part, groups, within(beliefs, rows), choice, offers, self.computed)
                for variable, values in part.items():
                    known[variable][rows] = values
        for variable, values in known.items():
            rows = np.flatnonzero(wanted[variable] & np.isfinite(values)).astype(np.int32)
            parts.append((rows, np.full(len(rows), variable, np.int32), values[rows]))
        rows, variables, values = map(np.concatenate, zip(*parts, strict=True))
        return rows, variables, values

    def behind_open_gates(self, table: EncodedTable, cells: CellValues, keep: Array) -> Array:
        """Return the mark `keep` on fills, less the follow-ups whose gate would stay blank."""
        rows, variables, keep = cells[0], cells[1], keep.copy()
        gates = {one.members[0]: one for one in self.relations if isinstance(one, Gate)}
        for gate in (k for one in self.components for k in one.order if k in gates):
            answered = np.isfinite(values_of(table, gate))
            answered[rows[keep & (variables == gate)]] = True
            keep &= answered[rows] | ~np.isin(variables, gates[gate].members[1:])
        return keep

    def distribution(self, tied: Array, variable: int, beliefs: Beliefs) -> tuple[Belief, float]:
        """Return a variable's distribution given (rows, tied variables) values, and its error rate.

        That rate is the chance that a row breaks the relations from which it follows.
        """
        component = self._component_of[variable]
        sheet = {k: np.array(tied[:, np.searchsorted(self.variables, k)]) for k in component.order}
        component.propagate(sheet, None)
        found = component.distribution(
            sheet, variable, np.arange(len(tied)), beliefs, self.computed
        )
        pairs = zip(self.relations, self.error_rates, strict=True)
        return found, max(rate for one, rate in pairs if variable in one.members)


def free_table(table: Any) -> Any:
    """Return a table's free variables. Anything else, and a table without ties, stays as it is."""
    ties = Ties.of(table) if isinstance(table, EncodedTable) else None
    return table if ties is None else ties.reduced(table)


def _blank_rate(gate: Gate, observed: Sheet) -> float:
    """Return how often a row that was asked some follow-up answers none."""
    value = observed[gate.members[0]]
    follow_ups = np.array([observed[one] for one in gate.members[1:]])
    asked = (~np.array(gate.closed(value)) & (follow_ups != NOT_ASKED)).any(axis=0) & np.isfinite(
        value
    )
    blank = ~np.isfinite(follow_ups).any(axis=0)
    return float(((asked & blank).sum() + 0.5) / (asked.sum() + 1))
