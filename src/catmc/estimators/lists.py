"""The options of `top`, checked once, and their answer for any rows."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from catmc.data.columns import to_arrow
from catmc.data.frames import named_columns
from catmc.data.scale import Scale, category_values
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.errors import InputError
from catmc.estimators.cells import paired, warn_unseen
from catmc.estimators.fitted import Fitted
from catmc.estimators.state import FittedState
from catmc.files.tables import array_of
from catmc.methods.ranking import clicks
from catmc.methods.ranking.lists import Lister, Ranked
from catmc.methods.ranking.picks import PickModel
from catmc.methods.rows import Rows
from catmc.options import whole_number
from catmc.runtime.compressed import Compressed, pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, open_pool
from catmc.schema.long import read_ids
from catmc.schema.observations import as_observations

Order = Literal["relevance", "expected"]
_TRUSTED_COUNT = 20  # cells, below which a column's expected value is too unsure to head a list
_LIKED_FROM = 0.75  # of the way up a scale


@dataclass(frozen=True, eq=False)
class Request:
    """The checked options of `top`, with all of the column side that lists need."""

    lister: Lister
    columns: Vocabulary
    excluded: tuple[Array, Array] | None  # row ids, and column positions

    @classmethod
    def of(
        cls,
        state: FittedState,
        pool: Pool,
        n: int = 10,
        candidates: Any = None,
        min_count: int | None = None,
        *,
        by: Order = "relevance",
        liked: Any = None,
        exclude: Any = None,
    ) -> "Request":
        n, rows, columns = whole_number("n", n, 1), state.store.settled, state.columns
        if by not in ("relevance", "expected"):
            raise InputError(f"by is {by!r}. Use 'relevance' or 'expected'.")
        if isinstance(rows.model, clicks.ClickModel) and (by == "expected" or liked is not None):
            raise clicks.refusal("ranking by expected value" if by == "expected" else "liked")
        if by == "expected" and liked is not None:
            raise InputError("liked belongs to the order by relevance. Leave out one of the two.")
        among, values, excluded = candidate_marks(state, candidates), category_worth(state), None
        if exclude is not None:
            owners, places = _excluded(state, exclude)
            if owners is None:
                among[places[places >= 0]] = False
            else:
                excluded = owners[places >= 0], places[places >= 0]
        scales = state.layout.column_scale
        if rows.model.layout.width > 1 and (bad := among & np.isnan(values[scales, 0])).any():
            raise InputError(
                f"The labels of column {columns.ids.ids.item(bad.argmax())!r} have no order, so "
                "none is best. Declare their order, or leave the column out of candidates."
            )
        liking = np.zeros_like(values)
        for scale in np.flatnonzero(np.bincount(scales[among])).tolist():
            own = columns.scales[scale]
            liking[scale, : len(own)] = liked_categories(own, liked)
        least = 0.0 if min_count is None else whole_number("min_count", min_count, 0)
        if min_count is None and by == "expected" and len(columns.ids):
            least = min(_TRUSTED_COUNT, float(np.median(columns.counts)))
        trusted = among.copy()
        trusted[: len(columns.ids)] &= columns.counts >= least
        picks = rows.picks.get(pool) if by == "relevance" else None
        return cls(Lister(n, among, trusted, values, liking, picks), columns.ids, excluded)

    def lists(self, rows: Rows, pool: Pool) -> Any:
        """Return the lists of these rows, as `top` does."""
        import pyarrow as pa

        excluded = None
        if self.excluded is not None:
            owners = rows.ids.positions(self.excluded[0], "excluded row")
            order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
            pointers = pointers_of(np.bincount(owners[order], minlength=len(rows.ids)))
            excluded = Compressed(pointers, self.excluded[1][order], order)
        best = self.lister.rank(rows.model, rows.data, excluded, pool)
        valued = not isinstance(rows.model, clicks.ClickModel)
        return pa.table(
            {
                "row": ids_at(rows.ids, best.rows),
                "rank": to_arrow(best.ranks),
                "column": ids_at(self.columns, best.columns),
                "expected": to_arrow(best.expected) if valued else pa.nulls(len(best.rows), "f8"),
                "score": to_arrow(best.scores),
            }
        )


def prepare(completer: Fitted, *arguments: Any, **options: Any) -> Request:
    """Return the request for `top`'s options, to be answered for rows that are elsewhere."""
    with open_pool(completer.n_jobs) as pool:
        return Request.of(completer._fit, pool, *arguments, **options)


def answer(completer: Fitted, request: Request, rows: Any) -> Any:
    """Return the lists of the rows with these ids."""
    with open_pool(completer.n_jobs) as pool:
        return request.lists(rows_named(completer._fit, rows, pool), pool)


def lists_at(completer: Fitted, positions: Array, n: int, liked: Any, popular: bool) -> Ranked:
    """Return the lists of rows by position, or with `popular` their most popular columns.

    A negative position is an unseen row.
    """
    rows, lister = completer._rows, prepare(completer, n, liked=liked).lister
    data = rows.data.append_rows(rows.data.without_cells(1))
    places = np.where(positions < 0, len(rows.ids), positions)
    with open_pool(completer.n_jobs) as pool:
        if popular:
            counts = completer.column_counts_
            lister = replace(lister, picks=PickModel.popular(counts, len(rows.ids)))
            return lister.rank(
                clicks.ClickModel(data.cells.layout), data.take_rows(places), None, pool
            )
        new = rows.model.fold_in(rows.data.without_cells(1), pool).row_arrays()
        arrays = {
            k: np.concatenate([v, new[k]])[places] for k, v in rows.model.row_arrays().items()
        }
        data = data.take_rows(places)
        return lister.rank(rows.model.with_rows(arrays, data), data, None, pool)


def liked_categories(scale: Scale, liked: Any) -> Array:
    """Mark the categories of a scale that count as liking."""
    codes = np.arange(len(scale))
    worth = codes if scale.numbers is None else scale.numbers
    if liked is None:
        steps = np.argsort(np.argsort(worth))
        return np.asarray(steps >= _LIKED_FROM * (len(scale) - 1))
    (code,) = scale.codes([liked])
    if code >= 0:
        return np.asarray(worth >= worth[code])
    if scale.numbers is not None and isinstance(liked, Real) and float(liked) <= worth.max():
        return np.asarray(worth >= float(liked))
    raise InputError(
        f"liked is {liked!r}, which is not on the scale from {scale.labels[0]!r} to "
        f"{scale.labels[-1]!r}. Give the lowest value that counts as liking."
    )


def category_worth(state: FittedState) -> Array:
    """Return what each category is worth, on every scale of the model."""
    values = category_values(state.columns.scales, state.layout.width, ranks=True)
    return np.concatenate([values, np.zeros((len(state.columns.edges), values.shape[1]))])


def column_places(state: FittedState, columns: Any, what: str) -> Array:
    """Return the positions of fitted columns, or of all of them."""
    ids = state.columns.ids
    places = np.arange(len(ids)) if columns is None else ids.positions(columns, "column")
    if places.min(initial=0) < 0:
        unknown = as_ids(columns).item(places.argmin())
        raise InputError(f"The {what} {unknown!r} is not a fitted column. Remove it.")
    return places


def candidate_marks(state: FittedState, candidates: Any) -> Array:
    """Mark the candidates among all the model's columns."""
    marks = np.zeros(len(state.layout.column_scale), bool)
    marks[column_places(state, candidates, "candidate")] = True
    return marks


def _excluded(state: FittedState, exclude: Any) -> tuple[Array | None, Array]:
    """Return the row ids and column positions of cells, or no rows for whole columns."""
    ids = state.columns.ids
    if (given := as_observations(exclude)) is not None:
        rows, columns, _ = given.cells.triples()
        return given.rows.ids[rows], ids.positions(given.columns.ids, "column")[columns]
    if hasattr(exclude, "columns"):
        present = list(getattr(exclude, "column_names", exclude.columns))
        names = [state.store.settled.ids.name or "row", ids.name or "column"]
        names = names if set(names) <= set(present) else present[:2]
        if len(names) < 2:
            raise InputError("exclude needs a column of row ids and one of column ids.")
        (owners, rows), (others, columns) = map(read_ids, names, named_columns(exclude, names))
        return owners.ids[rows], ids.positions(others.ids, "column")[columns]
    if isinstance(exclude, list | set) and all(isinstance(one, tuple) for one in exclude):
        exclude = [row for row, _ in exclude], [column for _, column in exclude]
    if isinstance(exclude, tuple) and len(exclude) == 2 and any(np.ndim(one) for one in exclude):
        rows, columns = paired(*exclude)
        return rows, ids.positions(columns, "column")
    return None, ids.positions(exclude, "column")


def ids_at(ids: Vocabulary, positions: Array) -> Any:
    """Return ids as an Arrow array, whose type does not depend on which are taken."""
    if ids.ids.dtype != object:
        return to_arrow(ids.ids[positions])
    if len(positions) < len(ids) and ids.is_text:
        return array_of([ids.ids[0], *ids.ids[positions]])[1:]
    return array_of(ids.ids.tolist()).take(to_arrow(positions))


def rows_named(state: FittedState, ids: Any, pool: Pool) -> Rows:
    """Return these rows, in this order. An unknown one has no cells and the prior's parameters."""
    wanted = Vocabulary(list(dict.fromkeys(as_ids(ids).tolist())))
    positions = state.store.locate(wanted.ids)
    rows = state.store.gather(positions)
    unknown = wanted.ids[positions < 0]
    if len(unknown):
        warn_unseen(unknown.tolist(), [], stacklevel=4)
        data = rows.data.without_cells(len(unknown))
        rows = rows.overlaid(Rows(Vocabulary(unknown), data, rows.model.fold_in(data, pool)))
    return rows.take(rows.ids.positions(wanted.ids)) if len(wanted) > 1 else rows
