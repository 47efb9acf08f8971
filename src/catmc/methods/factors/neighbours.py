"""The neighbour term: local structure that a low rank misses, for ratings on one ordered scale.

A cell's probabilities are tilted, p_k -> p_k exp(shift * z_k), with z_k the category's position.
The shift is a weighted sum of shrunk means of residuals: the row's own in columns with a like
pattern, in those whose residuals also agree, and near in time, and those of the whole row and
column. Held-out cells set the weights. Each column keeps a short list, so the term belongs to the
column side, and serves folded-in rows and a cluster alike.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from catmc.data.cells import Cells
from catmc.methods.factors import residuals as kernels
from catmc.methods.factors.residuals import NEAR_IN_TIME, SHRINK, WHOLE_COLUMN
from catmc.methods.factors.rows import ColumnSide, RowState
from catmc.runtime import lanes
from catmc.runtime.compressed import Compressed, group, pointers_of, transpose
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, balanced_edges
from catmc.runtime.record import Fields, Record

_LISTED = 32  # neighbours of a column; 64 gain nothing more
_MOST_CELLS = 1 << 21  # in the sample of rows that the lists are learned from
_PAIRS_PER_CELL = 160  # the work of finding the lists; the longest rows are left out to keep to it
_UNSHARED = 400.0  # rows of no agreement that join each covariance of residuals
_TIME_SCALES = 8.0 ** np.arange(-2, 5)  # of the median gap between a row's cells
# The first terms' weights are Gaussian about these, which steadies them on few held-out cells.
_USUAL_WEIGHTS, _USUAL_PRECISION = (1.0, 1.0, -0.4, -0.4), 4.0


class RatedRows(NamedTuple):
    """Rows with their cells and parameters."""

    cells: Cells
    times: Array | None
    state: RowState

    def residuals(self, rows: Array, side: ColumnSide) -> tuple[Compressed, Array | None]:
        """Return the residuals of these rows' cells, and the cells' times."""
        by_row, columns, times = self.cells.by_row, self.cells.by_row.indices, self.times
        pointers = pointers_of(by_row.pointers[rows + 1] - by_row.pointers[rows])
        if len(rows):
            places: slice | Array = slice(by_row.pointers[rows[0]], by_row.pointers[rows[-1] + 1])
            if pointers[-1] < len(columns[places]):
                places = self.cells.places_of(rows)[1]
        else:
            places = slice(0)
        values, state, link = np.empty(pointers[-1], np.float32), self.state, side.link
        kernels.fill_residuals(
            by_row, rows.astype(np.int64), state.factors.means, state.styles, side.factors.means,
            link.by_column, link.slopes[0], values,
        )  # fmt: skip
        found = Compressed(pointers, np.require(columns[places], requirements="W"), values)
        return found, None if times is None else times[places]


class Sample(NamedTuple):
    """What some rows contribute to the lists. Those of several shards join end to end."""

    counts: list[Array]
    columns: list[Array]
    residuals: list[Array]
    gaps: list[Array]  # between a row's distinct times

    @classmethod
    def of(cls, rows: RatedRows, side: ColumnSide, total: int) -> Self:
        """Choose by each row's own cells, so that the shards' edges do not matter."""
        pointers, columns, _ = rows.cells.by_row
        chosen = np.flatnonzero(np.diff(pointers) > 1)
        if total > _MOST_CELLS:
            keys = np.diff(pointers_of(columns)[pointers])[chosen] * (np.sqrt(5) - 1) / 2 % 1
            chosen = chosen[keys < _MOST_CELLS / total]
        found, times = rows.residuals(chosen, side)
        gaps = np.zeros(0)
        if times is not None:
            owners = found.owners()
            gaps = np.diff(times[np.lexsort((times, owners))])[owners[1:] == owners[:-1]]
        return cls([np.diff(found.pointers)], [found.indices], [found.values], [gaps[gaps > 0]])


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The lists, and the weights of the terms."""

    lists: Array  # (columns + 1, listed) int32; the last column is the unseen one, and pads lists
    strengths: Array  # (columns + 1, 2, listed) float32, for each of the first two terms
    column_means: Array  # (columns + 1,) float32, of the residuals
    time_scales: Array
    weights: Array  # (2, terms), for cells asked without a time and with one

    @classmethod
    def learn(cls, sample: Sample, columns: int, pool: Pool) -> Self:
        """Return the lists of a sample of rows, with no weight on any term yet."""
        counts, indices, values, gaps = map(np.concatenate, sample)
        residuals = Compressed(pointers_of(counts), indices, values)
        lists, cosines = _like_patterns(residuals, columns + 1, pool)
        products, shared = np.zeros((2, *lists.shape), np.float32)
        kernels.add_products(residuals, lists, products, shared)
        spread = float(values @ values) / max(len(values), 1) + 1e-9
        agreement = products / (spread * (shared + _UNSHARED))
        broad = cosines**4 / ((cosines**4).sum(axis=1, keepdims=True) + 1e-12)
        sharp = ((cosines - cosines[:, -1:]) / (cosines[:, :1] - cosines[:, -1:] + 1e-9)) ** 2
        strengths = 8 * np.stack([broad, sharp * agreement], axis=1, dtype=np.float32)
        scales = np.median(gaps) * _TIME_SCALES if len(gaps) else np.zeros(0)
        sums, sizes = (np.bincount(indices, each, len(lists)) for each in (values, None))
        means = (sums / (sizes + 2 * SHRINK)).astype(np.float32)
        return cls(lists, strengths, means, scales, np.zeros((2, NEAR_IN_TIME + len(scales))))

    def terms(
        self, rated: RatedRows, side: ColumnSide, rows: Array, columns: Array, times: Array | None
    ) -> Array:
        """Return the (cells, terms) terms of cells that are in order of their rows."""
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        pointers = np.append(starts, len(rows))
        residuals, known = rated.residuals(rows[starts], side)
        places = np.where(columns < 0, len(self.lists) - 1, columns).astype(np.int32)
        terms = np.zeros((len(rows), self.weights.shape[1]), np.float32)
        asked = Compressed(pointers, places, residuals.values)
        kernels.fill_column_terms(residuals, asked, self.lists, self.strengths, terms)
        terms[:, WHOLE_COLUMN] = self.column_means[places]
        if times is not None and known is not None and len(self.time_scales):
            order = np.lexsort((known, residuals.owners()))
            residuals = residuals._replace(values=residuals.values[order])
            rates = lanes.pad(1 / self.time_scales)
            kernels.fill_time_terms(residuals, known[order], pointers, times.copy(), rates, terms)
        return terms

    def weighted(self, terms: Array, probabilities: Array, truth: Array, positions: Array) -> Self:
        """Return the lists with the weights that suit these held-out cells."""
        weights = np.zeros_like(self.weights)
        weights[:, :NEAR_IN_TIME] = _fit(terms[:, :NEAR_IN_TIME], probabilities, truth, positions)
        if len(self.time_scales):
            weights[1] = _fit(terms, probabilities, truth, positions)
        return replace(self, weights=weights)

    def shifts(self, terms: Array, times: Array | None) -> Array:
        """Return each cell's shift."""
        weights = self.weights[0] if times is None else self.weights[1 - np.isnan(times)]
        return np.asarray(np.einsum("...t,...t->...", terms, weights))

    def apply(
        self,
        probabilities: Array,
        rated: RatedRows,
        side: ColumnSide,
        cells: tuple[Array, Array, Array | None],
        pool: Pool,
    ) -> None:
        """Tilt, in place, the probabilities of cells given by rows, columns and times."""
        rows, columns, times = cells
        if not self.weights[int(times is not None)].any():
            return
        order, pointers = _by_row(rows, rated.cells.shape[0])
        present = rows[order[pointers[:-1]]]
        work = pointers + pointers_of(np.diff(rated.cells.by_row.pointers)[present])
        shifts = np.empty(len(rows))

        def block(start: int, stop: int) -> None:
            here = order[pointers[start] : pointers[stop]]
            when = None if times is None else times[here]
            shifts[here] = self.shifts(
                self.terms(rated, side, rows[here], columns[here], when), when
            )

        pool.blocks(block, balanced_edges(work, 1 << 17, 1 << 12))
        tilt(probabilities, shifts, side.link.slopes[0])

    def widened(self, columns: int) -> Self:
        """Return the term for more columns, of which the new ones have no neighbours yet."""
        extra = (0, columns + 1 - len(self.lists))
        lists, means = np.pad(self.lists, (extra, (0, 0))), np.pad(self.column_means, extra)
        strengths = np.pad(self.strengths, (extra, (0, 0), (0, 0)))
        return replace(self, lists=lists, strengths=strengths, column_means=means)

    def column_shifts(self) -> Array:
        """Return each column's shift for a row that has no cells."""
        return np.asarray(self.weights[0, WHOLE_COLUMN] * self.column_means.astype(float))

    def record(self) -> Fields:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record, columns: int) -> Self:
        lists = record.indices("lists", range(columns + 1), columns + 1, None)
        scales = record.array("time_scales", float, None)
        record.require(len(scales) <= lanes.WIDTH and (scales > 0).all(), "time_scales")
        return cls(
            lists,
            record.array("strengths", np.float32, columns + 1, 2, lists.shape[1]),
            record.array("column_means", np.float32, columns + 1),
            scales,
            record.array("weights", float, 2, NEAR_IN_TIME + len(scales)),
        )


def tilt(probabilities: Array, shifts: Array, positions: Array) -> Array:
    """Multiply (cells, levels) probabilities by exp(shift * position) in place, and normalise."""
    kernels.tilt(probabilities, shifts, positions)
    return probabilities


def _by_row(rows: Array, count: int) -> tuple[Array, Array]:
    """Return an order of the cells by row, and where each row that has any begins in it."""
    if count > 16 * len(rows):
        order = np.argsort(rows, kind="stable")
        return order, np.append(np.flatnonzero(np.diff(rows[order], prepend=-1)), len(rows))
    places, unused = np.arange(len(rows), dtype=np.int32), np.empty(len(rows), np.uint8)
    pointers, order, _ = group(np.require(rows, np.int32, ["C", "W"]), places, unused, count)
    return order, pointers[np.diff(pointers, prepend=-1) > 0]


def _like_patterns(cells: Compressed, columns: int, pool: Pool) -> tuple[Array, Array]:
    """Return each column's nearest ones by the cosine of their patterns, and those cosines."""
    counts = np.diff(cells.pointers)
    rising = np.sort(counts)
    affordable = rising[np.cumsum(rising**2) <= _PAIRS_PER_CELL * len(cells.indices)]
    kept = counts <= affordable.max(initial=0)
    indices = cells.indices[kept.repeat(counts)]
    by_row = Compressed(pointers_of(counts[kept]), indices, np.empty(len(indices), np.uint8))
    by_column = transpose(by_row, columns)
    # That two columns share a long row says less than that they share a short one.
    weights = (counts[kept] + 10.0) ** -0.5
    weights *= len(indices) / (weights @ counts[kept] + 1e-9)
    lengths = np.bincount(indices, weights.repeat(counts[kept]), columns) + 3
    weights, scales = weights.astype(np.float32), (lengths**-0.5).astype(np.float32)
    lists = np.full((columns, _LISTED), columns - 1, np.int32)
    cosines = np.zeros(lists.shape, np.float32)

    def block(start: int, stop: int) -> None:
        kernels.fill_lists(by_row, by_column, weights, scales, start, stop, lists, cosines)

    pool.blocks(block, balanced_edges(by_column.pointers))
    return lists, cosines


def _fit(terms: Array, probabilities: Array, truth: Array, positions: Array) -> Array:
    """Return the most probable weights, or zeros if their gain is below their prior's penalty."""
    terms, usual = terms.astype(float), np.zeros(terms.shape[1])
    usual[: len(_USUAL_WEIGHTS)] = _USUAL_WEIGHTS
    precision, weights = np.where(usual, _USUAL_PRECISION, 1.0), 0 * usual
    values, tilted = positions[: probabilities.shape[1]].astype(float), probabilities
    for _ in range(3):
        means = tilted @ values
        curvature = terms.T * (tilted @ values**2 - means**2) @ terms + np.diag(precision)
        slope = (values[truth] - means) @ terms - precision * (weights - usual)
        weights += np.linalg.solve(curvature, slope)
        tilted = tilt(probabilities.copy(), terms @ weights, positions)
    cells = np.arange(len(truth)), truth
    gain = np.log((tilted[cells] + 1e-30) / (probabilities[cells] + 1e-30)).sum()
    return weights if gain > precision @ (weights - usual) ** 2 / 2 else 0 * weights
