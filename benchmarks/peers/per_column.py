"""One scikit-learn classifier per column, on the other columns: kind=boosting or kind=logistic.

table: an .npz from `benchmarks.tables`. Saves the test cells' probabilities to `out`.
"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.adapter import arguments, timed

given = arguments()
table = dict(np.load(given["table"]))
codes, levels, ordered = table["codes"], table["levels"], table["ordered"]
values = np.where(codes < 0, np.nan, codes)
probabilities = np.zeros((len(table["rows"]), levels.max()))


def boosting(others):
    model = HistGradientBoostingClassifier(
        learning_rate=0.06,
        max_depth=3,
        max_features=0.3,
        l2_regularization=5,
        early_stopping=False,
        categorical_features=~ordered[others] & (levels[others] > 2),
        random_state=0,
    )
    return model, values[:, others]


def logistic(others):
    scores = np.nan_to_num((values - np.nanmean(values, 0)) / (np.nanstd(values, 0) + 1e-9))
    marks = [codes[:, [column]] == np.arange(levels[column]) for column in others]
    inputs = np.hstack([*marks, scores[:, others[ordered[others]]]])
    return LogisticRegression(C=float(given["strength"]), max_iter=200), inputs


with timed():
    for column in range(len(levels)):
        wanted, seen = np.flatnonzero(table["columns"] == column), codes[:, column] >= 0
        counts = np.bincount(codes[seen, column], minlength=levels[column]) + 0.5
        probabilities[wanted, : levels[column]] = 1e-3 * counts / counts.sum()
        if len(wanted) and (counts > 1).sum() > 1:
            build = boosting if given["kind"] == "boosting" else logistic
            model, inputs = build(np.delete(np.arange(len(levels)), column))
            model.fit(inputs[seen], codes[seen, column])
            chances = model.predict_proba(inputs[table["rows"][wanted]])
            probabilities[np.ix_(wanted, model.classes_)] += chances
np.save(given["out"], probabilities / probabilities.sum(axis=1, keepdims=True))
