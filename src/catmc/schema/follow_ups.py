"""Follow-up questions: columns that are blank after certain answers to another one."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from catmc.data.columns import whole_if_possible
from catmc.runtime.jit import Array
from catmc.schema import designs, words
from catmc.schema.blanks import Blanks
from catmc.schema.closing import Closing, Threshold, closing_codes, closing_thresholds
from catmc.schema.conditions import Condition, chosen_options
from catmc.schema.decoding import HOLE
from catmc.schema.gates import Decoded
from catmc.schema.joint_gates import jointly_gated
from catmc.schema.languages import phrases
from catmc.schema.spec import ColumnSchema

# The chance that a table whose holes fall at random is thought to have any follow-up.
FALSE_ALARM = 1e-3
# A wider table is not a questionnaire, and its pairs of columns are not searched.
MOST_COLUMNS = 10_000
_MOST_OPTIONS = 40  # of a multi-select
_MOST_GATES = 12  # the best candidates that are weighed for one follow-up
_LONG_SCALE = 8  # a scale of this many numbers may have a threshold too
_SIDES = ((1, "<"), (-1, ">"))
_NO_YES = np.array([True, False])

Specs = Mapping[Any, ColumnSchema]


class _Candidate(NamedTuple):
    gate: Any
    condition: Condition


def with_follow_ups(specs: Specs, table: Decoded, stated: Specs) -> dict[Any, ColumnSchema]:
    """Return the schemas of the columns whose blanks another column explains.

    A follow-up gains `skip_when`. The blanks that a booklet left by plan are holes.
    """
    names = [
        name
        for name, states in table.states.items()
        if specs[name].skip_when is None
        and specs[name].is_filled
        and "" not in specs[name].missing
        and (specs[name].skip or (states == HOLE).any())
    ]
    if not names or len(table.states) > MOST_COLUMNS:
        return {}
    blanks = Blanks(np.array([_unanswered(table, name, stated[name]) for name in names]))
    search = _Search(specs, table, names, blanks)
    candidates: dict[int, list[_Candidate]] = defaultdict(list)
    changed: dict[Any, ColumnSchema] = {}
    for gate in specs:
        found = [one for one in search.closed_by(gate) if names[one[0]] != gate]
        if found and designs.is_booklet(gate, specs[gate], table, [one[1] for one in found]):
            planned = (names[column] for column, _ in found)
            changed |= {name: _planned(specs[name], stated[name], gate) for name in planned}
        elif found and not designs.marks_missingness(gate):
            for column, condition in found:
                candidates[column].append(_Candidate(gate, condition))
    gates = {name: spec.skip_when or {} for name, spec in specs.items()}
    forms = designs.form_gates(table, names)
    for column, name in enumerate(names):
        spec = changed.get(name, specs[name])
        if name not in forms and column not in candidates:
            continue
        # A follow-up without holes still tells how the holes of its gate must be filled.
        involved = [name, *(one.gate for one in candidates[column])]
        if spec.skip != specs[name].skip or any(_has_holes(table, one) for one in involved):
            chosen, why = search.choose(column, forms.get(name, {}), candidates[column], gates)
            if chosen:
                gates[name] = chosen
                changed[name] = replace(spec, skip_when=chosen).because(skip_when=why)
    rest = {
        name: blanks.by_column[column]
        for column, name in enumerate(names)
        if name not in changed and "" not in specs[name].skip
    }
    for name, several in jointly_gated(specs, table, rest, blanks, search.limit):
        why = f"not asked after a no to all of {', '.join(map(str, several))}"
        changed[name] = replace(specs[name], skip=(*specs[name].skip, "")).because(blanks=why)
    return changed


def _has_holes(table: Decoded, name: Any) -> bool:
    return name in table.states and bool((table.states[name] == HOLE).any())


def _unanswered(table: Decoded, name: Any, stated: ColumnSchema) -> Array:
    """Return the cells that may not have been asked. A `?` or a code that the user names was."""
    column, blank = table.columns[name], table.states[name] < 0
    asked = {"?", *map(words.key, stated.missing)}
    if stated.missing or "?" in column.sample or " ?" in column.sample:
        codes = np.unique(column.codes[blank])
        marked = [words.key(value) in asked for value in column.take(codes)]
        blank &= ~np.isin(column.codes, codes[marked])
    return blank


def _planned(spec: ColumnSchema, stated: ColumnSchema, booklet: Any) -> ColumnSchema:
    skip = tuple(code for code in spec.skip if code != "" or "" in stated.skip)
    return replace(spec, skip=skip).because(blanks=f"left out by plan ({booklet}), so holes")


class _Search:
    """The search for the gates of the columns `names`, whose blanks are `blanks`."""

    def __init__(self, specs: Specs, table: Decoded, names: list[Any], blanks: Blanks) -> None:
        self.specs, self.table, self.names, self.blanks = specs, table, names, blanks
        self.place = {name: place for place, name in enumerate(specs)}
        tests = sum(len(spec.categories or "no") for spec in specs.values()) * len(names)
        self.ages = [name for name in specs if words.name_words(name) in phrases("names", "age")]
        self.limit = math.log(FALSE_ALARM / tests)

    def closed_by(self, gate: Any) -> Iterator[tuple[int, Condition]]:
        """Yield each column that is blank under some condition on this one, and the condition."""
        spec = self.specs[gate]
        if spec.is_category:
            yield from self._by_answers(gate)
            labels = spec.categories or ()
            if len(labels) >= _LONG_SCALE and spec.ordered and str not in map(type, labels):
                codes = self.table.values[gate]
                numbers = np.append(np.array(labels, float), np.nan)
                yield from self._by_thresholds(numbers[np.maximum(codes, -1)])
        elif spec.kind == "numeric":
            yield from self._by_thresholds(self.table.values[gate])
        elif spec.kind == "tick-box":
            yield from self._by_option(gate, self.table.values[gate], (("",), "> 0"))
        elif spec.kind == "date" and designs.dates_an_event(gate):
            column = self.table.columns[gate]
            dated = np.array([not words.is_hole(one) for one in column.values])[column.codes]
            for found in closing_codes(
                dated.astype(np.int8), _NO_YES, False, self.blanks, self.limit
            ):
                if found.share > 0.5 and 0 in found.sure:
                    yield found.column, ("",)
        elif spec.kind == "multi-select" and not (column := self.table.columns[gate]).many:
            chosen = chosen_options(column.values)
            counts = Counter(option for options in chosen for option in sorted(options))
            for option, _ in counts.most_common(_MOST_OPTIONS):
                codes = np.array([option in one if one else -1 for one in chosen], np.int8)
                conditions = f"lacks {option}", f"has {option}"
                yield from self._by_option(gate, codes[column.codes], conditions)

    def _by_answers(self, gate: Any) -> Iterator[tuple[int, Condition]]:
        labels, named = self.specs[gate].categories or (), self.table.columns[gate].notes.labels
        no = np.array([words.says_no(named.get(label, label)) for label in labels])
        for found in closing_codes(
            self.table.values[gate], no, self.specs[gate].ordered, self.blanks, self.limit
        ):
            if codes := self._skip_logic(gate, found, no):
                yield found.column, tuple(labels[code] for code in codes)

    def _by_option(
        self, gate: Any, ticks: Array, conditions: tuple[Condition, Condition]
    ) -> Iterator[tuple[int, Condition]]:
        for found in closing_codes(ticks.astype(np.int8), _NO_YES, False, self.blanks, self.limit):
            if found.share > 0.2 and (codes := self._skip_logic(gate, found, _NO_YES)):
                yield found.column, conditions[codes[0]]

    def _by_thresholds(self, values: Array) -> Iterator[tuple[int, Condition]]:
        for side, sign in _SIDES:
            for found in closing_thresholds(side * values, self.blanks, self.limit):
                if not self._recodes(self.names[found.column], values):
                    yield found.column, _comparison(found, side, sign)

    def _recodes(self, name: Any, values: Array) -> bool:
        """Say whether a column's answers are a function of the values: a recode, not a question."""
        rows = (self.table.states[name] >= 0) & ~np.isnan(values)
        order = np.argsort(values[rows])
        tied = np.diff(values[rows][order]) == 0
        answers = self.table.values[name][rows][order]
        return bool(tied.sum() >= 20 and np.ptp(answers) and not np.diff(answers)[tied].any())

    def _skip_logic(self, gate: Any, found: Closing, no: Array) -> list[int]:
        """Return the closing codes, unless the blanks merely go with a cluster of rows."""
        distance = self.place[self.names[found.column]] - self.place[gate]
        closing = [code for code in found.sure.tolist() if len(no) == 2 or no[code]]
        if distance > 0 and found.exact:
            needed = 0.2 if distance == 1 else 0.5 if len(no) <= 6 else 0.75
            return found.likely.tolist() if found.share > needed else closing
        return found.likely.tolist() if found.share > (0.5 if closing else 0.9) else []

    def choose(
        self,
        column: int,
        forms: Mapping[Any, Condition],
        candidates: list[_Candidate],
        gates: Mapping[Any, Mapping[Any, Condition]],
    ) -> tuple[dict[Any, Condition], str]:
        """Return the gates that each explain blanks which the better ones leave, and why."""
        name, blank = self.names[column], self.blanks.by_column[column]
        chosen, closed = dict(forms), np.zeros_like(blank)
        for gate, condition in forms.items():
            closed |= self._rows(_Candidate(gate, condition))
        undecided = np.zeros_like(blank)
        for candidate in sorted(candidates, key=lambda one: self._rank(column, one))[:_MOST_GATES]:
            gate, condition = candidate
            both_ends = isinstance(condition, str) and isinstance(chosen.get(gate), str)
            if (gate in chosen and not both_ends) or _depends(gate, name, gates):
                continue
            known = self.table.states[gate] >= 0 if gate in self.table.states else ~closed
            among, rows = known & ~closed & ~undecided, self._rows(candidate)
            counts = (rows & among, rows & among & ~blank, among & blank, among)
            if self.blanks.log_chance(*map(np.count_nonzero, counts)) < self.limit:
                chosen[gate] = f"{chosen[gate]} or {condition}" if both_ends else condition
                closed |= rows
                undecided |= ~known
        for gate, condition in self._further_thresholds(column, chosen, closed, gates):
            chosen[gate] = f"{chosen[gate]} or {condition}" if gate in chosen else condition
            closed |= self._rows(_Candidate(gate, condition))
        count = np.count_nonzero
        why = f"it is blank in {count(closed & blank):,} of those {count(closed):,} rows"
        return chosen, "its REDCap form is not in those rows" if forms == chosen else why

    def _further_thresholds(
        self,
        column: int,
        chosen: Mapping[Any, Condition],
        closed: Array,
        gates: Mapping[Any, Mapping[Any, Condition]],
    ) -> list[_Candidate]:
        """Return the thresholds that show only in the rows which a follow-up's gates leave open.

        Girls under 15 are few among all who are not asked about pregnancy. Ages are searched, and
        the other end of a range that closes the column already.
        """
        name, found = self.names[column], []
        ranges = [gate for gate, condition in chosen.items() if isinstance(condition, str)]
        for gate in dict.fromkeys([*ranges, *self.ages] if chosen else ()):
            if self.specs[gate].kind != "numeric" or _depends(gate, name, gates):
                continue
            alone = Blanks(self.blanks.by_column[column : column + 1])
            values = np.where(closed, np.nan, self.table.values[gate])
            for side, sign in _SIDES:
                for one in closing_thresholds(side * values, alone, self.limit):
                    if sign not in str(chosen.get(gate, "")):
                        found.append(_Candidate(gate, _comparison(one, side, sign)))
        return found

    def _rows(self, candidate: _Candidate) -> Array:
        gate, condition = candidate
        return self.table.closed_rows(gate, self.specs[gate], condition)

    def _rank(self, column: int, candidate: _Candidate) -> tuple[int, bool]:
        """Put first the gate that explains most blanks with fewest exceptions, and comes before."""
        rows = self._rows(candidate)
        explained = int(np.count_nonzero(rows & self.blanks.by_column[column]))
        exceptions = int(np.count_nonzero(rows)) - explained
        later = self.place[candidate.gate] > self.place[self.names[column]]
        return 3 * exceptions - explained, later


def _comparison(found: Threshold, side: int, sign: str) -> str:
    bound = side * (found.last_closed if found.alone else found.first_open)
    return f"{sign}{'=' * found.alone} {whole_if_possible(bound)}"


def _depends(name: Any, on: Any, gates: Mapping[Any, Mapping[Any, Condition]]) -> bool:
    """Say whether a column is a follow-up of another, directly or not."""
    seen, waiting = {name}, [name]
    while waiting:
        new = gates.get(waiting.pop(), {}).keys() - seen
        seen |= new
        waiting += new
    return on in seen
