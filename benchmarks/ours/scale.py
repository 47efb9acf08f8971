"""A fit of generated data, with its accuracy and the time of a sweep.

train, test   Parquet of user, item and rating; quick=1 and max_iter set those options
workers       fit `train` on a loopback cluster of this many one-thread workers
"""

import logging
import time
import warnings
from contextlib import ExitStack

import numpy as np
import pyarrow.parquet as pq

import catmc
from benchmarks import generated
from benchmarks.adapter import arguments, report, timed


class Sweeps(list):
    """A progress callback that notes when each sweep ends."""

    def __call__(self, stage, done):
        if stage == "Fitting factors":
            self.append(time.perf_counter())


def completer(given):
    sweeps = int(given.get("max_iter", 200))
    return catmc.Completer(n_jobs=int(given["threads"]), quick="quick" in given, max_iter=sweeps)


def report_fit(model, sweeps, test):
    users, items, stars = (column.to_numpy() for column in pq.read_table(test).columns)
    chances = model.predict_proba(users, items)
    report(
        rmse=np.sqrt(np.mean((chances @ np.arange(1, 6) - stars) ** 2)),
        log_loss=-np.log(chances[np.arange(len(stars)), stars - 1]).mean(),
        rank=model.report_.rank,
        sweeps=len(model.report_.trace),
        sweep_seconds=np.median(np.diff(sweeps)) if len(sweeps) > 1 else "",
    )


def on_one_machine(given):
    def long(lines):
        return catmc.Observations.from_long(lines, *generated.NAMES)

    lines, sweeps = pq.read_table(given["train"]), Sweeps()
    completer(given).fit(long(lines[:20_000]))  # the peers' times leave out start-up too
    with timed():
        model = completer(given).fit(long(lines), progress=sweeps)
        report_fit(model, sweeps, given["test"])


def on_a_cluster(given):
    import dask.dataframe as dd
    import psutil
    from distributed import Client, LocalCluster

    def peak_mb():
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    with ExitStack() as stack:
        cluster = LocalCluster(
            n_workers=int(given["workers"]),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        )
        client = stack.enter_context(Client(stack.enter_context(cluster)))
        frame = dd.read_parquet(given["train"])
        completer(given | {"max_iter": 4}).fit(frame.sample(frac=0.02, random_state=0))
        sweeps, sent, idle = Sweeps(), [], max(client.run(peak_mb).values())

        def progress(stage, done):
            sweeps(stage, done)
            sent.append(psutil.net_io_counters().bytes_sent)

        used = client.run(time.process_time)
        with timed():
            model = completer(given).fit(frame, progress=progress)
        report(
            worker_cpu_seconds=max(t - used[w] for w, t in client.run(time.process_time).items()),
            worker_mb=max(client.run(peak_mb).values()),
            idle_worker_mb=idle,
            client_mb=peak_mb(),
            sweep_mb=np.median(np.diff(sent[-len(sweeps) :])) / 2**20,
        )
        report_fit(model, sweeps, given["test"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # some rows occur only in the test cells
    given = arguments()
    (on_a_cluster if "workers" in given else on_one_machine)(given)
