"""The model file: its format version, and the checks on its rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from catmc.data.cells import Cells, Layout
from catmc.data.dataset import Dataset
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.files.model_format1 import migrated
from catmc.methods.base import Model
from catmc.methods.blend.model import Blend
from catmc.methods.convex.model import ConvexModel
from catmc.methods.factors.model import FactorModel
from catmc.methods.factors.ratings import RatingModel
from catmc.methods.ranking.clicks import ClickModel
from catmc.methods.ranking.picks import LazyPicks, LocalPattern, PickModel
from catmc.methods.rows import Block, Rows
from catmc.runtime import archive
from catmc.runtime.jit import Array
from catmc.runtime.pool import open_pool
from catmc.runtime.record import Fields, Record

FORMAT_VERSION = 2
_MODELS: tuple[type[Model], ...] = (FactorModel, RatingModel, ClickModel, Blend, ConvexModel)


def write(
    path: str | Path, content: Fields, like: Rows, block: Block, n_jobs: int | None = 1
) -> None:
    """Write `content` with the column side of `like` and the rows of `block`.

    What ranks the columns is left out if it was never needed and these rows can give it again.
    """
    picks = None
    if not like.picks.follows_from(block["counts"]):
        with open_pool(n_jobs) as pool:
            picks = like.picks.get(pool).record()
    rows = {
        "layout": like.cells.layout.record(),
        "column_features": like.data.column_features,
        "model": {"kind": like.model.KIND} | like.model.record(),
        "picks": picks,
        "row_name": like.ids.name,
        "rows": block,
    }
    archive.write(path, FORMAT_VERSION, content | rows)


@contextmanager
def opened(path: str | Path, mapped: bool = False) -> Iterator[Record]:
    """Open a file of any released format, as the present one. Failures count as damage."""
    with archive.opened(path, mapped) as file:
        if file.version > FORMAT_VERSION:
            raise InputError(
                f"{path} is in model format {file.version}, and this catmc reads up "
                f"to {FORMAT_VERSION}. Upgrade catmc."
            )
        yield Record(migrated(file) if file.version == 1 else file.content())


def row_ids(record: Record) -> Vocabulary:
    return Vocabulary(record["rows"]["ids"], record["row_name"])


def read_rows(record: Record, positions: Array | None) -> Rows:
    """Return the model with its rows, or with only those at `positions`."""
    layout = Layout.from_record(record.part("layout"))
    kinds, features = {kind.KIND: kind for kind in _MODELS}, None
    model = kinds[record["model"]["kind"]].from_record(record.part("model"), layout)
    if record["column_features"] is not None:
        features = record.array("column_features", np.float32, len(layout.column_scale), None)

    part, ids = record.part("rows"), row_ids(record)
    counts = part.array("counts", np.int64, len(ids))
    part.require(counts.min(initial=0) >= 0, "counts")
    cells, block = int(counts.sum()), dict(part.fields)
    for name, values in block.items():
        part.require(len(values) == (cells if Dataset.is_by_cell(name) else len(ids)), name)
    block["columns"] = part.array("columns", np.int32, cells)
    block["categories"] = part.array("categories", layout.code_type, cells)
    if block.get("times") is not None:
        block["times"] = part.array("times", float, cells)
    data = Dataset(Cells.empty(0, layout), column_features=features).with_rows(block)
    picks = _picks(record, data)
    arrays = {
        name: part.array(name, empty.dtype, len(ids), *empty.shape[1:])
        for name, empty in model.row_arrays().items()
    }
    if positions is not None:
        ids, data = Vocabulary(ids.ids[positions], ids.name), data.take_rows(positions)
        arrays = {name: values[positions] for name, values in arrays.items()}
    part.require(_on_their_scales(data.cells), "categories")
    return Rows(ids, data, model.with_rows(arrays, data), picks)


def _picks(record: Record, data: Dataset) -> LazyPicks:
    """Return what ranks the columns. A format 1 file without rows has only their counts."""
    width = data.cells.shape[1]
    if stored := record.optional("picks", PickModel.from_record, width):
        return LazyPicks(stored)
    if len(data.cells):
        return LazyPicks(LocalPattern(data), data.column_features)
    counts = record.part("columns").array("counts", np.int64, None)
    return LazyPicks(PickModel.popular(np.pad(counts, (0, width - len(counts))), 0))


def _on_their_scales(cells: Cells) -> bool:
    _, columns, categories = cells.by_row
    if columns.min(initial=0) < 0 or columns.max(initial=0) >= cells.shape[1]:
        return False
    levels = cells.layout.column_levels
    return bool(categories.max(initial=0) < levels.min() or (categories < levels[columns]).all())
