"""Runs each contestant in its own process, with the same threads, and prints tables of ratios."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import TIMED_OUT

HERE = Path(__file__).parent
NOT_INSTALLED = 77
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


@dataclass
class Result:
    """`figures` always has seconds, cpu_seconds and peak_mb; a suite may add to it."""

    name: str
    figures: dict

    def __getitem__(self, figure):
        return self.figures[figure]


@dataclass
class Bench:
    """What a suite is given."""

    data: Path | None
    scratch: Path
    threads: int
    only: tuple[str, ...]
    python: str
    rscript: str
    limit: float
    failed: bool = False  # whether any run of catmc itself failed

    def wants(self, case):
        return not self.only or case in self.only

    def find(self, path):
        """A file or folder of the reference data, or None."""
        return self.data / path if self.data and (self.data / path).exists() else None

    def run(self, name, adapter, /, *, python=None, **arguments):
        """Run `adapter` ("ours/convex.py", "peers/softimpute.R"); None if it gives no result."""
        ours = adapter.startswith("ours/")
        if adapter.endswith(".R"):
            command = [self.rscript, HERE / adapter]
        else:
            module = "benchmarks." + adapter.removesuffix(".py").replace("/", ".")
            command = [python or (sys.executable if ours else self.python), "-m", module]
        pairs = [f"{key}={value}" for key, value in {"threads": self.threads, **arguments}.items()]
        result = self.command(name, [*command, *pairs])
        self.failed |= ours and result is None
        return result

    def command(self, name, command):
        """Measure any command, from the root of the repository."""
        if not shutil.which(command[0]):
            return _skip(name, f"there is no {command[0]}; see --python and --rscript")
        done = subprocess.run(
            [sys.executable, HERE / "measure.py", str(self.limit), *command],
            cwd=HERE.parent,
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(self.threads)),
            capture_output=True,
            text=True,
        )
        last = done.stderr.strip().rpartition("\n")[2]
        if done.returncode == NOT_INSTALLED or last.startswith("ModuleNotFoundError"):
            return _skip(name, f"not installed ({last}); see --python and --rscript")
        if done.returncode == TIMED_OUT:
            return _skip(name, f"it did not finish in {self.limit:g} s; see --limit")
        if done.returncode:
            return _skip(name, f"it failed with status {done.returncode}:\n{done.stderr[-2000:]}")
        lines = (line.split(maxsplit=2) for line in done.stdout.splitlines())
        figures = {words[1]: _number(words[2]) for words in lines if words[:1] == ["figure"]}
        figures.setdefault("seconds", figures["process_seconds"])
        figures.setdefault("cpu_seconds", figures["process_cpu_seconds"])
        return Result(name, figures)

    def show(self, title, results, figures=(), *, against=None):
        """A table of `results`, with times over that of `against` (default: the first)."""
        against = against or results[0]
        rows = [["", "seconds", "cpu_seconds", "time_ratio", "cpu_ratio", "peak_mb", *figures]]
        for result in filter(None, results):
            cells = dict(result.figures)
            if against:
                cells["time_ratio"] = result["seconds"] / against["seconds"]
                cells["cpu_ratio"] = result["cpu_seconds"] / against["cpu_seconds"]
            rows.append([result.name, *(_text(cells.get(name, "")) for name in rows[0][1:])])
        print_table(title, rows)


def print_table(title, rows):
    """Rows of text as a Markdown table; the first row is its header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n## {title}\n")
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)


def _skip(name, reason):
    print(f"Skipped {name}: {reason}", flush=True)


def _number(text):
    try:
        return float(text)
    except ValueError:
        return text.strip()


def _text(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
