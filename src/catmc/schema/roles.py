"""The columns that say which group a row is in, when it was measured, and what it weighs."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from catmc.data.frames import Column
from catmc.errors import InputError
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.spec import ColumnSchema, Schema, suggest


def with_roles(schema: Schema, columns: Mapping[Any, Column]) -> Schema:
    """Return a complete schema with its role columns checked, and none of them to be filled."""
    specs, names = dict(schema.columns), {str(name): name for name in columns}
    for role in ("groups", "time", "weights"):
        if (given := getattr(schema, role)) is None or given is False:
            continue
        if str(given) not in names:
            raise InputError(f"{role} is {given!r}, which is not a column. {suggest(given, names)}")
        name = names[str(given)]
        specs[name] = ColumnSchema("id") if role == "groups" else replace(specs[name], fill=False)
        schema = replace(schema, **{role: name})
    return replace(schema, columns=specs)


def group_numbers(column: Column) -> Array:
    """Return a number for each row's group that is the same in any table, or -1 for a blank."""
    numbers = [
        -1 if words.is_hole(value) else _digest(str(words.key(value, keep_case=True)))
        for value in column.values
    ]
    return np.asarray(np.array(numbers, np.int64)[column.codes])


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest())
