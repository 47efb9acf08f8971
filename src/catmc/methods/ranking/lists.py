"""Each row's best unobserved columns, in blocks.

Cheap scores pick a shortlist for each row, and only those cells' probabilities are worked out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from catmc.data.dataset import Dataset
from catmc.methods.base import Model
from catmc.methods.ranking import best
from catmc.methods.ranking.clicks import ClickModel
from catmc.methods.ranking.picks import PickModel
from catmc.runtime.compressed import Compressed
from catmc.runtime.jit import Array
from catmc.runtime.pool import Pool, even_edges

# A linear score is flatter than the chance that it stands for.
_PICK_POWER = 4 / 3
_MOST_PROBABILITIES = 1 << 22  # that a block holds, where nothing narrows its cells


class Ranked(NamedTuple):
    rows: Array
    ranks: Array
    columns: Array
    expected: Array
    scores: Array


@dataclass(frozen=True, eq=False)
class Lister:
    """How to rank: by the chance of picking and liking, or with no `picks` by expected value."""

    n: int
    candidates: Array  # (columns,) bool
    trusted: Array  # (columns,) bool: the candidates that rank before all others
    values: Array  # (scales, width) what each category is worth
    liked: Array  # (scales, width) 1 for a category that is liked, and 0 for the others
    picks: PickModel | None

    def rank(self, model: Model, data: Dataset, excluded: Compressed | None, pool: Pool) -> Ranked:
        """Return the lists, without each row's own columns or those `excluded` for it."""
        width = len(self.candidates)
        cells, none = data.distinct_cells().by_row, np.zeros(0, np.int32)
        size = best.block_rows(width)
        if not isinstance(model, ClickModel) and model.screen(none, none) is None:
            size = min(size, max(1, _MOST_PROBABILITIES // (width * model.layout.width)))

        def block(start: int, stop: int) -> Ranked:
            sources = [cells, *([] if excluded is None else [excluded])]
            parts = [source.block(start, stop) for source in sources]
            left_out = np.concatenate([p.owners() * np.int64(width) + p.indices for p in parts])
            return self._block(model, np.arange(start, stop, dtype=np.int32), parts[0], left_out)

        parts = (
            pool.blocks(block, even_edges(data.cells.shape[0], size))
            if self.candidates.any()
            else []
        )
        empty = Ranked(none, none, none, np.zeros(0), np.zeros(0))
        return Ranked(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def _block(self, model: Model, here: Array, cells: Compressed, left_out: Array) -> Ranked:
        width = len(self.candidates)
        picks = None if self.picks is None else self.picks.scores(cells)
        length = 4 * self.n + 60
        if isinstance(model, ClickModel):
            keys, length = picks, self.n
        else:
            keys = model.screen(here, np.arange(width))
            if keys is not None and picks is not None:  # a rough chance of liking, times the other
                np.exp(np.minimum(np.negative(keys, out=keys), 30, out=keys), out=keys)
                keys += 1
                np.divide(picks, keys, out=keys)
        if keys is None:
            keys, length = np.zeros((len(here), width), np.float32), width
        owners, columns = self._shortlist(keys, left_out, length)

        expected, scores = np.full(len(owners), np.nan), np.ones(len(owners))
        if not isinstance(model, ClickModel):
            chances = model.probabilities(here[owners], columns, Pool())
            scales = model.layout.column_scale[columns]
            expected = np.einsum("ck,ck->c", chances, self.values[scales])
            scores = np.einsum("ck,ck->c", chances, self.liked[scales])
        scores = expected if picks is None else scores * picks[owners, columns] ** _PICK_POWER
        places, ranks = best.leading(owners, self.n, self.trusted[columns].view(np.int8), scores)
        return Ranked(
            here[owners[places]], ranks, columns[places], expected[places], scores[places]
        )

    def _shortlist(self, keys: Array, left_out: Array, length: int) -> tuple[Array, Array]:
        """Return the trusted columns with the best keys, and the others for rows with too few."""
        others = self.candidates & ~self.trusted
        lowest = np.float32(-np.inf)
        first = keys if self.trusted.all() else np.where(self.trusted, keys, lowest)
        owners, columns = best.shortlist(first, left_out, length)
        short = np.bincount(owners, minlength=len(keys)) < self.n
        if short.any() and others.any():
            more = best.shortlist(np.where(others & short[:, None], keys, lowest), left_out, length)
            owners, columns = np.append(owners, more[0]), np.append(columns, more[1])
            order = np.argsort(owners, kind="stable")
            owners, columns = owners[order], columns[order]
        return owners, columns.astype(np.int32)
