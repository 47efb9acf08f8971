"""Long frames and sparse matrices, as positions and category codes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.kernels.jit import Array

_FEW = 64  # values, below which Python's own dictionaries beat Arrow's start-up cost


class Lines(NamedTuple):
    """The arguments of `Observations.from_positions`."""

    row_ids: Vocabulary
    column_ids: Vocabulary
    scale: Scale
    rows: Array
    columns: Array
    categories: Array


def read_long(
    frame: Any, row: str, column: str, value: str, categories: Sequence[Any] | None
) -> Lines:
    """The lines of a pandas, polars or pyarrow frame."""
    table = nw.from_native(frame, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        raise InputError(
            f"Long data must be a pandas, polars or pyarrow frame, not {type(frame).__name__}."
        )
    check_names(table.columns, row, column, value)
    row_ids, rows = read_ids(table.get_column(row))
    column_ids, columns = read_ids(table.get_column(column))
    values = table.get_column(value)
    labels, codes = factorize(values)
    declared = declared_scale(values) if categories is None else given_scale(categories)
    return _lines(row_ids, column_ids, rows, columns, labels, codes, declared)


def check_names(names: list[Any], *wanted: Any) -> None:
    """Refuse columns that the frame lacks, or that are named twice."""
    for name in wanted:
        if name not in names:
            raise InputError(f"The frame has no column {name!r}. Its columns are {names}.")
    if len(set(wanted)) < len(wanted):
        raise InputError(f"Row, column and value must be different columns, not {wanted}.")


def read_sparse(matrix: Any, categories: Sequence[Any] | None) -> Lines:
    """The stored entries of a SciPy sparse matrix. A stored NaN is a hole."""
    if matrix.ndim != 2:
        raise InputError(f"The sparse matrix has shape {matrix.shape}; it must have two axes.")
    entries = matrix.tocoo()
    height, width = map(Vocabulary.range, entries.shape)
    declared = None if categories is None else given_scale(categories)
    return _lines(height, width, entries.row, entries.col, *_code_numbers(entries.data), declared)


def factorize(series: Any) -> tuple[Array, Array]:
    """The sorted distinct values of a narwhals series, and each entry's position among them.

    Null and NaN get position -1.
    """
    if series.dtype.is_numeric() and series.dtype != nw.Decimal and not series.null_count():
        return _code_numbers(series.to_numpy())
    if len(series) <= _FEW or series.dtype == nw.Object:
        missing = series.is_null().to_list()
        values = [None if gone else v for v, gone in zip(series.to_list(), missing, strict=True)]
        return code_objects(values)
    import pyarrow as pa

    try:
        array = series.to_arrow()
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return code_objects(series.to_list())
    encoded = pa.chunked_array(getattr(array, "chunks", [array])).dictionary_encode()
    encoded = encoded.combine_chunks()
    labels, order = code_objects(encoded.dictionary.to_pylist())
    places = encoded.indices.cast(pa.int32()).fill_null(len(order)).to_numpy()
    return labels, np.append(order, np.int32(-1))[places]


def code_objects(values: list[Any]) -> tuple[Array, Array]:
    """`factorize` for a list."""
    distinct = {value for value in values if value is not None and value == value}
    labels = sorted(distinct, key=lambda label: (isinstance(label, str), label))
    index = {label: code for code, label in enumerate(labels)}
    codes = np.fromiter((index.get(value, -1) for value in values), np.int32, len(values))
    return np.fromiter(map(_plain, labels), object, len(labels)), codes


def _code_numbers(values: Array) -> tuple[Array, Array]:
    if values.dtype.kind in "iu" and len(values) > _FEW:
        low, high = int(values.min()), int(values.max())
        if low >= 0 and high < 4 * len(values):
            present = np.zeros(high + 1, bool)
            present[values] = True
            return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[values]
    if len(values) <= _FEW:
        return code_objects(values.tolist())
    import pyarrow as pa

    encoded = pa.array(values).dictionary_encode()
    labels, order = code_objects(encoded.dictionary.to_pylist())
    return labels, order[encoded.indices.to_numpy()]


def _plain(label: Any) -> Any:
    """3.0 is 3: a column of whole numbers turns to floats as soon as it has a hole."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


def read_ids(series: Any) -> tuple[Vocabulary, Array]:
    ids, positions = factorize(series)
    if positions.min(initial=0) < 0:
        raise InputError(
            f"Line {positions.argmin() + 1} has no {series.name!r}. Give it one, or drop the line."
        )
    return Vocabulary(ids, series.name), positions


def given_scale(categories: Sequence[Any]) -> Scale:
    labels = tuple(map(_plain, categories))
    if len(set(labels)) < len(labels):
        raise InputError(f"The categories {list(labels)} repeat a label. List each once.")
    return Scale(labels, ordered=True, declared=True)


def declared_scale(series: Any) -> Scale | None:
    """Levels that the dtype states. Arrow and polars dictionaries only compress, unless ordered."""
    if series.dtype not in (nw.Categorical, nw.Enum):
        return None
    ordered = nw.is_ordered_categorical(series)
    if not ordered and not series.implementation.is_pandas_like():
        return None
    return Scale(tuple(map(_plain, series.cat.get_categories().to_list())), ordered, declared=True)


def _lines(
    row_ids: Vocabulary,
    column_ids: Vocabulary,
    rows: Array,
    columns: Array,
    found: Array,
    codes: Array,
    declared: Scale | None,
) -> Lines:
    if codes.min(initial=0) < 0:
        seen = codes >= 0
        rows, columns, codes = rows[seen], columns[seen], codes[seen]
    scale, order = scale_for(tuple(found.tolist()), declared)
    narrow = np.uint8 if len(scale) <= 256 else np.uint16
    return Lines(row_ids, column_ids, scale, rows, columns, order.astype(narrow)[codes])


def scale_for(labels: tuple[Any, ...], declared: Scale | None) -> tuple[Scale, Array]:
    """The scale of these sorted labels, and the code of each on it."""
    if declared is None:
        scale = Scale(labels, ordered=not any(isinstance(label, str) for label in labels))
        if scale.numbers is not None and not np.isfinite(scale.numbers).all():
            raise InputError("The values include an infinity. Replace it, or make it missing.")
        return scale, np.arange(len(labels))
    order = declared.codes(labels)
    if order.min(initial=0) < 0:
        raise InputError(
            f"The value {labels[order.argmin()]!r} is not among the categories "
            f"{list(declared.labels)}. Add it to them, or correct it."
        )
    return declared, order
