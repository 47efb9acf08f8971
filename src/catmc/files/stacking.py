"""Outputs with more rows than the input: stacked imputations, and a long file's whole grid."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from catmc.data.frames import Change, Changes, Column, Notes
from catmc.errors import InputError
from catmc.files.document import Document
from catmc.files.saving import needs_types, save_like
from catmc.files.tables import to_array
from catmc.schema import CellStatus, EncodedTable, words
from catmc.schema.naming import unique_names


def save_stacked(
    document: Document, reading: EncodedTable, blocks: Sequence[Changes], path: Path
) -> list[str]:
    """Write the long form of R's mice: `.imp` from 0, where block 0 keeps its holes, and `.id`.

    Every hole is written as missing, and every level in one spelling, as R needs.
    """
    names = [str(name) for name in unique_names(document.names)]
    if {".imp", ".id"} & set(names):
        raise InputError(f"{document.name} already has a .imp or .id column. Rename it.")
    count, size = len(blocks) + 1, document.row_count
    arrays = [np.repeat(np.arange(count), size), np.tile(np.arange(1, size + 1), count)]
    index_of = {position: index for index, position in enumerate(reading.positions)}
    for position, column in enumerate(reading.columns):
        if position in index_of:
            index = index_of[position]
            values = [
                reading.spelling(index, state) if state >= 0 else None if _is_hole(state) else value
                for value, state in zip(column.values, reading.value_states[index], strict=True)
            ]
        else:
            values = [None if words.is_hole(value) else value for value in column.values]
        codes = np.tile(column.codes.astype(np.int32), (count, 1))
        for block, changes in zip(codes[1:], blocks, strict=True):
            if position in changes:
                rows, choices, fills = changes[position]
                block[rows] = len(values) + choices
                values += fills
        arrays.append(to_array(Column(values, codes.ravel()), needs_types(document, path)))
    table = pa.table(arrays, names=[".imp", ".id", *names])
    notes = [Notes(), Notes(), *(column.notes for column in reading.columns)]
    return save_like(table, path, document, notes, for_r=True)


def _is_hole(state: int) -> bool:
    return state in (CellStatus.HOLE, CellStatus.NOT_ASKED)


def save_with_lines(
    document: Document, changes: Changes, added: dict[int, Column], path: Path
) -> list[str]:
    """Write the document's rows, then new ones that are blank outside the `added` columns."""
    count = len(next(iter(added.values())).codes)
    arrays: list[Any] = []
    columns = document.columns(range(len(document.names)))
    for position, column in enumerate(columns):
        new = added.get(position, Column([None], np.zeros(count, np.uint8)))
        rows, choices, fills = changes.get(position, Change(new.codes[:0], new.codes[:0], []))
        codes = np.concatenate([column.codes, new.codes.astype(np.int32) + len(column.distinct)])
        values = column.values + new.values
        codes[rows] = len(values) + choices.astype(np.int32)
        joined = replace(column, distinct=values + fills, codes=codes)
        arrays.append(to_array(joined, needs_types(document, path)))
    table = pa.table(arrays, names=[str(name) for name in document.names])
    return save_like(table, path, document, [column.notes for column in columns])
