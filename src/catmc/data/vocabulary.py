"""The user's ids, and their positions."""

import unicodedata
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Any, Self

import numpy as np

from catmc.errors import InputError
from catmc.runtime.jit import Array


def as_ids(ids: Any) -> Array:
    """A sequence of ids as a flat array of int64 or of Python objects."""
    if isinstance(ids, str | bytes) or not hasattr(ids, "__len__"):
        raise InputError(f"Give ids as a sequence, such as [{ids!r}].")
    if hasattr(ids, "__array__"):
        array = np.asarray(ids)
        if array.ndim != 1:
            raise InputError(f"Ids must be a flat sequence, not one of shape {array.shape}.")
        if array.dtype.kind in "iu" and array.max(initial=0) < 2**63:
            return array.astype(np.int64, copy=False)
        if array.dtype.kind == "M":
            array = array.astype("datetime64[us]")
        array = array.astype(object, copy=False)
    else:
        array = np.fromiter(ids, object, len(ids))
    if all(isinstance(one, int | np.integer) and abs(int(one)) < 2**63 for one in array):
        return array.astype(np.int64)
    return array


def composed(one: Any) -> Any:
    """Return an id with its accents composed, so that text which looks the same is the same."""
    return unicodedata.normalize("NFC", one) if isinstance(one, str) else one


def merge_forms(ids: Array) -> tuple[Array, Array]:
    """Return distinct ids with one spelling for each Unicode form, and each id's place there.

    An id keeps its spelling unless its composed one occurs too.
    """
    keys = [composed(one) for one in ids.tolist()] if ids.dtype == object else []
    if len(set(keys)) == len(keys):
        return ids, np.arange(len(ids), dtype=np.int32)
    chosen: dict[Any, int] = {}
    for place, key in enumerate(keys):
        if key not in chosen or key == ids[place]:
            chosen[key] = place
    kept, places = np.unique([chosen[key] for key in keys], return_inverse=True)
    return ids[kept], places.astype(np.int32)


def _family(one: Any) -> str:
    return "text" if isinstance(one, str) else "numbers" if isinstance(one, Real) else "objects"


class Vocabulary:
    """Distinct ids in a fixed order. `name` is the long frame's column that they came from."""

    def __init__(self, ids: Any, name: str | None = None) -> None:
        self.ids = as_ids(ids)
        self.name = name

    @classmethod
    def range(cls, count: int) -> Self:
        """Positions as their own ids."""
        return cls(np.arange(count))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_text(self) -> bool:
        """Whether there are ids, and all are text."""
        return self._families == {"text"}

    def positions(self, ids: Any, what: str = "id") -> Array:
        """The position of each id as int32, and -1 for one that is not here.

        Ids of another type ("1" for 1) are an error, since none of them could ever match.
        """
        ids = as_ids(ids)
        if ids.dtype != object and self._table is not None:
            low, table = self._table
            return np.asarray(table.take(ids - (low - 1), mode="clip"))
        found = np.fromiter(map(self._index.get, ids.tolist(), repeat(-1)), np.int32, len(ids))
        for place in np.flatnonzero(found < 0).tolist() if len(self) else ():
            one = ids.item(place)
            if isinstance(one, str) and not one.isascii():
                found[place] = self._composed.get(composed(one), -1)
            if _family(one) not in self._families:
                raise InputError(
                    f"The {what} {one!r} is of another type than the fitted ones, which are "
                    f"{_family(self.ids[0])} such as {self.ids[:1].tolist()[0]!r}. Convert it."
                )
        return found

    def extended(self, ids: Any, what: str = "id") -> Self:
        """These ids, followed by those of the distinct `ids` that are new."""
        ids = as_ids(ids)
        new = ids[self.positions(ids, what) < 0]
        return type(self)(np.concatenate([self.ids, new]), self.name) if len(new) else self

    @cached_property
    def _index(self) -> dict[Any, int]:
        return {one: position for position, one in enumerate(self.ids.tolist())}

    @cached_property
    def _composed(self) -> dict[Any, int]:
        return {composed(one): position for one, position in self._index.items()}

    @cached_property
    def _families(self) -> set[str]:
        return {_family(one) for one in self._index}

    @cached_property
    def _table(self) -> tuple[int, Array] | None:
        """For whole numbers in a narrow range: positions by id, with -1 at both ends."""
        if self.ids.dtype == object or not len(self):
            return None
        low, high = int(self.ids.min()), int(self.ids.max())
        if high - low > 16 * len(self) + 4096:
            return None
        table = np.full(high - low + 3, -1, np.int32)
        table[self.ids - (low - 1)] = np.arange(len(self))
        return low, table
