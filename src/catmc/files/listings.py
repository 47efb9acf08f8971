"""Tables of cells with their probabilities."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from catmc.files.tables import array_of
from catmc.runtime.jit import Array

_MOST_LABEL_COLUMNS = 100
_DECIMALS = 6


def take(ids: Array, positions: Array) -> Any:
    """`ids[positions]` as an Arrow array, without a Python object for each."""
    return array_of(ids.tolist()).take(positions)


def with_probabilities(
    places: Mapping[str, Any],
    decision: str,
    labels: Sequence[Sequence[Any]],
    scales: Array,
    categories: Array,
    probabilities: Array,
) -> Any:
    """A line for each cell: `places`, its category with its probability, and all probabilities.

    `labels` lists each scale's labels, and `scales` says which scale each cell is on. Each label
    gets a column, "p(label)". Where there would be too many, the cell's k-th label and its
    probability go in "category_k" and "p_k".
    """
    used = np.flatnonzero(np.bincount(scales, minlength=len(labels))).tolist()
    every = array_of([label for own in labels for label in own])
    sizes = np.array([len(own) for own in labels], np.int64)
    firsts = (np.cumsum(sizes) - sizes)[scales]
    cells = np.arange(len(scales))
    rounded = probabilities.astype(np.float64).round(_DECIMALS)
    table = {**places, decision: every.take(firsts + categories)}
    table["probability"] = rounded[cells, categories]
    code_of: dict[str, Array] = {}  # by label: its code on each scale, or -1
    for scale in used:
        for code, label in enumerate(labels[scale]):
            code_of.setdefault(str(label), np.full(len(labels), -1))[scale] = code
        if len(used) > 1 and len(code_of) > _MOST_LABEL_COLUMNS:
            for code in range(sizes[used].max()):
                absent = sizes[scales] <= code
                table[f"category_{code + 1}"] = every.take(pa.array(firsts + code, mask=absent))
                table[f"p_{code + 1}"] = pa.array(rounded[:, code], mask=absent)
            return pa.table(table)
    for label, codes in code_of.items():
        table[f"p({label})"] = pa.array(rounded[cells, codes[scales]], mask=codes[scales] < 0)
    return pa.table(table)


def with_numbers(table: Any, places: Mapping[str, Any], values: Array, intervals: Array) -> Any:
    """Return a listing of fills with numeric ones added, each with `low` and `high`, by row."""
    fills = [int(value) if value.is_integer() else value for value in values.tolist()]
    low, high = intervals.round(_DECIMALS).T
    numbers = pa.table({**places, "low": low, "high": high})
    shared = {name: table[name].to_pylist() for name in ("column", "fill")}
    shared["column"] += numbers["column"].to_pylist()
    shared["fill"] += fills
    parts = table.drop_columns(list(shared)), numbers.drop_columns("column")
    both = pa.concat_tables(parts, promote_options="permissive")
    for position, (name, cells) in enumerate(shared.items(), 2):
        both = both.add_column(position, name, array_of(cells))
    return both.sort_by("row")
