"""One fit of cmfrec with implicit features.

train, test: CSV files of user, item and rating. rank, penalty, implicit: its settings.
"""

import cmfrec
import numpy as np
import pandas as pd

from benchmarks.adapter import arguments, report, timed

given = arguments()
names = {"user": "UserId", "item": "ItemId", "rating": "Rating"}
train, test = (pd.read_csv(given[part]).rename(columns=names) for part in ("train", "test"))
implicit = float(given.get("implicit", 0.5))

with timed():
    model = cmfrec.CMF(
        k=int(given.get("rank", 40)),
        lambda_=float(given.get("penalty", 12)),
        add_implicit_features=implicit > 0,
        w_implicit=implicit or 1.0,
        nthreads=int(given["threads"]),
        precompute_for_predictions=False,
        verbose=False,
    ).fit(train)
    guess = model.predict(test.UserId, test.ItemId)
guess = np.nan_to_num(guess, nan=train.Rating.mean()).clip(train.Rating.min(), train.Rating.max())
report(rmse=np.sqrt(np.mean((guess - test.Rating) ** 2)))
