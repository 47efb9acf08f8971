"""Fits the columns by Newton steps on the marginal likelihood, adding one factor at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from catmc.data.cells import Cells
from catmc.methods.traits.levels import Levels
from catmc.methods.traits.model import SCALING, GradedModel
from catmc.methods.traits.propagation import FAR, ColumnSums, Sweep, new_sites, sweep, unpack
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool

MOST_FACTORS = 30
SEARCH_CELLS = 400_000  # that the factors are found on, before the last fit takes every cell
_MOST_CHOSEN = 12  # each costs a fit, and few people read more
_NOISE_MARGIN = 1.25  # times the gain of a factor fitted to noise: less admits false factors
# A factor's variance, in columns' worth. Four loadings of 0.45 make a major one.
_MAJOR_VARIANCE, _TAIL_VARIANCE = 0.8, 0.4
_PRIOR_COLUMNS, _PRIOR_VARIANCE = 10.0, 4.0  # the slopes' prior is learned, starting from these
_PRIOR_CELLS = 1.0  # spread over each column's levels, which keeps the cuts finite and in order
_STEP = 0.9  # every column moves at once, so whole steps overshoot
_ROUGH, _FINE = (25, 1e-2), (100, 5e-4)  # most sweeps, and the change in loadings that ends them
_COLUMNS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class _Sample:
    cells: Compressed
    weights: Array  # (rows,) float32, with mean 1


@dataclass(frozen=True, eq=False)
class _Fit:
    model: GradedModel
    sites: Array
    log_likelihood: float


def identified(levels: Levels) -> int:
    """Return the most factors that the columns (by Ledermann's bound) and rows allow, or 1."""
    columns, rows = int(levels.varied.sum()), levels.counts.sum(axis=1).max()
    most = min((2 * columns + 1 - np.sqrt(8 * columns + 1)) / 2, rows / 3, MOST_FACTORS)
    return max(int(most), 1)


def fit_graded(
    cells: Cells, weights: Array | None, levels: Levels, n: int | None, pool: Pool
) -> GradedModel:
    """Fit `n` factors, or as many as stand out from noise and are large enough to matter."""
    weights = np.ones(cells.shape[0]) if weights is None else weights
    everything = some = _sample(cells, weights, levels)
    if len(cells) > SEARCH_CELLS:
        count = max(cells.shape[0] * SEARCH_CELLS // len(cells), 500)
        rows = np.sort(np.random.default_rng(0).permutation(cells.shape[0])[:count])
        some = _sample(cells.take_rows(rows), weights[rows], levels)
    path = _path(_improve(_independent(levels, some), some, (2, 0.0), pool), some, pool)
    fit = _chosen(path, identified(levels)) if n is None else next(islice(path, n - 1, None))
    clear = fit.model.clear
    if some is not everything:
        fit = replace(fit, sites=new_sites(len(cells)))
        _sweep(fit, everything, (0.7, 0.7, 0.7), pool)
    return replace(_improve(fit, everything, _FINE, pool).model, chosen=n is None, clear=clear)


def _path(fit: _Fit, sample: _Sample, pool: Pool) -> Iterator[_Fit]:
    """Yield rough fits with 1, 2, 3 and more factors."""
    noise = _noise_gain(sample)
    while True:
        before, fit = fit.log_likelihood, _improve(_with_another(fit, sample), sample, _ROUGH, pool)
        yield replace(fit, model=replace(fit.model, clear=fit.log_likelihood - before > noise))


def _chosen(path: Iterator[_Fit], most: int) -> _Fit:
    """Return the last fit whose factors all stand out from noise.

    Real tables often have no such end, but a tail of ever smaller factors, such as pairs of like
    questions. Then return the last fit whose factors are all major.
    """
    last = major = next(path)
    for fit in islice(path, min(most, _MOST_CHOSEN) - 1):
        if not fit.model.clear:
            break
        last, least = fit, np.linalg.svd(fit.model.loadings, compute_uv=False)[-1] ** 2
        if least < _TAIL_VARIANCE:
            return major
        major = fit if least >= _MAJOR_VARIANCE else major
    return last


def _sample(cells: Cells, weights: Array, levels: Levels) -> _Sample:
    weights = weights * (np.diff(cells.by_row.pointers) > 0)
    weights = weights * (weights.sum() / (weights @ weights))  # they sum to the effective size
    return _Sample(levels.of_cells(cells), weights.astype(np.float32))


def _noise_gain(sample: _Sample) -> float:
    """Return a gain in log-likelihood that a factor of pure noise seldom reaches.

    It is that of the largest eigenvalue of a sample covariance (the Marchenko-Pastur edge).
    """
    rows, columns = float(sample.weights.sum()), np.count_nonzero(np.bincount(sample.cells.indices))
    edge = (1 + np.sqrt(columns / rows)) ** 2
    return float(_NOISE_MARGIN * rows / 2 * (edge - 1 - np.log(edge)) + 3)


def _independent(levels: Levels, sample: _Sample) -> _Fit:
    """Return the model with no factor."""
    counts = levels.counts + _PRIOR_CELLS * levels.shares
    below, above = np.cumsum(counts, axis=1)[:, :-1], np.cumsum(counts[:, :0:-1], axis=1)[:, ::-1]
    cuts = np.where(above > 0, np.log(below / np.maximum(above, 1e-300)), FAR)
    model = GradedModel(levels, np.zeros((len(cuts), 0)), cuts)
    return _Fit(model, new_sites(len(sample.cells.indices)), -np.inf)


def _with_another(fit: _Fit, sample: _Sample) -> _Fit:
    """Add a factor along the leading direction of the residuals' covariances between columns."""
    from scipy.sparse import csr_array

    model, (pointers, columns, _) = fit.model, sample.cells
    count = len(model.slopes)
    values = fit.sites[:, 2] * np.repeat(np.sqrt(sample.weights), np.diff(pointers))
    own = np.bincount(columns, values**2, count)
    scale = 1 / np.sqrt(own + 5)  # so that a column of few cells cannot lead
    residuals = csr_array((values, columns, pointers), (len(pointers) - 1, count))
    transposed = residuals.T
    basis = np.zeros((count, 0))
    images, vector = [], np.random.default_rng(model.size).standard_normal(count)
    for _ in range(min(10, count)):  # Lanczos steps
        basis = np.linalg.qr(np.column_stack([basis, vector]))[0]
        scaled = scale * basis[:, -1]
        vector = scale * (transposed @ (residuals @ scaled.astype(np.float32)) - own * scaled)
        images.append(vector)
    sizes, vectors = np.linalg.eigh(basis.T @ np.transpose(images))
    loadings = basis @ vectors[:, -1] * np.sqrt(max(sizes[-1], 0.05) * len(columns) / count)
    density = len(columns) / (count * (len(pointers) - 1))
    added = np.clip(loadings * scale / np.sqrt(density), -2, 2)
    slopes = np.column_stack([model.slopes, added])
    stretch = np.sqrt(1 + added**2 / (SCALING**2 + (model.slopes**2).sum(axis=1)))[:, None]
    slopes[:, :-1] *= stretch
    cuts = np.where(model.cuts < FAR, model.cuts * stretch, FAR)
    return _Fit(replace(model, slopes=slopes, cuts=cuts), fit.sites.copy(), -np.inf)


def _sweep(fit: _Fit, sample: _Sample, steps: tuple[float, ...], pool: Pool) -> Sweep:
    model = fit.model
    return sweep(sample.cells, sample.weights, model.slopes, model.cuts, fit.sites, steps, pool)


def _improve(fit: _Fit, sample: _Sample, until: tuple[int, float], pool: Pool) -> _Fit:
    """Alternate sweeps over the rows with steps of the columns. The sites change in place."""
    (most, tolerance), sites, n = until, fit.sites, fit.model.size
    variance = _PRIOR_VARIANCE * np.eye(n)
    counts = fit.model.levels.counts.sum(axis=1)
    shares, columns = sample.weights / sample.weights.sum(dtype=float), fit.model.levels.varied
    damping, last = np.ones((len(counts), 1)), np.zeros(1)
    for number in range(most):
        (means, covariances), sums, value = _sweep(fit, sample, (0.8,) * (1 + (number == 0)), pool)
        old = fit.model
        slopes, cuts, uncertainty = _newton(old, sums, np.linalg.inv(variance))
        # A column that steps back and forth takes shorter steps.
        step = np.column_stack([slopes - old.slopes, cuts - old.cuts])
        back = (step * last).sum(axis=1, keepdims=True) < -0.5 * np.sum(last**2, axis=-1)[..., None]
        damping, last = np.where(back, 0.5 * damping, np.minimum(1.1 * damping, 1)), step
        slopes, cuts = old.slopes + damping * step[:, :n], old.cuts + damping * step[:, n:]
        slopes[~columns] = 0
        # Parameter expansion: give the traits mean 0 and covariance I, which EM does only slowly.
        centre = shares @ means
        spread = (means.T * shares) @ means + np.tensordot(shares, covariances, 1)
        sizes, axes = np.linalg.eigh(spread - np.outer(centre, centre))
        root, shift = (axes * np.sqrt(sizes)) @ axes.T, slopes @ centre  # a root that does not turn
        sites[:, 1] -= sites[:, 0] * shift.astype(np.float32)[sample.cells.indices]
        cuts = np.where(cuts < FAR, cuts - shift[:, None], FAR)
        fit = _Fit(replace(old, slopes=slopes @ root, cuts=cuts), sites, value)
        moments = slopes.T @ slopes + uncertainty[columns].sum(axis=0)
        variance = (moments + _PRIOR_COLUMNS * _PRIOR_VARIANCE * np.eye(n)) / (
            columns.sum() + _PRIOR_COLUMNS
        )
        if number > 1 and _distance(old.loadings, fit.model.loadings, counts) < tolerance:
            break
    return fit


def _distance(before: Array, after: Array, counts: Array) -> float:
    """Return the root mean square change in the cells' loadings, apart from a rotation."""
    left, _, right = np.linalg.svd((before.T * counts) @ after)
    change = ((before @ left @ right - after) ** 2).sum(axis=1)
    return float(np.sqrt(np.average(change, weights=counts)))


def _newton(model: GradedModel, sums: ColumnSums, precision: Array) -> tuple[Array, Array, Array]:
    """Return each column's slopes and cuts after a step, and the covariance of its slopes."""
    count, width = model.levels.shares.shape
    sums = sums._replace(
        cross=sums.cross.reshape(count, width + 1, -1), cuts=sums.cuts.reshape(count, width + 1, 3)
    )
    parts = []
    for first in range(0, count, _COLUMNS_AT_ONCE):
        own = slice(first, first + _COLUMNS_AT_ONCE)
        some = ColumnSums._make(values[own] for values in sums)
        prior = _PRIOR_CELLS * model.levels.shares[own]
        parts.append(_step(model.slopes[own], model.cuts[own], some, precision, prior))
    slopes, cuts, covariances = map(np.concatenate, zip(*parts, strict=True))
    return slopes, cuts, covariances


def _step(
    slopes: Array, cuts: Array, sums: ColumnSums, precision: Array, prior: Array
) -> tuple[Array, Array, Array]:
    n, real = slopes.shape[1], cuts < FAR
    below = np.ones((len(cuts), cuts.shape[1] + 2))
    below[:, 0], below[:, 1:-1] = 0, (1 + np.tanh(cuts / 4)) / 2
    density = below[:, 1:-1] * (1 - below[:, 1:-1]) / 2
    mass = np.maximum(np.diff(below), 1e-12)
    ratio = prior / mass
    pull = sums.by_means[:, :n] + np.einsum("jab,jb->ja", unpack(sums.by_covariances, n), slopes)
    gradient = np.column_stack(
        [pull - slopes @ precision, real * (sums.cuts[:, 1:-1, 0] - density * np.diff(ratio))]
    )
    ratio /= mass
    places = n + np.arange(cuts.shape[1])
    curvature = np.zeros((*gradient.shape, gradient.shape[1]))
    curvature[:, :n, :n] = unpack(sums.information, n) + precision
    curvature[:, n:, :n] = -sums.cross[:, 1:-1, :n] * real[..., None]
    curvature[:, :n, n:] = curvature[:, n:, :n].mT
    own = sums.cuts[:, 1:-1, 1] + density**2 * (ratio[:, :-1] + ratio[:, 1:])
    curvature[:, places, places] = own + 0.01
    coupling = sums.cuts[:, 1:-2, 2] + density[:, :-1] * density[:, 1:] * ratio[:, 1:-1]
    coupling *= real[:, 1:]
    curvature[:, places[1:], places[:-1]] = curvature[:, places[:-1], places[1:]] = -coupling
    covariance = np.linalg.inv(curvature)
    step = _STEP * np.einsum("jab,jb->ja", covariance, gradient)
    step /= np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
    moved = cuts + step[:, n:]
    gaps = np.maximum(np.diff(moved), np.maximum(0.3 * np.diff(cuts), 1e-4))
    moved[:, 1:] = moved[:, :1] + np.cumsum(gaps, axis=1)
    return slopes + step[:, :n], np.where(real, moved, FAR), covariance[:, :n, :n]
