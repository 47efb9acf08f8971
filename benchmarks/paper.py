"""The paper's procedure: fit a link on a training sample, then solve equation 4 with it."""

import numpy as np

from catmc import ConvexCompleter
from catmc.data.splitting import random_cells
from catmc.links import MultinomialLogit


def fit_link(ratings, rng, threads, sample=5000):
    """Regress `sample` of the ratings on their scores in a fit that did not see them."""
    held = random_cells(len(ratings), sample, rng)
    rows, columns, categories = ratings.cells.select(held).triples()
    counts = np.bincount(categories)
    neutral = MultinomialLogit(np.log(counts), np.arange(len(counts)))
    first = ConvexCompleter(link=neutral, bound=np.inf, tol=1e-2, n_jobs=threads)
    first.fit(ratings.select(~held))
    scores = first.latent(ratings.rows.ids[rows], ratings.columns.ids[columns])
    return MultinomialLogit.fit(scores, categories)
