"""Checks of the numbers that users give as options."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from catmc.errors import InputError

RandomState = int | np.random.Generator | np.random.RandomState | None


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    """Return `value` as an int, or refuse it if it is not a whole number in the range."""
    if isinstance(value, Integral) and least <= int(value) <= (np.inf if most is None else most):
        return int(value)
    span = f"{least:,} or more" if most is None else f"from {least:,} to {most:,}"
    raise InputError(f"{name} is {value!r}. Give a whole number, {span}.")


def share(name: str, value: Any, example: float) -> float:
    """Return `value` as a float, or refuse it if it is not strictly between 0 and 1."""
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise InputError(f"{name} is {value!r}; give a share between 0 and 1, such as {example}.")


def seed_of(random_state: RandomState) -> int:
    """Return the seed for a `random_state`: 0 for None, and a fresh one from a generator."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(4))
    return 0 if random_state is None else whole_number("random_state", random_state, 0)
