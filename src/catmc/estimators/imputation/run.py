"""Draws the holes of a table that has been read."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from catmc.estimators.imputation.arguments import read_shifts, read_terms
from catmc.estimators.imputation.problem import OtherRows, problem_of
from catmc.estimators.imputation.record import column_records
from catmc.inference.diagnostics import Diagnostics, commonest_patterns
from catmc.inference.draws import Draws
from catmc.methods.chained import chains
from catmc.methods.chained.outcome import Outcome
from catmc.options import RandomState, seed_of, whole_number
from catmc.runtime.jit import Array
from catmc.runtime.memory import check_floor
from catmc.runtime.pool import open_pool
from catmc.schema import EncodedTable
from catmc.schema.relations import Ties
from catmc.schema.relations.base import Belief
from catmc.schema.relations.ties import CellValues

MAX_DRAWS = 10_000


class Imputation(NamedTuple):
    """Each draw's cells, before they are put into tables."""

    table: EncodedTable
    cells: list[CellValues]
    diagnostics: Diagnostics

    def tables(self) -> Draws:
        return Draws((self.table.filled(*cells) for cells in self.cells), self.diagnostics)


def draw_table(
    table: EncodedTable,
    n_draws: int,
    terms: Any = (),
    shift: Any = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    others: OtherRows | None = None,
    features: Array | None = None,
) -> Imputation:
    """Draw every hole. `features` has a line for each of the table's rows, then the others'."""
    count, seed = whole_number("n_draws", n_draws, 1, MAX_DRAWS), seed_of(random_state)
    table = table.with_empty_rows()
    ties = Ties.of(table, for_draws=True)
    free = table if ties is None else ties.reduced(table)
    forced, (shifts, phrases) = read_terms(table, terms), read_shifts(free, shift)
    holes, names = np.hstack([table.holes, table.numeric_holes]), table.schema.variables
    check_floor(f"Keeping {count:,} draws", 12.0 * count * holes.sum(), "Ask for fewer.")
    if others is not None and ties is not None:
        others = others.without(ties.computed)
    with open_pool(n_jobs) as pool:
        # One chain could not show whether it has mixed.
        found = chains.run(problem_of(free, forced, others, features), max(count, 2), seed, pool)
        design, open_ = found.design, np.hstack([free.holes, free.numeric_holes]).T.copy()
        holed = np.flatnonzero(open_.any(axis=1)).tolist()
        wanted = {k: np.flatnonzero(open_[k]) for k in holed if len(design.variables[k].support)}
        sizes = np.array([len(own) for own in wanted.values()], np.int64)
        rows = np.concatenate([sizes[:0], *wanted.values()]).astype(np.int32)
        variables = np.repeat(np.array(list(wanted), np.int32), sizes)

        def finish(chain: chains.Chain) -> CellValues:
            outcome = Outcome(chain, shifts)
            parts = (outcome.values(*one) for one in wanted.items())
            cells = rows, variables, np.concatenate([np.zeros(0), *parts])
            if ties is None:
                return cells
            return ties.settle(table, partial(_belief, table, outcome), chain.rng, cells)

        cells = pool.map(finish, found.chains[:count])
    grouping, schema = design.grouping, table.schema
    grouped = grouping is not None and design.problem.groups is not None
    diagnostics = Diagnostics(
        draws=count,
        rows=len(holes),
        incomplete_rows=int(holes.any(axis=1).sum()),
        sweeps=found.traces.shape[1],
        columns=column_records(table, found, cells, () if ties is None else ties.computed),
        limit=found.limit,
        patterns=commonest_patterns(holes, names),
        never_together=tuple((names[a], names[b]) for a, b in design.apart.tolist()),
        unordered=tuple(names[column] for column in design.reordered),
        undrawn=tuple(names[column] for column in holed if column not in wanted),
        groups=schema.groups if grouped else None,
        group_count=len(grouping.sizes) if grouping is not None and grouped else 0,
        resampled_by_group=grouping is not None and grouping.is_many,
        time=schema.time if grouping is not None and grouping.timed else None,
        weights=schema.weights,
        forced=tuple(":".join(str(names[column]) for column in term) for term in forced),
        shifts=phrases,
        row_features=0 if features is None else features.shape[1],
        fitted_rows=design.rows - len(holes),
        tied=() if ties is None else tuple(names[column] for column in ties.variables),
        seed=seed,
    )
    return Imputation(table, cells, diagnostics)


def _belief(table: EncodedTable, outcome: Outcome, variable: int, rows: Array) -> Belief:
    """Return a draw's distribution of a variable, over all its categories or rising numbers."""
    values, probabilities = outcome.beliefs(variable, rows)
    if variable >= len(table.positions):
        order = np.argsort(values, axis=1)
        return Belief(*(np.take_along_axis(part, order, 1) for part in (values, probabilities)))
    whole = np.zeros((len(rows), len(table.observations.scale_of(variable))))
    np.put_along_axis(whole, values.astype(np.intp), probabilities, 1)
    return Belief(np.tile(np.arange(whole.shape[1], dtype=float), (len(rows), 1)), whole)
