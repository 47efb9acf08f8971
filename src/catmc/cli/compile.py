"""`catmc compile`: build every kernel ahead, for images and shared installs."""

import tempfile
import warnings
from pathlib import Path

from catmc.cli import options
from catmc.cli.console import progress_bar, say
from catmc.errors import InputError


def compile_kernels(quiet: options.Quiet = False) -> None:
    """Compile everything now, so that no later run has to. It takes a minute or two."""
    folder = _writable_cache()
    if not quiet:
        say("Compiling for this kind of processor. It takes a minute or two.")
    from catmc.cli.exercises import EXERCISES

    with progress_bar(quiet) as progress, warnings.catch_warnings(action="ignore"):
        for done, (name, exercise) in enumerate(EXERCISES):
            if progress:
                progress(name, done / len(EXERCISES))
            exercise()
    if not quiet:
        say(f"Done. The compiled code is under {folder}.")


def _writable_cache() -> Path:
    """Return the folder under which every user's runs look for compiled code, once it is tried."""
    import numba

    folder = Path(numba.config.CACHE_DIR or Path(__file__).parents[1])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"The compiled code cannot be kept in {folder}: {error.strerror}. Run this as the user "
            "who installed catmc, or set NUMBA_CACHE_DIR to a folder that you can write."
        ) from error
    return folder
