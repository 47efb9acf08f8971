"""One-call entry points."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any

from catmc.completers.base import BaseCompleter
from catmc.completers.state import State
from catmc.errors import InputError
from catmc.model import storage

_METHODS = {"auto": ("default", "Completer"), "convex": ("convex", "ConvexCompleter")}


def _method(name: str) -> type[BaseCompleter]:
    if name not in _METHODS:
        raise InputError(f"The method {name!r} is not known. Use 'auto' or 'convex'.")
    module, cls = _METHODS[name]
    found: type[BaseCompleter] = getattr(import_module(f"catmc.completers.{module}"), cls)
    return found


def make_completer(method: str = "auto", **options: Any) -> BaseCompleter:
    """An unfitted `Completer` for "auto", or `ConvexCompleter` for "convex"."""
    return _method(method)(**options)


def complete(table: Any, method: str = "auto", **options: Any) -> Any:
    """The table with its holes filled: the same type, index, column order and dtypes.

    Options are those of the method's class and of its `fit_transform`, such as `random_state`,
    `schema`, `missing`, `rule`, `mask` and `min_confidence`.
    """
    own = inspect.signature(_method(method)).parameters
    completer = make_completer(method, **{k: v for k, v in options.items() if k in own})
    return completer.fit_transform(table, **{k: v for k, v in options.items() if k not in own})


def load(path: str | Path, *, n_jobs: int | None = None) -> BaseCompleter:
    """A completer written by its `save`."""
    # Importing a method registers the classes that its files name.
    methods = {name: _method(name) for name in _METHODS}

    def build(content: dict[str, Any]) -> BaseCompleter:
        completer = methods[content["method"]](**content["options"] | {"n_jobs": n_jobs})
        completer._state = State.from_content(content)
        return completer

    return storage.read(path, build)
