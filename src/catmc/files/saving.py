"""Writing a document again, or a new table, in the format that the output's name asks for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from catmc.data.frames import Changes, ColumnFrame, Notes
from catmc.errors import InputError
from catmc.files.document import Document
from catmc.files.formats.delimited import DelimitedDocument, Dialect
from catmc.files.streams import from_utf8, suffix_of
from catmc.files.tables import to_array

_FORMATS = {
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
    **dict.fromkeys([".sav", ".zsav"], "spss"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".dta": "stata",
    ".mtx": "market",
}
_UNWRITTEN = {".xls", ".ods", ".json", ".feather", ".rds", ".zip", ".sas7bdat", ".bz2", ".xz"}
# Text that a spreadsheet would run. A sign alone, or before a plain number, is harmless.
_FORMULA = r"^\s*[=@]|^\s*[+-].*[[:alnum:](]"
_NUMBER = r"^\s*[+-]?[\d.,]+([eE][+-]?\d+)?%?\s*$"


def format_of(path: str | Path) -> str:
    """The format to write: delimited text, unless the suffix names another."""
    if suffix_of(path) in _UNWRITTEN:
        raise InputError(
            f"catmc does not write {suffix_of(path)} files. Name the output .csv, .tsv, .xlsx, "
            ".sav, .dta, .parquet or .mtx."
        )
    return _FORMATS.get(suffix_of(path), "text")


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


def save_document(document: Document, changes: Changes, path: Path) -> list[str]:
    """Write the document with these cells changed, and say what the output lacks."""
    same = format_of(path) == document.FORMAT
    if isinstance(document, DelimitedDocument):
        same &= dialect_for(path, document) == document.dialect
    elif document.FORMAT == "excel":  # macros go with the suffix
        same &= (path.suffix == ".xlsm") == (suffix_of(document.name) == ".xlsm")
    if same:
        document.write(changes, path)
        return [f"Not kept: {', '.join(document.losses)}."] * bool(document.losses)
    frame = ColumnFrame(document.names, document.columns(range(len(document.names))))
    columns = list(frame.changed(changes).columns())
    arrays = [to_array(column, typed=needs_types(document, path)) for column in columns]
    table = pa.Table.from_arrays(arrays, [str(name) for name in document.names])
    return save_like(table, path, document, [column.notes for column in columns])


def needs_types(document: Document, path: Path) -> bool:
    """Whether cells that were text go to a format that tells numbers from text."""
    return document.FORMAT in ("text", "excel") and format_of(path) != "text"


def save_like(
    table: Any, path: Path, document: Document, notes: Sequence[Notes], for_r: bool = False
) -> list[str]:
    """Write a table of the document's own cells, and say what the output lacks."""
    # Cells that came from delimited text go back as they were: they were no safer there.
    guard = document.FORMAT != "text"
    dialect = dialect_for(path, document)
    if for_r:  # read.csv and read.csv2 want a header and no mark, and take only NA as missing
        dialect = Dialect(dialect.delimiter)
    remarks = _save(table, path, dialect, guard, "NA" if for_r else "", notes, document)
    if document.extras and (format_of(path), document.FORMAT) != ("market", "market"):
        labelled = format_of(path) in ("spss", "stata") and any(one.labels for one in notes)
        lost = "notes and some declarations" if labelled else ", ".join(document.extras)
        remarks.append(f"Not kept in this form of output: {lost}.")
    return remarks


def save_table(table: Any, path: Path) -> list[str]:
    """Write a table of catmc's own making, and say what had to change."""
    return _save(table, path, dialect_for(path, None), True, "", (), None)


def _save(
    table: Any,
    path: Path,
    dialect: Dialect,
    guard: bool,
    null: str,
    notes: Sequence[Notes],
    like: Document | None,
) -> list[str]:
    match format_of(path):
        case "excel":
            from catmc.files.formats.excel import write_workbook

            write_workbook(table, path)
        case "spss" | "stata" as name:
            from catmc.files.formats.labelled import write_labelled

            write_labelled(table, path, notes, stata=name == "stata")
        case "parquet":
            from pyarrow.parquet import write_table

            write_table(table, path)
        case "market":
            from catmc.files.formats.market import write_matrix

            write_matrix(table, path, like)
        case _:
            if _write_text(table, path, dialect, guard, null):
                return [
                    "Text that a spreadsheet would run as a formula got an apostrophe in front."
                ]
    return []


def _write_text(table: Any, path: Path, dialect: Dialect, guard: bool, null: str) -> bool:
    """Write delimited text, quoting only where needed. True if any text had to be guarded."""
    import pyarrow.compute as pc

    guarded = False

    def fields(array: Any) -> Any:
        nonlocal guarded
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
            return array.cast(pa.string()).fill_null(null)
        encoded = array.cast(pa.string()).dictionary_encode()
        text = encoded.dictionary
        if pa.types.is_temporal(array.type):
            text = pc.replace_substring_regex(text, r"\.0+$", "")
            if pc.all(pc.ends_with(text, " 00:00:00")).as_py():  # Excel's dates are midnights
                text = pc.replace_substring(text, " 00:00:00", "")
        if guard:
            runs = pc.and_not(*(pc.match_substring_regex(text, p) for p in (_FORMULA, _NUMBER)))
            guarded |= bool(runs.true_count)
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
    return guarded
