"""Parquet, read one column at a time, so that a long file needs little memory."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catmc.data.columns import Column, Notes, encode
from catmc.data.frames import ArrowFrame, Changes
from catmc.errors import InputError
from catmc.files import limits
from catmc.files.damage import refusing_damage
from catmc.files.document import Document

_MOST_MICROSECONDS = np.iinfo(np.int64).max // 1000  # that fit a count of nanoseconds


class ParquetDocument(Document):
    """The file is open only while it is read, so that an output can replace it on Windows."""

    FORMAT = "parquet"

    def __init__(self, name: str, source: Path | bytes) -> None:
        super().__init__(name)
        self._source, self._int96_unit = source, "us"
        with self._opened() as file:
            self._metadata, schema = file.metadata, file.schema_arrow
            self.row_count, self._fields = file.metadata.num_rows, schema.names
            limits.check_shape(name, self.row_count, len(schema))
            # Spark's and Hive's timestamps reach the year 9999, and nanoseconds wrap after 2262.
            old = [leaf.path for leaf in file.schema if leaf.physical_type == "INT96"]
            if old and all(map(_fits_nanoseconds, file.read(old).columns)):
                self._int96_unit = "ns"
        if not self.row_count or not self._fields:
            raise InputError(f"{name} has no rows: there are no observed cells.")
        stamps = {field.name for field in schema if pa.types.is_timestamp(field.type)}
        self._int96 = bool(old) and stamps <= set(old)
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        self._index = [one for one in index if isinstance(one, str)]
        self.names = [
            one.replace("__index_level_", "index_").removesuffix("__").removesuffix("_0")
            if one in self._index and one.startswith("__index_level_")
            else one
            for one in self._fields
        ]

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        source = self._source if isinstance(self._source, Path) else pa.BufferReader(self._source)
        with (
            refusing_damage(self.name),
            pq.ParquetFile(
                source,
                coerce_int96_timestamp_unit=self._int96_unit,
                page_checksum_verification=True,
            ) as file,
        ):
            yield file

    def _read(self, file: Any, names: list[str] | None = None) -> Any:
        table = file.read(names)
        table.validate(full=True)  # a damaged file can give codes outside their dictionary
        if table.num_rows != self.row_count:
            raise ValueError("its count of rows is wrong")
        return table

    def columns(self, positions: Sequence[int]) -> list[Column]:
        fields = self._fields
        with self._opened() as file:
            if len(positions) == len(fields) > 4 or len(set(fields)) < len(fields):
                table = self._read(file)
                return [self._column(table.column(position), position) for position in positions]
            columns = []
            for position in positions:
                table = self._read(file, [fields[position]])
                columns.append(self._column(table.column(0), position))
                del table
                pa.default_memory_pool().release_unused()
            return columns

    def _column(self, array: Any, position: int) -> Column:
        column = encode(array)
        column.sample  # noqa: B018  (a date that Python cannot hold is refused here)
        if self._fields[position] in self._index:
            return replace(column, notes=Notes(measure="id"))
        return column

    def check_rewrite(self) -> None:
        if self.cell_columns:  # only those have been read
            with self._opened() as file:
                for position in set(range(len(self._fields))) - set(self.cell_columns):
                    self._read(file, [self._fields[position]])

    def write(self, changes: Changes, path: Path) -> None:
        codec = self._metadata.row_group(0).column(0).compression
        with self._opened() as file:
            table = file.read()
        pq.write_table(
            ArrowFrame(table).changed(changes),
            path,
            compression={"UNCOMPRESSED": "none", "UNKNOWN": "lz4"}.get(codec, codec),
            use_deprecated_int96_timestamps=self._int96,
        )


def _fits_nanoseconds(array: Any) -> bool:
    if not pa.types.is_timestamp(array.type):  # it lies in a list or a record
        return False
    chunks = array.cast(pa.int64()).drop_null().chunks
    return all(np.abs(np.from_dlpack(one)).max(initial=0) < _MOST_MICROSECONDS for one in chunks)
