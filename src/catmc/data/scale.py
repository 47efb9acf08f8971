"""A column's categories."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from catmc.runtime.jit import Array

MAX_LEVELS = 2000


@dataclass(frozen=True)
class Scale:
    """The labels of one or more columns, in order.

    `declared` says that the user stated whether there is an order. Otherwise `ordered` is a
    guess, which a solver may overrule from the data.
    """

    labels: tuple[Any, ...]
    ordered: bool
    declared: bool = False
    # For continuous long data: the values between levels. Each label is then its level's mean.
    edges: tuple[float, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def numbers(self) -> Array | None:
        """The labels as floats, or None unless all of them are numbers."""
        if all(isinstance(label, int | float) for label in self.labels):
            return np.array(self.labels, dtype=np.float64)
        return None

    def codes(self, labels: Iterable[Any]) -> Array:
        """The position of each label on this scale, and -1 for one that is not on it."""
        index = {label: code for code, label in enumerate(self.labels)}
        return np.array([index.get(label, -1) for label in labels], np.int16)


def category_values(scales: Sequence[Scale], width: int, ranks: bool = False) -> Array:
    """(scales, width) the number that each category stands for, and NaN for text.

    With `ranks`, ordered text counts 1, 2, 3 and so on.
    """
    values = np.zeros((len(scales), width))
    for line, scale in zip(values, scales, strict=True):
        fallback = np.arange(1, len(scale) + 1) if ranks and scale.ordered else np.nan
        line[: len(scale)] = fallback if scale.numbers is None else scale.numbers
    return values
