"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option


class MethodName(StrEnum):
    auto = "auto"
    convex = "convex"


class RuleName(StrEnum):
    mode = "mode"
    median = "median"


class DuplicatesPolicy(StrEnum):
    error = "error"
    first = "first"
    last = "last"


ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model written by `catmc fit`.")]
Output = Annotated[
    str,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        show_default=False,
        help="Where to write; the suffix picks the format. By default, standard output.",
    ),
]
Method = Annotated[
    MethodName, Option(help="auto averages over the posterior; convex is the paper's estimator.")
]
Rule = Annotated[
    RuleName, Option(help="The most probable category, or the median of an ordered scale.")
]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether a row names the columns. By default, detected."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="Such as cp1252. By default, detected.")
]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seed for all random choices.")]
Threads = Annotated[
    int | None, Option(min=1, metavar="N", help="Threads to use. By default, one per core.")
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress and no summary.")]
