"""NDCG of lists of ten, the same for every contestant. It needs only pandas."""

import numpy as np

LENGTH = 10


def ndcg(lists, wanted):
    """The mean over the users in `wanted`. Both are frames with user and item; `lists` has rank."""
    hits, counts = lists.merge(wanted, on=["user", "item"]), wanted.groupby("user").size()
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum()
    ideal = np.cumsum(1 / np.log2(np.arange(2, LENGTH + 2)))[np.minimum(counts, LENGTH) - 1]
    return float((gains.reindex(counts.index, fill_value=0) / ideal).mean())
