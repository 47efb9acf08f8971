"""What each column is and which cells are holes, for frames and files alike."""

from catmc.schema.decoding import CellStatus
from catmc.schema.encoded import EncodedTable
from catmc.schema.reading import read_table, reread_table, survey_table
from catmc.schema.spec import ColumnSchema, Schema

__all__ = [
    "CellStatus",
    "ColumnSchema",
    "EncodedTable",
    "Schema",
    "read_table",
    "reread_table",
    "survey_table",
]
