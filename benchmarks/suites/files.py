"""Reading a file, judging its columns and writing it back filled, against pyarrow's read and write.

Cases: ratings (10 million lines), survey (100,000 x 200 of text), codes (the same as digits),
tall (1,000,000 x 50), wide (2,000 x 100,000). Only when named: parquet (100 million ratings).
The case formats times catmc alone on 10,000 x 20 as CSV, Excel, SPSS and Stata.
"""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

ANSWERS = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
PLAIN = pyarrow.csv.WriteOptions(quoting_style="none")


def run(bench):
    if bench.wants("formats"):
        for shape in (10_000, 20), (100_000, 20), (10_000, 200):
            compare_formats(bench, shape)
    cases = {
        "ratings": lambda path: write_ratings(path, 10_000_000),
        "survey": lambda path: write_survey(path, 100_000, 200, ANSWERS),
        "codes": lambda path: write_survey(path, 100_000, 200, range(1, 6)),
        "tall": lambda path: write_survey(path, 1_000_000, 50, range(1, 6)),
        "wide": lambda path: write_genotypes(path, 2_000, 100_000),
        "parquet": lambda path: write_ratings(path, 100_000_000),
    }
    for case, write in cases.items():
        if not bench.wants(case) or (case == "parquet" and case not in bench.only):
            continue
        path = bench.scratch / f"{case}.{'parquet' if case == 'parquet' else 'csv'}"
        if not path.exists():
            write(path)
        files = {"source": path, "target": path.with_stem("written")}
        results = [
            bench.run("pyarrow", "ours/files.py", task="pyarrow", **files),
            bench.run("catmc", "ours/files.py", task="catmc", **files),
        ]
        bench.show(f"{case}, {path.stat().st_size >> 20} MB", results, ("reading", "writing"))
        files["target"].unlink(missing_ok=True)


def compare_formats(bench, shape):
    from catmc.files import open_document, save_document

    plain, results = bench.scratch / "formats.csv", []
    write_survey(plain, *shape, range(1, 6))
    for suffix in (".csv", ".xlsx", ".sav", ".dta", ".xpt", ".por"):
        path = plain.with_suffix(suffix)
        if path != plain:
            save_document(open_document(plain), {}, path)
        files = {"source": path, "target": path.with_stem("written")}
        results.append(bench.run(suffix, "ours/files.py", task="catmc", **files))
    bench.show("formats, {:,} x {:,}".format(*shape), results, ("reading", "writing"))


def write_ratings(path, lines, step=2_000_000):
    """Users in order, items unevenly popular, and in CSV one rating in a hundred blank."""
    rng, writer, text = np.random.default_rng(0), None, path.suffix == ".csv"
    for first in range(0, lines, step):
        gaps = 1 + (rng.random((step // 125, 125)) ** 4 * 500).astype(np.int64)
        table = pa.table(
            {
                "user": np.arange(first, first + step) // 125,
                "item": gaps.cumsum(axis=1).ravel(),
                "rating": pa.array(rng.integers(1, 6, step), mask=rng.random(step) < 0.01 * text),
                "timestamp": rng.integers(9 * 10**8, 15 * 10**8, step),
            }
        )
        writer = writer or (
            pyarrow.csv.CSVWriter(path, table.schema)
            if text
            else pyarrow.parquet.ParquetWriter(path, table.schema)
        )
        writer.write_table(table)
    writer.close()


def write_survey(path, rows, columns, answers):
    rng, answers = np.random.default_rng(0), pa.array(list(answers))
    table = {"id": np.arange(1, rows + 1)}
    for column in range(1, columns):
        codes = pa.array(rng.integers(0, len(answers), rows), mask=rng.random(rows) < 0.1)
        table[f"q{column}"] = answers.take(codes)
    pyarrow.csv.write_csv(pa.table(table), path, PLAIN)


def write_genotypes(path, rows, columns):
    rng = np.random.default_rng(0)
    symbols = np.frombuffer(b"0000000111111112222?", np.uint8)
    line = np.full(2 * columns, ord(","), np.uint8)
    line[-1] = ord("\n")
    with path.open("wb") as sink:
        sink.write(",".join(f"rs{column}" for column in range(columns)).encode() + b"\n")
        for _ in range(rows):
            line[::2] = rng.choice(symbols, columns)
            sink.write(line.tobytes().replace(b"?", b""))
