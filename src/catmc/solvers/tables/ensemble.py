"""Fits the members of a table's model, and weighs them on held-out cells."""

from catmc.data.cells import Cells
from catmc.solvers.variational.local import solve as solve


def suits(cells: Cells) -> bool:
    return False
