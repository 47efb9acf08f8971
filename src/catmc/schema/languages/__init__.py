"""The words that questionnaires use, from one TOML file a language. `en.toml` explains the keys.

A table may mix languages, so the files are merged. Case, accents and apostrophes do not count.
"""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib import resources
from typing import Any

_MARKS = str.maketrans("\u2018\u2019\u2013\u2014\u2212_", "''--- ")


@lru_cache(maxsize=1 << 16)
def plain(text: str) -> str:
    """Return the text in lower case, without accents, apostrophes in words or a last full stop."""
    if not text.isascii():
        text = "".join(
            one for one in unicodedata.normalize("NFKD", text) if not unicodedata.combining(one)
        )
    text = " ".join(text.translate(_MARKS).casefold().split()).strip('" ').rstrip(".")
    return re.sub(r"(?<=[a-z])'(?=[a-z])", "", text) if "'" in text else text


def split(phrases: str) -> list[str]:
    """Return the phrases of a comma-separated list."""
    return [plain(phrase) for phrase in phrases.split(",") if phrase.strip()]


@cache
def _files() -> list[dict[str, Any]]:
    files = [one for one in resources.files(__name__).iterdir() if one.name.endswith(".toml")]
    files.sort(key=lambda one: (one.name != "en.toml", one.name))
    return [tomllib.loads(one.read_text("utf-8")) for one in files]


def entries(section: str, key: str) -> list[Any]:
    """Return each language's entry, English first."""
    return [file[section][key] for file in _files() if key in file[section]]


@cache
def phrases(section: str, key: str) -> frozenset[str]:
    """Return the phrases that any language lists under a key."""
    return frozenset(phrase for entry in entries(section, key) for phrase in split(entry))


@cache
def numbered(section: str, key: str) -> dict[str, float]:
    """Return the number of each phrase, from tables that list phrases by number."""
    return {
        phrase: float(number)
        for entry in reversed(entries(section, key))
        for number, listed in entry.items()
        for phrase in split(listed)
    }


@cache
def pattern(section: str, key: str) -> re.Pattern[str]:
    """Return a pattern for any phrase under a key, as whole words and the longest first."""
    table = isinstance(entries(section, key)[0], dict)
    listed = numbered(section, key).keys() if table else phrases(section, key)
    choices = "|".join(map(re.escape, sorted(listed, key=lambda one: (-len(one), one))))
    return re.compile(rf"(?<![a-z])(?:{choices})(?![a-z])")
