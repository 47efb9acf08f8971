"""Columns that are not categories: ids, dates, addresses, free text and lists of choices."""

import datetime
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from catmc.schema.languages import pattern, phrases
from catmc.schema.words import Number, fold, name_words, number, tidy

_MONTH = (
    r"(?:j[aä]n|f[eé][bv]|m[aä]r|apr|ma[yig]|jun|jul|aug|sep|o[ck]t|nov|d[eé][cz]|avr|juin|juil|aoû"
    r"|ene|abr|ago|dic|setem|settem|outub|genn|giu|lug|ott|maart|mrt|mei)[a-zçéû]*\.?"
)
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:[a-z]{1,4})?(?:[+-][\d:]{1,5})?"
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    r"|(?:19|20)\d\d-(?:0\d|1[012])|(?:19|20)\d\d(?:0[1-9]|1[012])[0-3]\d"
    rf"|\d\d?(?:st|nd|rd|th|er|\.| de)?[- ]?{_MONTH}(?:,| de)?[- ]?\d{{2,4}}"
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
_GROUP_NAME = re.compile(
    r"school|class(?:room)?|cluster|psu|strat(?:um|a)|hospital|clinic|cent(?:er|re)|site|household"
    r"|hh|family|firm|company|village|team|store|teacher|doctor|litter|pid|hh?id|idno|seqn|caseno"
)
_CODE_NAME = re.compile(
    r"(?:^| )(?:state|county|country|region|district|province|municipality|birthplace|occupation"
    r"|industry|code|fips|isco|naics|nace|icd ?\d*|drg|cpt)$"
)
_COMPASS = {"north", "south", "east", "west", "central", "left", "right", "upper", "lower"}


def id_strength(name: str) -> int:
    """2 for a name that says it is an id, 1 for one that may ("subject"), and otherwise 0."""
    words = name_words(name)
    if len(words) < 30 and (_ID_NAME.search(words) or words in phrases("names", "postcode")):
        return 2
    return bool(_WHOLE_ID_NAME.fullmatch(words))


def why_identifiers(name: str, numbers: Sequence[Number]) -> str | None:
    """Return the reason why many numbers are labels, such as phone numbers, and not amounts."""
    if min(numbers) <= 100 or not all(isinstance(one, int) for one in numbers):
        return None
    if min(numbers) >= 10**7 and len(str(min(numbers))) == len(str(max(numbers))):
        rounded = sum(one % 100 == 0 for one in numbers)
        if 4 * rounded < len(numbers):
            return "its numbers are long, and all of one length"
    words = name_words(name)
    last = words.rpartition(" ")[2]
    named = last in phrases("names", "identifier") or last.endswith("nummer")
    if len(words) < 30 and (named or pattern("names", "contact").fullmatch(last)):
        return "its name says that its numbers are labels"
    return None


def named_as_date(name: str) -> bool:
    return re.search(r"\b(?:date|timestamp|dob)\b", name_words(name)) is not None


def are_months(numbers: Sequence[Number]) -> bool:
    """Say whether numbers are written as 202403, and span more than one year."""
    if min(numbers) < 190001 or max(numbers) > 210012 or len(numbers) < 6:
        return False
    return max(numbers) - min(numbers) > 12 and all(one % 100 in range(1, 13) for one in numbers)


def plain_kind(values: Sequence[Any]) -> str | None:
    """The kind that these distinct values show by their form alone, if any."""
    if any(isinstance(one, datetime.date | datetime.time | datetime.timedelta) for one in values):
        return "date"
    if any(isinstance(one, list | tuple | dict | set) for one in values):
        return "multi-select"
    if any(isinstance(one, bytes) and not one.decode("latin-1").isprintable() for one in values):
        return "id"
    texts = [fold(str(one)[:200]) for one in values[:200]]
    for kind, form in (("date", _DATE), ("id", _ADDRESS)):
        if 2 * sum(bool(form.fullmatch(text)) for text in texts) > len(texts):
            return kind
    return None


def is_multi_select(counts: Mapping[str, int]) -> bool:
    """Whether cells list several choices: "tea; milk" beside "milk"."""
    texts = list(counts)
    joining = sum(count for text, count in counts.items() if number(text) is None)
    if 20 * joining < sum(counts.values()):  # slips among numbers
        return False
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
    return _lists_with_spaces(texts)


def _lists_with_spaces(texts: Sequence[str]) -> bool:
    """Whether cells list option names with spaces between, as ODK and KoboToolbox write them."""
    if not all(re.fullmatch(r"[a-z0-9_ ]+", text) for text in texts):
        return False
    lists = [text.split() for text in texts]
    joined = [one for one in lists if len(one) > 1]
    options = {option for one in joined for option in one}
    # An option stands alone somewhere, or on either side of another; "very" does neither.
    free = {one[0] for one in lists if len(one) == 1}
    free |= {one[0] for one in joined} & {one[-1] for one in joined}
    repeated = any(len(set(one)) < len(one) for one in joined)  # as in the genotype "a a"
    fits = len(joined) >= 2 and len(options) >= 3 and not repeated and not options <= _COMPASS
    return fits and 4 * len(options & free) >= 3 * len(options)


def lists_codes(counts: Mapping[str, int]) -> bool:
    """Whether "1,3" lists the choices 1 and 3, and is not a number with a decimal comma."""
    texts = list(counts)
    if 20 * sum(count for text, count in counts.items() if "," in text) < sum(counts.values()):
        return False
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
    named = any(
        pattern("names", key).search(name_words(name)) for key in ("comment", "maybe_comment")
    )
    return "text" if 2 * len(once) >= len(texts) and named else None


def are_zero_padded(spellings: Sequence[Any]) -> bool:
    """Whether whole numbers are written with leading zeros, as codes are."""
    padded = any(
        isinstance(one, str) and one[:1] == "0" and one[:4].isdigit() and len(one) > 3
        for one in spellings
    )
    return padded and all(str(one).strip().isdigit() for one in spellings)


def coded_kind(name: str, numbers: Sequence[Number], cells: int) -> str | None:
    """The kind of many whole numbers that, by the column's name, stand for groups or categories."""
    words = name_words(name)
    group, code = _GROUP_NAME.fullmatch(words), _CODE_NAME.search(words)
    if not (group or code) or not all(isinstance(one, int) and one >= 0 for one in numbers):
        return None
    if code:
        return "nominal?" if len(numbers) <= 100 and cells >= 3 * len(numbers) else "id"
    # Years of school, or days in hospital, start at 0 or 1 and are few.
    return "id" if min(numbers) > 100 or (min(numbers) > 0 and len(numbers) > 30) else None


def are_measured(numbers: Sequence[Number], counts: Sequence[int]) -> bool:
    """Whether a few distinct numbers are measurements, of which more rows would bring new ones."""
    decimals = any(2 * one % 1 for one in numbers)
    if len(numbers) < 8:
        return len(numbers) >= 5 and max(counts) == 1 and (decimals or max(numbers) > 100)
    steps = {round(later - earlier, 6) for earlier, later in pairwise(sorted(numbers))}
    if len(steps) == 1:
        return max(counts) == 1 and (decimals or max(numbers) > 100)
    small = min(numbers) >= -10 and max(numbers) <= 20
    return decimals or (not small and 2 * len(numbers) > sum(counts))


def are_serial(numbers: Sequence[Number]) -> bool:
    """Whether numbers that never repeat, in order of appearance, name the rows."""
    if not all(isinstance(one, int) and one >= 0 for one in numbers):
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
