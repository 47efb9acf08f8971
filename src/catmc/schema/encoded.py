"""A table read by its schema: the answers, the holes, and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from catmc.data.columns import Column
from catmc.data.frames import Change, Frame
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema.decoding import HOLE, CellStatus, spellings_of
from catmc.schema.gates import Decoded, mark_follow_ups
from catmc.schema.numbers import spell_numbers
from catmc.schema.observations import Observations
from catmc.schema.roles import group_numbers
from catmc.schema.spec import Schema


@dataclass(frozen=True, eq=False, repr=False)
class EncodedTable:
    """What a fit needs from a table.

    Its *variables* are the category columns, and then the numeric and tick-box ones. A variable's
    value is a category code or a number.
    """

    schema: Schema
    observations: Observations
    numeric: Array  # (rows, numeric and tick-box columns) float64, NaN where missing
    states: Array  # (category columns, rows): a category code, or a `CellStatus`
    frame: Frame
    columns: Sequence[Column]  # every column of the frame
    places: Sequence[int]  # where each column of the schema lies in the frame, or -1
    positions: Sequence[int]  # where each category column lies in the frame
    value_states: Sequence[list[int]]  # the state of each category column's distinct values
    numeric_names: Sequence[Any]
    numeric_states: Array  # (numeric columns, rows): 0 for a number, or a `CellStatus`
    empty_rows: Array  # the rows whose blanks stay because they have no answer at all

    @cached_property
    def holes(self) -> Array:
        """(rows, category columns) bool: the cells that may be filled."""
        return self._holes(self.states, self.schema.variables[: len(self.positions)])

    @cached_property
    def numeric_holes(self) -> Array:
        """(rows, numeric columns) bool: the cells that may be filled."""
        return self._holes(self.numeric_states, self.numeric_names)

    def scored_holes(self) -> Array:
        """Return (rows, variables) bool: the holes that held-out cells can stand for."""
        return np.hstack([self.holes, self.numeric_holes])

    def _holes(self, states: Array, names: Sequence[Any]) -> Array:
        holes = states == HOLE
        holes[[not self.schema[name].is_filled for name in names]] = False
        return np.ascontiguousarray(holes.T)

    def with_empty_rows(self) -> "EncodedTable":
        """Return the table in which the blanks of rows without any answer are holes too."""
        if not len(self.empty_rows):
            return self
        states, numeric_states = self.states.copy(), self.numeric_states.copy()
        for cells in (states, numeric_states):
            cells[cells == CellStatus.EMPTY_ROW.value] = CellStatus.HOLE
        table = replace(
            self, states=states, numeric_states=numeric_states, empty_rows=self.empty_rows[:0]
        )
        mark_follow_ups(self.schema, table.decoded())
        return table

    def decoded(self) -> Decoded:
        """Return the cells by column name. They are views of this table's."""
        columns = {name: self.columns[at] for name, at in self._place_of.items() if at >= 0}
        names = self.schema.variables
        return Decoded(
            columns,
            dict(zip(names, [*self.states, *self.numeric_states], strict=True)),
            dict(zip(names, [*self.states, *self.numeric.T], strict=True)),
        )

    @cached_property
    def variable_positions(self) -> list[int]:
        """Where each variable lies in the frame."""
        return [*self.positions, *map(self._place_of.__getitem__, self.numeric_names)]

    @cached_property
    def groups(self) -> Array | None:
        """A number for each row's group, if the schema names a column of groups that is here."""
        name = self.schema.groups
        place = -1 if name is None or name is False else self._place_of[name]
        return None if place < 0 else group_numbers(self.columns[place])

    @cached_property
    def _place_of(self) -> dict[Any, int]:
        return dict(zip(self.schema.columns, self.places, strict=True))

    @property
    def has_cells(self) -> bool:
        """Whether any column that can be filled has an answer."""
        fillable = [bool(self.schema[name].fill) for name in self.numeric_names]
        return bool(len(self.observations) or np.isfinite(self.numeric[:, fillable]).any())

    def require_cells(self) -> None:
        if not self.has_cells:
            kinds = ", ".join(sorted({str(spec.kind) for spec in self.schema.columns.values()}))
            raise InputError(
                f"There are no observed cells in any column of categories (kinds found: {kinds}). "
                'If one holds categories, give it kind = "ordinal" or "nominal" in a schema.'
            )

    def masked(self, mask: Any) -> Array:
        """Return (rows, variables) where a boolean frame or array of the table's shape is true."""
        shape = (self.frame.row_count, len(self.frame.names))
        names = getattr(mask, "column_names", getattr(mask, "columns", None))
        cells = np.asarray(mask)
        if cells.shape != shape or cells.dtype.kind not in "biuO":
            raise InputError(
                f"mask has shape {cells.shape} and type {cells.dtype}. Give true or false for each "
                f"of the table's {shape[0]} x {shape[1]} cells."
            )
        if self.frame.named and names is not None and list(names) != list(self.frame.names):
            raise InputError("mask has other columns than the table, or another order. Align it.")
        return np.asarray(cells[:, self.variable_positions].astype(bool))

    def filled(self, rows: Array, variables: Array, values: Array) -> Any:
        """Return a table like the input, with these cells set to these codes or numbers."""
        return self.frame.changed(self.changes(rows, variables, values))

    def changes(self, rows: Array, variables: Array, values: Array) -> dict[int, Change]:
        """Return the same cells by frame column, spelled as that column spells its own."""
        places = self.variable_positions
        narrow = np.uint16 if len(places) < 1 << 16 else np.int32  # sorts in linear time
        order = np.argsort(np.asarray(variables).astype(narrow), kind="stable")
        rows, values = np.asarray(rows)[order], np.asarray(values)[order]
        counts = np.bincount(np.asarray(variables, np.intp), minlength=len(places))
        ends = np.cumsum(counts).tolist()
        changes = {}
        for variable in np.flatnonzero(counts).tolist():
            part = slice(ends[variable] - counts[variable], ends[variable])
            if variable < len(self.positions):
                codes = values[part].astype(np.intp)
                used = np.bincount(codes) > 0
                spelled = [self.spelling(variable, code) for code in np.flatnonzero(used).tolist()]
                choices = (np.cumsum(used) - 1)[codes]
            else:
                numbers, choices = np.unique(values[part].astype(float), return_inverse=True)
                spec = self.schema[self.numeric_names[variable - len(self.positions)]]
                spelled = spell_numbers(self.columns[places[variable]], numbers, spec)
            changes[places[variable]] = Change(rows[part], choices, spelled)
        return changes

    def spelling(self, column: int, code: int) -> Any:
        """How a category is written in this column, or else in others on its scale."""
        own = self.spellings[column]
        if code in own:
            return own[code][0]
        label = self.observations.scale_of(column).labels[code]
        if not any(isinstance(values[0], str) for values in own.values()):
            return label
        scale = int(self.observations.cells.layout.column_scale[column])
        return self._text_spellings.get((scale, code), str(label))

    @cached_property
    def spellings(self) -> list[dict[int, list[Any]]]:
        """For each category column and code: the spellings it holds, the commonest first."""
        pairs = zip(self.positions, self.value_states, strict=True)
        return [spellings_of(self.columns[position], states) for position, states in pairs]

    @cached_property
    def _text_spellings(self) -> dict[tuple[int, int], str]:
        scales = self.observations.cells.layout.column_scale.tolist()
        return {
            (scale, code): values[0]
            for scale, spellings in zip(scales, self.spellings, strict=True)
            for code, values in spellings.items()
            if isinstance(values[0], str)
        }
