"""What one column is, judged by its name, its distinct values and their counts."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from catmc.data.columns import Column
from catmc.data.scale import MAX_LEVELS
from catmc.errors import InputError
from catmc.schema import kinds, words
from catmc.schema.codes import off_scale, slips
from catmc.schema.free_text import typed_text
from catmc.schema.levels import (
    MOST_ORDINAL_NUMBERS,
    Level,
    Levels,
    answer_a_question,
    are_amounts,
    cell_count,
    condensed,
    label_of,
    levels_of,
    with_declared_codes,
)
from catmc.schema.markers import Markers
from catmc.schema.order import known_order, off_scale_option
from catmc.schema.spec import ColumnSchema

_CATCH_ALL = re.compile("other|none", re.IGNORECASE)  # such an answer often has the code 97
_MANY_NUMBERS = f"it has over {MOST_ORDINAL_NUMBERS} distinct numbers"


class Verdict(NamedTuple):
    """A column's kind, and the reason for it."""

    kind: str
    why: str


@dataclass
class Draft:
    """A column's schema, with the evidence that the rules across columns need."""

    spec: ColumnSchema
    counts: dict[Any, int] = field(default_factory=dict)  # cells by level key, in level order
    blanks: int = 0
    open: bool = False  # its categories are only those seen in it
    guessed: bool = False  # nothing was stated about its kind
    doubt: Verdict | None = None  # its kind, unless other columns show that these are categories
    typed: bool = False  # the doubt is that it holds what people typed
    codes: dict[Any, int] = field(default_factory=dict)  # cells by number that is off its scale


def guess(
    name: Any,
    column: Column,
    stated: ColumnSchema,
    categories: bool = False,
    markers: Markers | None = None,
) -> Draft:
    """Complete what is stated about a column. `categories` rules out every other kind."""
    if stated.kind is not None and not stated.is_category and stated.kind != "numeric":
        return Draft(replace(stated, categories=None))
    markers = markers or Markers([column])
    if not (categories or stated.is_category) and (short := condensed(column)) is not column:
        draft = guess(name, short, stated, markers=markers)
        if draft.spec.kind == "numeric":
            return draft
    spec = _with_dashes(with_declared_codes(column, stated), markers.dashes(column))
    answers = markers.answers(column)
    levels, reasons, blanks = levels_of(column, spec, answers)
    if reasons:
        spec = _skipping(spec, reasons, "says why there is no answer")
    if spec.categories is not None and spec.kind != "numeric":
        return _listed(spec, levels)
    if not levels:
        return Draft(replace(spec, kind="empty", fill=None))
    ordinal = column.ordered or column.notes.measure == "ordinal"
    free = spec.kind is None and not (ordinal or categories)
    verdict = Verdict("numeric", "") if spec.kind == "numeric" else None
    if free and spec.fill:
        verdict = Verdict("numeric", _MANY_NUMBERS) if _is_numeric(column, levels) else None
    elif free:
        verdict = _other_kind(name, column, levels)
    if verdict and verdict.kind not in ("numeric", "nominal?"):
        return Draft(ColumnSchema(verdict.kind, why={"kind": verdict.why}))
    numeric = verdict is not None and verdict.kind == "numeric"
    spec, codes = _without_codes(column, spec, levels, many=numeric)
    if verdict and numeric and (spec.kind or are_amounts(levels)):  # or else it is a scale
        spec = replace(spec, kind="numeric", categories=None)
        return Draft(spec.because(kind=verdict.why) if verdict.why else spec)
    if len(levels) > MAX_LEVELS or column.many:
        if free and not spec.fill:
            return Draft(ColumnSchema("text", why={"kind": f"it has over {MAX_LEVELS:,} values"}))
        raise InputError(
            f"Column {name!r} has over {MAX_LEVELS:,} levels, which is the limit. "
            'Group them, or give it kind = "text" or "numeric" in the schema.'
        )
    if verdict and not numeric:
        spec = replace(spec, kind=verdict.kind).because(kind=verdict.why)
    draft = _categories(name, column, spec, levels)
    draft.blanks, draft.guessed, draft.codes = (
        blanks,
        stated.kind is None and not stated.fill,
        codes,
    )
    if kept := [one for one in answers if one in (draft.spec.categories or ())]:
        draft.spec = draft.spec.because(marker=kept[0])
    if free and not spec.fill:
        _add_doubts(name, column, draft, levels)
    return draft


def _with_dashes(spec: ColumnSchema, dashes: list[str]) -> ColumnSchema:
    taken = (*(spec.categories or ()), *spec.missing, *spec.skip) if dashes else ()
    keys = {words.key(one) for one in dashes} - {words.key(one) for one in taken}
    return replace(spec, missing=(*spec.missing, *sorted(keys))) if keys else spec


def _skipping(spec: ColumnSchema, codes: Any, why: str) -> ColumnSchema:
    """Return the column with further codes that are kept."""
    why = "; ".join(dict.fromkeys(filter(None, [spec.why.get("skip"), why])))
    return replace(spec, skip=(*spec.skip, *codes), why={**spec.why, "skip": why})


def _without_codes(
    column: Column, spec: ColumnSchema, levels: Levels, many: bool
) -> tuple[ColumnSchema, dict[Any, int]]:
    """Take the codes and slips out of the levels. Also return the count of each code."""
    numbers = {key: level.count for key, level in levels.items() if not isinstance(key, str)}
    labels = column.notes.labels
    codes = {c: numbers[c] for c in off_scale(numbers) if not _CATCH_ALL.match(labels.get(c, ""))}
    if labels:  # the file's own word counts for more than a gap of one or two
        codes = {c: n for c, n in codes.items() if c not in labels or c not in (7, 8)}
    if codes:
        spec = _skipping(spec, codes, "off the scale")
        for code in codes:
            del levels[code]
    if column.ordered is None and not many and (odd := slips(levels)):
        spelled = [str(levels[key].value) if isinstance(key, str) else key for key in odd]
        spec = _skipping(spec, spelled, "a rare slip among numbers")
        for key in odd:
            del levels[key]
    return spec, codes


def _listed(spec: ColumnSchema, levels: Levels) -> Draft:
    """Complete a column whose categories the user gave. Their order counts unless it is nominal."""
    listed = {words.key(label) for label in spec.categories or ()}
    numbers = {key: level.count for key, level in levels.items() if not isinstance(key, str)}
    numbers = {key: 4 for key in listed if not isinstance(key, str)} | numbers
    codes = [code for code in off_scale(numbers) if code not in listed]
    return Draft(replace(spec, kind=spec.kind or "ordinal?", skip=(*spec.skip, *codes)))


def _is_numeric(column: Column, levels: Levels) -> bool:
    return column.ordered is None and are_amounts(levels)


def _other_kind(name: Any, column: Column, levels: Levels) -> Verdict | None:
    """Return the kind of a column that is plainly not a scale or a short list of answers."""
    if column.notes.measure in ("date", "id"):
        return Verdict(column.notes.measure, "the file says so")
    if column.notes.labels and levels.keys() <= column.notes.labels.keys():
        return None
    strength = kinds.id_strength(str(name))
    varied = len(levels) > 20 or (5 if strength == 2 else 1.5) * len(levels) >= cell_count(levels)
    if strength and varied and not answer_a_question(levels):
        return Verdict("id", "its name says so")
    values = [level.value for level in levels.values()]
    texts = {one.value: one.count for one in levels.values() if isinstance(one.value, str)}
    if texts and kinds.lists_codes(texts):
        return Verdict("multi-select", "its cells list several codes")
    if str not in map(type, levels):
        return _kind_of_numbers(name, column, levels)
    if kind := kinds.plain_kind(values):
        return Verdict(kind, "its values have that form")
    if are_amounts(levels):
        return Verdict("numeric", _MANY_NUMBERS) if column.ordered is None else None
    if kinds.is_multi_select(texts) and not known_order(tuple(texts)):
        return Verdict("multi-select", "its cells list several options")
    return None


def _kind_of_numbers(name: Any, column: Column, levels: Levels) -> Verdict | None:
    numbers, values = list(levels), [level.value for level in levels.values()]
    if min(numbers) > 10_000 and kinds.named_as_date(str(name)):
        return Verdict("date", "its name says so")  # as a spreadsheet or a clock counts them
    if min(numbers) >= 19000101 and (kind := kinds.plain_kind(values)):
        return Verdict(kind, "its values have that form")
    if kinds.are_months(numbers):
        return Verdict("date", "its numbers are years and months")
    cells = cell_count(levels)
    if kinds.are_zero_padded(values):
        if len(levels) > MOST_ORDINAL_NUMBERS or cells < 2 * len(levels):
            return Verdict("id", "its numbers have leading zeros")
        return Verdict("nominal?", "its numbers have leading zeros, so they are codes")
    if max(numbers) > MOST_ORDINAL_NUMBERS and cells == len(levels) and kinds.are_serial(numbers):
        return Verdict("id", "its numbers count the rows")
    if not _is_numeric(column, levels):
        return None
    if why := kinds.why_identifiers(str(name), numbers):
        return Verdict("id", why)
    if kind := kinds.coded_kind(str(name), numbers, cells):
        return Verdict(kind, "its name says that its numbers are codes")
    return Verdict("numeric", _MANY_NUMBERS)


def _categories(name: Any, column: Column, spec: ColumnSchema, levels: Levels) -> Draft:
    """Label the levels, put them in order, and say how sure that order is."""
    notes = column.notes
    declared = column.ordered is not None
    if notes.labels and levels.keys() <= notes.labels.keys():
        coded = {words.key(code) for code in spec.missing + spec.skip}
        for value in notes.labels:
            if words.key(value) not in coded and value not in levels:
                levels[label_of(value)] = Level(value, 0, 0)
    numeric = str not in map(type, levels)
    labels = {
        key: key if numeric and not declared else _text(level.value, exact=declared)
        for key, level in levels.items()
    }
    order, ordered = list(levels), bool(column.ordered) or not declared
    if numeric and not declared:
        order.sort()
        if notes.measure == "nominal" and all(key in notes.labels for key in order):
            named = {key: notes.labels[key] for key in order}
            ranked, out = _ranked(named, levels, spec)
            ordered, order = ranked is not None, [key for key in order if key not in out]
            spec = _skipping(spec, out, "the one option off the scale") if out else spec
    elif not declared:
        order.sort(key=lambda key: (str(key).casefold(), str(key)))
        ranked, out = _ranked({key: str(labels[key]) for key in order}, levels, spec)
        ordered, order = ranked is not None, ranked or order
        if out:
            spec = _skipping(spec, [labels[out[0]]], "the one option off the scale")
        if ordered and spec.kind is None and len(order) > 2:
            spec = spec.because(kind="its labels are a known scale")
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


def _ranked(
    labels: dict[Any, str], levels: Levels, spec: ColumnSchema
) -> tuple[list[Any] | None, list[Any]]:
    """Return the keys from low to high if the labels have an order, and one that is left out.

    An option off the scale is left out if it is a way not to answer. Any other comes last.
    """
    keys, texts = list(labels), tuple(labels.values())
    odd = off_scale_option(texts) if spec.ordered else None
    if odd is None or 2 * levels[keys[odd.position]].count > cell_count(levels):
        places = known_order(texts)
        return None if places is None else [keys[place] for place in places], []
    key = keys.pop(odd.position)
    ranked = [keys[place] for place in known_order(tuple(labels[one] for one in keys)) or ()]
    return ([*ranked, key], []) if odd.answers else (ranked, [key])


def _text(value: Any, exact: bool) -> Any:
    if isinstance(value, str):
        return value if exact else value.strip()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, bool) or (exact and words.number(value) is not None):
        return label_of(value)
    return str(value if isinstance(value, float) and abs(value) > 1e18 else label_of(value))


def _add_doubts(name: Any, column: Column, draft: Draft, levels: Levels) -> None:
    """Note what a column of categories may be instead, and whether its name marks an id."""
    title = f"{name} {column.notes.title}" if column.notes.title else str(name)
    if not column.notes.labels:
        why = typed_text(title, levels, draft.blanks)
        if why:
            draft.doubt, draft.typed = Verdict("text", why), True
        elif column.ordered is None or len(levels) > 20:
            draft.doubt = _doubt(title, draft, levels)
    named = draft.spec.fill is None and kinds.id_strength(str(name)) == 2
    if named and not answer_a_question(levels):
        draft.spec = replace(draft.spec, fill=False).because(fill="the column is named as an id")


def _doubt(title: str, draft: Draft, levels: Levels) -> Verdict | None:
    """Return the kind of a column whose few values could be categories, but seldom repeat."""
    counts = [level.count for level in levels.values()]
    if str not in map(type, levels):
        if len(counts) >= 8 and max(counts) == 1 and list(levels) == sorted(levels):
            return Verdict("id", "its numbers count the rows")
        if kinds.are_measured(list(levels), counts):
            return Verdict("numeric", "its numbers are measured, and are no points of a scale")
        return None
    if 1 not in counts:
        return None
    grades = max(counts) == 1 and all(re.fullmatch(r"[a-z]+\d+", str(key)) for key in levels)
    ranges = len(counts) >= 12 and all(re.search(r"\d", str(key)) for key in levels)
    if draft.spec.ordered and not (grades or ranges):
        return None
    kind = kinds.unrepeated_kind(title, [str(level.value) for level in levels.values()], counts)
    return Verdict(kind, "its values seldom repeat") if kind else None
