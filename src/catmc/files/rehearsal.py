"""Finding before the fit whatever would stop its output from being written."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from catmc.data.columns import Column
from catmc.files.damage import refusing_damage
from catmc.files.document import Document
from catmc.files.saving import format_of, is_rewritten, save_like
from catmc.files.stacking import stacked_names
from catmc.files.streams import plain_name
from catmc.runtime.atomic import temporary_path
from catmc.runtime.jit import Array


def rehearse(document: Document, output: str | Path, rows: int = 0, draws: int = 0) -> None:
    """Refuse a document that cannot be written to `output`, by writing a few of its rows.

    `rows` counts the lines that will be added, and `draws` the imputations that will be stacked.
    """
    path, program = Path(plain_name(output)), format_of(output)
    keys = stacked_names(document, program)[0] if draws else []
    if not (rows or draws) and is_rewritten(document, path):
        with refusing_damage(document.name):
            return document.check_rewrite()
    if program == "excel":
        from catmc.files.formats.excel import check_fits_sheet

        height = (document.row_count + rows) * (draws + 1)
        check_fits_sheet(height, len(keys) + len(document.names))
    if document.FORMAT == "text" and program in ("text", "parquet"):
        return None  # they hold any text
    columns = document.columns(range(len(document.names)))
    if program != "market":
        columns = [replace(column, codes=_telling_codes(column)) for column in columns]
    with temporary_path(path.name) as scratch:
        save_like([*map(str, document.names)], columns, scratch, document, stacked=bool(draws))
    return None


def _telling_codes(column: Column) -> Array:
    """Return the codes of the first row and of the longest value. Types go by all the values."""
    lengths = [len(one) if isinstance(one, str | bytes) else 0 for one in column.values]
    return np.array([column.codes[0], np.argmax(lengths)])
