"""Each row's best unobserved columns."""

from typing import Any

import numpy as np

from catmc.data.scale import category_values
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.errors import InputError
from catmc.estimators.cells import warn_unseen
from catmc.estimators.fitted import Fitted
from catmc.estimators.state import FittedState
from catmc.methods.ranking import expected
from catmc.methods.rows import Rows
from catmc.options import whole_number
from catmc.runtime.pool import Pool, open_pool

_TRUSTED_COUNT = 20


class Ranker(Fitted):
    """The methods that recommend columns."""

    def top(
        self, n: int = 10, rows: Any = None, candidates: Any = None, min_count: int | None = None
    ) -> Any:
        """Return each row's best unobserved columns, by expected value.

        Parameters
        ----------
        n : int
            How many columns to list for a row.
        rows, candidates : sequence, optional
            The ids of the rows, and of the columns to choose among. By default, all.
        min_count : int, optional
            Columns with fewer cells rank after all others. By default it is 20, or the median
            count if that is less.

        Returns
        -------
        pyarrow.Table
            `row`, `rank`, `column` and `expected`. Ordered text labels count 1, 2, 3 and so on.

        Examples
        --------
        >>> import catmc, pyarrow as pa
        >>> lines = {"row": [1, 1, 2, 2, 3], "column": list("abaca"), "value": [5, 3, 4, 1, 5]}
        >>> model = catmc.Completer().fit(catmc.Observations.from_long(pa.table(lines)))
        >>> model.top(1, rows=[1])["column"].to_pylist()
        ['c']
        """
        import pyarrow as pa

        n = whole_number("n", n, 1)
        state = self._fit
        ids, counts = state.columns.ids, state.columns.counts
        places = np.arange(len(ids), dtype=np.int32)
        if candidates is not None:
            places = ids.positions(candidates, "column")
            if places.min(initial=0) < 0:
                unknown = as_ids(candidates).item(places.argmin())
                raise InputError(f"The candidate {unknown!r} is not a fitted column. Remove it.")
            places = np.unique(places)
        layout = state.layout
        category_numbers = category_values(state.columns.scales, layout.width, ranks=True)
        if (bad := np.isnan(category_numbers[layout.scales_of(places), 0])).any():
            raise InputError(
                f"The labels of column {ids.ids.item(places[bad.argmax()])!r} have no order, so "
                "none is best. Declare their order, or leave the column out of candidates."
            )
        least = min(_TRUSTED_COUNT, float(np.median(counts))) if min_count is None else min_count
        with open_pool(self.n_jobs) as pool:
            chosen = self._rows if rows is None else _rows_named(state, rows, pool)
            best = expected.rank(chosen, n, places, counts[places] >= least, category_numbers, pool)
        return pa.table(
            {
                "row": pa.array(chosen.ids.ids).take(best.rows),
                "rank": best.ranks,
                "column": pa.array(ids.ids).take(best.columns),
                "expected": best.expected,
            }
        )


def _rows_named(state: FittedState, ids: Any, pool: Pool) -> Rows:
    """These rows, in this order. An unknown one has no cells and the prior's parameters."""
    wanted = Vocabulary(list(dict.fromkeys(as_ids(ids).tolist())))
    positions = state.store.locate(wanted.ids)
    rows = state.store.gather(positions)
    unknown = wanted.ids[positions < 0]
    if len(unknown):
        warn_unseen(unknown.tolist(), [], stacklevel=4)
        data = rows.data.without_cells(len(unknown))
        rows = rows.overlaid(Rows(Vocabulary(unknown), data, rows.model.fold_in(data, pool)))
    return rows.take(rows.ids.positions(wanted.ids))
