"""Categories regressed on exact numbers: a multinomial logit, and boosted trees on top of it.

The other members see a number only as its level. This one finds thresholds, interactions and
ratios. Its predictors are refilled by `methods.numbers.refill`.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import softmax

from catmc.data.cells import Layout
from catmc.methods.blend.member import Learner, RowValues, Table
from catmc.methods.numbers.coding import MOST_COORDINATES, Coding
from catmc.methods.numbers.refill import LEAST_ROWS, Effort, Refiller
from catmc.methods.numbers.trees import MOST_OUTPUTS, MOST_ROWS, Trees, depth_for
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool
from catmc.runtime.record import Fields, Record

_LEAST_TABLE_ROWS = 500  # with fewer, levels lose nothing that could be learned
_LEAST_NUMERIC = 1 / 8  # the share of the columns, below which numbers are not worth the time
_MOST_CELLS = 100_000  # of categories, that the member learns from: each column costs a regression
_ENOUGH_ROWS = 5000
_EFFORT = Effort(rounds=1, parts=4, steps=16)
_RIDGE = 10.0  # the first prior precision of each standardised coefficient
_SHARING = 0.5  # coefficients' worth, by which a predictor's prior leans on the others'
_NEWTON_STEPS = 6


class Classifier(NamedTuple):
    """One column's regression. Its rarest categories share the last output."""

    outputs: Array  # (levels,) each category's output
    coefficients: Array  # (coordinates + 1, outputs) the intercepts last
    trees: Trees

    def tilts(self, inputs: Array) -> Array:
        """Return (rows, levels) numbers to add to the log of the column's shares."""
        scores = inputs @ self.coefficients[:-1] + self.coefficients[-1]
        return np.asarray((scores + self.trees.predict(inputs))[:, self.outputs])


@dataclass(frozen=True, eq=False)
class Boosted:
    KIND: ClassVar[str] = "boosted"

    base: Array  # (all categories,) each column's shares
    refiller: Refiller
    classifiers: dict[int, Classifier]

    def predict(self, table: RowValues, rows: Array, columns: Array, out: Array) -> None:
        """Each cell's probabilities. Columns with no classifier keep their shares."""
        starts, values = table.layout.starts, None
        for column in np.unique(columns).tolist():
            cells, found = columns == column, self.base[starts[column] : starts[column + 1]]
            if column in self.classifiers and table.numbers is not None:
                if values is None:
                    values = self.refiller.coding.values(table.codes, table.numbers)
                inputs = self.refiller.refill(values[rows[cells]], column).inputs
                found = softmax(np.log(found) + self.classifiers[column].tilts(inputs), axis=1)
            out[cells, : found.shape[-1]] = found

    def record(self) -> Fields:
        classifiers = [
            one._asdict() | {"column": column, "trees": one.trees.record()}
            for column, one in self.classifiers.items()
        ]
        return {"base": self.base, "refiller": self.refiller.record(), "classifiers": classifiers}

    @classmethod
    def from_record(cls, record: Record, layout: Layout) -> Self:
        refiller, classifiers = Refiller.from_record(record.part("refiller"), layout), {}
        size = int(refiller.coding.starts[-1])
        for part in record.parts("classifiers"):
            part.require((column := part["column"]) in refiller.coding.columns, "column")
            coefficients = part.array("coefficients", np.float32, size + 1, None)
            count = coefficients.shape[1]
            outputs = part.indices("outputs", range(count), layout.column_levels[column])
            trees = Trees.from_record(part.part("trees"), size, count)
            classifiers[column] = Classifier(outputs, coefficients, trees)
        return cls(record.array("base", np.float32, layout.starts[-1]), refiller, classifiers)

    @classmethod
    def learners(cls, table: Table, rng: np.random.Generator, pool: Pool) -> list[Learner]:
        rows, columns = table.codes.shape
        numeric = 0 if table.numbers is None else table.numbers.shape[1]
        suits = _LEAST_NUMERIC * columns <= numeric < columns <= MOST_COORDINATES
        return [BoostedLearner(*rng.spawn(1))] if suits and rows >= _LEAST_TABLE_ROWS else []


class BoostedLearner(Learner):
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def first(self, table: Table) -> Boosted:
        assert table.numbers is not None
        count, starts = table.codes.shape[1], table.layout.starts
        codes, numbers = table.codes, table.numbers
        most = max(_MOST_CELLS // (count - numbers.shape[1]), _ENOUGH_ROWS)
        if len(codes) > most:
            sample = np.sort(self.rng.choice(len(codes), most, replace=False))
            codes, numbers = codes[sample], numbers[sample]
        coding = Coding.fit(codes, numbers, table.layout, np.arange(count))
        values = coding.values(codes, numbers)
        refiller, left_out = Refiller.fit(coding, values, _EFFORT, self.rng, Pool(), table.stopped)
        classifiers = {}
        for column in range(count - numbers.shape[1]):
            rows = np.flatnonzero(codes[:, column] >= 0)
            rows = self.rng.permutation(rows)[:MOST_ROWS]
            shares = table.base[starts[column] : starts[column + 1]]
            if len(rows) >= LEAST_ROWS and len(shares) > 1 and not table.stopped():
                inputs = refiller.refill(values[rows], column, None, left_out[:, rows]).inputs
                truth = codes[rows, column]
                classifiers[column] = _classifier(inputs, truth, shares, self.rng)
        return Boosted(table.base, refiller, classifiers)

    def final(self, table: Table) -> Boosted:
        return self.first(table)


def _classifier(inputs: Array, truth: Array, shares: Array, rng: np.random.Generator) -> Classifier:
    ranks = np.argsort(np.argsort(-shares, kind="stable"))
    outputs = np.minimum(ranks, MOST_OUTPUTS - 1).astype(np.int32)
    offsets, truth = np.log(np.bincount(outputs, shares), dtype=np.float32), outputs[truth]
    design = np.pad(inputs, ((0, 0), (0, 1)), constant_values=1)
    coefficients = _logit(design, truth, offsets)
    trees = Trees.fit(inputs, truth, design @ coefficients + offsets, depth_for(len(truth)), rng)
    return Classifier(outputs, coefficients, trees)


def _logit(design: Array, truth: Array, offsets: Array) -> Array:
    """Fit a multinomial logit by Newton steps, a category at a time.

    Each predictor has a Gaussian prior of its own, whose precision follows MacKay's update.
    """
    coefficients = np.zeros((len(offsets), design.shape[1]), np.float32)
    lines, ridge = np.ascontiguousarray(design.T), np.full(design.shape[1], _RIDGE)
    mass = np.exp(offsets, dtype=float)[:, None].repeat(len(truth), axis=1)
    for _ in range(_NEWTON_STEPS):
        freedom = np.zeros(len(ridge))
        for k, own in enumerate(coefficients):
            p = (mass[k] / mass.sum(axis=0)).astype(np.float32)
            covariance = np.linalg.inv((lines * (p * (1 - p))) @ design + np.diag(ridge))
            step = covariance @ (lines @ ((truth == k) - p) - ridge * own)
            own += step / max(1.0, float(np.abs(step).max()))
            mass[k] = np.exp((offsets[k] + own @ lines).clip(-30, 30))
            freedom += (1 - ridge * np.diag(covariance)) * (1 - 1 / len(offsets))
        coefficients -= (shift := coefficients.mean(axis=0))  # which changes no probability
        mass *= np.exp(-(shift @ lines).clip(-30, 30))
        squares = np.square(coefficients).sum(axis=0)
        common = (freedom.sum() + 1) / (squares.sum() + 1 / _RIDGE)
        ridge = ((freedom + _SHARING) / (squares + _SHARING / common)).clip(0.5, 1e4)
    return np.ascontiguousarray(coefficients.T)
