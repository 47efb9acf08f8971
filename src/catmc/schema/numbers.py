"""The cells of a numeric column that hold no number, and how a new number is written."""

import re
from collections import Counter
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from catmc.data.columns import Column
from catmc.runtime.jit import Array
from catmc.schema import words
from catmc.schema.decoding import CellStatus
from catmc.schema.spec import ColumnSchema

Value = TypeVar("Value")
_SAMPLE = 500  # distinct values by which a column's style is judged
_MINUS = re.compile("[-\u2212]")


def number_states(column: Column, spec: ColumnSchema, numbers: Array) -> Array:
    """Return 0 for each cell that holds one of `numbers`, and a `CellStatus` for the others."""
    states, empty = np.zeros(len(numbers), np.int8), np.isnan(numbers)
    places, which = np.unique(column.codes[empty], return_inverse=True)
    distinct = column.distinct
    values = (
        [distinct[k] for k in places]
        if isinstance(distinct, list)
        else distinct.take(places).to_pylist()
    )
    missing, skip = ({words.key(code) for code in codes} for codes in (spec.missing, spec.skip))

    def state(value: Any) -> int:
        if words.key(value) in missing:
            return CellStatus.HOLE
        if words.is_blank(value) and "" in skip:
            return CellStatus.NOT_ASKED
        return CellStatus.HOLE if words.is_hole(value) else CellStatus.SKIP_CODE

    states[empty] = np.array([state(value) for value in values], np.int8)[which]
    return states


def spell_numbers(column: Column, numbers: Array, spec: ColumnSchema | None = None) -> list[Any]:
    """Return the numbers as this column would hold them, and none as one of its codes."""
    written = column.sample[:: len(column.sample) // _SAMPLE + 1]
    amounts = words.amounts(written)
    codes = {words.number(code) for code in (*spec.missing, *spec.skip)} if spec else set()
    known = {v: a for v, a in zip(written, amounts, strict=True) if a not in {None, *codes}}
    values: list[Any] = numbers.tolist()
    if known and codes.intersection(values):
        near = np.array(list(known.values()), float)
        values = [float(near[np.abs(near - v).argmin()]) if v in codes else v for v in values]
    kind = Counter(map(type, known)).most_common(1)[0][0] if known else None
    if kind is str:
        return list(map(_Style.of([v for v in known if isinstance(v, str)]).write, values))
    if kind is Decimal:
        places = -min(int(v.as_tuple().exponent) for v in known if isinstance(v, Decimal))
        return [Decimal(f"{value:.{max(places, 0)}f}") for value in values]
    if isinstance(column.distinct, pa.Array) and pa.types.is_integer(column.distinct.type):
        return list(map(round, values))
    if kind is float:
        return values
    return [int(v) if v.is_integer() and abs(v) < 2**63 else v for v in values]


class _Style(NamedTuple):
    """How a column of text writes its numbers."""

    positive: tuple[str, str]  # what comes before the digits, and after them
    negative: tuple[str, str]
    point: str
    grouping: str
    least_digits: int  # before the point: 0 for ".5", and 3 for "007"
    least_decimals: int
    most_decimals: int
    exponent: str  # "e" or "E" in scientific notation

    @classmethod
    def of(cls, texts: list[str]) -> "_Style":
        point = "," if words.uses_decimal_comma(texts) else "."
        pattern = (
            rf"(?P<before>\D*?)(?P<whole>\d(?:[^\d{point}eE]?\d)*)?"
            rf"(?:[{point}](?P<part>\d*))?(?P<exponent>[eE][+-]?\d+)?(?P<after>\D*)"
        )
        found = [m.groupdict("") for text in texts if (m := re.fullmatch(pattern, text))]
        found = found or [dict.fromkeys(re.compile(pattern).groupindex, "")]
        ends = [(one["before"], one["after"]) for one in found]
        signed = [pair for pair in ends if _MINUS.search(pair[0])]
        unsigned = [pair for pair in ends if not _MINUS.search(pair[0])]
        positive = _commonest(unsigned or [(_MINUS.sub("", a), b) for a, b in signed])
        wholes = [one["whole"] for one in found]
        marks = [re.sub(r"\d", "", whole)[:1] for whole in wholes if len(whole) > 3]
        padded = [len(whole) for whole in wholes if whole[:1] == "0" and len(whole) > 1]
        decimals = sorted(len(one["part"]) for one in found)
        exponent = _commonest([one["exponent"][:1] for one in found])
        free = not exponent and any(one["exponent"] for one in found)
        return cls(
            positive,
            _commonest(signed or [("-" + positive[0].replace("+", ""), positive[1])]),
            point,
            _commonest(marks or [""]),
            _commonest(padded or [len(whole) for whole in wholes if whole in ("", "0")] or [1]),
            0 if free else decimals[len(decimals) // 20],
            decimals[-1],
            exponent,
        )

    def write(self, value: float) -> str:
        before, after = self.negative if value < 0 else self.positive
        if self.exponent:
            digits = f"{abs(value):.{self.most_decimals}{self.exponent}}"
            return before + digits.replace(".", self.point) + after
        whole, _, part = np.format_float_positional(abs(value), trim="-").partition(".")
        part = part.ljust(self.least_decimals, "0")
        whole = f"{int(whole):,}".replace(",", self.grouping).zfill(self.least_digits)
        if whole == "0" and part and not self.least_digits:
            whole = ""
        return before + whole + (self.point + part if part else "") + after


def _commonest(values: list[Value]) -> Value:
    return Counter(values).most_common(1)[0][0]
