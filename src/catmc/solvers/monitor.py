"""What a solver reports while it runs, and when it must stop."""

import time
from collections.abc import Callable

# Called with the name of a stage and the estimated share of it that is done.
Progress = Callable[[str, float], None]


class Monitor:
    """Carries the progress callback and the deadline into a solver."""

    def __init__(self, progress: Progress | None = None, max_time: float | None = None) -> None:
        self._progress = progress
        self._deadline = None if max_time is None else time.monotonic() + max_time
        self.interrupted = False

    def report(self, stage: str, done: float) -> None:
        if self._progress is not None:
            self._progress(stage, min(max(done, 0.0), 1.0))

    @property
    def stop(self) -> str | None:
        """Why the solver should return what it has, or None to go on."""
        if self.interrupted:
            return "interrupted"
        if self._deadline is not None and time.monotonic() > self._deadline:
            return "max_time"
        return None
