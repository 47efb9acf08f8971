"""Sets up each column's equation, and runs one chain per draw."""

import numpy as np

from catmc.data.cells import Cells
from catmc.methods.association import nearest_columns
from catmc.methods.chained.equation import CHUNK, Equation, chunked, visit
from catmc.methods.factors.coefficients import polynomial_basis
from catmc.methods.frequencies import FrequencyModel
from catmc.methods.ordering import category_positions
from catmc.runtime import lanes
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool

_MOST_DIRECTIONS = 12  # an unordered column's rarer categories differ only in their intercepts
_MOST_INPUTS = 150
_MOST_SLOPES = 600
_ROWS_PER_INPUT = 4
# Prior precisions, on standardised columns. A slope between two ordered columns is what analysts
# estimate most, so it is all but free; the many others need enough to tame separation.
_LINE_PRECISION = 1.0
_CATEGORY_PRECISION = 4.0
_BEND_PRECISION = 10.0
_INTERCEPT_PRECISION = 1e-4
_PILOT_SWEEPS = 5


def draw(
    cells: Cells, extra: Array, count: int, seed: int, pool: Pool
) -> tuple[Array, Array, Array]:
    """Rows and columns of every unobserved cell, by column, and (count, cells) categories.

    `extra` is (rows, features): further standardised predictors, with no holes.
    """
    equations, features = _equations(cells, extra, pool)
    rows = cells.shape[0]
    needed = [column for column, equation in enumerate(equations) if len(equation.holes)]
    equations = [equations[column] for column in needed]
    sizes = [len(equation.holes) for equation in equations]
    starts = pointers_of(np.array(sizes, np.int64))
    parameters = [equation.centre.copy() for equation in equations]
    pilot, *generators = np.random.default_rng(seed).spawn(count + 1)

    def sweep(features: Array, own: list[Array], weights: Array, rng: np.random.Generator) -> Array:
        draws = rng.random(int(starts[-1]), np.float32)
        for n, equation in enumerate(equations):
            visit(equation, own[n], features, weights, draws[starts[n] : starts[n + 1]])
        return draws

    for _ in range(_PILOT_SWEEPS):
        equations = pool.map(
            lambda pair: pair[0].preconditioned(features, pair[1]),
            zip(equations, parameters, strict=True),
        )
        sweep(features, parameters, chunked(np.ones(rows)), pilot)

    # The more is missing, the longer a chain takes to forget where it started.
    sweeps = round(4 / max(len(cells) / (rows * cells.shape[1]), 0.3) ** 1.5)

    def chain(rng: np.random.Generator) -> Array:
        weights = chunked(rng.dirichlet(np.ones(rows)) * rows)
        own_features, own = lanes.pad(features), [values.copy() for values in parameters]
        for _ in range(sweeps):
            draws = sweep(own_features, own, weights, rng)
        return draws.astype(np.int16)

    holes = np.concatenate([np.zeros(0, np.int32), *(equation.holes for equation in equations)])
    return (
        holes,
        np.repeat(np.array(needed, np.int32), sizes),
        np.stack(pool.map(chain, generators)),
    )


def _coding(shares: Array, positions: Array | None) -> Array:
    """(levels, directions): a line and a bend for an ordered scale, or else indicators."""
    if positions is None:
        common = np.argsort(-shares, kind="stable")[:_MOST_DIRECTIONS]
        values = (np.arange(len(shares))[:, None] == common).astype(float)
    else:
        line = positions - shares @ positions
        bends = polynomial_basis(positions, shares, int(len(shares) > 2))
        values = np.column_stack([line, *bends.clip(-2.5, 2.5)])
    centred = values - shares @ values
    return np.ascontiguousarray(centred / np.maximum(np.sqrt(shares @ centred**2), 0.4), np.float32)


def _equations(cells: Cells, extra: Array, pool: Pool) -> tuple[list[Equation], Array]:
    """The equations, and the features, with each hole at its column's mean."""
    layout, codes = cells.layout, cells.codes()
    rows = len(codes)
    positions = category_positions(cells)
    frequencies = FrequencyModel.fit(cells).shares
    shares = [frequencies[column, :levels] for column, levels in enumerate(layout.column_levels)]
    codings = [
        _coding(own, positions[s]) for own, s in zip(shares, layout.column_scale, strict=True)
    ]
    starts = pointers_of(np.array([coding.shape[1] for coding in codings])) + extra.shape[1]
    features = lanes.zeros(-(-rows // CHUNK), starts[-1], CHUNK)
    features[:, : extra.shape[1]] = chunked(extra)
    neighbours = nearest_columns(codes, layout, _MOST_INPUTS, pool)
    ordered = [positions[scale] is not None for scale in layout.column_scale]
    prior_precision = np.full(starts[-1], _LINE_PRECISION)
    for column, line in enumerate(ordered):
        rest = slice(starts[column] + line, starts[column + 1])
        prior_precision[rest] = _BEND_PRECISION if line else _CATEGORY_PRECISION

    equations = []
    for column, own in enumerate(np.ascontiguousarray(codes.T)):
        recoding, seen = codings[column], own >= 0
        features[:, starts[column] : starts[column + 1]] = chunked(recoding[own] * seen[:, None])
        # A bend in the target would put wild mass on its rare ends, so bends only predict.
        coding = recoding[:, :1].copy() if ordered[column] else recoding
        levels, directions = coding.shape
        most = min(_MOST_INPUTS, _MOST_SLOPES // directions, max(seen.sum() // _ROWS_PER_INPUT, 8))
        spans = [range(starts[other], starts[other + 1]) for other in neighbours[column, :most]]
        inputs = [feature for span in spans for feature in span][:most]
        inputs += range(min(extra.shape[1], most))
        precision = np.tile(
            np.maximum(prior_precision[inputs], prior_precision[starts[column]]), directions
        )
        equations.append(
            Equation(
                coding,
                recoding,
                int(starts[column]),
                np.array(inputs, np.int64),
                chunked(own, -1),
                np.flatnonzero(~seen).astype(np.int32),
                np.append(np.log(shares[column]), np.zeros(precision.size)),
                np.append(np.full(levels, _INTERCEPT_PRECISION), precision),
                np.zeros((0, 0), np.float32),
            )
        )
    return equations, features
