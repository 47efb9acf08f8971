"""Writing a document again, or a new table, in the format that the output's name asks for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from catmc.data.columns import Column, encode
from catmc.data.frames import Changes, ColumnFrame
from catmc.errors import InputError, require
from catmc.files.document import Document
from catmc.files.formats.delimited import DelimitedDocument, Dialect
from catmc.files.streams import CONTROLS, from_utf8, spell_controls, suffix_of
from catmc.files.tables import array_of, as_text, to_array, typed_values
from catmc.schema.naming import unique_names

_FORMATS = {
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
    **dict.fromkeys([".sav", ".zsav"], "spss"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".dta": "stata",
    ".xpt": "sas transport",
    ".por": "spss portable",
    ".mtx": "market",
}
_UNWRITTEN = {
    *(".xls", ".xlsb", ".ods", ".sas7bdat", ".rds", ".rda", ".rdata", ".arff", ".mat", ".h5"),
    *(".json", ".jsonl", ".feather", ".arrow", ".pkl", ".npy", ".zip", ".bz2", ".xz", ".zst"),
}
_LABELLED = ("spss", "stata", "sas transport", "spss portable")
# Text that a spreadsheet would run. A sign alone, or before a plain number, is harmless.
_FORMULA = r"^\s*[=@]|^\s*[+-].*[[:alnum:](]"
_NUMBER = r"^\s*[+-]?[\d.,]+([eE][+-]?\d+)?%?\s*$"
_GUARDED = "Text that a spreadsheet would run as a formula got an apostrophe in front."
_SPELLED = "Control characters, which could drive a terminal, are spelled out, such as \\x1b."


def format_of(path: str | Path) -> str:
    """The format to write: delimited text, unless the suffix names another."""
    if suffix_of(path) in _UNWRITTEN:
        raise InputError(
            f"catmc does not write {suffix_of(path)} files. Name the output .csv, .tsv, .xlsx, "
            ".sav, .dta, .xpt, .parquet or .mtx."
        )
    return _FORMATS.get(suffix_of(path), "text")


def check_format(path: str | Path) -> None:
    """Refuse a table's name if catmc writes no such format, or lacks the library for it."""
    if format_of(path) in _LABELLED:
        require("pyreadstat", "files")
    elif format_of(path) == "excel":
        require("xlsxwriter", "files")


def dialect_for(path: str | Path, like: Document | None) -> Dialect:
    """That of the input, unless the output's suffix asks for another delimiter."""
    suffix = suffix_of(path)
    asked = {".tsv": "\t", ".tab": "\t", ".csv": ",", ".data": "\t"}.get(suffix)
    movielens = Path(path).name.endswith(("u.data", "ratings.dat"))
    if movielens and like is not None and like.cell_columns and suffix != suffix_of(like.name):
        return Dialect(asked or "::", header=False)
    if not isinstance(like, DelimitedDocument):
        return Dialect(asked or ",")
    own = like.dialect
    same = asked in (None, own.delimiter) or suffix == suffix_of(like.name)
    if same or (suffix == ".csv" and own.delimiter in ";|"):
        return own
    return Dialect(asked or ",", own.encoding, own.newline, own.marked, own.header)


def is_rewritten(document: Document, path: Path) -> bool:
    """Whether the output is the document's own file with some cells changed."""
    same = document.rewritable and format_of(path) == document.FORMAT
    if isinstance(document, DelimitedDocument):
        return same and dialect_for(path, document) == document.dialect
    macros = suffix_of(path) == ".xlsm", suffix_of(document.name) == ".xlsm"  # go with the suffix
    return same and macros[0] == macros[1]


def save_document(document: Document, changes: Changes, path: Path) -> list[str]:
    """Write the document with these cells changed, and say what the output lacks."""
    if is_rewritten(document, path):
        document.write(changes, path)
        return [f"Not kept: {', '.join(document.losses)}."] * bool(document.losses)
    frame = ColumnFrame(document.names, document.columns(range(len(document.names))))
    columns = list(frame.changed(changes).columns())
    return save_like([str(name) for name in document.names], columns, path, document)


def save_like(
    names: list[str], columns: Sequence[Column], path: Path, like: Document, stacked: bool = False
) -> list[str]:
    """Write a table of a document's own cells, and say what the output lacks.

    A declared missing code never becomes a value that an analysis would take in, except in the
    formats that people read, which keep it with a remark.
    """
    program, remarks = format_of(path), []
    if program in ("text", "excel") and not stacked:
        if coded := [name for name, one in zip(names, columns, strict=True) if _has_codes(one)]:
            listed = ", ".join(coded[:5]) + f" and {len(coded) - 5:,} more" * (len(coded) > 5)
            remarks.append(f"Missing codes are written as plain values in {listed}.")
    elif program not in ("spss", "stata"):
        columns = list(map(_without_codes, columns))
    typed = like.FORMAT in ("text", "excel") and program != "text"
    if program in _LABELLED:
        if typed:
            columns = [replace(column, distinct=_typed(column)) for column in columns]
        remarks += _write_labelled(names, columns, path)
    else:
        dialect = dialect_for(path, like)
        if stacked:  # R's read.csv wants a header and no mark, and takes only NA as missing
            dialect = Dialect(dialect.delimiter)
        table = pa.Table.from_arrays([to_array(column, typed) for column in columns], names)
        remarks += _save(table, path, dialect, "NA" if stacked else "", like)
    if like.extras and (program, like.FORMAT) != ("market", "market"):
        labelled = program in ("spss", "stata") and like.FORMAT in (*_LABELLED, "sas")
        lost = "notes and display formats" if labelled else ", ".join(like.extras)
        remarks.append(f"Not kept in this form of output: {lost}.")
    return remarks


def _typed(column: Column) -> list[Any]:
    return column.values if column.notes.labels else typed_values(column.values)


def _has_codes(column: Column) -> bool:
    missing = column.notes.missing
    pairs = zip(column.values, column.counts, strict=True) if missing else ()
    return any(count and value in missing for value, count in pairs)


def _without_codes(column: Column) -> Column:
    if not (missing := column.notes.missing):
        return column
    values = [None if value in missing else value for value in column.values]
    return replace(column, distinct=values, notes=replace(column.notes, missing=frozenset()))


def save_table(table: Any, path: Path) -> list[str]:
    """Write a table of catmc's own making, and say what had to change."""
    if format_of(path) in _LABELLED:
        return _write_labelled(table.column_names, list(map(encode, table.columns)), path)
    return _save(table, path, dialect_for(path, None), "", None)


def _write_labelled(names: list[str], columns: Sequence[Column], path: Path) -> list[str]:
    from catmc.files.formats.labelled_writer import write_labelled

    return write_labelled(names, columns, path, format_of(path))


def _save(table: Any, path: Path, dialect: Dialect, null: str, like: Document | None) -> list[str]:
    match format_of(path):
        case "excel":
            from catmc.files.formats.excel import write_workbook

            write_workbook(table, path)
        case "parquet":
            from pyarrow.parquet import write_table

            names = [str(name) for name in unique_names(table.column_names)]  # or none reads it
            write_table(table.rename_columns(names), path)
        case "market":
            from catmc.files.formats.market import write_matrix

            write_matrix(table, path, like)
        case _:
            return _write_text(table, path, dialect, null, like)
    return []


def _write_text(
    table: Any, path: Path, dialect: Dialect, null: str, like: Document | None
) -> list[str]:
    """Write delimited text, quoting only where needed, and say what had to change."""
    import pyarrow.compute as pc

    remarks: dict[str, bool] = defaultdict(bool)
    # Cells that came from delimited text go back as they were: they were no safer there.
    guard = like is None or like.FORMAT != "text"

    def fields(array: Any) -> Any:
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
            return array.cast(pa.string()).fill_null(null)
        try:
            encoded = array.cast(pa.string()).dictionary_encode()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # bytes, lists and records
            texts = [None if one is None else as_text(one) for one in array.to_pylist()]
            encoded = array_of(texts).cast(pa.string()).dictionary_encode()
        text = encoded.dictionary
        if pa.types.is_temporal(array.type):
            text = pc.replace_substring_regex(text, r"\.0+$", "")
            if pc.all(pc.ends_with(text, " 00:00:00")).as_py():  # Excel's dates are midnights
                text = pc.replace_substring(text, " 00:00:00", "")
        if like is None and pc.match_substring_regex(text, CONTROLS).true_count:
            remarks[_SPELLED] = True
            text = pa.array(map(spell_controls, text.to_pylist()))
        if guard:
            runs = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _NUMBER)))
            remarks[_GUARDED] |= bool(runs.true_count)
            text = pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        special = pc.match_substring_regex(text, f'["\\r\\n]|\\Q{dialect.delimiter}\\E')
        return pc.if_else(special, quoted, text).take(encoded.indices).fill_null(null)

    with path.open("wb") as sink:
        names = dialect.delimiter.join(fields(pa.array(table.column_names)).to_pylist())
        start = "\ufeff" * dialect.marked + (names + dialect.newline) * dialect.header
        sink.write(start.encode(dialect.encoding))
        for batch in table.to_batches(max(1, (1 << 21) // table.num_columns)):
            if batch.num_rows:
                lines = pc.binary_join_element_wise(*map(fields, batch.columns), dialect.delimiter)
                lines = pc.binary_join_element_wise(lines, "", dialect.newline)
                text = lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]
                sink.write(from_utf8(text, dialect.encoding))
    return [remark for remark, holds in remarks.items() if holds]
