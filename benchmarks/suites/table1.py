"""The paper's Table I: mean absolute error on MovieLens 100K, over ten random splits.

Each split tests on 5,000 ratings and observes the other 95,000, of which 5,000 fit the link.
"""

import numpy as np

from benchmarks.harness import print_table
from benchmarks.paper import fit_link
from benchmarks.ratings import write_split
from catmc import ConvexCompleter, Observations
from catmc.data.dataset import Dataset
from catmc.data.splitting import random_cells
from catmc.datasets.movielens import load_movielens
from catmc.links import MultinomialLogit
from catmc.methods.convex.fit import fit_convex
from catmc.methods.convex.program import NO_BOX
from catmc.methods.convex.settings import Settings
from catmc.runtime.monitor import Monitor
from catmc.runtime.pool import open_pool

SPLITS, TEST = 10, 5000
STARS = np.arange(1.0, 6.0)
PUBLISHED = {
    "the paper: categorical": [1.537, 0.958, 0.461, 0.489, 0.986, 0.708],
    "the paper: real-valued": [0.039, 0.119, 0.428, 1.159, 1.244, 0.783],
}


def run(bench):
    table = load_movielens("100k", bench.find("ratings/ml100k"))
    everything = Observations.from_long(table, "user", "item", "rating")
    errors, peer = {}, []
    for seed in range(SPLITS):
        rng = np.random.default_rng(seed)
        held = random_cells(len(everything), TEST, rng)
        train, test = everything.select(~held), everything.cells.select(held)
        truth = STARS[test.triples()[2]]
        for name, guess in predictions(train, test, rng, bench.threads).items():
            misses = abs(guess - truth)
            by_star = [misses[truth == star].mean() for star in STARS]
            errors.setdefault(name, []).append([*by_star, misses.mean()])
        if all(peer):
            lines = (np.column_stack(cells.triples()) for cells in (train.cells, test))
            paths = write_split(bench, "table1", *lines)
            peer.append(
                bench.run("softImpute", "peers/softimpute.R", train=paths[0], test=paths[1])
            )

    rows = [["true rating", *"12345", "overall", "sd over splits"]]
    for name, values in errors.items():
        figures = [*np.mean(values, axis=0), np.std(np.array(values)[:, -1], ddof=1)]
        rows.append([name, *(f"{figure:.3f}" for figure in figures)])
    if all(peer):
        maes = [result["mae"] for result in peer]
        figures = f"{np.mean(maes):.3f}", f"{np.std(maes, ddof=1):.3f}"
        rows.append(["softImpute, centred, tuned on the test cells", *[""] * 5, *figures])
    rows += [[name, *map(str, figures), ""] for name, figures in PUBLISHED.items()]
    print_table("Table I", rows)


def predictions(train, test, rng, threads):
    rows, columns, _ = test.triples()
    ids = train.rows.ids[rows], train.columns.ids[columns]
    paper = ConvexCompleter(link=fit_link(train, rng, threads), n_jobs=threads).fit(train)
    default = ConvexCompleter(n_jobs=threads).fit(train)
    # The same solver with a squared loss. Under this link, the likeliest rating is the nearest.
    nearest = MultinomialLogit(-(STARS**2) / 2, STARS)
    with open_pool(threads) as pool:
        settings = Settings(nearest, NO_BOX, numbers=STARS)
        real = fit_convex(Dataset(train.cells), None, settings, rng, pool, Monitor()).model
        rounded = STARS[real.probabilities(rows, columns, pool).argmax(axis=1)]
    return {
        "categorical: equation 4, most probable": paper.predict(*ids),
        "real-valued: squared loss, rounded": rounded,
        "equation 4, median": paper.predict(*ids, rule="median"),
        "learned links and offsets, most probable": default.predict(*ids),
        "learned links and offsets, median": default.predict(*ids, rule="median"),
    }
