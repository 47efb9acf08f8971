"""The convex estimator on five million cells of a generated 50,000 x 20,000 matrix of rank 10."""

import numpy as np

from benchmarks.ratings import write_split
from benchmarks.suites.convex import LINK, ratings, unit_of_time
from catmc.theory import simulate

USUAL = False
HELD = 50_000


def run(bench):
    truth = simulate((50_000, 20_000), 10, LINK, 5_010_000 + HELD, sampling="heavy-tailed")
    lines = np.column_stack(truth.observations().cells.triples())
    lines = np.random.default_rng(0).permutation(lines)
    train, test = write_split(bench, "large", lines[HELD:], lines[:HELD])
    ratings(bench, "large", train, test, unit_of_time(bench))
