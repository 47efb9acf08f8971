"""Checks on a command's outputs, made before any work."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from catmc.errors import InputError
from catmc.runtime import atomic


def check_outputs(outputs: list[str | None], inputs: list[str | None], remedy: str = "") -> None:
    """Refuse an output that cannot be written or that is another file of the command.

    From here on, no file that the command writes is more readable than one of `inputs`.
    """
    for name in filter(None, inputs):
        with suppress(OSError):  # the reader will say what is wrong
            status = os.fstat(sys.stdin.fileno()) if name == "-" else Path(name).stat()
            if stat.S_ISREG(status.st_mode):
                atomic.inputs.append(status)
            elif stat.S_ISDIR(status.st_mode):
                atomic.inputs += [status, *map(Path.stat, Path(name).rglob("*"))]
    taken = [Path(path) for path in inputs if path and path != "-"]
    if outputs.count("-") > 1:
        raise InputError("Only one output can go to standard output. Name a file with -o.")
    for output in (Path(path) for path in outputs if path is not None and path != "-"):
        atomic.check_writable(output)
        for other in taken:
            both = output.is_file() and other.is_file()
            same = os.path.realpath(output) == os.path.realpath(other)
            if output.samefile(other) if both else same:
                raise InputError(
                    f"Writing {output} would replace a file that this command also uses. "
                    f"Choose another name{remedy}."
                )
        taken.append(output)
