"""Outputs with more rows than the input: stacked imputations, and a long file's whole grid."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from catmc.data.columns import Column, Notes
from catmc.data.frames import Change, Changes
from catmc.errors import InputError
from catmc.files.document import Document
from catmc.files.formats.variable_names import legal_names
from catmc.files.saving import format_of, save_like
from catmc.files.tables import typed_values, without_holes
from catmc.schema import CellStatus, EncodedTable, words
from catmc.schema.naming import unique_names

# By format, the columns that go first: the draw's number, and the row's. The rest get R's.
_KEYS = {
    "spss": ["Imputation_"],
    "stata": ["_mj", "_mi"],
    "sas transport": ["_Imputation_"],
    "spss portable": ["IMP", "IMP_ID"],
}
_DRAW_NOTES = Notes("Imputation number", {0: "Original data"}, measure="nominal")
_HOLES = (CellStatus.HOLE, CellStatus.NOT_ASKED)


def save_stacked(
    document: Document, reading: EncodedTable, blocks: Sequence[Changes], path: Path
) -> list[str]:
    """Write the table with its holes as block 0, and then each draw, as the format's program wants.

    Every hole is written as missing, and every level in one spelling. SAS takes no block 0.
    """
    program = format_of(path)
    keys, names = stacked_names(document, program)
    first, size = int(program == "sas transport"), document.row_count
    draws = np.arange(first, len(blocks) + 1)
    columns = [
        Column(list(range(len(blocks) + 1)), draws.repeat(size), notes=_DRAW_NOTES),
        Column(list(range(1, size + 1)), np.tile(np.arange(size), len(draws))),
    ][: len(keys)]
    imputed = {position for block in blocks for position in block}
    for position, values in enumerate(_tidy_values(reading)):
        column = reading.columns[position]
        codes = np.tile(column.codes.astype(np.int32), (len(blocks) + 1, 1))
        changes = [(n, block[position]) for n, block in enumerate(blocks, 1) if position in block]
        values.append(None)
        for _, (rows, _, _) in changes:  # Stata imputes no cell that has a missing code
            codes[:, rows] = len(values) - 1
        for number, (rows, choices, fills) in changes:
            codes[number, rows] = len(values) + choices.astype(np.int32)
            values += fills
        column = Column(values, codes[first:].ravel(), notes=column.notes)
        if program == "stata" and position in imputed:
            column = _as_numbers(column, reading, position)
        columns.append(column)
    remarks = save_like([*keys, *names], columns, path, document, stacked=True)
    if program == "stata" and imputed:
        listed = _varlist(legal_names([*keys, *names], program)[len(keys) :], imputed)
        remarks.append(f"In Stata: mi import flong, m(_mj) id(_mi) imputed({listed}) clear")
    elif program == "spss":
        remarks.append("In SPSS, analyses are pooled after: SPLIT FILE LAYERED BY Imputation_.")
    return remarks


def stacked_names(document: Document, program: str) -> tuple[list[str], list[str]]:
    """Return the names of the columns that number the draws and rows, and those of the others."""
    keys = _KEYS.get(program, [".imp", ".id"])
    names = [str(name) for name in unique_names(document.names)]
    for name in names:
        if name.casefold() in map(str.casefold, keys):
            raise InputError(
                f"{document.name} already has a column {name}, which --draws adds. Rename it."
            )
    return keys, names


def _tidy_values(reading: EncodedTable) -> list[list[Any]]:
    """Return each column's distinct values, with None for a hole and one spelling for a level."""
    tidy = [without_holes(column.values) for column in reading.columns]
    for index, position in enumerate(reading.positions):
        pairs = zip(reading.columns[position].values, reading.value_states[index], strict=True)
        tidy[position] = [
            reading.spelling(index, state) if state >= 0 else None if state in _HOLES else value
            for value, state in pairs
        ]
    numeric = reading.variable_positions[len(reading.positions) :]
    for position, states in zip(numeric, reading.numeric_states, strict=True):
        for code in np.unique(reading.columns[position].codes[np.isin(states, _HOLES)]).tolist():
            tidy[position][code] = None
    for values, column in zip(tidy, reading.columns, strict=True):
        for code, value in enumerate(column.values if column.notes.missing else ()):
            if value in column.notes.missing:
                values[code] = value
    return tidy


def _as_numbers(column: Column, reading: EncodedTable, position: int) -> Column:
    """Return a column of text as labelled numbers, since Stata's `mi` imputes no text.

    Categories count from 1 in their order. Other text, such as "Refused", becomes a missing code.
    """
    values, notes = typed_values(column.values), column.notes
    if not any(isinstance(value, str) for value in set(values) - notes.missing):
        return column
    labels: dict[Any, str] = {}
    numbers: dict[Any, Any]
    if position in reading.positions:
        index = reading.positions.index(position)
        count = len(reading.observations.scale_of(index))
        numbers = {reading.spelling(index, code): code + 1 for code in range(count)}
        labels = {number: notes.labels.get(text, str(text)) for text, number in numbers.items()}
    else:
        amounts = zip(values, words.amounts(values), strict=True)
        numbers = {value: amount for value, amount in amounts if amount is not None}
        numbers = {value: amount for value, amount in numbers.items() if amount == amount}
    others = sorted({str(value) for value in values if value not in numbers and value is not None})
    tags = {text: f".{chr(ord('a') + place)}" for place, text in enumerate(others[:26])}
    labels |= {tag: text for text, tag in tags.items()}
    coded = [numbers.get(value, tags.get(str(value))) for value in values]
    return Column(coded, column.codes, notes=Notes(notes.title, labels, frozenset(tags.values())))


def _varlist(names: Sequence[str], chosen: set[int]) -> str:
    """Return the chosen variables in Stata's notation, with q1-q9 for a run."""
    runs = groupby(range(len(names)), chosen.__contains__)
    spans = [[names[position] for position in run] for wanted, run in runs if wanted]
    return " ".join(f"{span[0]}-{span[-1]}" if len(span) > 2 else " ".join(span) for span in spans)


def save_with_lines(
    document: Document, changes: Changes, added: dict[int, Column], path: Path
) -> list[str]:
    """Write the document's rows, then new ones that are blank outside the `added` columns."""
    if document.symmetry:
        added = _mirrored(added, document.symmetry)
    count = len(next(iter(added.values())).codes)
    columns = document.columns(range(len(document.names)))
    for position, column in enumerate(columns):
        new = added.get(position, Column([None], np.zeros(count, np.uint8)))
        rows, choices, fills = changes.get(position, Change(new.codes[:0], new.codes[:0], []))
        codes = np.concatenate([column.codes, new.codes.astype(np.int32) + len(column.distinct)])
        values = column.values + new.values
        codes[rows] = len(values) + choices.astype(np.int32)
        columns[position] = replace(column, distinct=values + fills, codes=codes)
    return save_like([str(name) for name in document.names], columns, path, document)


def _mirrored(added: dict[int, Column], sign: int) -> dict[int, Column]:
    """Return a square matrix's new entries from the diagonal down, and their mirror images."""
    rows, columns, values = (added[position].codes.astype(np.int32) for position in range(3))
    own, below = (rows >= columns) if sign > 0 else (rows > columns), rows > columns
    levels = added[2].values
    return {
        0: Column(added[0].values, np.append(rows[own], columns[below])),
        1: Column(added[1].values, np.append(columns[own], rows[below])),
        2: Column(
            levels + [sign * level for level in levels],
            np.append(values[own], values[below] + len(levels)),
        ),
    }
