"""`catmc complete --draws`: multiple imputations, stacked in one file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from catmc.cli.console import shorten
from catmc.errors import InputError
from catmc.estimators.drawing import Sampler, imputation_by
from catmc.estimators.imputation.run import draw_table
from catmc.files import Document
from catmc.files.pages import check_report_extra
from catmc.files.stacking import save_stacked
from catmc.inference.diagnostics import Diagnostics, listed
from catmc.inference.report import write_report
from catmc.prose import counted
from catmc.schema import EncodedTable
from catmc.schema.relations import with_relations


def write_draws(
    document: Document,
    table: EncodedTable,
    path: Path,
    count: int,
    *,
    terms: Sequence[str] = (),
    shifts: Sequence[str] = (),
    report: Path | None = None,
    model: Sampler | None = None,
    seed: int | None = None,
    threads: int | None = None,
) -> tuple[int, list[str]]:
    """Write `count` draws to `path`, and any report. Return the cells filled, and a summary.

    A `model` lends its rows and its seed.
    """
    if report is not None:
        check_report_extra()
    shift = _read_shifts(table, shifts)
    if model is None:
        found = draw_table(with_relations(table), count, terms, shift, seed, threads)
    else:
        found = imputation_by(model, table, count, terms, shift)
    blocks = [found.table.changes(*cells) for cells in found.cells]
    remarks = save_stacked(document, found.table, blocks, path)
    if report is not None:
        write_report(found.diagnostics, report, f"Imputation of {document.name}")
    return len(found.cells[0][0]), [*_summary(found.diagnostics), *remarks]


def _read_shifts(table: EncodedTable, shifts: Sequence[str]) -> dict[str, Any]:
    """Return the shifts given as COLUMN=DELTA or COLUMN:LEVEL=DELTA."""
    names, found = {str(name) for name in table.schema.columns}, dict[str, Any]()
    for text in shifts:
        name, _, number = text.rpartition("=")
        try:
            amount = float(number if name else "")
        except ValueError:
            raise InputError(f"--shift is {text!r}. Give COLUMN=DELTA, as in smoke=0.5.") from None
        owners = [one for one in names if name.startswith(f"{one}:") and name not in names]
        column = max(owners, key=len, default=name)
        if column in found and not (owners and isinstance(found[column], dict)):
            raise InputError(f"--shift names {column!r} twice. Keep one.")
        if owners:
            found.setdefault(column, {})[name[len(column) + 1 :]] = amount
        else:
            found[column] = amount
    return found


def _summary(found: Diagnostics) -> list[str]:
    lines = []
    if found.groups is not None:
        groups = counted(found.group_count, "group")
        lines.append(
            f"The draws keep the likeness of rows within {shorten(found.groups)} ({groups})."
        )
    if found.unordered:
        lines.append(f"Drew the codes of {listed(map(shorten, found.unordered))} as unordered.")
    if found.shifts:
        lines.append(f"Shifted {'; '.join(found.shifts)}.")
    return [*lines, *([found.mixing()] if found.sweeps else []), *found.cautions()]
