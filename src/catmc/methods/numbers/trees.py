"""Gradient boosting of oblivious trees, which ask one question of all the nodes at each depth.

A leaf holds a step for every category at once, along the lanes, or for one number. Each tree is
grown on a random half of the rows, and the other half says when to stop.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from catmc.runtime import lanes
from catmc.runtime.jit import Array, kernel
from catmc.runtime.lanes import (
    WIDTH,
    add_to,
    exp,
    first_lanes,
    largest,
    load,
    one_lane,
    splat,
    store,
    total,
)
from catmc.runtime.record import Fields, Record

MOST_ROWS = 25_000  # that are worth learning from
MOST_OUTPUTS = WIDTH - 1  # the last lane counts rows
_RATE = 0.1
_MOST_TREES = 200
_PATIENCE = 20  # trees grown past the best count, and kept: the other half's verdict is too harsh
_MOST_DEPTH = 5
_RIDGE = 5.0  # on each leaf
_TRIED = 0.4  # the share of the features among which each question is chosen


def depth_for(rows: int) -> int:
    return int(np.clip(np.log2(rows / 100 + 1), 2, _MOST_DEPTH))


@dataclass(frozen=True, eq=False)
class Trees:
    features: Array  # (trees, depth) int32
    thresholds: Array  # (trees, depth) float32
    leaves: Array  # (trees, 2 ** depth, outputs) float32

    @classmethod
    def fit(
        cls, inputs: Array, targets: Array, start: Array, depth: int, rng: np.random.Generator
    ) -> Self:
        """Boost from the (rows, outputs) scores `start`, given float32 inputs without holes.

        With one output, the loss is the squared error from `targets`, which should be of about
        unit variance. With more, it is the log loss of a softmax, and `targets` are its codes.
        """
        (rows, count), outputs = inputs.shape, start.shape[1]
        bins = int(np.clip(rows // 40, 8, 64))
        cuts = np.sort(inputs.T, axis=1)[:, np.arange(1, bins) * rows // bins]
        codes = np.array(list(map(np.searchsorted, cuts, inputs.T)), np.uint8)
        sizes = codes.max(axis=1).astype(np.int64) + 1
        tried = rng.random((_MOST_TREES, depth, count)).argsort(axis=2)
        tried = np.ascontiguousarray(tried[:, :, : int(np.ceil(_TRIED * count))])
        scores, wanted = lanes.pad(start), np.ascontiguousarray(targets, np.float32)
        questions = np.zeros((_MOST_TREES, depth, 2), np.int64)
        leaves = lanes.zeros(_MOST_TREES, 1 << depth, WIDTH)
        scratch = (
            np.zeros(rows, np.int64),
            lanes.zeros(2, rows, WIDTH),
            lanes.zeros(bins << depth, WIDTH),
        )
        gains, grown = np.zeros(_MOST_TREES + 1), 0
        while grown < min(int(gains[: grown + 1].argmax()) + _PATIENCE, _MOST_TREES):
            tree = tried[grown], questions[grown], leaves[grown]
            half = np.flatnonzero(rng.random(rows) < 0.5)
            gain = _grow(codes, sizes, wanted, outputs, scores, half, *tree, *scratch)
            grown += 1
            gains[grown] = gains[grown - 1] + gain
        kept = grown if gains.max() > 0 else 0
        features, places = questions[:kept].transpose(2, 0, 1)
        return cls(
            features.astype(np.int32), cuts[features, places], leaves[:kept, :, :outputs].copy()
        )

    @classmethod
    def average(cls, sets: list[Self]) -> Self:
        """Return the mean of several sets of trees of one depth."""
        parts = zip(*(vars(one).values() for one in sets), strict=True)
        features, thresholds, leaves = map(np.concatenate, parts)
        return cls(features, thresholds, leaves / len(sets))

    def predict(self, inputs: Array) -> Array:
        """Return the (rows, outputs) sums of the trees' steps."""
        columns = np.ascontiguousarray(inputs.T)
        result = np.zeros((len(inputs), self.leaves.shape[2]), np.float32)
        bits = (1 << np.arange(self.features.shape[1], dtype=np.uint8))[:, None]
        for features, thresholds, leaves in zip(*vars(self).values(), strict=True):
            answers = columns[features] > thresholds[:, None]
            result += leaves.take((answers * bits).sum(axis=0, dtype=np.uint8), axis=0)
        return result

    def record(self) -> Fields:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record, inputs: int, outputs: int) -> Self:
        features = record.indices("features", range(inputs), None, None)
        count, depth = features.shape
        record.require(depth <= 8, "features")
        return cls(
            features,
            record.array("thresholds", np.float32, count, depth),
            record.array("leaves", np.float32, count, 1 << depth, outputs),
        )


@kernel
def _grow(
    codes: Array,
    sizes: Array,
    targets: Array,
    outputs: int,
    scores: Array,
    half: Array,
    tried: Array,
    questions: Array,
    leaves: Array,
    nodes: Array,
    slopes: Array,
    work: Array,
) -> float:
    """Grow a tree on the rows `half`, and add it to `scores`. Returns the other rows' gain.

    The first half of `work` holds each node's histogram, and the second each cut's gain.
    """
    rows, real = len(targets), first_lanes(outputs)
    for row in range(rows):
        nodes[row] = 0
        score = load(scores, row * WIDTH)
        slope, curvature = (targets[row] - score) * real, real
        if outputs > 1:
            mass = exp(score - largest(score + (real - 1) * 1e30)) * real
            mass = mass / total(mass)
            slope, curvature = one_lane(int(targets[row])) - mass, mass * (1 - mass)
        store(slopes, row * WIDTH, slope + one_lane(MOST_OUTPUTS))
        store(slopes, (rows + row) * WIDTH, curvature)

    gains = len(work) // 2 * WIDTH
    for depth in range(len(tried)):
        best = -1.0
        for feature in tried[depth]:
            size = sizes[feature]
            for k in range(size << depth):
                store(work, k * WIDTH, splat(0.0))
            for row in half:
                place = nodes[row] * size + codes[feature, row]
                add_to(work, place * WIDTH, load(slopes, row * WIDTH))
            for cut in range(size):
                store(work, gains + cut * WIDTH, splat(0.0))
            for node in range(1 << depth):
                whole = splat(0.0)
                for k in range(node * size, (node + 1) * size):
                    whole += load(work, k * WIDTH)
                    store(work, k * WIDTH, whole)
                count = work[(node + 1) * size - 1, MOST_OUTPUTS]
                for cut in range(size - 1):
                    place = node * size + cut
                    left, below = load(work, place * WIDTH), work[place, MOST_OUTPUTS]
                    gain = left * left * (1 / (below + _RIDGE))
                    gain += (whole - left) * (whole - left) * (1 / (count - below + _RIDGE))
                    add_to(work, gains + cut * WIDTH, gain)
            for cut in range(size - 1):
                found = total(load(work, gains + cut * WIDTH) * real)
                if found > best:
                    best, questions[depth, 0], questions[depth, 1] = found, feature, cut
        feature, cut = questions[depth, 0], questions[depth, 1]
        for row in range(rows):
            nodes[row] += (codes[feature, row] > cut) << depth

    for leaf in range(len(leaves)):
        store(work, leaf * WIDTH, splat(_RIDGE))
    for row in half:
        add_to(leaves, nodes[row] * WIDTH, load(slopes, row * WIDTH))
        add_to(work, nodes[row] * WIDTH, load(slopes, (rows + row) * WIDTH))
        store(slopes, row * WIDTH, splat(0.0))
        store(slopes, (rows + row) * WIDTH, splat(0.0))
    for k in range(0, len(leaves) * WIDTH, WIDTH):
        store(leaves, k, _RATE * real * load(leaves, k) / load(work, k))
    gain = splat(0.0)
    for row in range(rows):
        step = load(leaves, nodes[row] * WIDTH)
        add_to(scores, row * WIDTH, step)
        gain += step * (load(slopes, row * WIDTH) - 0.5 * step * load(slopes, (rows + row) * WIDTH))
    return float(total(gain))
