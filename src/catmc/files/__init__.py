"""A file to a table of cells and back, otherwise unchanged."""

from catmc.files.document import Document, ReadOptions
from catmc.files.opening import open_document
from catmc.files.saving import save_document, save_table
from catmc.files.streams import writing

__all__ = ["Document", "ReadOptions", "open_document", "save_document", "save_table", "writing"]
