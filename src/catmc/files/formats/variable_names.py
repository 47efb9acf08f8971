"""Variable names that SPSS, Stata and SAS accept."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple


class _Rules(NamedTuple):
    illegal: str  # a pattern for characters
    reserved: str  # a pattern for whole names
    most_bytes: int
    cased: bool = False  # q1 and Q1 are two names
    ascii: bool = False


_SPSS_WORDS = "(?i:all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with)"
_STATA_WORDS = r"_(all|b|coef|cons|n|N|pi|pred|rc|se|skip|mi_.*)|byte|double|float|if|in|int|long"
_RULES = {
    "spss": _Rules(r"[^\w.@#$]", _SPSS_WORDS, 64),
    "spss portable": _Rules(r"\W", _SPSS_WORDS, 8, ascii=True),
    "stata": _Rules(r"\W", rf"{_STATA_WORDS}|str(L|\d.*)|using|with", 32, cased=True),
    "sas transport": _Rules(r"\W", "(?i:_(n|error|numeric|character|all)_)", 32, ascii=True),
}


def legal_names(names: Sequence[str], program: str) -> list[str]:
    """Return distinct legal names. One that is legal stays, unless an earlier one has taken it."""
    rules = _RULES[program]
    fold = str if rules.cased else str.casefold
    wanted = [_legal(name, program) for name in names]
    taken: set[str] = set()
    tried: dict[str, int] = {}
    for place in sorted(range(len(names)), key=lambda place: wanted[place] != names[place]):
        stem = wanted[place]
        while fold(wanted[place]) in taken:
            tried[stem] = tried.get(stem, 1) + 1
            end = f"_{tried[stem]}"
            wanted[place] = cut(stem, rules.most_bytes - len(end)) + end
        taken.add(fold(wanted[place]))
    return wanted


def cut(text: str, most_bytes: int) -> str:
    """Return as many whole characters as fit in this many bytes of UTF-8."""
    return text.encode()[:most_bytes].decode(errors="ignore")


def _legal(name: str, program: str) -> str:
    rules = _RULES[program]
    plain = unicodedata.normalize("NFKD" if rules.ascii else "NFKC", name)
    plain = plain.encode("ascii", "ignore").decode() if rules.ascii else plain
    if re.search(rules.illegal, plain):
        plain = re.sub(f"{rules.illegal}+", "_", plain).strip("_")
    underscored = plain[:1] == "_" and not program.startswith("spss")
    if not (plain[:1].isalpha() or underscored) or re.fullmatch(rules.reserved, plain):
        plain = f"v{plain}" if not plain[:1].isalpha() else f"v_{plain}"
    plain = cut(plain, rules.most_bytes).rstrip(".")
    plain = f"v_{plain}" if re.fullmatch(rules.reserved, plain) else plain
    return plain.upper() if program == "spss portable" else plain
