"""Two threads against one on MovieLens 1M, in alternating runs, since one pair is too noisy."""

from dataclasses import replace

import numpy as np

from benchmarks.ratings import ratings_split

PAIRS = 11


def run(bench):
    train, test = ratings_split(bench, "ml1m")
    outs = {threads: bench.scratch / f"{threads}.npy" for threads in (1, 2)}

    def seconds(threads):
        own = replace(bench, threads=threads)
        result = own.run("catmc", "ours/default.py", train=train, test=test, out=outs[threads])
        return result["seconds"]

    ratios = [seconds(1) / seconds(2) for _ in range(PAIRS)]
    print(f"Speed-up: median {np.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}")
    print("Identical probabilities:", np.array_equal(*map(np.load, outs.values())))
