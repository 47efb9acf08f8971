"""The default method on the reference tables, beside the strongest peer on each."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from benchmarks import tables
from benchmarks.harness import print_table
from benchmarks.scoring import score

# The logistic peer's best strength on the test cells, where it is the best peer or near it.
LOGISTIC = {"bfi": 0.03, "spi": 0.01, "ability": 0.1, "bcw": 0.1, "derm": 0.03, "mushroom": 10}
LOGISTIC |= {"senate": 0.03}
FIGURES = ("log_loss", "accuracy", "calibration", "coverage", "set_size")
PICTURE = Path("docs/images/tables.png")
PICTURED = ("bfi", "ability", "votes", "bcw", "derm", "soybean", "income", "mushroom")


def run(bench):
    totals = {"boosting": [], "boosting, without spi": [], "missForest": []}
    best = [["", "log loss", "strongest peer", "its log loss", "its time ratio"]]
    finished = {}
    for name in filter(bench.wants, tables.NAMES):
        if folder := bench.find(f"tables/{name}"):
            results = contest(bench, name, folder)
            bench.show(name, results, FIGURES)
            for result in filter(None, results):
                pair = result["seconds"], results[0]["seconds"]
                totals.get(result.name, []).append(pair)
                if result.name == "boosting" and name != "spi":
                    totals["boosting, without spi"].append(pair)
            best += strongest(name, results)
            finished[name] = {result.name: result for result in filter(None, results)}
        else:
            print(f"Skipped {name}: it needs --data")
    rows = [["", "tables finished", "total time ratio", "least time ratio"]]
    for peer, pairs in totals.items():
        if pairs:
            theirs, ours = np.transpose(pairs)
            ratios = theirs.sum() / ours.sum(), min(theirs / ours)
            rows.append([peer, str(len(pairs)), *(f"{ratio:.1f}" for ratio in ratios)])
    print_table("All tables", rows)
    print_table("The peer with the least log loss on each table", best)
    if all({"catmc", "boosting"} <= set(finished.get(name, ())) for name in PICTURED):
        draw({name: finished[name] for name in PICTURED})


def draw(finished):
    """Each peer's time and log loss beside catmc's, on the tables that all of them finish."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    losses, times = figure.subplots(1, 2, sharey=True)
    styles = {"boosting": "C1o", "logistic": "C2s", "missForest": "C4^"}
    for peer, style in styles.items():
        pairs = {name: (run[peer], run["catmc"]) for name, run in finished.items() if peer in run}
        ratios = [theirs["seconds"] / ours["seconds"] for theirs, ours in pairs.values()]
        times.plot(ratios, list(pairs), style, label=peer)
        if peer != "missForest":  # it gives no probabilities
            gaps = [theirs["log_loss"] / ours["log_loss"] - 1 for theirs, ours in pairs.values()]
            losses.plot(gaps, list(pairs), style)
    losses.axvline(0, color="C0")
    times.axvline(1, color="C0", label="catmc")
    losses.set(xlabel="test log loss above catmc's")
    losses.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    losses.invert_yaxis()
    times.set(xlabel="time, as a multiple of catmc's", xscale="log")
    times.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    times.xaxis.set_minor_formatter(NullFormatter())
    for axes in losses, times:
        axes.grid(axis="y", color="0.9")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(PICTURE, dpi=90, metadata={"Software": None})
    print(f"\nDrew {PICTURE}")


def strongest(name, results):
    """A line for catmc beside its best peer, if any finished."""
    ours, scored = results[0], [one for one in results if one and "log_loss" in one.figures]
    peers = [one for one in scored if not one.name.startswith("catmc")]
    if not (ours and peers):
        return []
    peer = min(peers, key=lambda one: one["log_loss"])
    losses = (f"{one['log_loss']:.4f}" for one in (ours, peer))
    return [
        [name, next(losses), peer.name, next(losses), f"{peer['seconds'] / ours['seconds']:.1f}"]
    ]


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
    if name == "senate":
        cells = {
            "train": (*np.nonzero(codes >= 0), codes[codes >= 0]),
            "test": (rows, columns, truth),
        }
        paths = {part: bench.scratch / f"{part}.csv" for part in cells}
        for part, path in paths.items():
            lines = np.column_stack(cells[part])
            pd.DataFrame(lines, columns=["user", "item", "rating"]).to_csv(path, index=False)
        results.append(scored("myFM", "peers/myfm_probit.py", **paths))
    if name == "snp":
        results.append(bench.run("softImpute", "peers/softimpute_table.R", train=train, test=test))
    numeric = {"numeric": 1} if name in ("bfi", "spi") else {}
    results.append(bench.run("missForest", "peers/missforest.R", train=train, test=test, **numeric))
    return results
