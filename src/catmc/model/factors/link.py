"""The parts of the link that columns on one scale share, and each column's bends from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from catmc.kernels import lanes
from catmc.kernels.compressed import pointers_of
from catmc.kernels.jit import Array
from catmc.model.factors.cellwise import UNORDERED, ColumnLinks
from catmc.model.factors.shapes import ShapePrior
from catmc.model.storage import stored


@stored("factor-link")
@dataclass(frozen=True, eq=False)
class FactorLink:
    """The last column is one with no cells, on scale 0: it stands for any unseen column."""

    column_scale: Array  # (columns + 1,)
    kinds: Array  # (scales,)
    levels: Array  # (scales,)
    groups: Array  # (scales,) which of a row's styles applies, or -1
    intercepts: Array  # (scales, padded levels) log shares of ordered scales
    slopes: Array  # (scales, padded levels) standardised positions
    offsets: Array  # (slots,) log shares of unordered columns
    intercept_bends: Array  # (columns + 1, padded terms)
    slope_bends: Array
    intercept_prior: ShapePrior
    slope_prior: ShapePrior

    @cached_property
    def width(self) -> int:
        """The most levels on any scale, padded."""
        return lanes.padded(int(self.levels.max()))

    @cached_property
    def by_column(self) -> ColumnLinks:
        scales = self.column_scale
        kinds, levels = self.kinds[scales], self.levels[scales]
        return ColumnLinks(
            kinds,
            levels,
            pointers_of(np.where(kinds == UNORDERED, levels, 1)),
            self.groups[scales],
            self.intercept_prior.logits(
                self.intercept_bends, scales, lanes.pad(self.intercepts[scales])
            ),
            self.slope_prior.logits(self.slope_bends, scales, lanes.pad(self.slopes[scales])),
            self.offsets,
        )
