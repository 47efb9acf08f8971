"""A plan: the error to expect at each number of observed cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from catmc.errors import InputError, require
from catmc.theory.bounds import Bound

# For each measure: its name in a sentence, and the sign that makes lower better.
MEASURES = {
    "log_loss": ("log loss", 1),
    "accuracy": ("accuracy", -1),
    "score_error": ("score error", 1),
}


@dataclass(frozen=True)
class PlanPoint:
    """What to expect of the fills when `cells` cells, a share `rate` of all, are observed.

    Attributes
    ----------
    cells : int
    rate, log_loss, accuracy : float
    log_loss_error : float or None
        About one standard error.
    baseline_log_loss : float
        Of each column's frequencies.
    score_error : float or None
        The mean squared error of the hidden scores, where they are known.
    upper, lower : Bound or None
        Theorems 1 and 2.
    at_most : bool
        Whether the pilot is too small for this rate, so that the study may do far better.

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> curve = theory.plan((60, 30), 1, link, bound=3, rates=[0.2, 0.6], repeats=1)
    >>> curve.points[0].cells
    360
    """

    cells: int
    rate: float
    log_loss: float
    log_loss_error: float | None  # about one standard error
    accuracy: float
    baseline_log_loss: float  # of each column's frequencies
    score_error: float | None = None  # mean squared error of the hidden scores, where known
    upper: Bound | None = None  # Theorem 1, on the score error
    lower: Bound | None = None  # Theorem 2
    at_most: bool = False  # the pilot is too small for this rate, and the study may do far better


class Need(NamedTuple):
    """The cells that a target needs.

    Attributes
    ----------
    cells : int or None
        None if no point of the curve reaches the target.
    message : str
        The same in a sentence.

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> curve = theory.plan((60, 30), 1, link, bound=3, rates=[0.2, 0.6], repeats=1)
    >>> curve.cells_needed(accuracy=0.99).cells is None
    True
    """

    cells: int | None  # None if no point of the curve reaches the target
    message: str


@dataclass(frozen=True, repr=False)
class Plan:
    """The error to expect at each number of observed cells. Print it for a table.

    Attributes
    ----------
    shape : pair of int
    basis : str
        Where the numbers come from.
    points : tuple of PlanPoint
    notes : tuple of str

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> curve = theory.plan((60, 30), 1, link, bound=3, rates=[0.2, 0.6], repeats=1)
    >>> curve.shape, len(curve.points)
    ((60, 30), 2)
    """

    shape: tuple[int, int]
    basis: str  # where the numbers come from, in a sentence
    points: tuple[PlanPoint, ...]
    notes: tuple[str, ...] = ()

    def cells_needed(self, **target: float) -> Need:
        """Return the cells at which a target is met.

        It is read off the curve, linearly in the logarithm of the cells, and never beyond it.

        Parameters
        ----------
        **target : float
            One of `log_loss`, `accuracy` and `score_error`.

        Returns
        -------
        Need

        Examples
        --------
        >>> from catmc import links, theory
        >>> link = links.CumulativeLogit([0.0])
        >>> curve = theory.plan((60, 30), 1, link, bound=3, rates=[0.2, 0.6], repeats=1)
        >>> curve.cells_needed(accuracy=0.4).message
        'Accuracy 0.4 is met by 360 cells, the fewest tried.'
        """
        measure, goal = checked_target(target)
        name, sign = MEASURES[measure]
        values = sign * np.array([getattr(point, measure) for point in self.points], float)
        if np.isnan(values).any():
            raise InputError(f"This plan has no {name}. Give a target for log_loss or accuracy.")
        wanted, last = f"{name.capitalize()} {goal:g}", self.points[-1]
        short = np.flatnonzero(values > sign * goal)
        if not len(short):
            cells = self.points[0].cells
            return Need(cells, f"{wanted} is met by {cells:,} cells, the fewest tried.")
        if short[-1] == len(values) - 1:
            reached = f"{last.cells:,} cells, the most tried, give {sign * values[-1]:.4f}"
            return Need(None, f"{wanted} is not reached: {reached}.")
        pair = [short[-1] + 1, short[-1]]
        logs = [math.log(self.points[place].cells) for place in pair]
        cells = math.ceil(math.exp(np.interp(sign * goal, values[pair], logs)) - 1e-6)
        rows, columns = self.shape
        share = f"{100 * cells / rows / columns:.3g}% of all, {cells / rows:,.1f} a row"
        about = "at most" if self.points[short[-1]].at_most else "about"
        return Need(cells, f"{wanted} needs {about} {cells:,} cells ({share}).")

    def to_dict(self) -> dict[str, Any]:
        """Return everything as plain values, for JSON.

        Returns
        -------
        dict

        Examples
        --------
        >>> from catmc import links, theory
        >>> link = links.CumulativeLogit([0.0])
        >>> curve = theory.plan((60, 30), 1, link, bound=3, rates=[0.2, 0.6], repeats=1)
        >>> list(curve.to_dict())
        ['shape', 'basis', 'points', 'notes']
        """
        points = [
            vars(point) | {"upper": _bound_dict(point.upper), "lower": _bound_dict(point.lower)}
            for point in self.points
        ]
        return {"shape": self.shape, "basis": self.basis, "points": points, "notes": self.notes}

    def plot(self, measure: str = "log_loss", ax: Any = None) -> Any:
        """Draw the curve of one measure.

        Parameters
        ----------
        measure : {"log_loss", "accuracy", "score_error"}
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from catmc import links, theory
        >>> link = links.CumulativeLogit([0.0])
        >>> curve = theory.plan((60, 30), 1, link, bound=3, rates=[0.2, 0.6], repeats=1)
        >>> curve.plot("accuracy", Figure().subplots()).get_ylabel()
        'accuracy'
        """
        name = MEASURES[checked_target({measure: 1.0})[0]][0]
        if ax is None:
            ax = require("matplotlib.pyplot", "report").subplots(layout="constrained")[1]

        def column(field: str) -> Any:
            return np.array([getattr(point, field) for point in self.points], float)

        cells = column("cells")
        errors = 2 * column("log_loss_error") if measure == "log_loss" else None
        ax.errorbar(cells, column(measure), errors, fmt="o-", label="expected")
        if measure == "log_loss":
            ax.plot(cells, column("baseline_log_loss"), ":", label="column frequencies")
        if measure == "score_error":
            for side, label in (("upper", "Theorem 1"), ("lower", "Theorem 2, as a rate")):
                bounds = [getattr(point, side) for point in self.points]
                ax.plot(
                    cells, np.array([b and b.formula for b in bounds], float), "--", label=label
                )
            ax.set_yscale("log")
        ax.set(xscale="log", xlabel="observed cells", ylabel=name)
        ax.legend(frameon=False)
        return ax

    def __repr__(self) -> str:
        lines = [_line(point) for point in self.points]
        widths = {name: max(len(name), *(len(one[name]) for one in lines)) for name in lines[0]}
        table = [
            "  ".join(line[name].rjust(width) for name, width in widths.items())
            for line in [{name: name for name in widths}, *lines]
        ]
        notes = [*self.notes, *_bound_notes(self.points)]
        if any(point.at_most for point in self.points):
            notes.insert(
                0, '"At most": the pilot is too small to show how much more rows will help.'
            )
        return "\n".join([self.basis, "", *table, "", *notes])


def checked_target(target: dict[str, float]) -> tuple[str, float]:
    """Return the one measure and its goal, or refuse them."""
    if len(target) != 1 or not set(target) <= set(MEASURES):
        raise InputError(f"Give exactly one of {', '.join(MEASURES)}; got {list(target)}.")
    ((measure, goal),) = target.items()
    if not 0 < goal <= (1 if measure == "accuracy" else math.inf):
        raise InputError(
            f"The target {MEASURES[measure][0]} is {goal:g}. Give a number above 0; an accuracy "
            "is a share, such as 0.8."
        )
    return measure, goal


def chosen_cells(
    shape: tuple[int, int],
    cells: Sequence[int] | None,
    rates: Sequence[float] | None,
    usual: Sequence[float],
) -> list[int]:
    """The rising numbers of cells at which to measure: those asked for, or else `usual`."""
    size = shape[0] * shape[1]
    given = [
        *(() if cells is None else cells),
        *(r * size for r in (() if rates is None else rates)),
    ]
    for count in given:
        if not 0.5 < count < size:
            raise InputError(
                f"{count:,.0f} cells is a rate of {count / size:g} in {shape[0]:,} x {shape[1]:,}. "
                "Give rates between 0 and 1, so that some cells are seen and some are holes."
            )
    return sorted({max(1, round(count)) for count in given or usual})


def _line(point: PlanPoint) -> dict[str, str]:
    error = "" if point.log_loss_error is None else f" ± {point.log_loss_error:.3f}"
    loss = f"{'at most ' * point.at_most}{point.log_loss:.3f}{error}"
    line = {
        "cells": f"{point.cells:,}",
        "rate": f"{100 * point.rate:.3g}%",
        "log loss": loss,
        "baseline": f"{point.baseline_log_loss:.3f}",
        "accuracy": f"{point.accuracy:.3f}",
    }
    if point.score_error is not None:
        line["score error"] = f"{point.score_error:.3g}"
    for name, bound in (("Theorem 1", point.upper), ("Theorem 2", point.lower)):
        if bound is not None:
            text = "none" if bound.formula is None else f"{bound.formula:.2g}"
            line[name] = text if bound.holds or bound.formula is None else f"({text})"
    return line


def _bound_notes(points: Sequence[PlanPoint]) -> list[str]:
    """What the bounds at the last point are worth."""
    notes = []
    for bound in filter(None, (points[-1].upper, points[-1].lower)):
        if bound.value is None:
            shown = "" if bound.formula is None else ", so its formula is in brackets"
            notes.append(f"{bound.name} does not apply{shown}. {bound.reason}")
        elif bound.vacuous and bound.trivial:
            notes.append(f"{bound.name} is vacuous: guessing errs by {bound.trivial:.3g} at most.")
    return notes


def _bound_dict(bound: Bound | None) -> dict[str, Any] | None:
    if bound is None:
        return None
    value, formula = (
        v if v is not None and v < math.inf else None for v in (bound.value, bound.formula)
    )
    return {"value": value, "formula": formula, "vacuous": bound.vacuous, "reason": bound.reason}
