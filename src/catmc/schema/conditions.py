"""The conditions of `skip_when`: a list of answers, or comparisons such as "< 16"."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from catmc.schema import words

Condition = tuple[Any, ...] | str

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_SIGNS = "|".join([*OPERATORS, "lacks ", "has "])
_SEPARATORS = ";|\n,"


def comparisons(text: str) -> list[tuple[str, str]]:
    """Return the signs and operands of "< 16 or > 64", or nothing if it is not of that form."""
    parts = re.split(rf"\s+or\s+(?={_SIGNS})", text.strip())
    found = [re.fullmatch(rf"({_SIGNS})\s*(\S.*)", part, re.DOTALL) for part in parts]
    return [(one[1].strip(), one[2]) for one in found if one] if all(found) else []


def chosen_options(values: Sequence[Any]) -> list[frozenset[str]]:
    """Return the options that each of a multi-select's values lists."""
    texts = ["" if words.is_hole(value) else str(value) for value in values]
    separator = next((one for one in _SEPARATORS if any(one in text for text in texts)), None)
    # The whole text counts too: where no cell lists two options, one may still hold a space.
    pieces = [[*text.split(separator), *[text] * (separator is None)] for text in texts]
    return [frozenset(option_key(piece) for piece in own) - {""} for own in pieces]


def option_key(text: str) -> str:
    """Return an option without its case, or the brackets and quotes of a printed list."""
    return words.fold(text).strip("[]'\" ")
