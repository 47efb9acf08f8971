"""Complete matrices of categories: ratings, survey answers, votes, genotypes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from catmc.version import __version__ as __version__

if TYPE_CHECKING:
    from catmc import datasets as datasets
    from catmc import evaluation as evaluation
    from catmc import links as links
    from catmc import theory as theory
    from catmc.errors import InputError as InputError
    from catmc.estimators.convex import ConvexCompleter as ConvexCompleter
    from catmc.estimators.default import Completer as Completer
    from catmc.estimators.imputation.recipe import impute as impute
    from catmc.estimators.imputer import Imputer as Imputer
    from catmc.estimators.recipes import complete as complete
    from catmc.estimators.recipes import load as load
    from catmc.estimators.trait_results import Factors as Factors
    from catmc.evaluation import evaluate as evaluate
    from catmc.inference.pooling import pool as pool
    from catmc.schema import Schema as Schema
    from catmc.schema.observations import Observations as Observations

# Names load on first use, so that `catmc --help` imports neither NumPy nor Numba.
_HOMES = {
    "Completer": "estimators.default",
    "ConvexCompleter": "estimators.convex",
    "Factors": "estimators.trait_results",
    "Imputer": "estimators.imputer",
    "InputError": "errors",
    "Observations": "schema.observations",
    "Schema": "schema",
    "complete": "estimators.recipes",
    "evaluate": "evaluation",
    "impute": "estimators.imputation.recipe",
    "load": "estimators.recipes",
    "pool": "inference.pooling",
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
