"""New SPSS, Stata and SAS files, with labels and missing codes in each program's own form."""

import datetime
import decimal
import errno
import string
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from catmc.data.columns import Column
from catmc.errors import InputError, require
from catmc.files.formats.variable_names import cut, legal_names
from catmc.files.streams import suffix_of
from catmc.files.tables import as_text

# By format: the ending of pyreadstat's functions, and the most bytes in a variable's label.
_PROGRAMS = {
    "spss": ("sav", 255),
    "stata": ("dta", 80),
    "sas transport": ("xport", 40),
    "spss portable": ("por", 255),
}
_MOST_STATA_COLUMNS = 32_767
_MOST_STATA_WHOLE = 2_147_483_620
_MOST_TEXT_BYTES = {"spss": 32_767, "sas transport": 32_767, "spss portable": 255}
_TIMES = (datetime.date, datetime.datetime, datetime.time)


def write_labelled(
    names: Sequence[str], columns: Sequence[Column], path: Path, program: str
) -> list[str]:
    """Write a new file, and say what had to change. A name that is not legal becomes a label."""
    pyreadstat, pandas = require("pyreadstat", "files"), require("pandas", "files")
    if program == "stata" and len(names) > _MOST_STATA_COLUMNS:
        raise InputError(f"Stata holds {_MOST_STATA_COLUMNS:,} columns. Write .csv or .parquet.")
    legal, (ending, most) = legal_names(names, program), _PROGRAMS[program]
    options: dict[str, Any] = defaultdict(dict)  # of the writer, each by variable
    cells = {}
    for name, new, column in zip(names, legal, columns, strict=True):
        column = _of_one_type(column)
        _check_text(name, column, program)
        declare = {"spss": _for_spss, "stata": _for_stata}.get(program)
        values, declared = declare(column) if declare else (_array(column.values), {})
        cells[new] = pandas.Series(values[column.codes], dtype=values.dtype)
        declared["column_labels"] = cut(column.notes.title or name * (name != new), most)
        for option, value in declared.items():
            if value:
                options[option][new] = value
    if program == "spss":
        options["compress" if suffix_of(path) == ".zsav" else "row_compress"] = True
    elif program == "stata":
        options["version"] = 14  # format 118. The default is 119, which only Stata/MP opens.
    elif program == "sas transport":  # version 5 is the one that everything reads
        longest = max(map(_longest_text, columns))
        options["file_format_version"] = 5 if max(map(len, legal)) <= 8 and longest <= 200 else 8
    frame = pandas.DataFrame(cells, copy=False)
    try:
        getattr(pyreadstat, f"write_{ending}")(frame, path, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        _check_room(path)
        raise InputError(
            f"The table cannot be written as {suffix_of(path)} ({error}). Write .csv or .parquet."
        ) from None
    _check_whole(path, ending, len(frame))
    renamed = [
        f"{old[:40]!r} to {new}" for old, new in zip(names, legal, strict=True) if old != new
    ]
    more = f", and {len(renamed) - 3:,} more" * (len(renamed) > 3)
    return [f"Renamed {', '.join(renamed[:3])}{more}, as the format needs."] * bool(renamed)


def _check_whole(path: Path, ending: str, rows: int) -> None:
    """Raise an error if the file lacks its last row: pyreadstat ignores a failure to close."""
    pyreadstat = require("pyreadstat", "files")
    read = getattr(pyreadstat, f"read_{ending}")
    try:
        last = read(path, row_offset=max(0, rows - 1), output_format="dict")[0]
        whole = not rows or ending == "xport" or len(next(iter(last.values()))) == 1
    except pyreadstat.ReadstatError:
        whole = False
    _check_room(path)
    if not whole:
        raise OSError(errno.EIO, "Only a part could be written", str(path))


def _check_room(path: Path) -> None:
    """Raise the error, if there is one, that stops the file from growing. pyreadstat hides it."""
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        file.write(b" ")
        file.truncate(size)


def _of_one_type(column: Column) -> Column:
    """Return the column as numbers, as one kind of date or time, or as text.

    Missing codes such as ".a" stay as they are among numbers.
    """
    missing = column.notes.missing
    held = [value for value in column.values if value is not None and value not in missing]
    kinds = set(map(type, held))
    if all(map(_is_number, held)) and (held or all(map(_is_tag, filter(_is_text, missing)))):
        values = [float(one) if _is_number(one) else one for one in column.values]
    elif len(kinds) == 1 and kinds.pop() in _TIMES and not getattr(held[0], "tzinfo", None):
        values = [None if value in missing else value for value in column.values]
        return replace(column, distinct=values, notes=replace(column.notes, missing=frozenset()))
    else:
        values = ["" if value is None else as_text(value) for value in column.values]
    return replace(column, distinct=values)


def _is_number(value: Any) -> bool:
    """Whether a double holds the value."""
    if isinstance(value, decimal.Decimal):
        return len(value.as_tuple().digits) <= 15
    return isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_tag(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 2 and value[0] == "."


def _is_numeric(column: Column) -> bool:
    tags = set(filter(_is_tag, column.notes.missing))
    return all(one is None or isinstance(one, float) or one in tags for one in column.values)


def _array(values: Sequence[Any]) -> Any:
    numeric = all(value is None or isinstance(value, float) for value in values)
    return np.array(values, float if numeric else object)


def _longest_text(column: Column) -> int:
    return max((len(value.encode()) for value in filter(_is_text, column.values)), default=0)


def _check_text(name: str, column: Column, program: str) -> None:
    if program == "spss portable":
        for text in filter(_is_text, column.values):
            if not (text.isascii() and text.isprintable()):
                raise InputError(f"A .por file cannot hold the text {text[:40]!r}. Write .sav.")
    most = _MOST_TEXT_BYTES.get(program)
    if most and _longest_text(column) > most:
        raise InputError(
            f"Column {name[:40]!r} has text over the {most:,} bytes that this format holds. "
            "Write .csv or .parquet."
        )


def _for_spss(column: Column) -> tuple[Any, dict[str, Any]]:
    """Return the distinct values and the declarations. A code such as ".a" gets a number."""
    notes, values = column.notes, column.values
    declared: dict[str, Any] = {}
    if notes.measure in ("nominal", "ordinal", "scale"):
        declared["variable_measure"] = notes.measure
    labels = {code: cut(label, 120) for code, label in notes.labels.items()}
    if not _is_numeric(column):
        if all(map(_is_text, [*values, *labels])):
            declared["variable_value_labels"] = labels
            declared["missing_ranges"] = sorted(filter(_is_text, notes.missing))[:3]
        return _array(values), declared
    numbers = [one for one in [*values, *labels] if _is_number(one) and np.isfinite(one)]
    missing = [float(one) for one in notes.missing if not _is_text(one)]
    if tags := sorted({*filter(_is_text, [*notes.missing, *labels])}):
        # Below every value: .a is -101 and .b is -102, or -1001 and -1002 if need be.
        base = 10 ** max(2, len(str(int(-min([0, *numbers])))))
        codes = {tag: -float(base + ord(tag[1].lower()) % 32) for tag in tags}
        values = [codes.get(value, value) for value in values]
        labels = {codes.get(code, code): label for code, label in labels.items()}
        labels = {code: tag for tag, code in codes.items()} | labels
        missing += codes.values()
    declared["variable_value_labels"] = labels
    declared["missing_ranges"] = _ranges(sorted(missing), set(numbers) - set(missing))
    if all(one % 1 == 0 for one in numbers):
        width = max(len(f"{one:.0f}") for one in [1e7, *numbers, *missing])
        declared["variable_format"] = f"F{min(width, 40)}.0"
    return _array(values), declared


def _ranges(missing: list[float], valid: set[float]) -> list[Any]:
    """Return missing codes as SPSS declares them: three values, or a range and one value."""
    if len(missing) <= 3:
        return missing
    splits = (missing, missing[:0]), (missing[1:], missing[:1]), (missing[:-1], missing[-1:])
    return next(
        [{"lo": span[0], "hi": span[-1]}, *other]
        for span, other in splits
        if not any(span[0] <= value <= span[-1] for value in valid)
    )


def _for_stata(column: Column) -> tuple[Any, dict[str, Any]]:
    """Return the distinct values and the declarations. Missing codes become .a, .b and so on."""
    notes = column.notes
    if not _is_numeric(column):
        return _array([None if one in notes.missing else one for one in column.values]), {}
    tags = {one: one[1].lower() for one in filter(_is_tag, [*notes.missing, *notes.labels])}
    tags = {one: tag for one, tag in tags.items() if tag.isalpha()}
    codes = sorted(one for one in notes.missing if not _is_text(one))
    tags |= zip(codes, string.ascii_lowercase, strict=False)  # any further ones are plain missing
    labels: dict[Any, str] = {tags[code]: f"{code:.15g}" for code in codes if code in tags}
    for code, label in notes.labels.items():
        if code in tags or (code not in notes.missing and _is_whole(code)):
            labels[tags[code] if code in tags else int(code)] = label
    values = [tags.get(one) if one in notes.missing else one for one in column.values]
    if all(_is_whole(one) for one in values if isinstance(one, float)):
        values = [int(one) if isinstance(one, float) else one for one in values]
    declared = {"variable_value_labels": labels, "missing_user_values": sorted(tags.values())}
    if not any(isinstance(one, int | float) for one in values):  # it would be taken for text
        return np.full(len(values), np.nan), {}
    return np.array(values, object) if tags else np.array(values, float), declared


def _is_whole(value: Any) -> bool:
    return not _is_text(value) and value % 1 == 0 and abs(value) <= _MOST_STATA_WHOLE
