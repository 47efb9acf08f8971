"""Rare labels, which a model without rows leaves out: one may be a name or an address.

A withheld label keeps its place on its scale under a placeholder, so that the parameters keep their
shapes. Its probability is shared among the other labels, so that it is never a fill.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from catmc.data.features import FeatureCoding
from catmc.errors import InputError
from catmc.estimators.state import Columns, FittedState
from catmc.methods.rows import Rows
from catmc.runtime.jit import Array
from catmc.schema import ColumnSchema, words
from catmc.schema.order import known_order

LEAST_ROWS = 5  # that gave a label, for it to be kept
_MOST_POINT = 999  # a number up to this size is a point on a scale, and names nobody
_MOST_WORDS = 30  # on a scale
_PLACEHOLDER = re.compile(r"\(withheld \d+\)")


def without_rare_labels(state: FittedState) -> FittedState:
    """Return the state with placeholders for the undeclared labels that few rows gave."""
    columns, rows = state.columns, state.store.merged().settled
    held = len(rows.cells) + (0 if rows.data.tied is None else np.isfinite(rows.data.tied).sum())
    counted = len(rows.ids) > 0 and held >= columns.counts.sum()  # false once the rows are gone
    rare = _rare_labels(columns, rows) if counted else []
    names = {label: f"(withheld {number})" for number, label in enumerate(rare, 1)}
    if names:
        warnings.warn(
            f"{len(names):,} label(s) that fewer than {LEAST_ROWS} rows gave are left out of the "
            "file, and its model never predicts them. To keep them, list the column's categories "
            "in a schema.",
            stacklevel=4,
        )
    scales = tuple(replace(one, labels=_renamed(one.labels, names)) for one in columns.scales)
    columns = replace(columns, scales=scales)
    if schema := columns.schema:
        specs = {name: _screened(spec, names) for name, spec in schema.columns.items()}
        texts = {k: v for k, v in names.items() if isinstance(k, str) and k not in specs}
        relations = _renamed(schema.relations, texts)
        columns = replace(columns, schema=replace(schema, columns=specs, relations=relations))
    if counted and columns.row_coding and rows.data.row_features is not None:
        coding = _without_rare_tags(columns.row_coding, rows.data.row_features)
        columns = replace(columns, row_coding=coding)
    return replace(state, columns=columns)


def among_kept(state: FittedState, columns: Array, probabilities: Array) -> Array:
    """Return the probabilities of cells in these columns, given that no withheld label is true."""
    every = state.columns.scales
    if len(every) == 1 and not any(map(_is_placeholder, every[0].labels)):
        return probabilities
    scales = state.layout.scales_of(columns)
    for scale in np.flatnonzero(np.bincount(scales)).tolist():
        withheld = list(map(_is_placeholder, every[scale].labels))
        if not any(withheld):
            continue
        cells = np.flatnonzero(scales == scale)
        if all(withheld):
            raise InputError(
                f"Column {state.columns.ids.ids[columns[cells[0]]]!r} has only rare labels, which "
                "a model without rows leaves out. Use a model that was saved with its rows."
            )
        kept = (probabilities[cells, : len(withheld)] + 1e-30) * np.logical_not(withheld)
        probabilities[cells, : len(withheld)] = kept / kept.sum(axis=1, keepdims=True)
    return probabilities


def are_kept(state: FittedState, columns: Array, codes: Array) -> Array:
    """Return which categories of these columns are not withheld. A relation can imply one."""
    labels, starts = state.columns.labels
    kept = np.array([not _is_placeholder(label) for label in labels.tolist()], bool)
    return np.asarray(kept[starts[state.layout.scales_of(columns)] + codes.astype(np.intp)])


def require_every_label(state: FittedState, purpose: str) -> None:
    """Refuse a purpose, such as "drawing", for which a model needs its withheld labels."""
    if any(_is_placeholder(label) for scale in state.columns.scales for label in scale.labels):
        raise InputError(
            f"This model was saved without rows and so without its rare labels, which {purpose} "
            "needs. Fit the table itself."
        )


def _is_placeholder(label: Any) -> bool:
    return isinstance(label, str) and _PLACEHOLDER.fullmatch(label) is not None


def _is_point(label: Any) -> bool:
    return isinstance(label, int | float) and abs(label) <= _MOST_POINT


def _rare_labels(columns: Columns, rows: Rows) -> list[Any]:
    """Return the labels that are not declared, not points of a scale, and given by few rows."""
    layout, specs = rows.cells.layout, columns.schema.columns if columns.schema else {}
    public = {
        label for spec in specs.values() if _is_declared(spec) for label in spec.categories or ()
    }
    if not specs:
        public = {label for scale in columns.scales if scale.ordered for label in scale.labels}
    if all(_is_point(one) or one in public for scale in columns.scales for one in scale.labels):
        return []
    owners, answers = _answers(columns, rows)
    counts, starts = np.bincount(answers, minlength=layout.starts[-1]), layout.starts.tolist()
    places = defaultdict(list)  # of each label, in the list of all columns' categories
    for column, scale in enumerate(layout.column_scale[: len(columns.ids)].tolist()):
        for place, label in enumerate(columns.scales[scale].labels, starts[column]):
            if counts[place] >= LEAST_ROWS or _is_point(label):
                public.add(label)
            places[label].append(place)
    labels = [label for label in places if label not in public]
    # One row may give a label in many columns, so the rest need their rows counted.
    number = np.full(len(counts), -1)
    for index, label in enumerate(labels):
        number[places[label]] = index
    given = number[answers]
    pairs = np.unique(np.column_stack([given[given >= 0], owners[given >= 0]]), axis=0)
    givers = np.bincount(pairs[:, 0], minlength=len(labels))
    return [label for label, count in zip(labels, givers, strict=True) if count < LEAST_ROWS]


def _answers(columns: Columns, rows: Rows) -> tuple[Array, Array]:
    """Return each answer's row, and its place in the list of all columns' categories."""
    starts, tied = rows.cells.layout.starts, rows.data.tied
    owners, own, categories = rows.cells.triples()
    if columns.ties is None or tied is None:
        return owners, starts[own] + categories
    # The cells lack a column that others determine.
    variables = np.array(columns.ties.variables)
    free = ~np.isin(own, variables)
    lines, which = np.nonzero(np.isfinite(tied) & (variables < len(columns.ids)))
    places = starts[variables[which]] + tied[lines, which].astype(np.intp)
    return np.append(owners[free], lines), np.append((starts[own] + categories)[free], places)


def _is_declared(spec: ColumnSchema) -> bool:
    """Whether the labels are the user's or the file's list, or words of a known scale."""
    labels = spec.categories or ()
    worded = all(isinstance(label, str) for label in labels) and 0 < len(labels) <= _MOST_WORDS
    return spec.listed or (worded and known_order(labels) is not None)


def _screened(spec: ColumnSchema, names: Mapping[Any, str]) -> ColumnSchema:
    """Return a column without its rare labels, and without kept codes that could be personal.

    A cell that holds such a code is still kept, as any text is that the schema does not list.
    """
    categories = spec.categories and _renamed(spec.categories, names)
    skip = tuple(
        code
        for code in spec.skip
        if words.is_hole(code) or _is_point(code) or not (spec.is_category or isinstance(code, str))
    )
    gates = spec.skip_when and {
        gate: _renamed(answers, names) for gate, answers in spec.skip_when.items()
    }
    fill = False if categories and all(map(_is_placeholder, categories)) else spec.fill
    return replace(spec, categories=categories, skip=skip, skip_when=gates, fill=fill)


def _renamed(value: Any, names: Mapping[Any, str]) -> Any:
    """Return labels, or any nest of them, with these new names."""
    if isinstance(value, Mapping):
        return {_renamed(key, names): _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_renamed(item, names) for item in value)
    return names.get(value, value)


def _without_rare_tags(coding: FeatureCoding, features: Array) -> FeatureCoding:
    # A standardised indicator is above zero just in the rows that have its tag.
    uses = iter(np.count_nonzero(features > 0, axis=0).tolist())
    tags: dict[Any, tuple[str, ...] | None] = {}
    for name, own in coding.tags.items():
        counts = [next(uses) for _ in range(1 if own is None else len(own))]
        tags[name] = own and tuple(
            tag if count >= LEAST_ROWS else f"(withheld {number})"
            for number, (tag, count) in enumerate(zip(own, counts, strict=True), 1)
        )
    return replace(coding, tags=tags)
