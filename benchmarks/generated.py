"""Generated ratings and tables of any size, as Parquet."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catmc import links, theory

NETFLIX = 480_000, 17_770, 100_000_000
RANK = 10
TEST_CELLS = 200_000
NAMES = "user", "item", "rating"
# At score 0 these give roughly Netflix's shares of one to five stars.
THRESHOLDS = -2.3, -1.45, -0.25, 1.0
STARS = links.CumulativeProbit(THRESHOLDS)


def netflix_shape(cells):
    """The shape with Netflix's density and proportions that holds this many cells."""
    rows, columns, whole = NETFLIX
    return round(rows * math.sqrt(cells / whole)), round(columns * math.sqrt(cells / whole))


def ratings(folder, cells, parts=1):
    """The paths of about `cells` heavy-tailed ratings, and of others to test on.

    With several `parts` the first path is a folder of files, over which every row is spread.
    """
    train, test = folder / f"{cells}-{parts}.parquet", folder / f"{cells}-test.parquet"
    if train.exists():
        return train, test
    held = min(TEST_CELLS, cells // 10)
    simulation = theory.simulate(
        netflix_shape(cells), RANK, STARS, cells + held, sampling="heavy-tailed"
    )
    paths = [train]
    if parts > 1:
        train.mkdir()
        paths = [train / f"part.{number}.parquet" for number in range(parts)]
    schema = pa.schema([(name, pa.int64()) for name in NAMES])
    writers = [pq.ParquetWriter(path, schema) for path in (*paths, test)]
    rng = np.random.default_rng(0)
    for rows, columns, codes in simulation.blocks():
        order = rng.permutation(len(rows))
        lines = pa.table([rows[order], columns[order], codes[order] + 1], NAMES).cast(schema)
        edges = np.linspace(0, len(rows) * cells // (cells + held), parts + 1).astype(int)
        for writer, start, stop in zip(writers, edges, [*edges[1:], len(rows)], strict=True):
            writer.write_table(lines[start:stop])
    for writer in writers:
        writer.close()
    return train, test


def table(shape, observed=0.8):
    """An Arrow table of answers from 1 to 5, with holes."""
    simulation, rng = theory.simulate(shape, RANK, STARS, 1), np.random.default_rng(0)

    def answers(loadings):  # the probit link, drawn directly: many times quicker for a full grid
        noisy = simulation.row_factors @ loadings + rng.standard_normal(shape[0])
        stars = (1 + np.searchsorted(THRESHOLDS, noisy)).astype(np.int8)
        return pa.array(stars, mask=rng.random(shape[0]) > observed)

    return pa.table({f"q{j}": answers(one) for j, one in enumerate(simulation.column_factors)})


def mixed_table(shape):
    """Like `table`, with a fifth of the columns numbers, a total, and an id for each 20 rows."""
    rng, answers = np.random.default_rng(1), table(shape, observed=1.0)
    values = {name: answers[name].to_numpy().astype(float) for name in answers.column_names}
    for name in answers.column_names[4::5]:
        values[name] = np.exp(values[name] / 3 + rng.normal(2, 0.3, shape[0])).round(1)
    values["total"] = sum(values[name] for name in answers.column_names[:4])
    holed = {name: pa.array(one, mask=rng.random(shape[0]) > 0.8) for name, one in values.items()}
    return pa.table({"school_id": 1000 + np.arange(shape[0]) // 20} | holed)
