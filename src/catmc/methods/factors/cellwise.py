"""The two passes over cells: one sums what they say about rows or columns, one predicts them.

Each has a kernel for ordered cells and one for unordered ones, so that only those in use compile.
"""

from typing import NamedTuple

import numpy as np

from catmc.methods.factors import batches, ordered, unordered
from catmc.methods.factors.batches import CUMULATIVE, MULTINOMIAL, UNORDERED, Batch, PackedLinks
from catmc.methods.factors.gaussians import Gaussians
from catmc.methods.factors.ordered import (
    CURVATURE,
    LEVEL,
    LEVELS,
    LOGITS,
    MASS,
    MEAN,
    PULL,
    SLOPE,
    SUMS,
    VARIANCE,
)
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array, bare_kernel, helper, index
from catmc.runtime.lanes import WIDTH, first_lanes, load, maximum, prefetch, splat, store, total
from catmc.runtime.products import add_row, add_rows, dots

__all__ = ["CUMULATIVE", "MULTINOMIAL", "UNORDERED", "PackedLinks", "Sums", "accumulate", "predict"]

_CELLS_AHEAD = 128  # at which the lists of cells are asked for from memory
_ROWS_AHEAD = 4  # the same for the rows of cells to predict


class Sums(NamedTuple):
    """What cells say about each row, or each column: natural parameters without the prior."""

    linear: Array  # (rows or slots, padded size)
    precision: Array  # (rows or slots, padded packed size)
    # (2, styles or columns, padded levels): the gradient in the logits, and the weights of its
    # curvature. For columns, two more of the same for the slopes.
    logit_sums: Array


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
    each g of the rows in turn. `styles` is (rows, groups, padded levels); `width` is the most
    padded levels.
    """
    own, others = (rows, columns) if by_row else (columns, rows)
    batch = batches.empty_batch(width)
    shared = cells, by_row, start, stop, own, others, links, sums, gradients, batch
    kinds, loss = _kinds(links), 0.0
    if kinds != [UNORDERED]:
        loss += _accumulate_ordered(*shared, styles, _steepness(links, kinds))
    if UNORDERED in kinds:
        loss += _accumulate_unordered(*shared)
    return loss


def _kinds(links: PackedLinks) -> list[int]:
    listed = links.kinds.astype(np.uint8).tobytes()  # far quicker to search than an array
    return [kind for kind in (MULTINOMIAL, CUMULATIVE, UNORDERED) if kind in listed]


def _steepness(links: PackedLinks, kinds: list[int]) -> float | None:
    """Return None if no link is cumulative, for which Numba leaves that link out of a kernel."""
    return links.steepness if CUMULATIVE in kinds else None


@bare_kernel
def _accumulate_ordered(
    cells: Compressed,
    by_row: bool,
    start: int,
    stop: int,
    own: Gaussians,
    others: Gaussians,
    links: PackedLinks,
    sums: Sums,
    gradients: Array,
    batch: Batch,
    styles: Array,
    steepness: float | None,
) -> float:
    fields, planes, sources = batch.cells, batch.planes, batch.sources
    loss, written = 0.0, index(0)
    for owner in range(start, stop):
        cell, last = cells.pointers[owner], cells.pointers[owner + 1]
        losses = splat(0.0)
        _foresee_owner(owner + 1, by_row, own, links, sums, styles)
        while cell < last:
            column = index(cells.indices[cell]) if by_row else owner
            kind, group = links.kinds[column], index(links.groups[column])
            count, levels = min(WIDTH, last - cell), index(links.levels[column])
            if kind == UNORDERED:
                cell, written = cell + 1 if by_row else last, written + levels
                continue
            prefetch(cells.indices, cell + _CELLS_AHEAD)
            prefetch(cells.values, cell + _CELLS_AHEAD)
            if by_row:
                count, levels = batches.take_from_row(batch, cells, cell, cell + count, links)
            else:
                batches.take_from_column(batch, cells, cell, count, levels)
            cell += count

            target = owner if by_row else links.slots[column]
            means = dots(own.means, target, others.means, sources, count)
            squares = dots(own.moments, target, others.moments, sources, count)
            store(fields, MEAN, means)
            store(fields, VARIANCE, maximum(squares - means * means, batches.LEAST_VARIANCE))
            if by_row:
                batches.put_links(batch, links.intercepts, links.slopes, levels)
                batches.put_row_style(planes, styles, owner, group, levels if group >= 0 else 0)
            else:
                batches.put_column_link(batch, styles, links, column, levels)

            parts = len(sums.logit_sums) if levels > 2 and (group >= 0 or not by_row) else 0
            _foresee_cells(cells.indices, cell, by_row, others, links, styles)
            if steepness is not None and kind == CUMULATIVE:
                losses += ordered.fit_cumulative(fields, planes, count, levels, parts, steepness)
            else:
                losses += ordered.fit_multinomial(fields, planes, count, levels, parts)
            store(fields, PULL, load(fields, SLOPE) + load(fields, CURVATURE) * means)
            taken = sources[: (count + 3) & -4]  # spare lanes have no weight, and fours are quick
            add_rows(taken, fields[PULL:], others.means, sums.linear, target)
            add_rows(taken, fields[CURVATURE:], others.moments, sums.precision, target)

            if cell == last or (by_row and links.groups[cells.indices[cell]] != group):
                line = owner * styles.shape[1] + group if by_row else owner
                _move_logit_sums(planes, sums.logit_sums, parts, line, levels)
            for lane in range(count if len(gradients) else 0):
                gradients[np.uint64(written + lane)] = fields[np.uint64(SLOPE + lane)]
            written += count
        loss += total(losses)
    return loss


@helper
def _foresee_owner(
    owner: int, by_row: bool, own: Gaussians, links: PackedLinks, sums: Sums, styles: Array
) -> None:
    """Ask for all that the next row or column will read: it has few cells to hide the wait."""
    target, line = (owner, owner * styles.shape[1]) if by_row else (links.slots[owner], owner)
    _foresee(own.means, own.moments, target)
    _foresee(sums.linear, sums.precision, target)
    parts, lines, width = sums.logit_sums.shape
    for part in range(parts):
        prefetch(sums.logit_sums, (part * lines + line) * width)
    if by_row:
        prefetch(styles, line * width)
    else:
        prefetch(links.intercepts, line * width)
        prefetch(links.slopes, line * width)


@helper
def _foresee_cells(
    indices: Array, first: int, by_row: bool, others: Gaussians, links: PackedLinks, styles: Array
) -> None:
    """Ask for the first lines that the next batch will read, while this one's link is worked out.

    A column is taken for its slot, which is a harmless miss after unordered columns.
    """
    for cell in range(first, min(first + WIDTH, len(indices))):
        other = index(indices[np.uint64(cell)])
        prefetch(others.means, other * others.means.shape[1])
        prefetch(others.moments, other * others.moments.shape[1])
        if by_row:
            prefetch(links.intercepts, other * styles.shape[2])
            prefetch(links.slopes, other * styles.shape[2])
        else:
            prefetch(styles, other * styles.shape[1] * styles.shape[2])


@helper
def _foresee(means: Array, moments: Array, owner: int) -> None:
    """Ask memory for the start of one Gaussian. The processor then fetches the rest by itself."""
    prefetch(means, owner * means.shape[1])
    for k in range(0, min(moments.shape[1], 10 * WIDTH), WIDTH):
        prefetch(moments, owner * moments.shape[1] + k)


@helper
def _move_logit_sums(planes: Array, logit_sums: Array, parts: int, line: int, levels: int) -> None:
    """Add up the lanes of the first `parts` of `SUMS`, and clear them."""
    for part in range(parts):
        for k in range(levels):
            place = k * LEVEL + SUMS + part * WIDTH
            logit_sums[np.uint64(part), np.uint64(line), np.uint64(k)] += total(load(planes, place))
            store(planes, place, splat(0.0))


@bare_kernel
def _accumulate_unordered(
    cells: Compressed,
    by_row: bool,
    start: int,
    stop: int,
    own: Gaussians,
    others: Gaussians,
    links: PackedLinks,
    sums: Sums,
    gradients: Array,
    batch: Batch,
) -> float:
    rows, columns = (own, others) if by_row else (others, own)
    loss, written = 0.0, index(0)
    for owner in range(start, stop):
        cell, last = cells.pointers[owner], cells.pointers[owner + 1]
        if not by_row and links.kinds[owner] != UNORDERED:
            continue
        while cell < last:
            first, count, most = cell, index(0), index(0)
            while cell < last and count < WIDTH:
                other = index(cells.indices[cell])
                row, column = (owner, other) if by_row else (other, owner)
                if links.kinds[column] == UNORDERED:
                    levels = batches.put_unordered(batch, count, rows, row, columns, links, column)
                    count, most = count + 1, max(most, levels)
                cell += 1
            if count:
                loss += total(unordered.tilt(batch.cells, batch.planes, most) * first_lanes(count))
            lane = index(0)
            for done in range(first, cell):
                other = index(cells.indices[done])
                row, column = (owner, other) if by_row else (other, owner)
                slot, truth = links.slots[column], index(cells.values[done])
                if links.kinds[column] != UNORDERED:
                    written += 1
                    continue
                loss -= batch.planes[truth, np.uint64(LOGITS + lane)]
                for k in range(index(links.levels[column])):
                    p = batch.planes[k, np.uint64(MASS + lane)]
                    mean = batch.planes[k, np.uint64(unordered.SCORES + lane)]
                    g, h = np.float32(k == truth) - p, p - p * p
                    source, sink = (slot + k, row) if by_row else (row, slot + k)
                    add_row(g + h * mean, others.means, source, sums.linear, sink)
                    add_row(h, others.moments, source, sums.precision, sink)
                    if len(gradients):
                        gradients[written] = g
                    written += 1
                lane += 1
    return loss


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
    """Write each cell's probabilities into the zeroed `out`. Column -1 is the last."""
    batch = batches.empty_batch(width)
    shared = row_of, column_of, rows, columns, links, out, batch
    kinds = _kinds(links)
    for kind in kinds:
        if kind == UNORDERED:
            _predict_unordered(*shared)
        else:
            _predict_ordered(*shared, styles, kind, _steepness(links, kinds))


@bare_kernel
def _predict_ordered(
    row_of: Array,
    column_of: Array,
    rows: Gaussians,
    columns: Gaussians,
    links: PackedLinks,
    out: Array,
    batch: Batch,
    styles: Array,
    kind: int,
    steepness: float | None,
) -> None:
    fields, planes, cell = batch.cells, batch.planes, index(0)
    while cell < len(row_of):
        count = levels = index(0)
        while cell < len(row_of) and count < WIDTH:
            row, column = index(row_of[cell]), _column(column_of, cell, links)
            if links.kinds[column] == kind:
                _foresee_row(rows, row_of, cell)
                moments = batches.score(rows, row, columns, links.slots[column])
                fields[MEAN + count], fields[VARIANCE + count] = moments
                fields[LEVELS + count] = links.levels[column]
                batch.sources[count], batch.columns[count] = cell, column
                prefetch(styles, row * styles.shape[1] * styles.shape[2])
                prefetch(links.intercepts, column * styles.shape[2])
                prefetch(links.slopes, column * styles.shape[2])
                count, levels = count + 1, max(levels, index(links.levels[column]))
            cell += 1
        batches.put_links(batch, links.intercepts, links.slopes, levels)
        for lane in range(count):
            row, group = row_of[batch.sources[lane]], links.groups[batch.columns[lane]]
            for k in range(levels if group >= 0 else 0):
                planes[k, np.uint64(LOGITS + lane)] += styles[row, group, k]
        if steepness is not None and kind == CUMULATIVE:
            ordered.predict_cumulative(fields, planes, levels, steepness)
        else:
            ordered.predict_multinomial(fields, planes, levels)
        _write(batch, count, levels, out)


@bare_kernel
def _predict_unordered(
    row_of: Array,
    column_of: Array,
    rows: Gaussians,
    columns: Gaussians,
    links: PackedLinks,
    out: Array,
    batch: Batch,
) -> None:
    cell = index(0)
    while cell < len(row_of):
        count = most = index(0)
        while cell < len(row_of) and count < WIDTH:
            row, column = index(row_of[cell]), _column(column_of, cell, links)
            if links.kinds[column] == UNORDERED:
                _foresee_row(rows, row_of, cell)
                levels = batches.put_unordered(batch, count, rows, row, columns, links, column)
                batch.sources[count] = cell
                count, most = count + 1, max(most, levels)
            cell += 1
        if count:
            unordered.tilt(batch.cells, batch.planes, most)
            _write(batch, count, most, out)


@helper
def _column(column_of: Array, cell: int, links: PackedLinks) -> int:
    return len(links.kinds) - 1 if column_of[cell] < 0 else index(column_of[cell])


@helper
def _foresee_row(rows: Gaussians, row_of: Array, cell: int) -> None:
    """Cells come in any order, so most of a large model's time would go on waiting for memory."""
    _foresee(rows.means, rows.moments, index(row_of[min(cell + _ROWS_AHEAD, len(row_of) - 1)]))


@helper
def _write(batch: Batch, count: int, levels: int, out: Array) -> None:
    """Copy each lane's probabilities to its line of `out`, to sum to 1 in double precision."""
    for lane in range(count):
        cell, place, mass = np.uint64(batch.sources[lane]), np.uint64(MASS + lane), 0.0
        for k in range(levels):
            mass += batch.planes[k, place]
        scale = 1 / mass
        for k in range(levels):
            out[cell, k] = batch.planes[k, place] * scale
