"""miceforest, for its time alone: `draws` data sets of the first sample, three iterations each."""

import miceforest
import numpy as np
import pandas as pd

from benchmarks.adapter import arguments, timed

given = arguments()
codes = np.load(given["samples"])["codes"][0]
table = pd.DataFrame(np.where(codes < 0, np.nan, codes)).add_prefix("c")
with timed():
    kernel = miceforest.ImputationKernel(
        table, num_datasets=int(given["draws"]), mean_match_candidates=0, random_state=0
    )
    kernel.mice(3, num_threads=int(given["threads"]))
