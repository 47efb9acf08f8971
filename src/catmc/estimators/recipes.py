"""One-call entry points."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import Any

from catmc.errors import InputError
from catmc.estimators import saving
from catmc.estimators.base import BaseCompleter
from catmc.files import model_file

_METHODS = {"auto": ("default", "Completer"), "convex": ("convex", "ConvexCompleter")}


def _method(name: str) -> type[BaseCompleter]:
    if name not in _METHODS:
        raise InputError(f"The method {name!r} is not known. Use 'auto' or 'convex'.")
    module, cls = _METHODS[name]
    found: type[BaseCompleter] = getattr(import_module(f"catmc.estimators.{module}"), cls)
    return found


def make_completer(method: str = "auto", **options: Any) -> BaseCompleter:
    """An unfitted `Completer` for "auto", or `ConvexCompleter` for "convex"."""
    return _method(method)(**options)


def complete(table: Any, method: str = "auto", **options: Any) -> Any:
    """Return a table with its holes filled.

    Parameters
    ----------
    table : pandas, polars or pyarrow frame, or 2-D array
    method : {"auto", "convex"}
        `Completer` or `ConvexCompleter`.
    **options
        Those of the method's class and of its `fit_transform`, such as `random_state`, `schema`,
        `missing`, `rule`, `mask` and `min_confidence`.

    Returns
    -------
    frame or 2-D array
        Of the same type, with the same index, column order and dtypes.

    Examples
    --------
    >>> import catmc
    >>> catmc.complete(catmc.datasets.house_votes()).drop_null().num_rows
    435
    """
    own = inspect.signature(_method(method)).parameters
    completer = make_completer(method, **{k: v for k, v in options.items() if k in own})
    return completer.fit_transform(table, **{k: v for k, v in options.items() if k not in own})


def load(path: str | Path, *, n_jobs: int | None = None, rows: Any = None) -> BaseCompleter:
    """Read a completer that its `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or Path
    n_jobs : int, optional
        Threads. By default, one for each core.
    rows : sequence, optional
        Read only the rows with these ids, which takes far less memory for a large model.

    Returns
    -------
    Completer or ConvexCompleter

    Examples
    --------
    >>> import catmc
    >>> catmc.Completer(quick=True).fit(catmc.datasets.house_votes()).save("votes.catmc")
    >>> catmc.load("votes.catmc").predict([0], ["party"]).tolist()
    ['republican']
    """
    with model_file.opened(path, mapped=rows is not None) as record:
        completer = _method(record["method"])(**saving.read_options(record) | {"n_jobs": n_jobs})
        completer._state = saving.read_state(record, rows)
    return completer
