"""The two passes over cells: one sums what they say about rows or columns, one predicts them."""

from typing import Any, NamedTuple

import numpy as np

from catmc.kernels.compressed import Compressed
from catmc.kernels.jit import Array, helper, index, kernel
from catmc.kernels.lanes import WIDTH, first_lanes, load, store, total
from catmc.kernels.products import add_row, add_rows, dot
from catmc.model.factors import ordered, unordered
from catmc.model.factors.gaussians import Gaussians
from catmc.model.factors.ordered import CURVATURE, LEVELS, MEAN, PULL, SLOPE, TRUTH, VARIANCE, at

MULTINOMIAL, CUMULATIVE, UNORDERED = range(3)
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


class Work(NamedTuple):
    """Scratch arrays: for a batch of ordered cells, and for one unordered cell."""

    cells: Array
    planes: Array
    sources: Array  # (lanes,) the row or slot on the other side of each cell
    lines: Array


@kernel
def _scratch(ordered_width: int, width: int) -> Work:
    sizes = (ordered.FIELDS + 1 + ordered.PLANES * ordered_width) * WIDTH
    spare = np.zeros(sizes, np.float32)
    first = (-np.int64(spare.ctypes.data) & 63) // 4
    split = first + ordered.FIELDS * WIDTH
    cells = spare[first:split].reshape(ordered.FIELDS, WIDTH)
    planes = spare[split : first + sizes - WIDTH].reshape(ordered.PLANES, ordered_width, WIDTH)
    for lane in range(WIDTH):  # unused lanes must hold a valid cell
        cells[VARIANCE, lane] = cells[LEVELS, lane] = 1
    lines = np.zeros((unordered.LINES, width), np.float32)
    return Work(cells, planes, np.zeros(WIDTH, np.int32), lines)


@helper
def _moments(rows: Gaussians, row: int, columns: Gaussians, slot: int) -> tuple[Any, Any]:
    mean = dot(rows.means, row, columns.means, slot)
    square = dot(rows.moments, row, columns.moments, slot)
    return mean, max(square - mean * mean, np.float32(_LEAST_VARIANCE))


@helper
def _put_ordered(
    work: Work,
    lane: int,
    rows: Gaussians,
    styles: Array,
    row: int,
    columns: Gaussians,
    links: ColumnLinks,
    column: int,
) -> None:
    """Put an ordered cell in a lane. Unsigned indices spare Numba's test for negative ones."""
    place, person, own = np.uint64(lane), np.uint64(row), np.uint64(column)
    mean, variance = _moments(rows, row, columns, links.slots[own])
    work.cells[MEAN, place], work.cells[VARIANCE, place] = mean, variance
    work.cells[LEVELS, place] = links.levels[own]
    group, styled = np.uint64(max(links.groups[own], 0)), np.float32(links.groups[own] >= 0)
    k, levels = np.uint64(0), np.uint64(links.levels[own])
    while k < levels:
        logit = links.intercepts[own, k] + styled * styles[person, group, k]
        work.planes[ordered.LOGITS, k, place] = logit
        work.planes[ordered.SLOPES, k, place] = links.slopes[own, k]
        k += np.uint64(1)


@helper
def _put_unordered(
    lines: Array, rows: Gaussians, row: int, columns: Gaussians, links: ColumnLinks, column: int
) -> float:
    first, levels = links.slots[column], links.levels[column]
    for k in range(levels):
        mean, variance = _moments(rows, row, columns, first + k)
        lines[unordered.SCORES, k], lines[unordered.VARIANCES, k] = mean, variance
        lines[unordered.LOGITS, k] = links.offsets[first + k]
    return unordered.tilt(lines, levels)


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
    work = _scratch(styles.shape[2], width)
    return _accumulate(
        cells, by_row, start, stop, rows, styles, columns, links, sums, gradients, work
    )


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
    work: Work,
) -> float:
    others, lines = columns if by_row else rows, work.lines
    loss, written = 0.0, 0
    for owner in range(start, stop):
        cell, last = cells.pointers[owner], cells.pointers[owner + 1]
        while cell < last:
            column = index(cells.indices[cell]) if by_row else owner
            kind, group, slot = links.kinds[column], links.groups[column], links.slots[column]
            if kind == UNORDERED:
                row, y = owner if by_row else index(cells.indices[cell]), cells.values[cell]
                loss += _put_unordered(lines, rows, row, columns, links, column)
                loss -= lines[unordered.LOGITS, y]
                for k in range(links.levels[column]):
                    p, mean = lines[unordered.MASS, k], lines[unordered.SCORES, k]
                    g, h = np.float32(k == y) - p, p - p * p
                    source, sink = (slot + k, row) if by_row else (row, slot + k)
                    add_row(g + h * mean, others.means, source, sums.linear, sink)
                    add_row(h, others.moments, source, sums.precision, sink)
                    if len(gradients):
                        gradients[written] = g
                        written += 1
                cell += 1
                continue

            # A batch is a run of cells with one kind of link and one style.
            count = levels = 0
            while count < WIDTH and cell < last:
                other = index(cells.indices[cell])
                row, column = (owner, other) if by_row else (other, owner)
                if links.kinds[column] != kind or links.groups[column] != group:
                    break
                _put_ordered(work, count, rows, styles, row, columns, links, column)
                work.cells[TRUTH, count] = cells.values[cell]
                work.sources[count] = links.slots[column] if by_row else row
                count, cell, levels = count + 1, cell + 1, max(levels, links.levels[column])
            if kind == MULTINOMIAL:
                loss += ordered.fit_multinomial(work.cells, work.planes, count, levels)
            else:
                loss += ordered.fit_cumulative(work.cells, work.planes, count, levels)
            curved = load(work.cells, CURVATURE * WIDTH) * load(work.cells, MEAN * WIDTH)
            store(work.cells, PULL * WIDTH, load(work.cells, SLOPE * WIDTH) + curved)
            sources, target = work.sources[:count], owner if by_row else slot
            add_rows(sources, work.cells[PULL], others.means, sums.linear, target)
            add_rows(sources, work.cells[CURVATURE], others.moments, sums.precision, target)
            if levels > 2 and (group >= 0 or not by_row):
                shape = owner * styles.shape[1] + group if by_row else owner
                _add_shapes(sums.shapes, shape, work, count, levels, kind == MULTINOMIAL)
            for lane in range(count if len(gradients) else 0):
                gradients[written] = work.cells[SLOPE, lane]
                written += 1
    return loss


@helper
def _add_shapes(
    shapes: Array, owner: int, work: Work, count: int, levels: int, sloped: bool
) -> None:
    cells, planes, real = work.cells, work.planes, first_lanes(count)
    for k in range(levels):
        seen, mass = ordered.observed(cells, k), load(planes, at(planes, ordered.MASS, k))
        shapes[0, owner, k] += total((seen - mass) * real)
        shapes[1, owner, k] += total(mass * real)
        if sloped and len(shapes) > 2:
            error = seen * load(cells, MEAN * WIDTH) - load(planes, at(planes, ordered.LOW, k))
            shapes[2, owner, k] += total(error * real)
            shapes[3, owner, k] += total(load(planes, at(planes, ordered.HIGH, k)) * real)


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
    _predict(row_of, column_of, rows, styles, columns, links, out, _scratch(styles.shape[2], width))


@helper
def _predict(
    row_of: Array,
    column_of: Array,
    rows: Gaussians,
    styles: Array,
    columns: Gaussians,
    links: ColumnLinks,
    out: Array,
    work: Work,
) -> None:
    cell, last = 0, len(links.kinds) - 1
    while cell < len(row_of):
        first, kind, levels = cell, links.kinds[column_of[cell]], 0
        while cell < min(first + WIDTH, len(row_of)) and links.kinds[column_of[cell]] == kind:
            row = index(row_of[cell])
            column = last if column_of[cell] < 0 else index(column_of[cell])
            levels = max(levels, links.levels[column])
            if kind == UNORDERED:
                _put_unordered(work.lines, rows, row, columns, links, column)
                for k in range(links.levels[column]):
                    out[cell, k] = work.lines[unordered.MASS, k]
            else:
                _put_ordered(work, cell - first, rows, styles, row, columns, links, column)
            cell += 1
        if kind == MULTINOMIAL:
            ordered.predict_multinomial(work.cells, work.planes, levels)
        elif kind == CUMULATIVE:
            ordered.predict_cumulative(work.cells, work.planes, levels)
        for done in range(first, cell):
            mass = 0.0
            for k in range(levels):
                if kind != UNORDERED:
                    out[done, k] = work.planes[ordered.MASS, k, done - first]
                mass += out[done, k]
            scale = 1 / mass
            for k in range(levels):
                out[done, k] *= scale
