"""All the features of a table, and which of them each column's equation may use."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from catmc.methods.chained.equation import CHUNK, MAX_PRODUCTS
from catmc.methods.chained.grouping import Grouping, summarise
from catmc.methods.chained.neighbours import closest, never_together
from catmc.methods.chained.variables import ABSENT, HOLE, Kind, Source, Variable
from catmc.runtime import lanes
from catmc.runtime.jit import Array, kernel
from catmc.runtime.memory import check_floor
from catmc.runtime.pool import Pool

WIDE = 300  # columns, beyond which equations are smaller and their search is shorter
_MAX_SUMMARISED = 12  # indicators of one column whose group means are features
_ORDER_WITNESSES = 12  # the closest columns, by which a guessed order is judged


class Role(IntEnum):
    """What a feature is."""

    PRIMARY = 0  # a line, or an indicator of an unordered column
    ABSENCE = 1  # that the cell has no value
    BEND = 2
    CURVE = 3
    LEVEL = 4  # an indicator of an ordered column
    OTHERS = 5  # the mean of the group's other rows
    VISIT = 6  # the value before or after
    MEAN = 7  # the mean of the whole group


class Gate(NamedTuple):
    """A column, some of whose values mean that a follow-up is not asked."""

    column: int
    follow_up: int
    closes: Callable[[Array], Array]  # marks those values


class Problem(NamedTuple):
    """What to draw."""

    sources: Sequence[Source]
    groups: Array | None = None  # (rows,) a label for each group, or -1
    times: Array | None = None
    terms: Sequence[tuple[int, ...]] = ()  # columns, and pairs of them, for every equation
    gates: Sequence[Gate] = ()
    barred: Sequence[tuple[int, int]] = ()  # a column, and one that must not predict it


class Design:
    """The variables and their features, with every hole at its column's mean.

    Feature 0 is the constant. After the problem's own variables come any that describe the groups.
    """

    def __init__(self, problem: Problem, pool: Pool) -> None:
        self.problem, self.rows = problem, len(problem.sources[0].values)
        self.is_wide = len(problem.sources) > WIDE
        self.max_inputs = int(np.clip(150 * WIDE // len(problem.sources), 24, 150))
        self.grouping = _grouping(problem)
        sources = [*problem.sources, *_of_groups(self.grouping)]
        self.variables = [Variable.of(source, not self.is_wide) for source in sources]
        self.apart = never_together(self.variables)
        self.by_group = np.zeros(len(sources), bool)  # which columns never vary within a group
        if self.grouping is not None:
            self._share_within(self.grouping)
        # A gate is drawn before its follow-ups, which exist only if it lets them.
        gated = np.array([gate[:2] for gate in problem.gates], np.int64).reshape(-1, 2)
        self._follow_ups = set(gated[:, 1].tolist())
        barred = np.array(problem.barred, np.int64).reshape(-1, 2)
        barred = np.vstack([self.apart, self.apart[:, ::-1], gated, barred])
        self.neighbours = closest(self.variables, barred, self.max_inputs, self.is_wide, pool)
        self.reordered = self._misleading_orders(pool)
        for column in self.reordered:
            self.variables[column] = self.variables[column].as_nominal()
        self._lay_out()

    def _share_within(self, grouping: Grouping) -> None:
        """Find the columns that belong to groups, and give their holes the group's known value."""
        for column, variable in enumerate(self.variables):
            if (shared := grouping.shared_codes(variable)) is not None:
                codes = np.where(variable.codes == HOLE, shared[grouping.groups], variable.codes)
                self.variables[column], self.by_group[column] = replace(variable, codes=codes), True

    def _misleading_orders(self, pool: Pool) -> list[int]:
        """Return the columns whose guessed order the other columns contradict."""
        doubtful = [k for k, variable in enumerate(self.variables) if variable.may_be_codes]
        lines = []
        for variable in self.variables if doubtful else ():
            primary = variable.features[:, : min(variable.primary, _MAX_SUMMARISED)]
            lines.append(np.vstack([primary, np.zeros((2, primary.shape[1]), np.float32)]).T)
            lines[-1] = lines[-1].take(variable.codes, axis=1)

        def misleads(column: int) -> bool:
            others = [lines[other] for other in self.neighbours[column][:_ORDER_WITNESSES]]
            if not others or self.by_group[column]:
                return False
            return self.variables[column].order_misleads(np.vstack(others))

        return [k for k, found in zip(doubtful, pool.map(misleads, doubtful), strict=True) if found]

    def _lay_out(self) -> None:
        roles, starts, self._summaries = [Role.PRIMARY], [], {}
        for column, one in enumerate(self.variables):
            starts.append(len(roles))
            width = one.features.shape[1]
            roles += [Role.PRIMARY] * one.primary + [Role.BEND] * (one.usual - one.primary)
            roles += [Role.CURVE] * (one.smooth - one.usual)
            roles += [Role.LEVEL] * (width - max(one.smooth, one.usual))
            if one.counts.any() and one.codes.min() == ABSENT and column not in self._follow_ups:
                roles.append(Role.ABSENCE)
            own = column < len(self.problem.sources) and not self.by_group[column]
            if self.grouping is not None and own and width:
                count = min(one.primary, _MAX_SUMMARISED)
                self._summaries[column] = len(roles), count, self.grouping.shrinkage(one)
                roles += [Role.OTHERS] * count + [Role.VISIT] * 2 * count + [Role.MEAN] * count
        self.roles, self.starts = np.array(roles), np.array([*starts, len(roles)])
        self.primaries = np.array([one.primary for one in self.variables])
        self.owners = np.repeat(np.arange(-1, len(starts)), np.diff(self.starts, prepend=0))
        shape = -(-self.rows // CHUNK), len(roles) + MAX_PRODUCTS, CHUNK
        check_floor("Drawing", 8.0 * np.prod(shape), "Leave out columns that no analysis uses.")
        self.features = lanes.zeros(*shape)
        self.features[:, 0] = 1
        for column, one in enumerate(self.variables):
            mark = self.starts[column] + one.features.shape[1]
            if mark < self.starts[column + 1] and self.roles[mark] == Role.ABSENCE:
                absent = one.codes == ABSENT
                marks = (np.array([[0], [2]]) - 2 * absent.mean()).astype(np.float32)
                _write(self.features, mark, np.arange(self.rows), absent.astype(np.int32), marks)
            seen = np.flatnonzero(one.codes >= 0)
            self.write(self.features, column, seen, one.codes[seen])

    def write(self, features: Array, column: int, rows: Array, codes: Array) -> None:
        """Set these cells of a column in a copy of the features, and all that follows from them.

        A negative code stands for no value.
        """
        variable, start = self.variables[column], self.starts[column]
        _write(features, start, rows, codes, variable.features)
        if self.grouping is not None and column in self._summaries:
            target, count, shrinkage = self._summaries[column]
            groups, neighbours = self.grouping.groups, self.grouping.neighbours
            summarise(features, start, target, count, variable.codes, groups, neighbours, shrinkage)

    def features_of(self, columns: Array) -> Array:
        """Return the features of these columns, in their order."""
        firsts, sizes = self.starts[columns], self.starts[columns + 1] - self.starts[columns]
        return np.asarray(
            np.repeat(firsts + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum())
        )


def _grouping(problem: Problem) -> Grouping | None:
    """Return the groups, if any has two rows. A time with no groups makes the table one series."""
    if problem.groups is None and problem.times is None:
        return None
    rows = len(problem.sources[0].values)
    labels = np.zeros(rows, np.int64) if problem.groups is None else problem.groups
    grouping = Grouping.of(labels, problem.times)
    return grouping if grouping.sizes.max() > 1 else None


def _of_groups(grouping: Grouping | None) -> list[Source]:
    """Return what is known of each row from its group alone."""
    if grouping is None:
        return []
    whole = np.zeros(len(grouping.groups), bool)
    ends = (grouping.neighbours < 0)[: 2 * grouping.timed]
    sources = [Source(end * 1.0, whole, Kind.ORDERED) for end in ends]
    if grouping.is_many:
        return [*sources, Source(np.log(grouping.sizes)[grouping.groups], whole, Kind.NUMERIC)]
    return [*sources, Source(grouping.groups * 1.0, whole, Kind.NOMINAL)]


@kernel
def _write(features: Array, start: int, rows: Array, codes: Array, table: Array) -> None:
    for n in range(len(rows)):
        chunk, lane = rows[n] // CHUNK, rows[n] % CHUNK
        for k in range(table.shape[1]):
            features[chunk, start + k, lane] = table[codes[n], k] if codes[n] >= 0 else 0
