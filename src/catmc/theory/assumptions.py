"""What a statement assumes, and checks on the arguments that every statement takes."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from catmc.errors import InputError

# The paper's alpha, for [-alpha, alpha], or the two ends of any interval.
Interval = float | tuple[float, float]


class Assumption(NamedTuple):
    """One condition of a statement, and whether it is met.

    Attributes
    ----------
    statement : str
    holds : bool
    found : str
        What was found in its place, or the values that meet it.

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> theory.link_constants(link, 1.0).assumptions[0].holds
    True
    """

    statement: str
    holds: bool
    found: str  # what was found in its place, or the values that meet it

    def __str__(self) -> str:
        return f"{'holds' if self.holds else 'FAILS'}: {self.statement}; {self.found}"


def ends(bound: Interval) -> tuple[float, float]:
    """Return the two ends of an interval."""
    given = np.ravel(np.asarray(bound, np.float64))
    pair = np.array([-given[0], given[0]]) if len(given) == 1 else given
    if len(pair) != 2 or not np.isfinite(pair).all() or not pair[0] < pair[1]:
        raise InputError(f"bound is {bound!r}; give a positive number, or a pair (low, high).")
    return float(pair[0]), float(pair[1])


def checked_shape(shape: tuple[int, int], rank: int) -> tuple[int, int]:
    """Return rows and columns as plain integers, if that shape can have that rank."""
    if len(shape) != 2 or not all(isinstance(size, Integral) and size >= 1 for size in shape):
        raise InputError(f"shape is {shape!r}; give whole numbers of rows and columns, from 1.")
    if not isinstance(rank, Integral) or not 1 <= rank <= min(shape):
        raise InputError(f"rank is {rank!r}; give a whole number from 1 to {min(shape):,}.")
    return int(shape[0]), int(shape[1])


def check_cells(shape: tuple[int, int], cells: float) -> None:
    """Refuse a number of cells that a matrix of this shape cannot have."""
    size = int(shape[0]) * int(shape[1])
    if not 0 < cells <= size:
        raise InputError(
            f"{cells:,} cells cannot be observed in {shape[0]:,} x {shape[1]:,}. "
            f"Give a number from 1 to {size:,}."
        )
