"""myFM's ordered probit with implicit features on both sides, by Gibbs sampling.

train, test: CSV files of user, item and rating. Saves the test cells' probabilities to `out`.
"""

import myfm
import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.adapter import arguments, timed

given = arguments()
train, test = pd.read_csv(given["train"]), pd.read_csv(given["test"])
levels = np.unique(train.rating)
sweeps = int(given.get("iterations", 200))

with timed():
    both = pd.concat([train, test])
    users, items = pd.factorize(both.user)[0], pd.factorize(both.item)[0]
    shape, count = (users.max() + 1, items.max() + 1), len(train)
    seen = sparse.csr_matrix((np.ones(count), (users[:count], items[:count])), shape)
    sides = []
    for pattern in (seen, seen.T.tocsr()):
        weights = sparse.diags(np.maximum(pattern.getnnz(axis=1), 1) ** -0.5)
        sides.append(sparse.hstack([sparse.eye(pattern.shape[0]), weights @ pattern]).tocsr())

    def blocks(part):
        pairs = zip((users, items), sides, strict=True)
        return [myfm.RelationBlock(ids[part], side) for ids, side in pairs]

    model = myfm.MyFMOrderedProbit(rank=int(given.get("rank", 10)), random_seed=0)
    model.fit(
        None,
        np.searchsorted(levels, train.rating),
        X_rel=blocks(slice(count)),
        n_iter=sweeps,
        n_kept_samples=sweeps - int(given.get("burn", 5)),
        group_shapes=[*shape, *shape[::-1]],
    )
    probabilities = model.predict_proba(None, blocks(slice(count, None)))
np.save(given["out"], probabilities)
