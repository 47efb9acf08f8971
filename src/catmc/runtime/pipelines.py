"""Numba's compiler, less two costs that made up a third of a first run.

Both are overridden methods, so were Numba to rename them, compiling would only be slower.
"""

import gc
from typing import Any

from llvmlite.binding import Linkage
from numba.core import codegen, compiler


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """Pauses the cycle collector, which would search the compiler's objects over and over."""

    def compile_extra(self, function: Any) -> Any:
        collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    """Leaves a function as LLVM IR until a kernel links it.

    Numba optimises each function together with all that it calls, and generates its machine code.
    A helper three calls deep would be compiled four times, and only the last copy would run.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), "helper")
        self.state.library.enable_object_caching()


class _HelperLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Set a copy aside for callers to link, and leave no function to generate code for."""
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration and function.linkage == Linkage.external:
                    function.linkage = linkage
