"""Standard error: notes, the progress bar, and word that Numba is compiling."""

import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def printable(text: str) -> str:
    """The text without control characters, which a cell could use to drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


def shorten(value: Any, width: int = 40) -> str:
    """A name or label on one short line, with both of its ends."""
    text = " ".join(str(value).split())
    return text if len(text) <= width else f"{text[: width // 2 - 1]}...{text[2 - width // 2 :]}"


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


@contextmanager
def session(quiet: bool) -> Iterator[Callable[..., None]]:
    """The span of a command. It yields `say`, or with `quiet` a function that says nothing."""
    from numba.core import event

    tell: Callable[..., None] = (lambda *lines: None) if quiet else say

    class Compiling(event.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, _: Any) -> None:
            if not self.told:
                tell("Compiling for this machine. Later runs skip this step.")
            self.told = True

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Compiling()), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        yield tell


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[str, float], None] | None]:
    """A `progress(stage, share)` callback that draws a bar, where a terminal can show one."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Fitting", total=1.0)
        yield lambda stage, share: bar.update(
            task, description=stage.capitalize(), completed=min(share, 0.999)
        )
