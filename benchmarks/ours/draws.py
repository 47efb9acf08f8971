"""Time `impute`. table: a CSV, or ROWSxCOLUMNS of generated five-point answers, a fifth blank."""

import numpy as np
import pandas as pd

import catmc
from benchmarks.adapter import arguments, report, timed


def generated(rows, columns):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(rows, 5)) @ rng.normal(0, 0.5, (5, columns))
    answers = np.digitize(scores + rng.normal(size=scores.shape), [-1.5, -0.5, 0.5, 1.5]) + 1.0
    return pd.DataFrame(answers).mask(rng.random(scores.shape) < 0.2).add_prefix("q")


given = arguments()
if given["table"].endswith(".csv.gz"):
    table = pd.read_csv(given["table"])
else:
    table = generated(*map(int, given["table"].split("x")))
# The peers' times leave out loading, too.
catmc.impute(generated(200, 3).assign(x=np.r_[np.nan, np.sin(np.arange(199))]), 2)
with timed():
    draws = catmc.impute(table, int(given["draws"]), n_jobs=int(given["threads"]))
report(sweeps=draws.diagnostics.sweeps)
