"""Errors that the user can mend."""

from importlib import import_module
from typing import Any


class InputError(ValueError):
    """Bad data or options. The message names the place, the value and the remedy."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install the extra that holds it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which is in catmc's '{extra}' extra. "
            f'In a clone of catmc, run: pip install ".[{extra}]"'
        ) from error
