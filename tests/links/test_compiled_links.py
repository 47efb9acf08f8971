"""Each kernel's copy of a link, against the definition in `catmc.links`."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logit, softmax

from catmc.links import CumulativeLogit, MultinomialLogit
from catmc.methods.chained import equation
from catmc.methods.convex import ordered, unordered
from catmc.methods.factors import cellwise
from catmc.methods.factors.cellwise import CUMULATIVE, MULTINOMIAL, UNORDERED, PackedLinks, Sums
from catmc.methods.factors.gaussians import Gaussians
from catmc.methods.traits import propagation
from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed, group, pointers_of
from catmc.runtime.pool import Pool

ROWS, SIZE, WIDTH, STEEPNESS = 37, 3, 32, 1.8
SCALES = [  # kind, levels, style group
    (MULTINOMIAL, 5, 0),
    (MULTINOMIAL, 2, -1),
    (MULTINOMIAL, 19, -1),
    (CUMULATIVE, 4, 1),
    (CUMULATIVE, 11, -1),
    (UNORDERED, 3, -1),
]


def nodes(count):
    points, weights = np.polynomial.hermite_e.hermegauss(count)
    return points, weights / weights.sum()


def factor_model(scales, spread):
    """Random factors and links, with a long run of one scale and then every scale mixed."""
    rng = np.random.default_rng(len(scales))
    order = np.append(np.zeros(21, int), rng.permutation(np.arange(12) % len(scales)))
    kinds, levels, groups = np.array(scales, np.int32)[order].T.copy()
    slots = pointers_of(np.where(kinds == UNORDERED, levels, 1))
    inside = np.arange(WIDTH) < levels[:, None]
    intercepts, slopes = (lanes.pad(rng.normal(0, 0.7, inside.shape) * inside) for _ in range(2))
    offsets = rng.normal(size=slots[-1]).astype(np.float32)
    rows, columns = (
        Gaussians.around(rng.normal(0, 0.7, (count, SIZE)), spread * np.eye(SIZE))
        for count in (ROWS, slots[-1])
    )
    row_of, column_of = np.array(
        np.nonzero(rng.random((ROWS, len(kinds))) < 0.9), np.int32, order="C"
    )
    return SimpleNamespace(
        links=PackedLinks(kinds, levels, slots, groups, intercepts, slopes, offsets, STEEPNESS),
        styles=lanes.pad(rng.normal(0, 0.3, (ROWS, 2, WIDTH))),
        rows=rows,
        columns=columns,
        row_of=row_of,
        column_of=column_of,
        truth=rng.integers(levels[column_of]).astype(np.uint8),
    )


def defined(model, row, column, shift=0.0):
    """Return a cell's link, with its logits shifted, and its score's mean and deviation."""
    links = model.links
    kind, levels, slot = links.kinds[column], links.levels[column], links.slots[column]
    means = model.columns.means[slot : links.slots[column + 1]] @ model.rows.means[row]
    if kind == UNORDERED:
        return MultinomialLogit(links.offsets[slot : slot + levels] + means, 0 * means), 0.0, 0.0
    style = model.styles[row, links.groups[column]] * (links.groups[column] >= 0)
    logits = (links.intercepts[column] + style)[:levels].astype(float) + shift
    if kind == MULTINOMIAL:
        link = MultinomialLogit(logits, links.slopes[column, :levels])
    else:
        link = CumulativeLogit(logit(softmax(logits).cumsum()[:-1]), STEEPNESS)
    variance = model.columns.moments[slot] @ model.rows.moments[row] - means[0] ** 2
    return link, means[0], np.sqrt(max(variance, 1e-3))


def predicted(model):
    out = np.zeros((len(model.truth), model.links.levels.max()))
    sides = model.rows, model.styles, model.columns
    cellwise.predict(model.row_of, model.column_of, *sides, model.links, out, WIDTH)
    return out


def accumulated(model, by_row):
    """Return the sums, the loss, and for rows each score's gradient."""
    slots, ids = model.links.slots, (model.row_of, model.column_of)
    owners = ROWS if by_row else len(slots) - 1
    cells = group(*(ids if by_row else ids[::-1]), model.truth, owners)
    logit_sums = lanes.zeros(2, 2 * ROWS, WIDTH) if by_row else lanes.zeros(4, owners, WIDTH)
    sums = Sums(*Gaussians.zeros(ROWS if by_row else slots[-1], SIZE), logit_sums)
    gradients = np.zeros(np.diff(slots)[model.column_of].sum() * by_row, np.float32)
    sides = model.rows, model.styles, model.columns
    loss = cellwise.accumulate(
        cells, by_row, 0, owners, *sides, model.links, sums, gradients, WIDTH
    )
    return sums, loss, gradients


@pytest.mark.parametrize(("scales", "spread"), [(SCALES, 0.0), (SCALES[:-1], 0.3)])
def test_the_factors_predict_the_mean_of_the_link(scales, spread):
    model, (points, weights) = factor_model(scales, spread), nodes(60)
    for found, row, column in zip(predicted(model), model.row_of, model.column_of, strict=True):
        link, mean, deviation = defined(model, row, column)
        wanted = weights @ link.probabilities(mean + deviation * points)
        wanted = np.pad(wanted, (0, len(found) - len(wanted)))
        np.testing.assert_allclose(found, wanted, atol=2e-3 if spread else 2e-4)


@pytest.mark.parametrize(("scales", "spread"), [(SCALES, 0.0), (SCALES[:-1], 0.03)])
def test_the_factors_sum_the_loss_and_the_derivatives_of_the_link(scales, spread):
    model, (points, weights) = factor_model(scales, spread), nodes(3)
    slots = model.links.slots
    loss, gradients = 0.0, []
    by_row, by_column = (Gaussians.zeros(count, SIZE) for count in (ROWS, slots[-1]))
    for row, column, y in zip(model.row_of, model.column_of, model.truth, strict=True):
        link, mean, deviation = defined(model, row, column)
        x, own = mean + deviation * points, slice(slots[column], slots[column + 1])
        loss -= weights @ link.log_probabilities(x)[:, y]
        if model.links.kinds[column] == UNORDERED:
            p = link.probabilities(0.0)
            g, h = (np.arange(len(p)) == y) - p, p * (1 - p)
        else:
            g = np.array([weights @ link.log_derivatives(x)[:, y]])
            change = link.log_derivatives(x - 1e-4) - link.log_derivatives(x + 1e-4)
            h = np.array([weights @ change[:, y] / 2e-4])
        if model.links.kinds[column] == MULTINOMIAL:  # Stein's lemma, on the same three nodes
            h = np.array([-weights * points @ link.log_derivatives(x)[:, y] / deviation])
        gradients.extend(g)
        pull = g + h * (model.columns.means[own] @ model.rows.means[row])
        by_row.means[row] += pull @ model.columns.means[own]
        by_row.moments[row] += h @ model.columns.moments[own]
        by_column.means[own] += np.outer(pull, model.rows.means[row])
        by_column.moments[own] += np.outer(h, model.rows.moments[row])
    for side, wanted in ((True, by_row), (False, by_column)):
        sums, found, slopes = accumulated(model, side)
        assert found == pytest.approx(loss, rel=1e-4)
        np.testing.assert_allclose(sums.linear, wanted.means, atol=5e-3, rtol=1e-3)
        np.testing.assert_allclose(sums.precision, wanted.moments, atol=5e-3, rtol=1e-3)
        np.testing.assert_allclose(slopes, gradients if side else [], atol=1e-3)


def test_the_factors_sum_the_gradient_in_the_logits():
    model, (points, weights) = factor_model(SCALES, 0.03), nodes(3)
    links = model.links
    styles, intercepts = np.zeros((ROWS, 2, WIDTH)), np.zeros(links.intercepts.shape)
    slopes = np.zeros(links.slopes.shape)
    for row, column, y in zip(model.row_of, model.column_of, model.truth, strict=True):
        levels = links.levels[column]
        if links.kinds[column] == UNORDERED or levels == 2:
            continue
        link, mean, deviation = defined(model, row, column)
        x = mean + deviation * points
        errors = (np.arange(levels) == y) - link.probabilities(x)
        if links.kinds[column] == MULTINOMIAL:
            slopes[column, :levels] += weights * x @ errors
        else:
            moved = (defined(model, row, column, 1e-6 * unit)[0] for unit in np.eye(levels))
            rises = [one.log_probabilities(x) - link.log_probabilities(x) for one in moved]
            errors = np.array(rises)[:, :, y].T / 1e-6
        intercepts[column, :levels] += weights @ errors
        if links.groups[column] >= 0:
            styles[row, links.groups[column], :levels] += weights @ errors
    by_row, by_column = (accumulated(model, side)[0].logit_sums for side in (True, False))
    np.testing.assert_allclose(by_row[0], styles.reshape(-1, WIDTH), atol=1e-3)
    np.testing.assert_allclose(by_column[::2], [intercepts, slopes], atol=1e-3)


@pytest.mark.parametrize("in_order", [True, False])
def test_the_convex_loss_is_the_multinomial_link(in_order):
    rng, count = np.random.default_rng(0), 70
    levels, steps = np.array([2, 7, 4], np.int32), np.array([1.0, 0.4, 2.0])
    intercepts, offsets = rng.normal(size=(3, 7)), rng.normal(size=count)
    links = ordered.Links(np.exp(intercepts), intercepts, steps, levels, offsets)
    columns = rng.integers(3, size=count).astype(np.int32)
    truth = rng.integers(levels[columns]).astype(np.uint8)
    places = pointers_of(np.where(in_order, 1, levels[columns]))
    cells = ordered.CellList(np.arange(count, dtype=np.int32), columns, truth, places[:-1])
    x, slopes = rng.normal(0, 3, places[-1]), np.zeros(places[-1])
    sums, work = np.zeros((3, 7, 2)), ordered.scratch(7)
    if in_order:
        found = ordered.moments(cells, links, x, slopes, 0 * slopes, sums, True, work)
    else:
        found = unordered.moments(cells, links, x, slopes, sums, work)
    loss, wanted, shares = 0.0, [], np.zeros((3, 7))
    for cell, (j, y) in enumerate(zip(columns, truth, strict=True)):
        own, logits = x[places[cell] : places[cell + 1]], intercepts[j, : levels[j]]
        if in_order:
            link = MultinomialLogit(logits, steps[j] * np.arange(levels[j]))
            p = link.probabilities(own[0] + offsets[cell])
            wanted.append(-link.log_derivatives(own[0] + offsets[cell])[y])
        else:
            p = MultinomialLogit(logits, own).probabilities(steps[j])
            wanted.extend(steps[j] * (p - (np.arange(levels[j]) == y)))
        loss -= np.log(p[y])
        shares[j, : levels[j]] += p
    assert found == pytest.approx(loss, rel=1e-12)
    np.testing.assert_allclose(slopes, wanted, atol=1e-11)
    np.testing.assert_allclose(sums[:, :, 0], shares, atol=1e-11)


def test_a_chained_equation_predicts_by_the_multinomial_link():
    link = MultinomialLogit([0.3, -0.5, 0.9, 0.0], [-1.0, 0.2, 0.5, 1.4])
    z = np.random.default_rng(0).normal(0, 3, 300)
    features = lanes.pad(np.stack([equation.chunked(z), equation.chunked(1 + 0 * z)], axis=1))
    unused = np.zeros((0, 0), np.float32)
    regression = equation.Equation(
        coding=link.slopes[:, None].astype(np.float32),
        pointers=np.arange(6),
        inputs=np.array([0, 1, 1, 1, 1]),  # z, and then a constant for each level
        products=np.zeros((0, 2), np.intp),
        target=unused,
        seen=unused,
        precision=np.zeros(5, np.float32),
        inverse=unused,
    )
    parameters = np.float32([1, *link.intercepts])
    found = equation.predict(regression, parameters, features, np.arange(len(z)))
    np.testing.assert_allclose(found, link.probabilities(z), atol=1e-5)


@pytest.mark.parametrize("category", range(4))
def test_the_traits_evidence_for_one_cell_is_the_mean_of_the_cumulative_link(category):
    link, (points, weights) = CumulativeLogit([-1.5, 0.2, 2.0], 1.3), nodes(60)
    cell = Compressed(np.array([0, 1]), np.zeros(1, np.int32), np.array([category], np.uint8))
    parameters = np.array([[link.slope]]), link.thresholds[None]
    swept = propagation.sweep(
        cell, np.ones(1), *parameters, propagation.new_sites(1), (1.0, 1.0), Pool()
    )
    wanted = weights @ link.probabilities(points)[:, category]
    assert np.exp(swept.log_likelihood) == pytest.approx(wanted, abs=1.2e-3)
