"""One column's regression on the others: logit_k = a_k + coding_k . (W z). Rows lie along lanes."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from catmc.kernels.jit import Array, helper, kernel
from catmc.kernels.lanes import WIDTH, add_to, exp, load, log, maximum, splat, store, total

_STEPS = 2  # per visit; the parameters carry over from the last one
_HESSIAN_ROWS = 3000


class Equation(NamedTuple):
    """The parameters are the intercepts a, then W row by row."""

    coding: Array  # (levels, directions) what each category stands for here
    recoding: Array  # (levels, features) and as a predictor of the other columns
    own: int  # where those features begin
    inputs: Array  # the features z
    truth: Array  # (padded rows,) float32 categories, with -1 where there is none
    holes: Array  # the rows to draw
    centre: Array  # (parameters,) the Gaussian prior
    precision: Array
    inverse: Array  # (parameters, parameters) of a typical Hessian, which every draw shares

    def preconditioned(self, features: Array, parameters: Array) -> "Equation":
        """With the inverse Hessian at these parameters."""
        seen = np.flatnonzero(self.truth >= 0)
        rows = seen[:: len(seen) // _HESSIAN_ROWS + 1]
        (levels, directions), count = self.coding.shape, len(self.inputs)
        z = features[self.inputs][:, rows].T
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


@kernel
def visit(
    equation: Equation, parameters: Array, features: Array, weights: Array, draws: Array
) -> None:
    """Improve the parameters for these row weights, then draw the holes and recode them.

    `draws` holds a uniform number for each hole, and is left holding its category.
    """
    levels, directions = equation.coding.shape
    size = len(parameters)
    work = np.zeros((size + levels + directions) * WIDTH, np.float32)
    slope, step = np.zeros(size, np.float32), np.zeros(size, np.float32)
    trial, best = np.zeros(size), np.inf
    for _ in range(_STEPS + 1):
        for n in range(size):
            trial[n] = parameters[n] + step[n]
        value = _loss(equation, trial, features, weights, work, slope)
        for n in range(size):
            if value <= best:
                parameters[n], step[n] = trial[n], _inner(equation.inverse[n], slope)
            else:
                step[n] /= 3
        best = min(best, value)
    block = -1
    for hole in range(len(equation.holes)):
        row = equation.holes[hole]
        if row // WIDTH != block:
            block = row // WIDTH
            _chances(equation, parameters, features, block * WIDTH, work)
        category, left = 0, draws[hole] - work[row % WIDTH]
        while left > 0 and category < levels - 1:
            category += 1
            left -= work[category * WIDTH + row % WIDTH]
        draws[hole] = category
        for n in range(equation.recoding.shape[1]):
            features[equation.own + n, row] = equation.recoding[category, n]


@helper
def _inner(left: Array, right: Array) -> float:
    result = np.float32(0)
    for n in range(len(left)):
        result += left[n] * right[n]
    return float(result)


@helper
def _chances(
    equation: Equation, parameters: Array, features: Array, first: int, work: Array
) -> None:
    """The probabilities of sixteen rows, at the start of `work`."""
    levels, directions = equation.coding.shape
    count, length = len(equation.inputs), features.shape[1]
    for direction in range(directions):
        score = splat(0.0)
        for n in range(count):
            values = load(features, equation.inputs[n] * length + first)
            score += parameters[levels + direction * count + n] * values
        store(work, (levels + direction) * WIDTH, score)
    peak, mass = splat(-1e30), splat(0.0)
    for k in range(levels):
        logit = splat(parameters[k])
        for direction in range(directions):
            logit += equation.coding[k, direction] * load(work, (levels + direction) * WIDTH)
        store(work, k * WIDTH, logit)
        peak = maximum(peak, logit)
    for k in range(levels):
        store(work, k * WIDTH, exp(load(work, k * WIDTH) - peak))
        mass += load(work, k * WIDTH)
    scale = 1 / mass
    for k in range(levels):
        store(work, k * WIDTH, load(work, k * WIDTH) * scale)


@helper
def _loss(
    equation: Equation,
    parameters: Array,
    features: Array,
    weights: Array,
    work: Array,
    slope: Array,
) -> float:
    """The weighted loss with its prior. Minus its gradient goes in `slope`."""
    levels, directions = equation.coding.shape
    count, length, sums = len(equation.inputs), features.shape[1], (levels + directions) * WIDTH
    for n in range(len(parameters)):
        store(work, sums + n * WIDTH, splat(0.0))
    loss = 0.0
    for first in range(0, length, WIDTH):
        _chances(equation, parameters, features, first, work)
        truth = load(equation.truth, first)
        weight, own = load(weights, first) * (1 - maximum(0 - truth, 0.0)), splat(1e-30)
        for k in range(levels):
            seen, p = maximum(1 - (truth - k) * (truth - k), 0.0), load(work, k * WIDTH)
            own += seen * p
            store(work, k * WIDTH, weight * (seen - p))
            add_to(work, sums + k * WIDTH, weight * (seen - p))
        loss -= total(weight * log(own))
        for direction in range(directions):
            error = splat(0.0)
            for k in range(levels):
                error += equation.coding[k, direction] * load(work, k * WIDTH)
            for n in range(count):
                values = load(features, equation.inputs[n] * length + first)
                add_to(work, sums + (levels + direction * count + n) * WIDTH, error * values)
    for n in range(len(parameters)):
        pull = equation.precision[n] * (parameters[n] - equation.centre[n])
        slope[n] = total(load(work, sums + n * WIDTH)) - pull
        loss += pull * (parameters[n] - equation.centre[n]) / 2
    return loss
