"""Whether chains have forgotten where they started."""

import numpy as np
from scipy.special import fdtri

from catmc.runtime.jit import Array

_LIMIT = 1.1
_NOISY = 1.2  # where chance alone would pass this, chains are too few for the usual limit


def split_rhat(traces: Array) -> Array:
    """Return Gelman and Rubin's R-hat of (chains, sweeps, ...) traces, with each chain halved.

    The first third of the sweeps is left out.
    """
    length = traces.shape[1] // 3
    halves = traces[:, -2 * length :].reshape(2 * len(traces), length, *traces.shape[2:])
    within = halves.var(axis=1, ddof=1, dtype=float).mean(axis=0)
    between = halves.mean(axis=1, dtype=float).var(axis=0, ddof=1)
    pooled = within * (length - 1) / length + between
    return np.asarray(
        np.sqrt(np.where(pooled > 0, pooled / np.maximum(within, 1e-4 * pooled + 1e-300), 1))
    )


def rhat_limit(traces: Array) -> float:
    """Return 1.1, or for very few chains the largest R-hat that independent draws would reach."""
    halves, length, count = 2 * len(traces), traces.shape[1] // 3, max(traces[0, 0].size, 1)
    ratio = fdtri(halves - 1, halves * (length - 1), 1 - 0.01 / count)
    chance = float(np.sqrt((length - 1 + ratio) / length))
    return chance if chance > _NOISY else _LIMIT
