"""`Completer().fit(table).factors()`, with scores and standard errors, after one warm-up.

folder: a reference table. factors: how many, or "auto". out: an .npz file for the results.
quick: if given, `Completer(quick=True)`, whose factors are the same.
"""

import time
from pathlib import Path

import numpy as np

import catmc
from benchmarks import tables
from benchmarks.adapter import arguments, report, timed


def run(table, n, threads, quick):
    model = catmc.Completer(quick=quick, n_jobs=threads).fit(table)
    start = time.process_time()
    found = model.factors(n)
    results = {"scores": found.scores, "errors": found.std_errors, "loadings": found.loadings}
    if n == 1:
        results["discriminations"] = found.discriminations
    return results, time.process_time() - start


if __name__ == "__main__":
    given = arguments()
    n = None if given["factors"] == "auto" else int(given["factors"])
    job = tables.load(Path(given["folder"]))[0], n, int(given["threads"]), "quick" in given
    run(*job)
    with timed():
        results, seconds = run(*job)
    report(factors=results["scores"].shape[1], factors_cpu_seconds=seconds)
    np.savez(given["out"], **results)
