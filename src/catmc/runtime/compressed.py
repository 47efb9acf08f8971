"""Compressed rows: building and transposing them in linear time."""

from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array, bare_kernel


class Compressed(NamedTuple):
    """Row i owns positions `pointers[i]:pointers[i + 1]` of the other two arrays."""

    pointers: Array  # (rows + 1,) int64
    indices: Array  # (cells,) int32
    values: Array  # (cells,)

    def owners(self) -> Array:
        """The row of each cell."""
        rows = np.arange(len(self.pointers) - 1, dtype=np.int32)
        return np.repeat(rows, np.diff(self.pointers))

    def block(self, start: int, stop: int) -> "Compressed":
        """Rows `start:stop`, without a copy of their cells."""
        cells = slice(self.pointers[start], self.pointers[stop])
        pointers = self.pointers[start : stop + 1] - cells.start
        return Compressed(pointers, self.indices[cells], self.values[cells])


def pointers_of(counts: Array) -> Array:
    """Running totals of `counts`, from zero."""
    pointers = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=pointers[1:])
    return pointers


def group(keys: Array, indices: Array, values: Array, count: int) -> Compressed:
    """Group cells by key, keeping their order within a key: a counting sort."""
    result = Compressed(
        np.zeros(count + 2, np.int64), np.empty(len(keys), np.int32), np.empty_like(values)
    )
    _group(keys, indices, values, *result)
    return result._replace(pointers=result.pointers[:-1])


def transpose(matrix: Compressed, width: int) -> Compressed:
    """The same cells by column, each column's rows in rising order."""
    return group(matrix.indices, matrix.owners(), matrix.values, width)


@bare_kernel
def _group(
    keys: Array, indices: Array, values: Array, ends: Array, new_indices: Array, new_values: Array
) -> None:
    for cell in range(len(keys)):
        ends[keys[cell] + 2] += 1
    for key in range(2, len(ends)):
        ends[key] += ends[key - 1]
    for cell in range(len(keys)):
        place = ends[keys[cell] + 1]
        ends[keys[cell] + 1] = place + 1
        new_indices[place] = indices[cell]
        new_values[place] = values[cell]
