"""When cells were observed, as floats: seconds since 1970 for dates, and numbers as they are."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from catmc.errors import InputError
from catmc.runtime.jit import Array

_FROM_TEXT = (pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def as_times(values: Any, name: Any = "time") -> Array:
    """Return a sequence of numbers, dates or ISO 8601 text as floats, with NaN for a hole."""
    import pyarrow.compute as pc

    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return np.where(np.isfinite(values), values, np.nan)
    with suppress(pa.ArrowException, TypeError, ValueError):
        array = values if isinstance(values, pa.Array | pa.ChunkedArray) else _arrow(values)
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        if array.type in (pa.string(), pa.large_string(), pa.string_view()):
            text = pc.utf8_trim_whitespace(array.cast(pa.large_string()))
            array = _parsed(pc.if_else(pc.is_in(text, pa.array(["", "NA"])), None, text))
        if pa.types.is_date(array.type):
            array = array.cast(pa.timestamp("s"))
        ticks = _PER_SECOND[array.type.unit] if hasattr(array.type, "unit") else None
        numbers = (array.cast(pa.int64()) if ticks else array).cast(pa.float64(), safe=False)
        return as_times(numbers.to_numpy(zero_copy_only=False) / (ticks or 1))
    raise InputError(
        f"The values of {name!r} are not all times. Give numbers, dates, or text such as "
        "2024-03-01 or 2024-03-01 14:30:00, all in one form."
    )


def _arrow(values: Any) -> Any:
    return pa.array(values.to_arrow() if hasattr(values, "to_arrow") else values, from_pandas=True)


def _parsed(text: Any) -> Any:
    for kind in _FROM_TEXT[:-1]:
        with suppress(pa.ArrowInvalid):
            return text.cast(kind)
    return text.cast(_FROM_TEXT[-1])
