"""What a solver reports while it runs, and when it must stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

# Called with the name of a stage and the estimated share of it that is done.
Progress = Callable[[str, float], None]


class Monitor:
    """Carries the progress callback and the deadline into a solver."""

    def __init__(self, progress: Progress | None = None, max_time: float | None = None) -> None:
        self._progress = progress
        self._deadline = None if max_time is None else time.monotonic() + max_time
        self.interrupted = False

    def report(self, stage: str, done: float) -> None:
        try:
            if self._progress is not None:
                self._progress(stage, min(max(done, 0.0), 1.0))
        except KeyboardInterrupt:
            self.interrupted = True

    @contextmanager
    def listening(self) -> Iterator[Self]:
        """Turn a first Ctrl-C into a request to stop. A second one interrupts as usual."""
        usual = signal.default_int_handler
        on_main = threading.current_thread() is threading.main_thread()
        if not on_main or signal.getsignal(signal.SIGINT) is not usual:
            yield self
            return

        def note(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, usual)

        signal.signal(signal.SIGINT, note)
        try:
            yield self
        finally:
            signal.signal(signal.SIGINT, usual)

    @property
    def stop(self) -> str | None:
        """Why the solver should return what it has, or None to go on."""
        if self.interrupted:
            return "interrupted"
        if self._deadline is not None and time.monotonic() > self._deadline:
            return "max_time"
        return None
