"""Generated ratings."""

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
