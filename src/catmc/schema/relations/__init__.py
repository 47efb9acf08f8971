"""Ties between columns: finding them, and keeping to them in fills and draws.

All are treated one way. The table is reduced to its free variables, those are filled or drawn
within what the observed cells allow, and the rest is computed.
"""

from catmc.schema.relations.describing import describe_relations, describe_unscored
from catmc.schema.relations.search import with_relations
from catmc.schema.relations.ties import FreeTable, Ties, free_table

__all__ = [
    "FreeTable",
    "Ties",
    "describe_relations",
    "describe_unscored",
    "free_table",
    "with_relations",
]
