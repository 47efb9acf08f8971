"""The simulator follows equation 1 and its sampling rule."""

import numpy as np
import pytest
from scipy.stats import chisquare

from catmc import InputError, theory
from catmc.links import CumulativeProbit, mood_link

LINK = CumulativeProbit([-1, 0, 1.5])


def test_scores_have_the_rank_and_bound_asked_for():
    simulation = theory.simulate((60, 40), 3, LINK, 500, bound=2)
    latent = simulation.latent()
    assert np.linalg.matrix_rank(latent) == 3
    assert 1.9 < np.abs(latent).max() <= 2
    assert simulation.nuclear_norm == pytest.approx(np.linalg.norm(latent, "nuc"))


@pytest.mark.parametrize(("link", "bound"), [(LINK, 2), (mood_link(5), (1, 5))])
def test_categories_follow_the_link(link, bound):
    simulation = theory.simulate((400, 300), 2, link, 60_000, bound=bound)
    rows, columns, categories = simulation.observations().cells.triples()
    scores = simulation.latent()[rows, columns]
    for part in (scores < np.median(scores), scores >= np.median(scores)):
        expected = link.probabilities(scores[part]).sum(axis=0)
        counts = np.bincount(categories[part], minlength=link.levels)
        assert not counts[expected == 0].any()
        assert chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


@pytest.mark.parametrize("sampling", ["bernoulli", "heavy-tailed"])
def test_cells_are_observed_with_the_stated_probabilities(sampling):
    simulation = theory.simulate((900, 500), 2, LINK, 60_000, sampling=sampling, block_cells=9000)
    chances = np.minimum(1, np.outer(simulation.row_weights, simulation.column_weights))
    cells = simulation.observations().cells
    seen = cells.codes() >= 0
    assert chances.sum() == pytest.approx(60_000)
    assert seen.sum() == len(cells)
    for axis in (0, 1, None):
        spread = np.sqrt((chances * (1 - chances)).sum(axis) + 1)
        assert np.abs((seen - chances).sum(axis) / spread).max() < 4.5
    busiest = np.sort(seen.sum(axis=0))[-50:].sum() / len(cells)
    assert busiest > 0.4 if sampling == "heavy-tailed" else busiest < 0.13


@pytest.mark.parametrize("sampling", ["bernoulli", "heavy-tailed"])
def test_every_cell_can_be_observed(sampling):
    assert len(theory.simulate((30, 20), 2, LINK, 600, sampling=sampling).observations()) == 600


def test_blocks_are_the_observations_in_any_order():
    simulation = theory.simulate((300, 200), 2, LINK, 9000, block_cells=2000, random_state=4)
    assert simulation.n_blocks == 5
    backwards = [simulation.block(number) for number in (4, 3, 2, 1, 0)]
    joined = np.concatenate(backwards[::-1], axis=1)
    np.testing.assert_array_equal(joined, simulation.observations().cells.triples())
    np.testing.assert_array_equal(joined, np.concatenate(list(simulation.blocks()), axis=1))


def test_unknown_sampling_is_refused():
    with pytest.raises(InputError, match="heavy-tailed"):
        theory.simulate((5, 5), 1, LINK, 5, sampling="zipf")
