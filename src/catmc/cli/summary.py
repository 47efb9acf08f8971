"""What a command did, in a few lines."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from catmc.cli.console import shorten
from catmc.cli.source import Data
from catmc.files.long import LongData
from catmc.prose import counted
from catmc.schema import CellStatus
from catmc.schema.accounts import REASONS, Account, blank_reason
from catmc.schema.withholding import NUMBERS_OFF

_MOST_NAMES = 4
_MOST_LINES = 3  # of one kind


def describe_file(data: Data) -> list[str]:
    document, content = data.document, data.content
    if isinstance(content, LongData):
        rows, columns = content.observations.shape
        names = ",".join(shorten(document.names[position]) for position in content.positions)
        shape = (
            f"{counted(len(content.observations), 'cell')} in {rows:,} x {columns:,}, "
            f"as --long {names}"
        )
    else:
        shape = f"{counted(document.row_count, 'row')}, {counted(len(document.names), 'column')}"
    remarks = list(document.remarks)
    if document.blank_rows:
        rows_left = counted(document.blank_rows, "blank row")
        remarks.append(f"{rows_left} besides: kept as blank, and left out by --draws")
    if not isinstance(content, LongData) and len(content.empty_rows):
        remarks.append(f"{counted(len(content.empty_rows), 'row')} without any answer")
    return [f"Read {document.name}: {shape}.", *(f"  {remark}" for remark in remarks)]


def describe_fills(
    accounts: Sequence[Account], holes: int, filled: int, draws: int | None
) -> list[str]:
    """The cells filled, the cells left and why, and how markers and spellings were read."""
    headline = f"Filled {counted(filled, 'cell')}{f', {draws} times' if draws else ''}."
    if not holes:
        headline = "There is nothing to fill. `catmc inspect` shows how each column was read."
    return [
        headline,
        *_describe_left(accounts, holes - filled),
        *_describe_markers(accounts),
        *_describe_merges(accounts),
        *describe_hints(accounts),
    ]


def _describe_left(accounts: Sequence[Account], doubtful: int) -> list[str]:
    """The cells that stay without an answer, by reason, with their columns and the remedy."""
    totals, columns = +Counter({"below --min-confidence": doubtful}), dict[str, list[Account]]()
    for account in accounts:
        for reason, count in account.left.items():
            totals[reason] += count
            columns.setdefault(reason, []).append(account)
    if not totals:
        return []
    width = len(f"{max(totals.values()):,}")
    lines = [f"Left {counted(totals.total(), 'cell')} unfilled:"]
    for reason, count in totals.most_common():
        where = f": {_where(columns[reason])}" if reason in columns else ""
        lines.append(f"  {count:>{width},}  {reason}{where}")
        options = list(
            dict.fromkeys(filter(None, (_remedy(a, reason) for a in columns.get(reason, ()))))
        )
        if options:
            more = ", and so on" * (len(options) > 1)
            lines.append(f"  {'':>{width}}    to fill them: {options[0]}{more}")
    return lines


def _remedy(account: Account, reason: str) -> str | None:
    """The option that would fill the cells that a guess left for this reason."""
    spec, why = account.spec, account.spec.why
    if reason == REASONS[CellStatus.EMPTY_ROW]:
        return "--draws, or fill_empty_rows = true in a --schema file"
    if reason == REASONS[CellStatus.SKIP_CODE] and "skip" in why:
        return next((_missing(account, code) for code in spec.skip if code != ""), None)
    if reason == REASONS[CellStatus.NOT_ASKED] and {"skip", "blanks"} & why.keys():
        return _missing(account, "")
    if reason == REASONS[CellStatus.FOLLOW_UP] and "skip_when" in why:
        return _missing(account, "")
    if reason != blank_reason(spec) or reason == NUMBERS_OFF:
        return None
    if "fill" in why:
        return "fill = true for the column in a --schema file"
    if "kind" in why and spec.kind in ("id", "text", "multi-select", "bookkeeping"):
        return 'kind = "nominal" for the column in a --schema file'
    return None


def _missing(account: Account, code: Any) -> str:
    """The option for one column's code. A long name or code is left for the user to put in."""
    name, code = str(account.name), str(code)
    name = name if len(name) <= 60 and name.isprintable() else "COLUMN"
    code = code if len(code) <= 60 and code.isprintable() else "CODE"
    return f"--missing {shlex.quote(f'{name}={code}')}"


def describe_hints(accounts: Sequence[Account]) -> list[str]:
    """The answers that may be holes, with the option that says so."""
    lines = []
    if zeros := [account for account in accounts if "zero" in account.spec.why]:
        scale = zeros[0].spec.why["zero"]
        others = any(
            0 in (one.spec.categories or ()) for one in accounts if "zero" not in one.spec.why
        )
        option = f"{_missing(zeros[0], 0)} for each" if others else "--missing 0"
        lines.append(
            f"Read 0 as an answer below {scale} in {_where(zeros)}. If it means none, try {option}."
        )
    return lines + _capped(
        [
            f"Read {marker!r} as an answer in {shorten(account.name, 28)}, as it is like the other "
            f"values. If it is a hole, add {_missing(account, marker)}."
            for account in accounts
            if (marker := account.spec.why.get("marker"))
        ]
    )


def _describe_markers(accounts: Sequence[Account]) -> list[str]:
    """Each text or code that was read as a hole."""
    marked = [account for account in accounts if account.markers]
    markers = dict.fromkeys(marker for account in marked for marker in account.markers)
    if not markers:
        return []
    holes = "a hole" if len(markers) == 1 else "holes"
    return [f"Read {quoted(markers, 12)} as {holes} in {_where(marked)}."]


def _describe_merges(accounts: Sequence[Account]) -> list[str]:
    """Each set of spellings that was read as one level."""
    columns: dict[tuple[Any, ...], list[Account]] = {}
    for account in accounts:
        for first, *others in account.merges:
            columns.setdefault((first, *sorted(others, key=str)), []).append(account)
    return _capped(
        [
            f"Read {quoted(spellings[1:])} as {quoted(spellings[:1])} in {_where(where)}."
            for spellings, where in columns.items()
        ]
    )


def _capped(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_LINES + 1:
        return lines
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"And {more:,} more like these; `catmc inspect` shows them."]


def quoted(values: Iterable[Any], most: int = _MOST_NAMES) -> str:
    """The first few values, with their spaces showing."""
    return _first([shorten(one) if len(one) > 40 else one for one in map(repr, values)], most)


def _where(accounts: Sequence[Account]) -> str:
    return some([account.name for account in accounts])


def some(names: Sequence[Any]) -> str:
    return _first([shorten(name, 28) for name in names], _MOST_NAMES)


def _first(texts: list[str], most: int) -> str:
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" * (len(texts) > most))
