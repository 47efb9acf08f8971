"""The order of text levels, where their words give one: answer scales, ranges and grades."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from catmc.schema.languages import entries, numbered, pattern, phrases, plain, split

Ranks = list[tuple[float, ...]] | None

_PLAIN_STRENGTH = 5
_MOST_POINTS = 12  # of a scale of grades, or one with an option that is off it
_ROMAN = {one: n for n, one in enumerate(["0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii"])}


class OffScale(NamedTuple):
    """The one option that is no point of a scale."""

    position: int
    answers: bool  # it is an answer of its own, such as "Crew", and no way out, such as "Other"


@lru_cache(maxsize=1 << 12)
def known_order(labels: tuple[str, ...]) -> tuple[int, ...] | None:
    """Return the labels' positions from low to high, or None if their words give no order."""
    if len(labels) < 2 or max(map(len, labels)) > 100:
        return None
    texts = [plain(label) for label in labels]
    for reader in (_ladder, _strengths, _bracketed, _amounts, _grades, _lettered, _framed):
        ranks = reader(texts)
        if ranks is not None and len(set(ranks)) == len(ranks):
            return tuple(sorted(range(len(ranks)), key=ranks.__getitem__))
    return None


@lru_cache(maxsize=1 << 12)
def off_scale_option(labels: tuple[str, ...]) -> OffScale | None:
    """Return the option without which three or more labels have an order, if there is one."""
    if not 3 < len(labels) <= _MOST_POINTS + 1 or known_order(labels):
        return None
    odd = [k for k in range(len(labels)) if known_order(labels[:k] + labels[k + 1 :])]
    ways_out = [k for k in odd if _is_way_out(plain(labels[k]))]
    if len(ways_out) == 1:
        return OffScale(ways_out[0], False)
    if len(odd) != 1:
        return None
    # A label with a number, or with the scale's own word, is a point whose place is unknown.
    terms = [set(re.findall(r"\w{4,}|\d", re.sub(r"\d", "0", plain(one)))) for one in labels]
    own = terms.pop(odd[0])
    return None if any(own & other for other in terms) else OffScale(odd[0], True)


def _is_way_out(text: str) -> bool:
    negated = " " in text and pattern("answers", "negations").search(text)
    return bool(negated or pattern("answers", "other").match(text) or text.startswith("unsure"))


def _stem(text: str) -> str:
    """Return a phrase without the endings of gender and number: "muy buenas" as "muy bueno"."""
    return re.sub(r"(?<=[a-z]{3})[aeo]s?\b", "", text)


@cache
def _ladders() -> list[dict[str, int]]:
    return [
        {_stem(phrase): height for height, rung in enumerate(ladder) for phrase in split(rung)}
        for ladders in entries("scales", "ladders")
        for ladder in ladders
    ]


@lru_cache(maxsize=1 << 14)
def _heights(text: str) -> dict[int, int]:
    """Return a text's height on each ladder that has it."""
    bare = pattern("scales", "fillers").sub("", re.sub(r"\(\D*\)", "", text)).strip()
    first = bare.partition(" or ")[0]  # as in "Rarely or never"
    return {
        index: rungs[stem]
        for stem in (_stem(first), _stem(bare), _stem(text), _stem(text.replace(",", "")))
        for index, rungs in enumerate(_ladders())
        if stem in rungs
    }


def _ladder(texts: Sequence[str]) -> Ranks:
    """Rank phrases that one of the listed scales holds."""
    for index in _heights(texts[0]):
        if all(index in _heights(text) for text in texts):
            heights = [_heights(text)[index] for text in texts]
            if len(set(heights)) == len(heights):
                return [(height,) for height in heights]
    return None


def _framed(texts: Sequence[str]) -> Ranks:
    """Rank phrases of a listed scale without the words that they share: "Mild pain"."""
    if not 3 <= len(texts) <= _MOST_POINTS:
        return None
    uses = Counter(word for text in texts for word in set(text.split()))
    frame = {word for word, count in uses.items() if count >= max(3, len(texts) - 1)}
    if not frame:
        return None
    return _ladder([" ".join(one for one in text.split() if one not in frame) for text in texts])


def _lettered(texts: Sequence[str]) -> Ranks:
    """Rank stars by their count, and labels that have an order once "a." or "b)" is dropped."""
    if len(marks := set("".join(texts))) == 1 and marks <= set("*★☆$+"):
        return [(len(text),) for text in texts]
    if not all(re.match(r"\(?[a-j][.)] ", text) for text in texts):
        return None
    order = known_order(tuple(text.partition(" ")[2] for text in texts))
    return None if order is None else [(order.index(place),) for place in range(len(texts))]


def _strengths(texts: Sequence[str]) -> Ranks:
    """Rank degrees of one word or of its opposite: "Strongly disagree", "Yes, somewhat rude"."""
    if len(texts) > _MOST_POINTS:
        return None
    parts = [_degree(text) for text in texts]
    words = {word for word, _ in parts if word}
    if not 0 < len(words) <= 2:
        return None
    signs = dict.fromkeys(words, 1)
    if len(words) == 2:
        low = next((a for a in words for b in words if _is_opposite(a, b)), None)
        if low is None:
            return None
        signs[low] = -1
    elif re.match("dis|un(?!der)", next(iter(words))):
        signs = dict.fromkeys(words, -1)
    return [(signs.get(word, 0) * strength,) for word, strength in parts]


@lru_cache(maxsize=1 << 14)
def _degree(text: str) -> tuple[str, float]:
    """Return a label's word and how strongly it holds; for the middle, no word."""
    neither = pattern("scales", "neither").search(text)
    first = re.split("[;/] ?", text)[0]  # as in "Neutral; no opinion"
    both = re.fullmatch(r"(\w+) (.+),? \1 \w+\2", text)  # "not happy, not unhappy"
    if (
        neither
        or both
        or not phrases("scales", "middle").isdisjoint([text.replace(",", ""), first])
    ):
        return "", 0
    text = re.sub(r"^(?:yes|no|ja|nein|oui|non|si|sim|nao|nee), ", "", text)
    text = re.sub(r"^(not|pas) (\w+(?: \w+)?) (at all|du tout)$", r"\1 \3 \2", text)
    found = pattern("scales", "strengths").search(text)
    strength = numbered("scales", "strengths")[found[0]] if found else _PLAIN_STRENGTH
    text = pattern("scales", "strengths").sub("", text, count=1)
    word, denied = pattern("scales", "negators").subn("", text, count=1)
    if not word.strip():  # a degree of nothing is a word of its own
        return text or "?", strength
    return " ".join(word.split()), -strength if denied else strength


def _is_opposite(low: str, high: str) -> bool:
    prefixed = any(low == prefix + high for prefix in phrases("scales", "opposing_prefixes"))
    return prefixed or f"{low}/{high}" in phrases("scales", "opposites")


def _bracketed(texts: Sequence[str]) -> Ranks:
    """Rank labels that end in their number, beside bare numbers: 4, "Superb (5)"."""
    ranks: list[tuple[float, ...]] = []
    space = r"| (\d+)" * (sum(map(str.isdigit, texts)) >= 2)  # "Poor 1" beside 2 and 3
    form = rf"([+-]?\d+)|\D+(?:[(\[]([+-]?\d+)[)\]]| ?[=:] ?(\d+)| - (\d+){space})"
    for text in texts:
        found = re.fullmatch(form, text)
        if found is None:
            return None
        ranks.append((int(found[found.lastindex or 0]),))
    return ranks


def _grades(texts: Sequence[str]) -> Ranks:
    """Rank steps that share a short prefix or a word such as "stage": G1, G2, G3; I, II, III."""
    found = [re.fullmatch(r"([a-z]{1,2} ?)(\d|1\d)|([a-z]+ |)(0|[iv]+)", one) for one in texts]
    parts = [(one[1] or one[3], one[2] or one[4]) for one in found if one]
    if not 3 <= len(parts) == len(texts) <= _MOST_POINTS or len({one for one, _ in parts}) > 1:
        return None
    prefix = parts[0][0].strip()
    steps = [int(step) if step.isdigit() else _ROMAN.get(step, 99) for _, step in parts]
    known = len(prefix) <= 2 or prefix in phrases("scales", "leading")
    return [(step,) for step in steps] if known and max(steps) <= len(steps) + 1 else None


@cache
def _amount_pattern() -> re.Pattern[str]:
    return re.compile(rf"\d+(?:[.,]\d+)*k?|{pattern('scales', 'counts').pattern}")


def _amounts(texts: Sequence[str]) -> Ranks:
    """Rank counts and ranges: "Twice", "18-29", "> 60", "lt $1000", "5 = Always"."""
    units, counts = pattern("scales", "units"), numbered("scales", "counts")
    below, above = pattern("scales", "below"), pattern("scales", "above")
    texts = [_with_count(text) for text in texts]
    timed = all(units.search(text) or counts.get(text) == 0 for text in texts)
    ranks: list[tuple[float, ...]] = []
    for text in texts:
        found = _amount_pattern().search(text)
        if found is None and above.fullmatch(text):
            ranks.append((float("inf"),))
            continue
        if found is None or not _may_lead(text[: found.start()]):
            return None
        if re.match(r"[a-z]{1,2}\d|[a-z]\b", text[found.end() :]):  # a code such as 3b or 7f21
            return None
        amounts = [_amount(one) for one in _amount_pattern().findall(text)]
        if text[:1] == "-" and re.match(r"-\d+ ?(?:$|[=:(]|to )", text):
            ranks.append((-amounts[0], 0))
            continue
        if timed and (unit := units.search(text)):
            is_rate = pattern("scales", "rates").search(text)
            amounts[0] *= numbered("scales", "units")[unit[0]] ** (-1 if is_rate else 1)
        low = re.search("<|≤|^-", text) or below.search(text)
        high = re.search(r">|≥|\+", text) or above.search(text)
        ranks.append((amounts[0], -1 if low else 1 if high else 0, *amounts[1:]))
    return ranks


@lru_cache(maxsize=1 << 14)
def _with_count(text: str) -> str:
    """Spell out the count that a phrase implies: "monthly" as "once a month"."""
    for table in entries("scales", "implied"):
        for meaning, listed in table.items():
            for phrase in split(listed):
                if phrase in text:
                    text = re.sub(rf"(?<![\w-]){phrase}\b", meaning, text)
    return text


def _may_lead(text: str) -> bool:
    """Say whether a text may stand before the number of a range."""
    for key in ("below", "above", "leading"):
        text = pattern("scales", key).sub("", text) if text else text
    return not any(map(str.isalpha, text))


def _amount(text: str) -> float:
    if not text[0].isdigit():
        return numbered("scales", "counts")[text]
    digits = re.sub(r"[.,](?=\d{3}(?!\d))", "", text.rstrip("k")).replace(",", ".")
    whole, _, fraction = digits.partition(".")
    return float(f"{whole}.{fraction.replace('.', '')}") * (1000 if text[-1] == "k" else 1)
