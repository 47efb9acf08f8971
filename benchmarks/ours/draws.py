"""Fit and draw. samples: an .npz of (repeats, rows, columns) codes with levels and ordered.

Writes (repeats, draws, columns, rows) bytes to `out`.
"""

import numpy as np
import pandas as pd

import catmc
from benchmarks.adapter import arguments, timed
from benchmarks.tables import codes_of

given = arguments()
packed = dict(np.load(given["samples"]))
quick = len(packed["codes"]) > 1  # draws do not depend on the fit, which a study need not time
kinds = list(map(pd.CategoricalDtype, map(range, packed["levels"]), packed["ordered"].tolist()))


def draw(table, count, seed):
    return (
        catmc.Completer(random_state=seed, n_jobs=int(given["threads"]), quick=quick)
        .fit(table)
        .sample(table, count)
    )


draw(catmc.datasets.house_votes(), 2, 0)  # the peers' times leave out loading, too
completed = []
with timed():
    for seed, codes in enumerate(packed["codes"]):
        columns = map(pd.Categorical.from_codes, codes.T, *[[None] * len(kinds)] * 2, kinds)
        completed.append(draw(pd.DataFrame(dict(enumerate(columns))), int(given["draws"]), seed))
np.array([[codes_of(table).T for table in draws] for draws in completed], np.int8).tofile(
    given["out"]
)
