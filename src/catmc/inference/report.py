"""A multiple imputation as one HTML page, with its pictures inside it and no script."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from catmc.errors import require
from catmc.files.pages import BLUE, ORANGE, data_url, page_style, render
from catmc.inference.diagnostics import ColumnDraws, Diagnostics
from catmc.runtime.atomic import atomic_path

_PANELS, _TRACED, _TRACED_CHAINS, _TABLE_LINES = 12, 6, 20, 300
_MOST_COLUMNS, _MOST_CATEGORIES, _MOST_PATTERNS = 40, 10, 12
_RARE = 5  # a category with fewer cells is not named, as it could point to a person
_WIDTH = 8.6  # inches


def write_report(found: Diagnostics, path: str | Path, title: str) -> None:
    """Write the page, whole or not at all. It shows no row's id or answers."""
    emptiest = sorted(found.columns.values(), key=lambda one: -one.share_missing)
    slowest = sorted((one for one in emptiest if one.traces.size), key=lambda one: -one.rhat)
    with atomic_path(path) as scratch:
        with page_style(**{"text.parse_math": False}):
            pictures = {
                "shares": _picture(_shares, emptiest[:_MOST_COLUMNS]),
                "patterns": _picture(partial(_patterns, found=found), emptiest),
                "traces": _picture(_traces, slowest[:_TRACED]),
                "values": _picture(_values, emptiest[:_PANELS]),
            }
        filters: dict[str, Any] = {"label": partial(_short, width=200), "text": _printable}
        values = {"title": title, "found": found, "columns": emptiest[:_TABLE_LINES]}
        scratch.write_text(render("catmc.inference", filters, pictures=pictures, **values), "utf-8")


def _printable(value: Any) -> str:
    return "".join(one if one.isprintable() else " " for one in str(value))


def _short(value: Any, width: int = 28) -> str:
    text = _printable(value)
    return text if len(text) <= width else f"{text[: width // 2 - 1]}…{text[-(width // 2) :]}"


def _picture(
    plot: Callable[[Any, Sequence[ColumnDraws]], None], columns: Sequence[ColumnDraws]
) -> str | None:
    if not columns:
        return None
    figure = require("matplotlib.figure", "report").Figure(layout="constrained")
    plot(figure, columns)
    return data_url(figure)


def _shares(figure: Any, columns: Sequence[ColumnDraws]) -> None:
    figure.set_size_inches(_WIDTH, 0.7 + 0.2 * len(columns))
    ax, places = figure.subplots(), range(len(columns))
    ax.barh(places, [100 * one.share_missing for one in columns], color=ORANGE)
    ax.set_yticks(places, [_short(one.name, 44) for one in columns])
    ax.set(xlabel="missing (%)", ylim=(len(columns) - 0.4, -0.6))


def _patterns(figure: Any, columns: Sequence[ColumnDraws], found: Diagnostics) -> None:
    patterns, names = found.patterns[:_MOST_PATTERNS], [one.name for one in columns[:_MOST_COLUMNS]]
    figure.set_size_inches(min(_WIDTH, 3 + 0.4 * len(names)), 1.5 + 0.24 * len(patterns))
    ax = figure.subplots()
    grid = [[name in pattern.columns for name in names] for pattern in patterns]
    colours = require("matplotlib.colors", "report").ListedColormap(["#dbe7f3", ORANGE])
    ax.pcolormesh(grid, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=1)
    ax.set_xticks(np.arange(len(names)) + 0.5, map(_short, names), rotation=90)
    ax.set_yticks(np.arange(len(patterns)) + 0.5, [f"{one.rows:,}" for one in patterns])
    ax.set(ylabel="rows", ylim=(len(patterns), 0), frame_on=False)
    ax.tick_params(length=0)


def _traces(figure: Any, columns: Sequence[ColumnDraws]) -> None:
    figure.set_size_inches(_WIDTH, 0.3 + 1.5 * len(columns))
    axes = figure.subplots(len(columns), 2, sharex=True, squeeze=False)
    for pair, one in zip(axes, columns, strict=True):
        sweeps = np.arange(1, one.traces.shape[1] + 1)
        for ax, traces, what in zip(pair, one.traces.T, ("mean", "sd"), strict=True):
            ax.plot(sweeps, traces[:, :_TRACED_CHAINS], linewidth=0.7, alpha=0.7)
            ax.axvspan(1, len(sweeps) / 3 + 0.5, color="#edf0f4", zorder=0)
            ax.set(ylabel=what, xlim=(1, len(sweeps)))
        pair[0].set_title(f"{_short(one.name)}: R-hat {one.rhat:.2f}", loc="left", size=9)
    figure.supxlabel("sweep", size=9)


def _values(figure: Any, columns: Sequence[ColumnDraws]) -> None:
    lines = math.ceil(len(columns) / 3)
    figure.set_size_inches(_WIDTH, 2.3 * lines + 0.4)
    for number, one in enumerate(columns, 1):
        ax = figure.add_subplot(lines, 3, number)
        (_quantiles if one.labels is None else _categories)(ax, one)
        ax.set_title(_short(one.name), size=9)
    line = require("matplotlib.lines", "report").Line2D
    keys = [line([], [], color=colour, linewidth=3) for colour in (BLUE, ORANGE)]
    figure.legend(
        keys, ["observed", "each draw"], loc="outside upper center", ncols=2, frameon=False
    )


def _quantiles(ax: Any, one: ColumnDraws) -> None:
    shares = np.linspace(1, 99, len(one.observed_shape))
    ax.plot(one.drawn_shape.T, shares, color=ORANGE, linewidth=0.6, alpha=0.5)
    ax.plot(one.observed_shape, shares, color=BLUE, linewidth=2)
    ax.set_ylabel("at or below (%)")


def _categories(ax: Any, one: ColumnDraws) -> None:
    common = np.argsort(-one.observed_shape, kind="stable")[:_MOST_CATEGORIES]
    common = np.sort(common[one.observed_shape[common] * one.observed > _RARE - 0.5])
    labels = [_short((one.labels or ())[code], 14) for code in common]
    shapes = 100 * np.vstack([one.observed_shape, one.drawn_shape])
    shown = shapes[:, common]
    if (rest := 100 - shown.sum(axis=1)).max() > 1e-6:
        labels, shown = [*labels, "(the rest)"], np.column_stack([shown, rest])
    places = np.arange(len(labels))
    ax.barh(places, shown[0], color=BLUE, alpha=0.75)
    ax.plot(shown[1:].T, places, "|", color=ORANGE, markersize=9)
    ax.set_yticks(places, labels)
    ax.set(xlabel="share (%)", ylim=(len(labels) - 0.4, -0.6))
