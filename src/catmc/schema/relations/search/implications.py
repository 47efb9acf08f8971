"""Finding follow-ups that hold "none" or 0, and not a blank, after a "no"."""

import re
from collections.abc import Iterator

import numpy as np

from catmc.schema import words
from catmc.schema.relations.base import Relation
from catmc.schema.relations.constraints import Implies
from catmc.schema.relations.search import evidence
from catmc.schema.relations.search.evidence import Sample

_NOTHING = re.compile(r"(?:no|none|non|never|not|false|nein|nie|kein\w*|jamais|aucun\w*|nunca)\b")
# Of the rows with another answer, the share that may have the fixed value too. With more, two
# thresholds on one trait would explain the empty corner.
_MOST_OTHERS = 0.1


def find_implications(sample: Sample) -> Iterator[Relation]:
    places = range(len(sample.members))
    gates = [(k, code) for k in places for code in _nothings(sample, k)[:1]]
    fixed = [(k, code) for k in places if sample.distinct[k] > 2 for code in _zeros(sample, k)[:1]]
    if not gates or not fixed:
        return
    (closed, opened), (nothing, something) = (
        np.array(
            [[sample.values[k] == v, np.abs(sample.values[k] - v) > 0] for k, v in side], np.float32
        ).swapaxes(0, 1)
        for side in (gates, fixed)
    )
    kept, broken, others, rest = (a @ b.T for a in (closed, opened) for b in (nothing, something))
    plausible = (broken <= np.maximum(evidence.MOST_ERRORS * kept, 2)) & (
        others <= _MOST_OTHERS * (others + rest)
    )
    for pair in zip(*np.nonzero(plausible), strict=True):
        (gate, when), (column, then) = gates[pair[0]], fixed[pair[1]]
        sides = np.array([kept[pair] + broken[pair], others[pair] + rest[pair]])
        rows = int(sides.sum())
        expected = rows * evidence.rival_error_rate(sides)
        if gate != column and evidence.convincing(
            int(broken[pair]), rows, expected / 2, evidence.TELLING_SIGN / 2
        ):
            only = evidence.few_enough(int(others[pair]), rows, expected / 2)
            members = sample.members[column], sample.members[gate]
            yield Implies(sample.variables, members, when, then, only)


def _nothings(sample: Sample, place: int) -> list[float]:
    """Return the codes of a member's labels that say "no"."""
    labels = enumerate(sample.variable(place).labels or ())
    return [float(code) for code, label in labels if _NOTHING.match(words.fold(str(label)))]


def _zeros(sample: Sample, place: int) -> list[float]:
    """Return a member's values that stand for nothing."""
    variable = sample.variable(place)
    if variable.is_quantity and variable.span.low == 0:
        return [float(variable.value(np.zeros(1))[0])]
    return _nothings(sample, place)
