"""What an evaluation found."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from rich.cells import cell_len, set_cell_size

from catmc.estimators.base import BaseCompleter
from catmc.evaluation import lists
from catmc.evaluation import numbers as numeric
from catmc.evaluation.lists import ListScores
from catmc.evaluation.scoring import Calibration, Scores
from catmc.evaluation.splits import Data

Verdict = Literal["predictable", "unpredictable", "unclear", "constant"]

MEASURE_NAMES = {
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "mae": "MAE, most probable",
    "mae_median": "MAE, median",
    "rmse": "RMSE, expected value",
}
SHORT_NAME = 22  # letters that fit wherever a column is named
_ENOUGH_CELLS = 30
_LISTED = 40
_JOINERS = "\u200c\u200d"  # invisible, yet part of the spelling in several scripts


@dataclass(frozen=True)
class ColumnScores:
    column: Any
    model: Scores
    baseline: Scores
    constant: bool  # whether all its observed cells hold one category

    @property
    def verdict(self) -> Verdict:
        """By the share of the baseline's log loss that the model saves, give or take two errors.

        Predictable: at least 2%, and surely above 0. Unpredictable: surely below 5%.
        """
        gain, error = self.model.gain, self.model.std_errors["gain"]
        loss = self.baseline.log_loss
        if self.model.cells < _ENOUGH_CELLS or gain is None or error is None or loss is None:
            return "unclear"
        if self.constant:
            return "constant"
        if gain > max(2 * error, 0.02 * loss):
            return "predictable"
        return "unpredictable" if gain + 2 * error < 0.05 * loss else "unclear"


@dataclass(frozen=True)
class CategoryScores:
    """The cells whose true category is `label`, over all columns on one scale."""

    scale: int
    label: Any
    model: Scores
    baseline: Scores


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The figures of an `Evaluation`, as numbers and as text."""

    protocol: str
    notes: tuple[str, ...]
    level: float  # of the prediction sets
    overall: Scores
    baseline: Scores
    calibration: Calibration
    columns: tuple[ColumnScores, ...]
    categories: tuple[CategoryScores, ...]
    data: Data
    method: str
    _whole_fit: BaseCompleter | Callable[[], BaseCompleter]
    top: ListScores | None = None  # of each row's list, if they were asked for
    top_baseline: ListScores | None = None  # of lists of the most popular columns
    numbers: tuple[numeric.NumericColumnScores, ...] = field(default=(), kw_only=True)

    @cached_property
    def completer(self) -> BaseCompleter:
        """The method fitted to all of the data, which some plots show. It may cost one more fit."""
        return self._whole_fit() if callable(self._whole_fit) else self._whole_fit

    @cached_property
    def column_names(self) -> list[str]:
        """Names to show. Long ones can look alike once shortened, so then all are numbered."""
        names = [str(scores.column) for scores in self.columns]
        numbered = max(map(len, names), default=0) > SHORT_NAME
        return [f"{number}. {name}" for number, name in enumerate(names, 1)] if numbered else names

    def columns_judged(self, verdict: Verdict) -> list[Any]:
        """The ids of the columns with this verdict."""
        return [scores.column for scores in self.columns if scores.verdict == verdict]

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, for JSON."""

        def pair(scores: ColumnScores | CategoryScores) -> dict[str, Any]:
            return {"model": vars(scores.model), "baseline": vars(scores.baseline)}

        error, noise, *bins = self.calibration
        lines = zip(*(values.tolist() for values in bins), strict=True)
        return {
            "method": self.method,
            "protocol": self.protocol,
            "notes": list(self.notes),
            "level": self.level,
            "overall": vars(self.overall),
            "baseline": vars(self.baseline),
            "top": self.top and {"model": vars(self.top), "baseline": vars(self.top_baseline)},
            "calibration": {
                "error": error,
                "noise": noise,
                "bins": [dict(zip(Calibration._fields[2:], b, strict=True)) for b in lines],
            },
            "categories": [
                {"scale": c.scale, "label": _plain(c.label)} | pair(c) for c in self.categories
            ],
            "columns": [
                {"column": _plain(c.column), "verdict": c.verdict} | pair(c) for c in self.columns
            ],
            "numbers": [one.to_dict() for one in self.numbers],
        }

    def overall_table(self) -> list[list[str]]:
        """Lines of text, the header first."""
        return [["", "catmc", "baseline"]] + [
            [title, shown(self.overall, name), shown(self.baseline, name)]
            for name, title in MEASURE_NAMES.items()
            if getattr(self.overall, name) is not None
        ]

    def top_table(self) -> list[list[str]]:
        """Return the scores of the lists, the header first; empty if there are none."""
        if self.top is None or self.top_baseline is None:
            return []
        return [[f"{self.top.rows:,} lists", "catmc", "most popular"]] + [
            [f"{title}@{self.top.n}", shown(self.top, name), shown(self.top_baseline, name)]
            for name, title in lists.MEASURE_NAMES.items()
        ]

    def category_table(self) -> list[list[str]]:
        """Error by true category; empty unless all columns are on one short scale."""
        if len({c.scale for c in self.categories}) > 1 or len(self.categories) > _LISTED:
            return []
        name = "accuracy" if self.overall.mae is None else "mae"
        header = ["true category", "cells", "log loss", "baseline", _short(name), "baseline"]
        return [header] + [[str(c.label), *_versus(c, name)] for c in self.categories]

    def column_table(self, most: int) -> list[list[str]]:
        """The `most` columns with the most test cells, in the data's order."""
        largest = sorted(range(len(self.columns)), key=lambda j: -self.columns[j].model.cells)
        header = ["column", "cells", "log loss", "baseline", "accuracy", "baseline", "verdict"]
        scored = sorted(j for j in largest[:most] if self.columns[j].model.cells)
        chosen = ((self.column_names[j], self.columns[j]) for j in scored)
        return [header] + [[name, *_versus(c, "accuracy"), c.verdict] for name, c in chosen]

    def number_table(self, most: int) -> list[list[str]]:
        """Return the first `most` numeric columns' scores, the header first; empty if none."""
        return numeric.table(self.numbers, self.level, most)

    def number_summary(self) -> str:
        """Return the scores over all numeric columns, as sentences; empty if there are none."""
        return numeric.summary(self.numbers, self.level)

    def __repr__(self) -> str:
        numbers = [self.number_summary(), _aligned(self.number_table(_LISTED))]
        heading = "\n".join([f"Tested on {self.protocol}.", *self.notes])
        return "\n\n".join(
            filter(None, [self._text() if self.overall.cells else heading, *numbers])
        )

    def _text(self) -> str:
        calibration, overall = self.calibration, self.overall
        heading = "\n".join([f"Scored {overall.cells:,} cells: {self.protocol}.", *self.notes])
        if overall.log_loss is None and self.top is not None:
            return f"{heading}\n\n{_aligned(self.top_table())}\n\n± is one standard error."
        parts = [
            heading,
            _aligned(self.overall_table()),
            _aligned(self.top_table()),
            "The baseline is each column's frequencies; ± is one standard error.\n"
            f"Calibration error {calibration.error:.4f} (chance alone: {calibration.noise:.4f}).\n"
            f"{100 * self.level:g}% sets hold the truth in {overall.coverage:.1%} of cells, with "
            f"{overall.set_size:.2f} categories on average.",
            _aligned(self.category_table()),
        ]
        if len(self.columns) <= _LISTED:
            parts.append(_aligned(self.column_table(_LISTED)))
        else:
            verdicts = [scores.verdict for scores in self.columns]
            counts = [f"{verdicts.count(one):,} {one}" for one in sorted(set(verdicts))]
            parts.append(f"Columns: {', '.join(counts)}.")
        return "\n\n".join(filter(None, parts))


def shown(scores: Scores | ListScores, name: str, digits: int = 4) -> str:
    """A measure with its standard error."""
    value, error = getattr(scores, name), scores.std_errors.get(name)
    if value is None:
        return ""
    return f"{value:.{digits}f}" + ("" if error is None else f" ± {error:.{digits}f}")


def one_line(label: Any, most: int) -> str:
    """A label without control characters, and with its middle cut out if it is long."""
    text = "".join(one if one.isprintable() or one in _JOINERS else " " for one in str(label))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def _short(name: str) -> str:
    return MEASURE_NAMES[name].partition(",")[0]


def _versus(scores: ColumnScores | CategoryScores, second: str) -> list[str]:
    cells = [f"{scores.model.cells:,}"]
    for name in ("log_loss", second):
        base = getattr(scores.baseline, name)
        cells += [shown(scores.model, name, 3), "" if base is None else f"{base:.3f}"]
    return cells


def _aligned(table: list[list[str]]) -> str:
    lines = [[one_line(cell, 28) for cell in line] for line in table]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([set_cell_size(first, widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in lines
    )


def _plain(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else str(value)
