import made
import numpy as np
import pandas as pd
import pytest

import catmc
from catmc import Completer, InputError

TABLE = made.holed(made.survey(200, 6))


def test_draws_keep_answers_and_differ_in_holes():
    model = Completer(quick=True).fit(TABLE)
    draws = model.sample(TABLE, 3)
    for table in draws:
        pd.testing.assert_frame_equal(table.mask(TABLE.isna()), TABLE)
        assert table.isin([1, 2, 3, 4, 5]).all().all()
    assert not draws[0].equals(draws[1])
    assert Completer(quick=True, n_jobs=1).fit(TABLE).sample(TABLE, 3)[2].equals(draws[2])


def test_a_few_new_rows_borrow_from_the_fitted_ones():
    answers = np.arange(300) % 4
    model = Completer(quick=True).fit(pd.DataFrame({"a": answers, "b": answers}))
    draws = model.draws(pd.DataFrame({"a": [0, 3], "b": [np.nan, np.nan]}), 50)[2]
    assert (draws == [0, 3]).mean() > 0.8


def test_pooled_intervals_cover_under_holes_that_depend_on_a_number():
    def population(rows, rng):
        age = rng.normal(size=rows)
        trait = age + rng.normal(size=rows)
        answers = np.digitize(
            trait[:, None] + rng.normal(0, 0.5, (rows, 2)), [-1.5, -0.5, 0.5, 1.5]
        )
        return age, answers

    def estimates(answers):
        y, x = (answers - answers.mean(axis=0)).T
        slope = x @ y / (x @ x)
        return [answers[:, 0].mean(), slope], [
            y.var() / len(y),
            np.sum((x * (y - slope * x)) ** 2) / (x @ x) ** 2,
        ]

    rng = np.random.default_rng(0)
    truth, covered = estimates(population(400_000, rng)[1])[0], []
    for seed in range(80):
        age, answers = population(300, rng)
        holes = rng.random(answers.shape) < 1 / (1 + np.exp(1 - age[:, None]))
        table = pd.DataFrame(answers).mask(holes).assign(age=age)
        model = Completer(max_iter=1, quick=True, random_state=seed, n_jobs=1).fit(table)
        rows, columns, draws = model.draws(table, 10)
        completed = np.repeat(answers[None], 10, axis=0)
        completed[:, rows, columns] = draws
        pooled = catmc.pool(*zip(*map(estimates, completed), strict=True))
        covered.append((pooled.low < truth) & (truth < pooled.high))
    assert np.mean(covered, axis=0).min() > 0.88


def test_the_convex_method_points_to_the_default_one():
    with pytest.raises(InputError, match=r"catmc\.Completer"):
        catmc.ConvexCompleter().fit(TABLE).sample(TABLE)
