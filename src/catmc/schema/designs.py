"""Columns that record a study's design: booklets, marks of missingness, and REDCap's forms."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from catmc.schema import words
from catmc.schema.conditions import Condition
from catmc.schema.gates import Decoded
from catmc.schema.languages import pattern
from catmc.schema.spec import ColumnSchema

_BOOKLET = re.compile(
    r"(?:(?:test|survey|questionnaire|question|item|random|assigned|id) ?)?"
    r"(?:book(?:let)?|form|version|ballot|split(?: ballot| half| sample)?|variant|block|rotation"
    r"|(?:test)?heft|fragebogenversion|cahier|livret|cuadernillo|caderno|fascicolo|boekje"
    r"|versi(?:o|one|e)|versao|formulaire|formulario)"
    r"(?: ?(?:id|no|nr|num|number|code|version|assigned|\d))?"
)
_MISSINGNESS = re.compile(
    r"(?:^| )(?:missing(?:ness)?|miss|isna|is na|isnull|is null|imputed|observed|censored"
    r"|drop(?:ped)? ?out|lost to follow ?up|ltfu|attrit(?:ed|ion)|non ?respon(?:se|dent)"
    r"|responded|finished)(?: |$)|. na$"
)
_FORM_KEYS = ("redcap event name", "redcap repeat instrument", "event name", "repeat instrument")


def is_booklet(name: Any, spec: ColumnSchema, table: Decoded, closing: Sequence[Condition]) -> bool:
    """Say whether a column assigns rows to sets of questions, given what closes each question.

    Its name may say so. Or else it has three or more codes, none of them a word, in like numbers;
    each lacks some questions; and unlike a branch's, each question is put under several.
    """
    if _BOOKLET.fullmatch(words.name_words(name)) and not any(
        words.says_no(label) and isinstance(label, str) for label in spec.categories or ()
    ):
        return True
    labels = spec.categories or ()
    if len(labels) < 3 or table.columns[name].notes.labels or (table.states[name] < 0).any():
        return False
    if len({re.sub(r"(?:\d+|\b[A-Za-z])$", "", str(label)) for label in labels}) > 1:
        return False
    counts = np.bincount(table.states[name], minlength=len(labels))
    even = np.abs(counts - counts.mean()).max() <= 3 * counts.mean() ** 0.5
    lists = [answers for answers in closing if not isinstance(answers, str)]
    overlap = 2 * sum(len(answers) <= len(labels) - 2 for answers in lists) > len(lists)
    return bool(even and overlap and {one for answers in lists for one in answers} == set(labels))


def marks_missingness(name: Any) -> bool:
    """Say whether a column's name says that it flags the rows where others are missing."""
    text = words.name_words(name)
    return len(text.split()) <= 4 and _MISSINGNESS.search(text) is not None


def dates_an_event(name: Any) -> bool:
    """Say whether a date's name is that of an event, so that a blank says it has not happened.

    A visit without a date was missed, and its answers are holes.
    """
    return pattern("names", "event").search(words.name_words(name)) is not None


def form_gates(table: Decoded, names: Sequence[Any]) -> dict[Any, dict[Any, Condition]]:
    """Return, for each of these fields, the REDCap events and forms that never hold it.

    An export has a row for each event and repeated form, so no chance needs to be ruled out.
    """
    gates: dict[Any, dict[Any, Condition]] = {}
    for key, column in table.columns.items():
        if words.name_words(key) not in _FORM_KEYS or not _is_redcap(key, table):
            continue
        forms = np.array([_form(value) for value in column.values])
        rows = table.states[key] >= 0 if key in table.states else slice(None)
        usable = np.unique(column.codes[rows])
        for name in names:
            holding = forms[np.unique(column.codes[table.states[name] >= 0])]
            lacking = np.setdiff1d(forms[usable], holding)
            if len(lacking) and name != key:
                gates.setdefault(name, {})[key] = tuple(lacking.tolist())
    return gates


def _form(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return "" if words.is_hole(value) else text.strip()


def _is_redcap(key: Any, table: Decoded) -> bool:
    """Say whether a key is REDCap's. An export with labels drops the prefix from its names."""
    return str(key).lower().startswith("redcap") or "Complete?" in table.columns
