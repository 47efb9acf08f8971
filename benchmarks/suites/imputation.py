"""Multiple imputation: the speed of 20 draws, and the coverage of pooled intervals."""

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.harness import print_table
from benchmarks.imputation import DESIGNS, DRAWS, Study

USUAL = False
REPEATS, MICE_REPEATS = 300, 15


def run(bench):
    if not bench.find("tables/bfi"):
        return print("Skipped: this suite needs --data")
    if bench.wants("speed"):
        codes = tables.codes_of(tables.load(bench.find("tables/bfi"))[0])[None]
        levels, ordered = np.full(codes.shape[2], 6), np.ones(codes.shape[2], bool)
        results = [impute(bench, name, codes, levels, ordered)[0] for name in ("catmc", "mice")]
        samples = bench.scratch / "samples.npz"
        forest = bench.run("miceforest", "peers/miceforest_draws.py", samples=samples, draws=DRAWS)
        bench.show(f"Fit and {DRAWS} draws of bfi", [*results, forest])
    for name in filter(bench.wants, DESIGNS):
        coverage(bench, name)
    return None


def impute(bench, name, codes, levels, ordered):
    """The result, and (repeats, draws, rows, columns) completed codes."""
    out = bench.scratch / "draws.bin"
    if name == "catmc":
        samples = bench.scratch / "samples.npz"
        np.savez(samples, codes=codes, levels=levels, ordered=ordered)
        result = bench.run(name, "ours/draws.py", samples=samples, draws=DRAWS, out=out)
    else:
        samples, lines = bench.scratch / "samples.csv", np.vstack(codes)
        repeats = np.arange(len(codes)).repeat(codes.shape[1])
        pd.DataFrame(lines, repeats).astype("Int16").mask(lines < 0).to_csv(samples)
        nominal = ",".join(map(str, np.flatnonzero(~ordered) + 1))
        options = {"samples": samples, "nominal": nominal, "draws": DRAWS, "out": out}
        result = bench.run(name, "peers/mice.R", **options)
    shape = len(codes), DRAWS, *codes.shape[:0:-1]
    return result, result and np.fromfile(out, np.int8).reshape(shape).swapaxes(2, 3)


def coverage(bench, name):
    study = Study(name, bench.find(f"tables/{name}"))
    truth = study.estimates(study.population)
    names, values = list(truth), np.array([value for value, _ in truth.values()])
    kinds = np.array([name.split()[0] for name in names])
    codes = np.array([study.sample(repeat) for repeat in range(REPEATS)])
    ends = {}
    for method, count in (("catmc", REPEATS), ("mice", MICE_REPEATS)):
        result, completed = impute(bench, method, codes[:count], study.levels, study.ordered)
        if result:
            ends[method] = np.array([study.intervals(draws) for draws in completed]).swapaxes(0, 1)
    low, high = ends["catmc"]
    covered = ((low <= values) & (values <= high)).mean(axis=0)
    width = np.full(len(names), np.nan)
    if "mice" in ends:
        width = (high - low)[:MICE_REPEATS].mean(axis=0) / np.ptp(ends["mice"], axis=0).mean(axis=0)
    parts = {"all": kinds != "", **{f"{kind}s": kinds == kind for kind in np.unique(kinds)}}
    parts |= {one: np.array(names) == one for one in names if one.startswith("slope")}
    rows = [["", "quantities", "mean coverage", "least coverage", "width over mice's", "least"]]
    for title, part in parts.items():
        figures = covered[part].mean(), covered[part].min(), width[part].mean()
        worst = np.array(names)[part][covered[part].argmin()]
        rows.append([title, str(part.sum()), *(f"{figure:.3f}" for figure in figures), worst])
    print_table(f"95% intervals on {name}, {REPEATS} repeats", rows)
