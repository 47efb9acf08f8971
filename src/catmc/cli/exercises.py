"""Tiny generated jobs that between them call every kernel, with each type that it is given.

A scale of more than 256 levels has wider codes, for which many kernels are compiled again.
"""

import inspect
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from catmc import links, theory
from catmc.cli.complete import complete
from catmc.cli.source import Source
from catmc.estimators.convex import ConvexCompleter
from catmc.estimators.default import Completer
from catmc.schema.observations import Observations

_FEW, _MANY = 5, 257  # levels


def _codes(scores: Any, levels: int) -> Any:
    return np.argsort(np.argsort(scores)) * levels // len(scores)


def _table(levels: int) -> Any:
    """Return ordered, unordered and numeric columns with holes, and a group for each row."""
    rng, rows = np.random.default_rng(0), 320
    trait = rng.normal(size=rows)

    def scores() -> Any:
        return trait + rng.normal(0, 0.5, rows)

    def holes() -> Any:
        return rng.random(rows) < 0.1

    def categories(count: int, ordered: bool) -> Any:
        codes = pa.array(_codes(scores(), count), pa.int32(), mask=holes())
        return pa.DictionaryArray.from_arrays(
            codes, [f"k{k}" for k in range(count)], ordered=ordered
        )

    columns = {f"item{n}": categories(_FEW, True) for n in range(4)}
    columns |= {f"kind{n}": categories(3 + n, False) for n in range(2)}
    columns |= {f"size{n}": pa.array(scores(), mask=holes()) for n in range(2)}
    return pa.table(columns | {"grade": categories(levels, True), "class": np.arange(rows) // 8})


def _ratings(levels: int) -> Any:
    """Return sparse ratings that drift with time, so that the neighbour term is kept."""
    rng, shape = np.random.default_rng(0), (400, 300)
    rows, columns = np.nonzero(rng.random(shape) < 0.08)
    times = rng.random(len(rows))
    scores = rng.normal(size=shape[1])[columns] + np.sin(9 * times + rows)
    values = _codes(scores, levels)
    return pa.table({"row": rows, "column": columns, "value": values, "time": 1e6 * times})


def _tables(levels: int) -> None:
    table = _table(levels)
    model = Completer(max_iter=4, n_jobs=1).fit(table, groups="class")
    model.transform(table)
    model.sample(table, 2)
    model.factors(1)
    Completer(link="multinomial", quick=True, n_jobs=1).fit_transform(table)


def _long_data(levels: int) -> None:
    cells = Observations.from_long(_ratings(levels), time="time", categories=range(levels))
    model = Completer(max_iter=4, n_jobs=1).fit(cells)
    model.predict_proba([0], [0], time=[0.0])
    model.top(1)


def _convex_program(levels: int) -> None:
    cells = Observations.from_long(_ratings(levels)[:400], categories=range(levels))
    link = links.CumulativeLogit(np.linspace(-2, 2, levels - 1))
    limits: dict[str, Any] = {"bound": 3.0, "max_iter": 3, "n_jobs": 1}
    for tolerance in (1e-3, 1e-9):  # the second needs double precision
        ConvexCompleter(link=link, rank=1, tol=tolerance, **limits).fit(cells).predict([0], [0])
    ConvexCompleter(rank=1, **limits).fit_transform(_table(levels)[:40])
    list(theory.simulate((9, 9), 1, link, 20, sampling="heavy-tailed").blocks())


def _files() -> None:
    """Fill a file with a short line and a note, which take other paths than a tidy one's."""
    lines = ["a,b,c", *("x,y,x", "y,x,y") * 10, "x,,x", "y,x", "", "A note"]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.csv"), Path(folder, "out.csv")
        source.write_text("\n".join(lines))
        inspect.unwrap(complete)(Source(str(source), quiet=True), str(target))


_JOBS = {"tables": _tables, "ratings": _long_data, "the convex program": _convex_program}
EXERCISES: list[tuple[str, Callable[[], None]]] = [
    ("files", _files),
    *((name, partial(job, levels)) for name, job in _JOBS.items() for levels in (_FEW, _MANY)),
]
