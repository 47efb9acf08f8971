"""The factor model of a matrix on one scale, with its neighbour term and its unseen ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.methods.factors import unseen
from catmc.methods.factors.cellwise import UNORDERED
from catmc.methods.factors.fit import FactorFit
from catmc.methods.factors.model import FactorModel, predict
from catmc.methods.factors.neighbours import Neighbours, RatedRows, Sample, tilt
from catmc.methods.factors.rows import ColumnSide, FactorPrior, RowState
from catmc.methods.factors.shards import LocalShards, Shard
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record

_LEAST_HELD_OUT = 200  # cells; fewer could not show the neighbour term's gain
_WARM_GROWTH = 0.05  # of the cells of the last fresh fit


@dataclass(frozen=True, eq=False)
class RatingModel(FactorModel):
    KIND: ClassVar[str] = "ratings"

    data: Dataset
    neighbours: Neighbours | None
    new_row: FactorPrior  # on `unseen.design`
    any_row: FactorPrior  # the same with no features
    new_row_shares: Array  # (columns + 1, levels) for a new row with no features
    empty_columns: Array  # (columns + 1,) bool: those that had no cells in the fit
    fresh_cells: int  # how many there were in the last fit that did not start from an earlier one

    def can_start(self, cells: int, changed: int) -> bool:
        """Say whether a fit of this many cells, some of them new, may start from this model.

        A warm start keeps the rank and the priors' scales, which suit only about as much data.
        """
        return max(cells - self.fresh_cells, changed) <= _WARM_GROWTH * self.fresh_cells

    def probabilities(self, rows: Array, columns: Array, pool: Pool) -> Array:
        return self.probabilities_at(rows, columns, None, pool)

    def probabilities_at(
        self, rows: Array, columns: Array, times: Array | None, pool: Pool
    ) -> Array:
        if (self._all_have_cells and rows.min(initial=0) >= 0) or (
            known := self._has_cells[rows]
        ).all():
            return self._of_known_rows(rows, columns, times, pool)
        result = np.empty((len(rows), self.layout.width))
        result[~known] = self._of_new_rows(rows[~known], columns[~known], pool)
        when = None if times is None else times[known]
        result[known] = self._of_known_rows(rows[known], columns[known], when, pool)
        return result

    def widen_sets(
        self, sets: Array, probabilities: Array, rows: Array, columns: Array, level: float
    ) -> Array:
        folded_in = rows >= len(self.means)
        new = self.empty_columns[columns] | ~(
            folded_in | self._has_cells[np.where(folded_in, -1, rows)]
        )
        sets[new] |= unseen.own_sets(probabilities[new], bool(self.layout.ordered[0]), level)
        return sets

    def screen(self, rows: Array, columns: Array) -> Array | None:
        scores, new = super().screen(rows, columns), ~self._has_cells[rows]
        if scores is not None and new.any():
            means = self._new_rows(rows[new]).factors.means
            scores[new] = means @ self.columns.factors.means[columns].T
        return scores

    def fold_in(self, data: Dataset, pool: Pool) -> Self:
        return replace(super().fold_in(data, pool), data=data)

    def with_rows(self, arrays: Mapping[str, Array], data: Dataset) -> Self:
        return replace(super().with_rows(arrays, data), data=data)

    def record(self) -> Fields:
        def prior(of: FactorPrior) -> Fields:
            return {"weights": of.weights, "covariance": of.covariance, "ridge": of.ridge}

        return super().record() | {
            "neighbours": self.neighbours and self.neighbours.record(),
            "new_row": prior(self.new_row),
            "any_row": prior(self.any_row),
            "new_row_shares": self.new_row_shares,
            "empty_columns": self.empty_columns,
            "fresh_cells": self.fresh_cells,
        }

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        plain, columns = FactorModel.from_record(record, layout), len(layout.column_scale)

        def prior(name: str, features: int) -> FactorPrior:
            part, size = record.part(name), plain.columns.size
            return FactorPrior(
                part.array("weights", float, features, size),
                part.array("covariance", float, size, size),
                part.array("ridge", float, features),
            )

        neighbours = record.optional("neighbours", Neighbours.from_record, columns)
        record.require(len(layout.levels) == 1, "layout")
        record.require(neighbours is None or plain.columns.link.kinds[0] != UNORDERED, "neighbours")
        record.require(len(plain.columns.style_prior.mean) == 1, "style_prior")
        priors = prior("new_row", 1 + plain.design.given), prior("any_row", 1)
        shares = record.array("new_row_shares", np.float32, columns + 1, layout.width)
        empty = record.array("empty_columns", bool, columns + 1)
        data, fresh = Dataset(Cells.empty(0, layout)), int(record["fresh_cells"])
        return cls._around(plain, data, neighbours, *priors, shares, empty, fresh)

    @classmethod
    def _around(cls, plain: FactorModel, *rest: object) -> Self:
        rows = plain.means, plain.moments, plain.style_coefficients
        return cls(plain.layout, *rows, plain.columns, plain.design, *rest)  # type: ignore[arg-type]

    @cached_property
    def _has_cells(self) -> Array:
        """One mark for each row, and a last one for the unseen row."""
        return np.append(np.diff(self.data.cells.by_row.pointers) > 0, False)

    @cached_property
    def _all_have_cells(self) -> bool:
        return bool(self._has_cells[:-1].all())

    def _predict(self, state: RowState, rows: Array, columns: Array, pool: Pool) -> Array:
        return predict(self.columns, state, rows, columns, self.layout.width, pool)

    def _of_known_rows(self, rows: Array, columns: Array, times: Array | None, pool: Pool) -> Array:
        result = self._predict(self.rows, rows, columns, pool)
        empty = self.empty_columns
        if len(new := np.flatnonzero(empty[columns] if empty[:-1].any() else columns < 0)):
            own, which = np.unique(rows[new], return_inverse=True)
            owners, _, categories = self.data.cells.take_rows(own).triples()
            width = self.layout.width
            counts = np.bincount(owners * np.int64(width) + categories, minlength=len(own) * width)
            typical = self._predict(self.rows, own, np.full(len(own), -1), pool)
            moved = unseen.with_histograms(typical, counts.reshape(-1, width), unseen.BESIDE_A_ROW)
            result[new] = _normalised(result[new] * ((moved + 1e-30) / (typical + 1e-30))[which])
        if self.neighbours is not None and len(rows):
            rated = RatedRows(self.data.cells, self.data.times, self.rows)
            self.neighbours.apply(result, rated, self.columns, (rows, columns, times), pool)
        return result

    def _of_new_rows(self, rows: Array, columns: Array, pool: Pool) -> Array:
        """A new row's shares, times the odds by which its features set it apart from others."""
        result = self.new_row_shares[columns].astype(float)
        features = self.data.row_features
        if features is not None and (described := np.flatnonzero(rows >= 0)).size:
            described = described[features[rows[described]].any(axis=1)]
            own, which = np.unique(rows[described], return_inverse=True)
            there, typical = columns[described], _typical_row(self.columns, self.any_row)
            result[described] *= self._predict(self._new_rows(own), which, there, pool) + 1e-30
            result[described] /= self._predict(typical, 0 * which, there, pool) + 1e-30
        return _normalised(result)

    def _new_rows(self, rows: Array) -> RowState:
        given = np.zeros((len(rows), self.design.given))
        if self.data.row_features is not None:
            given[rows >= 0] = self.data.row_features[rows[rows >= 0]]
        side = replace(self.columns, row_prior=self.new_row)
        return side.prior_rows(unseen.design(given, len(rows)))


@dataclass(frozen=True, eq=False)
class TimedShard(Shard):
    times: tuple[Array, Array] = field(
        kw_only=True
    )  # of the fitted cells, and of the held-out ones


def with_times(shards: LocalShards, times: Array, held: Array) -> LocalShards:
    """Return the shards with their cells' times. `held` marks the held-out cells."""
    edges = np.cumsum([len(shard.cells) for shard in shards.shards])[:-1]
    timed = (
        TimedShard(
            *(getattr(shard, one.name) for one in fields(shard)), times=(own[~out], own[out])
        )
        for shard, own, out in zip(
            shards.shards, np.split(times, edges), np.split(held, edges), strict=True
        )
    )
    return replace(shards, shards=tuple(timed))


class Trial(NamedTuple):
    """The held-out cells' probabilities, and the neighbour term if they showed a gain from it."""

    probabilities: Array
    neighbours: Neighbours | None


def trial(fit: FactorFit, truth: Array) -> Trial:
    """Fit roughly, and weigh the neighbour term on held-out cells of these categories."""
    probabilities, layout = fit.trial(), fit.layout
    shards, side = fit.state.shards, fit.state.side
    ordered = len(layout.levels) == 1 and side.link.kinds[0] != UNORDERED
    if not (fit.settings.neighbours and ordered) or len(truth) < _LEAST_HELD_OUT:
        return Trial(probabilities, None)
    sample = shards.summed(_sample, side, int(fit.census.categories.sum()))
    neighbours = Neighbours.learn(sample, len(layout.column_scale), fit.pool)
    terms, positions = np.vstack(shards.summed(_held_terms, side, neighbours)), side.link.slopes[0]
    neighbours = neighbours.weighted(terms, probabilities, truth, positions)
    if not neighbours.weights.any():
        return Trial(probabilities, None)
    return Trial(tilt(probabilities, terms @ neighbours.weights[1], positions), neighbours)


def extended(
    fit: FactorFit,
    model: FactorModel,
    data: Dataset,
    neighbours: Neighbours | None,
    fresh_cells: int,
) -> FactorModel:
    """Return a finished fit's model, as a `RatingModel` if all its columns are on one scale."""
    layout = model.layout
    if len(layout.levels) > 1:
        return model
    histograms = layout.spread(fit.census.categories)
    counts = histograms.sum(axis=1)
    side = unseen.with_new_columns(model.columns, counts, data.column_features)
    sums = fit.state.shards.summed(_row_sums, side.size)
    priors = unseen.prior_of(sums), unseen.prior_of(unseen.without_features(sums))
    typical = _typical_row(side, priors[1])
    columns = np.arange(len(counts) + 1)
    chances = predict(side, typical, 0 * columns, columns, layout.width, fit.pool)
    if neighbours is not None:
        tilt(chances, neighbours.column_shifts(), side.link.slopes[0])
    shares = unseen.for_new_row(chances, histograms).astype(np.float32)
    empty = np.append(counts == 0, True)
    return RatingModel._around(
        replace(model, columns=side), data, neighbours, *priors, shares, empty, fresh_cells
    )


def _typical_row(side: ColumnSide, any_row: FactorPrior) -> RowState:
    return replace(side, row_prior=any_row).prior_rows(np.ones((1, 1)))


def _normalised(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _rated(shard: Shard) -> RatedRows:
    return RatedRows(
        shard.fitted, shard.times[0] if isinstance(shard, TimedShard) else None, shard.state
    )


def _sample(shard: Shard, pool: Pool, side: ColumnSide, total: int) -> Sample:
    return Sample.of(_rated(shard), side, total)


def _held_terms(shard: Shard, pool: Pool, side: ColumnSide, neighbours: Neighbours) -> list[Array]:
    times = shard.times[1] if isinstance(shard, TimedShard) else None
    return [neighbours.terms(_rated(shard), side, *shard.held.triples()[:2], times)]


def _row_sums(shard: Shard, pool: Pool, size: int) -> unseen.WeightedSums:
    counts = np.diff(shard.cells.by_row.pointers)
    return unseen.weighted_sums(shard.state.factors, size, counts, shard.given)
