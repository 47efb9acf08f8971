"""The members' weights, by maximum likelihood on held-out cells."""

import numpy as np

from catmc.methods.blend.model import tilted
from catmc.methods.scores import of_truth
from catmc.runtime.jit import Array

_LEAST = 0.04  # a member with less weight is not worth its time
_SHARED_PRECISION = 12.0  # of the prior on the weights that all columns share
_COLUMN_PRECISION = 250.0  # of the prior on each column's departure from them


def weigh(lifts: Array, base: Array, truth: Array, columns: Array, count: int) -> Array:
    """(count, members) weights for `lifts` of shape (cells, members, width); 0 drops a member."""
    used = np.arange(lifts.shape[1])
    together = np.zeros(len(truth), np.int64)
    centre = np.full((1, len(used)), 0.8 / len(used))
    result = np.zeros((count, len(used)))
    while len(used):
        shared = _fit(lifts[:, used], base, truth, together, centre[:, used], _SHARED_PRECISION)
        if shared.min() >= _LEAST:
            centre = shared.repeat(count, axis=0)
            result[:, used] = _fit(lifts[:, used], base, truth, columns, centre, _COLUMN_PRECISION)
            break
        used = np.delete(used, shared.argmin())
    return result


def pooled(lifts: Array, base: Array, weights: Array) -> Array:
    """Probabilities, for one line of weights per cell."""
    return tilted(base, np.einsum("cm,cmk->ck", weights.astype(np.float32), lifts))


def _fit(
    lifts: Array, base: Array, truth: Array, groups: Array, centre: Array, precision: float
) -> Array:
    """Newton's method for each group's weights, halving any step that does not help."""
    count, size = centre.shape
    own = lifts[np.arange(len(truth)), :, truth]

    def by_group(values: Array) -> Array:
        lines = values.reshape(len(truth), -1).T
        sums = np.column_stack([np.bincount(groups, line, count) for line in lines])
        return sums.reshape(count, *values.shape[1:])

    weights, step, best = centre.copy(), np.zeros_like(centre), np.full(count, np.inf)
    for _ in range(30):
        trial = weights + step
        probabilities = pooled(lifts, base, trial[groups]).astype(np.float32)
        value = by_group(-np.log(of_truth(probabilities, truth)))
        value += precision * np.square(trial - centre).sum(axis=1) / 2
        better = value <= best
        weights[better], best[better] = trial[better], value[better]
        mean = np.einsum("cmk,ck->cm", lifts, probabilities)
        centred = lifts - mean[:, :, None]
        curvature = by_group((centred * probabilities[:, None]) @ centred.mT) + precision * np.eye(
            size
        )
        slope = by_group(own - mean) - precision * (trial - centre)
        newton = np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]
        step = np.where(better[:, None], newton, step / 2)
        if np.abs(step).max() < 0.01:
            break
    return weights
