"""What the user fixed. None is left to be chosen on held-out cells."""

from dataclasses import dataclass

from catmc.links import Link
from catmc.methods.convex.response import Box
from catmc.runtime.jit import Array


@dataclass(frozen=True)
class Settings:
    link: Link | None = None
    box: Box | None = None
    radius: float | None = None
    tol: float = 1e-3
    max_iter: int = 2000
    interior: bool = False
    numbers: Array | None = None  # replaces the given link's loss by squared error; see GivenLink
