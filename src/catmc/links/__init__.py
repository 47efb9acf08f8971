"""Links: the functions f_k that turn a cell's score into probabilities over its categories."""

from catmc.links.base import Link
from catmc.links.cumulative import CumulativeLogit, CumulativeProbit
from catmc.links.custom import CustomLink
from catmc.links.multinomial import MultinomialLogit
from catmc.links.table import ProbabilityTable, mood_link

__all__ = [
    "CumulativeLogit",
    "CumulativeProbit",
    "CustomLink",
    "Link",
    "MultinomialLogit",
    "ProbabilityTable",
    "mood_link",
]
