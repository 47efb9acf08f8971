"""Lists of columns: each row's best unobserved ones, and those most like a given one."""

from typing import Any

from catmc.data.columns import to_arrow
from catmc.estimators.fitted import Fitted
from catmc.estimators.lists import (
    Order,
    Request,
    candidate_marks,
    category_worth,
    column_places,
    ids_at,
    rows_named,
)
from catmc.estimators.updating import folded_in
from catmc.methods.blend.model import Blend
from catmc.methods.ranking import similar
from catmc.options import whole_number
from catmc.runtime.pool import Pool, open_pool
from catmc.schema.observations import Duplicates


class Ranker(Fitted):
    """The methods that recommend columns."""

    def top(
        self,
        n: int = 10,
        rows: Any = None,
        candidates: Any = None,
        min_count: int | None = None,
        *,
        by: Order = "relevance",
        liked: Any = None,
        exclude: Any = None,
    ) -> Any:
        """Return each row's best unobserved columns.

        Parameters
        ----------
        n : int
            How many columns to list for a row.
        rows, candidates : sequence, optional
            The ids of the rows, and of the columns to choose among. By default, all.
        min_count : int, optional
            Columns with fewer cells rank after all others. By default it is 0, or with
            `by="expected"` 20, or the median count if that is less.
        by : {"relevance", "expected"}
            The chance that the row picks the column and likes it, or the cell's expected value.
            The first call by relevance learns the chances of picking from the fitted cells.
        liked : label, optional
            The lowest value that counts as liking. By default the top quarter of the scale does.
        exclude : optional
            Cells never to list: `Observations`, a frame of row and column ids, or a tuple of rows
            and columns. A list of column ids leaves those out for every row.

        Returns
        -------
        pyarrow.Table
            `row`, `rank`, `column`, `expected` and `score`, which orders a row's list. Ordered
            text labels count 1, 2, 3 and so on. Clicks have no `expected`.

        Examples
        --------
        >>> import catmc, pyarrow as pa
        >>> lines = {"row": [1, 1, 2, 2, 3], "column": list("abaca"), "value": [5, 3, 4, 1, 5]}
        >>> model = catmc.Completer().fit(catmc.Observations.from_long(pa.table(lines)))
        >>> model.top(1, rows=[1])["column"].to_pylist()
        ['c']
        """
        state = self._fit
        with open_pool(self.n_jobs) as pool:
            request = Request.of(
                state, pool, n, candidates, min_count, by=by, liked=liked, exclude=exclude
            )
            if rows is None:
                return self._list_all(request, pool)
            return request.lists(rows_named(state, rows, pool), pool)

    def top_for(
        self,
        data: Any,
        n: int = 10,
        *,
        row_features: Any = None,
        duplicates: Duplicates = "last",
        **options: Any,
    ) -> Any:
        """Return `top` for the rows of new data, and leave the model as it is.

        Parameters
        ----------
        data, row_features, duplicates
            As for `fold_in`. A row that the model knows keeps its other cells.
        n, **options
            As for `top`, without `rows`.

        Returns
        -------
        pyarrow.Table

        Examples
        --------
        >>> import catmc, pyarrow as pa
        >>> lines = {"row": [1, 1, 2, 2, 3], "column": list("abaca"), "value": [5, 3, 4, 1, 5]}
        >>> model = catmc.Completer().fit(catmc.Observations.from_long(pa.table(lines)))
        >>> visitor = pa.table({"row": [9, 9], "column": ["a", "c"], "value": [4, 1]})
        >>> model.top_for(catmc.Observations.from_long(visitor))["column"].to_pylist()
        ['b']
        """
        state = self._fit
        with open_pool(self.n_jobs) as pool:
            request = Request.of(state, pool, n, **options)
            return request.lists(folded_in(state, data, row_features, duplicates, pool), pool)

    def similar(self, columns: Any = None, n: int = 10, candidates: Any = None) -> Any:
        """Return the columns most like each of these: picked by the same rows, and rated alike.

        Parameters
        ----------
        columns, candidates : sequence, optional
            The ids of the columns, and of those to choose among. By default, all.
        n : int
            How many to list for each.

        Returns
        -------
        pyarrow.Table
            `column`, `rank`, `similar` and `score`, a cosine between -1 and 1.

        Examples
        --------
        >>> import catmc, pyarrow as pa
        >>> lines = {"row": [1, 1, 2, 2, 3], "column": list("abaca"), "value": [5, 3, 4, 1, 5]}
        >>> model = catmc.Completer().fit(catmc.Observations.from_long(pa.table(lines)))
        >>> model.similar(["a"], n=2).num_rows
        2
        """
        import pyarrow as pa

        n, state = whole_number("n", n, 1), self._fit
        ids, rows = state.columns.ids, state.store.settled
        asked, among = column_places(state, columns, "column"), candidate_marks(state, candidates)
        model = rows.model
        if isinstance(model, Blend) and not len(rows.ids):
            model = model.factors or model
        with open_pool(self.n_jobs) as pool:
            picks = rows.picks.get(pool)
            vectors = similar.embedding(model, len(rows.ids), picks, category_worth(state), pool)
            own, ranks, others, scores = similar.nearest(vectors, asked, among, n, pool)
        found = {"column": ids_at(ids, own), "rank": to_arrow(ranks)}
        return pa.table(found | {"similar": ids_at(ids, others), "score": to_arrow(scores)})

    def _list_all(self, request: Request, pool: Pool) -> Any:
        return request.lists(self._rows, pool)
