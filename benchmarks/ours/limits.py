"""A sweep's time for each cell, beside the least that one core's arithmetic and memory allow.

train   Parquet of user, item and rating
"""

import time

import numpy as np
import pyarrow.parquet as pq

import catmc
from benchmarks.adapter import arguments, report
from benchmarks.generated import NAMES


def quickest(function):
    times = []
    for _ in range(5):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


square, line = np.ones((2048, 2048), np.float32), np.ones(1 << 27, np.float32)
flops = 2 * len(square) ** 3 / quickest(lambda: square @ square)
bandwidth = line.nbytes / quickest(lambda: line @ line)

ratings = catmc.Observations.from_long(pq.read_table(arguments()["train"]), *NAMES)
ends = []
model = catmc.Completer(n_jobs=1, max_iter=8).fit(
    ratings, progress=lambda *_: ends.append(time.process_time())
)
numbers = model.model_.means.shape[1] + model.model_.moments.shape[1]
# In each of two passes, a cell reads the other side's numbers for a dot product and an axpy.
report(
    sweep_ns=np.median(np.diff(ends)) / len(ratings) * 1e9,
    arithmetic_ns=2 * 4 * numbers / flops * 1e9,
    uncached_ns=2 * 4 * numbers / bandwidth * 1e9,
    core_gflops=flops / 1e9,
    core_gb_a_second=bandwidth / 1e9,
)
