"""What a command did, in a few lines."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from catmc.cli.console import counted, shorten
from catmc.cli.source import Data
from catmc.files.long import LongData
from catmc.schema.accounts import Account

_MOST_NAMES = 4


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
    return [f"Read {document.name}: {shape}.", *(f"  {remark}" for remark in document.remarks)]


def describe_fills(
    accounts: Sequence[Account], holes: int, filled: int, draws: int | None
) -> list[str]:
    """The cells filled, the cells left and why, and the spellings that were merged."""
    headline = f"Filled {counted(filled, 'cell')}{f', {draws} times' if draws else ''}."
    if not holes:
        headline = "There is nothing to fill. `catmc inspect` shows how each column was read."
    return [headline, *_describe_left(accounts, holes - filled), *_describe_merges(accounts)]


def _describe_left(accounts: Sequence[Account], doubtful: int) -> list[str]:
    """The cells that stay without an answer, by reason, with the first columns of each."""
    totals, names = +Counter({"below --min-confidence": doubtful}), dict[str, list[Any]]()
    for account in accounts:
        for reason, count in account.left.items():
            totals[reason] += count
            names.setdefault(reason, []).append(account.name)
    if not totals:
        return []
    width = len(f"{max(totals.values()):,}")
    lines = [f"Left {counted(totals.total(), 'cell')} unfilled:"]
    for reason, count in totals.most_common():
        where = f": {some(names[reason])}" if reason in names else ""
        lines.append(f"  {count:>{width},}  {reason}{where}")
    return lines


def _describe_merges(accounts: Sequence[Account]) -> list[str]:
    """Each set of spellings that was read as one level."""
    columns: dict[tuple[Any, ...], list[Any]] = {}
    for account in accounts:
        for first, *others in account.merges:
            columns.setdefault((first, *sorted(others, key=str)), []).append(account.name)
    return [
        f"Read {', '.join(map(repr, spellings[1:]))} as {spellings[0]!r} in {some(names)}."
        for spellings, names in columns.items()
    ]


def some(names: Sequence[Any]) -> str:
    shown = ", ".join(shorten(name, 28) for name in names[:_MOST_NAMES])
    return shown + (f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else "")
