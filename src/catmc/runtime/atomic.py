"""Writing a file whole or not at all, no more readable than its inputs, with nothing left behind.

A scratch file is locked while its process lives. So one that nobody holds was left by a process
that was killed, and the next write to that folder removes it.
"""

import errno
import os
import secrets
import signal
import stat
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from catmc.errors import InputError

_SCRATCH_NAMES = f".catmc-{'[0-9a-f]' * 12}-*"
_WRITE_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS}  # they name no file
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

# The files that the running command reads. Whoever cannot read one cannot read what it writes.
inputs: list[os.stat_result] = []
_in_use: set[Path] = set()


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffixes, which replaces `path` if the block succeeds."""
    target = _destination(path)
    if target is None:
        with errors_naming(path):
            yield Path(path)  # a pipe or a device must be written to, not replaced
        return
    old = target.stat() if target.exists() else None
    with errors_naming(path), _scratch(target, 0o600 if old else 0o666) as scratch:
        mode = _share(scratch, old)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written)  # or a power cut could leave the new name on an empty file
        with suppress(PermissionError):  # a memory stick or a network share may have no modes
            scratch.chmod(mode)
        scratch.replace(target)


@contextmanager
def temporary_path(name: str) -> Iterator[Path]:
    """Yield a private scratch path that ends in `name`, in the folder for temporary files."""
    folder = tempfile.gettempdir()
    with errors_naming(folder), _scratch(Path(folder, name), 0o600) as scratch:
        yield scratch


def check_writable(path: str | Path) -> None:
    """Refuse a path at which `atomic_path` could not make a file."""
    try:
        if (target := _destination(path)) is not None:
            with _scratch(target, 0o600):
                pass
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _destination(path: str | Path) -> Path | None:
    """Return the file to replace, through any links, or None for a pipe or a device."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        return None
    target = Path(os.path.realpath(target))
    if not target.parent.is_dir():
        raise InputError(f"The folder of {path} does not exist. Create it first.")
    return target


def _share(scratch: Path, old: os.stat_result | None) -> int:
    """Return the finished file's mode: the old one or the default, less what an input denies."""
    mode = stat.S_IMODE((old or scratch.stat()).st_mode)
    with suppress(PermissionError):
        scratch.chmod(0o600)
    models = [old] * bool(old) + inputs
    for model in filter(None, models):
        if not model.st_mode & stat.S_IROTH and sys.platform != "win32":
            with suppress(OSError):  # it may be for one group's eyes
                os.chown(scratch, -1, model.st_gid)
            break
    for model in filter(None, models):
        if not model.st_mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
        same_group = model.st_gid == scratch.stat().st_gid
        if not model.st_mode & (stat.S_IRGRP if same_group else stat.S_IROTH):
            mode &= ~stat.S_IRWXG
    return mode


@contextmanager
def _scratch(like: Path, mode: int) -> Iterator[Path]:
    """Yield a new file beside `like` that ends as it does, and remove it however the block ends."""
    for other in like.parent.glob(_SCRATCH_NAMES):
        with suppress(OSError):
            _remove_if_abandoned(other)
    path = like.with_name(f".catmc-{secrets.token_hex(6)}-{like.name[-48:]}")
    _in_use.add(path)
    try:
        with _removing_on_signals(), _held(path, mode):
            yield path
    finally:
        path.unlink(missing_ok=True)
        _in_use.discard(path)


if sys.platform == "win32":  # which renames no open file, so the file's age stands in for a lock
    import time

    @contextmanager
    def _held(path: Path, mode: int) -> Iterator[None]:
        path.touch(mode, exist_ok=False)
        yield

    def _remove_if_abandoned(path: Path) -> None:
        if time.time() - path.stat().st_mtime > 24 * 3600:
            path.unlink()

else:
    import fcntl

    @contextmanager
    def _held(path: Path, mode: int) -> Iterator[None]:
        while True:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
            try:
                with suppress(OSError):  # where there are no locks, no file counts as abandoned
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                if path.exists():  # another run may have removed it just before the lock
                    yield
                    return
            finally:
                os.close(descriptor)

    def _remove_if_abandoned(path: Path) -> None:
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
        finally:
            os.close(descriptor)


@contextmanager
def _removing_on_signals() -> Iterator[None]:
    """Have a signal that would end the process at once first remove its scratch files."""
    main = threading.current_thread() is threading.main_thread()
    numbers = [one for one in _STOP_SIGNALS if main and signal.getsignal(one) == signal.SIG_DFL]

    def stop(number: int, _: object) -> None:
        for path in list(_in_use):
            path.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process ignores the default action

    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def errors_naming(path: str | Path) -> Iterator[None]:
    """Have a failure to write name the user's file, and not the scratch file."""
    try:
        yield
    except OSError as error:
        ours = Path(str(error.filename)).match(_SCRATCH_NAMES)
        if error.errno and (ours or (error.errno in _WRITE_FAULTS and not error.filename)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise
