"""Fit and fill a table with numbers.

folder   a reference table; declared=1 states its columns' kinds
rows     or else this many generated rows of 20 numbers and 20 categories
"""

from pathlib import Path

import numpy as np
import pandas as pd

import catmc
from benchmarks import mixed
from benchmarks.adapter import arguments, report, timed

given = arguments()


def completer():
    return catmc.Completer(n_jobs=int(given["threads"]))


def generated(rows):
    """A table on five traits with a tenth of its cells blank, and the truth of its first column."""
    rng, columns = np.random.default_rng(0), {}
    loadings, traits = rng.normal(size=(40, 5)) / 2, rng.normal(size=(rows, 5))
    for number, own in enumerate(loadings):
        score = traits @ own + 0.6 * rng.normal(size=rows)
        values = (np.exp(score / 2) if number % 2 else score).round(3)
        if number >= 20:
            values = np.searchsorted([-1.2, -0.4, 0.4, 1.2], score).astype(np.float32)
        if number == 0:
            truth = values
        columns[f"c{number}"] = np.where(rng.random(rows) < 0.1, np.nan, values)
    return pd.DataFrame(columns, copy=False), truth


def reference():
    table, whole, kinds = mixed.load(Path(given["folder"]))
    with timed():
        model = completer().fit(table, schema=kinds if "declared" in given else None)
        filled = model.transform(table)
    losses, inside = [], []
    for name, kind in kinds.items():
        rows = np.flatnonzero(table[name].isna() & whole[name].notna())
        truth = whole[name].to_numpy()[rows]
        if kind != "numeric":
            shown = truth[:, None] == np.array(model.categories(name), object)
            chances = model.predict_proba(rows, name)[:, : shown.shape[1]]
            # A label that the table never shows counts as 1 in 10,000.
            losses += np.log(
                np.where(shown.any(axis=1), chances.sum(1, where=shown), 1e-4)
            ).tolist()
        elif model.schema_[name].kind == "numeric":
            low, high = model.predict_interval(rows, name).T
            inside += ((low <= truth) & (truth <= high)).tolist()
    report(**mixed.scores(filled, table, whole, kinds))
    report(log_loss=-np.mean(losses), coverage=np.mean(inside))


def long_table():
    table, truth = generated(int(given["rows"]))
    with timed():
        filled = completer().fit_transform(table)
    holes = table.c0.isna().to_numpy()
    report(nrmse=np.std((filled.c0.to_numpy() - truth)[holes]) / truth.std())


# The peers' times leave out loading their libraries, too.
completer().fit_transform(generated(600)[0].iloc[:, 18:22].assign(kind=["a", "b", "c"] * 200))
reference() if "folder" in given else long_table()
