"""`ColumnLoss` for unordered cells, which have a score for each category."""

import math

import numpy as np

from catmc.methods.convex.ordered import CellList, Links
from catmc.runtime.jit import Array, helper, kernel
from catmc.runtime.roots import MOST_STEPS


@helper
def _weigh(links: Links, column: int, x: Array, place: int, probabilities: Array) -> float:
    """The log-partition; `probabilities` gets the probabilities."""
    top, total, levels = -np.inf, 0.0, links.levels[column]
    for k in range(levels):
        probabilities[k] = links.intercepts[column, k] + links.steps[column] * x[place + k]
        top = max(top, probabilities[k])
    for k in range(levels):
        probabilities[k] = math.exp(probabilities[k] - top)
        total += probabilities[k]
    for k in range(levels):
        probabilities[k] /= total
    return top + math.log(total)


@kernel
def moments(
    cells: CellList, links: Links, x: Array, slopes: Array, sums: Array, probabilities: Array
) -> float:
    """The loss. Unless `sums` is empty, it gains each column's p and p (1 - p)."""
    value = 0.0
    for cell in range(len(cells.rows)):
        column, truth, place = cells.columns[cell], cells.categories[cell], cells.places[cell]
        step = links.steps[column]
        value += _weigh(links, column, x, place, probabilities)
        value -= links.intercepts[column, truth] + step * x[place + truth]
        for k in range(links.levels[column]):
            slopes[place + k] = step * (probabilities[k] - (k == truth))
            if len(sums):
                sums[column, k, 0] += probabilities[k]
                sums[column, k, 1] += probabilities[k] * (1 - probabilities[k])
    return value


@kernel
def prox(
    cells: CellList,
    links: Links,
    target: Array,
    weight: float,
    lower: float,
    upper: float,
    x: Array,
    work: Array,
) -> None:
    probabilities, moves = work, work[links.weights.shape[1] :]
    for cell in range(len(cells.rows)):
        column, truth, place = cells.columns[cell], cells.categories[cell], cells.places[cell]
        levels, step = links.levels[column], links.steps[column]
        # Projected Newton. The Hessian is diag(step^2 p + weight) - step^2 p p^T, which the
        # Sherman-Morrison formula inverts; a score whose bound is active does not move.
        travelled = 0.0
        for _ in range(MOST_STEPS // 4):
            _weigh(links, column, x, place, probabilities)
            across, rest, longest = 0.0, 1.0, 0.0
            for k in range(levels):
                here, probability = x[place + k], probabilities[k]
                value = step * (probability - (k == truth)) + weight * (here - target[place + k])
                active = here <= lower if value > 0 else here >= upper
                inverse = 0.0 if active else 1 / (step * step * probability + weight)
                moves[k], probabilities[k] = value * inverse, step * step * probability * inverse
                across += probability * moves[k]
                rest -= probability * probabilities[k]
            for k in range(levels):
                moves[k] += probabilities[k] * across / rest
                longest = max(longest, abs(moves[k]))
            damping = 1 / max(1.0, step * longest)
            for k in range(levels):
                x[place + k] = min(max(x[place + k] - damping * moves[k], lower), upper)
            travelled += damping * longest
            if step * longest < 0.02 or longest < 0.05 * travelled:
                break
