"""What one column is, judged by its own distinct values and their counts."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from catmc.data.frames import Column
from catmc.data.scale import MAX_LEVELS
from catmc.errors import InputError
from catmc.schema import kinds, words
from catmc.schema.codes import off_scale
from catmc.schema.order import known_order
from catmc.schema.spec import ColumnSchema

# More distinct numbers than this make a numeric column.
MOST_ORDINAL_NUMBERS = 20
_CATCH_ALL = re.compile("other|none", re.IGNORECASE)  # such an answer often has the code 97


@dataclass
class Draft:
    """A column's schema, with the evidence that the rules across columns need."""

    spec: ColumnSchema
    counts: dict[Any, int] = field(default_factory=dict)  # cells by level key, in level order
    blanks: int = 0
    open: bool = False  # its categories are only those seen in it
    guessed: bool = False  # nothing was stated about its kind
    doubt: str | None = None  # its kind, unless other columns show that these are categories


@dataclass
class _Level:
    value: Any  # the commonest spelling
    top: int  # how often that occurs
    count: int


def guess(name: Any, column: Column, stated: ColumnSchema, categories: bool = False) -> Draft:
    """Complete what is stated about a column. `categories` rules out every other kind."""
    if stated.kind is not None and not stated.is_category and stated.kind != "numeric":
        return Draft(replace(stated, categories=None))
    stated = _with_declared_codes(column, stated)
    levels, skip, blanks = _levels(column, stated)
    spec = replace(stated, skip=stated.skip + skip) if skip else stated
    if spec.categories is not None and spec.kind != "numeric":
        return _listed(spec, levels)
    if not levels:
        return Draft(replace(spec, kind="empty", fill=None))
    title = f"{name} {column.notes.title}" if column.notes.title else str(name)
    kind = spec.kind if spec.kind == "numeric" else None
    ordinal = column.ordered or column.notes.measure == "ordinal"
    free = spec.kind is None and not (ordinal or categories or spec.fill)
    if free:
        kind = _other_kind(name, column, levels)
    if kind not in (None, "numeric"):
        return Draft(ColumnSchema(kind))
    numbers = {key: level.count for key, level in levels.items() if not isinstance(key, str)}
    codes = [c for c in off_scale(numbers) if not _CATCH_ALL.match(column.notes.labels.get(c, ""))]
    if column.ordered is None:
        codes += _strays(levels, numbers, many=kind == "numeric")
    for code in codes:
        spelling = levels.pop(code).value
        spec = replace(spec, skip=(*spec.skip, str(spelling) if isinstance(code, str) else code))
    if spec.kind is None and kind == "numeric" and not _measures(levels):
        kind = None  # without its codes, it is a scale
    if kind == "numeric":
        return Draft(replace(spec, kind=kind, categories=None))
    if len(levels) > MAX_LEVELS or column.many:
        if free:
            return Draft(ColumnSchema("text"))
        raise InputError(
            f"Column {name!r} has over {MAX_LEVELS:,} levels, which is the limit. "
            'Group them, or give it kind = "text" or "numeric" in the schema.'
        )
    draft = _categories(name, column, spec, levels)
    draft.blanks, draft.guessed = blanks, stated.kind is None and not stated.fill
    if free:
        stated_levels = column.notes.labels or (column.ordered is not None and len(levels) <= 20)
        draft.doubt = None if stated_levels else _doubt(title, draft, levels)
        if spec.fill is None and kinds.id_strength(str(name)) == 2 and not _is_answer(levels):
            draft.spec = replace(draft.spec, fill=False)
    return draft


def _with_declared_codes(column: Column, stated: ColumnSchema) -> ColumnSchema:
    """Add the codes that an SPSS or Stata file declares missing, or labels as no answer."""
    notes = column.notes
    if not (notes.missing or notes.labels):
        return stated
    taken = {words.key(one) for one in (*stated.missing, *stated.skip, *(stated.categories or ()))}
    present = set(column.sample)
    missing: list[Any] = []
    skip: list[Any] = []
    codes_non_response = False
    for value in sorted(notes.missing | notes.labels.keys(), key=str):
        label = notes.labels.get(value, "")
        reason = words.is_reason(label) and not words.says_missing(label)
        declared = value in notes.missing
        if not (declared or reason or words.says_missing(label)):
            continue
        codes_non_response |= declared and value in present and not words.says_not_applicable(label)
        if words.key(value) not in taken:
            (missing if declared and not reason else skip).append(_label(value))
    if codes_non_response and "" not in taken:
        skip.append("")
    return replace(stated, missing=(*stated.missing, *missing), skip=(*stated.skip, *skip))


def _label(value: Any) -> Any:
    found = words.number(value)
    return value if found is None or isinstance(value, str) else found


def _levels(column: Column, stated: ColumnSchema) -> tuple[dict[Any, _Level], tuple[Any, ...], int]:
    """The answers by key, the reasons given in place of one, and the number of blank cells."""
    values = column.sample
    keys = words.keys(values)
    if column.ordered is not None or column.notes.labels:  # declared levels are never merged
        answers = [key for key, value in zip(keys, values, strict=True) if not words.is_hole(value)]
        if len(set(answers)) < len(answers):
            keys = [value if isinstance(value, str) else words.key(value) for value in values]
    coded = {words.key(code) for code in stated.missing + stated.skip}
    listed = stated.categories or ()
    if "DK" in values and sum(len(str(one)) == 2 and str(one).isupper() for one in values) > 3:
        listed += ("DK",)  # Denmark, among other countries
    levels: dict[Any, _Level] = {}
    reasons: dict[Any, str] = {}
    blanks = 0
    for value, key, count in zip(values, keys, column.counts[: len(keys)].tolist(), strict=True):
        if value in listed:
            pass
        elif words.is_hole(value) and not (column.ordered is not None and value == "NA"):
            blanks += count
            continue
        elif coded and words.key(value) in coded:
            continue
        elif isinstance(value, str) and words.is_reason(value):
            reasons.setdefault(words.key(value), value.strip())
            continue
        level = levels.setdefault(key, _Level(value, count, 0))
        level.count += count
        if (count, str(level.value)) > (level.top, str(value)):
            level.value, level.top = value, count
    for label in listed:
        reasons.pop(words.key(label), None)
    return levels, tuple(reasons.values()), blanks


def _listed(spec: ColumnSchema, levels: dict[Any, _Level]) -> Draft:
    """A column whose categories the user gave. Their order counts unless it is nominal."""
    listed = {words.key(label) for label in spec.categories or ()}
    numbers = {key: level.count for key, level in levels.items() if not isinstance(key, str)}
    numbers = {key: 4 for key in listed if not isinstance(key, str)} | numbers
    codes = [code for code in off_scale(numbers) if code not in listed]
    return Draft(replace(spec, kind=spec.kind or "ordinal?", skip=(*spec.skip, *codes)))


def _other_kind(name: Any, column: Column, levels: dict[Any, _Level]) -> str | None:
    """The kind of a column that is plainly not one of categories."""
    if column.notes.measure in ("date", "id"):
        return column.notes.measure
    if column.notes.labels and levels.keys() <= column.notes.labels.keys():
        return None
    values = [level.value for level in levels.values()]
    numbers = [key for key in levels if not isinstance(key, str)]
    cells = sum(level.count for level in levels.values())
    strength = kinds.id_strength(str(name))
    varied = len(levels) > 20 or (5 if strength == 2 else 1.5) * len(levels) >= cells
    if strength and varied and not _is_answer(levels):
        return "id"
    texts = [value for value in values if isinstance(value, str)]
    if texts and kinds.lists_codes(texts):
        return "multi-select"
    if len(numbers) == len(levels) and min(numbers) > 10_000 and kinds.named_as_date(str(name)):
        return "date"  # as a spreadsheet or a clock counts them
    small_numbers = len(numbers) == len(levels) and min(numbers) < 19000101
    if not small_numbers and (kind := kinds.plain_kind(values)):
        return kind
    if len(numbers) == len(levels):
        large = max(numbers) > MOST_ORDINAL_NUMBERS or (texts and len(texts[0]) > 3)
        if large and kinds.numbers_are_ids(numbers, values, cells > len(levels)):
            return "id"
    elif not _measures(levels) and kinds.is_multi_select(texts) and not known_order(tuple(texts)):
        return "multi-select"
    return "numeric" if column.ordered is None and _measures(levels) else None


def _is_answer(levels: dict[Any, _Level]) -> bool:
    """Whether the levels answer a question such as "Phone?", whatever the column's name."""
    if levels.keys() == {0, 1}:
        return sum(level.count for level in levels.values()) > 2
    plain = all(isinstance(key, str) and not re.search(r"\d", key) for key in levels)
    return plain and known_order(tuple(levels)) is not None


def _measures(levels: dict[Any, _Level]) -> bool:
    """Whether the values are amounts, too many to be the points of a scale."""
    if len(levels) <= MOST_ORDINAL_NUMBERS:
        return False
    found = zip(
        words.amounts([level.value for level in levels.values()]), levels.values(), strict=True
    )
    amounts = [level.count for amount, level in found if amount is not None]
    cells = sum(level.count for level in levels.values())
    return len(amounts) > MOST_ORDINAL_NUMBERS and sum(amounts) >= 0.8 * cells


def _strays(levels: dict[Any, _Level], numbers: dict[Any, int], many: bool) -> list[Any]:
    """Slips and dashes among the points of a scale, which must not become points of it."""
    texts = [key for key in levels if isinstance(key, str)]
    if many or len(numbers) < 2:
        return []
    if not texts:  # such as a mean below the answers
        odd = [key for key in numbers if 2 * key % 1]
        cells = sum(numbers[key] for key in odd)
        return odd if cells == len(odd) <= 2 and sum(numbers.values()) > 8 * len(numbers) else []
    if known_order(tuple(str(level.value) for level in levels.values())):
        return []
    rare = 50 * sum(levels[key].count for key in texts) <= sum(numbers.values())
    wordless = not any(map(str.isalnum, "".join(texts).replace("inf", "")))
    return texts if rare or wordless else []


def _categories(name: Any, column: Column, spec: ColumnSchema, levels: dict[Any, _Level]) -> Draft:
    """Label the levels, put them in order, and say how sure that order is."""
    notes = column.notes
    declared = column.ordered is not None
    if notes.labels and levels.keys() <= notes.labels.keys():
        coded = {words.key(code) for code in spec.missing + spec.skip}
        for value in notes.labels:
            if words.key(value) not in coded and value not in levels:
                levels[_label(value)] = _Level(value, 0, 0)
    numeric = not any(isinstance(key, str) for key in levels)
    labels = {
        key: key if numeric and not declared else _text(level.value, exact=declared)
        for key, level in levels.items()
    }
    order, ordered = list(levels), True
    if declared:
        ordered = bool(column.ordered)
    elif numeric:
        order.sort()
        if notes.measure == "nominal" and all(key in notes.labels for key in order):
            ordered = known_order(tuple(notes.labels[key] for key in order)) is not None
    else:
        order.sort(key=lambda key: (str(key).casefold(), str(key)))
        places = known_order(tuple(str(labels[key]) for key in order))
        if places is not None:
            order = [order[place] for place in places]
        ordered = places is not None
    if spec.kind == "binary" and len(order) > 2:
        raise InputError(
            f"In the schema, columns.{name}.kind is binary, but the column has {len(order)} "
            f"levels: {', '.join(repr(labels[key]) for key in order[:5])}. Use ordinal or nominal."
        )
    sure = declared or notes.measure == "ordinal"
    kind = spec.kind or ("ordinal" if ordered else "nominal") + ("" if sure else "?")
    return Draft(
        replace(spec, kind=kind, categories=tuple(labels[key] for key in order)),
        {key: levels[key].count for key in order},
        open=not declared and not notes.labels,
    )


def _text(value: Any, exact: bool) -> Any:
    if isinstance(value, str):
        return value if exact else value.strip()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, bool) or (exact and words.number(value) is not None):
        return _label(value)
    return str(_label(value))


def _doubt(title: str, draft: Draft, levels: dict[Any, _Level]) -> str | None:
    """The kind of a column whose few values could be categories, but never repeat."""
    counts = [level.count for level in levels.values()]
    if 1 not in counts:
        return None
    if not any(isinstance(key, str) for key in levels):
        if max(counts) > 1 or len(counts) < 5:
            return None
        if list(levels) == sorted(levels) and len(counts) >= 8:
            return "id"
        return "numeric" if any(key * 2 % 1 or key > 100 for key in levels) else None
    if draft.spec.ordered and not all(re.search(r"\d", str(key)) for key in levels):
        return None
    if draft.spec.ordered and len(counts) < 12:
        return None
    return kinds.unrepeated_kind(title, [str(level.value) for level in levels.values()], counts)
