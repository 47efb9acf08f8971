"""Questions that are asked after a yes to any of several others.

`skip_when` cannot say that all of several answers must hold, so all such a column's blanks stay.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.blanks import Blanks
from catmc.schema.gates import Decoded
from catmc.schema.spec import ColumnSchema

_MOST_COLUMNS = 1000
_PAIRED, _MOST_GATES = 4, 8  # the nearest earlier questions that are tried in pairs, and in a run
_EXCEPTIONS = 0.02  # of the closed rows, that may have an answer


def jointly_gated(
    specs: Mapping[Any, ColumnSchema],
    table: Decoded,
    columns: Mapping[Any, Array],
    blanks: Blanks,
    limit: float,
) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Yield each of the columns, given with its blanks, that several noes close, and those gates.

    `limit` is the log of the chance below which a pattern is believed.
    """
    earlier: list[tuple[Any, Array]] = []  # yes-or-no questions and their noes, the nearest first
    for name, spec in specs.items() if len(specs) <= _MOST_COLUMNS else ():
        if (blank := columns.get(name)) is not None:
            runs = (earlier[:count] for count in range(3, len(earlier) + 1))
            total = np.count_nonzero(blank)
            for gates in (*combinations(earlier[:_PAIRED], 2), *runs):
                closed = np.logical_and.reduce([noes for _, noes in gates])
                size, answered = np.count_nonzero(closed), np.count_nonzero(closed & ~blank)
                if (
                    answered <= _EXCEPTIONS * size
                    and size > total / 2
                    and blanks.log_chance(size, answered, total, len(blank)) < limit
                ):
                    yield name, tuple(gate for gate, _ in reversed(gates))
                    break
        if spec.is_category and len(labels := spec.categories or ()) == 2:
            named = table.columns[name].notes.labels
            no = [words.says_no(named.get(label, label)) for label in labels]
            if sum(no) == 1:
                earlier = [(name, table.values[name] == no.index(True)), *earlier][:_MOST_GATES]
