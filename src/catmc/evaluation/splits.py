"""Which cells are fitted and which are scored: cells like the holes, random ones, or a test set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from catmc.data import splitting
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.data.gaps import count_untested, describe_untested
from catmc.data.scale import Scale
from catmc.data.vocabulary import Vocabulary
from catmc.errors import InputError
from catmc.estimators import numeric
from catmc.runtime.jit import Array
from catmc.schema import EncodedTable, reread_table
from catmc.schema.observations import Observations, as_observations
from catmc.schema.relations import FreeTable, describe_unscored, free_table

DEFAULT_HOLDOUT = 0.2
MAX_FOLDS = 100
# Up to this many cells the default is five folds: one holdout would leave too few per column.
_SMALL = 50_000
_SHAPED_SHARE = 0.1  # hidden in each default fit of a table with holes; more would lower the scores

Data = EncodedTable | Observations


class Split(NamedTuple):
    """Test cells are by position. Those of unseen rows and columns are negative."""

    train: Data
    rows: Array
    columns: Array
    truth: Array
    new_rows: Data | None = None  # if given, `rows` are positions here, and are folded in
    listed: Observations | None = None  # if given, position -1 - i stands for its i-th id
    test: Observations | None = None  # for long data, the test cells in the same order
    numbers: tuple[Array, Array, Array] | None = None  # rows, places in `numeric_names`, values


@dataclass(frozen=True)
class Protocol:
    description: str
    count: int
    splits: Iterator[Split]
    notes: tuple[str, ...] = ()


def observations_of(data: Data) -> Observations:
    return data.observations if isinstance(data, EncodedTable) else data


def fitted_positions(split: Split, fitted: Observations) -> tuple[Array, Array]:
    """The test cells' positions in a fit, which also knows ids that only had features."""
    if split.listed is None:
        return split.rows, split.columns
    rows, columns = split.rows.copy(), split.columns.copy()
    for own, known, given in (
        (rows, fitted.rows, split.listed.rows),
        (columns, fitted.columns, split.listed.columns),
    ):
        own[own < 0] = _positions(known, given, "id", strict=False)[-1 - own[own < 0]]
    return rows, columns


def choose(
    data: Data,
    test: Any,
    holdout: float | None,
    folds: int | None,
    kind: str,
    rng: np.random.Generator,
) -> Protocol:
    """The protocol that the options ask for."""
    if kind not in ("auto", "random"):
        raise InputError(f"split is {kind!r}. Use 'auto' or 'random'.")
    if sum(option is not None for option in (test, holdout, folds)) > 1:
        raise InputError("Give only one of test, holdout and folds.")
    if test is not None:
        return _given(data, test, rng)
    free = free_table(data)
    protocol = _held_out(free, holdout, folds, kind, rng)
    if not (isinstance(free, FreeTable) and free.computed):
        return protocol
    return replace(protocol, notes=(*protocol.notes, "Derived columns are computed, not scored."))


def _held_out(
    data: Data, holdout: float | None, folds: int | None, kind: str, rng: np.random.Generator
) -> Protocol:
    """Return a protocol that hides some of the data's own cells."""
    known = _known(data)
    cells, holes = known.cells, known.holes
    if len(cells) < 10:
        raise InputError(f"There are {len(cells)} observed cells, too few to hold any out.")
    if holdout is not None and not 0 < holdout < 1:
        raise InputError(f"holdout is {holdout}; give a share between 0 and 1, such as 0.2.")
    most = min(MAX_FOLDS, len(cells))
    if folds is not None and not 2 <= folds <= most:
        raise InputError(f"folds is {folds}; give a number from 2 to {most}.")
    count = folds or (1 if holdout is not None or len(cells) > _SMALL else 5)
    if kind == "auto" and (sampler := splitting.HoleSampler.of(known, rng)):
        assert isinstance(data, EncodedTable)
        share = 1 / folds if folds else holdout or _SHAPED_SHARE
        protocol = _like_holes(data, known, sampler, share, count, rng)
        if holes is not None and (untested := count_untested(cells.codes(), holes)):
            return replace(protocol, notes=(*protocol.notes, describe_untested(untested)))
        return protocol
    leaders = splitting.tie_leaders(cells, known.ties, rng)
    if count == 1:
        share = holdout or DEFAULT_HOLDOUT
        held = splitting.random_cells(len(cells), _count(share, cells), rng)[leaders]
        description = f"{100 * share:g}% of the observed cells, held out at random"
        return Protocol(description, 1, iter([_split(data, cells, held)]))
    fold = splitting.random_folds(len(cells), count, rng)[leaders]
    splits = (_split(data, cells, fold == number) for number in range(count))
    return Protocol(f"every observed cell, held out in one of {count} folds", count, splits)


def hide(data: Data, held: Array) -> Split:
    """Return the split that tests the marked cells of the data's observations."""
    observations = observations_of(data)
    kept = observations.select(~held)
    if isinstance(data, EncodedTable):
        return Split(replace(data, observations=kept), *observations.cells.select(held).triples())
    test = observations.select(held)
    return Split(kept, *test.cells.triples(), test=test)


def _count(share: float, cells: Cells) -> int:
    return max(min(round(share * len(cells)), len(cells) - 1), 1)


def _fillable(table: EncodedTable) -> Array:
    """Mark the numeric columns whose holes are filled."""
    specs = [table.schema[name] for name in table.numeric_names]
    return np.array([spec.kind == "numeric" and bool(spec.fill) for spec in specs], bool)


def _known(data: Data) -> Dataset:
    """Return the cells that can be hidden, numbers after categories, and a table's holes."""
    if not isinstance(data, EncodedTable):
        return Dataset(data.cells)
    table = replace(data, numeric=np.where(_fillable(data), data.numeric, np.nan))
    dataset = numeric.dataset_of(table, numeric.bin_edges(table))
    return replace(dataset, ties=data.ties if isinstance(data, FreeTable) else None)


def _split(data: Data, cells: Cells, held: Array, scored: Array | None = None) -> Split:
    """Hide the `held` ones among the `_known` cells, and test those that are `scored`."""
    if not isinstance(data, EncodedTable):
        return hide(data, held)
    scored = held if scored is None else scored
    rows, columns, truth = cells.triples()
    places = columns - data.observations.shape[1]
    named, hidden, tested = scored & (places < 0), held & (places >= 0), scored & (places >= 0)
    values = data.numeric.copy()
    values[rows[hidden], places[hidden]] = np.nan
    train = replace(data, observations=data.observations.select(~held[places < 0]), numeric=values)
    where = rows[tested], places[tested]
    numbers = (*where, data.numeric[where]) if tested.any() else None
    return Split(train, rows[named], columns[named], truth[named], numbers=numbers)


def _like_holes(
    table: EncodedTable,
    known: Dataset,
    sampler: splitting.HoleSampler,
    share: float,
    count: int,
    rng: np.random.Generator,
) -> Protocol:
    """Hide cells in the shape of the table's holes, `count` times. No cell is scored twice."""
    cells, width = known.cells, table.observations.shape[1]
    columns = cells.by_row.indices
    filled = table.scored_holes().sum(axis=0)[columns] > 0
    draws, done = [], np.zeros(len(cells), bool)
    for _ in range(count):
        held = sampler.draw(_count(share, cells))
        scored = held & filled
        if not scored[columns < width].any():  # only numbers have holes
            extra = splitting.random_cells(len(cells), _count(share, cells), rng)
            held, scored = (marked | extra & (columns < width) for marked in (held, scored))
        if (scored := scored & ~done).any():
            draws.append((held, scored))
        done |= scored
    description = "observed cells, held out in the shape of the table's own holes"
    description += f" in {len(draws)} fits" * (len(draws) > 1)
    notes = tuple(describe_unscored(table))
    if unscored := width - len(np.unique(columns[done & (columns < width)])):
        notes += (
            f"Columns with few holes or none are not scored ({unscored:,} of {width:,}). The "
            "random split scores them all.",
        )
    return Protocol(description, len(draws), (_split(table, cells, *one) for one in draws), notes)


def _given(data: Data, test: Any, rng: np.random.Generator) -> Protocol:
    cells = as_observations(test)
    if cells is not None:
        return _listed(data, cells if cells.literal is None else cells.literal)
    if not isinstance(data, EncodedTable):
        raise InputError("For long data, give the test cells as Observations or a sparse matrix.")
    table = test if isinstance(test, EncodedTable) else reread_table(test, data.schema)
    known, theirs = data.observations.cells.codes(), table.observations.cells
    if not table.has_cells:
        raise InputError("The test table has no cell with one of its column's categories.")
    unknown = int((~table.holes).sum()) - len(theirs)
    notes = _left_out(unknown, "hold a label that the data never shows")
    rows, columns, truth = theirs.triples()
    if theirs.shape == known.shape:
        before = known[rows, columns]
        seen, both = before >= 0, np.isfinite(data.numeric + table.numeric)
        differing = (before != truth)[seen].sum()
        differing += (~np.isclose(data.numeric[both], table.numeric[both], 1e-4)).sum()
        if differing <= 0.01 * (seen.sum() + both.sum()):
            where = np.nonzero(data.numeric_holes & np.isfinite(table.numeric) & _fillable(data))
            numbers = (where[0], where[1], table.numeric[where]) if len(where[0]) else None
            if seen.all() and numbers is None:
                raise InputError(
                    "Every cell of the test table is also in the data, so none can test the fit. "
                    "Give a table that knows some of the holes, or one of other rows."
                )
            split = Split(data, rows[~seen], columns[~seen], truth[~seen], numbers=numbers)
            return Protocol("the holes whose values the test table knows", 1, iter([split]), notes)
    own = _known(table).cells
    hidden = _split(table, own, splitting.random_cells(len(own), _count(DEFAULT_HOLDOUT, own), rng))
    split = hidden._replace(train=data, new_rows=hidden.train)
    description = f"{DEFAULT_HOLDOUT:.0%} of the test table's cells, its rows being new to the fit"
    return Protocol(description, 1, iter([split]), notes)


def _listed(data: Data, test: Observations) -> Protocol:
    """Test cells named by the user's ids and labels."""
    fitted, table = observations_of(data), isinstance(data, EncodedTable)
    own_rows, own_columns, own_codes = test.cells.triples()
    rows = _positions(fitted.rows, test.rows, "row", strict=table)[own_rows]
    strict = table or len(fitted.scales) > 1
    columns = _positions(fitted.columns, test.columns, "column", strict)[own_columns]
    recoding = np.full((len(test.scales), len(fitted.scales), test.cells.layout.width), -1)
    for source, target in np.ndindex(recoding.shape[:2]):
        labels = test.scales[source].labels
        recoding[source, target, : len(labels)] = _codes(fitted.scales[target], labels)
    truth = recoding[
        test.cells.layout.scales_of(own_columns), fitted.cells.layout.scales_of(columns), own_codes
    ]

    seen_rows, seen_columns, seen_codes = fitted.cells.triples()
    keys = seen_rows * np.int64(fitted.shape[1]) + seen_columns
    wanted = np.where((rows < 0) | (columns < 0), -1, rows * np.int64(fitted.shape[1]) + columns)
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    # With times, a cell may be observed again.
    repeated = (keys[places] == wanted) & (fitted.times is None)
    clashes = np.flatnonzero(repeated & (seen_codes[places] != truth))
    if table and len(clashes):
        row, column = (
            fitted.rows.ids.item(rows[clashes[0]]),
            fitted.columns.ids.item(columns[clashes[0]]),
        )
        raise InputError(
            f"Row {row!r}, column {column!r} has one value in the data and another in the test "
            f"cells ({len(clashes):,} such in all). Check how rows are numbered: the data's first "
            f"is {fitted.rows.ids.item(0)!r}."
        )
    notes = _left_out(int(repeated.sum()), "are also in the data")
    notes += _left_out(
        int((~repeated & (truth < 0)).sum()), "hold a label that the data never shows"
    )
    keep = ~repeated & (truth >= 0)
    if not keep.any():
        raise InputError(" ".join(["No test cell can be scored.", *notes, "Check the test set."]))
    if unseen := int((wanted[keep] < 0).sum()):
        notes += (
            f"{unseen:,} test cells have a row or column that the data lacks; they are scored too.",
        )
    # Unseen ids stay distinct: standard errors go by row, and features may make an id known.
    columns = np.where(columns < 0, -1 - own_columns, columns)
    rows = np.where(rows < 0, -1 - own_rows, rows)
    own = None if table else test.select(keep)
    split = Split(data, rows[keep], columns[keep], truth[keep], listed=test, test=own)
    return Protocol("those of the test set", 1, iter([split]), notes)


def _positions(fitted: Vocabulary, given: Vocabulary, what: str, strict: bool) -> Array:
    """Where the given ids are among the fitted ones. Two files may type the same id differently."""
    if (fitted.ids.dtype == object) != (given.ids.dtype == object):
        fitted, given = (Vocabulary(list(map(str, v.ids.tolist()))) for v in (fitted, given))
    positions = fitted.positions(given.ids, what)
    if strict and positions.min(initial=0) < 0:
        raise InputError(
            f"The test cells name the {what} {given.ids.item(positions.argmin())!r}, which is not "
            f"among the data's, such as {fitted.ids[:3].tolist()}. Mend it or remove it."
        )
    return positions


def _codes(scale: Scale, labels: Sequence[Any]) -> Array:
    """Codes of labels, also of numbers that are text because they share a column with text."""
    index: dict[Any, int] = {}
    for code, label in enumerate(scale.labels):
        if isinstance(label, int | float):
            index |= dict.fromkeys([str(label), str(float(label)), f"{label:g}"], code)
    index |= {label: code for code, label in enumerate(scale.labels)}
    found = (index.get(label, index.get(str(label), -1)) for label in labels)
    return np.array(
        [-1 if label is None else code for label, code in zip(labels, found, strict=True)]
    )


def _left_out(count: int, why: str) -> tuple[str, ...]:
    return (f"{count:,} test cells {why}, and are left out.",) if count > 0 else ()
