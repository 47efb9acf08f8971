"""Compiled kernels on disk, each in a file named by a digest of everything that it compiles in.

Numba's own cache dates a kernel by its source file alone, so it goes on running old copies of
helpers and constants from other files. It also writes its index before its data and reuses the
data file's name, so a failed write pairs the new index with old code. Here there is no index.
"""

import hashlib
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from catmc.runtime import pipelines

_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}  # known by their versions
_KEPT_SECONDS = 24 * 3600  # for which other versions of a kernel stay, as they may be in use


class KernelCache:
    """A dispatcher's cache. Any failure to load or to save costs a compilation and no more."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    @cached_property
    def cache_path(self) -> Path:
        """Where Numba would cache, but installations share a folder under `NUMBA_CACHE_DIR`."""
        if numba.config.CACHE_DIR:
            return Path(numba.config.CACHE_DIR, "catmc")
        return Path(caching.FunctionCache(self._dispatcher.py_func).cache_path)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Look beside the source first: this user may read, but not write, a shared install."""
        source = Path(self._dispatcher.py_func.__code__.co_filename)
        for shared in [None] if numba.config.CACHE_DIR else [source.with_name("__pycache__"), None]:
            with suppress(Exception):
                context.refresh()
                path = (shared or self.cache_path) / self._file(signature, context.codegen())
                return compiler.CompileResult._rebuild(context, *pickle.loads(path.read_bytes()))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            if compiled.library.has_dynamic_globals:
                return
            path = self.cache_path / self._file(signature, compiled.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch = path.with_suffix(f".{uuid.uuid4().hex[:8]}")
            try:
                scratch.write_bytes(serialize.dumps(compiled._reduce()))
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)
            for other in path.parent.glob(f"{self._name}-*"):
                old = time.time() - other.stat().st_mtime > _KEPT_SECONDS
                if old and self._version not in other.name:
                    other.unlink()

    @cached_property
    def _name(self) -> str:
        return f"{self._dispatcher.__module__.rpartition('.')[2]}.{self._dispatcher.__name__}"

    @cached_property
    def _version(self) -> str:
        tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        return _digest((tools, Path(pipelines.__file__).read_bytes(), self._dispatcher))

    def _file(self, signature: Any, codegen: Any) -> str:
        config = numba.config
        target = codegen.magic_tuple(), config.BOUNDSCHECK, config.OPT, config.DEBUGINFO_DEFAULT
        return f"{self._name}-{self._version}-{_digest((signature, target))}.nbc"


def _digest(value: Any) -> str:
    return hashlib.sha256("\0".join(_describe(value, set())).encode()).hexdigest()[:20]


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    """Text that changes whenever code compiled from `value` might, and not with line numbers."""
    parts: Any = ()
    yield _full_name(type(value))
    if isinstance(value, tuple | list):
        parts = len(value), *getattr(value, "_fields", ()), *value
    elif isinstance(value, set | frozenset):
        parts = sorted(map(repr, value))
    elif isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, type):
        yield _full_name(value)
        parts = [getattr(value, name, None) for name in ("_fields", "_field_defaults")]
        parts += getattr(value, "__members__", {}).values()
    elif isinstance(value, numba.types.BaseTuple):
        parts = getattr(value, "instance_class", None), *value.types
    elif isinstance(value, CodeType):
        yield value.co_code.hex()
        parts = value.co_names, value.co_varnames, value.co_argcount, value.co_consts
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif numba.extending.is_jitted(value):
        parts = value.targetoptions, *_function_parts(value.py_func, seen)
    elif isinstance(function := getattr(value, "__wrapped__", value), FunctionType):
        # An intrinsic or an overload, whose file may also register types and operators.
        parts = _function_parts(function, seen, whole_file=True)
    else:
        yield re.sub(r"0x[0-9a-fA-F]+(?=>)", "", repr(value))
    for part in parts:
        yield from _describe(part, seen)


def _function_parts(function: Any, seen: set[Any], whole_file: bool = False) -> Iterator[Any]:
    yield _full_name(function)
    if function in seen or _is_library(function.__module__):
        return
    seen.add(function)
    code = function.__code__
    if whole_file and code.co_filename not in seen:
        seen.add(code.co_filename)
        yield Path(code.co_filename).read_bytes()
    yield code, function.__defaults__
    names = list(dict.fromkeys(_names(code)))
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    for value in values:  # grows by the attributes that are read from modules
        yield value
        ours = isinstance(value, ModuleType) and not _is_library(value.__name__)
        if ours and (function, value) not in seen:
            seen.add((function, value))
            values += [vars(value)[name] for name in names if name in vars(value)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _full_name(definition: Callable[..., Any]) -> str:
    return f"{definition.__module__}.{definition.__qualname__}"
