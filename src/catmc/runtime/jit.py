"""How every kernel is compiled.

Kernels are serial and release the GIL; `pool` runs them on threads. Numba's own `parallel=True`
aborts when two Python threads call it, and kills forked children.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
# A position as 64 bits, so that a helper is compiled for one type of them.
index: Callable[[Any], int] = cast(Any, np.int64)

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the result on disk where a folder can be written."""
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return cast(Function, numba.njit(**_OPTIONS)(function))
    # Numba dates its cache by the kernel's own file, so after an upgrade it would go on running old
    # copies of helpers from other files. It checks the version before it unpickles any class.
    store = compiled._cache._cache_file
    store._version = store._version, _digest()
    return cast(Function, compiled)


@cache
def _digest() -> str:
    """Of every source file that compiled code, or the class of an argument, can come from."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    compiled = (s for s in sources if b"@kernel" in s or b"@helper" in s or b"numba" in s)
    return hashlib.sha256(b"".join(compiled)).hexdigest()


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and that allocates no array.

    It gets no Python wrapper and no reference counting, and is inlined by LLVM.
    """
    compile_ = numba.njit(no_cpython_wrapper=True, forceinline=True, _nrt=False, **_OPTIONS)
    return cast(Function, compile_(function))
