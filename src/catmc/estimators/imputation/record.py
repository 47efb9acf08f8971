"""What the chains did, in the table's own names."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from catmc.inference.diagnostics import ColumnDraws
from catmc.methods.chained.chains import Chains
from catmc.methods.chained.conditional import Conditional
from catmc.methods.chained.design import Design, Role
from catmc.methods.chained.variables import Kind
from catmc.runtime.jit import Array
from catmc.schema import EncodedTable
from catmc.schema.relations.ties import CellValues

_SHOWN_DRAWS = 20
_QUANTILES = np.linspace(0.01, 0.99, 50)
_WORDS = {
    Role.PRIMARY: "{}",
    Role.ABSENCE: "absent({})",
    Role.BEND: "curve({})",
    Role.CURVE: "curve({})",
    Role.LEVEL: "levels({})",
    Role.OTHERS: "group({})",
    Role.VISIT: "visits({})",
    Role.MEAN: "group({})",
}


def column_records(
    table: EncodedTable, chains: Chains, cells: Sequence[CellValues], computed: Collection[int]
) -> dict[Any, ColumnDraws]:
    """Return the record of each variable that has cells among the draws'."""
    design, names, count = chains.design, table.schema.variables, len(table.positions)
    given = len(design.problem.sources)
    every = [*names, *["row feature"] * (given - len(names))]
    every += ["group"] * (len(design.variables) - given)
    places = {one.column: place for place, one in enumerate(chains.conditionals)}
    words = [
        _WORDS[role].format(every[owner])
        for role, owner in zip(design.roles.tolist(), design.owners.tolist(), strict=True)
    ]
    records = {}
    shown = [_by_variable(one, len(names)) for one in cells[:_SHOWN_DRAWS]]
    holes = np.append(table.holes.sum(axis=0), table.numeric_holes.sum(axis=0)).tolist()
    for column, values in enumerate(zip(*shown, strict=True)):
        if not any(map(len, values)):
            continue
        labels = table.observations.scale_of(column).labels if column < count else None
        if labels is None:
            seen = table.numeric[np.isfinite(table.numeric[:, column - count]), column - count]
        else:
            seen = table.states[column][table.states[column] >= 0]
        method, predictors, terms, rhat = (
            "computed" if column in computed else "known",
            0,
            tuple[str, ...](),
            1.0,
        )
        traces = np.zeros((0, 0, 2))
        if (place := places.get(column)) is not None:
            method, predictors, terms = _equation(design, chains.conditionals[place], words, names)
            rhat, traces = float(chains.rhat[place]), chains.traces[:, :, place]
        records[names[column]] = ColumnDraws(
            name=names[column],
            holes=holes[column],
            observed=len(seen),
            method=method,
            predictors=predictors,
            terms=terms,
            by_group=bool(design.by_group[column]),
            rhat=rhat,
            traces=traces,
            labels=labels,
            observed_shape=_shape(seen, labels),
            drawn_shape=np.array([_shape(one, labels) for one in values]),
        )
    return records


def _by_variable(cells: CellValues, count: int) -> list[Array]:
    _, variables, values = cells
    order = np.argsort(variables, kind="stable")
    return np.split(values[order], variables[order].searchsorted(np.arange(1, count)))


def _shape(values: Array, labels: tuple[Any, ...] | None) -> Array:
    if labels is not None:
        return np.bincount(values.astype(np.intp), minlength=len(labels)) / max(len(values), 1)
    if not len(values):
        return _QUANTILES * np.nan
    return np.asarray(np.sort(values)[(_QUANTILES * len(values)).astype(np.intp)])


def _equation(
    design: Design, conditional: Conditional, words: Sequence[str], names: Sequence[Any]
) -> tuple[str, int, tuple[str, ...]]:
    """Return a column's method, its number of predictors, and its unusual terms."""
    variable, (regression, *_) = conditional.variable, conditional.regressions
    method = {Kind.NOMINAL: "multinomial", Kind.ORDERED: "ordered", Kind.NUMERIC: "donors"}
    terms, menu = regression.terms, regression.menu
    owners = set(design.owners[np.append(terms.left, terms.right)].tolist())
    usual, found = (
        set(menu.left[: menu.usual][menu.right[: menu.usual] == 0].tolist()),
        dict[str, None](),
    )
    for direction, left, right in zip(*(part.tolist() for part in terms[:3]), strict=True):
        partial = direction > 0 and variable.kind == Kind.ORDERED
        if left and (right or partial or left not in usual):
            term = f"{words[right]}:{words[left]}" if right else words[left]
            found[term + " by level" * partial] = None
    predictors = sum(0 <= owner < len(names) and owner != conditional.column for owner in owners)
    binary = len(variable.support) == 2
    return "logistic" if binary else method[variable.kind], predictors, tuple(found)
