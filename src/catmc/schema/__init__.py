"""What each column is and which cells are holes, for frames and files alike."""

from catmc.schema.decoding import State
from catmc.schema.reading import Reading, read_table, reread_table, survey_table
from catmc.schema.spec import ColumnSchema, Schema

__all__ = [
    "ColumnSchema",
    "Reading",
    "Schema",
    "State",
    "read_table",
    "reread_table",
    "survey_table",
]
