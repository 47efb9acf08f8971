"""Observed cells as positions and category codes: all that a solver sees."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from catmc.runtime.compressed import Compressed, group, pointers_of, transpose
from catmc.runtime.jit import Array
from catmc.runtime.pool import balanced_edges
from catmc.runtime.record import Fields, Record

_BAND_CELLS = 1 << 18


@dataclass(frozen=True, eq=False)
class Layout:
    """Which scale each column is on, and what the scales are like."""

    column_scale: Array  # (columns,) int32
    levels: Array  # (scales,) int32
    ordered: Array  # (scales,) bool
    declared: Array  # (scales,) bool: `ordered` was stated, not guessed

    @classmethod
    def uniform(cls, columns: int, levels: int, ordered: bool = True) -> Self:
        """One declared scale for every column."""
        one = np.ones(1, bool)
        return cls(np.zeros(columns, np.int32), np.array([levels], np.int32), one & ordered, one)

    def record(self) -> Fields:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        levels = record.indices("levels", range(1, 1 << 15), None)
        return cls(
            record.indices("column_scale", range(len(levels)), None),
            levels,
            record.array("ordered", bool, len(levels)),
            record.array("declared", bool, len(levels)),
        )

    @cached_property
    def column_levels(self) -> Array:
        """(columns,) the number of categories of each column."""
        return np.asarray(self.levels[self.column_scale])

    @cached_property
    def starts(self) -> Array:
        """(columns + 1,) where each column begins in a list of all columns' categories."""
        return pointers_of(self.column_levels)

    @cached_property
    def width(self) -> int:
        """The most categories in any column."""
        return int(self.levels.max())

    def column_totals(self, values: Array) -> Array:
        """Values for each column and category, summed within each column along the first axis."""
        return np.asarray(np.add.reduceat(values, self.starts[:-1]))

    def spread(self, values: Array) -> Array:
        """One value per column and category, as a zero-padded (columns, width) array."""
        table = np.zeros((len(self.column_scale), self.width))
        table[np.arange(self.width) < self.column_levels[:, None]] = values
        return table

    def is_ordered(self, columns: Array) -> Array:
        """Whether each of these columns is ordered. Position -1, an unseen one, is on scale 0."""
        return np.asarray(self.ordered[self.scales_of(columns)])

    def scales_of(self, columns: Array) -> Array:
        """The scale of each of these columns. Position -1, an unseen one, is on scale 0."""
        return np.where(columns < 0, 0, self.column_scale[columns])

    @property
    def code_type(self) -> type[np.integer]:
        return np.uint8 if self.width <= 256 else np.uint16


def row_order(rows: Array, columns: Array, shape: tuple[int, int], times: Array | None) -> Array:
    """Return the order that sorts cells by row, column and time, and keeps that of equal ones."""
    order = np.arange(len(rows)) if times is None else np.argsort(times, kind="stable")
    order, unused = order.astype(np.int32), np.empty(len(rows), np.uint8)
    for keys, count in ((columns, shape[1]), (rows, shape[0])):
        order = group(keys[order].astype(np.int32, copy=False), order, unused, count).indices
    return order


@dataclass(frozen=True, eq=False)
class Cells:
    """Compressed rows of category codes from 0, each row's columns in rising order."""

    by_row: Compressed
    layout: Layout

    @classmethod
    def from_triples(
        cls, rows: Array, columns: Array, categories: Array, n_rows: int, layout: Layout
    ) -> Self:
        """From cells in any order. Repeats stay, side by side and in the order given."""
        by_column = group(
            np.require(columns, np.int32, ["C", "W"]),
            np.require(rows, np.int32, ["C", "W"]),
            np.require(categories, layout.code_type, ["C", "W"]),
            len(layout.column_scale),
        )
        return cls(transpose(by_column, n_rows), layout)

    @classmethod
    def from_codes(cls, codes: Array, layout: Layout) -> Self:
        """From a (rows, columns) array of codes, negative where a cell is not observed."""
        seen = codes >= 0
        columns = np.broadcast_to(np.arange(codes.shape[1], dtype=np.int32), codes.shape)[seen]
        values = codes[seen].astype(layout.code_type)
        return cls(Compressed(pointers_of(seen.sum(axis=1)), columns, values), layout)

    @classmethod
    def empty(cls, n_rows: int, layout: Layout) -> Self:
        """Rows with nothing observed."""
        nothing = np.zeros(0, np.int32), np.zeros(0, layout.code_type)
        return cls(Compressed(np.zeros(n_rows + 1, np.int64), *nothing), layout)

    def __len__(self) -> int:
        return len(self.by_row.indices)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.by_row.pointers) - 1, len(self.layout.column_scale)

    @cached_property
    def by_column(self) -> Compressed:
        return transpose(self.by_row, self.shape[1])

    @cached_property
    def bands(self) -> tuple[tuple[int, int, Compressed], ...]:
        """Runs of rows, as start, stop and their cells by column, with rows counted from start.

        A pass over one band's columns reads few enough rows to find them in the cache.
        """
        width, size = self.shape[1], max(_BAND_CELLS, 16 * self.shape[1])
        edges = balanced_edges(self.by_row.pointers, size, 1 << 20).tolist()
        if len(edges) <= 2:
            return ((0, self.shape[0], self.by_column),)
        return tuple(
            (start, stop, transpose(self.by_row.block(start, stop), width))
            for start, stop in pairwise(edges)
        )

    def triples(self) -> tuple[Array, Array, Array]:
        """Rows, columns and categories, in row order."""
        return self.by_row.owners(), self.by_row.indices, self.by_row.values

    def codes(self) -> Array:
        """The dense (rows, columns) array of codes, with -1 where a cell is not observed."""
        rows, columns, categories = self.triples()
        codes = np.full(self.shape, -1, np.int16)
        codes[rows, columns] = categories
        return codes

    def select(self, keep: Array) -> Self:
        """The cells marked in the boolean `keep` (row order), in a matrix of the same shape."""
        pointers, indices, values = self.by_row
        if 2 * np.count_nonzero(keep) > len(self):  # listing them would take 8 bytes a cell
            dropped = np.searchsorted(np.flatnonzero(~keep), pointers)
            return replace(self, by_row=Compressed(pointers - dropped, indices[keep], values[keep]))
        places = np.flatnonzero(keep)
        kept = Compressed(np.searchsorted(places, pointers), indices[places], values[places])
        return replace(self, by_row=kept)

    def take_rows(self, rows: Array) -> Self:
        """A matrix of just these rows, in this order."""
        taken, places = self.places_of(rows)
        _, indices, values = self.by_row
        return replace(self, by_row=Compressed(taken, indices[places], values[places]))

    def places_of(self, rows: Array) -> tuple[Array, Array]:
        """Return the pointers of a matrix of just these rows, and where its cells lie here."""
        pointers = self.by_row.pointers
        counts = pointers[rows + 1] - pointers[rows]
        taken = pointers_of(counts)
        return taken, np.repeat(pointers[rows] - taken[:-1], counts) + np.arange(taken[-1])

    def append_rows(self, other: "Cells") -> Self:
        """These rows, then the other's."""
        mine, theirs = self.by_row, other.by_row
        joined = Compressed(
            np.concatenate([mine.pointers, theirs.pointers[1:] + len(self)]),
            np.concatenate([mine.indices, theirs.indices]),
            np.concatenate([mine.values, theirs.values]),
        )
        return replace(self, by_row=joined)

    def repeats(self) -> Array:
        """Mark each cell that is the same cell as the one before it, and one more that is not."""
        pointers, columns, _ = self.by_row
        repeated = np.zeros(len(self) + 1, bool)
        np.equal(columns[1:], columns[:-1], out=repeated[1:-1])
        repeated[pointers] = False
        return repeated

    def category_counts(self) -> Array:
        """(all categories,) how often each column shows each category; see `Layout.starts`."""
        starts = self.layout.starts
        _, indices, values = self.by_row
        counts = np.zeros(starts[-1], np.int64)
        step = 1 << 22
        for first in range(0, len(self), step):
            part = slice(first, first + step)
            counts += np.bincount(starts[indices[part]] + values[part], minlength=len(counts))
        return counts
