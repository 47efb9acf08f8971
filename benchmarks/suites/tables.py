"""The default method on the reference tables, against per-column classifiers and missForest."""

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.harness import print_table
from benchmarks.scoring import score

# The logistic peer's best strength on the test cells, where it is the best peer or near it.
LOGISTIC = {"bfi": 0.03, "spi": 0.01, "ability": 0.1, "bcw": 0.1, "derm": 0.03, "mushroom": 10}
FIGURES = ("log_loss", "accuracy", "calibration", "coverage", "set_size")


def run(bench):
    totals = {"boosting": [], "missForest": []}
    for name in filter(bench.wants, tables.NAMES):
        if folder := bench.find(f"tables/{name}"):
            results = contest(bench, name, folder)
            bench.show(name, results, FIGURES)
            for result in filter(None, results):
                totals.get(result.name, []).append((result["seconds"], results[0]["seconds"]))
        else:
            print(f"Skipped {name}: it needs --data")
    rows = [["", "tables finished", "total time ratio", "least time ratio"]]
    for peer, pairs in totals.items():
        if pairs:
            theirs, ours = np.transpose(pairs)
            ratios = theirs.sum() / ours.sum(), min(theirs / ours)
            rows.append([peer, str(len(pairs)), *(f"{ratio:.1f}" for ratio in ratios)])
    print_table("All tables", rows)


def contest(bench, name, folder):
    table, rows, names, truth = tables.load(folder)
    codes, columns = tables.codes_of(table), table.columns.get_indexer(names)
    levels = np.array([len(kind.categories) for kind in table.dtypes])
    ordered = np.array([kind.ordered for kind in table.dtypes])
    packed, out, train, test = (bench.scratch / f for f in ("t.npz", "p.npy", "a.csv", "b.csv"))
    np.savez(packed, codes=codes, levels=levels, ordered=ordered, rows=rows, columns=columns)
    pd.DataFrame(codes).astype("Int16").mask(codes < 0).to_csv(train, index=False)
    pd.DataFrame({"row": rows, "column": columns, "code": truth}).to_csv(test, index=False)

    def scored(title, adapter, **options):
        return score(bench.run(title, adapter, out=out, **options), out, truth, ordered[columns])

    results = [scored("catmc", "ours/default.py", folder=folder)]
    if (ordered & (levels > 2)).any():
        results.append(
            scored("catmc, order hidden", "ours/default.py", folder=folder, undeclared="text")
        )
    if not ordered.all():
        results.append(
            scored("catmc, false order", "ours/default.py", folder=folder, undeclared="codes")
        )
    results.append(scored("boosting", "peers/per_column.py", table=packed, kind="boosting"))
    if name in LOGISTIC:
        options = {"table": packed, "kind": "logistic", "strength": LOGISTIC[name]}
        results.append(scored("logistic", "peers/per_column.py", **options))
    numeric = {"numeric": 1} if name in ("bfi", "spi") else {}
    results.append(bench.run("missForest", "peers/missforest.R", train=train, test=test, **numeric))
    return results
