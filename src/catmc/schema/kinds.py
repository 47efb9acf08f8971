"""Columns that are not categories: ids, dates, addresses, free text and lists of choices."""

import datetime
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from catmc.schema.words import Number, fold, tidy

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:[a-z]{1,4})?(?:[+-][\d:]{1,5})?"
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    r"|(?:19|20)\d\d-(?:0\d|1[012])|(?:19|20)\d\d(?:0[1-9]|1[012])[0-3]\d"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[- ]?{_MONTH},?[- ]?\d{{2,4}}"
    rf"|{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{2,4}})(?:,?[ t]{_TIME})?|{_TIME}"
)
_ADDRESS = re.compile(
    r"[^@\s]+@[^@\s]+|(?:https?://|www\.)\S+|\d{1,3}(?:\.\d{1,3}){3}"
    r"|\+\d[\d ()-]{7,}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|[0-9a-f-]{32,}"
)
_SERIAL = re.compile(r"(?=.*\d)[\w#./-]{2,}")
_ID_NAME = re.compile(
    r"^id |(?:^| )(?:id|uuid|guid|identifier|e ?mail|phone|zip|zipcode|postcode|ssn|mrn"
    r"|(?:first|last|full|user|sur) ?name|(?:case|user|resp|respondent|record|subject)id)"
    r"(?: address| number| no| code| \d+)?$"
)
_WHOLE_ID_NAME = re.compile(
    r"name|index|#|unnamed 0|(?:respondent|participant|subject|patient|case|record|user|student)"
    r"(?: (?:no|nr|number|code|name))?"
)
_TEXT_NAME = re.compile(r"\b(?:comments?|notes?|remarks?|feedback|text|specify|open ended)\b")


@lru_cache(maxsize=1)
def _words(name: str) -> str:
    """Both "RespondentID" and "respondent_id" as "respondent id"."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]|_", " ", name))


def id_strength(name: str) -> int:
    """2 for a name that says it is an id, 1 for one that may ("subject"), and otherwise 0."""
    words = _words(name)
    return (
        2 if len(words) < 30 and _ID_NAME.search(words) else bool(_WHOLE_ID_NAME.fullmatch(words))
    )


def named_as_date(name: str) -> bool:
    return re.search(r"\b(?:date|timestamp|dob)\b", _words(name)) is not None


def plain_kind(values: Sequence[Any]) -> str | None:
    """The kind that these distinct values show by their form alone, if any."""
    if any(isinstance(one, datetime.date | datetime.time | datetime.timedelta) for one in values):
        return "date"
    if any(isinstance(one, list | tuple | dict | set) for one in values):
        return "multi-select"
    if any(isinstance(one, bytes) and not one.decode("latin-1").isprintable() for one in values):
        return "id"
    texts = [fold(str(one)[:200]) for one in values[:200]]
    for kind, pattern in (("date", _DATE), ("id", _ADDRESS)):
        if 2 * sum(bool(pattern.fullmatch(text)) for text in texts) > len(texts):
            return kind
    return None


def is_multi_select(texts: Sequence[str]) -> bool:
    """Whether cells list several choices: "tea; milk" beside "milk"."""
    for separator in ";|,\n":
        joined = sum(separator in text for text in texts)
        if not joined:
            continue
        lists = [[fold(piece) for piece in text.split(separator)] for text in texts]
        lists = [[piece for piece in pieces if piece] for pieces in lists]
        firsts = {pieces[0] for pieces in lists if pieces}
        # "Yes, often" beside "Yes, rarely" is no list: its pieces never change places.
        reordered = sum(
            not firsts.isdisjoint(set(pieces[1:]) - set(pieces[:1])) for pieces in lists
        )
        if len(set(map(len, lists))) == 1:
            if reordered and separator != "|" and all(len(set(one)) == len(one) for one in lists):
                return True
        elif 3 * reordered >= joined or (separator in ";|" and 3 * joined >= len(texts)):
            return True
    return False


def lists_codes(texts: Sequence[str]) -> bool:
    """Whether "1,3" lists the choices 1 and 3, and is not a number with a decimal comma."""
    pairs = [tidy(text).split(",") for text in texts if "," in text]
    singles = {tidy(text) for text in texts if "," not in text}
    if not pairs or not all(one.isdigit() and len(one) < 3 for pair in pairs for one in pair):
        return False
    if any(len(pair) > 2 for pair in pairs):
        return True
    rising = all(int(low) < int(high) for low, high in pairs)
    return rising and any(high != "5" and high in singles for _, high in pairs)


def unrepeated_kind(name: str, texts: Sequence[str], counts: Sequence[int]) -> str | None:
    """The kind, id or text, of levels that too seldom repeat to be categories."""
    once = [text for text, count in zip(texts, counts, strict=True) if count == 1]
    cells = sum(counts)
    if not once:
        return None
    words = sum(len(text.split()) for text in once) / len(once)
    serials = all(_SERIAL.fullmatch(tidy(text)) for text in once)
    if len(once) == cells:
        if cells >= 4 or words >= (2 if cells > 2 else 4) or (serials and cells >= 2):
            return "id" if words < 2 else "text"
    elif 2 * len(once) > cells and len(once) >= 8:
        return "id" if serials else "text"
    if len(once) >= 0.7 * len(texts) and words >= 3 and (len(once) >= 8 or 2 * len(once) > cells):
        return "text"
    return "text" if 2 * len(once) >= len(texts) and _TEXT_NAME.search(_words(name)) else None


def numbers_are_ids(numbers: Sequence[Number], spellings: Sequence[Any], repeat: bool) -> bool:
    """Whether distinct numbers, in order of appearance, name the rows and measure nothing."""
    if not all(isinstance(one, int) and one >= 0 for one in numbers):
        return False
    if any(isinstance(one, str) and re.match(r"0\d{3}", one) for one in spellings):
        return True
    if repeat:
        return False
    if len({len(str(one)) for one in numbers}) == 1 and numbers[0] >= 1000 and len(numbers) <= 20:
        return True
    if min(numbers) >= 10**6 and len({len(str(one)) for one in numbers}) == 1:
        return True
    steps = [later - earlier for earlier, later in pairwise(numbers)]
    if len(numbers) >= 8 and (min(steps) > 0 or max(steps) < 0):
        return True
    return (
        len(numbers) >= 2 and min(numbers) > 100 and max(numbers) - min(numbers) < 2 * len(numbers)
    )
