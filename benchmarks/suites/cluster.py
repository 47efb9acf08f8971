"""10 million ratings on loopback clusters of one-thread workers, against one machine.

`sweep_mb` is all that the machine sent during a sweep, so run it with no other traffic. The
scheduler runs in the client's process, and `cpu_seconds` is theirs alone. Workers' figures are
the highest among them.
"""

import os

from benchmarks import generated

USUAL = False
ROUNDS = 3
FIGURES = (
    *("speed_up", "log_loss", "sweeps", "sweep_seconds", "sweep_mb"),
    *("worker_cpu_seconds", "worker_mb", "idle_worker_mb", "client_mb"),
)


def run(bench):
    train, test = generated.ratings(bench.scratch, 10_000_000, parts=8)
    files = {"train": train, "test": test}
    counts = [count for count in (1, 2, 4, 8) if count <= max(2, os.cpu_count())]
    rounds = [
        [
            bench.run(f"{count} worker(s)", "ours/scale.py", workers=count, **files)
            for count in counts
        ]
        for _ in range(ROUNDS)
    ]
    if not all(map(all, rounds)):
        return
    for results in rounds:
        for result in results:
            result.figures["speed_up"] = results[0]["seconds"] / result["seconds"]
    rounds.sort(key=lambda results: results[1]["speed_up"])
    results = [*rounds[ROUNDS // 2], bench.run("one machine", "ours/scale.py", **files)]
    bench.show("Read, shuffle and fit from 8 Parquet files: the median round", results, FIGURES)
    print("\nTwo workers over one:", *(f"{results[1]['speed_up']:.2f}" for results in rounds))
