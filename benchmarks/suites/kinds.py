"""The default method against myFM, on generated ratings unlike MovieLens."""

import numpy as np

from benchmarks.ratings import write_split
from benchmarks.suites.ratings import contestants

# Rows, columns, cells, levels, and the scores' standard deviation over the noise's.
KINDS = {
    "very-sparse": (10_000, 1_500, 60_000, 5, 1.0),
    "no-signal": (1_000, 1_000, 60_000, 5, 0.1),
    "half-stars": (1_000, 1_000, 60_000, 10, 1.0),
    "100-levels": (1_000, 1_000, 60_000, 100, 1.0),
    "binary": (1_000, 1_000, 60_000, 2, 1.5),
}


def generate(rows, columns, cells, levels, signal, seed=0):
    """Lines from myFM's own model: offsets and five factors, Gaussian noise, then thresholds."""
    rng = np.random.default_rng(seed)
    shares = [rng.lognormal(0, 1, count) for count in (rows, columns)]
    users, items = (rng.choice(len(s), cells * 5 // 4, p=s / s.sum()) for s in shares)
    users, items = np.divmod(rng.permutation(np.unique(users * columns + items))[:cells], columns)
    left, right = rng.normal(size=(rows, 6))[users], rng.normal(size=(columns, 6))[items]
    scores = left[:, 0] + right[:, 0] + (left[:, 1:] * right[:, 1:]) @ [1, 0.8, 0.6, 0.5, 0.4]
    noisy = signal * scores / scores.std() + rng.normal(size=len(scores))
    cuts = np.quantile(noisy, np.cumsum(rng.dirichlet(np.full(levels, 5.0)))[:-1])
    return np.column_stack([users, items, 1 + np.searchsorted(cuts, noisy)])


def run(bench):
    for name in filter(bench.wants, KINDS):
        lines = generate(*KINDS[name])
        contest = contestants(bench, *write_split(bench, name, lines[10_000:], lines[:10_000]))
        results = [contest("catmc", "ours/default.py"), contest("myFM", "peers/myfm_probit.py")]
        bench.show(name, results, ("rmse", "log_loss", "rank", "sweeps"))
