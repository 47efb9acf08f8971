"""Calling a reader of `native` in another process, with limits on its memory and time.

ReadStat can crash on a damaged file, and calamine aborts when it cannot allocate the rectangle that
a sheet spans. Either would take the interpreter with it.
"""

import os
import pickle
import subprocess
import sys
from typing import Any

from catmc.files import limits
from catmc.files.formats import native


class ReaderError(Exception):
    """The reader failed. `kind` names its exception, or is "Crash"."""

    def __init__(self, kind: str, cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


def call(function: str, *arguments: Any, size: int) -> Any:
    """Return the result of a function of `native`, for a file of about `size` bytes unpacked."""
    settings = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        done = subprocess.run(
            [sys.executable, "-P", native.__file__],
            input=pickle.dumps((function, arguments, limits.MAX_SPARE_BYTES + 50 * size)),
            capture_output=True,
            timeout=30 + size / 1e5,
            env=os.environ | settings,
        )
    except subprocess.TimeoutExpired:
        raise ReaderError("Timeout", "reading it does not end") from None
    if done.returncode:
        raise ReaderError("Crash", "its reader crashed")
    kind, result = pickle.loads(done.stdout)
    if kind is not None:
        raise ReaderError("Crash" if kind == "MemoryError" else kind, result or kind)
    return result
