"""A fit's working objects as plain values, for a checkpoint that only the same release reads."""

import dataclasses
import sys
from typing import Any


def flatten(value: Any) -> Any:
    """Return the value with each dataclass and named tuple as its class's name and its fields."""
    if names := _field_names(type(value)):
        fields = {name: flatten(getattr(value, name)) for name in names}
        return {"class": [type(value).__module__, type(value).__name__], "fields": fields}
    if isinstance(value, dict):
        return {key: flatten(item) for key, item in value.items()}
    return type(value)(map(flatten, value)) if isinstance(value, list | tuple) else value


def restore(value: Any) -> Any:
    """Undo `flatten`. Only catmc's own dataclasses and named tuples can be named."""
    match value:
        case {"class": [module, name], "fields": fields}:
            cls = getattr(sys.modules[module], name)
            if not (cls.__module__.startswith("catmc.") and _field_names(cls)):
                raise ValueError(f"{name} is no part of a fit")
            return cls(**restore(fields))
        case dict():
            return {key: restore(item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map(restore, value))
    return value


def _field_names(cls: type) -> list[str]:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(getattr(cls, "_fields", ()))
