"""Large generated data on one machine.

Cases: growth (`catmc fit` on 1 and 10 million ratings), peers (cmfrec and Spark's ALS at 10
million), limits (a sweep against a core's best), tall (1,000,000 x 50) and wide (2,000 x 100,000).
Only when named: netflix, which adds 100 million ratings to growth.
"""

import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq

import catmc
from benchmarks import generated

USUAL = False
CATMC = str(Path(sys.executable).with_name("catmc"))
TEN_MILLION = 10_000_000
TABLES = {"tall": (1_000_000, 50), "wide": (2_000, 100_000)}


def run(bench):
    if bench.wants("growth") or "netflix" in bench.only:
        growth(bench, [10**6, TEN_MILLION] + [10**8] * ("netflix" in bench.only))
    if bench.wants("peers"):
        peers(bench)
    if bench.wants("limits"):
        limits(bench)
    if wanted := [case for case in TABLES if bench.wants(case)]:
        tables(bench, wanted)


def fit_command(bench, name, path, *options):
    model = bench.scratch / "model.catmc"
    command = [CATMC, "fit", str(path), "-o", str(model), "--threads", str(bench.threads), *options]
    result = bench.command(name, command)
    bench.failed |= result is None
    if result:
        fitted = catmc.load(model)
        cells = len(fitted.observations_)
        result.figures |= {
            "ns_per_cell": result["seconds"] / cells * 1e9,
            "rank": fitted.report_.rank,
            "sweeps": len(fitted.report_.trace),
            "log_loss": fitted.held_out_.log_loss,
            "model_mb": model.stat().st_size / 2**20,
        }
    return result


FIGURES = "ns_per_cell", "rank", "sweeps", "log_loss", "model_mb"


def fit_ratings(bench, cells):
    train = generated.ratings(bench.scratch, cells)[0]
    return fit_command(bench, f"{cells:,} ratings", train, "--long", ",".join(generated.NAMES))


def growth(bench, sizes):
    fit_ratings(bench, 100_000)  # compiles
    results = [fit_ratings(bench, cells) for cells in sizes]
    for smaller, larger in pairwise(results):
        if smaller and larger:
            larger.figures["growth"] = larger["seconds"] / smaller["seconds"]
    bench.show("catmc fit from Parquet, default options", results, ("growth", *FIGURES))


def peers(bench):
    """Each peer is given the true rank, and its penalty is chosen on the test cells."""
    files = dict(zip(("train", "test"), generated.ratings(bench.scratch, TEN_MILLION), strict=True))
    text = {part: path.with_suffix(".csv") for part, path in files.items()}
    for part, path in files.items():
        pyarrow.csv.write_csv(pq.read_table(path), text[part])
    settings = {"rank": generated.RANK, "implicit": 0}
    runs = [
        bench.run(f"cmfrec, penalty {one}", "peers/cmfrec_cmf.py", penalty=one, **settings, **text)
        for one in (3, 6, 10)
    ]
    results = [
        min(filter(None, runs), key=lambda result: result["rmse"], default=None),
        bench.run(
            "Spark ALS",
            "peers/spark_als.py",
            rank=generated.RANK,
            penalties="0.02,0.04,0.08",
            **files,
        ),
    ]
    ours = [
        bench.run("catmc quick=True", "ours/scale.py", quick=1, **files),
        bench.run("catmc", "ours/scale.py", **files),
    ]
    title = "10 million ratings, fit and predict"
    bench.show(title, ours + results, ("rmse", "log_loss", "sweeps", "sweep_seconds", "penalty"))


def limits(bench):
    """The bounds count the moments alone: the link's exponentials come on top."""
    train = generated.ratings(bench.scratch, TEN_MILLION)[0]
    result = replace(bench, threads=1).run("10 million ratings", "ours/limits.py", train=train)
    bench.failed |= result is None
    figures = "sweep_ns", "arithmetic_ns", "uncached_ns", "core_gflops", "core_gb_a_second"
    bench.show("A sweep for each cell, against one core's limits", [result], figures)


def tables(bench, cases):
    fit_ratings(bench, 100_000)
    results = [fit_ratings(bench, TEN_MILLION)]
    for case in ["small", *cases]:
        shape = TABLES.get(case, (500, 20))
        path = bench.scratch / f"{case}.parquet"
        pq.write_table(generated.table(shape), path)
        result = fit_command(bench, f"{case}, {shape[0]:,} x {shape[1]:,}", path, "--wide")
        results += [result] * (case != "small")  # the small one compiles
    for result in filter(None, results if results[0] else []):
        result.figures["per_cell_ratio"] = np.round(
            result["ns_per_cell"] / results[0]["ns_per_cell"], 2
        )
    bench.show("catmc fit on tables, against ratings", results, ("per_cell_ratio", *FIGURES))
