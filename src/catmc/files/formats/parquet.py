"""Parquet, read one column at a time, so that a long file needs little memory."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from catmc.data.frames import ArrowFrame, Changes, Column, encode
from catmc.files import limits
from catmc.files.document import Document


class ParquetDocument(Document):
    FORMAT = "parquet"

    def __init__(self, name: str, source: Path | bytes) -> None:
        super().__init__(name)
        self._file = pq.ParquetFile(source if isinstance(source, Path) else pa.BufferReader(source))
        self.names, self.row_count = self._file.schema_arrow.names, self._file.metadata.num_rows
        limits.check_shape(name, self.row_count, len(self.names))

    def columns(self, positions: Sequence[int]) -> list[Column]:
        if len(positions) == len(self.names) > 4 or len(set(self.names)) < len(self.names):
            table = self._file.read()
            return [encode(table.column(position)) for position in positions]
        columns = []
        for position in positions:
            columns.append(encode(self._file.read([self.names[position]]).column(0)))
            pa.default_memory_pool().release_unused()
        return columns

    def write(self, changes: Changes, path: Path) -> None:
        codec = self._file.metadata.row_group(0).column(0).compression
        table = ArrowFrame(self._file.read()).changed(changes)
        pq.write_table(table, path, compression="none" if codec == "UNCOMPRESSED" else codec)
