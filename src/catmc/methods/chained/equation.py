"""One column's regression on the others: logit_k = a_k + coding_k . (W z).

Rows lie along lanes. The features are (chunks, features, CHUNK), so that a chunk of rows stays in
the nearest cache between its scores and its gradient.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from catmc.runtime import lanes
from catmc.runtime.jit import Array, helper, kernel
from catmc.runtime.lanes import WIDTH, add_to, exp, load, log, maximum, splat, store, total
from catmc.runtime.products import add_rows, dots

CHUNK = 128  # rows
_STEPS = 2  # per visit; the parameters carry over from the last one
_HESSIAN_ROWS = 3000


class Equation(NamedTuple):
    """The parameters are the intercepts a, then W row by row."""

    coding: Array  # (levels, directions) what each category stands for here
    recoding: Array  # (levels, features) and as a predictor of the other columns
    own: int  # where those features begin
    inputs: Array  # the features z
    truth: Array  # (chunks, CHUNK) float32 categories, with -1 where there is none
    holes: Array  # the rows to draw
    centre: Array  # (parameters,) the Gaussian prior
    precision: Array
    inverse: Array  # (parameters, parameters) of a typical Hessian, which every draw shares

    def preconditioned(self, features: Array, parameters: Array) -> "Equation":
        """With the inverse Hessian at these parameters."""
        seen = np.flatnonzero(self.truth >= 0)
        rows = seen[:: len(seen) // _HESSIAN_ROWS + 1]
        (levels, directions), count = self.coding.shape, len(self.inputs)
        z = features[:, self.inputs][rows // CHUNK, :, rows % CHUNK]
        slopes = parameters[levels:].reshape(directions, count).astype(np.float32)
        logits = parameters[:levels].astype(np.float32) + z @ slopes.T @ self.coding.T
        p = np.exp(logits - logits.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        centred = self.coding - (p @ self.coding)[:, None]
        hessian = np.empty((len(parameters), len(parameters)))
        hessian[:levels, :levels] = np.diag(p.sum(axis=0)) - p.T @ p
        for direction in range(directions):
            weighted = p * centred[:, :, direction]
            spread = (weighted @ self.coding)[:, :, None] * z[:, None]
            block = slice(levels + direction * count, levels + (direction + 1) * count)
            hessian[block, :levels] = z.T @ weighted
            hessian[block, levels:] = z.T @ spread.reshape(len(z), directions * count)
        hessian[:levels, levels:] = hessian[levels:, :levels].T
        hessian = hessian * (len(seen) / max(len(rows), 1)) + np.diag(self.precision)
        return self._replace(inverse=np.ascontiguousarray(scipy.linalg.inv(hessian), np.float32))


def chunked(values: Array, fill: float = 0.0) -> Array:
    """(rows,) or (rows, features) values as whole chunks, with rows along the last axis."""
    whole = np.full((-(-len(values) // CHUNK) * CHUNK, *values.shape[1:]), fill, np.float32)
    whole[: len(values)] = values
    return lanes.pad(
        np.moveaxis(whole.reshape(len(whole) // CHUNK, CHUNK, *values.shape[1:]), 1, -1)
    )


class Work(NamedTuple):
    """Scratch arrays, for one chunk of rows."""

    probabilities: Array  # (levels, CHUNK)
    scores: Array  # (directions, CHUNK)
    lines: Array  # (padded inputs,) where each input's values are
    slopes: Array  # (directions, padded inputs) W
    sums: Array  # (levels, lanes) of the gradient in the intercepts
    pulls: Array  # (directions, padded inputs) the gradient in W


@kernel
def visit(
    equation: Equation, parameters: Array, features: Array, weights: Array, draws: Array
) -> None:
    """Improve the parameters for these row weights, then draw the holes and recode them.

    `draws` holds a uniform number for each hole, and is left holding its category.
    """
    (levels, directions), count = equation.coding.shape, (len(equation.inputs) // WIDTH + 1) * WIDTH
    work = Work(
        np.zeros((levels, CHUNK), np.float32),
        np.zeros((directions, CHUNK), np.float32),
        np.zeros(count, np.intp),
        np.zeros((directions, count), np.float32),
        np.zeros((levels, WIDTH), np.float32),
        np.zeros((directions, count), np.float32),
    )
    lines, stride, size = features.reshape(-1, CHUNK), features.shape[1], len(parameters)
    slope, step = np.zeros(size, np.float32), np.zeros(size, np.float32)
    trial, best = np.zeros(size), np.inf
    for _ in range(_STEPS + 1):
        for n in range(size):
            trial[n] = parameters[n] + step[n]
        value = _loss(equation, trial, lines, stride, weights, work, slope)
        for n in range(size):
            if value <= best:
                parameters[n], step[n] = trial[n], _inner(equation.inverse[n], slope)
            else:
                step[n] /= 3
        best = min(best, value)
    _use(equation, parameters, work)
    done = -1
    for hole in range(len(equation.holes)):
        chunk, row = divmod(equation.holes[hole], CHUNK)
        if chunk != done:
            _probabilities(equation, parameters, lines, chunk * stride, work)
            done = chunk
        category, left = 0, draws[hole]
        for k in range(levels - 1):
            left -= work.probabilities[k, row]
            category += left > 0
        draws[hole] = category
        for n in range(equation.recoding.shape[1]):
            lines[chunk * stride + equation.own + n, row] = equation.recoding[category, n]


@helper
def _inner(left: Array, right: Array) -> float:
    result = np.float32(0)
    for n in range(len(left)):
        result += left[n] * right[n]
    return float(result)


@helper
def _use(equation: Equation, parameters: Array, work: Work) -> None:
    (levels, directions), count = equation.coding.shape, len(equation.inputs)
    for direction in range(directions):
        for n in range(count):
            work.slopes[direction, n] = parameters[levels + direction * count + n]
            work.pulls[direction, n] = 0


@helper
def _probabilities(
    equation: Equation, parameters: Array, lines: Array, first: int, work: Work
) -> None:
    """After `_use`: the probabilities of the chunk whose features begin at line `first`."""
    (levels, directions), count = equation.coding.shape, len(equation.inputs)
    probabilities, scores = work.probabilities, work.scores
    for n in range(count):
        work.lines[n] = first + equation.inputs[n]
    for direction in range(directions):
        for row in range(0, CHUNK, WIDTH):
            store(scores, direction * CHUNK + row, splat(0.0))
        add_rows(work.lines[:count], work.slopes[direction], lines, scores, direction)
    for row in range(0, CHUNK, WIDTH):
        peak, mass = splat(-1e30), splat(0.0)
        for k in range(levels):
            logit = splat(parameters[k])
            for direction in range(directions):
                logit += equation.coding[k, direction] * load(scores, direction * CHUNK + row)
            store(probabilities, k * CHUNK + row, logit)
            peak = maximum(peak, logit)
        for k in range(row, levels * CHUNK, CHUNK):
            store(probabilities, k, exp(load(probabilities, k) - peak))
            mass += load(probabilities, k)
        scale = 1 / mass
        for k in range(row, levels * CHUNK, CHUNK):
            store(probabilities, k, load(probabilities, k) * scale)


@helper
def _loss(
    equation: Equation,
    parameters: Array,
    lines: Array,
    stride: int,
    weights: Array,
    work: Work,
    slope: Array,
) -> float:
    """The weighted loss with its prior. Minus its gradient goes in `slope`."""
    (levels, directions), count = equation.coding.shape, len(equation.inputs)
    errors, loss = work.scores, 0.0
    _use(equation, parameters, work)
    for k in range(levels):
        store(work.sums, k * WIDTH, splat(0.0))
    for chunk in range(len(weights)):
        _probabilities(equation, parameters, lines, chunk * stride, work)
        logs = splat(0.0)
        for row in range(0, CHUNK, WIDTH):
            truth, own = load(equation.truth, chunk * CHUNK + row), splat(1e-30)
            weight = load(weights, chunk * CHUNK + row) * (1 - maximum(0 - truth, 0.0))
            for k in range(levels):
                seen = maximum(1 - (truth - k) * (truth - k), 0.0)
                p = load(work.probabilities, k * CHUNK + row)
                own += seen * p
                store(work.probabilities, k * CHUNK + row, weight * (seen - p))
                add_to(work.sums, k * WIDTH, weight * (seen - p))
            logs += weight * log(own)
            for direction in range(directions):
                error = splat(0.0)
                for k in range(levels):
                    error += equation.coding[k, direction] * load(
                        work.probabilities, k * CHUNK + row
                    )
                store(errors, direction * CHUNK + row, error)
        loss -= total(logs)
        for direction in range(directions):
            for n in range(0, count, WIDTH):
                pull = dots(errors, direction, lines, work.lines[n:], count - n)
                add_to(work.pulls, direction * len(work.lines) + n, pull)
    for k in range(levels):
        slope[k] = total(load(work.sums, k * WIDTH))
    for direction in range(directions):
        for n in range(count):
            slope[levels + direction * count + n] = work.pulls[direction, n]
    for n in range(len(parameters)):
        pull = equation.precision[n] * (parameters[n] - equation.centre[n])
        slope[n] -= pull
        loss += pull * (parameters[n] - equation.centre[n]) / 2
    return loss
