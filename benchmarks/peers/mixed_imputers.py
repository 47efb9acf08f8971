"""Peers on a table with numbers: kind=iterative, kind=miceforest or kind=lightgbm.

folder: a reference table. Only LightGBM gives probabilities, and so a log loss.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import mixed
from benchmarks.adapter import arguments, report, timed

given = arguments()
threads = int(given["threads"])
table, whole, kinds = mixed.load(Path(given["folder"]))
table, whole = mixed.coded(table, whole, kinds)
table.columns = whole.columns = [f"c{number}" for number in range(len(kinds))]
kinds = dict(zip(table.columns, kinds.values(), strict=True))
categories = [name for name, kind in kinds.items() if kind != "numeric"]
nominal = [name for name, kind in kinds.items() if kind == "nominal"]


def iterative():
    """scikit-learn's defaults, with categories as codes that are then rounded."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    with timed():
        values = IterativeImputer(random_state=0).fit_transform(table)
    return pd.DataFrame(values, columns=table.columns).round(dict.fromkeys(categories, 0))


def forest():
    """Three iterations, and predictions in place of draws."""
    import miceforest

    typed = table.astype(dict.fromkeys(categories, "category"))
    with timed():
        kernel = miceforest.ImputationKernel(typed, mean_match_candidates=0, random_state=0)
        kernel.mice(3, num_threads=threads)
    return kernel.complete_data().astype(float)


def boosting():
    """One model a column, on the other columns with their holes."""
    import lightgbm

    options = {"learning_rate": 0.06, "colsample_bytree": 0.5, "reg_lambda": 5, "n_jobs": threads}
    typed, filled, losses = table.astype(dict.fromkeys(nominal, "category")), table.copy(), []
    with timed():
        for name, kind in kinds.items():
            inputs, seen = typed.drop(columns=name), table[name].notna()
            if kind == "numeric":
                model = lightgbm.LGBMRegressor(num_leaves=12, n_estimators=150, verbose=-1)
            else:
                model = lightgbm.LGBMClassifier(num_leaves=6, n_estimators=100, verbose=-1)
            model.set_params(**options).fit(inputs[seen], table[name][seen])
            filled.loc[~seen, name] = model.predict(inputs[~seen])
            if kind != "numeric":
                test = ~seen & whole[name].notna()
                shown = whole[name][test].to_numpy()[:, None] == model.classes_
                chances = model.predict_proba(inputs[test]).sum(axis=1, where=shown)
                losses += np.log(np.maximum(chances, 1e-4)).tolist()
    report(log_loss=-np.mean(losses))
    return filled


peer = {"iterative": iterative, "miceforest": forest, "lightgbm": boosting}[given["kind"]]
report(**mixed.scores(peer(), table, whole, kinds))
