"""Lemma 3: many matrices of the feasible set, all far from each other."""

import math
from dataclasses import dataclass

import numpy as np

from catmc.errors import InputError
from catmc.options import RandomState, seed_of
from catmc.runtime.jit import Array
from catmc.theory.assumptions import checked_shape

MAX_MEMBERS = 10_000
MAX_ENTRIES = 100_000_000


@dataclass(frozen=True, eq=False)
class PackingSet:
    """Matrices of the feasible set that are all far from each other.

    Attributes
    ----------
    matrices : (members, rows, columns) ndarray
    log_size : float
        The lemma promises exp(log_size) members.
    separation : float
        Every pair is further apart than this, in squared Frobenius norm.

    Examples
    --------
    >>> from catmc import theory
    >>> theory.packing_set((8, 8), 4, 1.0, 1.0).separation
    32.0
    """

    matrices: Array  # (members, rows, columns), every entry plus or minus bound * gamma
    log_size: float  # the lemma promises exp(log_size) members
    separation: float  # every pair is further apart than this, in squared Frobenius norm


def packing_set(
    shape: tuple[int, int],
    rank: int,
    bound: float,
    gamma: float,
    *,
    count: int | None = None,
    random_state: RandomState = 0,
) -> PackingSet:
    """Build the set of Lemma 3, or its first `count` members: the whole is soon astronomical.

    A member repeats a block of rank / gamma^2 rows of random signs. Draws that fall too close to
    an earlier member are rejected, so the separation is certain and not merely likely.

    Parameters
    ----------
    shape : pair of int
    rank : int
    bound, gamma : float
        Every entry is plus or minus their product. rank / gamma^2 must be a whole number.
    count : int, optional
    random_state : int or NumPy generator
        The seed. None means 0.

    Returns
    -------
    PackingSet

    Examples
    --------
    >>> from catmc import theory
    >>> theory.packing_set((8, 8), 4, 1.0, 1.0, count=3).matrices.shape
    (3, 8, 8)
    """
    rows, columns = checked_shape(shape, rank)
    if not (0 < gamma <= 1 and 0 < bound < math.inf):
        raise InputError(f"gamma is {gamma} and bound {bound}; give 0 < gamma <= 1 and bound > 0.")
    height = round(rank / gamma**2)
    if not math.isclose(height, rank / gamma**2) or height > rows:
        raise InputError(
            f"rank / gamma^2 is {rank / gamma**2:g}, and Lemma 3 needs a whole number of at most "
            f"{rows:,}, the rows. Take gamma = sqrt(rank / n) for such a number n."
        )
    log_size = height * columns / 16
    promised = math.ceil(math.exp(min(log_size, 50)))
    most = min(promised, MAX_MEMBERS, MAX_ENTRIES // (rows * columns))
    members = promised if count is None else count
    if not 1 <= members <= most:
        raise InputError(
            f"The set has exp({log_size:g}) members, of which at most {most:,} can be built. "
            "Give a count from 1 to that."
        )

    rng = np.random.default_rng(seed_of(random_state))
    source = np.arange(rows) % height
    repeats = np.repeat(np.bincount(source), columns)
    signs, found = np.empty((members, height * columns)), 0
    while found < members:
        draw = rng.choice([-1.0, 1.0], height * columns)
        # |X - Y|^2 = 2 (bound gamma)^2 (rows columns - <signs, signs>)
        if (signs[:found] @ (draw * repeats) < 0.75 * rows * columns).all():
            signs[found] = draw
            found += 1
    matrices = bound * gamma * signs.reshape(members, height, columns)[:, source]
    return PackingSet(matrices, log_size, (bound * gamma) ** 2 * rows * columns / 2)
