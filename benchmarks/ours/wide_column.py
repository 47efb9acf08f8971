"""Fit and fill a generated table of `rows` x 10, one of whose columns has 1,900 levels."""

import numpy as np
import pandas as pd
import psutil

import catmc
from benchmarks.adapter import arguments, report, timed
from catmc.methods.factors.fit import Settings
from catmc.methods.factors.memory import FitSize

LEVELS = 1900
given, rng = arguments(), np.random.default_rng(0)
rows = int(given["rows"])
town = rng.integers(LEVELS, size=rows)
trait = 0.7 * (rng.normal(size=LEVELS)[town] + rng.normal(size=rows))
answers = np.digitize(trait[:, None] + 0.7 * rng.normal(size=(rows, 9)), [-1, -0.3, 0.3, 1])
table = pd.DataFrame(1 + answers).add_prefix("q").assign(town=pd.Categorical(town))
table = table.mask(rng.random(table.shape) < 0.2)

model = catmc.Completer(n_jobs=int(given["threads"]))
model.fit(table[:600].assign(town=table.town[:600].cat.remove_unused_categories()))  # loads kernels
report(before_mb=psutil.Process().memory_info().rss / 2**20)
with timed():
    model.fit_transform(table)
cells = model.dataset_.cells
size = FitSize.of(len(cells), rows, cells.layout, None, blended=True)
report(estimate_mb=size.needs(size.usual_rank(Settings().max_rank)) / 2**20)
