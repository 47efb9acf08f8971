"""The command line: arguments, progress and summaries.

Commands import the library inside their functions, so that `catmc --help` stays quick.
"""

import atexit
import gc
import io
import os
import sys

from catmc.cli.app import app
from catmc.cli.console import say
from catmc.errors import InputError, MissingExtraError


def main(arguments: list[str] | None = None) -> None:
    """Run a command. What the user can mend exits with status 2 and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    atexit.register(gc.freeze)  # or leaving would spend a fifth of a second on Numba's objects
    try:
        app(arguments, prog_name="catmc")
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, MissingExtraError) as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename or 'A file'}: {error.strerror or error}. Check the path and disk.")
    except MemoryError:
        _fail("There is not enough memory for this job. Use fewer rows or a larger machine.")


def _fail(message: str) -> None:
    say(f"catmc: {message}")
    sys.exit(2)
