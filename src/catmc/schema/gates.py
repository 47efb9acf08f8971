"""A table's follow-ups and their gates, in terms of its variables."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.spec import Schema


class Gate(NamedTuple):
    """One condition under which a follow-up is not asked."""

    gate: int  # positions among the variables
    follow_up: int
    closes: Callable[[Array], Array]  # marks the gate's values, of any shape, that close it


def gates_of(schema: Schema) -> list[Gate]:
    """Return the conditions of a complete schema in which both columns are variables."""
    names, gates = schema.variables, []
    index_of = {str(name): index for index, name in enumerate(names)}
    for follow_up, name in enumerate(names):
        for gate, answers in (schema[name].skip_when or {}).items():
            wanted = {words.key(answer, keep_case=True) for answer in answers}
            labels = schema[names[index_of[str(gate)]]].categories or ()
            codes = [k for k, one in enumerate(labels) if words.key(one, keep_case=True) in wanted]
            gates.append(
                Gate(index_of[str(gate)], follow_up, partial(np.isin, test_elements=codes))
            )
    return gates
