"""Generated graded-response data, and how well `factors` recovers what generated it."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def generate(rng, traits, rows=1000, items=6, levels=5, correlation=0.3, hidden=1 / 3, shift=0):
    """Return codes with NaN for holes, the true traits and the true standardised loadings.

    Odd rows lie `shift` standard deviations, within a group, above even ones.
    """
    count = traits * items
    loadings = np.zeros((count, traits))
    sizes = rng.uniform(0.5, 0.85, count) * np.where(np.arange(count) % items == 1, -1, 1)
    loadings[np.arange(count), np.arange(count) // items] = sizes
    between = correlation + (1 - correlation) * np.eye(traits)
    scores = rng.multivariate_normal(np.zeros(traits), between, rows)
    scores = (scores + shift * (np.arange(rows)[:, None] % 2 - 0.5)) / np.hypot(1, shift / 2)
    noise = rng.logistic(size=(rows, count)) / 1.702 * np.sqrt(1 - sizes**2)
    cuts = np.linspace(-2, 2, levels + 1)[1:-1] + rng.uniform(-0.5, 0.5, (count, 1))
    codes = ((scores @ loadings.T + noise)[..., None] > cuts).sum(axis=2) + 1.0
    return np.where(rng.random(codes.shape) < hidden, np.nan, codes), scores, loadings


def congruences(found, true):
    """Return, for each true factor, the found one that matches it and their signed congruence."""
    both = (true / np.linalg.norm(true, axis=0)).T @ (found / np.linalg.norm(found, axis=0))
    matched = linear_sum_assignment(-np.abs(both))
    return matched[1], both[matched]


def recovery(found, scores, loadings):
    """Return the bias of the main and of the other loadings, and the 95% intervals' coverage."""
    order, congruence = congruences(found.loadings, loadings)
    errors = found.loadings[:, order] * np.sign(congruence) - loadings
    misses = found.scores[:, order] * np.sign(congruence) - scores
    main = loadings != 0
    signed = errors * np.sign(loadings.sum(axis=1, keepdims=True))
    other = signed[~main].mean() if (~main).any() else 0.0
    return signed[main].mean(), other, (np.abs(misses) < 1.96 * found.std_errors[:, order]).mean()
