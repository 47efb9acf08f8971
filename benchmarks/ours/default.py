"""The default method: fit and predict. Saves the test cells' probabilities to `out`.

train, test   CSV files of user, item and rating; quick=1 sets that option
folder        a reference table; undeclared=text or undeclared=codes hides its columns' kinds
"""

import time
import timeit
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import catmc
from benchmarks import tables
from benchmarks.adapter import arguments, report, timed

given = arguments()
warnings.simplefilter("ignore")  # some items occur only in the test cells


def completer():
    return catmc.Completer(n_jobs=int(given["threads"]), quick="quick" in given)


def long(lines):
    return catmc.Observations.from_long(lines, "user", "item", "rating")


def report_sets(model, rows, columns, labels):
    sets = model.predict_set(rows, columns)
    inside = [label in one for label, one in zip(labels, sets, strict=True)]
    report(coverage=np.mean(inside), set_size=np.mean(list(map(len, sets))))


def ratings():
    train = csv.read_csv(given["train"])
    users, items, labels = (column.to_numpy() for column in csv.read_csv(given["test"]).columns)
    # The peers' times leave out loading their libraries, too.
    completer().fit(long(train.take(np.arange(0, len(train), len(train) // 20_000))))
    with timed():
        model = completer().fit(long(train))
        chances = model.predict_proba(users, items)
    report_sets(model, users, items, labels.tolist())

    rng = np.random.default_rng(0)
    many = rng.choice(users, 1_000_000), rng.choice(items, 1_000_000)
    # The first call also pays for memory that the process has not touched yet.
    first, *later = timeit.repeat(lambda: model.predict_proba(*many), number=1, repeat=6)
    report(million_cells_a_second=1 / np.median(later), on_the_first_call=1 / first)
    own = train.filter(train["user"].to_numpy() == users[0])
    rows = [long(own.set_column(0, "user", pa.repeat(-n, len(own)))) for n in range(1, 301)]
    start = time.perf_counter()
    for row in rows:
        model.fold_in(row)
    report(fold_in_ms=(time.perf_counter() - start) / len(rows) * 1000)
    return model, chances


def disguised(column):
    """Text that says nothing of the order, or integer codes that suggest a false one."""
    codes, count = column.cat.codes, len(column.cat.categories)
    shuffled = np.random.default_rng(0).permutation(count).tolist()
    if given["undeclared"] == "text":
        labels = [f"answer {chr(97 + k)}" for k in shuffled]
    else:
        labels = list(range(count)) if column.cat.ordered else shuffled
    return codes.map(dict(enumerate(labels))), labels


def table():
    frame, rows, columns, truth = tables.load(Path(given["folder"]))
    labels = {name: list(column.cat.categories) for name, column in frame.items()}
    if "undeclared" in given:
        for name in frame.columns:
            frame[name], labels[name] = disguised(frame[name])
    completer().fit(catmc.datasets.house_votes())
    with timed():
        model = completer().fit(frame)
        found = model.predict_proba(rows, columns)
    chances = np.zeros((len(rows), max(map(len, labels.values()))))
    for name, own in labels.items():
        fitted, cells = model.categories(name), np.flatnonzero(columns == name)
        chances[cells, : len(own)] = 1e-4  # for a level that an undeclared column never showed
        for place, label in enumerate(fitted):
            if label in own:  # a shared scale may add levels from other columns
                chances[cells, own.index(label)] = found[cells, place]
    report_sets(model, rows, columns, [labels[c][k] for c, k in zip(columns, truth, strict=True)])
    return model, chances


model, chances = table() if "folder" in given else ratings()
report(rank=model.report_.rank, sweeps=len(model.report_.trace))
np.save(given["out"], chances)
