"""Text that people typed: write-ins, comments, contact details and personal names.

One person's words are no answer for another, however often they repeat.
"""

import re
from collections.abc import Callable

from catmc.schema import words
from catmc.schema.languages import pattern, phrases, plain
from catmc.schema.levels import Levels, answer_a_question, cell_count

_REDACTED = re.compile(
    r"[\[<(*]*(?:hidden|redacted|removed|anonymi[sz]ed|withheld|masked)[\]>)*]*|\*{3,}|x{3,}"
)
_NAME = re.compile(
    r"(?:(?:respondent|participant|patient|child|student|mother|father|parent|contact|staff|"
    r"employee|customer|teacher|doctor)s? (?:s )?)?(?:name|nom|nombre|nome|naam)"
)
_MANY = 20  # levels, past which a question would hardly list them


def typed_text(title: str, levels: Levels, blanks: int) -> str | None:
    """Return the reason why a column of text holds what people typed, if it does."""
    if not any(isinstance(key, str) for key in levels) or answer_a_question(levels):
        return None
    name = words.name_words(title)
    return next((why for rule, why in _RULES if rule(title, name, levels, blanks)), None)


def _is_sparse(levels: Levels, blanks: int) -> bool:
    """Say whether few people answered, or some gave an answer of their own."""
    return blanks > cell_count(levels) or any(level.count == 1 for level in levels.values())


def _is_redacted(title: str, name: str, levels: Levels, blanks: int) -> bool:
    return all(_REDACTED.fullmatch(str(key)) for key in levels)


def _is_write_in(title: str, name: str, levels: Levels, blanks: int) -> bool:
    last = re.split(r"[\[_./:]| - ", title.rstrip("]) .:?"))[-1]
    other = plain(last) in phrases("answers", "other") or title.split()[0].endswith("_TEXT")
    ticked = len(levels) == 1 and cell_count(levels) > 2  # the option "Other" itself
    return other and not ticked and blanks > 0 and _is_sparse(levels, blanks)


def _is_named_as_typed(title: str, name: str, levels: Levels, blanks: int) -> bool:
    if blanks <= cell_count(levels):
        return False
    named = pattern("answers", "other").search(re.sub(r"\d", " ", name))
    named_so = named or name.rpartition(" ")[2] in phrases("names", "typed")
    return bool(named_so) and any(level.count == 1 for level in levels.values())


def _is_written_unevenly(title: str, name: str, levels: Levels, blanks: int) -> bool:
    """Say whether only some phrases start with a capital, unlike a list of options."""
    if blanks <= cell_count(levels):
        return False
    texts = [one.value.strip() for one in levels.values() if isinstance(one.value, str)]
    small, capital = sum(map(str.islower, texts)), sum(text[:1].isupper() for text in texts)
    phrased = sum(" " in text for text in texts)
    return len(texts) >= 6 and min(small, capital) >= max(2, len(texts) / 8) and phrased >= 2


def _is_comment(title: str, name: str, levels: Levels, blanks: int) -> bool:
    if len(levels) == 1 and plain(str(next(iter(levels)))) in plain(title):
        return False  # a tick box, which holds its own label
    return bool(pattern("names", "comment").search(name)) and _is_sparse(levels, blanks)


def _is_contact(title: str, name: str, levels: Levels, blanks: int) -> bool:
    once = sum(level.count == 1 for level in levels.values())
    return 2 * once > len(levels) and bool(pattern("names", "contact").search(name))


def _is_named_as_person(title: str, name: str, levels: Levels, blanks: int) -> bool:
    return bool(pattern("names", "person").search(name) or _NAME.fullmatch(name))


def _holds_given_names(title: str, name: str, levels: Levels, blanks: int) -> bool:
    if len(levels) < 6 or cell_count(levels) > 10 * len(levels):  # such as a list of candidates
        return False
    known = phrases("names", "given_names")
    return 3 * sum(plain(str(key)).partition(" ")[0] in known for key in levels) >= len(levels)


def _is_spelled_freely(title: str, name: str, levels: Levels, blanks: int) -> bool:
    varied = sum(level.spellings > 1 for level in levels.values())
    return _MANY < len(levels) < 2 * varied and cell_count(levels) < 20 * len(levels)


_RULES: list[tuple[Callable[[str, str, Levels, int], bool], str]] = [
    (_is_redacted, "its answers were redacted"),
    (_is_write_in, 'it is named as a write-in for "Other"'),
    (_is_named_as_typed, "it is named as a write-in, and is mostly blank"),
    (_is_comment, "its name asks for a comment"),
    (_is_contact, "its name asks for contact details"),
    (_is_named_as_person, "its name asks for a person's name"),
    (_holds_given_names, "it holds personal names"),
    (_is_spelled_freely, "its many values were typed, each in several spellings"),
    (_is_written_unevenly, "it is mostly blank, and its phrases were typed in several styles"),
]
