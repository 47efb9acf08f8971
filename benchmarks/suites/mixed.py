"""Tables with numbers, against missForest, IterativeImputer, miceforest and LightGBM.

Cases are the tables' names. `ours` runs catmc alone on all of them, and `long` on generated tables
of 100,000 and 1,000,000 rows.
"""

import numpy as np
import pandas as pd

from benchmarks import mixed
from benchmarks.harness import print_table

FIGURES = ("nrmse", "log_loss", "accuracy", "coverage")
PEERS = {"IterativeImputer": "iterative", "miceforest": "miceforest", "LightGBM": "lightgbm"}


def run(bench):
    times = {name: [] for name in ("missForest", *PEERS)}
    for name in mixed.NAMES if "ours" in bench.only else filter(bench.wants, mixed.NAMES):
        if not (folder := bench.find(f"mixed/{name}")):
            print(f"Skipped {name}: it needs --data")
            continue
        results = [
            bench.run("catmc", "ours/mixed.py", folder=folder, declared=1),
            bench.run("catmc, kinds undeclared", "ours/mixed.py", folder=folder),
        ]
        if bench.wants(name):
            results.append(miss_forest(bench, folder))
            for title, kind in PEERS.items():
                results.append(
                    bench.run(title, "peers/mixed_imputers.py", folder=folder, kind=kind)
                )
        bench.show(name, results, FIGURES)
        for result in filter(None, results[2:] if results[0] else []):
            times[result.name].append((result["seconds"], results[0]["seconds"]))
    rows = [["", "tables finished", "total time ratio", "least time ratio"]]
    for peer, pairs in times.items():
        if pairs:
            theirs, ours = np.transpose(pairs)
            ratios = theirs.sum() / ours.sum(), min(theirs / ours)
            rows.append([peer, str(len(pairs)), *(f"{ratio:.1f}" for ratio in ratios)])
    if rows[1:]:
        print_table("All tables", rows)
    if bench.wants("long"):
        sizes = 100_000, 1_000_000
        results = [bench.run(f"{rows:,} x 40", "ours/mixed.py", rows=rows) for rows in sizes]
        bench.show("Long tables, half of them numbers", results, ["nrmse"])


def miss_forest(bench, folder):
    table, whole, kinds = mixed.load(folder)
    table, whole = mixed.coded(table, whole, kinds)
    train, out = bench.scratch / "train.csv", bench.scratch / "filled.csv"
    table.to_csv(train, index=False)
    factors = ",".join(str(k) for k, kind in enumerate(kinds.values(), 1) if kind != "numeric")
    options = {"train": train, "factors": factors, "out": out}
    if result := bench.run("missForest", "peers/missforest_mixed.R", **options):
        filled = pd.read_csv(out).set_axis(table.columns, axis=1)
        result.figures |= mixed.scores(filled, table, whole, kinds)
    return result
