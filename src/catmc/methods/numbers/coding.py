"""A row as coordinates: one for a number or an ordered category, and several for a nominal one."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from catmc.data.cells import Layout
from catmc.methods.numbers.transform import Transform
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record

MOST_COORDINATES = 64
_MOST_INDICATORS = 7  # of one column
_LEAST_SHARE, _LEAST_ROWS = 0.025, 5  # of a category that gets an indicator
_HEAP_RATIO = 4
_NUMBER_NOISE = 1e-4  # the least variance of a coordinate, which bounds the condition number
_CATEGORY_NOISE = 0.2  # with less, components would split on categories and nothing else


class NumberCoding(NamedTuple):
    """A transformed number and, if some values are heaped on, whether it is one of those."""

    transform: Transform
    heaps: Array  # such as 0, or a standard allowance

    @property
    def size(self) -> int:
        return 2 if len(self.heaps) else 1

    def values(self, numbers: Array) -> Array:
        heaped = np.where(np.isnan(numbers), np.nan, 2.0 * np.isin(numbers, self.heaps) - 1)
        return np.column_stack([self.transform.forward(numbers), heaped][: self.size])


@dataclass(frozen=True, eq=False)
class Coding:
    columns: Array  # (coded columns,) int32 positions among the cells' columns
    # For each of them, a number's coding or the (levels, coordinates) values of its categories.
    codings: tuple[NumberCoding | Array, ...]

    @classmethod
    def fit(cls, codes: Array, numbers: Array, layout: Layout, columns: Array) -> Self:
        """Code these columns, of which the first are the last to lose indicators for room."""
        first, spare = codes.shape[1] - numbers.shape[1], MOST_COORDINATES - len(columns)
        codings: list[NumberCoding | Array] = []
        for column in columns.tolist():
            if column >= first:
                values = numbers[:, column - first]
                values = values[np.isfinite(values)]
                heaps = _heaps(values) if spare else values[:0]
                codings.append(NumberCoding(Transform.of(values), heaps))
            else:
                counts = np.bincount(codes[:, column] + 1, None, layout.column_levels[column] + 1)
                ordered = bool(layout.ordered[layout.column_scale[column]])
                codings.append(_categories(counts[1:], ordered, min(_MOST_INDICATORS, 1 + spare)))
            spare -= _size(codings[-1]) - 1
        return cls(columns.astype(np.int32), tuple(codings))

    @cached_property
    def starts(self) -> Array:
        """(coded columns + 1,) where each one's coordinates begin."""
        return pointers_of(np.array(list(map(_size, self.codings))))

    @property
    def noise(self) -> Array:
        """(coordinates,) the least variance of each."""
        noise = np.full(self.starts[-1], _CATEGORY_NOISE)
        numeric = [isinstance(one, NumberCoding) for one in self.codings]
        noise[self.starts[:-1][numeric]] = _NUMBER_NOISE
        return noise

    def transform_of(self, column: int) -> Transform:
        coding = self.codings[self.columns.tolist().index(column)]
        assert isinstance(coding, NumberCoding)
        return coding.transform

    def values(self, codes: Array, numbers: Array) -> Array:
        """Return (rows, coordinates) float32 values of about unit variance, with NaN for holes."""
        first = codes.shape[1] - numbers.shape[1]
        result = np.empty((len(codes), self.starts[-1]), np.float32)
        for column, coding, start in zip(self.columns, self.codings, self.starts, strict=False):
            if isinstance(coding, NumberCoding):
                own = coding.values(numbers[:, column - first])
            else:
                own = np.pad(coding, ((0, 1), (0, 0)), constant_values=np.nan)[codes[:, column]]
            result[:, start : start + own.shape[1]] = own
        return result

    def record(self) -> Fields:
        codings = [
            {"transform": list(one.transform), "heaps": one.heaps}
            if isinstance(one, NumberCoding)
            else {"values": one}
            for one in self.codings
        ]
        return {"columns": self.columns, "codings": codings}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        columns = record.indices("columns", range(len(layout.column_scale)), None)
        parts = zip(record.parts("codings"), layout.column_levels[columns], strict=True)
        codings = [
            part.array("values", np.float32, levels, None)
            if "values" in part.fields
            else NumberCoding(
                Transform(*map(float, part["transform"])), part.array("heaps", float, None)
            )
            for part, levels in parts
        ]
        return cls(columns, tuple(codings))


def _size(coding: NumberCoding | Array) -> int:
    return coding.size if isinstance(coding, NumberCoding) else int(coding.shape[1])


def _heaps(values: Array) -> Array:
    """Return the values that are common, and far commoner than the two beside them."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3:
        return distinct[:0]
    beside = np.pad(counts, 1, mode="reflect")
    least = max(_LEAST_SHARE * len(values), 2 * _LEAST_ROWS)
    needed = np.maximum(_HEAP_RATIO * np.maximum(beside[:-2], beside[2:]), least)
    return np.asarray(distinct[counts >= needed])


def _categories(counts: Array, ordered: bool, most: int) -> Array:
    """Return normal scores, or indicators of the common categories but one, standardised."""
    shares = (counts + 0.5) / (counts + 0.5).sum()
    order = np.argsort(-counts, kind="stable")
    if ordered:
        table = ndtri(shares.cumsum() - shares / 2)[:, None]
    else:
        common = int((counts >= max(_LEAST_SHARE * counts.sum(), _LEAST_ROWS)).sum())
        marked = order[: np.clip(common, 1, max(min(most, len(counts) - 1), 1))]
        table = np.arange(len(counts))[:, None] == marked
    centred = table - shares @ table
    return np.asarray(centred / np.sqrt(shares @ centred**2 + 0.01), np.float32)
