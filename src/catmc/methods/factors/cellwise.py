"""The two passes over cells: one sums what they say about rows or columns, one predicts them."""

from typing import Any, NamedTuple

import numpy as np

from catmc.methods.factors import ordered, unordered
from catmc.methods.factors.gaussians import Gaussians
from catmc.methods.factors.ordered import CURVATURE, LEVELS, MEAN, PULL, SLOPE, TRUTH, VARIANCE, at
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array, helper, index, kernel
from catmc.runtime.lanes import (
    RUN,
    WIDTH,
    add_to,
    first_lanes,
    load,
    maximum,
    prefetch,
    splat,
    store,
    total,
    transpose,
)
from catmc.runtime.products import add_row, add_rows, dot, dots

MULTINOMIAL, CUMULATIVE, UNORDERED = range(3)
_AHEAD = 4  # cells
_LEAST_VARIANCE = 1e-3  # the quadrature's curvature is a difference, which needs some width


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


class Sums(NamedTuple):
    """What cells say about each row, or each column: natural parameters without the prior."""

    linear: Array  # (rows or slots, padded size)
    precision: Array  # (rows or slots, padded packed size)
    # (2, styles or columns, padded levels): the gradient in the logits, and the weights of its
    # curvature. For columns, two more of the same for the slopes.
    logit_sums: Array


class Work(NamedTuple):
    """Scratch arrays for a batch of cells, one in each lane."""

    cells: Array
    planes: Array
    sources: Array  # (lanes,) the row or slot on the other side of each cell
    rows: Array  # (lanes,)
    columns: Array


@kernel
def _scratch(width: int, steepness: float) -> Work:
    sizes = (ordered.FIELDS + 1 + unordered.PLANES * width) * WIDTH
    spare = np.zeros(sizes, np.float32)
    first = (-np.int64(spare.ctypes.data) & 63) // 4
    split = first + ordered.FIELDS * WIDTH
    cells = spare[first:split].reshape(ordered.FIELDS, WIDTH)
    planes = spare[split : first + sizes - WIDTH].reshape(unordered.PLANES, width, WIDTH)
    for lane in range(WIDTH):  # unused lanes must hold a valid cell
        cells[VARIANCE, lane] = cells[LEVELS, lane] = 1
        cells[ordered.STEEPNESS, lane] = steepness
    places = np.zeros((3, WIDTH), np.intp)
    return Work(cells, planes, places[0], places[1], places[2])


@helper
def _moments(rows: Gaussians, row: int, columns: Gaussians, slot: int) -> tuple[Any, Any]:
    mean = dot(rows.means, row, columns.means, slot)
    square = dot(rows.moments, row, columns.moments, slot)
    return mean, max(square - mean * mean, np.float32(_LEAST_VARIANCE))


@helper
def _put_links(work: Work, links: PackedLinks, levels: int) -> None:
    """The intercepts and slopes of each lane's column."""
    planes = work.planes
    for k in range(0, levels, RUN):
        transpose(links.intercepts, work.columns, k, planes, at(planes, ordered.LOGITS, k))
        transpose(links.slopes, work.columns, k, planes, at(planes, ordered.SLOPES, k))


@helper
def _batch_of_row(
    work: Work,
    cells: Compressed,
    first: int,
    last: int,
    styles: Array,
    row: int,
    links: PackedLinks,
) -> tuple[int, int]:
    """Load a run of a row's cells with one kind of link and one style: its length and levels.

    Unsigned indices spare Numba's test for negative ones.
    """
    leader = np.uint32(cells.indices[first])
    kind, group, count, levels = links.kinds[leader], links.groups[leader], 0, 0
    for cell in range(first, last):
        column, lane = np.uint32(cells.indices[np.uint64(cell)]), np.uint64(count)
        if links.kinds[column] != kind or links.groups[column] != group:
            break
        work.sources[lane], work.columns[lane] = links.slots[column], column
        work.cells[TRUTH, lane] = cells.values[np.uint64(cell)]
        work.cells[LEVELS, lane] = links.levels[column]
        count, levels = count + 1, max(levels, links.levels[column])
    _put_links(work, links, levels)
    for k in range(levels if group >= 0 else 0):
        add_to(work.planes, at(work.planes, ordered.LOGITS, k), splat(styles[row, group, k]))
    return count, levels


@helper
def _batch_of_column(
    work: Work,
    cells: Compressed,
    first: int,
    last: int,
    styles: Array,
    column: int,
    links: PackedLinks,
) -> tuple[int, int]:
    """The same for a run of a column's cells."""
    planes, group, levels = work.planes, links.groups[column], index(links.levels[column])
    for cell in range(first, last):
        lane = np.uint64(cell - first)
        work.sources[lane] = cells.indices[np.uint64(cell)]
        work.cells[TRUTH, lane] = cells.values[np.uint64(cell)]
    store(work.cells, LEVELS * WIDTH, splat(levels))
    for k in range(0, levels if group >= 0 else 0, RUN):
        place = at(planes, ordered.LOGITS, k)
        transpose(styles, work.sources, group * styles.shape[2] + k, planes, place)
    for k in range(levels):
        style = load(planes, at(planes, ordered.LOGITS, k)) if group >= 0 else splat(0.0)
        store(planes, at(planes, ordered.LOGITS, k), style + links.intercepts[column, k])
        store(planes, at(planes, ordered.SLOPES, k), splat(links.slopes[column, k]))
    return last - first, levels


@helper
def _put_unordered(
    work: Work,
    lane: int,
    rows: Gaussians,
    row: int,
    columns: Gaussians,
    links: PackedLinks,
    column: int,
) -> None:
    planes, first, place = work.planes, links.slots[column], np.uint64(lane)
    work.cells[LEVELS, place] = links.levels[column]
    for k in range(links.levels[column]):
        mean, variance = _moments(rows, row, columns, first + k)
        planes[unordered.SCORES, k, place], planes[unordered.VARIANCES, k, place] = mean, variance
        planes[ordered.LOGITS, k, place] = links.offsets[first + k] + mean


@kernel
def accumulate(
    cells: Compressed,
    by_row: bool,
    start: int,
    stop: int,
    rows: Gaussians,
    styles: Array,
    columns: Gaussians,
    links: PackedLinks,
    sums: Sums,
    gradients: Array,
    width: int,
) -> float:
    """Add the cells of rows (or columns) `start:stop` to `sums`, and return their expected loss.

    With g and h the link's expected slope and curvature at mean score m, a cell adds h E[v v'] to
    the precision and (g + h m) E[v] to the linear term. Unless `gradients` is empty, it receives
    each g in turn. `styles` is (rows, groups, padded levels); `width` is the most padded levels.
    """
    work = _scratch(width, links.steepness)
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
    links: PackedLinks,
    sums: Sums,
    gradients: Array,
    work: Work,
) -> float:
    own, others = (rows, columns) if by_row else (columns, rows)
    loss, written = 0.0, 0
    for owner in range(start, stop):
        cell, last = cells.pointers[owner], cells.pointers[owner + 1]
        while cell < last:
            column = index(cells.indices[cell]) if by_row else owner
            kind, group, slot = links.kinds[column], links.groups[column], links.slots[column]
            end, target = min(cell + WIDTH, last), owner if by_row else slot
            if kind == UNORDERED:
                count = levels = 0
                while cell + count < end:
                    other = index(cells.indices[cell + count])
                    row, column = (owner, other) if by_row else (other, owner)
                    if links.kinds[column] != kind:
                        break
                    _put_unordered(work, count, rows, row, columns, links, column)
                    work.rows[count], work.columns[count] = row, column
                    count, levels = count + 1, max(levels, links.levels[column])
                loss += total(unordered.tilt(work.cells, work.planes, levels) * first_lanes(count))
                for lane in range(count):
                    y = index(cells.values[cell + lane])
                    loss -= work.planes[ordered.LOGITS, y, lane]
                    written += _add_unordered(
                        work, lane, y, by_row, others, links, sums, gradients[written:]
                    )
                cell += count
                continue

            if by_row:
                count, levels = _batch_of_row(work, cells, cell, end, styles, owner, links)
            else:
                count, levels = _batch_of_column(work, cells, cell, end, styles, owner, links)
            cell += count
            means = dots(own.means, target, others.means, work.sources, count)
            squares = dots(own.moments, target, others.moments, work.sources, count)
            store(work.cells, MEAN * WIDTH, means)
            store(work.cells, VARIANCE * WIDTH, maximum(squares - means * means, _LEAST_VARIANCE))
            if kind == MULTINOMIAL:
                loss += ordered.fit_multinomial(work.cells, work.planes, count, levels)
            else:
                loss += ordered.fit_cumulative(work.cells, work.planes, count, levels)
            curved = load(work.cells, CURVATURE * WIDTH) * load(work.cells, MEAN * WIDTH)
            store(work.cells, PULL * WIDTH, load(work.cells, SLOPE * WIDTH) + curved)
            sources = work.sources[:count]
            add_rows(sources, work.cells[PULL], others.means, sums.linear, target)
            add_rows(sources, work.cells[CURVATURE], others.moments, sums.precision, target)
            if levels > 2 and (group >= 0 or not by_row):
                shape = owner * styles.shape[1] + group if by_row else owner
                _add_logit_sums(sums.logit_sums, shape, work, count, levels, kind == MULTINOMIAL)
            for lane in range(count if len(gradients) else 0):
                gradients[written] = work.cells[SLOPE, lane]
                written += 1
    return loss


@helper
def _add_unordered(
    work: Work,
    lane: int,
    truth: int,
    by_row: bool,
    others: Gaussians,
    links: PackedLinks,
    sums: Sums,
    gradients: Array,
) -> int:
    """Add one cell's scores, and return how many gradients that wrote."""
    row, column = work.rows[lane], work.columns[lane]
    slot, levels = links.slots[column], index(links.levels[column])
    for k in range(levels):
        p, mean = work.planes[ordered.MASS, k, lane], work.planes[unordered.SCORES, k, lane]
        g, h = np.float32(k == truth) - p, p - p * p
        source, sink = (slot + k, row) if by_row else (row, slot + k)
        add_row(g + h * mean, others.means, source, sums.linear, sink)
        add_row(h, others.moments, source, sums.precision, sink)
        if len(gradients):
            gradients[k] = g
    return levels if len(gradients) else 0


@helper
def _add_logit_sums(
    logit_sums: Array, owner: int, work: Work, count: int, levels: int, sloped: bool
) -> None:
    cells, planes, real = work.cells, work.planes, first_lanes(count)
    for k in range(levels):
        seen, mass = ordered.observed(cells, k), load(planes, at(planes, ordered.MASS, k))
        logit_sums[0, owner, k] += total((seen - mass) * real)
        logit_sums[1, owner, k] += total(mass * real)
        if sloped and len(logit_sums) > 2:
            error = seen * load(cells, MEAN * WIDTH) - load(planes, at(planes, ordered.LOW, k))
            logit_sums[2, owner, k] += total(error * real)
            logit_sums[3, owner, k] += total(load(planes, at(planes, ordered.HIGH, k)) * real)


@kernel
def predict(
    row_of: Array,
    column_of: Array,
    rows: Gaussians,
    styles: Array,
    columns: Gaussians,
    links: PackedLinks,
    out: Array,
    width: int,
) -> None:
    """Each cell's probabilities, into the zeroed `out`. Column -1 is the last."""
    _predict(row_of, column_of, rows, styles, columns, links, out, _scratch(width, links.steepness))


@helper
def _foresee(side: Gaussians, owner: int) -> None:
    """Cells come in any order, so most of a large model's time would go on waiting for memory."""
    prefetch(side.means, owner * side.means.shape[1])
    for k in range(0, min(side.moments.shape[1], 10 * WIDTH), WIDTH):
        prefetch(side.moments, owner * side.moments.shape[1] + k)


@helper
def _predict(
    row_of: Array,
    column_of: Array,
    rows: Gaussians,
    styles: Array,
    columns: Gaussians,
    links: PackedLinks,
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
            _foresee(rows, row_of[min(cell + _AHEAD, len(row_of) - 1)])
            if kind == UNORDERED:
                _put_unordered(work, cell - first, rows, row, columns, links, column)
            else:
                lane = cell - first
                scores = _moments(rows, row, columns, links.slots[column])
                work.cells[MEAN, lane], work.cells[VARIANCE, lane] = scores
                work.cells[LEVELS, lane] = links.levels[column]
                work.rows[lane], work.columns[lane] = row, column
                prefetch(styles, row * styles.shape[1] * styles.shape[2])
                prefetch(links.intercepts, column * styles.shape[2])
                prefetch(links.slopes, column * styles.shape[2])
            cell += 1
        if kind == UNORDERED:
            unordered.tilt(work.cells, work.planes, levels)
        else:
            _put_links(work, links, levels)
            for lane in range(cell - first):
                row, group = work.rows[lane], links.groups[work.columns[lane]]
                for k in range(levels if group >= 0 else 0):
                    work.planes[ordered.LOGITS, k, lane] += styles[row, group, k]
        if kind == MULTINOMIAL:
            ordered.predict_multinomial(work.cells, work.planes, levels)
        elif kind == CUMULATIVE:
            ordered.predict_cumulative(work.cells, work.planes, levels)
        for done in range(first, cell):
            mass = 0.0
            for k in range(levels):
                out[done, k] = work.planes[ordered.MASS, k, done - first]
                mass += out[done, k]
            scale = 1 / mass
            for k in range(levels):
                out[done, k] *= scale
