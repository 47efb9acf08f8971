"""A row as coordinates: one for a number or an ordered category, and several for a nominal one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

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
_NUMBER_NOISE = 1e-4  # the least variance of a coordinate, which bounds the condition number
_CATEGORY_NOISE = 0.2  # with less, components would split on categories and nothing else


@dataclass(frozen=True, eq=False)
class Coding:
    columns: Array  # (coded columns,) int32 positions among the cells' columns
    # For each of them, a transformation or the (levels, coordinates) values of its categories.
    codings: tuple[Transform | Array, ...]

    @classmethod
    def fit(cls, codes: Array, numbers: Array, layout: Layout, columns: Array) -> Self:
        """Code these columns, of which the first are the last to lose indicators for room."""
        first, spare = codes.shape[1] - numbers.shape[1], MOST_COORDINATES - len(columns)
        codings: list[Transform | Array] = []
        for column in columns.tolist():
            if column >= first:
                values = numbers[:, column - first]
                codings.append(Transform.of(values[np.isfinite(values)]))
                continue
            counts = np.bincount(codes[:, column] + 1, None, layout.column_levels[column] + 1)[1:]
            scale, most = layout.column_scale[column], min(_MOST_INDICATORS, 1 + spare)
            codings.append(table := _categories(counts, bool(layout.ordered[scale]), most))
            spare -= table.shape[1] - 1
        return cls(columns.astype(np.int32), tuple(codings))

    @cached_property
    def starts(self) -> Array:
        """(coded columns + 1,) where each one's coordinates begin."""
        sizes = [1 if isinstance(one, Transform) else one.shape[1] for one in self.codings]
        return pointers_of(np.array(sizes))

    @property
    def noise(self) -> Array:
        """(coordinates,) the least variance of each."""
        numeric = [isinstance(one, Transform) for one in self.codings]
        return np.where(numeric, _NUMBER_NOISE, _CATEGORY_NOISE).repeat(np.diff(self.starts))

    def values(self, codes: Array, numbers: Array) -> Array:
        """Return (rows, coordinates) float32 values of about unit variance, with NaN for holes."""
        first = codes.shape[1] - numbers.shape[1]
        result = np.empty((len(codes), self.starts[-1]), np.float32)
        for column, coding, start in zip(self.columns, self.codings, self.starts, strict=False):
            if isinstance(coding, Transform):
                result[:, start] = coding.forward(numbers[:, column - first])
            else:
                table = np.pad(coding, ((0, 1), (0, 0)), constant_values=np.nan)
                result[:, start : start + table.shape[1]] = table[codes[:, column]]
        return result

    def record(self) -> Fields:
        codings = [list(one) if isinstance(one, Transform) else one for one in self.codings]
        return {"columns": self.columns, "codings": [{"values": one} for one in codings]}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        columns = record.indices("columns", range(len(layout.column_scale)), None)
        codings = [
            Transform(*map(float, part["values"]))
            if isinstance(part["values"], list | tuple)
            else part.array("values", np.float32, levels, None)
            for part, levels in zip(
                record.parts("codings"), layout.column_levels[columns], strict=True
            )
        ]
        return cls(columns, tuple(codings))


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
