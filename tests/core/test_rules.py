import numpy as np
import pytest

from catmc.methods import rules, scores


def sample(count, seed):
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.full(6, 0.7), count)
    return chances, (rng.random((count, 1)) > chances.cumsum(axis=1)).sum(axis=1)


def test_the_median_minimises_absolute_error():
    chances, _ = sample(500, 0)
    errors = chances @ np.abs(np.arange(6)[:, None] - np.arange(6))
    assert (rules.median(chances) == errors.argmin(axis=1)).all()
    assert (rules.decide(chances, "median", np.zeros(500, bool)) == chances.argmax(axis=1)).all()


@pytest.mark.parametrize("ordered", [False, True])
def test_sets_cover_at_their_level_even_when_probabilities_are_overconfident(ordered):
    (first, truth), (second, later) = sample(20_000, 1), sample(20_000, 2)
    first, second = (p**2 / (p**2).sum(axis=1, keepdims=True) for p in (first, second))
    flags = np.full(20_000, ordered)
    calibration = np.sort(scores.of_truth(rules.conformity(first, flags), truth))
    inside = rules.sets(second, flags, calibration, 0.9)
    assert scores.of_truth(inside, later).mean() == pytest.approx(0.9, abs=0.01)
    pieces = (np.diff(inside.astype(int), prepend=0) == 1).sum(axis=1)
    assert (pieces.max() == 1) == ordered


def test_with_no_calibration_a_set_is_every_real_category():
    inside = rules.sets(np.array([[0.9, 0.1, 0]]), np.ones(1, bool), np.zeros(0), 0.9)
    assert inside.tolist() == [[True, True, False]]
