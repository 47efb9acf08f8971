"""Files, models and cells that are handled a part at a time."""

import pickle
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import catmc
from catmc.data import cells as cells_module
from catmc.data.cells import Cells, Layout
from catmc.files import partitions, save_table
from catmc.runtime import archive
from catmc.runtime.large_arrays import Pieces


def test_bands_hold_every_cell_once(monkeypatch):
    monkeypatch.setattr(cells_module, "_BAND_CELLS", 1)
    codes = np.random.default_rng(0).integers(-3, 4, (500, 7)).clip(-1)
    bands = Cells.from_codes(codes, Layout.uniform(7, 4)).bands
    rebuilt = np.full(codes.shape, -1)
    for start, stop, by_column in bands:
        assert by_column.indices.max() < stop - start
        rebuilt[start + by_column.indices, by_column.owners()] += by_column.values + 1
    assert len(bands) > 4
    np.testing.assert_array_equal(rebuilt, codes)


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 1])
def test_selecting_few_cells_or_most(share):
    rng = np.random.default_rng(0)
    codes = rng.integers(-3, 4, (50, 3)).clip(-1)
    keep = rng.random(codes.shape) < share
    cells = Cells.from_codes(codes, Layout.uniform(3, 4)).select(keep[codes >= 0])
    np.testing.assert_array_equal(cells.codes(), np.where(keep, codes, -1))


def test_chunked_text_and_nulls_are_read():
    lines = pa.table({"row": ["b", "a", "b"], "column": ["x", "y", "y"], "value": [2, 1, None]})
    observations = catmc.Observations.from_long(pa.concat_tables([lines[:1], lines[1:]]))
    assert observations.cells.codes().tolist() == [[-1, 0], [1, -1]]


def test_pieces_are_written_as_one_array_and_can_be_mapped(tmp_path):
    whole = np.random.default_rng(0).random((40_000, 16), np.float32)
    pieces = Pieces(whole.shape, whole.dtype, iter([whole[:7], whole[7:7], whole[7:]]))
    archive.write(tmp_path / "pieces", 1, [pieces, whole.T])
    archive.write(tmp_path / "whole", 1, [whole, whole.T])
    with zipfile.ZipFile(tmp_path / "pieces") as one, zipfile.ZipFile(tmp_path / "whole") as other:
        assert one.read("0.npy") == other.read("0.npy")
    with archive.opened(tmp_path / "pieces", mapped=True) as file:
        first, second = file.content()
    assert isinstance(first.base, np.memmap)
    np.testing.assert_array_equal(first, whole)
    np.testing.assert_array_equal(second, whole.T)


def test_parts_cover_a_folder_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "PART_LINES", 20)
    for day in (1, 2):
        (tmp_path / f"day={day}").mkdir()
        lines = pa.table({"line": np.arange(50) + 50 * (day - 1)})
        pq.write_table(lines, tmp_path / f"day={day}/part.parquet", row_group_size=10)
    (tmp_path / "_SUCCESS").touch()
    parts = partitions.PartitionedDocument.open(tmp_path).parts()
    assert [part.row_count for part in parts] == [20, 20, 10] * 2
    read = pa.concat_tables(pickle.loads(pickle.dumps(part)).read([0, 1]) for part in parts)
    assert read.to_pydict() == {"line": list(range(100)), "day": [1] * 50 + [2] * 50}


@pytest.mark.parametrize(
    ("content", "message"), [(None, "holds no lines"), (b"a,b\n1,2\n", "is not Parquet")]
)
def test_a_folder_without_parquet_is_refused(tmp_path, content, message):
    if content:
        (tmp_path / "ratings.csv").write_bytes(content)
    with pytest.raises(catmc.InputError, match=message):
        partitions.PartitionedDocument.open(tmp_path)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_streamed_tables_are_the_whole_table(tmp_path, suffix):
    table = pa.table({"two\nlines": ["a", "b,c", "=1+1", "d"], "p": [0.5, 0.25, None, 1.0]})
    whole, streamed = tmp_path / f"whole{suffix}", tmp_path / f"streamed{suffix}"
    remarks = save_table(table, whole)
    assert partitions.save_tables([table[:1], table[:0], table[1:]], streamed) == (4, remarks)
    read = pq.read_table if suffix == ".parquet" else type(whole).read_bytes
    assert read(streamed) == read(whole)
