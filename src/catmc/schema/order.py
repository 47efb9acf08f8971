"""The order of text levels, where their words give one: answer scales and ranges."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from catmc.schema.words import fold

Rank = tuple[float, ...]

# Each ladder runs from low to high; a bar separates its rungs, and a comma the words of a rung.
_LADDERS = [
    "no,n,false,f,nay,absent,negative,fail,nein,non|maybe,not sure,unsure"
    "|yes,y,true,t,yea,aye,present,positive,pass,ja,oui,si,sí",
    "never,not at all,none of the time|almost never,hardly ever,very rarely"
    "|rarely,seldom,a little of the time|once in a while,occasionally,several days"
    "|sometimes,some of the time|about half the time,half the time|fairly often"
    "|often,frequently,more than half the days|usually,most of the time"
    "|very often,very frequently|almost always,nearly always,nearly every day"
    "|always,all the time,all of the time",
    "never|less than once a year|once a year or less,once a year,yearly,annually"
    "|a few times a year,several times a year|less than once a month,less than monthly"
    "|once a month or less,once a month,monthly"
    "|a few times a month,a few times per month,several times a month|once a week,weekly"
    "|a few times a week,a few times per week,several times a week|almost every day"
    "|daily,every day,once a day|several times a day",
    "terrible,awful|very poor,very bad|poor,bad|below average"
    "|fair,average,ok,okay,acceptable,neutral|above average|good|very good|excellent|outstanding",
    "none,absent,no,normal|very low,minimal|low,mild,slight|medium,moderate,mid,middle,average"
    "|moderately severe|high,severe|very high,very severe|extreme,critical",
    "none,not at all,nothing|very little|a little,a little bit,slightly|some,somewhat"
    "|moderately,a moderate amount|quite a bit|a lot,much,very|very much,a great deal|extremely",
    "xs,extra small,tiny|s,small|m,medium|l,large,big|xl,extra large,huge|xxl",
    "definitely not|probably not|might or might not,maybe,possibly,not sure,unsure"
    "|probably,probably yes|definitely,definitely yes",
    "much worse|worse|somewhat worse,slightly worse|same,the same,about the same,no change"
    "|somewhat better,slightly better|better|much better",
    "beginner,novice|intermediate|advanced|expert",
    "none,no schooling|primary,primary school,elementary"
    "|less than high school,less than high school degree,some high school"
    "|secondary,high school,high school degree,high school diploma,high school graduate"
    "|some college,some college or associate degree|associate,associate degree"
    "|bachelor,bachelors,bachelor's,bachelor degree,bachelor's degree,college graduate"
    "|master,masters,master's,master's degree,graduate degree,postgraduate"
    "|phd,doctorate,doctoral degree",
]
_RUNGS = [
    {word: height for height, rung in enumerate(ladder.split("|")) for word in rung.split(",")}
    for ladder in _LADDERS
]
_STRENGTHS = {
    "not at all": 0,
    "not very": 0.5,
    "not too": 0.5,
    "not so": 0.5,
    "slightly": 1,
    "a little": 1,
    "mildly": 1,
    "somewhat": 2,
    "tend to": 2,
    "moderately": 3,
    "fairly": 3,
    "pretty": 3,
    "quite": 4,
    "mostly": 4,
    "very": 6,
    "highly": 6,
    "strongly": 6,
    "extremely": 7,
    "completely": 7,
    "totally": 7,
}
_PLAIN_STRENGTH = 5
_STRENGTH = re.compile(rf"\b(?:{'|'.join(_STRENGTHS)})\b")
_MIDDLE = re.compile(r"neither\b.*|neutral|undecided|no opinion|not sure|unsure|moderate|mixed")
_OPPOSITES = {"oppose": "support", "difficult": "easy", "bad": "good", "false": "true"}
_OPPOSITES |= {"liberal": "conservative", "negative": "positive"}
_COUNTS = "zero one two three four five six seven eight nine ten eleven twelve"
_COUNT_WORDS = {word: count for count, word in enumerate(_COUNTS.split())}
_COUNT_WORDS |= {"none": 0, "never": 0, "once": 1, "twice": 2}
_AMOUNT = re.compile(rf"\d+(?:[.,]\d+)*k?|\b(?:{'|'.join(_COUNT_WORDS)})\b")
_BELOW = re.compile(r"<|≤|^-|\b(?:under|below|less|fewer|up to|younger)\b")
_ABOVE = re.compile(r">|≥|\+|\b(?:over|above|more|older|greater)\b")
_LEAD = re.compile(
    r"(?:[\W_]|under|below|over|above|than|less|fewer|more|up to|from|between|about|at least"
    r"|aged?|stage|grade|level|year|usd|eur|gbp)*"
)
_UNITS = {"minute": 1, "hour": 60, "day": 1440, "week": 10080, "month": 43830, "year": 525960}
_UNIT = re.compile(rf"\b({'|'.join(_UNITS)})s?\b")


@lru_cache(maxsize=1 << 12)
def known_order(labels: tuple[str, ...]) -> tuple[int, ...] | None:
    """The positions of the labels from low to high, or None if their words give no order."""
    if len(labels) < 2 or max(map(len, labels)) > 100:
        return None
    texts = [fold(label).rstrip(".") for label in labels]
    readers: list[Callable[[Sequence[str]], list[Rank] | None]] = [_ladder, _strengths, _amounts]
    for reader in readers:
        ranks = reader(texts)
        if ranks is not None and len(set(ranks)) == len(ranks):
            return tuple(sorted(range(len(ranks)), key=ranks.__getitem__))
    return None


def _ladder(texts: Sequence[str]) -> list[Rank] | None:
    for rungs in _RUNGS:
        if all(text in rungs for text in texts):
            return [(rungs[text],) for text in texts]
    return None


def _strengths(texts: Sequence[str]) -> list[Rank] | None:
    """Degrees of one word or of its opposite: "Strongly disagree", "Yes, somewhat rude"."""
    parts: list[tuple[str, float]] = []
    for text in texts:
        text = re.sub(r"^(?:yes|no), ", "", text)
        text = re.sub(r"^not (\w+) at all$", r"not at all \1", text)
        found = _STRENGTH.search(text)
        strength = _STRENGTHS[found[0]] if found else _PLAIN_STRENGTH
        word = " ".join(_STRENGTH.sub("", text, count=1).split())
        if word.startswith("not "):
            word, strength = word[4:], 0
        parts.append(("", 0) if _MIDDLE.fullmatch(text) else (word, strength + 1))
    words = {word for word, _ in parts if word}
    if not 0 < len(words) <= 2:
        return None
    signs = dict.fromkeys(words, 1)
    if len(words) == 2:
        low = next((a for a in words for b in words if _is_opposite(a, b)), None)
        if low is None:
            return None
        signs[low] = -1
    elif re.match("dis|un", next(iter(words))) and not next(iter(words)).startswith("understand"):
        signs = dict.fromkeys(words, -1)
    if len(words) == 1 and any(not word for word, _ in parts):  # "Not useful" lies below "Neutral"
        parts = [(word, strength - 2 if 0 < strength < 2 else strength) for word, strength in parts]
    return [(signs.get(word, 0) * strength,) for word, strength in parts]


def _is_opposite(low: str, high: str) -> bool:
    return _OPPOSITES.get(low) == high or low in [p + high for p in ("dis", "un", "in", "im", "ir")]


def _amounts(texts: Sequence[str]) -> list[Rank] | None:
    """Counts and ranges: "Twice", "18-29", "> 60", "$0 - $24,999", "5 = Always"."""
    timed = all(_UNIT.search(text) or text in ("never", "none") for text in texts)
    ranks: list[Rank] = []
    for text in texts:
        found = _AMOUNT.search(text)
        if found is None or not _LEAD.fullmatch(text[: found.start()]):
            return None
        if re.match(r"[a-z]{1,2}\d|[a-z]\b", text[found.end() :]):  # a code such as 3b or 7f21
            return None
        amounts = [_amount(one) for one in _AMOUNT.findall(text)]
        if text[:1] == "-" and re.match(r"-\d+ ?(?:$|[=:(]|to )", text):
            ranks.append((-amounts[0], 0))
            continue
        unit = _UNIT.search(text) if timed else None
        if unit:
            is_rate = re.search(rf"(?:once|twice|times?) (?:a|per) {unit[1]}", text)
            amounts[0] *= _UNITS[unit[1]] ** (-1 if is_rate else 1)
        side = -1 if _BELOW.search(text) else 1 if _ABOVE.search(text) else 0
        ranks.append((amounts[0], side, *amounts[1:]))
    return ranks


def _amount(text: str) -> float:
    if text in _COUNT_WORDS:
        return _COUNT_WORDS[text]
    digits = re.sub(r"[.,](?=\d{3}(?!\d))", "", text.rstrip("k")).replace(",", ".")
    whole, _, fraction = digits.partition(".")
    return float(f"{whole}.{fraction.replace('.', '')}") * (1000 if text[-1] == "k" else 1)
