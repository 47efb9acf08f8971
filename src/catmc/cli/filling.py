"""Filling a file that is a table, and one that has a line for each cell."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from catmc.cli.source import Data
from catmc.data.vocabulary import as_ids
from catmc.errors import InputError
from catmc.estimators.base import BaseCompleter
from catmc.estimators.fills import Completion, Fills, NumberFills
from catmc.files import Document, limits, listings, save_document
from catmc.files.long import LongData
from catmc.files.stacking import save_with_lines
from catmc.methods.rules import Rule
from catmc.runtime.jit import Array
from catmc.schema import CellStatus, EncodedTable
from catmc.schema.accounts import Account, accounts

_NO_CELLS = np.zeros(0, np.int32)
_NO_FILLS = Fills(_NO_CELLS, _NO_CELLS, _NO_CELLS, np.zeros((0, 0)))
_NO_NUMBERS = NumberFills(_NO_CELLS, _NO_CELLS, np.zeros(0), np.zeros((0, 2)))


class FillTask(ABC):
    """The holes of one file. Where there are none, there is no completer either."""

    added_lines = 0

    @property
    @abstractmethod
    def hole_count(self) -> int: ...

    @abstractmethod
    def fill(self, completer: BaseCompleter | None, rule: Rule, least: float) -> int:
        """Choose the fills, of categories only if that probable, and return their number."""

    @abstractmethod
    def write(self, path: Path) -> list[str]:
        """Write the filled file, and say what it lacks."""

    @abstractmethod
    def listing(self) -> Any:
        """Return an Arrow table of the filled cells, with their probabilities or intervals."""

    @abstractmethod
    def accounts(self) -> list[Account]:
        """How each column's cells were read."""


def task_for(data: Data, all_cells: bool, draws: int | None) -> FillTask:
    if isinstance(data.content, LongData):
        if draws:
            raise InputError("--draws needs a table with a column for each question, not --long.")
        return LongTask(data.document, data.content, all_cells or data.document.FORMAT == "market")
    if all_cells:
        raise InputError("--all-cells is for long data. Add --long, or leave it out.")
    return TableTask(data.document, data.content.with_empty_rows() if draws else data.content)


class TableTask(FillTask):
    def __init__(self, document: Document, reading: EncodedTable) -> None:
        if not any(spec.is_category or spec.is_feature for spec in reading.schema.columns.values()):
            reading.require_cells()
        self.document, self.reading = document, reading
        self.chosen = Completion(reading, _NO_FILLS, _NO_NUMBERS)

    @property
    def hole_count(self) -> int:
        return int(self.reading.holes.sum() + self.reading.numeric_holes.sum())

    def fill(self, completer: BaseCompleter | None, rule: Rule, least: float) -> int:
        if completer is not None:
            self.chosen = completer.completion(self.reading, rule=rule, min_confidence=least)
        rows, variables, _ = self.chosen.cells()
        opened = np.zeros((len(self.reading.variable_positions), self.document.row_count), bool)
        opened[variables, rows] = True
        self.open_follow_ups(opened)
        return len(rows)

    def open_follow_ups(self, opened: Array | None = None) -> None:
        """Count as holes the follow-ups of filled gates: those marked (by variable), or all."""
        table, count = self.reading, len(self.reading.positions)
        states, numeric_states = table.states.copy(), table.numeric_states.copy()
        for cells, part in ((states, slice(count)), (numeric_states, slice(count, None))):
            undecided = cells == CellStatus.UNDECIDED
            cells[undecided] = CellStatus.FOLLOW_UP
            cells[undecided if opened is None else undecided & opened[part]] = CellStatus.HOLE
        self.reading = replace(table, states=states, numeric_states=numeric_states)

    def write(self, path: Path) -> list[str]:
        return save_document(self.document, self.reading.changes(*self.chosen.cells()), path)

    def listing(self) -> Any:
        observations, (_, fills, numbers) = self.reading.observations, self.chosen
        places = {
            "row": fills.rows,
            "line": self.document.lines(fills.rows),
            "column": listings.take(observations.columns.ids, fills.columns),
        }
        scales = observations.cells.layout.column_scale[fills.columns]
        labels = [scale.labels for scale in observations.scales]
        table = listings.with_probabilities(places, "fill", labels, scales, *fills[2:])
        if not len(numbers.rows):
            return table
        names = listings.take(as_ids(self.reading.numeric_names), numbers.columns)
        places = {"row": numbers.rows, "line": self.document.lines(numbers.rows), "column": names}
        return listings.with_numbers(table, places, numbers.values, numbers.intervals)

    def accounts(self) -> list[Account]:
        return list(accounts(self.reading))


class LongTask(FillTask):
    """The holes are the lines without a value, then with `all_cells` the cells without a line."""

    def __init__(self, document: Document, data: LongData, all_cells: bool) -> None:
        self.document, self.data = document, data
        self.cells: tuple[Array, ...] = data.blank_cells
        if all_cells:
            self.cells = tuple(map(np.concatenate, zip(self.cells, self._absent(), strict=True)))
        elif not len(data.blank_lines):
            raise InputError(
                f"{document.name}, read with --long, has no line whose value is blank. Run "
                "`catmc fit`, then `catmc predict` for chosen cells or `catmc top` for each row's "
                "best columns. Or add --all-cells to write the whole grid."
            )
        self.added_lines = self.hole_count - len(data.blank_lines)
        self.sure, self.chosen = np.ones(self.hole_count, bool), _NO_FILLS

    @property
    def hole_count(self) -> int:
        return len(self.cells[0])

    def _absent(self) -> tuple[Array, ...]:
        height, width = self.data.observations.shape
        if height * width > limits.MAX_IMPLIED_CELLS:
            raise InputError(
                f"The whole grid has {height:,} x {width:,} cells, and the limit is "
                f"{limits.MAX_IMPLIED_CELLS:,}. Use `catmc fit`, then `predict` or `top`."
            )
        absent = np.ones((height, width), bool)
        present = self.data.observations.cells.triples()[:2]
        for cells in (present, self.data.blank_cells, self.data.kept_cells):
            absent[cells] = False
        if self.document.symmetry:  # the file holds each pair once, and the writer mirrors it
            absent = np.tril(absent, -(self.document.symmetry < 0))
        return tuple(places.astype(np.int32) for places in np.nonzero(absent))

    def fill(self, completer: BaseCompleter | None, rule: Rule, least: float) -> int:
        if completer is None:
            return 0
        observations, (rows, columns) = self.data.observations, self.cells
        scale = observations.scales[0]
        if tuple(completer.categories(observations.columns.ids[0])) != scale.labels:
            raise InputError("The file's values are not the model's categories. Use predict.")
        ids, times = (observations.rows.ids[rows], observations.columns.ids[columns]), None
        if self.data.blank_times is not None and completer.dataset_.times is not None:
            times = np.append(self.data.blank_times, np.full(self.added_lines, np.nan))
        found = completer.predictions(*ids, time=times)
        codes = found.codes(rule)
        self.sure = found.probability_of(codes) >= least
        fills = Fills(rows, columns, codes, found.probabilities)
        self.chosen = fills if self.sure.all() else Fills(*(part[self.sure] for part in fills))
        return len(self.chosen.rows)

    def write(self, path: Path) -> list[str]:
        fills = self.chosen
        lines = self.data.blank_lines[self.sure[: len(self.data.blank_lines)]]
        changes = self.data.changes(lines, fills.categories[: len(lines)])
        if len(lines) == len(fills.rows):
            return save_document(self.document, changes, path)
        added = (part[len(lines) :] for part in fills[:3])
        return save_with_lines(self.document, changes, self.data.new_lines(*added), path)

    def listing(self) -> Any:
        observations, fills = self.data.observations, self.chosen
        places = {
            "row": listings.take(observations.rows.ids, fills.rows),
            "column": listings.take(observations.columns.ids, fills.columns),
        }
        labels = [observations.scales[0].labels]
        return listings.with_probabilities(
            places, "fill", labels, np.zeros_like(fills.rows), *fills[2:]
        )

    def accounts(self) -> list[Account]:
        return [self.data.account]
