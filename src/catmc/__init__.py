"""Complete matrices of categories: ratings, survey answers, votes, genotypes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from catmc.version import __version__ as __version__

if TYPE_CHECKING:
    from catmc import datasets as datasets
    from catmc import evaluation as evaluation
    from catmc import links as links
    from catmc import theory as theory
    from catmc.completers.convex import ConvexCompleter as ConvexCompleter
    from catmc.completers.default import Completer as Completer
    from catmc.completers.recipes import complete as complete
    from catmc.completers.recipes import load as load
    from catmc.data.observations import Observations as Observations
    from catmc.errors import InputError as InputError
    from catmc.evaluation import evaluate as evaluate
    from catmc.evaluation.pooling import pool as pool
    from catmc.imputer import Imputer as Imputer
    from catmc.schema import Schema as Schema

# Names load on first use, so that `catmc --help` imports neither NumPy nor Numba.
_HOMES = {
    "Completer": "completers.default",
    "ConvexCompleter": "completers.convex",
    "Imputer": "imputer",
    "InputError": "errors",
    "Observations": "data.observations",
    "Schema": "schema",
    "complete": "completers.recipes",
    "evaluate": "evaluation",
    "load": "completers.recipes",
    "pool": "evaluation.pooling",
}
_PACKAGES = ("datasets", "evaluation", "links", "theory")
__all__ = sorted([*_HOMES, *_PACKAGES])


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"catmc.{name}")
    if name in _HOMES:
        return getattr(import_module(f"catmc.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'catmc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
