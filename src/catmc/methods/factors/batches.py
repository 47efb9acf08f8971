"""Sixteen cells at a time, one in each lane: the scratch arrays, and how they are filled.

Unsigned indices spare Numba's test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np

from catmc.methods.factors.gaussians import Gaussians
from catmc.methods.factors.ordered import LEVEL, LEVELS, LOGITS, SLOPES, TRUTH, VARIANCE
from catmc.methods.factors.unordered import SCORES, VARIANCES
from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array, helper, index
from catmc.runtime.lanes import RUN, WIDTH, add_to, load, splat, store, transpose
from catmc.runtime.products import dot

MULTINOMIAL, CUMULATIVE, UNORDERED = range(3)
LEAST_VARIANCE = 1e-3  # the quadrature's curvature is a difference, which needs some width


class PackedLinks(NamedTuple):
    """Each column's link, laid out for the kernels."""

    kinds: Array  # (columns,) MULTINOMIAL, CUMULATIVE or UNORDERED
    levels: Array  # (columns,)
    slots: Array  # (columns + 1,) where each column's slots begin
    groups: Array  # (columns,) which of a row's styles applies, or -1
    intercepts: Array  # (columns, padded levels) for ordered columns
    slopes: Array  # the same
    offsets: Array  # (slots,) intercepts of unordered columns
    steepness: float  # of the cumulative link


class Batch(NamedTuple):
    """Scratch arrays. A lane that is not in use still holds a valid cell."""

    cells: Array  # the fields of `ordered`
    planes: Array  # (padded levels, its planes)
    sources: Array  # (lanes,) the row or slot on the other side of each cell, or the cell's place
    columns: Array  # (lanes,)


def empty_batch(width: int) -> Batch:
    """Return a batch for columns of up to `width` padded levels."""
    numbers = lanes.zeros(width + 1, LEVEL)
    cells = numbers[0]
    cells[VARIANCE : LEVELS + WIDTH] = 1
    return Batch(cells, numbers[1:], np.zeros(WIDTH, np.intp), np.zeros(WIDTH, np.intp))


@helper
def score(rows: Gaussians, row: int, columns: Gaussians, slot: int) -> tuple[Any, Any]:
    """Return the mean and the variance of one score."""
    mean = dot(rows.means, row, columns.means, slot)
    square = dot(rows.moments, row, columns.moments, slot)
    return mean, max(square - mean * mean, np.float32(LEAST_VARIANCE))


@helper
def take_from_row(
    batch: Batch, cells: Compressed, first: int, last: int, links: PackedLinks
) -> tuple[int, int]:
    """Take a run of a row's cells with one kind of link and one style: its length and levels."""
    leader = np.uint32(cells.indices[np.uint64(first)])
    kind, group, count, most = links.kinds[leader], links.groups[leader], index(0), index(0)
    for cell in range(first, last):
        column = np.uint32(cells.indices[np.uint64(cell)])
        if links.kinds[column] != kind or links.groups[column] != group:
            break
        lane, levels = np.uint64(count), links.levels[column]
        batch.sources[lane], batch.columns[lane] = links.slots[column], column
        batch.cells[np.uint64(TRUTH + count)] = cells.values[np.uint64(cell)]
        batch.cells[np.uint64(LEVELS + count)] = levels
        count, most = count + 1, levels if levels > most else most
    return count, most


@helper
def take_from_column(batch: Batch, cells: Compressed, first: int, count: int, levels: int) -> None:
    """Take some of a column's cells. The last is repeated in the spare lanes."""
    for lane in range(WIDTH):
        cell = np.uint64(first + (lane if lane < count else count - 1))
        batch.sources[np.uint64(lane)] = cells.indices[cell]
        batch.cells[np.uint64(TRUTH + lane)] = cells.values[cell]
    store(batch.cells, LEVELS, splat(levels))


@helper
def put_links(batch: Batch, intercepts: Array, slopes: Array, levels: int) -> None:
    """Put in the intercepts and slopes of each lane's column."""
    for k in range(0, levels, RUN):
        transpose(intercepts, batch.columns, k, batch.planes, k * LEVEL + LOGITS)
        transpose(slopes, batch.columns, k, batch.planes, k * LEVEL + SLOPES)


@helper
def put_row_style(planes: Array, styles: Array, row: int, group: int, levels: int) -> None:
    """Add one row's style to every lane's logits."""
    for k in range(levels):
        style = styles[np.uint64(row), np.uint64(group), np.uint64(k)]
        add_to(planes, k * LEVEL + LOGITS, splat(style))


@helper
def put_column_link(
    batch: Batch, styles: Array, links: PackedLinks, column: int, levels: int
) -> None:
    """Put in one column's intercepts and slopes, with the style of each lane's row."""
    planes, own = batch.planes, np.uint64(column)
    group = links.groups[own]
    for k in range(0, levels if group >= 0 else 0, RUN):
        transpose(styles, batch.sources, group * styles.shape[2] + k, planes, k * LEVEL + LOGITS)
    for k in range(levels):
        style = load(planes, k * LEVEL + LOGITS) if group >= 0 else splat(0.0)
        store(planes, k * LEVEL + LOGITS, style + links.intercepts[own, np.uint64(k)])
        store(planes, k * LEVEL + SLOPES, splat(links.slopes[own, np.uint64(k)]))


@helper
def put_unordered(
    batch: Batch,
    lane: int,
    rows: Gaussians,
    row: int,
    columns: Gaussians,
    links: PackedLinks,
    column: int,
) -> int:
    """Put one cell's scores in a lane, and return its levels."""
    first, levels = links.slots[column], index(links.levels[column])
    batch.cells[LEVELS + lane] = levels
    for k in range(levels):
        mean, variance = score(rows, row, columns, first + k)
        batch.planes[k, np.uint64(SCORES + lane)] = mean
        batch.planes[k, np.uint64(VARIANCES + lane)] = variance
        batch.planes[k, np.uint64(LOGITS + lane)] = links.offsets[first + k] + mean
    return levels
