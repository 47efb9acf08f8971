"""The factor model's column side as the model file holds it."""

from typing import Any

import numpy as np

from catmc.data.cells import Layout
from catmc.methods.factors.cellwise import UNORDERED
from catmc.methods.factors.coefficients import MAX_TERMS, CoefficientPrior
from catmc.methods.factors.gaussians import Gaussians, packed_size
from catmc.methods.factors.link import FactorLink
from catmc.methods.factors.rows import ColumnSide, FactorPrior, RowDesign
from catmc.runtime import lanes
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record


def record_of(side: ColumnSide, design: RowDesign) -> Fields:
    link, size = side.link, side.size
    levels, terms = _most_levels(link.levels, link.kinds), link.slope_prior.mean.shape[1]

    def prior(of: CoefficientPrior) -> Fields:
        return {"basis": of.basis[..., :levels], "mean": of.mean, "covariance": of.covariance}

    return {
        "link_kinds": link.kinds,
        "style_groups": link.groups,
        "steepness": link.steepness,
        "intercepts": link.intercepts[:, :levels],
        "slopes": link.slopes[:, :levels],
        "offsets": link.offsets,
        "intercept_coefficients": link.intercept_coefficients[:, :terms],
        "slope_coefficients": link.slope_coefficients[:, :terms],
        "intercept_prior": prior(link.intercept_prior),
        "slope_prior": prior(link.slope_prior),
        "style_prior": prior(side.style_prior),
        "column_means": side.factors.means[:, :size],
        "column_moments": side.factors.moments[:, : packed_size(size)],
        "prior_weights": side.row_prior.weights,
        "prior_covariance": side.row_prior.covariance,
        "prior_ridge": side.row_prior.ridge,
        "pattern": design.pattern,
        "log_count": design.log_count,
        "count_range": design.count_range,
    }


def read_record(record: Record, layout: Layout) -> tuple[ColumnSide, RowDesign]:
    scales, columns = len(layout.levels), len(layout.column_scale) + 1
    column_scale = np.append(layout.column_scale, 0).astype(np.int32)
    kinds = record.indices("link_kinds", range(UNORDERED + 1), scales)
    levels = _most_levels(layout.levels, kinds)
    slots = int(np.where(kinds == UNORDERED, layout.levels, 1)[column_scale].sum())
    groups, terms = record.part("style_prior").array("mean", float, None, None).shape
    record.require(groups > 0 and 0 < terms <= MAX_TERMS, "style_prior")
    pattern = record.array("pattern", np.float32, columns, None)
    weights = record.array("prior_weights", float, None, None)
    (features, size), directions = weights.shape, pattern.shape[1]
    record.require(directions % lanes.WIDTH == 0 and features >= 2 + directions, "pattern")
    record.require(size > 0, "prior_weights")

    def padded(name: str, *shape: int) -> Array:
        return lanes.pad(record.array(name, np.float32, *shape))

    def prior(name: str, count: int) -> CoefficientPrior:
        part = record.part(name)
        return CoefficientPrior(
            lanes.pad(part.array("basis", np.float32, count, terms, levels)),
            part.array("mean", float, count, terms),
            part.array("covariance", float, count, terms, terms),
        )

    link = FactorLink(
        column_scale,
        kinds,
        layout.levels,
        record.indices("style_groups", range(-1, groups), scales),
        padded("intercepts", scales, levels),
        padded("slopes", scales, levels),
        record.array("offsets", np.float32, slots),
        padded("intercept_coefficients", columns, terms),
        padded("slope_coefficients", columns, terms),
        prior("intercept_prior", scales),
        prior("slope_prior", scales),
        float(record["steepness"]),
    )
    factors = Gaussians(
        padded("column_means", slots, size), padded("column_moments", slots, packed_size(size))
    )
    row_prior = FactorPrior(
        weights,
        record.array("prior_covariance", float, size, size),
        record.array("prior_ridge", float, features),
    )
    design = RowDesign(
        lanes.pad(pattern),
        _pair(record["log_count"]),
        features - 2 - directions,
        _pair(record["count_range"]),
    )
    return ColumnSide(factors, link, row_prior, prior("style_prior", groups)), design


def _most_levels(levels: Array, kinds: Array) -> int:
    return int(levels[kinds != UNORDERED].max(initial=2))


def _pair(values: Any) -> tuple[float, float]:
    first, second = map(float, values)
    return first, second
