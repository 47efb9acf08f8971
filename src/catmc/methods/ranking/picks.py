"""The chance that a row picks a column, from the pattern of observed cells alone.

With X the pattern, scaled by its row and column counts to the power -1/4, a row x gets the scores
x V diag(s^2 / (s^2 + ridge))^p V', where V and s are X's leading singular vectors and values. That
is a ridge regression of each column on the others, held in factors: no matrix of columns by
columns is formed, and the time is linear in the cells.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from catmc.data import splitting
from catmc.data.cells import Cells
from catmc.data.dataset import Dataset
from catmc.errors import InputError
from catmc.methods import subspace
from catmc.methods.ranking import best
from catmc.runtime import lanes, products
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges
from catmc.runtime.record import Fields, Record

_DIRECTIONS = 256  # more gain little, and every list costs in proportion
_STEPS = 6  # of subspace iteration, before the settings are chosen and again after
_DAMPING = -0.25  # the power of the counts that scales the pattern
_FLOOR = 1e-3  # of a column's popularity, which orders the columns that a row has no score for
_SAMPLE_SCORES, _SAMPLE_ROWS = 1 << 23, (400, 4000)  # the rows on which settings are chosen
_HIDDEN_SHARE, _JUDGED = 0.2, 20  # of those rows' cells; and the length of the lists judged
_SURE = 2.0  # standard errors by which the scores must beat popularity to be used


class Settings(NamedTuple):
    # The ridge, as the place of the squared singular value that it equals, and the power p.
    shrinkage: tuple[int, int] = (64, 2)
    popularity: float = -0.1  # the power of its count by which a column's score is multiplied
    others_only: bool = True  # whether a column's weight on itself is divided out, as in EASE


_CHOICES: dict[str, tuple[Any, ...]] = {
    "shrinkage": ((4, 1), (16, 1), (64, 1), (16, 2), (160, 2)),
    "popularity": (0.0, -0.2, -0.3),
    "others_only": (False,),
}


class Pattern(Protocol):
    """The fitted cells, wherever they are."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""

    def __len__(self) -> int:
        """The number of cells."""

    def summed(self, step: Callable[..., Array], pool: Pool, *arguments: Any) -> Array:
        """Return the sum of `step(cells, pool, *arguments)` over blocks of compressed rows."""

    def take(self, positions: Array) -> Cells:
        """Return these rows."""


@dataclass(frozen=True)
class LocalPattern:
    data: Dataset

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.cells.shape

    def __len__(self) -> int:
        return len(self.data.cells)

    def summed(self, step: Callable[..., Array], pool: Pool, *arguments: Any) -> Array:
        return step(self._cells.by_row, pool, *arguments)

    def take(self, positions: Array) -> Cells:
        return self._cells.take_rows(positions)

    @cached_property
    def _cells(self) -> Cells:
        """They are checked here, since a model that was loaded in part has not read them yet."""
        columns = self.data.cells.by_row.indices
        if columns.min(initial=0) < 0 or columns.max(initial=0) >= self.shape[1]:
            raise InputError("The model file's cells are damaged. Save the model again.")
        return self.data.distinct_cells()


@dataclass(frozen=True, eq=False)
class PickModel:
    """The column side of the scores. A row needs only its cells."""

    vectors: Array  # (columns, directions) float32, padded
    gains: Array  # (directions,)
    inputs: Array  # (columns,) the weight of a row's cell in each column
    outputs: Array  # (columns,) the factor on each column's score
    popularity: Array  # (columns,) the share of rows that pick it
    personal: bool = False  # whether the scores beat popularity; if not, it stands for them

    @classmethod
    def popular(cls, counts: Array, rows: int) -> Self:
        """Return the model that knows only how many cells each column has."""
        ones, shares = np.ones(len(counts), np.float32), counts / max(rows, counts.max(), 1)
        return cls(lanes.zeros(len(counts), 0), ones[:0], ones, ones, shares.astype(np.float32))

    @classmethod
    def fit(cls, pattern: Pattern, features: Array | None, pool: Pool) -> "PickModel":
        """Choose the settings on hidden cells of some rows, and then fit every cell.

        `features` is the columns' own.
        """
        (rows, width), rng = pattern.shape, np.random.default_rng(0)
        counts, size = pattern.summed(_counts, pool, width), min(_DIRECTIONS, width, rows)
        model = PickModel.popular(counts, rows)
        wanted = min(int(np.clip(_SAMPLE_SCORES // width, *_SAMPLE_ROWS)), rows)
        sample = pattern.take(splitting.random_places(rows, wanted, rng).astype(np.int32))
        marks = splitting.random_cells(len(sample), int(_HIDDEN_SHARE * len(sample)), rng)
        if marks.any() and wanted > 1:
            shown, hidden = sample.select(~marks).by_row, sample.select(marks).by_row

            def whole(dense: Array) -> Array:
                return pattern.summed(_gram, pool, dense)

            def reduced(dense: Array) -> Array:
                image = _gram(shown, pool, dense)
                if wanted < rows:
                    image += whole(dense) - _gram(sample.by_row, pool, dense)
                return image

            left = counts - _counts(hidden, pool, width)
            vectors = rng.standard_normal((len(counts), size), np.float32)
            vectors, squares = subspace.iterate(reduced, _damped(left), vectors, _STEPS, 1e-8)
            settings = _choose(_Spectrum(lanes.pad(vectors), squares, left), shown, hidden, pool)
            if settings or sample.layout.width == 1:  # for clicks, `similar` has nothing else
                vectors, squares = subspace.iterate(whole, _damped(counts), vectors, _STEPS, 1e-8)
                spectrum = _Spectrum(lanes.pad(vectors), squares, counts)
                model = spectrum.model(settings or Settings(), model.popularity)
                model = replace(model, personal=settings is not None)
        return model if features is None else model._with_new_columns(counts, features)

    def scores(self, cells: Compressed) -> Array:
        """Return (rows, columns) numbers in proportion to each row's chances of picking each."""
        empty = np.diff(cells.pointers) == 0
        if not self.personal:
            return np.tile(self.popularity, (len(empty), 1))
        scores = self.affinities(cells)
        np.maximum(scores, 0, out=scores)
        scores *= self.outputs
        scores += np.float32(_FLOOR) * self.popularity
        scores[empty] = self.popularity
        return scores

    def affinities(self, cells: Compressed) -> Array:
        """Return the (rows, columns) scores before `outputs`."""
        weighted = cells._replace(values=self.inputs[cells.indices])
        return np.asarray(
            products.multiply(weighted, self.vectors, Pool()) * self.gains @ self.vectors.T
        )

    def record(self) -> Fields:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record, columns: int) -> Self:
        gains = record.array("gains", np.float32, None)
        vectors = lanes.pad(record.array("vectors", np.float32, columns, len(gains)))
        names = "inputs", "outputs", "popularity"
        each = [record.array(name, np.float32, columns) for name in names]
        return cls(vectors, lanes.pad(gains), each[0], each[1], each[2], bool(record["personal"]))

    def _with_new_columns(self, counts: Array, features: Array) -> Self:
        """Give each column that has features and no cells the scores of columns like it.

        Its count is unknown, so it counts as the column of a typical cell.
        """
        new = (counts == 0) & features.any(axis=1)
        if not new.any():
            return self
        weights = counts * (counts.sum() / (counts @ counts))  # they sum to their effective number
        design = np.hstack([np.ones((len(counts), 1)), features])
        ridge = np.diag([0, *[10.0] * features.shape[1]])
        mapping = np.linalg.solve(design.T * weights @ design + ridge, design.T * weights)
        mapping = (mapping * self.outputs).astype(np.float32) @ self.vectors
        vectors = lanes.pad(self.vectors)
        vectors[new] = design[new] @ mapping
        typical = np.average(self.popularity, weights=weights)
        inputs, outputs, popularity = (
            np.where(new, value, old).astype(np.float32)
            for value, old in ((0, self.inputs), (1, self.outputs), (typical, self.popularity))
        )
        return replace(self, vectors=vectors, inputs=inputs, outputs=outputs, popularity=popularity)


class LazyPicks:
    """A fit's `PickModel`, which is worked out from its cells when a list first needs it."""

    def __init__(self, source: Pattern | PickModel, features: Array | None = None) -> None:
        self.source, self.features = source, features

    def get(self, pool: Pool) -> PickModel:
        source = self.source
        if not isinstance(source, PickModel):
            source = self.source = PickModel.fit(source, self.features, pool)
        return source

    def follows_from(self, counts: Array) -> bool:
        """Say whether it is yet to be worked out, from rows with these numbers of cells."""
        source = self.source
        size = None if isinstance(source, PickModel) else (source.shape[0], len(source))
        return size == (len(counts), counts.sum())


class _Spectrum(NamedTuple):
    vectors: Array
    squares: Array
    counts: Array

    def model(self, settings: Settings, shares: Array) -> PickModel:
        real, (place, power) = self.squares[self.squares > 0], settings.shrinkage
        ridge = real[min(place, len(real) - 1)] if len(real) else 1.0
        gains = lanes.pad((self.squares / (self.squares + ridge)) ** power)
        own = np.einsum("cd,cd->c", self.vectors * gains, self.vectors)
        inputs, relative = _damped(self.counts), (self.counts + 1) / (self.counts.max() + 1)
        outputs = (
            relative**settings.popularity
            / inputs
            / np.maximum(1 - own, 0.05) ** settings.others_only
        )
        return PickModel(
            self.vectors, gains, inputs, outputs.astype(np.float32), shares.astype(np.float32)
        )


def _damped(counts: Array) -> Array:
    return np.asarray((counts + 1.0) ** _DAMPING, np.float32)


def _counts(cells: Compressed, pool: Pool, width: int) -> Array:
    return np.bincount(cells.indices, minlength=width)


def _gram(cells: Compressed, pool: Pool, dense: Array) -> Array:
    counts = np.diff(cells.pointers)
    return products.gram(cells._replace(values=_damped(counts).repeat(counts)), dense, pool)


def _choose(
    spectrum: _Spectrum, shown: Compressed, hidden: Compressed, pool: Pool
) -> Settings | None:
    """Return the settings that best find the hidden cells, or None if popularity does as well."""
    width, wanted = len(spectrum.counts), np.diff(hidden.pointers)
    edges, shares = even_edges(len(wanted), best.block_rows(width)), spectrum.counts / len(wanted)

    popular = shares.astype(np.float32)
    floor = np.float32(_FLOOR) * popular

    def judge(score: Callable[[int, int], Array]) -> Array:
        def block(start: int, stop: int) -> Array:
            scores, known, truth = (
                score(start, stop),
                *(
                    part.owners() * np.int64(width) + part.indices
                    for part in (shown.block(start, stop), hidden.block(start, stop))
                ),
            )
            owners, columns = best.shortlist(scores, known, _JUDGED)
            places, ranks = best.leading(owners, _JUDGED, scores[owners, columns])
            listed = owners[places] * width + columns[places]
            hits = np.append(truth, -1)[np.searchsorted(truth, listed)] == listed
            return best.normalised_gains(
                owners[places][hits], ranks[hits], wanted[start:stop], _JUDGED
            )

        return np.concatenate(pool.blocks(block, edges))

    @lru_cache(1)
    def affinities(shrinkage: tuple[int, int]) -> Array:
        return spectrum.model(Settings(shrinkage), shares).affinities(shown)

    @cache
    def gains(settings: Settings) -> Array:
        found, outputs = affinities(settings.shrinkage), spectrum.model(settings, shares).outputs
        return judge(lambda start, stop: found[start:stop] * outputs + floor)

    def beats(ours: Array, theirs: Array, errors: float) -> bool:
        return bool((ours - theirs).sum() > errors * np.linalg.norm(ours - theirs))

    chosen = Settings()
    for name, values in _CHOICES.items():
        present, options = gains(chosen), [chosen._replace(**{name: one}) for one in values]
        better = [one for one in options if beats(gains(one), present, 1.0)]
        chosen = max(better, key=lambda settings: gains(settings).sum(), default=chosen)
    by_popularity = judge(lambda start, stop: np.tile(popular, (stop - start, 1)))
    return chosen if beats(gains(chosen), by_popularity, _SURE) else None
