"""One regression on the other columns, and the kernels that fit it.

A number has a mean, w . z. A category has logit_k = sum_d coding[k, d] (w_d . z) + b_k . z. Each
of the vectors w_d and b_k is a *direction*, and has its own short list of features z.

Rows lie along lanes. The features are (chunks, features, CHUNK), so that a chunk of rows stays in
the nearest cache between its scores and its gradient.
"""

from typing import NamedTuple

import numpy as np

from catmc.runtime import lanes
from catmc.runtime.jit import Array, helper, kernel
from catmc.runtime.lanes import WIDTH, add_to, exp, load, log, maximum, splat, store, total
from catmc.runtime.products import add_rows, dots

CHUNK = 128  # rows
MAX_PRODUCTS = 64  # the last features are scratch space for one equation's products


class Equation(NamedTuple):
    """A regression as the kernels take it. Its parameters lie in the order of `inputs`."""

    coding: Array  # (levels, shared directions); (0, 1) for a number
    pointers: Array  # where each direction's inputs begin: the shared ones, then the levels'
    inputs: Array  # the feature of each parameter, and WIDTH more of padding
    products: Array  # (products, 2) the features whose products fill the scratch space
    target: Array  # (chunks, CHUNK) category codes or numbers
    seen: Array  # (chunks, CHUNK) 1 where there is a target
    precision: Array  # of each parameter's Gaussian prior, about zero
    inverse: Array  # (parameters, parameters) of a typical Hessian, which every chain shares


def chunked(values: Array) -> Array:
    """Return (rows,) values as (chunks, CHUNK) float32, padded with zeros."""
    whole = lanes.zeros(-(-len(values) // CHUNK), CHUNK)
    whole.reshape(-1)[: len(values)] = values
    return whole


@kernel
def improve(
    equation: Equation,
    parameters: Array,
    features: Array,
    weights: Array,
    tolerance: float,
    steps: int,
) -> None:
    """Move the parameters towards their mode under these row weights, by preconditioned BFGS.

    It stops when the Newton decrement is below `tolerance`.
    """
    size = len(parameters)
    scores = np.zeros((len(equation.pointers) - 1, CHUNK), np.float32)
    work = np.zeros((5 + 2 * steps, size + WIDTH), np.float32)
    trial, step, slope, fresh, rest = work[0], work[1], work[2], work[3], work[4]
    moves, changes = work[5 : 5 + steps], work[5 + steps :]
    shares = np.zeros((2, steps + 1), np.float32)
    best, kept = np.inf, 0
    for attempt in range(steps + 1):
        for n in range(size):
            trial[n] = parameters[n] + step[n]
        value = _loss(equation, trial, features, weights, scores, fresh)
        if not value <= best:
            for n in range(size):
                step[n] /= 4
            continue
        if attempt:
            for n in range(size):
                moves[kept, n], changes[kept, n] = step[n], slope[n] - fresh[n]
            shares[0, kept] = _inner(moves[kept], changes[kept])
            kept += shares[0, kept] > 1e-6
        best = value
        for n in range(size):
            parameters[n], slope[n], rest[n] = trial[n], fresh[n], fresh[n]
        for k in range(kept - 1, -1, -1):
            shares[1, k] = _inner(moves[k], rest) / shares[0, k]
            _add(rest, -shares[1, k], changes[k])
        for n in range(size):
            step[n] = _inner(equation.inverse[n], rest)
        for k in range(kept):
            _add(step, shares[1, k] - _inner(changes[k], step) / shares[0, k], moves[k])
        if attempt and _inner(step, slope) < tolerance:
            break


@kernel
def predict(equation: Equation, parameters: Array, features: Array, rows: Array) -> Array:
    """Return (rows, levels) probabilities, or (rows, 1) means. Sorted rows are fastest."""
    scores = np.zeros((len(equation.pointers) - 1, CHUNK), np.float32)
    width = max(len(equation.coding), 1)
    result = np.zeros((len(rows), width), np.float32)
    done, first = -1, len(scores) - width
    for n in range(len(rows)):
        chunk, row = rows[n] // CHUNK, rows[n] % CHUNK
        if chunk != done:
            _fitted(equation, parameters, features[chunk], scores)
            done = chunk
        for k in range(width):
            result[n, k] = scores[first + k, row]
    return result


@kernel
def choose(masses: Array, uniforms: Array) -> Array:
    """Return for each line of `masses` the position at which its uniform number falls."""
    chosen = np.zeros(len(masses), np.int32)
    for n in range(len(masses)):
        left, passed = np.float32(0), 0
        for k in range(masses.shape[1]):
            left += masses[n, k]
        left *= uniforms[n]
        for k in range(masses.shape[1] - 1):
            left -= masses[n, k]
            passed += left >= 0
        chosen[n] = passed
    return chosen


@helper
def _inner(left: Array, right: Array) -> np.float32:
    result = np.float32(0)
    for n in range(len(left)):
        result += left[n] * right[n]
    return result


@helper
def _add(out: Array, factor: np.float32, values: Array) -> None:
    for n in range(len(out)):
        out[n] += factor * values[n]


@helper
def _fitted(equation: Equation, parameters: Array, chunk: Array, scores: Array) -> None:
    """Leave one chunk's means, or its probabilities, in the last lines of `scores`."""
    (levels, shared), pointers = equation.coding.shape, equation.pointers
    for n in range(len(equation.products)):
        left, right = equation.products[n, 0] * CHUNK, equation.products[n, 1] * CHUNK
        own = (len(chunk) - MAX_PRODUCTS + n) * CHUNK
        for row in range(0, CHUNK, WIDTH):
            store(chunk, own + row, load(chunk, left + row) * load(chunk, right + row))
    for direction in range(len(scores)):
        for row in range(0, CHUNK, WIDTH):
            store(scores, direction * CHUNK + row, splat(0.0))
        low, high = pointers[direction], pointers[direction + 1]
        add_rows(equation.inputs[low:high], parameters[low:high], chunk, scores, direction)
    for row in range(0, CHUNK if levels else 0, WIDTH):
        peak, mass, first = splat(-1e30), splat(0.0), shared * CHUNK + row
        for k in range(levels):
            logit = load(scores, first + k * CHUNK)
            for direction in range(shared):
                logit += equation.coding[k, direction] * load(scores, direction * CHUNK + row)
            store(scores, first + k * CHUNK, logit)
            peak = maximum(peak, logit)
        for k in range(levels):
            odds = exp(load(scores, first + k * CHUNK) - peak)
            store(scores, first + k * CHUNK, odds)
            mass += odds
        scale = 1 / mass
        for k in range(levels):
            store(scores, first + k * CHUNK, load(scores, first + k * CHUNK) * scale)


@helper
def _loss(
    equation: Equation,
    parameters: Array,
    features: Array,
    weights: Array,
    scores: Array,
    slope: Array,
) -> float:
    """Return the weighted loss with its prior, and leave minus its gradient in `slope`."""
    (levels, shared), pointers, loss = equation.coding.shape, equation.pointers, 0.0
    for n in range(len(equation.precision)):
        slope[n] = -equation.precision[n] * parameters[n]
        loss -= slope[n] * parameters[n] / 2
    for number in range(len(features)):
        chunk, losses = features[number], splat(0.0)
        _fitted(equation, parameters, chunk, scores)
        for row in range(0, CHUNK, WIDTH):
            place, first = number * CHUNK + row, shared * CHUNK + row
            target = load(equation.target, place)
            weight = load(weights, place) * load(equation.seen, place)
            if not levels:
                error = target - load(scores, row)
                losses += weight * error * error * 0.5
                store(scores, row, weight * error)
                continue
            own = splat(1e-30)
            for k in range(levels):
                hit = maximum(1 - (target - k) * (target - k), 0.0)
                probability = load(scores, first + k * CHUNK)
                own += hit * probability
                store(scores, first + k * CHUNK, weight * (hit - probability))
            losses -= weight * log(own)
            for direction in range(shared):
                error = splat(0.0)
                for k in range(levels):
                    error += equation.coding[k, direction] * load(scores, first + k * CHUNK)
                store(scores, direction * CHUNK + row, error)
        loss += total(losses)
        for direction in range(len(scores)):
            high = pointers[direction + 1]
            for n in range(pointers[direction], high, WIDTH):
                pulls = dots(scores, direction, chunk, equation.inputs[n:], high - n)
                add_to(slope, n, pulls * lanes.first_lanes(high - n))
    return loss
