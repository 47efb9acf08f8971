"""The kernels of the neighbour term: residuals, lists of like columns, and means over them."""

import numpy as np

from catmc.methods.factors.cellwise import PackedLinks
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array, helper, index, kernel
from catmc.runtime.lanes import WIDTH, exp, first_lanes, load, splat, store, total
from catmc.runtime.products import dot

# The terms of a cell, each a shrunk mean of residuals. One for each time scale follows.
LIKE_PATTERN, LIKE_RESIDUALS, WHOLE_ROW, WHOLE_COLUMN, SAME_CELL, NEAR_IN_TIME = range(6)
SHRINK = 2.0  # cells of residual 0 that join every mean
_NEAREST = 32  # cells on each side in time; further ones add little to a mean of 64


@kernel
def fill_residuals(
    cells: Compressed,
    rows: Array,
    means: Array,
    styles: Array,
    column_means: Array,
    links: PackedLinks,
    positions: Array,
    out: Array,
) -> None:
    """Write each cell's position on the scale, less the one expected at its mean score.

    The cells are those of `rows` in turn. A cell's levels share the lanes.
    """
    width, levels, written = links.intercepts.shape[1], links.levels[0], 0
    styled = np.float32(links.groups[0] >= 0)
    for row in rows:
        for cell in range(cells.pointers[row], cells.pointers[row + 1]):
            column = index(cells.indices[cell])
            score = dot(means, row, column_means, column)
            mass = moment = splat(0.0)
            for k in range(0, levels, WIDTH):
                logits = load(links.intercepts, column * width + k)
                logits += styled * load(styles, row * width + k)
                logits += score * load(links.slopes, column * width + k)
                odds = exp(logits) * first_lanes(levels - k)
                mass, moment = mass + odds, moment + odds * load(positions, k)
            out[written] = positions[cells.values[cell]] - total(moment) / total(mass)
            written += 1


@kernel
def fill_lists(
    by_row: Compressed,
    by_column: Compressed,
    row_weights: Array,
    scales: Array,
    start: int,
    stop: int,
    lists: Array,
    cosines: Array,
) -> None:
    """List the columns whose patterns have the largest cosines with those in `start:stop`.

    Only pairs that share a row are visited. `scales` is one over each pattern's length.
    """
    shared, met = np.zeros(len(scales), np.float32), np.zeros(len(scales) + 1, np.uint32)
    last = lists.shape[1] - 1
    for column in range(start, stop):
        count = np.uint64(0)
        for row in by_column.indices[by_column.pointers[column] : by_column.pointers[column + 1]]:
            weight = row_weights[row]
            for cell in range(np.uint64(by_row.pointers[row]), np.uint64(by_row.pointers[row + 1])):
                other = np.uint32(by_row.indices[cell])
                met[count] = other
                count += np.uint64(shared[other] == 0)
                shared[other] += weight
        shared[column] = 0
        for other in met[:count]:
            cosine, place = shared[other] * scales[other] * scales[column], last
            shared[other] = 0
            if cosine > cosines[column, last]:
                while place and cosines[column, place - 1] < cosine:
                    cosines[column, place] = cosines[column, place - 1]
                    lists[column, place] = lists[column, place - 1]
                    place -= 1
                cosines[column, place], lists[column, place] = cosine, other


@kernel
def add_products(residuals: Compressed, lists: Array, products: Array, counts: Array) -> None:
    """For each column and each one on its list, sum their residuals' products over shared rows."""
    sums = np.zeros((len(lists), 2), np.float32)
    for row in range(len(residuals.pointers) - 1):
        first, last = residuals.pointers[row], residuals.pointers[row + 1]
        _scatter(residuals, first, last, sums)
        for cell in range(first, last):
            column, own = np.uint32(residuals.indices[cell]), residuals.values[cell]
            for k in range(lists.shape[1]):
                other = np.uint32(lists[column, k])
                products[column, k] += own * sums[other, 0]
                counts[column, k] += sums[other, 1]
        _clear(residuals, first, last, sums)


@kernel
def fill_column_terms(
    residuals: Compressed, asked: Compressed, lists: Array, weights: Array, terms: Array
) -> None:
    """Write the terms that need no time, for the columns that `asked` lists for each row."""
    sums = np.zeros((len(lists), 2), np.float32)
    for row in range(len(asked.pointers) - 1):
        first, last = residuals.pointers[row], residuals.pointers[row + 1]
        mean = _scatter(residuals, first, last, sums) / (last - first + 2 * SHRINK)
        for cell in range(asked.pointers[row], asked.pointers[row + 1]):
            column = np.uint32(asked.indices[cell])
            broad = broad_mass = sharp = sharp_mass = np.float32(0)
            for k in range(lists.shape[1]):
                other = np.uint32(lists[column, k])
                value, count = sums[other, 0], sums[other, 1]
                broad += weights[column, 0, k] * value
                broad_mass += weights[column, 0, k] * count
                sharp += weights[column, 1, k] * value
                sharp_mass += abs(weights[column, 1, k]) * count
            terms[cell, LIKE_PATTERN] = broad / (broad_mass + SHRINK)
            terms[cell, LIKE_RESIDUALS] = sharp / (sharp_mass + SHRINK)
            terms[cell, WHOLE_ROW] = mean
            terms[cell, SAME_CELL] = sums[column, 0] / (sums[column, 1] + SHRINK)
        _clear(residuals, first, last, sums)


@kernel
def fill_time_terms(
    residuals: Compressed, times: Array, pointers: Array, asked: Array, rates: Array, terms: Array
) -> None:
    """Write the means over the cells nearest in time, with one rate of decay in each lane.

    Each row's residuals are in order of `times`, with unknown ones (NaN) last.
    """
    line = np.zeros(WIDTH, np.float32)
    for row in range(len(pointers) - 1):
        first, last = residuals.pointers[row], residuals.pointers[row + 1]
        while last > first and np.isnan(times[last - 1]):
            last -= 1
        for cell in range(pointers[row], pointers[row + 1]):
            if np.isnan(asked[cell]):
                continue
            low, high = first, last
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if times[middle] < asked[cell] else (low, middle)
            value, mass = splat(0.0), splat(SHRINK)
            for other in range(max(first, low - _NEAREST), min(last, low + _NEAREST)):
                weight = exp(load(rates, 0) * -abs(times[other] - asked[cell]))
                value, mass = value + weight * residuals.values[other], mass + weight
            store(line, 0, value / mass)
            for k in range(terms.shape[1] - NEAR_IN_TIME):
                terms[cell, NEAR_IN_TIME + k] = line[k]


@kernel
def tilt(probabilities: Array, shifts: Array, positions: Array) -> None:
    """Multiply each cell's probabilities by exp(shift * position), and normalise them."""
    line, levels = np.zeros(len(positions), np.float32), probabilities.shape[1]
    for cell in range(len(shifts)):
        for k in range(0, levels, WIDTH):
            store(line, k, exp(load(positions, k) * shifts[cell]))
        mass = 0.0
        for k in range(levels):
            probabilities[cell, k] *= line[k]
            mass += probabilities[cell, k]
        for k in range(levels):
            probabilities[cell, k] /= mass


@helper
def _scatter(residuals: Compressed, first: int, last: int, sums: Array) -> float:
    """Add one row's residuals and their counts to their columns' lines, and return their sum."""
    whole = 0.0
    for cell in range(first, last):
        column = np.uint32(residuals.indices[cell])
        sums[column, 0] += residuals.values[cell]
        sums[column, 1] += 1
        whole += residuals.values[cell]
    return whole


@helper
def _clear(residuals: Compressed, first: int, last: int, sums: Array) -> None:
    for cell in range(first, last):
        column = np.uint32(residuals.indices[cell])
        sums[column, 0] = sums[column, 1] = 0
