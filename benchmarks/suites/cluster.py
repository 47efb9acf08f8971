"""10 million ratings on loopback clusters of one-thread workers, against one machine.

`sweep_mb` is all that the machine sent during a sweep, so run it with no other traffic. The
scheduler runs in the client's process, and `cpu_seconds` is theirs alone. Workers' figures are
the highest among them.
"""

import os

from benchmarks import generated

USUAL = False
FIGURES = (
    *("speed_up", "log_loss", "sweeps", "sweep_seconds", "sweep_mb"),
    *("worker_cpu_seconds", "worker_mb", "idle_worker_mb", "client_mb"),
)


def run(bench):
    train, test = generated.ratings(bench.scratch, 10_000_000, parts=8)
    files = {"train": train, "test": test}
    results = [
        bench.run(f"{count} worker(s)", "ours/scale.py", workers=count, **files)
        for count in (1, 2, 4, 8)
        if count <= max(2, os.cpu_count())
    ]
    results.append(bench.run("one machine", "ours/scale.py", **files))
    for result in filter(None, results if results[0] else []):
        result.figures["speed_up"] = results[0]["seconds"] / result["seconds"]
    bench.show("Read, shuffle and fit from 8 Parquet files", results, FIGURES)
