import subprocess
import sys

import numba
import pytest

from catmc.cli import compile as command
from catmc.errors import InputError

# In a process of its own, where no other test has called a kernel.
LEFT_OUT = """
import importlib, pkgutil
import catmc
from catmc.cli.compile import compile_kernels
from catmc.runtime.kernel_cache import KernelCache

compile_kernels(quiet=True)
kernels = {
    f"{value.__module__}.{value.__name__}": value.signatures
    for module in pkgutil.walk_packages(catmc.__path__, "catmc.")
    if not module.name.endswith("__main__")
    for value in vars(importlib.import_module(module.name)).values()
    if isinstance(getattr(value, "__dict__", {}).get("_cache"), KernelCache)
}
assert len(kernels) > 30
print(*(name for name, signatures in kernels.items() if not signatures), end="")
"""


def test_every_kernel_is_compiled():
    """A new kernel needs a job that calls it, in `catmc.cli.exercises`."""
    done = subprocess.run([sys.executable, "-c", LEFT_OUT], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_folder_that_cannot_be_written_is_refused(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.raises(InputError, match="set NUMBA_CACHE_DIR"):
        command.compile_kernels()
