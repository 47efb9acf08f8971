"""Texts that stand in place of an answer: "Don't know", "Refused", "Not applicable"."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from catmc.schema.languages import pattern, phrases, plain

_KINDS = ("no_answer", "not_applicable", "other_reason")
_LETTER = re.compile(r"[^\W\d_]")
_CODE = re.compile(r"^[(\[]?-?\d+[)\].:=]? ?[-=:]? ?|^\[|\]$")  # as in "9 = Refused"
_TO_INTERVIEWER = re.compile(r"^[(\[](?:vol\.?|volunteered|do not read(?: out)?)[)\]] ")
_SHEET_ERROR = re.compile(r"#[a-z0-9/]+[!?]")


def is_reason(text: str) -> bool:
    """Say whether a text tells why there is no answer."""
    kinds = _kinds(text)
    return bool(kinds) and (kinds[0] is not None or kinds[-1] not in (None, "no_answer"))


def has_counterpart(reason: str, labels: Iterable[Any]) -> bool:
    """Say whether a reason is an outcome among these: "Declined" beside "Approved"."""
    text = plain(reason)
    return any(
        f"{label}/{text}" in phrases("non_answers", "counterparts")
        or (
            text.endswith(label)
            and text[: -len(label)].strip() in phrases("non_answers", "denials")
        )
        for label in (plain(one) for one in labels if isinstance(one, str))
    )


def says_missing(label: str) -> bool:
    """Say whether a value label marks non-response and gives no reason for it."""
    return plain(label) == "na" or set(_kinds(label)) == {"no_answer"}


def codes_non_response(label: str) -> bool:
    """Say whether a declared code with this label is given to those who left a question out."""
    return not is_reason(label) or "no_answer" in _kinds(label) or plain(label).endswith("/na")


@lru_cache(maxsize=1 << 16)
def _kinds(text: str) -> tuple[str | None, ...]:
    """Return the kind of non-answer in a text's first part, and in a last one after / or (."""
    if len(text) > 150 or not _LETTER.search(text):
        return ()
    text = re.sub(r"(?<=[a-z])-(?=[a-z])", " ", _CODE.sub("", _TO_INTERVIEWER.sub("", plain(text))))
    text = text[1:-1] if text[:1] + text[-1:] == "()" else text
    if kind := _kind(text):
        return (kind,)
    text = re.sub(r"\bn/a\b", "n.a", text)
    first, last = _separator().split(text, maxsplit=1)[0], re.search(r"[/(]([^/()]+)\)?$", text)
    if first == text:
        return ()
    return _kind(first.strip(" .")), last and _kind(last[1].strip(" ."))


def _kind(text: str) -> str | None:
    if text in _whole():
        return _whole()[text]
    return "other_reason" if _opening().match(text) or _SHEET_ERROR.fullmatch(text) else None


@cache
def _whole() -> dict[str, str]:
    return {phrase: kind for kind in _KINDS for phrase in phrases("non_answers", kind)}


@cache
def _opening() -> re.Pattern[str]:
    pronoun, opening = (pattern("non_answers", key).pattern for key in ("pronouns", "openings"))
    return re.compile(f"(?:{pronoun} )?{opening}")


@cache
def _separator() -> re.Pattern[str]:
    return re.compile(f"[/(,;]| - | {pattern('non_answers', 'conjunctions').pattern} ")
