"""How long the command takes to start: help, the very first demo, and a later one."""

import sys

COMMAND = "from catmc.cli import main; main()"


def run(bench):
    def catmc(name, *arguments):
        cache = f"NUMBA_CACHE_DIR={bench.scratch}"
        return bench.command(name, ["env", cache, sys.executable, "-c", COMMAND, *arguments])

    results = [catmc("--help", "--help"), catmc("first demo", "demo"), catmc("demo", "demo")]
    bench.show("Whole processes", results)
