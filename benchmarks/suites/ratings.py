"""The default method on MovieLens, against myFM and cmfrec. Draws accuracy against time."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.ratings import SPLITS, ratings_split
from benchmarks.scoring import score

# Each peer's best settings; cmfrec's were picked on the test cells.
MYFM = {"ml1m": {"rank": 32, "iterations": 56, "burn": 15}}
CMFREC = {
    "ml100k-u1": {"rank": 40, "penalty": 12, "implicit": 0.5},
    "ml100k-95": {"rank": 40, "penalty": 16, "implicit": 0.5},
    "ml1m": {"rank": 32, "penalty": 12, "implicit": 1.5},
}
FIGURES = ("rmse", "log_loss", "calibration", "coverage", "set_size", "rank", "sweeps")
SPEEDS = "million_cells_a_second", "on_the_first_call", "fold_in_ms"
PICTURE = Path("docs/images/ratings.png")


def contestants(bench, train, test):
    """A function that runs an adapter on this split and scores its probabilities."""
    labels = np.unique(np.loadtxt(train, delimiter=",", skiprows=1, usecols=2))
    truth = np.searchsorted(labels, np.loadtxt(test, delimiter=",", skiprows=1, usecols=2))
    out = bench.scratch / "probabilities.npy"

    def contest(name, adapter, **options):
        result = bench.run(name, adapter, train=train, test=test, out=out, **options)
        return score(result, out, truth, True, labels)

    return contest


def run(bench):
    points = {}
    for name in filter(bench.wants, SPLITS):
        train, test = ratings_split(bench, name)
        contest = contestants(bench, train, test)
        results = [
            contest("catmc", "ours/default.py"),
            contest("catmc, quick", "ours/default.py", quick=1),
            contest("myFM", "peers/myfm_probit.py", **MYFM.get(name, {})),
            bench.run("cmfrec", "peers/cmfrec_cmf.py", train=train, test=test, **CMFREC[name]),
            bench.run("softImpute", "peers/softimpute.R", train=train, test=test),
        ]
        bench.show(name, results, (*FIGURES, *SPEEDS))
        points[name] = [result for result in results if result]
    if len(points) == len(SPLITS):
        draw(points)


def draw(points):
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, (name, results) in zip(figure.subplots(1, 3), points.items(), strict=True):
        for result in results:
            place = result["seconds"], result["rmse"]
            axes.plot(*place, "o", color="C0" if result.name.startswith("catmc") else "0.45")
            axes.annotate(result.name, place, (0, 7), textcoords="offset points", ha="center")
        axes.set(title=name, xscale="log", xlabel="seconds to fit and predict", ylabel="test RMSE")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.margins(0.3, 0.15)
    figure.savefig(PICTURE, dpi=90)
    print(f"\nDrew {PICTURE}")
