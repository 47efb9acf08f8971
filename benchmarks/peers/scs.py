"""cvxpy with SCS on equation 4. problem: an .npz file. tol: SCS's own tolerance."""

import cvxpy as cp
import numpy as np

from benchmarks.adapter import arguments, report, timed

given = arguments()
problem = dict(np.load(given["problem"]))
intercepts, slopes, categories = problem["intercepts"], problem["slopes"], problem["category"]

with timed():
    matrix = cp.Variable(problem["truth"].shape)
    scores = matrix[problem["row"], problem["column"]]
    # log-sum-exp as exponential cones: cvxpy's own atom needs gigabytes at this size.
    total = cp.Variable(len(categories))
    shares = sum(cp.exp(a + b * scores - total) for a, b in zip(intercepts, slopes, strict=True))
    program = cp.Problem(
        cp.Maximize(intercepts[categories].sum() + slopes[categories] @ scores - cp.sum(total)),
        [
            shares <= 1,
            cp.normNuc(matrix) <= problem["radius"],
            matrix <= problem["bound"],
            matrix >= -problem["bound"],
        ],
    )
    program.solve(cp.SCS, eps=float(given["tol"]))
report(log_likelihood=program.value)
