"""The parts of the link that columns on one scale share, and each column's departure from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from catmc.methods.factors.cellwise import UNORDERED, PackedLinks
from catmc.methods.factors.coefficients import CoefficientPrior
from catmc.runtime import lanes
from catmc.runtime.compressed import pointers_of
from catmc.runtime.jit import Array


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
    intercept_coefficients: Array  # (columns + 1, padded terms)
    slope_coefficients: Array
    intercept_prior: CoefficientPrior
    slope_prior: CoefficientPrior
    # The logistic's variance is 3.3, so this puts cumulative scores on the multinomial ones' scale.
    steepness: float = 1.8

    @cached_property
    def width(self) -> int:
        """The most levels on any scale, padded."""
        return lanes.padded(int(self.levels.max()))

    @cached_property
    def by_column(self) -> PackedLinks:
        scales = self.column_scale
        kinds, levels = self.kinds[scales], self.levels[scales]
        return PackedLinks(
            kinds,
            levels,
            pointers_of(np.where(kinds == UNORDERED, levels, 1)),
            self.groups[scales],
            self.intercept_prior.logits(
                self.intercept_coefficients, scales, lanes.pad(self.intercepts[scales])
            ),
            self.slope_prior.logits(
                self.slope_coefficients, scales, lanes.pad(self.slopes[scales])
            ),
            self.offsets,
            self.steepness,
        )
