"""A file read and written again: by catmc with every hole filled but no fit, or by pyarrow."""

import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.adapter import arguments, report, timed


def by_pyarrow(source, target):
    if source.suffix == ".parquet":
        yield pyarrow.parquet.read_table(source)
        return
    with source.open("rb") as stream:  # a block must hold many lines
        options = pyarrow.csv.ReadOptions(block_size=max(1 << 20, 256 * len(stream.readline())))
    table = pyarrow.csv.read_csv(source, options)
    yield
    pyarrow.csv.write_csv(table, target)


def by_catmc(source, target):
    from catmc.cli.source import Source
    from catmc.files import save_document, writing

    long = source.stem in ("ratings", "parquet")
    data = Source(str(source), long="user,item,rating" if long else None).load()
    yield
    if source.suffix == ".parquet":
        return
    if long:
        lines = data.content.blank_lines
        changes = data.content.changes(lines, np.zeros(len(lines), np.int16))
    else:
        rows, columns = np.divmod(np.flatnonzero(data.content.holes), data.content.holes.shape[1])
        changes = data.content.changes(rows, columns, np.zeros(len(rows), np.int16))
    with writing(target) as path:
        save_document(data.document, changes, path)


given = arguments()
pa.set_cpu_count(int(given["threads"]))
source, target = Path(given["source"]), Path(given["target"])
task = by_catmc if given["task"] == "catmc" else by_pyarrow
small = target.with_name("small.csv")
small.write_text("a,b\n" + "x,1\ny,\nx,2\n,1\n" * 3)
list(task(small, target.with_name("small-written.csv")))  # imports and compiled code load here
with timed():
    start, steps = time.perf_counter(), task(source, target)
    next(steps)
    middle = time.perf_counter()
    next(steps, None)
    report(reading=middle - start, writing=time.perf_counter() - middle)
