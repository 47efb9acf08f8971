"""How every kernel is compiled.

Kernels are serial and release the GIL; `pool` runs them on threads. Numba's own `parallel=True`
aborts when two Python threads call it, and kills forked children.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from catmc.runtime.kernel_cache import KernelCache
from catmc.runtime.pipelines import HelperCompiler, KernelCompiler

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
    return _cached(function)


def bare_kernel(function: Function) -> Function:
    """Compile a kernel that allocates and returns no array, and so need count no references."""
    return _cached(function, _nrt=False)


def _cached(function: Function, **options: bool) -> Function:
    compiled = numba.njit(pipeline_class=KernelCompiler, **options, **_OPTIONS)(function)
    compiled._cache = KernelCache(compiled)  # were Numba to rename this, nothing would be cached
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and that allocates no array.

    It gets no Python wrapper and no reference counting, and is inlined by LLVM.
    """
    inlined = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    compile_ = numba.njit(pipeline_class=HelperCompiler, **inlined, **_OPTIONS)
    compiled = compile_(function)
    # Numba would compile it again for each constant that it is given, which LLVM folds anyway.
    # The method is looked up late, so that the import survives Numba renaming it.
    compiled.get_call_template = lambda args, kws: type(compiled).get_call_template(
        compiled, tuple(map(cast(Any, numba.types).unliteral, args)), kws
    )
    return cast(Function, compiled)
