"""The MovieLens splits, as CSV files of user, item and rating."""

import numpy as np

from catmc.datasets.movielens import load_movielens

# The release, and how many of its ratings are held out.
SPLITS = {"ml100k-u1": ("100k", 20_000), "ml100k-95": ("100k", 5_000), "ml1m": ("1m", 100_021)}


def ratings_split(bench, name):
    """The paths of the train and test files: from the data folder, or split from a download.

    A downloaded u1 is GroupLens's own split. The others are drawn at random, so their figures
    differ a little from those on the reference data.
    """
    if folder := bench.find(f"ratings/{name}"):
        return folder / "train.csv.gz", folder / "test.csv.gz"
    release, held = SPLITS[name]
    table = load_movielens(release)
    lines = np.column_stack([table[column] for column in ("user", "item", "rating")])
    if name != "ml100k-u1":
        lines = np.random.default_rng(0).permutation(lines)
    return write_split(bench, name, lines[held:], lines[:held])


def write_split(bench, name, train, test):
    """Write two (lines, 3) arrays to the scratch folder, and return their paths."""
    paths = bench.scratch / f"{name}-train.csv", bench.scratch / f"{name}-test.csv"
    for path, lines in zip(paths, (train, test), strict=True):
        np.savetxt(path, lines, "%d", ",", header="user,item,rating", comments="")
    return paths
