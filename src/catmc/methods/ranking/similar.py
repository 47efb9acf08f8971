"""The columns most like a given one: picked by the same rows, and rated alike by them."""

import numpy as np

from catmc.errors import InputError
from catmc.methods.base import Model
from catmc.methods.factors.model import FactorModel
from catmc.methods.ranking import best
from catmc.methods.ranking.clicks import ClickModel
from catmc.methods.ranking.picks import PickModel
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges

_PROFILE_ROWS = 256
_SHRINK = 0.1  # of a typical squared length, so that a column of which little is known is like none


def embedding(model: Model, rows: int, picks: PickModel, values: Array, pool: Pool) -> Array:
    """Return a vector for each column, whose dot products are mean cosines.

    `rows` is how many the model has. `values` is (scales, width): what each category is worth, or
    NaN where there is no order.
    """
    parts = []
    if len(picks.gains):
        sizes = np.where(picks.inputs > 0, 1, picks.inputs.mean())  # new columns hold their scores
        parts.append(picks.vectors * np.sqrt(picks.gains) * sizes[:, None].astype(np.float32))
    if not isinstance(model, ClickModel):
        parts.append(_tastes(model, rows, values, pool))
    vectors = [np.zeros((len(picks.inputs), 0), np.float32)]
    for part in parts:
        squares = np.einsum("cd,cd->c", part, part)
        lengths = np.sqrt((squares + _SHRINK * np.median(squares) + 1e-20) * len(parts))
        vectors.append((part / lengths[:, None]).astype(np.float32))
    return np.hstack(vectors)


def nearest(
    vectors: Array, columns: Array, candidates: Array, n: int, pool: Pool
) -> tuple[Array, ...]:
    """Return the columns, ranks, like columns and similarities. `candidates` is a mark on each."""

    def block(start: int, stop: int) -> tuple[Array, ...]:
        here = columns[start:stop]
        scores = np.where(candidates, vectors[here] @ vectors.T, np.float32(-np.inf))
        owners, others = best.shortlist(scores, np.arange(len(here)) * len(vectors) + here, n)
        places, ranks = best.leading(owners, n, scores[owners, others])
        owners, others = owners[places], others[places]
        return here[owners], ranks, others, scores[owners, others].astype(float)

    parts = pool.blocks(block, even_edges(len(columns), best.block_rows(len(vectors))))
    empty = columns[:0], columns[:0], columns[:0], np.zeros(0)
    return tuple(map(np.concatenate, zip(empty, *parts, strict=True)))


def _tastes(model: Model, rows: int, values: Array, pool: Pool) -> Array:
    """Return vectors whose dot products are covariances, over rows, of the columns' scores."""
    layout = model.layout
    width = len(layout.column_scale)
    if isinstance(model, FactorModel) and len(model.columns.factors.means) == width + 1:
        side = model.columns
        vectors = side.factors.means[:-1, : side.size] @ np.linalg.cholesky(
            side.row_prior.covariance
        )
    elif rows:
        some = np.linspace(0, rows - 1, min(rows, _PROFILE_ROWS)).astype(np.int32)
        columns = np.arange(width, dtype=np.int32)
        if len(layout.levels) == 1 and np.isnan(values[0, 0]):  # each label is a profile of its own
            some = some[: -(-_PROFILE_ROWS // layout.width)]
            lines = np.array(
                [model.probabilities(0 * columns + row, columns, pool) for row in some]
            )
            vectors = np.hstack(list(lines - lines.mean(axis=0)))
            return np.asarray(vectors - vectors.mean(axis=0))
        worth = np.nan_to_num(values[layout.column_scale])
        profiles = (model.probabilities(0 * columns + row, columns, pool) for row in some)
        vectors = np.array([np.einsum("ck,ck->c", one, worth) for one in profiles]).T
        vectors -= vectors.mean(axis=1, keepdims=True)
    else:
        raise InputError("This model was saved without its rows, and similar needs them.")
    # On one scale, what all columns share is only that some rows rate high.
    return np.asarray(vectors - vectors.mean(axis=0) if len(layout.levels) == 1 else vectors)
