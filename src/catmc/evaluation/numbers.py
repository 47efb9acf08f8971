"""The scores of numeric columns: RMSE against the column's mean, and MAE against its median."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from catmc.estimators.base import BaseCompleter
from catmc.evaluation.splits import Split
from catmc.methods.numbers.scores import NumberScores, cell_errors, relative_errors
from catmc.runtime.jit import Array
from catmc.schema import EncodedTable

_BLOCK = 1 << 15  # cells whose distributions are held at a time


@dataclass(frozen=True)
class NumericColumnScores:
    """One numeric column's name, and its `NumberScores` on the hidden cells."""

    column: Any
    scores: NumberScores

    def to_dict(self) -> dict[str, Any]:
        name = self.column if isinstance(self.column, str | int | float) else str(self.column)
        return {"column": name} | self.scores._asdict()


def measure(completer: BaseCompleter, split: Split, level: float) -> list[tuple[int, Array]]:
    """Return pairs of a numeric column's position and the errors of some of its test cells."""
    if split.numbers is None or completer.numbers_ is None:
        return []
    assert isinstance(split.train, EncodedTable)
    if split.new_rows is not None:
        completer = completer.for_table(split.new_rows)
    (rows, places, truth), parts = split.numbers, []
    for place in np.unique(places).tolist():
        own, known = np.flatnonzero(places == place), split.train.numeric[:, place]
        for part in np.split(own, range(_BLOCK, len(own), _BLOCK)):
            found = completer.numbers_at(rows[part], place)
            parts.append((place, cell_errors(found, truth[part], known, level)))
    return parts


def by_column(data: Any, parts: Iterable[tuple[int, Array]]) -> tuple[NumericColumnScores, ...]:
    """Summarise what `measure` gave for each split of the data."""
    errors: dict[int, list[Array]] = {}
    for place, part in parts:
        errors.setdefault(place, []).append(part)
    return tuple(
        NumericColumnScores(data.numeric_names[place], NumberScores.of(np.hstack(errors[place])))
        for place in sorted(errors)
    )


def table(columns: Sequence[NumericColumnScores], level: float, most: int) -> list[list[str]]:
    """Return lines of text for the first `most` columns, the header first. Empty if none."""
    covered = f"in {100 * level:g}% interval"
    header = ["numeric column", "cells", "RMSE", "of mean", "MAE", "of median", covered, "width"]
    lines = [
        [str(one.column), f"{cells:,}", *map(_shown, errors), f"{coverage:.1%}", _shown(width)]
        for one in columns[:most]
        for cells, *errors, coverage, width in [one.scores]
    ]
    return [header, *lines] if lines else []


def summary(columns: Sequence[NumericColumnScores], level: float) -> str:
    """Return the figures over all numeric columns in two sentences. Empty if there are none."""
    if not columns:
        return ""
    scores = [one.scores for one in columns]
    cells = [one.cells for one in scores]
    rmse, mae = relative_errors(scores, cells)
    coverage = np.average([one.coverage for one in scores], weights=cells)
    return (
        f"Scored {sum(cells):,} numbers: RMSE {rmse:.0%} of that of each column's mean, and MAE "
        f"{mae:.0%} of that of its median.\n"
        f"{100 * level:g}% intervals hold the truth in {coverage:.1%} of them."
    )


def _shown(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e9 else f"{value:#.4g}"
