"""Sparse times dense, and dot products of rows, on padded float32 arrays."""

from typing import Any

from catmc.kernels import lanes
from catmc.kernels.compressed import Compressed
from catmc.kernels.jit import Array, helper, kernel
from catmc.kernels.lanes import WIDTH, add_to, load, splat, total
from catmc.kernels.pool import Pool, balanced_edges

# Cells per pass of `add_rows`: few enough that their dense rows stay in the nearest cache.
_RUN = 8


def multiply(matrix: Compressed, dense: Array, pool: Pool, out: Array | None = None) -> Array:
    """`matrix @ dense`, added to `out` if given. Both are float32, and `dense` is padded."""
    result = lanes.zeros(len(matrix.pointers) - 1, dense.shape[1]) if out is None else out
    pool.blocks(
        lambda start, stop: _multiply(*matrix, dense, result, start, stop),
        balanced_edges(matrix.pointers),
    )
    return result


def gram(matrix: Compressed, dense: Array, pool: Pool) -> Array:
    """`matrix.T @ (matrix @ dense)`, with no transposed copy."""

    def block(start: int, stop: int) -> Array:
        out = lanes.zeros(*dense.shape)
        _gram(*matrix, dense, lanes.zeros(1, dense.shape[1]), out, start, stop)
        return out

    first, *rest = pool.blocks(block, balanced_edges(matrix.pointers, 16384 + 16 * len(dense)))
    for part in rest:
        first += part
    return first


@helper
def dot(left: Array, row: int, right: Array, other: int) -> Any:
    """`left[row] @ right[other]`, over the width of `right`."""
    size = right.shape[1]
    here, there = row * left.shape[1], other * size
    even = odd = splat(0.0)
    for k in range(0, size - WIDTH, 2 * WIDTH):
        even += load(left, here + k) * load(right, there + k)
        odd += load(left, here + k + WIDTH) * load(right, there + k + WIDTH)
    if size & WIDTH:
        even += load(left, here + size - WIDTH) * load(right, there + size - WIDTH)
    return total(even + odd)


@helper
def add_row(weight: Any, dense: Array, row: int, out: Array, target: int) -> None:
    """`out[target] += weight * dense[row]`."""
    size = dense.shape[1]
    for k in range(0, size, WIDTH):
        add_to(out, target * out.shape[1] + k, weight * load(dense, row * size + k))


@helper
def add_rows(indices: Array, weights: Array, dense: Array, out: Array, target: int) -> None:
    """`out[target] += weights @ dense[indices]`."""
    size = dense.shape[1]
    whole = len(indices) - len(indices) % _RUN
    for cell in range(0, whole, _RUN):
        for k in range(0, size, WIDTH):
            part = splat(0.0)
            for step in range(_RUN):
                part += weights[cell + step] * load(dense, indices[cell + step] * size + k)
            add_to(out, target * out.shape[1] + k, part)
    for cell in range(whole, len(indices)):
        add_row(weights[cell], dense, indices[cell], out, target)


@kernel
def _gram(
    pointers: Array,
    indices: Array,
    values: Array,
    dense: Array,
    line: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for row in range(start, stop):
        first, last = pointers[row], pointers[row + 1]
        for k in range(line.shape[1]):
            line[0, k] = 0
        add_rows(indices[first:last], values[first:last], dense, line, 0)
        for cell in range(first, last):
            add_row(values[cell], line, 0, out, indices[cell])


@kernel
def _multiply(
    pointers: Array, indices: Array, values: Array, dense: Array, out: Array, start: int, stop: int
) -> None:
    for row in range(start, stop):
        first, last = pointers[row], pointers[row + 1]
        add_rows(indices[first:last], values[first:last], dense, out, row)
