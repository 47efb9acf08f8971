"""Checked access to a stored model's named values.

Kernels check no bounds, so every shape and index that they rely on is checked here, on load.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from catmc.runtime.jit import Array

# What a `record` method returns: names, with arrays, plain values, lists and further records.
Fields = dict[str, Any]
Built = TypeVar("Built")


@dataclass(frozen=True)
class Record:
    """One level of a model file. A value that does not fit raises `ValueError`."""

    fields: Fields
    path: str = ""

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def part(self, name: str) -> "Record":
        """Return the record under this name."""
        return Record(self[name], f"{self.path}{name}/")

    def parts(self, name: str) -> list["Record"]:
        """Return the list of records under this name."""
        return [Record(one, f"{self.path}{name}/{k}/") for k, one in enumerate(self[name])]

    def optional(self, name: str, build: Callable[..., Built], *arguments: Any) -> Built | None:
        """Return `build(part, *arguments)`, or None if the part is null or absent."""
        return None if self.fields.get(name) is None else build(self.part(name), *arguments)

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> Array:
        """Return an array of this type and shape. None stands for any length."""
        array: Array = self[name]
        self.require(
            isinstance(array, np.ndarray)
            and np.can_cast(array.dtype, dtype, "same_kind")
            and array.ndim == len(shape)
            and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True)),
            name,
        )
        return np.ascontiguousarray(array, dtype)

    def indices(self, name: str, valid: range, *shape: int | None) -> Array:
        """Return an int32 array of this shape, whose values all lie in `valid`."""
        array = self.array(name, np.int32, *shape)
        if array.size:
            self.require(valid.start <= array.min() and array.max() < valid.stop, name)
        return array

    def require(self, holds: Any, name: str) -> None:
        """Refuse the record unless a condition on one of its values holds."""
        if not holds:
            raise ValueError(f"{self.path}{name} does not fit the rest of the model")
