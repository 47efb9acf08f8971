"""Matrix Market files, with the endings and spellings that crash or fool SciPy's reader."""

import numpy as np
import pytest
import scipy.io

from catmc import InputError
from catmc.data.columns import Column
from catmc.files import open_document
from catmc.files.stacking import save_with_lines


def opened(tmp_path, body, kind="integer general"):
    (tmp_path / "in.mtx").write_bytes(f"%%MatrixMarket matrix coordinate {kind}\n{body}".encode())
    return open_document(tmp_path / "in.mtx")


@pytest.mark.parametrize(("last", "value"), [("2 ", 2), ("2\r", 2), ("2.0", 2), ("2.5", 2.5)])
def test_a_last_line_that_does_not_end(last, value, tmp_path):
    assert opened(tmp_path, f"2 2 2\n1 1 1\n2 2 {last}").columns([2])[0].values == [1, value]


@pytest.mark.parametrize("last", ["2\0", "3x", "1-2"])
def test_what_is_no_number_is_refused(last, tmp_path):
    with pytest.raises(InputError, match="line 4"):
        opened(tmp_path, f"2 2 2\n1 1 1\n2 2 {last}")


@pytest.mark.parametrize(("kind", "sign"), [("symmetric", 1), ("skew-symmetric", -1)])
def test_fills_are_mirrored(kind, sign, tmp_path):
    document = opened(tmp_path, "3 3 2\n2 1 1\n3 1 2\n", f"integer {kind}")
    document.cell_columns = 0, 1, 2
    cells = [1, 2, 3], [1, 2, 3], [4, 5]
    added = map(Column, cells, np.array([[2, 1], [1, 2], [0, 1]]))
    save_with_lines(document, {}, dict(enumerate(added)), tmp_path / "out.mtx")
    lower = np.array([[0, 0, 0], [1, 0, 0], [2, 4, 0]])
    written = scipy.io.mmread(tmp_path / "out.mtx").toarray()
    np.testing.assert_array_equal(written, lower + sign * lower.T)
    assert scipy.io.mminfo(tmp_path / "out.mtx")[-1] == kind
