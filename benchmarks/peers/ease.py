"""EASE (Steck, 2019): a ridge regression of each item on the others, and lists for every user.

train, test: CSV files of user, item and rating. It fits, and is judged on, ratings from `liked`.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.adapter import arguments, report, timed
from benchmarks.lists import LENGTH, ndcg

given = arguments()
train, test = pd.read_csv(given["train"]), pd.read_csv(given["test"])
liked = float(given["liked"])

with timed():
    (rows, users), (columns, items) = pd.factorize(train.user), pd.factorize(train.item)
    likes = sparse.csr_matrix(((train.rating >= liked).to_numpy(float), (rows, columns)))
    likes.eliminate_zeros()
    inverse = np.linalg.inv(
        (likes.T @ likes).toarray() + float(given["penalty"]) * np.eye(len(items))
    )
    weights = np.eye(len(items)) - inverse / np.diag(inverse)
    scores = likes @ weights
    scores[rows, columns] = -np.inf
    best = np.argpartition(-scores, LENGTH, axis=1)[:, :LENGTH]
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
ranks = np.tile(np.arange(1, LENGTH + 1), len(users))
lists = pd.DataFrame({"user": users.repeat(LENGTH), "item": items[best.ravel()], "rank": ranks})
report(ndcg=ndcg(lists, test[test.rating >= liked]))
