"""Writing a file whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from catmc.errors import InputError


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """A scratch path with the same suffixes, which replaces `path` if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        yield target  # a pipe or a device must be written to, not replaced
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise InputError(f"The folder of {path} does not exist. Create it first.")
    scratch = target.with_name(f".{secrets.token_hex(4)}-{target.name}")
    try:
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
