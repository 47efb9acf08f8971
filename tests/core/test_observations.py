import made
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from catmc import InputError, Observations
from catmc.data.vocabulary import Vocabulary


def lines_of(observations):
    rows, columns, codes = observations.cells.triples()
    labels = [observations.scales[0].labels[code] for code in codes]
    return set(
        zip(observations.rows.ids[rows], observations.columns.ids[columns], labels, strict=True)
    )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("count", [9, 500])
@pytest.mark.parametrize("name", [str, int, lambda n: 10**12 * n - 5])
def test_long_frames_keep_ids_and_labels(library, count, name):
    users, items = [name(n % 37) for n in range(count)], [name(n // 37) for n in range(count)]
    values = [None if n % 7 == 0 else n % 4 / 2 for n in range(count)]
    found = made.long(library({"user": users, "item": items, "rating": values}))
    assert lines_of(found) == {
        one for one in zip(users, items, values, strict=True) if one[2] is not None
    }
    assert found.shape == (len(set(users)), len(set(items)))
    assert found.scales[0].labels == (0, 0.5, 1, 1.5)


def test_a_stored_zero_is_observed():
    matrix = sparse.csr_array(([0, 2], ([0, 1], [1, 0])), shape=(3, 2))
    assert lines_of(Observations.from_sparse(matrix)) == {(0, 1, 0), (1, 0, 2)}


def test_a_repeated_cell_is_shown_unless_a_policy_is_given():
    frame = pd.DataFrame({"user": list("abaa"), "item": [7, 7, 7, 7], "rating": [1, 2, 1, 5]})
    with pytest.raises(InputError, match="row 'a', column 7 is given as both 1 and 5"):
        made.long(frame)
    assert lines_of(made.long(frame[:3])) == {("a", 7, 1), ("b", 7, 2)}
    assert ("a", 7, 1) in lines_of(made.long(frame, duplicates="first"))
    assert ("a", 7, 5) in lines_of(made.long(frame, duplicates="last"))


def test_declared_levels_keep_their_order_and_unused_ones():
    levels = ["low", "mid", "high"]
    values = pd.Categorical(["high", "low"], levels, ordered=True)
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 1], "rating": values})
    assert made.long(frame).scales[0].labels == tuple(levels)
    with pytest.raises(InputError, match="holds 'high'"):
        made.long(frame, categories=["low"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"user": [1, None]}, "Line 2 has no 'user'"),
        ({"rating": [None, None]}, "no observed cells"),
        ({"rating": [1, np.inf]}, "infinity"),
    ],
)
def test_bad_long_frames(change, message):
    with pytest.raises(InputError, match=message):
        made.long(pd.DataFrame({"user": [1, 2], "item": [1, 1], "rating": [1, 2]} | change))


@pytest.mark.parametrize("ids", [[5, 3, 9], [5, 3, 10**15]])
def test_vocabulary_positions(ids):
    known = Vocabulary(ids)
    assert known.positions([3, 4, ids[2], -(2**62), 2**62]).tolist() == [1, -1, 2, -1, -1]
    assert known.positions(np.array([3.0])).tolist() == [1]
    with pytest.raises(InputError, match="another type"):
        known.positions(["3"])
