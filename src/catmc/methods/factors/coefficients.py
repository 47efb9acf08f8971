"""Bends in an ordered link: a row's response style, and a column's own intercepts and slopes.

Each is a few coefficients on polynomials of degree 2 and up in the category's position. Degree 0
changes no probability, and degree 1 is the score itself. Each scale has its own Gaussian prior.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from catmc.methods.factors.gaussians import ROOT_TWO, Gaussians, newton, pack, packed_size
from catmc.runtime import lanes
from catmc.runtime.jit import Array, kernel
from catmc.runtime.lanes import WIDTH, add_to, load, maximum, splat, total

MAX_TERMS = 8


@dataclass(frozen=True, eq=False)
class CoefficientPrior:
    basis: Array  # (scales, terms, padded levels); zero where a scale has fewer terms
    mean: Array  # (scales, terms)
    covariance: Array  # (scales, terms, terms)

    @cached_property
    def natural(self) -> Gaussians:
        """The linear term and the packed precision."""
        precision = np.linalg.inv(self.covariance)
        return Gaussians(lanes.pad(np.einsum("sab,sb->sa", precision, self.mean)), pack(precision))

    @cached_property
    def _newton_constants(self) -> tuple[Array, Array]:
        metric = pack(np.eye(self.basis.shape[1]))
        return np.zeros_like(metric), metric

    def logits(self, coefficients: Array, scales: Array, out: Array) -> Array:
        """Add each owner's bend to its line of `out`."""
        _expand(coefficients, self.basis, scales, out)
        return out

    def update(
        self, coefficients: Array, scales: Array, gradient: Array, weights: Array, step: float
    ) -> tuple[Gaussians, float]:
        """A damped Newton step for each owner, and the sum of log determinants of covariances."""
        terms = self.basis.shape[1]
        new = Gaussians.zeros(len(coefficients), terms)
        _natural(coefficients, self.basis, scales, gradient, weights, *self.natural, *new)
        unused = np.zeros(packed_size(terms))
        return new, newton(*new, coefficients, terms, *self._newton_constants, step, unused)


def polynomial_basis(positions: Array, shares: Array, terms: int) -> Array:
    """(terms, levels) polynomials of degree 2 and up, orthonormal under the categories' shares.

    They are then nearly uncorrelated with the score, so that both can be updated at once.
    """
    basis = np.zeros((terms, len(positions)))
    count = min(terms, len(positions) - 2)
    if count > 0:
        spread = np.interp(positions, (positions.min(), positions.max()), (-1, 1))
        root = np.sqrt(shares)[:, None]
        frame = np.linalg.qr(np.polynomial.legendre.legvander(spread, count + 1) * root)[0]
        basis[:count] = (frame / root).T[2:]
    return basis


@kernel
def _expand(coefficients: Array, basis: Array, scales: Array, out: Array) -> None:
    _, terms, width = basis.shape
    for owner in range(len(coefficients)):
        for term in range(terms):
            for k in range(0, width, WIDTH):
                line = load(basis, (scales[owner] * terms + term) * width + k)
                add_to(out, owner * width + k, coefficients[owner, term] * line)


@kernel
def _natural(
    coefficients: Array,
    basis: Array,
    scales: Array,
    gradient: Array,
    weights: Array,
    prior_linear: Array,
    prior_precision: Array,
    linear: Array,
    precision: Array,
) -> None:
    """The curvature is the basis's covariance under the summed weights, a bound on the true one."""
    _, terms, width = basis.shape
    centres = np.zeros(terms, np.float32)
    for owner in range(len(coefficients)):
        scale, here = scales[owner], owner * width
        for a in range(terms):
            pull = mass = centre = splat(0.0)
            for k in range(0, width, WIDTH):
                line = load(basis, (scale * terms + a) * width + k)
                weight = maximum(load(weights, here + k), 0.0)
                pull += line * load(gradient, here + k)
                mass, centre = mass + weight, centre + weight * line
            centres[a] = total(centre) / max(total(mass), 1e-9)
            linear[owner, a] = total(pull) + prior_linear[scale, a]
            for b in range(a + 1):
                product = splat(0.0)
                for k in range(0, width, WIDTH):
                    first = load(basis, (scale * terms + a) * width + k) - centres[a]
                    second = load(basis, (scale * terms + b) * width + k) - centres[b]
                    product += first * second * maximum(load(weights, here + k), 0.0)
                curvature, entry = total(product), a * (a + 1) // 2 + b
                linear[owner, a] += curvature * coefficients[owner, b]
                if b < a:
                    linear[owner, b] += curvature * coefficients[owner, a]
                    curvature *= ROOT_TWO
                precision[owner, entry] = curvature + prior_precision[scale, entry]
