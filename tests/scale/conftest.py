"""Generated ratings, and real clusters on loopback."""

import logging
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from catmc import links, theory


@pytest.fixture(scope="session")
def split():
    """Frames of ratings to fit and to test on, their lines in random order."""
    link = links.CumulativeProbit([-1.5, -0.6, 0.3, 1.2])
    simulation = theory.simulate((2500, 160), 3, link, 50_000, sampling="heavy-tailed")
    rows, columns, codes = map(np.concatenate, zip(*simulation.blocks(), strict=True))
    frame = pd.DataFrame({"user": 3 * rows + 7, "item": columns + 1, "rating": codes + 1})
    frame = frame.astype("int64").sample(frac=1, random_state=0, ignore_index=True)
    train, test = frame[4000:].reset_index(drop=True), frame[:4000]
    return train, test[test.user.isin(train.user) & test.item.isin(train.item)]


@contextmanager
def running(workers):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with running(2) as client:
        yield client
