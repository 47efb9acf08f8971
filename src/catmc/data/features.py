"""Side information about rows or columns, as standardised numbers."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from catmc.data.columns import Column
from catmc.data.frames import named_columns
from catmc.data.vocabulary import Vocabulary, as_ids
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record

MAX_TAGS = 100  # per text column; rarer ones are dropped
_CLIP = 5.0  # standard deviations, so that one wild value cannot steer a regression


class FeatureTable(NamedTuple):
    """Each feature as its distinct values and each line's position among them (-1 if missing)."""

    ids: Array
    columns: dict[Any, tuple[Array, Array]]

    @classmethod
    def read(cls, features: Any, known: Vocabulary, what: str) -> Self:
        """Ids come from the column named like the long frame's, or else from a pandas index that
        was set, or else from positions where the data goes by position, or else from column one.
        """
        frame = nw.from_native(features, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            array = np.asarray(features)
            if array.ndim != 2 or array.dtype.kind not in "biuf" or len(array) != len(known):
                raise InputError(
                    f"{what}_features must be a frame, or an array of numbers with one line for "
                    f"each of the {len(known):,} {what}s; it has shape {array.shape}."
                )
            lines = np.arange(len(array))
            return cls(known.ids, {name: (values, lines) for name, values in enumerate(array.T)})
        index = nw.maybe_get_index(frame)
        was_set = index is not None and (
            index.name is not None or not np.array_equal(index, np.arange(len(frame)))
        )
        if known.name not in frame.columns and was_set:
            ids = as_ids(index)
        elif known.name is None and np.array_equal(known.ids, np.arange(len(frame))):
            ids = known.ids
        else:
            key = known.name if known.name in frame.columns else frame.columns[0]
            ids, frame = as_ids(frame.get_column(key).to_list()), frame.drop(key)
        for one, count in Counter(ids.tolist()).most_common(1):
            if count > 1:
                raise InputError(f"{what}_features has {count} lines for {one!r}. Keep one.")
        columns = map(Column.factorize, named_columns(frame.to_native(), frame.columns))
        return cls(ids, dict(zip(frame.columns, columns, strict=True)))

    def check_overlap(self, known: Vocabulary, what: str) -> None:
        if known.positions(self.ids, f"{what}_features id").max(initial=-1) < 0:
            raise InputError(
                f"No id in {what}_features (such as {self.ids[:3].tolist()}) is a {what} of the "
                f"data (such as {known.ids[:3].tolist()}). Put the ids in its first column."
            )


@dataclass(frozen=True, eq=False)
class FeatureCoding:
    """Numbers stay numbers. Text becomes one indicator per tag: "Comedy|Drama" has two."""

    tags: dict[Any, tuple[str, ...] | None]  # None for a column of numbers
    centres: Array
    spreads: Array
    limit: float = _CLIP

    def record(self) -> Fields:
        return vars(self) | {"tags": [list(pair) for pair in self.tags.items()]}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        tags = dict(record["tags"])
        count = sum(1 if own is None else len(own) for own in tags.values())
        centres, spreads = (record.array(name, float, count) for name in ("centres", "spreads"))
        return cls(tags, centres, spreads, float(record["limit"]))

    @classmethod
    def learn(cls, table: FeatureTable) -> Self:
        tags = {name: _common_tags(*column) for name, column in table.columns.items()}
        raw = np.ma.masked_invalid(_raw(table, tags))
        spreads = np.ma.filled(raw.std(axis=0), 0.0)
        return cls(tags, np.ma.filled(raw.mean(axis=0), 0.0), np.where(spreads > 0, spreads, 1.0))

    def encode(
        self, table: FeatureTable | None, ids: Vocabulary, known: Array | None = None
    ) -> Array:
        """(ids, features). An id that the table lacks keeps its line of `known`, or is average."""
        result = np.zeros((len(ids), len(self.centres)), np.float32)
        if known is not None:
            result[: len(known)] = known
        if table is not None:
            values = np.nan_to_num((_raw(table, self.tags) - self.centres) / self.spreads)
            positions = ids.positions(table.ids, "feature id")
            result[positions[positions >= 0]] = values[positions >= 0].clip(-self.limit, self.limit)
        return result


def learn_features(
    features: Any, ids: Vocabulary, what: str, grows: bool
) -> tuple[Vocabulary, FeatureCoding | None, Array | None]:
    """Return one side's ids, its features' coding, and the coded features.

    If the side `grows`, ids that only have features join it.
    """
    if features is None:
        return ids, None, None
    table = FeatureTable.read(features, ids, what)
    table.check_overlap(ids, what)
    ids = ids.extended(table.ids) if grows else ids
    coding = FeatureCoding.learn(table)
    return ids, coding, coding.encode(table, ids)


def recode(
    coding: FeatureCoding | None, features: Any, ids: Vocabulary, known: Array | None, what: str
) -> Array | None:
    """Features given after the fit, coded as the fit coded its own."""
    if coding is None:
        if features is not None:
            raise InputError(f"This model was fitted without {what}_features, and cannot use any.")
        return None
    table = None if features is None else FeatureTable.read(features, ids, what)
    return coding.encode(table, ids, known)


def _split(label: Any) -> set[str]:
    return {tag.strip() for tag in str(label).split("|")}


def _common_tags(labels: Array, positions: Array) -> tuple[str, ...] | None:
    if all(isinstance(label, int | float) for label in labels.tolist()):
        return None
    counts: Counter[str] = Counter()
    uses = np.bincount(positions[positions >= 0], minlength=len(labels))
    for label, count in zip(labels, uses, strict=True):
        counts.update(dict.fromkeys(sorted(_split(label)), count))
    return tuple(tag for tag, count in counts.most_common(MAX_TAGS) if count > 2)


def _raw(table: FeatureTable, tags: dict[Any, tuple[str, ...] | None]) -> Array:
    blocks = [np.empty((len(table.ids), 0))]
    for name, wanted in tags.items():
        if name not in table.columns:
            raise InputError(f"The features lack the column {name!r}, which the fit used. Add it.")
        labels, positions = table.columns[name]
        values = np.full((len(labels) + 1, 1 if wanted is None else len(wanted)), np.nan)
        if wanted is not None:
            for line, found in enumerate(map(_split, labels)):
                values[line] = [tag in found for tag in wanted]
        elif _common_tags(labels, positions) is None:
            values[:-1, 0] = labels
        else:
            raise InputError(f"The feature {name!r} was numbers in the fit, and is text here.")
        blocks.append(values[positions])
    return np.hstack(blocks)
