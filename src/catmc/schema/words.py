"""What a cell's text means: a hole, a number, or a level."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from catmc.runtime.jit import Array
from catmc.schema.languages import pattern, plain
from catmc.schema.non_answers import is_reason

Number = int | float

AMOUNT_SIGNS = r"(?:[ACR]|US)\$|CHF|EUR|GBP|USD|kr|zł|[$€£¥₹₩₽₺%\s]"
_HOLES = {"", "nan", "null", "?", ".", "<na>", "#n/a", "#null!", "\\n", "(null)", "<null>"}
_NUMBER = re.compile(r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]\d+)?", re.ASCII)
_GROUPED = {
    False: re.compile(r"[+-]?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d+)?", re.ASCII),
    True: re.compile(r"[+-]?[1-9]\d{0,2}(?:[. ']\d{3})+(?:,\d+)?", re.ASCII),
}
_DECIMAL_COMMA = re.compile(
    rf"(?:{AMOUNT_SIGNS})*[+-]?(?:[\d.]+,(?:\d{{1,2}}|\d{{4,}})|0,\d+)(?:{AMOUNT_SIGNS})*"
)
_BOUND = re.compile(r"[<>≤≥]=?(.+)|(.+)\+")
_EXPONENT = re.compile(r"[eE]\d")
_MANY_VALUES, _FEW_WORDS = 200, 10
_SHORT_CODE = re.compile(r"[^\W\d_]{1,2}|(?:([a-z])[/|]?\1 ?)+", re.IGNORECASE)
_SHORT_WORDS = {"no", "ok", "ja", "si", "sí", "y", "n", "m", "f", "t", "x"}
_PUNCTUATION = str.maketrans("\u2018\u2019\u2013\u2014\u2212", "''---", "\u200b\ufeff")


@lru_cache(maxsize=1 << 16)
def tidy(text: str) -> str:
    """The text with plain quotes and dashes, and single spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    text = " ".join(text.split())
    # A file with a space after each comma leaves its quotes on the cells.
    return text[1:-1] if text.count('"') == 2 and text[0] == text[-1] == '"' else text


def fold(text: str) -> str:
    return tidy(text).casefold()


@lru_cache(maxsize=1 << 14)
def name_words(name: Any) -> str:
    """Return a column's name in plain words: "respondent id" for "RespondentID"."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]|_", " ", str(name))
    return plain(text)


def says_no(label: Any) -> bool:
    """Whether an answer is of the kind that closes a question: "No", "Never", 0."""
    if not isinstance(label, str):
        return bool(label == 0)
    return pattern("answers", "no").match(plain(label)) is not None


def is_blank(value: Any) -> bool:
    """Whether the cell holds nothing at all."""
    if isinstance(value, str):
        return not tidy(value)
    return value is None or value == b"" or (isinstance(value, float) and value != value)


def is_hole(value: Any) -> bool:
    """Whether the cell is blank, or holds what programs write for a blank."""
    if isinstance(value, str):
        return fold(value) in _HOLES or tidy(value) in ("NA", "na")
    return is_blank(value)


def uses_decimal_comma(values: Iterable[Any]) -> bool:
    """Whether some value can only be read with a decimal comma, so that 1.500 is 1500."""
    return any(isinstance(v, str) and "," in v and _DECIMAL_COMMA.fullmatch(v) for v in values)


def number(value: Any, decimal_comma: bool = False) -> Number | None:
    """The value as a finite number, whole where it can be; None if it is not one."""
    if isinstance(value, str):
        return _parse(tidy(value), decimal_comma) if len(value) < 40 else None
    if isinstance(value, int):
        return None if isinstance(value, bool) else value
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return int(value) if value == int(value) else float(value)
    return None


@lru_cache(maxsize=1 << 16)
def _parse(text: str, decimal_comma: bool) -> Number | None:
    if _GROUPED[decimal_comma].fullmatch(text):
        text = re.sub("[. ']" if decimal_comma else "[, ']", "", text)
    elif not _NUMBER.fullmatch(text):
        return None
    return int(text) if text.lstrip("+-").isdigit() else number(float(text.replace(",", ".")))


def amounts(values: Sequence[Any]) -> list[Number | None]:
    """A column's values as numbers, whatever currency or percent sign they carry."""
    bare = [re.sub(AMOUNT_SIGNS, "", one) if isinstance(one, str) else one for one in values]
    decimal_comma = uses_decimal_comma(bare)
    return [number(one, decimal_comma) for one in bare]


def implied_amount(value: Any, decimal_comma: bool) -> Number | None:
    """Return the limit in "<0.5" or "90+", or the loss in "(120)", as accounts write one."""
    if not isinstance(value, str):
        return None
    text = re.sub(AMOUNT_SIGNS, "", value)
    if found := _BOUND.fullmatch(text):
        return number(found[1] or found[2], decimal_comma)
    return number(f"-{text[1:-1]}", decimal_comma) if text[:1] + text[-1:] == "()" else None


def plain_numbers(values: Sequence[Any]) -> Array | None:
    """Many values as floats, with NaN for a few words, if all numbers are written plainly.

    This is `amounts` for the usual column, at a tenth of the cost.
    """
    if len(values) < _MANY_VALUES:
        return None
    try:
        texts = "".join(values)
    except TypeError:
        texts = "".join([value for value in values if isinstance(value, str)])
    if not texts.isascii() or "," in texts or "_" in texts:
        return None
    if ("e" in texts or "E" in texts) and _EXPONENT.search(texts):
        return None
    numbers: list[float] = []
    floats = map(float, values)
    for _ in range(_FEW_WORDS + 1):
        try:
            numbers.extend(floats)  # after a word, it goes on with the next value
        except (TypeError, ValueError, OverflowError):
            if any(map(str.isdigit, str(values[len(numbers)]))):
                return None
            numbers.append(math.nan)
        else:
            return np.fromiter(numbers, float, len(numbers))
    return None


def case_matters(values: Iterable[Any]) -> bool:
    """Whether some value is a short code such as `Aa`, whose case may carry meaning."""
    return any(isinstance(value, str) and _is_code(value) for value in values)


@lru_cache(maxsize=1 << 16)
def _is_code(text: str) -> bool:
    if not _SHORT_CODE.fullmatch(tidy(text)):
        return False
    return not (fold(text) in _SHORT_WORDS or is_hole(text) or is_reason(text))


def key(value: Any, keep_case: bool = False, decimal_comma: bool = False) -> Any:
    """What two spellings of one level have in common."""
    found = number(value, decimal_comma)
    if found is not None:
        return found
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if not isinstance(value, str):
        value = "" if is_blank(value) else str(value)
    text = tidy(value)
    if keep_case and _SHORT_CODE.fullmatch(text) and text.casefold() != "no":
        return text
    return (text[:-1] if text.endswith(".") and text[-4:-1].isalpha() else text).casefold()


def keys(values: Sequence[Any]) -> list[Any]:
    """The key of each of a column's values."""
    keep_case, decimal_comma = case_matters(values), uses_decimal_comma(values)
    return [key(value, keep_case, decimal_comma) for value in values]
