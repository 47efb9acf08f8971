"""Every feature through Python and the command line, at the usual size and at ten times that.

Cases: table (3,000 and 30,000 rows of 25 answers), ratings (100,000 and 1,000,000), mixed (the
table with numbers, a total and groups) and wide (3,000 such rows of 25 and 250 columns). A
feature's name, such as top, picks that feature in each. Time per cell is over the input's observed
categories; the command line's includes start-up, and reading and writing its files.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import catmc
from benchmarks import generated
from benchmarks.harness import print_table
from benchmarks.suites.scale import CATMC

USUAL = False
TALL = (400, 25), (3_000, 25), (30_000, 25)
SIZES = {"table": TALL, "ratings": (10_000, 100_000, 1_000_000), "mixed": TALL}
SIZES |= {"wide": (*TALL[:2], (3_000, 250))}
# Each feature's command. Reading, loading, saving and writing are part of these.
BOTH = {
    "read": None,
    "fit": "fit DATA -o {0}/out.catmc",
    "convex fit": "fit DATA --method convex -o {0}/out.catmc",
    "evaluate": "evaluate DATA",
    "report": "evaluate DATA --report {0}/report.html",
    "save": None,
    "load": None,
}
MIXED = {
    "relations": "inspect DATA",
    "complete": "complete DATA -o {0}/out.csv",
    "impute": "complete DATA --draws 20 -o {0}/out.csv",
    "factors": "factors DATA -o {0}/out.csv",
}
FEATURES = {
    "table": BOTH
    | {
        "inspect": "inspect DATA",
        "transform": "complete DATA --model {0}/model.catmc -o {0}/out.csv",
        "sample": "complete DATA --model {0}/model.catmc --draws 20 -o {0}/out.csv",
        "write": None,
    },
    "ratings": BOTH
    | {
        "predict": "predict {0}/model.catmc {0}/cells.csv -o {0}/out.csv",
        "top": "top {0}/model.catmc -o {0}/out.csv",
        "similar": "similar {0}/model.catmc -o {0}/out.csv",
    },
    "mixed": MIXED,
    "wide": MIXED,
}
HEADER = ["feature", "through", "usual s", "10x s", "growth", "usual ns/cell", "10x ns/cell"]


def run(bench):
    cases, named = set(bench.only) & set(FEATURES), set(bench.only) - set(FEATURES)
    for case, features in FEATURES.items():
        features = {name: one for name, one in features.items() if not named or name in named}
        if not features or (cases and case not in cases):
            continue
        (tiny, _), *inputs = (prepare(bench, case, size) for size in SIZES[case])
        lines = [[*HEADER, "usual MB", "10x MB"]]
        for name, command in features.items():
            run = partial(bench.run, name, "ours/paths.py", feature=name, tiny=tiny)
            lines += line(name, "Python", quickest(run, inputs), inputs)
            if command:
                run = partial(by_command, bench, case, command)
                lines += line(name, "command", quickest(run, inputs), inputs)
        print_table(f"{case}: {inputs[0][1]:,} and {inputs[1][1]:,} cells", lines)


def quickest(run, inputs):
    """For each input, the quicker of two runs, taken in turn so that a slow spell hits all."""
    rounds = [[run(folder=folder) for folder, _ in inputs] for _ in range(2)]
    return [
        all(runs) and min(runs, key=lambda result: result["seconds"])
        for runs in zip(*rounds, strict=True)
    ]


def prepare(bench, case, size):
    """A folder with the data and a model of it, and its number of cells."""
    folder = bench.scratch / f"{case}-{size}"
    folder.mkdir()
    if case != "ratings":
        data = table = (generated.table if case == "table" else generated.mixed_table)(size)
    else:
        table = pq.read_table(generated.ratings(folder, size)[0])
        data = catmc.Observations.from_long(table, *generated.NAMES)
        items = np.random.default_rng(0).permutation(table["item"])
        pyarrow.csv.write_csv(
            pa.table({"user": table["user"], "item": items}), folder / "cells.csv"
        )
    pyarrow.csv.write_csv(table, folder / "data.csv")
    model = catmc.Completer(n_jobs=bench.threads).fit(data)
    model.save(folder / "model.catmc")
    return folder, len(model.observations_)


def by_command(bench, case, command, folder):
    words = [word.format(folder) for word in command.split()]
    if "DATA" in words:
        words[1] = folder / "data.csv"
        words += ["--long", ",".join(generated.NAMES)] * (case == "ratings")
    if words[0] != "inspect":
        words += ["--threads", str(bench.threads)]
    result = bench.command(command, [CATMC, *words])
    bench.failed |= result is None
    return result


def line(name, through, results, inputs):
    if not all(results):
        return []
    seconds = [result["seconds"] for result in results]
    each = [f"{time / cells * 1e9:,.0f}" for time, (_, cells) in zip(seconds, inputs, strict=True)]
    memory = [f"{result['peak_mb']:,.0f}" for result in results]
    times = [f"{time:.3f}" for time in seconds]
    return [[name, through, *times, f"{seconds[1] / seconds[0]:.1f}", *each, *memory]]
