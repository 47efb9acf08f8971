"""Remark 2: the multinomial logit link that makes Theorem 1's bound smallest.

A link is described by the steps between neighbouring slopes and by the stretch on which each
category is the most probable. K L / beta is proportional to alpha, so the search is on [-1, 1].
"""

import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from catmc.errors import InputError
from catmc.links import MultinomialLogit
from catmc.runtime.jit import Array
from catmc.theory.assumptions import ends
from catmc.theory.constants import LinkConstants, link_constants

MAX_LEVELS = 32
_LEAST_STEP = 1e-6  # between slopes: at 0, two categories would tie everywhere
_CUTS = ([0.5], [1 / 3, 2 / 3], [0.25, 0.75], [0.17, 0.83], [0.25, 0.5, 0.75], [0.15, 0.5, 0.85])


@dataclass(frozen=True, eq=False)
class LinkDesign:
    """The link that `design_link` found.

    Attributes
    ----------
    link : MultinomialLogit
    constants : LinkConstants
    shares : (K,) ndarray
        The share of the interval on which each category is the most probable.
    difficulty : float

    Examples
    --------
    >>> from catmc import theory
    >>> theory.design_link(2, 1.0).link.levels
    2
    """

    link: MultinomialLogit
    constants: LinkConstants
    shares: Array  # (K,) the share of the interval on which each category is the most probable

    @property
    def difficulty(self) -> float:
        """K L / beta_corrected, the quantity minimised."""
        return self.constants.difficulty


def design_link(
    levels: int, bound: float, share: float | None = None, *, lead: float = 1.0
) -> LinkDesign:
    """Return the link that minimises K L / beta_corrected, by local searches from several starts.

    Parameters
    ----------
    levels : int
        K.
    bound : float
        Scores lie in [-bound, bound].
    share : float, optional
        Each category is the most probable on at least this share of the interval. By default 1 / K,
        an even split.
    lead : float
        Each category is, somewhere, this many times as probable as any other. At 1 the best link
        lets categories all but tie.

    Returns
    -------
    LinkDesign

    Examples
    --------
    >>> from catmc import theory
    >>> theory.design_link(2, 1.0).shares.tolist()
    [0.5, 0.5]
    """
    if not isinstance(levels, Integral) or not 2 <= levels <= MAX_LEVELS:
        raise InputError(f"levels is {levels!r}; give a whole number from 2 to {MAX_LEVELS}.")
    share = 1 / levels if share is None else share
    if not 0 < share * levels <= 1 + 1e-12:
        raise InputError(
            f"{levels} categories cannot each have a share of {share:g}. "
            f"Give one above 0 and at most {1 / levels:.6g}."
        )
    if not 1 <= lead <= 100:
        raise InputError(f"lead is {lead}; give a ratio of probabilities from 1 to 100.")
    low, high = ends(bound)
    search = _Search(levels, share, math.log(lead))
    designs = []
    for point in search.optima():
        steps, shares = search.parts(point)
        intercepts, slopes = _parameters(steps, shares)
        slopes = slopes * 2 / (high - low)
        link = MultinomialLogit(intercepts - slopes * (low + high) / 2, slopes)
        designs.append(LinkDesign(link, link_constants(link, bound), shares))
    return min(designs, key=lambda design: design.difficulty)


def _parameters(steps: Array, shares: Array) -> tuple[Array, Array]:
    """Intercepts and slopes for which neighbours cross where one's share of [-1, 1] ends."""
    crossings = 2 * np.cumsum(shares[:-1]) - 1
    intercepts, slopes = np.cumsum(np.pad([-steps * crossings, steps], ((0, 0), (1, 0))), axis=1)
    return intercepts - intercepts.mean(), slopes - slopes.mean()


class _Search:
    """A point is (K - 1 steps, K parts of the spare share, log L, log beta).

    L and beta are extremes, and so have kinks. As variables bounded by every candidate for the
    extreme they make a smooth problem, which SLSQP solves.
    """

    def __init__(self, levels: int, share: float, margin: float) -> None:
        self.levels, self.share, self.margin = levels, share, margin
        self.spare = max(0.0, 1 - levels * share)
        self.grid = np.linspace(-1, 1, 17)
        self.pairs = np.triu_indices(len(self.grid), 1)

    def parts(self, point: Array) -> tuple[Array, Array]:
        """Steps and shares, with the steps stretched if rounding left the lead just short."""
        steps, shares = self._split(point)
        return steps * max(1.0, self.margin / self._leads(steps, shares).min()), shares

    def optima(self) -> list[Array]:
        """The end points of the searches that did best."""
        from scipy.optimize import minimize

        count = self.levels
        direction = np.append(np.zeros(2 * count - 1), [1.0, -1.0])
        limits = [(_LEAST_STEP, None)] * (count - 1) + [(1e-9, 1)] * count + [(None, None)] * 2
        found = []
        for start in self._starts():
            result = minimize(
                lambda point: point @ direction,
                start,
                jac=lambda point: direction,
                method="SLSQP",
                bounds=limits,
                constraints={"type": "ineq", "fun": self._slack},
                options={"ftol": 1e-11, "maxiter": 100},
            )
            found += [start, result.x]
        return sorted(found, key=self._objective)[:2]

    def _starts(self) -> list[Array]:
        """Even steps, and large ones near each set of `_CUTS`: optima group their slopes."""
        count = self.levels
        shares = np.full(count, 1 / count)
        groups = {tuple(range(count - 1))}
        for cuts in _CUTS:
            for rounding in (np.floor, np.ceil):
                places = np.clip(rounding(np.multiply(cuts, count)) - 1, 0, count - 2)
                groups |= {tuple(places), tuple(np.append(places[:-1], count - 2 - places[0]))}
        starts = []
        for group in sorted(groups):
            steps = np.full(count - 1, max(1e-3, self.margin * count))
            steps[np.array(group, int)] += min(1.4, 4 / len(group))
            steepness, chords = self._extremes(steps, shares)
            starts.append(np.concatenate([steps, shares, [steepness.max(), chords.min()]]))
        return starts

    def _split(self, point: Array) -> tuple[Array, Array]:
        steps, weights = np.split(point[:-2], [self.levels - 1])
        return steps, self.share + self.spare * weights / weights.sum()

    def _objective(self, point: Array) -> float:
        steepness, chords = self._extremes(*self.parts(point))
        return float(steepness.max() - chords.min())

    def _slack(self, point: Array) -> Array:
        steps, shares = self._split(point)
        steepness, chords = self._extremes(steps, shares)
        leads = self._leads(steps, shares) - self.margin if self.margin else np.empty(0)
        return np.concatenate([point[-2] - steepness, chords - point[-1], leads])

    def _leads(self, steps: Array, shares: Array) -> Array:
        """The most by which each category's logit exceeds both of its neighbours'."""
        inverse = np.pad(1 / steps, 1)
        return np.asarray(2 * shares / (inverse[:-1] + inverse[1:]))

    def _extremes(self, steps: Array, shares: Array) -> tuple[Array, Array]:
        """Logs of the candidates for L (the two ends) and for beta (points and pairs)."""
        intercepts, slopes = _parameters(steps, shares)
        logits = intercepts + np.outer(self.grid, slopes)
        probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        scores = slopes - (probabilities @ slopes)[:, None]  # f' / f
        first, second = self.pairs
        roots = np.sqrt(probabilities)
        chords = 4 * ((roots[first] - roots[second]) ** 2).sum(axis=1)
        chords /= (self.grid[first] - self.grid[second]) ** 2
        betas = np.append((probabilities * scores**2).sum(axis=1), chords)
        return np.log([scores[0, -1], -scores[-1, 0]]), np.log(np.maximum(betas, 1e-300))
