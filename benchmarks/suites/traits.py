"""`factors` against mirt and pscl, and on generated graded-response data.

Cases: bfi, ability, senate, generated. mirt takes over a minute on bfi.
"""

import numpy as np
import pandas as pd

import catmc
from benchmarks import graded, tables
from benchmarks.harness import print_table

CASES = {"bfi": ("auto", 5), "ability": (1, 1), "senate": (1, None)}  # factors: ours, and mirt's
FIGURES = ("factors", "factors_cpu_seconds", "least_congruence", "scores", "discriminations")
RUNS = 10


def run(bench):
    for name in filter(bench.wants, CASES):
        if folder := bench.find(f"tables/{name}"):
            contest(bench, name, folder)
        else:
            print(f"Skipped {name}: it needs --data")
    if bench.wants("generated"):
        generated(bench)


def contest(bench, name, folder):
    codes, (n, theirs) = tables.codes_of(tables.load(folder)[0]), CASES[name]
    table, out, prefix = (bench.scratch / f"{name}{end}" for end in (".csv", ".npz", "_"))
    pd.DataFrame(codes).astype("Int16").mask(codes < 0).to_csv(table, index=False)
    ours = bench.run("catmc", "ours/traits.py", folder=folder, factors=n, out=out)
    quick = bench.run("catmc, quick", "ours/traits.py", folder=folder, factors=n, out=out, quick=1)
    if theirs is None:
        peer = bench.run("pscl::ideal", "peers/pscl_ideal.R", table=table, out=prefix)
    else:
        peer = bench.run("mirt", "peers/mirt.R", table=table, factors=theirs, out=prefix)
    if ours and peer:
        peer.figures |= agreement(np.load(out), prefix, theirs)
    bench.show(f"{name}; scores and discriminations are correlations", [ours, quick, peer], FIGURES)


def agreement(ours, prefix, factors):
    def read(name):
        return pd.read_csv(f"{prefix}{name}.csv").to_numpy()

    def correlation(first, second):
        return abs(pd.Series(first).corr(pd.Series(second)))

    figures, order = {}, [0]
    if factors is not None:
        order, congruences = graded.congruences(ours["loadings"], read("loadings"))
        figures["least_congruence"] = np.abs(congruences).min()
    if factors == 1:
        figures["discriminations"] = correlation(ours["discriminations"], read("items")[:, 0])
    figures["scores"] = min(map(correlation, ours["scores"].T[order], read("scores").T))
    return figures


def generated(bench):
    def fitted(codes):
        return catmc.Completer(quick=True, n_jobs=bench.threads).fit(codes)

    rows = [["traits", f"right in {RUNS}", "bias of loadings", "of zero loadings", "coverage"]]
    for traits in range(1, 6):
        right, figures = 0, []
        for seed in range(RUNS):
            codes, *truth = graded.generate(np.random.default_rng([seed, traits, 1]), traits)
            model = fitted(codes)
            right += model.factors().n == traits
            figures.append(graded.recovery(model.factors(traits), *truth))
        rows.append([str(traits), str(right), *(f"{x:.3f}" for x in np.mean(figures, axis=0))])
    print_table("1,000 rows, six items a trait, a third of the cells hidden", rows)

    gaps = []
    for seed in range(RUNS):
        rng = np.random.default_rng([seed, 2])
        codes, scores, _ = graded.generate(rng, 1, shift=0.8)
        found, group = fitted(codes).factors(1), np.arange(len(codes)) % 2
        each = scores, found.scores, found.sample().mean(0), found.sample(given=group).mean(0)
        gaps.append([abs(one[group == 1].mean() - one[group == 0].mean()) for one in each])
    header = ["true", "scores", "plausible values", "given the group"]
    print_table("A difference between two groups", [header, [f"{x:.3f}" for x in np.mean(gaps, 0)]])
