"""How good probabilities are, given the true categories."""

import numpy as np

from catmc.runtime.jit import Array


def of_truth(values: Array, categories: Array) -> Array:
    """Each cell's entry of (cells, width) `values` at its true category."""
    return np.asarray(values[np.arange(len(categories)), categories])


def log_losses(probabilities: Array, categories: Array) -> Array:
    """-log p of each true category, in nats."""
    return np.asarray(-np.log(np.maximum(of_truth(probabilities, categories), 1e-300)))


def log_loss(probabilities: Array, categories: Array) -> float:
    return float(log_losses(probabilities, categories).mean())


def accuracy(probabilities: Array, categories: Array) -> float:
    """The share of cells whose most probable category is the true one."""
    return float((probabilities.argmax(axis=1) == categories).mean())
