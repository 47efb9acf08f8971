"""The compiled kernels against plain formulas and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.data.vocabulary import Vocabulary
from catmc.methods.blend import network
from catmc.methods.blend.member import RowValues
from catmc.methods.blend.network import Network
from catmc.methods.blend.weights import Evidence, mend_ties, weigh
from catmc.methods.factors import local
from catmc.methods.factors.checkpoint import Stages
from catmc.methods.factors.fit import Settings
from catmc.methods.factors.gaussians import Gaussians, newton, pack, unpack
from catmc.methods.rows import Rows
from catmc.runtime import lanes
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import Pool


@pytest.mark.parametrize("size", [1, 5, 33])
def test_newton_solves_each_gaussian(size):
    rng = np.random.default_rng(size)
    roots = rng.normal(size=(21, size, size))
    precisions, linear = roots @ roots.mT, rng.normal(size=(21, size))
    new, total = Gaussians(lanes.pad(linear), pack(precisions)), np.zeros(size * (size + 1) // 2)
    prior = pack(np.eye(size))
    volume = newton(*new, lanes.pad(0 * linear), size, prior, 0 * prior, 1.0, total)
    covariances = np.linalg.inv(precisions + np.eye(size))
    means = np.einsum("nab,nb->na", covariances, linear)
    np.testing.assert_allclose(new.means[:, :size], means, atol=1e-4)
    moments = covariances + means[:, :, None] * means[:, None]
    np.testing.assert_allclose(unpack(new.moments, size), moments, atol=2e-4)
    np.testing.assert_allclose(unpack(total, size), covariances.sum(axis=0), atol=1e-3)
    assert volume == pytest.approx(np.linalg.slogdet(covariances)[1].sum(), rel=1e-4)


def test_a_newton_step_stays_in_its_trust_region():
    new, metric = (
        Gaussians(lanes.pad(np.array([[300.0, 400.0]])), pack(np.eye(2)[None])),
        pack(np.eye(2)),
    )
    newton(*new, lanes.zeros(1, 16), 2, 0 * metric, metric, 1.0, np.zeros(3))
    np.testing.assert_allclose(new.means[0, :2], [0.6, 0.8], rtol=1e-5)


def fitted(link, levels, ordered=True):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(80, 1)) * rng.normal(size=21) + rng.normal(size=(80, 21))
    codes = (expit(scores) * levels).astype(np.int16)
    codes[rng.random(codes.shape) < 0.1] = -1
    cells = Cells.from_codes(codes, Layout.uniform(21, levels, ordered))
    return cells, local.solve(
        Dataset(cells), None, Settings(link, max_rank=3), 0, Pool(), Monitor(), Stages()
    ).model


def plain_probabilities(model, link, rows, columns, nodes):
    """(cells, nodes, levels) from the formulas, and the quadrature's weights."""
    side, levels = model.columns, model.layout.width
    mean = np.einsum("ca,ca->c", model.means[rows], side.factors.means[columns], dtype=float)
    square = np.einsum("ca,ca->c", model.moments[rows], side.factors.moments[columns], dtype=float)
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    x = (mean[:, None] + np.sqrt(square - mean**2)[:, None] * points)[:, :, None]
    links = side.link.by_column
    logits = (links.intercepts[columns] + model.rows.styles[rows, 0])[:, None, :levels].astype(
        float
    )
    if link == "multinomial":
        return softmax(
            logits + links.slopes[columns, None, :levels] * x, 2
        ), weights / weights.sum()
    below = expit(logit(softmax(logits, 2).cumsum(2)[:, :, :-1]) - 1.8 * x)
    return np.diff(below, prepend=0, append=1), weights / weights.sum()


@pytest.mark.parametrize("levels", [2, 5, 19])
@pytest.mark.parametrize("link", ["multinomial", "cumulative"])
def test_probabilities_and_loss_follow_the_formulas(link, levels):
    cells, model = fitted(link, levels)
    rows, columns, truth = cells.triples()
    chances, weights = plain_probabilities(model, link, rows, columns, 60)
    np.testing.assert_allclose(
        model.probabilities(rows, columns, Pool()), weights @ chances, atol=3e-3
    )
    chances, weights = plain_probabilities(model, link, rows, columns, 3)
    loss = -(np.log(chances[np.arange(len(truth)), :, truth]) @ weights).sum()
    assert model.columns.row_sums(cells.by_row, model.rows)[1] == pytest.approx(loss, rel=1e-4)


@pytest.mark.parametrize(
    ("link", "ordered"), [("multinomial", True), ("cumulative", True), ("multinomial", False)]
)
def test_row_sums_are_the_gradient_of_the_expected_loss(link, ordered):
    cells, model = fitted(link, 5, ordered)
    side, size, row = model.columns, model.columns.size, cells.take_rows(np.array([3])).by_row
    state = Rows(Vocabulary.range(80), Dataset(cells), model).take(np.array([3])).model.rows
    mean = state.factors.means[:, :size].astype(float)
    covariance = unpack(state.factors.moments[0], size) - mean.T @ mean

    def at(shift=0.0, style=0.0):
        factors = Gaussians.around(mean + shift, covariance)
        return side.row_sums(
            row, state._replace(factors=factors, styles=lanes.pad(state.styles + style))
        )

    sums, _ = at()
    gradient = sums.linear[0, :size] - unpack(sums.precision[0], size) @ mean[0]
    differences = [(at(-step)[1] - at(step)[1]) / 0.02 for step in 0.01 * np.eye(size)]
    np.testing.assert_allclose(gradient, differences, atol=0.1, rtol=0.05)
    if ordered:
        differences = [(at(0, -step)[1] - at(0, step)[1]) / 0.02 for step in 0.01 * np.eye(5, 16)]
        np.testing.assert_allclose(sums.logit_sums[0, 0, :5], differences, atol=5e-3)


def test_the_network_climbs_the_gradient_of_what_it_predicts():
    rng = np.random.default_rng(0)
    layout = replace(Layout.uniform(3, 2), column_scale=np.arange(3), levels=np.array([2, 18, 3]))
    codes = np.array([[1, 17, 2], [0, -1, 1], [-1, 4, 0]], np.int16)
    rows, columns = (part.astype(np.int32) for part in np.nonzero(codes >= 0))
    wiring, length = network.wire(layout, np.array([[1, 2], [0, 2], [0, 1]]))
    arrays = lanes.zeros(5, 47 * 64 + length)
    arrays[0] = rng.normal(0, 0.2, arrays.shape[1])

    def view(flat):
        return Network(flat[: 47 * 64].reshape(47, 64), flat[47 * 64 :], wiring)

    def likelihood(flat):
        out = np.zeros((len(rows), 18), np.float32)
        member = network.NetworkMember(layout, view(flat.astype(np.float32)))
        member.predict(RowValues(codes, layout), rows, columns, out)
        return np.log(out[np.arange(len(rows)), codes[rows, columns]], dtype=float).sum()

    weights = view(arrays[0])
    data = codes, codes, layout.starts
    network._epoch(weights, view(arrays[1]), arrays, *data, weights.scratch(18), 3, 0, 0.0, 0.0)
    for step in rng.normal(0, 1e-4, (5, arrays.shape[1])):
        difference = (likelihood(arrays[0] + step) - likelihood(arrays[0] - step)) / 2
        assert arrays[2] @ step == pytest.approx(difference, abs=1e-5)  # Adam's first mean


def evidence_of(lifts, truth):
    """Cells of one column whose categories are equally frequent."""
    cells, members, levels = lifts.shape
    base = np.full(cells * levels, -np.log(levels), np.float32)
    flat = lifts.transpose(1, 0, 2).reshape(members, -1).astype(np.float32)
    return Evidence(np.zeros(cells, int), np.full(cells, levels), truth, truth < 0, base, flat)


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_near_ties_are_drawn_together_only_if_they_are_noise(noise):
    rng = np.random.default_rng(0)
    logits = np.tile([0.0, 0.0, -2.0], (20_000, 1))
    logits[::2, 1] = -2
    truth = (rng.random((20_000, 1)) > softmax(logits, 1).cumsum(axis=1)[:, :-1]).sum(axis=1)
    logits[1::2, 0] += noise * rng.normal(size=10_000)
    evidence = evidence_of(logits[:, None], truth)
    before = evidence.pooled(np.ones((1, 1)))
    ties, after = mend_ties(evidence, before)
    assert (ties is None) == (noise == 0)
    before, after = before.reshape(-1, 3), after.reshape(-1, 3)
    right = (after.argmax(axis=1) == truth)[1::2].mean()
    errors = [abs(one.max(axis=1)[1::2].mean() - right) for one in (before, after)]
    assert errors[1] < max(0.7 * errors[0], 0.01)


def test_short_rows_get_weights_of_their_own():
    rng = np.random.default_rng(0)
    lifts, short = rng.normal(size=(10_000, 2, 4)), np.arange(10_000) < 4000
    chances = softmax(np.where(short[:, None], lifts[:, 1], lifts[:, 0]), axis=1)
    truth = (rng.random((10_000, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    weights = weigh(replace(evidence_of(lifts, truth), short=short), np.ones(1, bool))
    np.testing.assert_allclose(weights[:, 0], np.eye(2), atol=0.07)


def test_weights_recover_the_pool_that_made_the_data():
    rng = np.random.default_rng(0)
    lifts = rng.normal(size=(20_000, 3, 4)).astype(np.float32)
    chances = softmax(0.9 * lifts[:, 0] + 0.3 * lifts[:, 1], axis=1)
    truth = (rng.random((20_000, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    weights = weigh(evidence_of(lifts, truth), np.ones(1, bool))[0, 0]
    np.testing.assert_allclose(weights[:2], [0.9, 0.3], atol=0.03)
    assert weights[2] == 0
