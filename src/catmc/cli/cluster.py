"""What `--scheduler` changes: the workers read the files, and results stream back."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from catmc.cli.source import Source, split_names
from catmc.completers.cluster.bulk import predictor_of
from catmc.completers.cluster.tasks import Cluster
from catmc.completers.predictor import Predictor
from catmc.completers.state import State
from catmc.data.frames import Column, to_arrow
from catmc.data.partitioned import Partitioned
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError, require
from catmc.files.long import read_ids
from catmc.files.partitions import PartitionedDocument
from catmc.kernels.jit import Array
from catmc.model import storage
from catmc.schema import ColumnSchema, Schema
from catmc.schema.naming import stated_columns
from catmc.schema.reading import read_values


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it is running; an "
            "address looks like tcp://10.0.0.5:8786."
        ) from None
    with client:
        if not client.nthreads():
            raise InputError(
                f"The scheduler at {address} has no workers. Run `dask worker {address}`."
            )
        try:
            yield Cluster(client)
        except distributed.KilledWorker as error:
            raise InputError(
                f"Workers died again and again on one task ({error.task}). Give them more memory."
            ) from None
        except CancelledError:
            raise InputError(
                f"The scheduler at {address} dropped the job. Check that it is still running."
            ) from None


def open_model(path: str | Path) -> Predictor:
    """A saved model whose rows are read from the file only when they are used."""
    for method in ("default", "convex"):  # each registers the classes that its files name
        import_module(f"catmc.completers.{method}")
    return predictor_of(storage.read(path, State.from_content, mapped=True))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParquetRatings(Partitioned):
    """Its ids and values are read by the same rules as those of a file on one machine."""

    document: PartitionedDocument
    stated: ColumnSchema

    @classmethod
    def open(cls, source: Source) -> "ParquetRatings":
        document = PartitionedDocument.open(source.file)
        if source.wide or (source.long is None and len(document.names) != 3):
            raise InputError("--scheduler fits one line per cell. Add --long ROW,COLUMN,VALUE.")
        wanted = split_names(source.long or "1,2,3", "ROW,COLUMN,VALUE")
        positions = [document.position(name) for name in wanted]
        if len(set(positions)) < 3:
            raise InputError(f"--long needs three different columns, not {source.long}.")
        stated = stated_columns(document.names, Schema.of(source.schema), source.missing or ())
        dask = require("dask.dataframe", "cluster")
        meta = document.schema.empty_table().select(positions).to_pandas(ignore_metadata=True)
        frame = dask.from_map(
            _frame, document.parts(), args=[positions], meta=meta, enforce_metadata=False
        )
        policy: Any = source.duplicates.value
        return cls(
            frame, tuple(meta.columns), None, policy, document=document, stated=stated[positions[2]]
        )

    def ids(self, name: Any, found: Array) -> tuple[Vocabulary, Array]:
        distinct = found.tolist() if found.dtype == object else to_arrow(found)
        return read_ids(self.document, name, Column(distinct, np.arange(len(found))))

    def scale(self, found: list[Any], declared: Scale | None) -> tuple[Scale, Array]:
        levels = found if declared is None or not declared.ordered else list(declared.labels)
        places = np.array([levels.index(value) for value in found])
        column = Column(levels, places, None if levels is found else True)
        spec, states = read_values(self.names[2], column, self.stated)
        return Scale(spec.categories or (), spec.ordered, spec.declared), np.array(states)[places]

    def features(self, by_row: Any, by_column: Any, *ids: Vocabulary) -> tuple[Any, Any]:
        """Here they are functions, which read a file once the ids are known."""
        return by_row(ids[0]), by_column(ids[1])


def _frame(part: PartitionedDocument, positions: list[int]) -> Any:
    return part.read(positions).to_pandas(ignore_metadata=True)
