"""What can be asked of a fit, whichever method made it."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from catmc.completers import ranking
from catmc.completers.calibration import HeldOut
from catmc.completers.features import recode
from catmc.completers.rows import Rows, no_cells
from catmc.completers.state import State
from catmc.data.cells import Cells
from catmc.data.observations import Observations
from catmc.data.scale import worth_of
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.errors import InputError
from catmc.kernels.jit import Array
from catmc.kernels.pool import Pool, open_pool
from catmc.model import rules, scores
from catmc.model.base import Model
from catmc.model.rules import Rule
from catmc.options import whole_number
from catmc.schema import Reading, Schema
from catmc.solvers.problem import FitReport

_BLOCK = 1 << 21  # probabilities held at a time, where only a decision is wanted
_TRUSTED_COUNT = 20
_SCORE_FOLDS = 10


class NotFittedError(InputError, AttributeError):
    """The completer is used before `fit`."""


class Fills(NamedTuple):
    """Cells of a table and what goes in them, by position and category code."""

    rows: Array
    columns: Array
    categories: Array
    probabilities: Array  # (cells, width)


class Predictor:
    """The methods that read a fit. `rows` and `columns` are equal-length sequences of ids."""

    n_jobs: int | None
    _state: State | None = None

    @property
    def _fit(self) -> State:
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._state

    @property
    def _rows(self) -> Rows:
        state = self._fit
        if state.store.recent is not None:
            self._state = state = replace(state, store=state.store.merged())
        return state.store.settled

    @property
    def model_(self) -> Model:
        """The fitted model, by position."""
        return self._rows.model

    @property
    def observations_(self) -> Observations:
        """The cells that were fitted or folded in."""
        return self._fit.observations()

    @property
    def schema_(self) -> Schema | None:
        """How the table was read; None for long and sparse data."""
        return self._fit.columns.schema

    @property
    def report_(self) -> FitReport:
        """Why the fit stopped, its trace and its rank."""
        return self._fit.report

    @property
    def held_out_(self) -> HeldOut | None:
        """Scores on cells that the fit held out, if it held out any."""
        return self._fit.held_out

    def categories(self, column: Any) -> list[Any]:
        """The column's labels, in order."""
        state = self._fit
        scale = state.store.settled.model.layout.scales_of(state.columns.locate([column]))[0]
        return list(state.columns.scales[scale].labels)

    def predict_proba(self, rows: Any, columns: Any) -> Array:
        """(cells, most categories), ordered as `categories(column)` and zero-padded."""
        state = self._fit
        positions = _locate(state, rows, columns)
        with open_pool(self.n_jobs) as pool:
            return state.store.probabilities(*positions, pool)[:, : state.columns.width]

    def predict(self, rows: Any, columns: Any, rule: Rule = "mode") -> Array:
        """Labels: the most probable one, or the median, which minimises absolute error."""
        state = self._fit
        layout = state.store.settled.model.layout
        labels, starts = state.columns.labels

        def decide(chances: Array, where: Array) -> Array:
            codes = rules.decide(chances, rule, layout.is_ordered(where))
            return np.asarray(labels[starts[layout.scales_of(where)] + codes])

        return self._reduce(state, *_locate(state, rows, columns), decide)

    def expected(self, rows: Any, columns: Any) -> Array:
        """The mean of numeric labels."""
        state = self._fit
        positions, places = _locate(state, rows, columns)
        layout = state.store.settled.model.layout
        worth = worth_of(state.columns.scales, layout.width)
        text = np.isnan(worth[:, 0])
        if text.any() and (bad := text[layout.scales_of(places)]).any():
            raise InputError(
                f"The labels of column {as_ids(columns).item(bad.argmax())!r} are not numbers, so "
                "they have no mean. Use predict or predict_proba."
            )

        def mean(chances: Array, where: Array) -> Array:
            return np.asarray(np.einsum("ck,ck->c", chances, worth[layout.scales_of(where)]))

        return self._reduce(state, positions, places, mean)

    def predict_set(self, rows: Any, columns: Any, level: float = 0.9) -> list[tuple[Any, ...]]:
        """Sets of labels that hold the truth for a share `level` of cells like the observed ones.

        On an ordered scale each set is an interval.
        """
        calibration = self._calibration()
        state = self._fit
        positions, places = _locate(state, rows, columns)
        layout = state.store.settled.model.layout

        def packed(chances: Array, where: Array) -> Array:
            inside = rules.sets(chances, layout.is_ordered(where), calibration, level)
            return np.packbits(inside, axis=1)

        # Few distinct sets occur, so build each tuple once.
        bits = self._reduce(state, positions, places, packed)
        scales = layout.scales_of(places)
        keys = np.hstack([scales.astype(np.int32)[:, None].view(np.uint8), bits])
        whole = np.ascontiguousarray(keys).view(f"V{keys.shape[1]}").ravel()
        _, firsts, which = np.unique(whole, return_index=True, return_inverse=True)
        distinct = []
        for first in firsts:
            labels = state.columns.scales[scales[first]].labels
            distinct.append(tuple(labels[k] for k in np.flatnonzero(np.unpackbits(bits[first]))))
        return [distinct[index] for index in which.tolist()]

    def top(
        self, n: int = 10, rows: Any = None, candidates: Any = None, min_count: int | None = None
    ) -> Any:
        """Each row's `n` best unobserved columns: a pyarrow table of row, rank, column, expected.

        Columns with fewer than `min_count` cells rank after all others. By default that is 20,
        or the median count if it is less. Ordered text labels are worth 1, 2, 3 and so on.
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
        layout = state.store.settled.model.layout
        worth = worth_of(state.columns.scales, layout.width, ranks=True)
        if (bad := np.isnan(worth[layout.scales_of(places), 0])).any():
            raise InputError(
                f"The labels of column {ids.ids.item(places[bad.argmax()])!r} have no order, so "
                "none is best. Declare their order, or leave the column out of candidates."
            )
        least = min(_TRUSTED_COUNT, float(np.median(counts))) if min_count is None else min_count
        with open_pool(self.n_jobs) as pool:
            chosen = self._rows if rows is None else _rows_named(state, rows, pool)
            best = ranking.rank(chosen, n, places, counts[places] >= least, worth, pool)
        return pa.table(
            {
                "row": pa.array(chosen.ids.ids).take(best.rows),
                "rank": best.ranks,
                "column": pa.array(ids.ids).take(best.columns),
                "expected": best.expected,
            }
        )

    def transform(
        self,
        table: Any,
        *,
        rule: Rule = "mode",
        mask: Any = None,
        min_confidence: float = 0.0,
        row_features: Any = None,
    ) -> Any:
        """The table with its holes filled. Its rows may be new; nothing is refitted.

        Only holes where `mask` (of the table's shape) is true are filled, and only those whose
        fill has a probability of at least `min_confidence`.
        """
        reading, fills = self._fills(table, rule, mask, min_confidence, row_features, keep=False)
        return reading.filled(*fills[:3])

    def fills(
        self,
        table: Any,
        *,
        rule: Rule = "mode",
        mask: Any = None,
        min_confidence: float = 0.0,
        row_features: Any = None,
    ) -> Fills:
        """What `transform` would fill, with the probabilities."""
        return self._fills(table, rule, mask, min_confidence, row_features, keep=True)[1]

    def score(self, table: Any) -> float:
        """The mean log probability of a table's observed cells, a tenth being hidden at a time.

        The columns stay as fitted, so give rows that the fit has not seen.
        """
        state = self._fit
        cells = state.read(table)[1]
        rows, columns, truth = cells.triples()
        folds = np.random.default_rng(0).permutation(len(cells)) % _SCORE_FOLDS
        folds[columns >= len(state.columns.ids)] = -1
        if folds.max(initial=-1) < 0:
            raise InputError("The table has no observed cells to score.")
        losses = []
        with open_pool(self.n_jobs) as pool:
            for held in (folds == fold for fold in range(_SCORE_FOLDS)):
                model = state.store.settled.model.fold_in(cells.select(~held), pool)
                chances = model.probabilities(rows[held], columns[held], pool)
                losses.append(scores.log_losses(chances, truth[held]))
        return -float(np.concatenate(losses).mean())

    def _fills(
        self, table: Any, rule: Rule, mask: Any, least: float, features: Any, keep: bool
    ) -> tuple[Reading, Fills]:
        if not 0 <= least <= 1:
            raise InputError(f"min_confidence is {least}; give a probability from 0 to 1.")
        state = self._fit
        reading, cells = state.read(table)
        holes = np.flatnonzero(reading.holes if mask is None else reading.masked_holes(mask))
        step = max(1, _BLOCK // cells.layout.width)
        parts = []
        with open_pool(self.n_jobs) as pool:
            model = _model_for(state, reading.observations.rows, cells, features, pool)
            for first in range(0, max(len(holes), 1), step):
                rows, columns = np.divmod(holes[first : first + step], reading.holes.shape[1])
                rows, columns = rows.astype(np.int32), columns.astype(np.int32)
                chances = model.probabilities(rows, columns, pool)[:, : state.columns.width]
                codes = rules.decide(chances, rule, cells.layout.is_ordered(columns))
                sure = chances[np.arange(len(codes)), codes] >= least
                chances = chances[sure] if keep else chances[:0].copy()
                parts.append((rows[sure], columns[sure], codes[sure].astype(np.int16), chances))
        return reading, Fills(*map(np.concatenate, zip(*parts, strict=True)))

    def _calibration(self) -> Array:
        """The sorted conformity of held-out cells."""
        raise NotImplementedError

    def _reduce(self, state: State, rows: Array, columns: Array, reduce: Any) -> Array:
        """`reduce(probabilities, columns)` over blocks of cells, joined."""
        step = max(1, _BLOCK // state.store.settled.model.layout.width // 8)

        def block(first: int) -> Array:
            part = slice(first, first + step)
            chances = state.store.probabilities(rows[part], columns[part], Pool())
            return np.asarray(reduce(chances, columns[part]))

        with open_pool(self.n_jobs) as pool:
            return np.concatenate(pool.map(block, range(0, max(len(rows), 1), step)))


def _locate(state: State, rows: Any, columns: Any) -> tuple[Array, Array]:
    rows, columns = as_ids(rows), as_ids(columns)
    if len(rows) != len(columns):
        raise InputError(
            f"There are {len(rows):,} rows and {len(columns):,} columns. Give one of each per cell."
        )
    positions, places = state.store.locate(rows), state.columns.locate(columns)
    _warn_unseen(rows[positions < 0], columns[places < 0], stacklevel=4)
    return positions, places


def _warn_unseen(rows: Array, columns: Array, stacklevel: int) -> None:
    if len(rows) or len(columns):
        warnings.warn(
            f"{len(set(rows.tolist())):,} row ids and {len(set(columns.tolist())):,} column ids "
            "were not seen in fitting; their cells are predicted from the prior.",
            stacklevel=stacklevel,
        )


def _rows_named(state: State, ids: Any, pool: Pool) -> Rows:
    """These rows, in this order. An unknown one has no cells and the prior's parameters."""
    wanted = Vocabulary(list(dict.fromkeys(as_ids(ids).tolist())))
    positions = state.store.locate(wanted.ids)
    rows = state.store.gather(positions)
    unknown = wanted.ids[positions < 0]
    if len(unknown):
        _warn_unseen(unknown, unknown[:0], stacklevel=4)
        cells = no_cells(rows.cells, len(unknown))
        rows = rows.overlaid(
            Rows(Vocabulary(unknown), cells, rows.model.fold_in(cells, pool), None)
        )
    return replace(rows, features=None).take(rows.ids.positions(wanted.ids))


def _model_for(state: State, ids: Vocabulary, cells: Cells, features: Any, pool: Pool) -> Model:
    """The model of a table's rows: the fitted one if this is the fitted table."""
    fitted = state.store.settled
    if features is None and all(map(np.array_equal, cells.by_row, fitted.cells.by_row)):
        return fitted.model
    return fitted.model.fold_in(
        cells, pool, recode(state.columns.row_coding, features, ids, None, "row")
    )
