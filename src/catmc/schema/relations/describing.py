"""A table's relations in plain words."""

from itertools import compress
from typing import Any

import numpy as np

from catmc.schema.encoded import EncodedTable
from catmc.schema.relations.base import listed
from catmc.schema.relations.constraints import Constant, Gate
from catmc.schema.relations.ties import Ties


def describe_relations(table: EncodedTable, lines: Any = None, gates: bool = True) -> list[str]:
    """Return each relation in plain words, with its exceptions.

    `lines` gives the numbers by which the user knows some rows; by default they count from 1.
    """
    ties, described = Ties.of(table), []
    for relation, broken, _ in ties.exceptions(ties.observed(table), table.groups) if ties else ():
        text, rows = relation.describe(), np.flatnonzero(broken)
        if isinstance(relation, Constant):
            text = text.replace("each group", f"each {table.schema.groups}")
        if len(rows):
            first = ", ".join(
                map(str, (rows[:5] + 1 if lines is None else lines(rows[:5])).tolist())
            )
            where = f"{'row' if lines is None else 'line'}{'s' * (len(rows) > 1)}"
            text += f", except in {len(rows):,} {where} ({first}{', ...' * (len(rows) > 5)})"
        if gates or not isinstance(relation, Gate):
            described.append(text)
    return described


def describe_unscored(table: EncodedTable) -> list[str]:
    """Return a sentence on the gates that have holes, if any: the scores leave those out."""
    gates = table.schema.gate_names()
    holed = np.append(table.holes.any(axis=0), table.numeric_holes.any(axis=0))
    names = [name for name in compress(table.schema.variables, holed) if str(name) in gates]
    if not names:
        return []
    return [
        f"The scores leave out {listed(names)}: a gate is filled by whether its "
        "follow-ups were answered."
    ]
