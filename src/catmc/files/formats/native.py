"""The calls to calamine and ReadStat, as a script: pickled arguments in, a pickled result out.

They get a process of their own (see `isolation`). It imports nothing of catmc, to start at once.
"""

import datetime
import io
import os
import pickle
import sys
from types import SimpleNamespace
from typing import Any


def read_labelled(content: bytes, reader: str, options: dict[str, Any]) -> tuple[Any, Any]:
    """Return the cells of an SPSS, Stata or SAS file by column, and what it says about them."""
    import pyreadstat

    read = getattr(pyreadstat, reader)
    about = read(io.BytesIO(content), metadataonly=True, output_format="dict", **options)[1]
    packing = 1100 if content.startswith(b"$FL3") else 20  # the most cells that a byte holds
    if (about.number_rows or 0) * about.number_columns > packing * len(content):
        raise ValueError("it lacks most of its rows")
    cells, about = read(io.BytesIO(content), output_format="dict", **options)
    return cells, SimpleNamespace(**vars(about))


def read_sheet(content: bytes, wanted: str | None) -> dict[str, Any]:
    """Return the sheets' titles, and the chosen sheet's rows with their numbers.

    That is the one asked for, or else the first visible one that is more than a cover note.
    """
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    titles = [one.name for one in sheets]
    if wanted is None:
        choices = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible] or titles
    else:
        by_number = {str(number): title for number, title in enumerate(titles, 1)}
        choices = [title for title in titles if title == wanted] or [by_number.get(wanted, "")]
        if choices[0] not in titles:
            return {"titles": titles}
    found = {title: _rows(book.get_sheet_by_name(title)) for title in choices}
    sizes = {
        title: sum(len(row) - row.count(None) for row in rows.values())
        for title, rows in found.items()
    }
    title = next(title for title in choices if 5 * sizes[title] >= max(sizes.values()))
    return {"titles": titles, "title": title, "guessed": len(choices) > 1, "rows": found[title]}


def _rows(sheet: Any) -> dict[int, list[Any]]:
    """Return the rows that hold something by their numbers, from column A to the last value."""
    rows = {}
    if sheet.start is None:
        return {}
    margin = [None] * sheet.start[1]
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True), 1):
        if row.count(None) < len(row):
            while row[-1] is None:
                row.pop()
            rows[number] = margin + list(map(_plain, row))
    return rows


def _plain(cell: Any) -> Any:
    kind = type(cell)
    if kind is float:
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
    if kind is datetime.date:  # a sheet has one type for dates and for times on them
        return datetime.datetime(cell.year, cell.month, cell.day)
    return cell.value if kind.__name__ == "CellError" else cell


def _main() -> None:
    function, arguments, most_bytes = pickle.load(sys.stdin.buffer)
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints is no part of the result
    if sys.platform == "linux":
        import resource

        now = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if not 0 < now[0] < most_bytes:
            resource.setrlimit(resource.RLIMIT_AS, (most_bytes, now[1]))
    try:
        result: tuple[Any, Any] = None, globals()[function](*arguments)
    except BaseException as error:  # a panic in Rust is no Exception
        result = type(error).__name__, str(error)
    with output:
        pickle.dump(result, output)


if __name__ == "__main__":
    _main()
