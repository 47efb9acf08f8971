"""Whether the printed accuracy and the sets are true of real holes, and whether shape has cliffs.

Cases: the tables below; density, columns, categories and wide_table, on each side of a shape at
which a member could be switched off; wide_column and wide_column_large, for memory.
"""

import numpy as np
import pandas as pd

import catmc
from benchmarks import patterns, tables
from benchmarks.harness import print_table
from catmc.evaluation import Calibration

NAMES = "bfi", "ability", "income", "mushroom", "spi"
TITLES = "log loss", "frequencies", "accuracy", "printed", "coverage", "least", "calibration"
ENOUGH = 500  # holes in a column, for its coverage to count towards the least


def run(bench):
    for name in filter(bench.wants, NAMES):
        if (table := whole_table(bench, name)) is not None:
            show_patterns(bench, name, table)
    lines = [["", "below", "above", "log loss below", "log loss above", "change"]]
    for case, sizes in CLIFFS.items():
        if bench.wants(case) and (losses := across(bench, case, sizes)):
            change = f"{losses[1] / losses[0] - 1:+.1%}"
            lines.append([case, *map(str, sizes), *(f"{one:.4f}" for one in losses), change])
    if lines[1:]:
        print_table("Across a change of shape", lines)
    for case, rows in (("wide_column", 8000), ("wide_column_large", 80_000)):
        if bench.wants(case):
            result = bench.run("catmc", "ours/wide_column.py", rows=rows)
            bench.show(f"{rows:,} x 10, with 1,900 levels", [result], ("before_mb", "estimate_mb"))


def whole_table(bench, name):
    """A reference table's complete rows, less any column that many rows lack."""
    if not (folder := bench.find(f"tables/{name}")):
        print(f"Skipped {name}: it needs --data")
        return None
    table, rows, names, truth = tables.load(folder)
    codes = tables.codes_of(table)
    codes[rows, table.columns.get_indexer(names)] = truth
    for column, own in zip(table.columns, codes.T, strict=True):
        table[column] = pd.Categorical.from_codes(own, dtype=table[column].dtype)
    return table.loc[:, table.isna().mean() < 0.15].dropna()


def show_patterns(bench, name, table):
    lines, plain = [["", *TITLES, "untested", "cost"]], None
    for title, pattern in patterns.PATTERNS.items():
        model, cells = fill(bench, *patterns.cut(table, pattern))
        columns = cells.groupby("column").covered.agg(["mean", "size"])
        figures = (
            cells.loss.mean(),
            cells.plain.mean(),
            cells.right.mean(),
            model.held_out_.accuracy,
            cells.covered.mean(),
            columns["mean"][columns["size"] >= ENOUGH].min(),
            Calibration.measure(cells.top.to_numpy(), cells.right.to_numpy()).error,
            model.held_out_.untested / len(cells),
        )
        # The repeated rows and copied columns have the same holes as the random pattern.
        own = cells.loss[cells.column < table.shape[1]].mean()
        plain = own if title == "random" else plain
        cost = f"{own / plain - 1:+.1%}" if title in ("repeated", "copied") else ""
        lines.append([title, *(f"{one:.3f}".replace("nan", "") for one in figures), cost])
    print_table(name, lines)


def fill(bench, table, whole):
    """Return the fitted model, and a frame with the scores of each hole."""
    model, codes = catmc.Completer(n_jobs=bench.threads).fit(table), tables.codes_of(table)
    rows, columns = np.nonzero(codes < 0)
    found, truth = model.predictions(rows, table.columns[columns].to_numpy()), whole[rows, columns]
    counts = np.array([np.bincount(own[own >= 0], minlength=whole.max() + 1) for own in codes.T])
    levels = np.array([len(kind.categories) for kind in table.dtypes])
    shares = (counts + 0.5) / (counts.sum(axis=1) + levels / 2)[:, None]
    return model, pd.DataFrame(
        {
            "column": columns,
            "loss": -np.log(found.probability_of(truth)),
            "plain": -np.log(shares[columns, truth]),
            "right": found.codes() == truth,
            "top": found.probabilities.max(axis=1),
            "covered": found.in_set(0.9)[np.arange(len(truth)), truth],
        }
    )


def across(bench, case, sizes):
    """Return the log loss at each size, on the holes that both tables have."""
    rng = np.random.default_rng(0)
    if case == "density":
        if (found := whole_table(bench, "mushroom")) is None:
            return None
        whole, ordered = tables.codes_of(found), False
    else:
        whole, ordered = GENERATED[case](sizes[1], rng), case == "wide_table"
    chance, losses = rng.random(whole.shape), []
    for size in sizes:
        share, width = (size, whole.shape[1]) if case == "density" else (0.8, size)
        table = pd.DataFrame(
            {
                f"c{place}": pd.Categorical.from_codes(codes, range(own.max() + 1), ordered)
                for place, own in enumerate(whole.T[:width])
                for codes in [np.where(chance[:, place] < share, own, -1)]
            }
        )
        cells = fill(bench, table, whole)[1]
        losses.append(cells.loss[(cells.column < sizes[0]) | (case == "density")].mean())
    return losses


def clusters(columns, rng):
    """Rows in 60 classes, which suits the latent classes."""
    kinds = rng.integers(4, size=(60, columns))[rng.integers(60, size=600)]
    return np.where(rng.random(kinds.shape) < 0.3, rng.integers(4, size=kinds.shape), kinds)


def close_pairs(columns, rng):
    """Each column nearly repeats the last, which suits the regressions."""
    codes = rng.integers(10, size=(200, columns))
    for column in range(1, columns):
        kept = rng.random(200) < 0.7
        codes[kept, column] = codes[kept, column - 1]
    return codes


def genotypes(columns, rng):
    """Sums of two slowly changing sequences, which suits the Gaussian."""
    return ((rng.random((2, 120, columns)) < 0.05).cumsum(axis=2) % 2).sum(axis=0)


GENERATED = {"columns": clusters, "categories": close_pairs, "wide_table": genotypes}
CLIFFS = {
    "density": (0.148, 0.152),
    "columns": (298, 302),
    "categories": (1995, 2005),  # columns of ten levels
    "wide_table": (4990, 5010),
}
