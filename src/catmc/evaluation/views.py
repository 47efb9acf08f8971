"""The numbers behind the plots. They come from probabilities alone, so any method has them."""

import warnings
from typing import Any

import numpy as np

from catmc.data.cells import Cells
from catmc.errors import InputError
from catmc.estimators.withholding import without_rare_labels
from catmc.evaluation.results import Results
from catmc.evaluation.splits import observations_of
from catmc.methods import rules
from catmc.methods.base import Model
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.schema import EncodedTable

_ROWS = 2000  # sampled for a curve or a map
_BANDWIDTH = 0.2  # of a link curve, in standard deviations of the score
_HOLES = 20_000  # sampled for a distribution


def position_of(evaluation: Results, column: Any) -> int:
    ids = observations_of(evaluation.data).columns
    place = int(ids.positions([column], "column")[0])
    if place < 0:
        raise InputError(f"{column!r} is not one of the columns, such as {ids.ids[:5].tolist()}.")
    return place


def shown_labels(evaluation: Results, place: int) -> tuple[Any, ...]:
    """Return a column's labels as a model without rows has them: rare ones may name a person."""
    with warnings.catch_warnings(action="ignore"):  # the warning is about model files
        state = without_rare_labels(evaluation.completer._fit)
    return state.columns.scales[int(state.layout.column_scale[place])].labels


def busiest_columns(cells: Cells, most: int) -> Array:
    """Positions, in order, of the `most` columns with the most cells. Constant ones are skipped."""
    counts, starts = cells.category_counts(), cells.layout.starts[:-1]
    varied = np.flatnonzero(np.add.reduceat(counts > 0, starts, dtype=int) > 1)
    totals = np.add.reduceat(counts, starts)[varied]
    return np.sort(varied[np.argsort(-totals, kind="stable")[:most]])


def hole_pattern(evaluation: Results) -> Array:
    """The share of unknown cells in each tile of the matrix; small tables have one cell a tile.

    Long data has no order of its own, so its rows and columns go from busiest to quietest.
    """
    cells = observations_of(evaluation.data).cells
    tiles, sizes = [], []
    for places, count, most in zip(cells.triples()[:2], cells.shape, (240, 300), strict=True):
        tile = np.arange(count) * min(most, count) // count
        sizes.append(np.bincount(tile))
        if not isinstance(evaluation.data, EncodedTable):
            tile[np.argsort(-np.bincount(places, minlength=count), kind="stable")] = tile.copy()
        tiles.append(tile.astype(np.int32)[places])
    area = np.outer(*sizes)
    seen = np.bincount(tiles[0] * area.shape[1] + tiles[1], minlength=area.size)
    return np.asarray(1 - seen.reshape(area.shape) / area)


def distributions(evaluation: Results, place: int) -> dict[str, Array]:
    """A column's category shares: observed, and over its holes as filled and as drawn."""
    data, cells = evaluation.data, observations_of(evaluation.data).cells
    pointers, rows, codes = cells.by_column
    own, levels = slice(*pointers[place : place + 2]), cells.layout.column_levels[place]
    shares = {"observed": np.bincount(codes[own], minlength=levels) / max(len(codes[own]), 1)}
    if isinstance(data, EncodedTable):
        holes = np.flatnonzero(data.holes[:, place])
    else:
        holes = np.setdiff1d(np.arange(cells.shape[0]), rows[own])
    if len(holes):
        probabilities = _probabilities(evaluation.completer.model_, _sample(holes, _HOLES), place)
        shares["filled"] = np.bincount(rules.mode(probabilities), minlength=levels) / len(
            probabilities
        )
        shares["drawn"] = probabilities.mean(axis=0)
    return shares


def hidden_scores(probabilities: Array) -> Array:
    """Standardised scores of rows, from their probabilities in one column.

    The score is the direction in which the log probabilities vary most. Under equation 2 that is
    the hidden score itself, up to its scale; it rises toward the later categories.
    """
    weights = probabilities.mean(axis=0)
    logits = np.log(np.maximum(probabilities, 1e-9))
    logits -= (logits @ weights)[:, None]
    logits = (logits - logits.mean(axis=0)) * np.sqrt(weights)
    left, sizes, _ = np.linalg.svd(logits, full_matrices=False)
    scores = left[:, 0] * np.sqrt(len(left)) * (sizes[0] > 1e-6)
    rising = scores @ probabilities @ np.arange(len(weights)) >= 0
    return np.asarray(scores if rising else -scores)


def link_curves(evaluation: Results, place: int) -> tuple[Array, Array]:
    """Mean scores and probabilities of rows with like scores, whose response styles may differ.

    Rows are read without their answer in this column, which would make any curve look steep.
    """
    data = evaluation.completer.dataset_.take_rows(_some_rows(evaluation))
    model = evaluation.completer.model_.fold_in(
        data.select(data.cells.by_row.indices != place), Pool()
    )
    probabilities = _probabilities(model, np.arange(data.cells.shape[0]), place)
    scores = hidden_scores(probabilities)
    low, high = np.quantile(scores, [0.005, 0.995])
    centres = np.linspace(low, high, 40)
    distances = (centres[:, None] - scores) ** 2
    weights = np.exp((distances.min(axis=1, keepdims=True) - distances) / (2 * _BANDWIDTH**2))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights @ scores, weights @ probabilities


def mapped_columns(evaluation: Results) -> Array:
    """An unpredictable column's scores are noise, which would still be given neighbours."""
    busiest = busiest_columns(observations_of(evaluation.data).cells, 200).tolist()
    return np.array([j for j in busiest if evaluation.columns[j].verdict != "unpredictable"], int)


def column_map(evaluation: Results, places: Array) -> Array:
    """(columns, 2) points that lie close when their scores correlate, with either sign."""
    model, rows = evaluation.completer.model_, _some_rows(evaluation)
    scores = np.array([hidden_scores(_probabilities(model, rows, place)) for place in places])
    likeness = (scores @ scores.T / scores.shape[1]) ** 2
    likeness -= likeness.mean(axis=0)
    likeness -= likeness.mean(axis=1, keepdims=True)
    sizes, axes = np.linalg.eigh(likeness)
    points = (axes * np.sqrt(np.maximum(sizes, 0)))[:, ::-1]
    return np.pad(points, ((0, 0), (0, 1)))[:, :2]


def _sample(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def _some_rows(evaluation: Results) -> Array:
    return _sample(np.arange(observations_of(evaluation.data).shape[0]), _ROWS)


def _probabilities(model: Model, rows: Array, place: int) -> Array:
    probabilities = model.probabilities(
        rows.astype(np.int32), np.full(len(rows), place, np.int32), Pool()
    )
    return np.asarray(probabilities[:, : model.layout.column_levels[place]], np.float64)
