"""The split that fits the earlier cells and scores the later ones."""

import numpy as np

from catmc.errors import InputError
from catmc.evaluation import splits
from catmc.evaluation.splits import Data, Protocol
from catmc.schema.observations import Observations


def latest(data: Data, holdout: float | None) -> Protocol:
    """Hold out the latest share of the cells. Those of one moment stay together."""
    if not isinstance(data, Observations) or data.times is None or np.isnan(data.times).all():
        raise InputError(
            "A split by time needs long data with times: add --time COLUMN to --long, or give "
            "time to Observations.from_long."
        )
    share = splits.DEFAULT_HOLDOUT if holdout is None else holdout
    if not 0 < share < 1:
        raise InputError(f"holdout is {holdout}; give a share between 0 and 1, such as 0.2.")
    moments, counts = np.unique(data.times[~np.isnan(data.times)], return_counts=True)
    if len(moments) < 2:
        raise InputError("Every cell has the same time, so none is later. Split at random.")
    later = counts.sum() - np.cumsum(counts)[:-1]
    split = splits.hide(data, data.times > moments[np.abs(later - share * len(data)).argmin()])
    fitted = splits.observations_of(split.train).cells
    new = np.diff(fitted.by_row.pointers)[split.rows] == 0
    new |= np.diff(fitted.by_column.pointers)[split.columns] == 0
    note = (
        f"{new.sum():,} test cells have a row or column with no earlier cell; they are scored too."
    )
    description = f"the latest {len(split.rows) / len(data):.0%} of the cells"
    return Protocol(description, 1, iter([split]), (note,) if new.any() else ())
