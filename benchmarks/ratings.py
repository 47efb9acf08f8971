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
    """Write two arrays of user, item, rating and perhaps time, and return the paths."""
    paths = bench.scratch / f"{name}-train.csv", bench.scratch / f"{name}-test.csv"
    for path, lines in zip(paths, (train, test), strict=True):
        header = ",".join(("user", "item", "rating", "time")[: lines.shape[1]])
        np.savetxt(path, lines, "%d", ",", header=header, comments="")
    return paths


def reference_split(bench, name):
    """The paths of a split that cannot be downloaded, or of a MovieLens one; None if absent."""
    if name in SPLITS or bench.find(f"ratings/{name}"):
        return ratings_split(bench, name)
    print(f"Skipped {name}: it is not in the data folder; see --data")
    return None


def timed_u1(bench):
    """The paths of the u1 split with a fourth column of times."""
    if source := bench.find("ratings/ml100k/u.data"):
        lines = np.loadtxt(source, int)
    else:
        lines = np.column_stack(load_movielens("100k").columns[:4])
    return write_split(bench, "timed", lines[20_000:], lines[:20_000])
