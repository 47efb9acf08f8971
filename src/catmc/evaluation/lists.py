"""How well `top` finds the held-out cells that their rows liked."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from catmc.errors import InputError
from catmc.estimators.base import BaseCompleter
from catmc.estimators.lists import liked_categories, lists_at
from catmc.evaluation.splits import Split, fitted_positions, observations_of
from catmc.methods.ranking import best
from catmc.runtime.jit import Array

MEASURE_NAMES = {"ndcg": "NDCG", "recall": "recall", "hit_rate": "hit rate"}


@dataclass(frozen=True)
class ListScores:
    """Means over the rows that liked a test cell. Each row's list is of all unobserved columns."""

    n: int
    rows: int
    ndcg: float
    recall: float  # the share of a row's liked test cells that are on its list
    hit_rate: float  # the share of rows whose list holds any
    std_errors: dict[str, float | None]

    @classmethod
    def of(cls, n: int, measures: Array) -> Self:
        """Summarise a (measures, rows) array from `judge`."""
        count = measures.shape[1]
        if not count:
            raise InputError("No test cell is liked, so no list can be judged. Lower liked.")
        errors = [float(one.std(ddof=1)) / count**0.5 if count > 1 else None for one in measures]
        ndcg, recall, hit_rate = measures.mean(axis=1).tolist()
        return cls(n, count, ndcg, recall, hit_rate, dict(zip(MEASURE_NAMES, errors, strict=True)))


def judge(completer: BaseCompleter, split: Split, n: int, liked: Any) -> Array:
    """Return (2, measures, rows) scores of the model's lists, and of the most popular columns."""
    train, fitted = observations_of(split.train), completer.observations_
    rows, columns = fitted_positions(split, fitted)
    width = np.int64(fitted.shape[1] + 1)  # an unseen column is the last, and is never listed
    seen = fitted.cells.by_row.owners() * width + fitted.cells.by_row.indices
    again = (rows >= 0) & np.isin(rows * width + columns % width, seen)
    keep = liked_categories(train.scales[0], liked)[split.truth] & ~again

    cells = np.unique(np.column_stack([split.rows, split.columns])[keep], axis=0, return_index=True)
    rows, columns = rows[keep][cells[1]], columns[keep][cells[1]]
    _, firsts, owners = np.unique(cells[0][:, 0], return_index=True, return_inverse=True)
    truth, wanted = owners * width + columns % width, np.bincount(owners)

    def measures(popular: bool) -> list[Array]:
        lists = lists_at(completer, rows[firsts], n, liked, popular)
        hits = np.isin(lists.rows * width + lists.columns, truth)
        found = np.bincount(lists.rows[hits], minlength=len(wanted))
        gains = best.normalised_gains(lists.rows[hits], lists.ranks[hits], wanted, n)
        return [gains, found / wanted, found > 0]

    return np.array([measures(False), measures(True)], float)
