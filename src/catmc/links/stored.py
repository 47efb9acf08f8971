"""The built-in links as the model file holds them: a name, and the constructor's arguments."""

from typing import Any

from catmc.errors import InputError
from catmc.links.base import Link
from catmc.links.cumulative import CumulativeLogit, CumulativeProbit
from catmc.links.multinomial import MultinomialLogit
from catmc.links.table import ProbabilityTable
from catmc.runtime.record import Fields

_LINKS: dict[str, tuple[Any, tuple[str, str]]] = {
    "multinomial-logit": (MultinomialLogit, ("intercepts", "slopes")),
    "cumulative-logit": (CumulativeLogit, ("thresholds", "slope")),
    "cumulative-probit": (CumulativeProbit, ("thresholds", "slope")),
    "probability-table": (ProbabilityTable, ("points", "rows")),
}


def link_record(link: Link) -> Fields:
    for kind, (cls, names) in _LINKS.items():
        if type(link) is cls:
            return {"kind": kind} | {name: getattr(link, name) for name in names}
    raise InputError(
        f"A model file cannot hold a {type(link).__name__}. Use one of the built-in links."
    )


def link_from_record(fields: Fields) -> Link:
    cls, names = _LINKS[fields["kind"]]
    link: Link = cls(*(fields[name] for name in names))
    return link
