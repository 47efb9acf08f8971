"""A table, and any fitted rows beside it, as the chained equations take them."""

from collections.abc import Collection, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from catmc.data.cells import Cells
from catmc.methods.chained.design import Gate, Problem
from catmc.methods.chained.variables import Kind, Source
from catmc.methods.ordering import category_positions
from catmc.runtime.jit import Array
from catmc.schema import CellStatus, EncodedTable
from catmc.schema.gates import gates_of
from catmc.schema.panels import times_of
from catmc.schema.relations import FreeTable


class OtherRows(NamedTuple):
    """Rows that inform the draws, and are not returned."""

    cells: Cells  # of the category columns
    numbers: Array  # (rows, numeric columns)
    holes: Array  # (rows, variables) bool
    groups: Array

    def without(self, variables: Collection[int]) -> "OtherRows":
        """Return the rows with nothing in these variables."""
        codes, numbers, holes = self.cells.codes(), self.numbers.copy(), self.holes.copy()
        gone = np.isin(np.arange(holes.shape[1]), list(variables))
        codes[:, gone[: codes.shape[1]]], numbers[:, gone[codes.shape[1] :]] = -1, np.nan
        cells = Cells.from_codes(codes, self.cells.layout)
        return OtherRows(cells, numbers, holes & ~gone, self.groups)


def problem_of(
    table: EncodedTable,
    terms: Sequence[tuple[int, ...]],
    others: OtherRows | None,
    features: Array | None,
) -> Problem:
    """Return the table's variables in their order, and then its (rows, features) row features.

    A hole that is not to be filled is still drawn, so that the row's other draws are right.
    """
    cells, numbers = table.observations.cells, table.numeric
    groups, times = table.groups, times_of(table)
    holes = np.hstack([table.holes, table.numeric_holes]).T
    kept = [table.schema[name].fill is False for name in table.schema.variables]
    holes[kept] |= np.vstack([table.states, table.numeric_states])[kept] == CellStatus.HOLE
    if others is not None:
        cells, numbers = cells.append_rows(others.cells), np.vstack([numbers, others.numbers])
        holes = np.hstack([holes, others.holes.T])
        groups = None if groups is None else np.append(groups, others.groups)
        # A model keeps no times, so its rows come first, in their own order.
        times = None if times is None else np.append(times, np.full(len(others.groups), -np.inf))
    layout, positions, sources = cells.layout, category_positions(cells), list[Source]()
    for codes, scale in zip(
        np.ascontiguousarray(cells.codes().T), layout.column_scale, strict=True
    ):
        kind = Kind.NOMINAL if positions[scale] is None else Kind.ORDERED
        values, own = np.where(codes < 0, np.float32(np.nan), codes), holes[len(sources)]
        sources.append(Source(values, own, kind, bool(layout.declared[scale]), positions[scale]))
    for name, values in zip(table.numeric_names, numbers.T, strict=True):
        # Over twenty codes are read as numbers, so a number's order is open to doubt too.
        declared = name in (table.schema.weights, table.schema.time)
        values = np.where(np.isfinite(values), values, np.nan)
        sources.append(Source(values, holes[len(sources)], Kind.NUMERIC, declared))
    for values in () if features is None else features.T:
        sources.append(Source(values, np.zeros(len(values), bool), Kind.NUMERIC))
    names = table.schema.variables
    always = [(names.index(n),) for n in (table.schema.weights, table.schema.time) if n in names]
    gates = [Gate(*gate) for gate in gates_of(table.schema)]
    return Problem(sources, groups, times, [*terms, *always], gates, _locked_pairs(table))


def _locked_pairs(table: EncodedTable) -> list[tuple[int, int]]:
    """Return the pairs within each one-hot group or ranking, where no cell can move alone.

    Each member is drawn without the others, and the relation then settles the row.
    """
    sets: dict[int, list[int]] = {}
    for variable, number in enumerate(table.ties.tolist() if isinstance(table, FreeTable) else ()):
        sets.setdefault(number, []).append(variable)
    return [pair for members in sets.values() for pair in permutations(members, 2)]
