"""Tables too large for one piece: Parquet read in parts, and output written as it comes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from catmc.data.columns import Column, encode
from catmc.data.frames import Changes
from catmc.errors import InputError
from catmc.files.document import Document
from catmc.files.saving import format_of, save_table
from catmc.runtime.atomic import temporary_path

PART_LINES = 1 << 21


class PartitionedDocument(Document):
    """A folder of Parquet files, or one file, or some row groups of one. It can be pickled."""

    FORMAT = "partitioned parquet"

    def __init__(self, name: str, dataset: Any) -> None:
        super().__init__(name)
        self._dataset, self.schema = dataset, dataset.schema
        self.names = dataset.schema.names
        # The dataset's own count is of whole files, whichever row groups it has.
        groups = (group for file in dataset.get_fragments() for group in file.row_groups)
        self.row_count = sum(group.num_rows for group in groups)

    @classmethod
    def open(cls, path: str | Path) -> "PartitionedDocument":
        """Files whose names start with _ or . are left out, and key=value folders are columns."""

        with _reading(str(path)):
            document = cls(str(path), ds.dataset(Path(path).resolve(), partitioning="hive"))
        if not document.row_count:
            raise InputError(f"{path} holds no lines of Parquet. Check the path.")
        return document

    def parts(self) -> list["PartitionedDocument"]:
        """Runs of row groups, in order, each of about `PART_LINES` lines at most."""

        whole, parts = self._dataset, []
        for file in whole.get_fragments():
            runs: dict[int, list[int]] = {}
            lines = 0
            for group in file.row_groups:
                if group.num_rows:
                    runs.setdefault(lines // PART_LINES, []).append(group.id)
                lines += group.num_rows
            for groups in runs.values():
                fragments = [file.subset(row_group_ids=groups)]
                part = ds.FileSystemDataset(fragments, whole.schema, whole.format, whole.filesystem)
                since = f", from row group {groups[0]}" * bool(groups[0])
                parts.append(PartitionedDocument(file.path + since, part))
        return parts

    def read(self, positions: Sequence[int]) -> Any:
        """These columns as an Arrow table."""
        with _reading(self.name):
            return self._dataset.to_table([self.names[position] for position in positions])

    def columns(self, positions: Sequence[int]) -> list[Column]:
        columns = []
        for position in positions:
            columns.append(encode(self.read([position]).column(0)))
            pa.default_memory_pool().release_unused()
        return columns

    def write(self, changes: Changes, path: Path) -> None:
        raise InputError(f"{self.name} is in many parts, so it cannot be written as it is.")


def save_tables(tables: Iterable[Any], path: Path) -> tuple[int, list[str]]:
    """`save_table` for one or more tables with the same columns. Also counts their lines.

    Parquet and text are written a table at a time; the other formats need them all at once.
    """
    tables = iter(tables)
    first, lines = next(tables), 0
    if format_of(path) == "parquet":
        from pyarrow.parquet import ParquetWriter

        # A dictionary of probabilities, which seldom repeat, costs time and saves nothing.
        coded = [one.name for one in first.schema if not pa.types.is_floating(one.type)]
        with ParquetWriter(path, first.schema, use_dictionary=coded) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
                lines += len(table)
        return lines, []
    if format_of(path) != "text":
        whole = pa.concat_tables([first, *tables])
        return len(whole), save_table(whole, path)
    remarks, lines = save_table(first, path), len(first)
    with temporary_path(path.name) as part, path.open("ab") as sink:
        save_table(first[:0], part)
        header = part.stat().st_size
        for table in tables:
            remarks, lines = remarks + save_table(table, part), lines + len(table)
            sink.write(memoryview(part.read_bytes())[header:])
    return lines, list(dict.fromkeys(remarks))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(
            f"Cannot find {name}. Check the path; on a cluster, every worker must see it too."
        ) from None
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"{name} is not Parquet with the same columns throughout ({error}). Export it again."
        ) from None
