"""Generated ratings and tables with a known structure."""

import numpy as np
import pandas as pd

import catmc


def ratings(rows=300, columns=200, cells=6000, rank=2, levels=5, seed=0):
    """A long frame, with the noiseless score of each line."""
    rng = np.random.default_rng(seed)
    user, item = np.divmod(rng.choice(rows * columns, cells, replace=False), columns)
    left, right = rng.normal(size=(rows, rank)), rng.normal(size=(columns, rank))
    score = (left[user] * right[item]).sum(axis=1) * 2 / np.sqrt(rank)
    cuts = np.linspace(-3, 3, levels + 1)[1:-1]
    rating = 1 + np.searchsorted(cuts, score + rng.normal(size=cells))
    return pd.DataFrame({"user": user, "item": item, "rating": rating, "score": score})


def long(frame, **options):
    return catmc.Observations.from_long(frame, "user", "item", "rating", **options)


def survey(rows=400, columns=12, seed=0):
    """Whole answers from 1 to 5 on two traits, some of them reversed."""
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(rows, 2))[:, np.arange(columns) % 2] * rng.choice([-2, 2], columns)
    answers = 1 + np.searchsorted([-2, -0.7, 0.7, 2], traits + rng.normal(size=(rows, columns)))
    return pd.DataFrame(answers).add_prefix("q")


def holed(table, share=0.2, seed=1):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def chances_of(model, rows, columns, labels):
    """The probability that the model gives each label."""
    chances = model.predict_proba(rows, columns)
    known = {column: model.categories(column) for column in set(columns)}
    codes = [known[column].index(label) for column, label in zip(columns, labels, strict=True)]
    return chances[np.arange(len(codes)), codes]


def loss_on_holes(model, table, whole):
    rows, columns = np.nonzero(table.isna().to_numpy())
    labels = whole.to_numpy()[rows, columns]
    return -np.log(chances_of(model, table.index[rows], table.columns[columns], labels)).mean()
