"""Which columns say most about each column."""

import numpy as np

from catmc.data.cells import Layout
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges

_MOST_ROWS = 3000
_MOST_LEVELS = 12  # a column's rarer levels are left out of the search
_WINDOW = 1024  # columns searched for each column; beyond it, the nearest in the table's order


def nearest_columns(codes: Array, layout: Layout, count: int, pool: Pool) -> Array:
    """(columns, count) each column's neighbours, best first, by chi-square less its null mean."""
    total = codes.shape[1]
    count = min(count, total - 1)
    codes = codes[:: -(-len(codes) // _MOST_ROWS)]
    margin = total if total <= _WINDOW else _WINDOW // 4

    def block(start: int, stop: int) -> Array:
        first, last = max(start - margin, 0), min(stop + margin, total)
        marks, edges = _contrasts(codes[:, first:last], layout.column_levels[first:last])
        own = edges[start - first : stop - first + 1]
        squares = np.square(marks[own[0] : own[-1]] @ marks.T)
        squares -= 1 / len(codes)
        strength = np.add.reduceat(np.add.reduceat(squares, own[:-1] - own[0]), edges[:-1], axis=1)
        strength[np.arange(stop - start), np.arange(start, stop) - first] = -np.inf
        return first + np.argsort(-strength, axis=1, kind="stable")[:, :count]

    return np.vstack(pool.blocks(block, even_edges(total, _WINDOW // 2))).astype(np.int32)


def _contrasts(codes: Array, levels: Array) -> tuple[Array, Array]:
    """For each column, orthonormal centred functions of its category, as lines; 0 at a hole."""
    lines = []
    for column, size in zip(np.ascontiguousarray(codes.T), levels, strict=True):
        counts = np.bincount(column + 1, minlength=size + 1)[1:]
        order = np.argsort(-counts, kind="stable")
        # Helmert contrasts: each category against all the rarer ones.
        table = np.zeros((max(min(size, _MOST_LEVELS) - 1, 1), size + 1), np.float32)
        for line, category in enumerate(order[: len(table)]):
            own, rest = counts[category], counts[order[line + 1 :]].sum()
            if rest:
                table[line, order[line + 1 :]] = -((own / rest / (own + rest)) ** 0.5)
                table[line, category] = (rest / own / (own + rest)) ** 0.5
        lines.append(table[:, column])
    return np.vstack(lines), np.cumsum([0, *map(len, lines)])
