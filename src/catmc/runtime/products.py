"""Sparse times dense, and dot products of rows, on padded float32 arrays."""

from typing import Any

import numpy as np

from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array, bare_kernel, helper
from catmc.runtime.lanes import WIDTH, Lanes, add_to, load, pair_sums, splat, store, total
from catmc.runtime.pool import Pool, balanced_edges

_STRIP = 4 * WIDTH


def multiply(matrix: Compressed, dense: Array, pool: Pool, out: Array | None = None) -> Array:
    """`matrix @ dense`, added to `out` if given. Both are float32, and `dense` is padded."""
    result = lanes.zeros(len(matrix.pointers) - 1, dense.shape[1]) if out is None else out
    pool.blocks(
        lambda start, stop: _multiply(*matrix, dense, result, start, stop),
        balanced_edges(matrix.pointers),
    )
    return result


def gram(matrix: Compressed, dense: Array, pool: Pool) -> Array:
    """`matrix.T @ (matrix @ dense)`, with no transposed copy.

    A wide `dense` is taken in strips, each of which has more chance to stay in the cache.
    """
    if dense.shape[1] > _STRIP:
        strips = np.split(dense, range(_STRIP, dense.shape[1], _STRIP), axis=1)
        return lanes.pad(np.hstack([gram(matrix, lanes.pad(strip), pool) for strip in strips]))

    def block(start: int, stop: int) -> Array:
        out = lanes.zeros(*dense.shape)
        _gram(*matrix, dense, out, start, stop)
        return out

    first, *rest = pool.blocks(block, balanced_edges(matrix.pointers, 16384 + dense.size))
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
    size, here, whole = dense.shape[1], target * out.shape[1], len(indices) & -4
    for n in range(whole - 4, -1, -4):  # after `dots`, the last rows are likeliest to be cached
        a, b, c, d = _four(indices, n)
        first, second, third, fourth = _four(weights, n)
        for k in range(0, size, WIDTH):
            part = load(out, here + k) + first * load(dense, a * size + k)
            part = part + second * load(dense, b * size + k) + third * load(dense, c * size + k)
            store(out, here + k, part + fourth * load(dense, d * size + k))
    for n in range(whole, len(indices)):
        add_row(weights[n], dense, indices[n], out, target)


@helper
def dots(left: Array, row: int, right: Array, others: Array, count: int) -> Lanes:
    """`left[row] @ right[others[n]]` in lane n, for the first `count` lanes at least.

    All sixteen of `others` must be valid. One tree of sums serves every lane.
    """
    size, here = right.shape[1], row * left.shape[1]
    first = second = third = fourth = splat(0.0)
    for n in range(0, WIDTH, 4):
        first, second, third, fourth = second, third, fourth, splat(0.0)
        if n < count:
            a, b, c, d = _four(others, n)
            of_a = of_b = of_c = of_d = splat(0.0)
            for k in range(0, size, WIDTH):
                own = load(left, here + k)
                of_a += own * load(right, a * size + k)
                of_b += own * load(right, b * size + k)
                of_c += own * load(right, c * size + k)
                of_d += own * load(right, d * size + k)
            fourth = pair_sums(pair_sums(of_a, of_b), pair_sums(of_c, of_d))
    return pair_sums(pair_sums(first, second), pair_sums(third, fourth))


@helper
def _four(values: Array, first: int) -> tuple[Any, Any, Any, Any]:
    """Read once, since a loop that stores would read them again each time round."""
    n, one = np.uint64(first), np.uint64(1)
    return values[n], values[n + one], values[n + one + one], values[n + one + one + one]


@bare_kernel
def _gram(
    pointers: Array, indices: Array, values: Array, dense: Array, out: Array, start: int, stop: int
) -> None:
    size = dense.shape[1]
    for row in range(start, stop):
        cells = range(np.uint64(pointers[row]), np.uint64(pointers[row + 1]))
        if size == _STRIP:
            a = b = c = d = splat(0.0)
            for cell in cells:
                value, here = values[cell], indices[cell] * _STRIP
                a, b = a + value * load(dense, here), b + value * load(dense, here + WIDTH)
                c += value * load(dense, here + 2 * WIDTH)
                d += value * load(dense, here + 3 * WIDTH)
            for cell in cells:
                value, here = values[cell], indices[cell] * _STRIP
                add_to(out, here, value * a)
                add_to(out, here + WIDTH, value * b)
                add_to(out, here + 2 * WIDTH, value * c)
                add_to(out, here + 3 * WIDTH, value * d)
            continue
        for k in range(0, size, WIDTH):
            line = other = splat(0.0)  # two sums in turn, so that neither waits for itself
            for cell in cells:
                line, other = other, line + values[cell] * load(dense, indices[cell] * size + k)
            line += other
            for cell in cells:
                add_to(out, indices[cell] * size + k, values[cell] * line)


@bare_kernel
def _multiply(
    pointers: Array, indices: Array, values: Array, dense: Array, out: Array, start: int, stop: int
) -> None:
    for row in range(start, stop):
        first, last = pointers[row], pointers[row + 1]
        add_rows(indices[first:last], values[first:last], dense, out, row)
