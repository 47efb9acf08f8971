"""Run catmc and its peers in turn, and print the ratios."""

import argparse
import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import suites
from benchmarks.harness import Bench


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(names)}")
    parser.add_argument("--data", type=Path, help="the folder of reference data, if you have it")
    parser.add_argument("--threads", type=int, default=1, help="for every contestant (default 1)")
    parser.add_argument("--only", nargs="+", default=[], metavar="CASE", help="just these cases")
    parser.add_argument("--python", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--rscript", default="Rscript", help="the Rscript that has the peers")
    parser.add_argument("--limit", type=float, default=1800, help="seconds allowed to one run")
    options = parser.parse_args()
    for name in set(options.suites) - set(names):
        parser.error(f"there is no suite {name!r}; choose from {', '.join(names)}")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")

    failed = False
    for name in options.suites or names:
        suite = import_module(f"benchmarks.suites.{name}")
        if options.suites or getattr(suite, "USUAL", True):
            print(f"\n# {name}, {options.threads} thread(s)", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                bench = Bench(
                    options.data and options.data.resolve(),
                    Path(scratch),
                    options.threads,
                    tuple(options.only),
                    options.python,
                    options.rscript,
                    options.limit,
                )
                suite.run(bench)
                failed |= bench.failed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
