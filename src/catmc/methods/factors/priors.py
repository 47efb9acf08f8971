"""Empirical Bayes: priors learned from the posteriors, and the posteriors' distance from them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from catmc.methods.factors.coefficients import CoefficientPrior
from catmc.methods.factors.gaussians import unpack
from catmc.methods.factors.rows import FactorPrior
from catmc.runtime.jit import Array

_EXTRA_EM_STEPS = 6  # extra EM steps
_MANY_OWNERS = 200  # beyond these, the guess at the variance of their bends fades
_OVERSHOOT = 1.6  # of the weights' EM step, which is short; any factor below 2 still improves


class FactorTotals(NamedTuple):
    """Sums over one side's posteriors, with F their features and M their means."""

    owners: int
    gram: Array  # F'F
    cross: Array  # F'M
    outer: Array  # M'M
    covariance: Array
    log_determinant: float

    def scatter(self, prior: FactorPrior) -> Array:
        """The summed second moment about the prior means, plus the weights' own."""
        weights = prior.weights
        mixed = weights.T @ self.cross
        fitted = weights.T @ (self.gram @ weights + prior.ridge[:, None] * weights)
        return np.asarray(self.outer + self.covariance - mixed - mixed.T + fitted)

    def divergence(self, prior: FactorPrior) -> float:
        """The summed KL divergence of the posteriors from the prior, with the ridge penalty."""
        size = len(prior.covariance)
        volume = self.owners * (np.linalg.slogdet(prior.covariance)[1] - size)
        spread = np.vdot(prior.precision, self.scatter(prior))
        return float(spread + volume - self.log_determinant) / 2

    def learn(self, prior: FactorPrior, groups: list[slice]) -> FactorPrior:
        """The next prior. Each group of features shares a ridge; the others keep theirs."""
        best = np.linalg.solve(self.gram + np.diag(prior.ridge), self.cross)
        weights = prior.weights + _OVERSHOOT * (best - prior.weights)
        scatter = self.scatter(replace(prior, weights=weights))
        covariance = (scatter + scatter.T) / (2 * self.owners) + 1e-5 * np.eye(len(scatter))
        ridge = prior.ridge.copy()
        if groups:
            # MacKay's rule: the number of well-determined weights over their squared length.
            unknown = np.linalg.eigvals(prior.precision @ self.covariance).real / self.owners
            information = np.clip(1 - unknown, 1e-6, 1)[:, None] * np.diag(self.gram)
            determined = (information / (information + ridge)).sum(axis=0)
            lengths = np.einsum("fa,fa->f", weights @ prior.precision, weights)
            for group in groups:
                target = (determined[group].sum() + 1) / (lengths[group].sum() + 1e-3)
                ridge[group] = np.sqrt(ridge[group] * target)
        return FactorPrior(weights, covariance, ridge)


class CoefficientTotals(NamedTuple):
    """Sums over the posteriors of the bends on each scale."""

    counts: Array  # (scales,)
    means: Array  # (scales, terms)
    moments: Array  # (scales, packed)
    log_determinant: float

    def _scatter(self, centre: Array) -> Array:
        mixed = self.means[:, :, None] * centre[:, None, :]
        square = self.counts[:, None, None] * centre[:, :, None] * centre[:, None, :]
        return np.asarray(unpack(self.moments, centre.shape[1]) - mixed - mixed.mT + square)

    def divergence(self, prior: CoefficientPrior) -> float:
        terms = prior.mean.shape[1]
        volume = self.counts @ (np.linalg.slogdet(prior.covariance)[1] - terms)
        spread = np.vdot(np.linalg.inv(prior.covariance), self._scatter(prior.mean))
        return float(spread + volume - self.log_determinant) / 2

    def learn(self, prior: CoefficientPrior, variance: float, shared: float) -> CoefficientPrior:
        """`variance` is a guess at the covariance, worth two owners; `shared` is the mean's own."""
        identity = np.eye(prior.mean.shape[1])
        pull = self.counts[:, None, None] * identity + prior.covariance / shared
        mean = np.linalg.solve(pull, self.means[:, :, None])[:, :, 0]
        # EM's steps are short, so beside many owners the guess would hold a variance up.
        guess = variance * np.minimum(1, _MANY_OWNERS / (self.counts[:, None, None] + 1)) ** 2
        scatter = self._scatter(mean) + 2 * guess * identity
        covariance = scatter / (self.counts[:, None, None] + 2)
        # EM takes the variance of a needless bend towards zero very slowly, so hurry a small fall.
        ratios = np.einsum("saa->sa", covariance) / np.einsum("saa->sa", prior.covariance)
        haste = np.where(ratios > 0.75, np.minimum(ratios, 1), 1) ** (_EXTRA_EM_STEPS / 2)
        return CoefficientPrior(
            prior.basis, mean, covariance * haste[:, :, None] * haste[:, None, :]
        )
