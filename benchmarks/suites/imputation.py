"""Multiple imputation: the speed of draws, and the coverage of pooled intervals.

The cases are speed, speed-cart, wide, long and the studies' names. The environment may set the
numbers of samples: SAMPLES for catmc (300), and MICE_SAMPLES (15) and MICE_DEFAULT_SAMPLES (15)
for mice's best method and for its defaults.
"""

import os
import warnings

import numpy as np
import pandas as pd

import catmc
from benchmarks.harness import print_table
from benchmarks.imputation import DRAWS, STUDIES

USUAL = False
SAMPLES = int(os.environ.get("SAMPLES", 300))
MICE_SAMPLES = int(os.environ.get("MICE_SAMPLES", 15))
MICE_DEFAULT_SAMPLES = int(os.environ.get("MICE_DEFAULT_SAMPLES", 15))


def run(bench):
    if bench.wants("wide"):
        wide = bench.run("catmc", "ours/draws.py", table="1000x2000", draws=2)
        bench.show("2 draws of 1,000 x 2,000", [wide], ["sweeps"])
    if bench.wants("long"):
        shapes = "10000x50", "100000x50"
        results = [bench.run(one, "ours/draws.py", table=one, draws=5) for one in shapes]
        bench.show("5 draws", results, ["sweeps"])
    if not bench.find("tables/bfi"):
        return print("Skipped the rest: it needs --data")
    methods = ["default"] * bench.wants("speed") + ["cart"] * bench.wants("speed-cart")
    for name in ("tables/bfi", "mixed/credit", "mixed/nmes") if methods else ():
        speed(bench, name, methods)
    for name in filter(bench.wants, STUDIES):
        coverage(bench, name)
    return None


def speed(bench, name, methods):
    path, samples = bench.find(f"{name}/train.csv.gz"), bench.scratch / "samples.csv"
    pd.concat({0: pd.read_csv(path)}).droplevel(1).to_csv(samples)
    results = [bench.run("catmc", "ours/draws.py", table=path, draws=DRAWS)]
    for method in methods:
        options = {"samples": samples, "method": method, "nominal": "", "group": "", "draws": DRAWS}
        results.append(bench.run(f"mice, {method}", "peers/mice.R", **options))
    bench.show(f"{DRAWS} draws of {name}", results, ["sweeps"])


def by_mice(bench, study, method, tables):
    """Return (samples, 2, quantities) intervals, or None."""
    samples, out = bench.scratch / "samples.csv", bench.scratch / "completed.csv"
    pd.concat(dict(enumerate(tables))).droplevel(1).to_csv(samples)
    options = {"samples": samples, "method": method, "draws": DRAWS, "out": out}
    options |= {"nominal": ",".join(study.nominal), "group": study.group or ""}
    if not bench.run(f"mice, {method}", "peers/mice.R", **options):
        return None
    stacked, first, ends = pd.read_csv(out), 0, []
    for table in tables:
        starts = first + len(table) * np.arange(DRAWS)
        ends.append(study.intervals([stacked[start : start + len(table)] for start in starts]))
        first += DRAWS * len(table)
    return np.array(ends)


def coverage(bench, name):
    study = STUDIES[name](bench.data)
    truth = study.truth()
    values = np.array(list(truth.values()))
    whole, holed = zip(*map(study.sample, range(SAMPLES)), strict=True)
    ours, unmixed = [], 0
    with warnings.catch_warnings(action="ignore"):
        for seed, table in enumerate(holed):
            draws = catmc.impute(
                table, DRAWS, random_state=seed, n_jobs=bench.threads, **study.options
            )
            ours.append(study.intervals(draws))
            unmixed += not draws.diagnostics.mixed
    ends = {
        "no holes": np.array([study.intervals([one, one]) for one in whole]),
        "catmc": np.array(ours),
    }
    for method, count in ({"default": MICE_DEFAULT_SAMPLES} | {study.best: MICE_SAMPLES}).items():
        if count and (found := by_mice(bench, study, method, holed[:count])) is not None:
            ends[f"mice, {method}"] = found
    rows = [["", "samples", "mean coverage", "least coverage", "catmc's width over its", "least"]]
    for method, found in ends.items():
        covered = ((found[:, 0] <= values) & (values <= found[:, 1])).mean(axis=0)
        widths = [np.ptp(one[: len(found)], axis=1).mean(axis=0) for one in (ends["catmc"], found)]
        figures = covered.mean(), covered.min(), np.mean(widths[0] / widths[1])
        worst = list(truth)[covered.argmin()]
        rows.append([method, str(len(found)), *(f"{figure:.3f}" for figure in figures), worst])
    title = f"95% intervals of {len(values)} quantities in {name}; {unmixed} runs had not mixed"
    print_table(title, rows)
