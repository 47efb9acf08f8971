"""An equation with its terms, and the search for more of them by score tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from catmc.methods.chained.equation import CHUNK, MAX_PRODUCTS, Equation
from catmc.methods.chained.terms import Menu, Terms
from catmc.runtime.jit import Array, kernel
from catmc.runtime.lanes import WIDTH, load, store

_MAX_CELLS = 1 << 24  # of the features that a Hessian or a search looks at; more rows are sampled
_ROWS_PER_TERM = 30  # that are enough for the first Hessian, which only guides a few steps
_MAX_NEW = 10  # terms in one search, and one more for each level
_MAX_TERMS = 1200
_MAX_SIZE = 0.3  # of a score test, where candidates are so few that each is cheap
_NEW_PRECISION = 1.0
_NO_PRODUCTS = np.zeros((0, 2), np.int64)


class _Fit(NamedTuple):
    """A regression on some chunks of rows. Every array is zero where there is no target."""

    errors: Array  # (directions, rows) the score's gradient
    covariances: Array  # (shared directions, directions, rows) of the sufficient statistics
    probabilities: Array  # (levels, rows)


@dataclass(frozen=True, eq=False)
class Regression:
    """An equation, what its parameters mean, and their values in the pilot chain."""

    equation: Equation
    terms: Terms
    parameters: Array
    menu: Menu
    unit: float = 1.0  # of a number's target: its residual standard deviation, as last measured

    @classmethod
    def start(
        cls, coding: Array, target: Array, seen: Array, menu: Menu, terms: Terms, counts: Array
    ) -> "Regression":
        """Return the regression with intercepts alone. It is not ready until it is `refined`."""
        parameters = np.zeros(len(terms.left), np.float32)
        if len(counts):
            own = terms.directions[: len(counts) - 1] - coding.shape[1]
            parameters[: len(own)] = np.log(counts[own] / counts.max())
        order, none = np.argsort(terms.directions, kind="stable"), np.zeros(0, np.int64)
        equation = Equation(coding, none, none, none, target, seen, none, none)
        return cls(equation, terms.take(order), parameters[order], menu)

    def refined(self, features: Array, false_terms: float) -> "Regression":
        """Return the regression with a fresh Hessian, and with the terms that the data support.

        Tests are so strict that about `false_terms` of each family pass by chance; 0 adds none.
        """
        terms, menu, parameters, equation = self.terms, self.menu, self.parameters, self.equation
        chunks = np.flatnonzero(equation.seen.any(axis=1))
        most = max(_MAX_CELLS // CHUNK // max(len(terms.left), len(menu.left)), 32)
        if not len(equation.inverse):
            most = min(most, 2 + _ROWS_PER_TERM * len(terms.left) // CHUNK)
        chunks = chunks[:: -(-len(chunks) // most)]
        inputs = _gathered(features, chunks, terms.left, terms.right)
        seen, target = equation.seen[chunks].ravel(), equation.target[chunks].ravel()
        fit, change = _fit(equation.coding, terms, parameters, inputs, target, seen), 1.0
        if not len(equation.coding):
            freedom = max(seen.sum() - len(parameters), seen.sum() / 2)
            change = max(float(np.square(fit.errors).sum() / freedom) ** 0.5, 1e-2 / self.unit)
            parameters, fit = parameters / change, fit._replace(errors=fit.errors / change)
            equation = equation._replace(target=equation.target / np.float32(change))
        old, bars = len(parameters), np.zeros(0)
        room = int(min(_MAX_NEW + len(equation.coding), min(0.75 * seen.sum(), _MAX_TERMS) - old))
        if false_terms and room > 0 and len(menu.left):
            offered = _gathered(features, chunks, menu.left, menu.right)
            new, bars = self._shortlist(fit, offered, false_terms, 2 * room)
            terms = terms.joined(new)
            inputs = _gathered(features, chunks, terms.left, terms.right)
            parameters = np.append(parameters, np.zeros(len(bars), np.float32))
        # A heavy-tailed prior: a parameter that the data have made large is held back less.
        precision = 1 / np.maximum(1 / terms.precision, 3 * np.square(parameters))
        hessian = _hessian(fit, terms.directions, inputs)
        keep = np.arange(old)
        if len(bars):
            slope = np.einsum("pr,pr->p", inputs, fit.errors[terms.directions])
            slope = slope - precision * parameters
            added = _forward(hessian + np.diag(precision), slope, bars, room)
            keep = _within_scratch(terms, np.append(keep, old + added))
        keep = keep[np.argsort(terms.directions[keep], kind="stable")]
        terms, precision = terms.take(keep), precision[keep]
        hessian = hessian[keep][:, keep] * (equation.seen.sum() / seen.sum()) + np.diag(precision)
        equation = _compiled(equation, terms, precision, hessian, features.shape[1])
        return Regression(equation, terms, parameters[keep], menu, self.unit * change)

    def _shortlist(
        self, fit: _Fit, offered: Array, false_terms: float, count: int
    ) -> tuple[Terms, Array]:
        """Return promising terms, and the chi-square that each must pass. `offered` is used up."""
        menu, terms, shared = self.menu, self.terms, len(fit.covariances)
        levels = fit.probabilities if len(fit.probabilities) > 2 else fit.probabilities[:0]
        own = np.arange(shared)
        variances = np.vstack([fit.covariances[own, own], levels * (1 - levels)])
        errors = fit.errors[: len(variances)]
        scores, squares = errors @ offered.T, np.square(offered, out=offered).T
        expected = variances @ squares + _NEW_PRECISION
        # With this share of the observed variance, a rare cell's statistic is near its deviance.
        inflation = np.cbrt((np.square(errors) @ squares + _NEW_PRECISION) / expected)
        products = menu.right > 0
        sizes = np.array([[len(products) - products.sum(), products.sum()]]) + 1.0
        sizes = sizes * np.where(np.arange(len(errors)) < min(shared, 1), 1, len(errors))[:, None]
        bars = ndtri(np.minimum(false_terms / sizes, _MAX_SIZE) / 2) ** 2
        bars = bars[:, products.astype(np.intp)] * inflation
        promise = (np.square(scores) / expected / bars).ravel()
        best = np.flatnonzero(promise > 0.4)  # the terms already in can only raise a statistic
        best = best[np.argsort(-promise[best], kind="stable")]
        directions, places = np.divmod(best, len(products))
        present = set(zip(*(part.tolist() for part in terms[:3]), strict=True))
        new = Terms(directions, menu.left[places], menu.right[places], 0 * best + _NEW_PRECISION)
        keys = zip(*(part.tolist() for part in new[:3]), strict=True)
        keep = np.flatnonzero([key not in present for key in keys])[:count]
        return new.take(keep), bars.ravel()[best[keep]]


@kernel
def _gather(features: Array, chunks: Array, left: Array, right: Array, out: Array) -> None:
    """Fill (terms, rows) with the products of these features, over these chunks."""
    for number in range(len(chunks)):
        chunk = features[chunks[number]]
        for n in range(len(left)):
            for row in range(0, CHUNK, WIDTH):
                product = load(chunk, left[n] * CHUNK + row) * load(chunk, right[n] * CHUNK + row)
                store(out, (n * len(chunks) + number) * CHUNK + row, product)


def _gathered(features: Array, chunks: Array, left: Array, right: Array) -> Array:
    values = np.empty((len(left), len(chunks) * CHUNK), np.float32)
    _gather(features, chunks, left, right, values)
    return values


def _fit(
    coding: Array, terms: Terms, parameters: Array, inputs: Array, target: Array, seen: Array
) -> _Fit:
    levels, shared = coding.shape
    slopes = np.zeros((shared + levels, len(parameters)), np.float32)
    slopes[terms.directions, np.arange(len(parameters))] = parameters
    if not levels:
        return _Fit((target - slopes @ inputs) * seen, seen[None, None], seen[None][:0])
    logits = (slopes[shared:] + coding @ slopes[:shared]) @ inputs
    probabilities = np.exp(np.maximum(logits - logits.max(axis=0), -25))
    probabilities *= seen / probabilities.sum(axis=0)
    errors = (target == np.arange(levels, dtype=np.float32)[:, None]) * seen - probabilities
    by_level = probabilities * (coding.T[:, :, None] - (coding.T @ probabilities)[:, None])
    covariances = np.concatenate([coding.T @ by_level, by_level], axis=1)
    return _Fit(np.vstack([coding.T @ errors, errors]), covariances, probabilities)


def _hessian(fit: _Fit, directions: Array, inputs: Array) -> Array:
    hessian, shared = np.empty((len(inputs), len(inputs))), len(fit.covariances)
    for direction, covariances in enumerate(fit.covariances):
        if len(own := np.flatnonzero(directions == direction)):
            block = inputs[own] @ (inputs * covariances[directions]).T
            hessian[own], hessian[:, own] = block, block.T
    own = np.flatnonzero(directions >= shared)
    levels, inputs = directions[own] - shared, inputs[own]
    weighted = inputs * fit.probabilities[levels]
    block = -(weighted @ weighted.T)
    same = (inputs - weighted) @ weighted.T
    hessian[own[:, None], own] = np.where(levels[:, None] == levels, same, block)
    return hessian


def _forward(hessian: Array, slope: Array, bars: Array, most: int) -> Array:
    """Return which of the last terms pass their score tests, each given all taken before it."""
    old = len(slope) - len(bars)
    solved = np.linalg.solve(hessian[:old, :old], hessian[:old, old:])
    rest = hessian[old:, old:] - hessian[old:, :old] @ solved
    slope, taken = slope[old:] - slope[:old] @ solved, list[int]()
    while len(taken) < most:
        strength = slope**2 / np.maximum(rest.diagonal(), _NEW_PRECISION) / bars
        if strength[best := int(strength.argmax())] < 1:
            break
        taken.append(best)
        share = rest[best] / rest[best, best]
        slope, rest = slope - share * slope[best], rest - np.outer(share, rest[best])
    return np.array(taken, np.int64)


def _within_scratch(terms: Terms, keep: Array) -> Array:
    """Return the places in `keep`, less the last products if there are too many."""
    if np.count_nonzero(terms.right[keep]) <= MAX_PRODUCTS:
        return keep
    pairs = list(zip(terms.left[keep].tolist(), terms.right[keep].tolist(), strict=True))
    allowed = set([pair for pair in dict.fromkeys(pairs) if pair[1]][:MAX_PRODUCTS])
    return np.asarray(keep[[not pair[1] or pair in allowed for pair in pairs]])


def _compiled(
    equation: Equation, terms: Terms, precision: Array, hessian: Array, width: int
) -> Equation:
    inputs, products = np.append(terms.left, np.zeros(WIDTH, np.int64)), _NO_PRODUCTS
    if len(own := np.flatnonzero(terms.right)):
        pairs, slots = np.unique(terms.left[own] * width + terms.right[own], return_inverse=True)
        inputs[own], products = width - MAX_PRODUCTS + slots, np.column_stack(divmod(pairs, width))
    # The sums were float32, so rounding must not be left to decide the flattest directions.
    hessian.flat[:: len(hessian) + 1] *= 1 + 1e-5
    return equation._replace(
        pointers=terms.directions.searchsorted(np.arange(sum(equation.coding.shape) + 1)),
        inputs=inputs,
        products=products,
        precision=precision.astype(np.float32),
        inverse=np.linalg.inv(hessian).astype(np.float32),
    )
