"""The convex estimator against cvxpy with SCS, and against softImpute.

Cases: n30, n100, n200 (small problems), ml100k, ml1m.
"""

import sys

import numpy as np

from benchmarks.ratings import ratings_split
from catmc.links import MultinomialLogit
from catmc.theory import simulate

LINK = MultinomialLogit([-1, -0.25, 0, -0.25, -1], [-2, -1, 0, 1, 2])
SPLITS = {"ml100k": "ml100k-95", "ml1m": "ml1m"}
OURS = "ours/convex.py"
FIGURES = ("gap", "iterations", "radius", "bound", "rank", "rmse", "log_loss")


def run(bench):
    for size in (30, 100, 200):
        if bench.wants(f"n{size}"):
            small_problem(bench, size)
    cases = [case for case in SPLITS if bench.wants(case)]
    unit = unit_of_time(bench) if cases else None
    for case in cases:
        ratings(bench, case, *ratings_split(bench, SPLITS[case]), unit)


def unit_of_time(bench):
    train, test = ratings_split(bench, SPLITS["ml100k"])
    name = "softImpute, four penalties, MovieLens 100K"
    return bench.run(name, "peers/softimpute.R", train=train, test=test)


def ratings(bench, case, train, test, unit):
    data = {"train": train, "test": test, "choice": bench.scratch / f"{case}.npz"}
    chosen = bench.run("choosing link, bound and radius", OURS, task="choose", **data)
    results = [unit, chosen]
    if chosen:
        results.append(bench.run("one solve", OURS, task="solve", **data))
        results.append(bench.run("one solve, bound 1.5", OURS, task="solve", bound=1.5, **data))
    results.append(bench.run("no options, tuning included", OURS, task="default", **data))
    bench.show(case, results, FIGURES)


def small_problem(bench, size):
    path = bench.find(f"convex/n{size}.npz") or generated_problem(bench, size)
    results = [
        bench.run("catmc, gap 1e-4", OURS, task="problem", problem=path, tol=1e-4),
        bench.run("catmc, gap 1e-7", OURS, task="problem", problem=path, tol=1e-7),
        # cvxpy is in catmc's own "interior" extra.
        bench.run(
            "cvxpy with SCS, 1e-4", "peers/scs.py", python=sys.executable, problem=path, tol=1e-4
        ),
    ]
    optimum = np.load(path).get("optimum") or (results[1] and results[1]["log_likelihood"])
    for result in filter(None, results) if optimum else ():
        result.figures["error"] = abs(result["log_likelihood"] / optimum - 1)
    bench.show(f"n{size}", results, ("gap", "error", "iterations", "rank"))


def generated_problem(bench, size):
    truth = simulate((size, size), 3, LINK, size * size / 2)
    rows, columns, categories = truth.observations().cells.triples()
    path = bench.scratch / f"n{size}.npz"
    link = {"intercepts": LINK.intercepts, "slopes": LINK.slopes}
    cells = {"row": rows, "column": columns, "category": categories}
    matrix = truth.latent()
    limits = {"bound": abs(matrix).max(), "radius": np.linalg.svdvals(matrix).sum()}
    np.savez(path, truth=matrix, **link, **cells, **limits)
    return path
