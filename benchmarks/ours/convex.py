"""The convex estimator.

task=problem   solve the .npz `problem` to a gap of `tol`
task=choose    choose the link, bound and radius of equation 4 on held-out cells of `train`,
               and save them to `choice`
task=solve     solve once, from a cold start, with that choice (`bound` overrides its bound)
task=default   fit `train` with no options
"""

import warnings

import numpy as np
from pyarrow import csv
from scipy.sparse import coo_array

from benchmarks.adapter import arguments, report, timed
from benchmarks.paper import fit_link
from catmc import ConvexCompleter, Observations
from catmc.links import MultinomialLogit
from catmc.methods.scores import log_loss

given = arguments()
threads = int(given["threads"])


def completer_for(saved, **options):
    options = {"bound": float(saved["bound"]), "radius": float(saved["radius"])} | options
    link = MultinomialLogit(saved["intercepts"], saved["slopes"])
    return ConvexCompleter(link=link, n_jobs=threads, **options)


def load_kernels():
    """The peers' times leave out loading their libraries, too."""
    cells = coo_array(np.random.default_rng(0).integers(1, 3, (8, 8)))
    ConvexCompleter().fit(cells)
    ConvexCompleter(link=MultinomialLogit([0, 0], [0, 1])).fit(cells)


def solve_problem():
    problem = dict(np.load(given["problem"]))
    cells = problem["category"], (problem["row"], problem["column"])
    with timed():
        matrix = coo_array(cells, problem["truth"].shape)
        fit = completer_for(problem, tol=float(given["tol"])).fit(matrix)
    report(log_likelihood=fit.certificate_.log_likelihood)
    return fit


def fit_ratings():
    ratings = Observations.from_long(csv.read_csv(given["train"]), "user", "item", "rating")
    with timed():
        if given["task"] == "choose":
            link = fit_link(ratings, np.random.default_rng(0), threads)
            fit = ConvexCompleter(link=link, n_jobs=threads).fit(ratings)
            chosen = {"radius": fit.certificate_.radius, "bound": fit.certificate_.bound[1]}
            np.savez(given["choice"], intercepts=link.intercepts, slopes=link.slopes, **chosen)
        elif given["task"] == "solve":
            bound = {"bound": float(given["bound"])} if "bound" in given else {}
            fit = completer_for(np.load(given["choice"]), **bound).fit(ratings)
        else:
            fit = ConvexCompleter(n_jobs=threads).fit(ratings)
    users, items, truth = (column.to_numpy() for column in csv.read_csv(given["test"]).columns)
    with warnings.catch_warnings(action="ignore"):  # some items occur only in the test cells
        probabilities = fit.predict_proba(users, items)
    labels = np.array(fit.categories(ratings.columns.ids[0]))
    report(
        rmse=np.sqrt(np.mean((probabilities @ labels - truth) ** 2)),
        log_loss=log_loss(probabilities, np.searchsorted(labels, truth)),
    )
    return fit


load_kernels()
fit = solve_problem() if given["task"] == "problem" else fit_ratings()
certificate = fit.certificate_
report(
    gap=certificate.gap,
    rank=fit.report_.rank,
    iterations=certificate.iterations,
    radius=certificate.radius,
    bound=certificate.bound[1],
)
