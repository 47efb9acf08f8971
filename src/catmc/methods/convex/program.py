"""The convex program (equations 3 and 4), and a candidate answer to it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from catmc.errors import InputError
from catmc.methods.convex.response import Box, Loss
from catmc.runtime.jit import Array

NO_BOX = (-math.inf, math.inf)


@dataclass(frozen=True)
class Program:
    """Minimise the loss over matrices with nuclear norm at most `radius` and entries in `box`."""

    loss: Loss
    radius: float
    box: Box

    def __post_init__(self) -> None:
        if self.anchor_norm > self.radius * (1 + 1e-12):
            rows, columns = self.shape
            raise InputError(
                f"No matrix is feasible: with every entry in [{self.box[0]:g}, {self.box[1]:g}], "
                f"a {rows:,} x {columns:,} matrix has nuclear norm at least {self.anchor_norm:g}, "
                f"and the radius is {self.radius:g}. Raise the radius, or widen the bound."
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.loss.pattern.shape

    @property
    def effective_radius(self) -> float:
        """The radius, or the most nuclear norm that the box allows if that is less."""
        entry = max(map(abs, self.box))
        return min(self.radius, entry * math.sqrt(math.prod(self.shape) * min(self.shape)))

    @property
    def anchor(self) -> float:
        """The entry of the matrix of least nuclear norm in the box, which is constant."""
        return float(np.clip(0, *self.box))

    @property
    def anchor_norm(self) -> float:
        return abs(self.anchor) * math.sqrt(math.prod(self.shape))


class Feasible(NamedTuple):
    """The matrix `left @ right.T + shift`, clipped to `limits`. It is in the ball and the box."""

    left: Array
    right: Array
    shift: float
    limits: Box
    loss: float


class Outcome(NamedTuple):
    """What either solver returns. The status is as in `Certificate`."""

    point: Feasible
    gap: float
    status: str
    penalty: float  # the multiplier of the ball
    trace: tuple[float, ...]
