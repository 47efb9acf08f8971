"""What an adapter needs: its arguments, a stopwatch, and a way to report. No dependencies.

An adapter gets `name=value` arguments and prints `figure NAME VALUE` lines. It exits with
status 77, or with a ModuleNotFoundError, if its library is not installed.
"""

import sys
import time
from contextlib import contextmanager


def arguments():
    """The `name=value` arguments, as text. `threads` is always among them."""
    return dict(argument.split("=", 1) for argument in sys.argv[1:])


def report(**figures):
    for name, value in figures.items():
        print("figure", name, value, flush=True)


@contextmanager
def timed():
    """Report the time of this block, in place of the whole process's."""
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    report(seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)
