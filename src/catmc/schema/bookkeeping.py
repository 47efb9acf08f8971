"""Columns about a response and not from the respondent: an export's own, weights and places."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from catmc.data.columns import Column
from catmc.schema import words


class _Tool(NamedTuple):
    """The names that a survey tool gives its own columns, in lower case."""

    name: str
    telling: str  # no question is named so, and one of them shows that the tool wrote the table
    plain: str  # its own only beside a telling one


_TOOLS = [
    _Tool(
        "Qualtrics",
        r"duration \(in seconds\)|duration\W+in.seconds\W?|duration_+in_seconds_?|recorded ?date"
        r"|response ?set|distribution ?channel|user ?language|external ?(?:data ?)?reference"
        r"|location ?(?:latitude|longitude|accuracy)|recipient ?(?:(?:first|last) ?name|email)"
        r"|q_(?:recaptcha|relevantid|totalduration|ballotbox|datapolicy|duplicate)\w*",
        r"status|progress|finished|response type|.*_do(?:_\w+)?|.*_(?:first click|last click"
        r"|page submit|click count|browser|version|operating system|resolution)",
    ),
    _Tool(
        "LimeSurvey",
        r"submitdate|last ?page|start ?language|interviewtime|date last action",
        r"seed|token|access code|ipaddr|refurl|referrer url|datestamp|total time|grouptime\d+"
        r"|(?:group|question) time:.*|[a-z]+\d\w*time",
    ),
    _Tool(
        "REDCap",
        r"redcap_\w+|repeat (?:instrument|instance)|\w+___\w+|complete\?(?: \(\d+\))?",
        r"\w+_complete|\w+_timestamp|survey (?:identifier|timestamp)",
    ),
    _Tool(
        "KoboToolbox",
        r"_(?:uuid|submission_time|validation_status|submitted_by|xform_id\w*|parent_\w+)"
        r"|_?_version__?\w*|meta[/-]\w+",
        r"start|end|today|deviceid|username|simserial|subscriberid|audit\w*"
        r"|_(?:id|index|status|notes|tags|duration|submission_\w+)"
        r"|_.*_(?:latitude|longitude|altitude|precision)",
    ),
    _Tool("SurveyMonkey", r"collector[ _]?id", r"custom[ _]data(?: \d+)?|custom_\d+"),
]
_TELLING = [re.compile(tool.telling) for tool in _TOOLS]
# REDCap's checkboxes are answers. Its events and sites say much about the answers.
_INFORMS = re.compile(r"redcap_(?:event_name|data_access_group)")
_ANSWERS = re.compile(r"\w+___\w+")
_WEIGHT = re.compile(
    r"(?:p|d|f|a|i|an|ps|psp|per|hh|fnl|final|tot|rep|samp|svy|pop|base|ip)(?:weight|wght|wgt|wt)\d*"
    r"|(?:survey|sampl(?:e|ing)|design|post ?strat\w*|population|person|household|final|analysis"
    r"|replicate|raking|raked|calibrat\w+|probability|expansion) (?:weight|wght|wgt|wt|factor)s?"
    r"(?: ?\d+)?|(?:survey|sample|sampling|design)(?:weight|wgt|wt)|pwgtp\d*|llcpwt|wtfa(?: \w+)?"
    r"|(?:weight|wgt|wt) (?:survey|sampl\w+|design|pop\w*|hh|household|person)|wt final"
    r"|factor (?:de )?exp\w*|fexp|peso amostral|pond\d*|poids de sondage"
    r"|wtss\w*|wt(?:int|mec)\w+|w fst\w+|ipt?w|gewichtung\w*|pondera\w+|weegfactor"
)
_MAYBE_WEIGHT = re.compile(r"(?:^| )(?:weights?|wt|w|wgt|wght|gewicht|poids|peso)(?: ?\d*$| )")
_BODY = re.compile(r"hgt|height|ht|bmi")
_PLACE = re.compile(r"(?:^| )(?:latitude|longitude)$|^(?:gps |geo )?(?:lat|lon|lng)$")


def export_columns(names: Sequence[Any]) -> dict[Any, str]:
    """Return the columns that a survey tool added, each with the reason."""
    lowered = {name: name.strip().lower() for name in names if isinstance(name, str)}
    found: dict[Any, str] = {}
    for tool, telling in zip(_TOOLS, _TELLING, strict=True):
        if any(map(telling.fullmatch, lowered.values())):
            own = re.compile(f"{tool.telling}|{tool.plain}")
            found |= {
                name: f"the column is {tool.name}'s own"
                for name, text in lowered.items()
                if own.fullmatch(text) and not _ANSWERS.fullmatch(text)
            }
    return found


def informs(name: Any) -> bool:
    """Say whether a tool's own column should inform the fit."""
    return _INFORMS.fullmatch(str(name).lower()) is not None


def is_survey_weight(name: Any, column: Column, names: Iterable[Any]) -> bool:
    """Say whether a column of numbers weights the rows.

    A name such as "weight" may be a body's, so then its values must average 1. "wgt" is a survey's
    unless a height stands beside it.
    """
    text = words.name_words(name)
    titles = (text, words.name_words(column.notes.title))
    if column.notes.measure == "weight" or any(map(_WEIGHT.fullmatch, titles)):
        return True
    if not _MAYBE_WEIGHT.search(text):
        return False
    if re.fullmatch(r"wgh?t ?\d*", text):
        return not any(_BODY.fullmatch(str(other).lower()) for other in names)
    values = np.array(words.amounts(column.sample), float)
    known = np.isfinite(values) & (column.counts[: len(values)] > 0)
    values, counts = values[known], column.counts[: len(known)][known]
    if not (values % 1).any():
        return False
    return bool(values.min() >= 0 and abs(np.average(values, weights=counts) - 1) < 0.1)


def is_coordinate(name: Any) -> bool:
    """Say whether a column's name is that of a latitude or a longitude."""
    return _PLACE.search(words.name_words(name)) is not None
