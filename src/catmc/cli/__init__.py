"""The command line: arguments, progress and summaries.

Commands import the library inside their functions, so that `catmc --help` stays quick.
"""

import atexit
import gc
import io
import os
import sys
from errno import EDQUOT, ENOSPC

from catmc.cli.app import app
from catmc.cli.console import say
from catmc.errors import InputError, MissingExtraError
from catmc.runtime import atomic


def main(arguments: list[str] | None = None) -> None:
    """Run a command. What the user can mend exits with status 2 and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # or leaving would spend a fifth of a second on Numba's objects
    try:
        try:
            app(arguments, prog_name="catmc")
        finally:
            atomic.inputs.clear()
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, MissingExtraError) as error:
        _fail(str(error))
    except OSError as error:
        remedy = " Free some space, or write elsewhere." * (error.errno in (ENOSPC, EDQUOT))
        _fail(f"{f'{error.filename}: ' * bool(error.filename)}{error.strerror or error}.{remedy}")
    except MemoryError:
        _fail("There is not enough memory for this job. Use fewer rows or a larger machine.")


def _fail(message: str) -> None:
    say(f"catmc: {message}")
    sys.exit(2)
