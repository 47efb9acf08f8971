"""How long the command takes to start: help, the very first demo, and a later one.

Only when named: compile, which builds every kernel from nothing.
"""

import sys

COMMAND = "from catmc.cli import main; main()"


def run(bench):
    def catmc(name, *arguments, folder="demo"):
        cache = f"NUMBA_CACHE_DIR={bench.scratch / folder}"
        return bench.command(name, ["env", cache, sys.executable, "-c", COMMAND, *arguments])

    results = [catmc("--help", "--help"), catmc("first demo", "demo"), catmc("demo", "demo")]
    if "compile" in bench.only:
        results.append(catmc("compile", "compile", folder="all"))
    bench.show("Whole processes", results)
