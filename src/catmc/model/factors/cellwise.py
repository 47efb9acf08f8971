"""The two passes over cells: one sums what they say about rows or columns, one predicts them."""

from typing import Any, NamedTuple

import numpy as np

from catmc.kernels.compressed import Compressed
from catmc.kernels.jit import Array, helper, kernel
from catmc.kernels.lanes import WIDTH, add_to, load, one_lane, store
from catmc.kernels.products import add_row, add_rows, dot
from catmc.model.factors import expectations as link_
from catmc.model.factors.expectations import HIGH, LINES, LOGITS, LOW, MASS, SCORES, VARIANCES
from catmc.model.factors.gaussians import Gaussians

MULTINOMIAL, CUMULATIVE, UNORDERED = range(3)
_BATCH = 16  # cells whose moments are read, and read again while still in the nearest cache
_LEAST_VARIANCE = 1e-3  # the quadrature's curvature is a difference, which needs some width


class ColumnLinks(NamedTuple):
    """Each column's link, laid out for the kernels."""

    kinds: Array  # (columns,) MULTINOMIAL, CUMULATIVE or UNORDERED
    levels: Array  # (columns,)
    slots: Array  # (columns + 1,) where each column's slots begin
    groups: Array  # (columns,) which of a row's styles applies, or -1
    intercepts: Array  # (columns, padded levels) for ordered columns
    slopes: Array  # the same
    offsets: Array  # (slots,) intercepts of unordered columns


class Sums(NamedTuple):
    """What cells say about each row, or each column: natural parameters without the prior."""

    linear: Array  # (rows or slots, padded size)
    precision: Array  # (rows or slots, padded packed size)
    # (2, styles or columns, padded levels): the gradient in the logits, and the weights of its
    # curvature. For columns, two more of the same for the slopes.
    shapes: Array


@helper
def _moments(rows: Gaussians, row: int, columns: Gaussians, slot: int) -> tuple[Any, Any]:
    mean = dot(rows.means, row, columns.means, slot)
    square = dot(rows.moments, row, columns.moments, slot)
    return mean, max(square - mean * mean, np.float32(_LEAST_VARIANCE))


@helper
def _ordered_logits(work: Array, links: ColumnLinks, styles: Array, row: int, column: int) -> None:
    width, group = styles.shape[2], links.groups[column]
    for k in range(0, links.levels[column], WIDTH):
        logits = load(links.intercepts, column * width + k)
        if group >= 0:
            logits += load(styles, (row * styles.shape[1] + group) * width + k)
        store(work, k, logits)


@helper
def _unordered(
    work: Array, rows: Gaussians, row: int, columns: Gaussians, links: ColumnLinks, column: int
) -> float:
    first, levels = links.slots[column], links.levels[column]
    for k in range(levels):
        work[SCORES, k], work[VARIANCES, k] = _moments(rows, row, columns, first + k)
        work[LOGITS, k] = links.offsets[first + k]
    return link_.tilt(work, levels)


@helper
def _add_shape(
    shapes: Array, line: int, owner: int, work: Array, levels: int, gradient: int, weight: int
) -> None:
    width, plane = shapes.shape[2], shapes.shape[1] * shapes.shape[2]
    for k in range(0, levels, WIDTH):
        place = line * plane + owner * width + k
        add_to(shapes, place, 0 - load(work, gradient * work.shape[1] + k))
        add_to(shapes, place + plane, load(work, weight * work.shape[1] + k))


@kernel
def accumulate(
    cells: Compressed,
    by_row: bool,
    start: int,
    stop: int,
    rows: Gaussians,
    styles: Array,
    columns: Gaussians,
    links: ColumnLinks,
    sums: Sums,
    gradients: Array,
    width: int,
) -> float:
    """Add the cells of rows (or columns) `start:stop` to `sums`, and return their expected loss.

    With g and h the link's expected slope and curvature at mean score m, a cell adds h E[v v'] to
    the precision and (g + h m) E[v] to the linear term. Unless `gradients` is empty, it receives
    each g in turn. `styles` is (rows, groups, padded levels); `width` is the most padded levels.
    """
    work = np.zeros((LINES, width), np.float32)
    batch = np.zeros((5, _BATCH), np.float32)
    sources = np.zeros(_BATCH, np.int32)
    return _accumulate(
        cells, by_row, start, stop, rows, styles, columns, links, sums, gradients, work, batch,
        sources,
    )  # fmt: skip


@helper
def _accumulate(
    cells: Compressed,
    by_row: bool,
    start: int,
    stop: int,
    rows: Gaussians,
    styles: Array,
    columns: Gaussians,
    links: ColumnLinks,
    sums: Sums,
    gradients: Array,
    work: Array,
    batch: Array,
    sources: Array,
) -> float:
    others = columns if by_row else rows
    means, variances, pulls, curvatures = batch[0], batch[1], batch[2], batch[3]
    loss, written = 0.0, 0
    for owner in range(start, stop):
        target = owner if by_row else links.slots[owner]
        for first in range(cells.pointers[owner], cells.pointers[owner + 1], _BATCH):
            count, kept = min(_BATCH, cells.pointers[owner + 1] - first), 0
            for n in range(count):
                other = cells.indices[first + n]
                row, column = (owner, other) if by_row else (other, owner)
                means[n], variances[n] = _moments(rows, row, columns, links.slots[column])
            for n in range(count):
                other, y = cells.indices[first + n], np.int64(cells.values[first + n])
                row, column = (owner, other) if by_row else (other, owner)
                levels, kind, slot = links.levels[column], links.kinds[column], links.slots[column]
                if kind == UNORDERED:
                    loss += _unordered(work, rows, row, columns, links, column) - work[LOGITS, y]
                    for k in range(levels):
                        p = work[MASS, k]
                        g, h = (k == y) - p, p * (1 - p)
                        source, sink = (slot + k, row) if by_row else (row, slot + k)
                        add_row(g + h * work[SCORES, k], others.means, source, sums.linear, sink)
                        add_row(h, others.moments, source, sums.precision, sink)
                        if len(gradients):
                            gradients[written] = g
                            written += 1
                    continue
                _ordered_logits(work, links, styles, row, column)
                mean, variance = means[n], variances[n]
                if kind == MULTINOMIAL:
                    part, g, h = link_.fit_multinomial(
                        work, links.slopes, column, levels, y, mean, variance
                    )
                else:
                    part, g, h = link_.fit_cumulative(work, levels, y, mean, variance)
                loss += part
                sources[kept] = slot if by_row else row
                pulls[kept], curvatures[kept] = g + h * mean, h
                kept += 1
                if len(gradients):
                    gradients[written] = g
                    written += 1
                if levels > 2 and (links.groups[column] >= 0 or not by_row):
                    shape = row * styles.shape[1] + links.groups[column] if by_row else column
                    _add_shape(sums.shapes, 0, shape, work, levels, MASS, MASS)
                    _add_observed(sums.shapes, 0, shape, y, np.float32(1))
                    if kind == MULTINOMIAL and not by_row:
                        _add_shape(sums.shapes, 2, shape, work, levels, LOW, HIGH)
                        _add_observed(sums.shapes, 2, shape, y, mean)
            add_rows(sources[:kept], pulls[:kept], others.means, sums.linear, target)
            add_rows(sources[:kept], curvatures[:kept], others.moments, sums.precision, target)
    return loss


@helper
def _add_observed(shapes: Array, line: int, owner: int, y: int, amount: Any) -> None:
    """`shapes[line, owner, y] += amount` in whole lanes: a scalar store would stall the next load."""
    lane = y % WIDTH
    place = (line * shapes.shape[1] + owner) * shapes.shape[2] + y - lane
    add_to(shapes, place, one_lane(lane) * amount)


@kernel
def predict(
    row_of: Array,
    column_of: Array,
    rows: Gaussians,
    styles: Array,
    columns: Gaussians,
    links: ColumnLinks,
    out: Array,
    width: int,
) -> None:
    """Each cell's probabilities, into the zeroed `out`. Column -1 is the last."""
    _predict(
        row_of, column_of, rows, styles, columns, links, out, np.zeros((LINES, width), np.float32)
    )


@helper
def _predict(
    row_of: Array,
    column_of: Array,
    rows: Gaussians,
    styles: Array,
    columns: Gaussians,
    links: ColumnLinks,
    out: Array,
    work: Array,
) -> None:
    for cell in range(len(row_of)):
        row, column = np.int64(row_of[cell]), np.int64(column_of[cell])
        column += len(links.kinds) if column < 0 else 0
        levels, kind = links.levels[column], links.kinds[column]
        if kind == UNORDERED:
            _unordered(work, rows, row, columns, links, column)
        else:
            mean, variance = _moments(rows, row, columns, links.slots[column])
            _ordered_logits(work, links, styles, row, column)
            if kind == MULTINOMIAL:
                link_.predict_multinomial(work, links.slopes, column, levels, mean, variance)
            else:
                link_.predict_cumulative(work, levels, mean, variance)
        mass = 0.0
        for k in range(levels):
            mass += work[MASS, k]
        for k in range(levels):
            out[cell, k] = work[MASS, k] * (1 / mass)
