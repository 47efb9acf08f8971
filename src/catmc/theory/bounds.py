"""Lemmas 1 and 2, Theorems 1 and 2, and their ratio, as numbers."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from catmc.errors import InputError
from catmc.links import Link
from catmc.theory.assumptions import Assumption, Interval, check_cells, checked_shape
from catmc.theory.constants import LinkConstants, link_constants

# The constants that the proofs arrive at.
LEMMA_1_CONSTANT = 8 * (1 + math.sqrt(6)) * math.e
THEOREM_1_CONSTANT = 8 * LEMMA_1_CONSTANT
THEOREM_2_C0 = 32.0
THEOREM_2_C1 = 1 / 1024
THEOREM_2_C2 = 1 / (1024 * math.sqrt(2))


@dataclass(frozen=True)
class Bound:
    """One of the paper's statements, for given sizes and a given link.

    Attributes
    ----------
    name : str
    value : float or None
        The bound, or None if an assumption fails.
    formula : float or None
        The right-hand side, even at sizes that the statement excludes.
    assumptions : tuple of Assumption
    trivial : float or None
        For an upper bound, what holds with no theory at all.
    holds, vacuous : bool
    reason : str or None
        Why there is no value.

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> found = theory.upper_bound(link, 1.0, (1000, 1000), 4, 500_000)
    >>> found.holds, found.vacuous
    (True, True)
    """

    name: str
    # The right-hand side, even at sizes that the statement excludes. None if the link is unfit.
    formula: float | None
    assumptions: tuple[Assumption, ...]
    trivial: float | None = None  # for an upper bound: what holds with no theory at all
    note: str = ""

    @property
    def holds(self) -> bool:
        """Whether every assumption is met."""
        return all(assumption.holds for assumption in self.assumptions)

    @property
    def value(self) -> float | None:
        """The bound, or None if an assumption fails."""
        return self.formula if self.holds else None

    @property
    def reason(self) -> str | None:
        """Why there is no value."""
        failed = [f"{a.statement}, but {a.found}" for a in self.assumptions if not a.holds]
        return "It assumes " + "; and ".join(failed) + "." if failed else None

    @property
    def vacuous(self) -> bool:
        """Whether it says nothing: it does not apply, or is no better than the trivial bound."""
        if self.value is None:
            return True
        return self.value <= 0 if self.trivial is None else self.value >= self.trivial

    def __str__(self) -> str:
        head = "does not apply" if self.value is None else f"{self.value:.6g}"
        if self.value is not None and self.vacuous and self.trivial:
            head += f", vacuous: {self.value / self.trivial:.3g} times the trivial bound"
        lines = [*map(str, self.assumptions), *filter(None, [self.note])]
        return "\n  ".join([f"{self.name}: {head}", *lines])


def deviation_bound(
    link: Link,
    bound: Interval,
    shape: tuple[int, int],
    rank: int,
    cells: float,
    *,
    constant: float = LEMMA_1_CONSTANT,
) -> Bound:
    """Return Lemma 1: how far the log-likelihood deviates from its mean over the feasible set.

    The trivial bound lets each of `cells` terms, and its mean, reach L alpha.

    Parameters
    ----------
    link : Link
    bound : float or pair
        The paper's alpha, for scores in [-bound, bound], or the ends of any interval.
    shape : pair of int
        Rows and columns.
    rank : int
    cells : float
        m, the expected number of observed cells.
    constant : float
        By default, the one that the proof arrives at.

    Returns
    -------
    Bound

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> theory.deviation_bound(link, 1.0, (1000, 1000), 4, 500_000).holds
    True
    """
    rows, columns = _sizes(shape, rank, cells)
    constants = link_constants(link, bound)
    smooth = constants.assumptions[0]
    if not smooth.holds:
        return Bound("Lemma 1", None, (smooth,))
    reach = constants.lipschitz * _alpha(constants)
    spread = cells * (rows + columns) + rows * columns * math.log(rows * columns)
    formula = constant * link.levels * reach * math.sqrt(rank * spread)
    return Bound("Lemma 1", formula, (smooth,), 2 * cells * reach)


def hellinger_lower_bound(
    link: Link, bound: Interval, first: ArrayLike, second: ArrayLike, *, corrected: bool = True
) -> Bound:
    """Return Lemma 2: a lower bound on `average_hellinger` of two matrices of scores.

    Parameters
    ----------
    link : Link
    bound : float or pair
        The paper's alpha, for scores in [-bound, bound], or the ends of any interval.
    first, second : array_like
        Scores, of one shape.
    corrected : bool
        False takes the paper's beta-minus, with which Lemma 2 is false for some links.

    Returns
    -------
    Bound

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> floor = theory.hellinger_lower_bound(link, 1.0, [-1, 0], [1, 1]).value
    >>> floor <= theory.average_hellinger(link, [-1, 0], [1, 1])
    True
    """
    x, y = np.asarray(first, np.float64), np.asarray(second, np.float64)
    if x.shape != y.shape or not x.size:
        raise InputError(f"The scores have shapes {x.shape} and {y.shape}; give equal shapes.")
    constants = link_constants(link, bound)
    (low, high), least, most = constants.interval, np.min([x, y]), np.max([x, y])
    inside = Assumption(
        f"all scores lie in [{low:g}, {high:g}]",
        bool(low <= least and most <= high),
        f"they run from {least:g} to {most:g}",
    )
    beta, needs = _beta(constants, corrected)
    formula = beta / 4 * float(np.mean((x - y) ** 2)) if needs[0].holds else None
    return Bound("Lemma 2", formula, (inside, *needs))


def upper_bound(
    link: Link,
    bound: Interval,
    shape: tuple[int, int],
    rank: int,
    cells: float,
    *,
    simplified: bool = False,
    corrected: bool = True,
    constant: float = THEOREM_1_CONSTANT,
) -> Bound:
    """Return Theorem 1: an upper bound on the convex estimator's mean squared error.

    The trivial bound is the error of guessing the middle of the interval for every cell.

    Parameters
    ----------
    link : Link
    bound : float or pair
        The paper's alpha, for scores in [-bound, bound], or the ends of any interval.
    shape : pair of int
        Rows and columns.
    rank : int
    cells : float
        m, the expected number of observed cells.
    simplified : bool
        Use equation 11, and not equation 10.
    corrected : bool
        False takes the paper's beta-minus, with which Lemma 2 is false for some links.
    constant : float
        By default, the one that the proof arrives at.

    Returns
    -------
    Bound

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> theory.upper_bound(link, 1.0, (1000, 1000), 4, 500_000).name
    'Theorem 1 (equation 10)'
    """
    rows, columns = _sizes(shape, rank, cells)
    constants = link_constants(link, bound)
    beta, needs = _beta(constants, corrected)
    assumptions = (constants.assumptions[0], *needs)
    name = f"Theorem 1 (equation {11 if simplified else 10})"
    if not all(assumption.holds for assumption in assumptions[:2]):
        return Bound(name, None, assumptions)
    enough = (rows + columns) * math.log(rows * columns)
    if simplified:
        found = f"the sides are {cells:,.0f} and {enough:,.0f}"
        assumptions += (Assumption("m >= (d1 + d2) log(d1 d2)", cells >= enough, found),)
    rate = math.sqrt(rank * (rows + columns) / cells * (2 if simplified else 1 + enough / cells))
    scale = constant * _alpha(constants) * link.levels * constants.lipschitz
    low, high = constants.interval
    formula = scale * rate / beta if beta else math.inf
    return Bound(name, formula, assumptions, ((high - low) / 2) ** 2)


def lower_bound(
    link: Link,
    bound: Interval,
    shape: tuple[int, int],
    rank: int,
    cells: float,
    *,
    c0: float = THEOREM_2_C0,
    c1: float = THEOREM_2_C1,
    c2: float = THEOREM_2_C2,
) -> Bound:
    """Return Theorem 2: a mean squared error that no method beats on every feasible matrix.

    Parameters
    ----------
    link : Link
    bound : float or pair
        The paper's alpha, for scores in [-bound, bound], or the ends of any interval.
    shape : pair of int
        Rows and columns.
    rank : int
    cells : float
        m, the expected number of observed cells.
    c0, c1, c2 : float
        The constants of Theorem 2. By default, those of its proof.

    Returns
    -------
    Bound

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> f"{theory.lower_bound(link, 1.0, (1000, 1000), 4, 500_000).formula:.0e}"
    '1e-04'
    """
    rows, columns = _sizes(shape, rank, cells)
    constants = link_constants(link, bound)
    low, alpha = constants.interval
    of_link = (
        Assumption("the interval is [-alpha, alpha]", low == -alpha, f"it is [{low:g}, {alpha:g}]"),
        constants.assumptions[0],
        *_shape_near_top(link, alpha),
    )
    if not all(assumption.holds for assumption in of_link):
        return Bound("Theorem 2", None, of_link)
    longer, information = max(rows, columns), link.levels * constants.beta_max * cells
    formula = min(c1, c2 * alpha * math.sqrt(rank * longer / information)) if information else c1
    size, floor = alpha**2 * rank * longer, rank * alpha**2 / min(rows, columns)
    of_sizes = (
        Assumption(
            "alpha >= 1 and r >= 4", alpha >= 1 and rank >= 4, f"alpha = {alpha:g}, r = {rank}"
        ),
        Assumption(f"alpha^2 r max(d1, d2) > {c0:g}", size > c0, f"it is {size:,.6g}"),
        Assumption(
            "the bound exceeds r alpha^2 / min(d1, d2)",
            formula > floor,
            f"they are {formula:.3g} and {floor:.3g}",
        ),
    )
    note = "Read it as a rate: the last step of the proof does not establish its constant."
    return Bound("Theorem 2", formula, of_link + of_sizes, note=note)


def bound_ratio(
    link: Link,
    bound: Interval,
    shape: tuple[int, int],
    rank: int,
    cells: float,
    *,
    corrected: bool = True,
    constant: float = THEOREM_1_CONSTANT,
    c0: float = THEOREM_2_C0,
    c1: float = THEOREM_2_C1,
    c2: float = THEOREM_2_C2,
) -> Bound:
    """Return Remark 4: equation 11 over equation 12. `gap_factor` is the part due to the link.

    Parameters
    ----------
    link : Link
    bound : float or pair
        The paper's alpha, for scores in [-bound, bound], or the ends of any interval.
    shape : pair of int
        Rows and columns.
    rank : int
    cells : float
        m, the expected number of observed cells.
    corrected : bool
        False takes the paper's beta-minus, with which Lemma 2 is false for some links.
    constant : float
        By default, the one that the proof arrives at.
    c0, c1, c2 : float
        The constants of Theorem 2. By default, those of its proof.

    Returns
    -------
    Bound

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> theory.bound_ratio(link, 1.0, (1000, 1000), 4, 500_000).formula > 1
    True
    """
    problem = link, bound, shape, rank, cells
    upper = upper_bound(*problem, simplified=True, corrected=corrected, constant=constant)
    lower = lower_bound(*problem, c0=c0, c1=c1, c2=c2)
    assumptions = tuple(dict.fromkeys(upper.assumptions + lower.assumptions))
    ratio = Bound("Remark 4", None, assumptions, note=lower.note)
    if upper.formula is None or lower.formula is None or upper.trivial is None:
        return ratio
    return replace(
        ratio, formula=upper.formula / lower.formula, trivial=upper.trivial / lower.formula
    )


def gap_factor(link: Link, bound: Interval, *, corrected: bool = True) -> Bound:
    """Return Remark 4's K^(3/2) L sqrt(beta_max) / beta, to which the ratio is proportional.

    Parameters
    ----------
    link : Link
    bound : float or pair
        The paper's alpha, for scores in [-bound, bound], or the ends of any interval.
    corrected : bool
        False takes the paper's beta-minus, with which Lemma 2 is false for some links.

    Returns
    -------
    Bound

    Examples
    --------
    >>> from catmc import links, theory
    >>> link = links.CumulativeLogit([0.0])
    >>> theory.gap_factor(link, 1.0).value < theory.gap_factor(link, 3.0).value
    True
    """
    constants = link_constants(link, bound)
    beta, needs = _beta(constants, corrected)
    assumptions = (constants.assumptions[0], *needs)
    if not all(assumption.holds for assumption in assumptions[:2]):
        return Bound("Remark 4", None, assumptions)
    top = link.levels**1.5 * constants.lipschitz * math.sqrt(constants.beta_max)
    return Bound("Remark 4", top / beta if beta else math.inf, assumptions)


def _sizes(shape: tuple[int, int], rank: int, cells: float) -> tuple[int, int]:
    sizes = checked_shape(shape, rank)
    check_cells(sizes, cells)
    return sizes


def _alpha(constants: LinkConstants) -> float:
    return max(map(abs, constants.interval))


def _beta(constants: LinkConstants, corrected: bool) -> tuple[float, tuple[Assumption, ...]]:
    """The constant of Lemma 2, and what its use assumes. The first says that it is positive."""
    if corrected:
        return constants.beta_corrected, constants.assumptions[1:]
    printed = constants.beta_min
    found = f"beta_min = {printed:.6g}, corrected = {constants.beta_corrected:.6g}"
    return printed, (
        Assumption("beta_min is positive (equation 6)", printed > 0, f"it is {printed:.6g}"),
        Assumption("Lemma 2 is true of this link as printed", constants.lemma_2_holds, found),
    )


def _shape_near_top(link: Link, alpha: float) -> tuple[Assumption, Assumption]:
    """What Theorem 2 asks of the link on [alpha - 1/4, alpha]."""
    grid = np.linspace(alpha - 0.25, alpha, 513)
    slopes = link.derivatives(grid)[:, :-1]
    slack = 1e-9 * np.abs(slopes).max(axis=0)
    unfit = (slopes > slack).any(axis=0) | (np.diff(slopes, axis=0) < -slack).any(axis=0)
    top = float(link.probabilities(grid[:1])[0, -1])
    return (
        Assumption(
            "every category but the last falls and is convex on [alpha - 1/4, alpha]",
            not unfit.any(),
            f"category {np.argmax(unfit) + 1} does not" if unfit.any() else "all do",
        ),
        Assumption("f_K(alpha - 1/4) > 1/2", top > 0.5, f"it is {top:.4g}"),
    )
