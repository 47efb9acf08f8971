"""The shape of a table's holes: which go together, and which columns are never seen together.

A gap is a set of holes in one row that have one cause, such as a skipped page, a break-off, or a
question and its copy. A hole that goes with no other is a gap of one. Cells that are blank with
the holes but will not be filled, such as the follow-ups of a missing answer, are in the gap too.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from catmc.runtime.jit import Array
from catmc.runtime.record import Fields, Record

LEAST_CELLS = 3  # in a column, for one to be held out
_MOST_ROWS = 4000  # that are read for their pattern
_MOST_CELLS = 1 << 22  # likewise, in a wide table
_LEAST_ROWS = 200
_WINDOW = 1024  # columns among which holes are linked
_EVIDENCE = 3.0  # nats for a link, beyond the log of the number of pairs
_PROBES = 256  # columns that stand for the rest in the search for forms
_OVERLAP = 0.02  # of the rows that two columns would share by chance, below which they are apart
_CERTAINTY = 20.0  # the squared z-score that no overlap at all must have


class Gaps(NamedTuple):
    """A sample of a table's gaps, largest first."""

    starts: Array  # (gaps,) where each begins in `columns`
    sizes: Array  # (gaps,)
    holes: Array  # (gaps,) how many of its cells are holes; these come first
    columns: Array
    context: Array  # (gaps,) the observed cells in each one's row

    @classmethod
    def find(cls, holes: Array, seen: Array, rng: np.random.Generator) -> "Gaps":
        """Return the gaps in (rows, columns) `holes`, of which there is at least one."""
        counts, width = np.count_nonzero(holes, axis=1), holes.shape[1]
        blank = ~seen & (np.count_nonzero(seen, axis=0) >= LEAST_CELLS) | holes
        partial = np.flatnonzero(blank.any(axis=1))
        sample = blank[rng.permutation(partial)[: _sample_size(width)]].T
        total = sample.shape[1] * len(holes) / len(partial)
        rows = rng.permutation(np.flatnonzero(counts))[: _sample_size(width)]
        missing = np.ascontiguousarray(blank[rows].T)
        labels = np.repeat(np.arange(width, dtype=np.int32)[:, None], len(rows), axis=1)
        for first in range(0, width, _WINDOW):
            for column, parent in _links(sample[first : first + _WINDOW], total) + first:
                np.copyto(labels[column], labels[parent], where=missing[parent])
        # Far more holes than the fuller rows have are a trait of the row, and so one gap.
        usual = np.quantile(counts, 0.25)
        labels[:, counts[rows] > usual + 3 * np.sqrt(usual * (1 - usual / width)) + 1] = 0
        columns, owners = np.nonzero(missing)
        keys = labels[missing] * np.int64(len(rows)) + owners
        filled = holes[rows].T[missing]
        order = np.argsort(2 * keys + ~filled, kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        sizes = np.diff(starts, append=len(keys))
        context = np.count_nonzero(seen[rows], axis=1)[owners[order[starts]]]
        real = np.add.reduceat(filled[order], starts, dtype=np.int64)
        kept = np.argsort(-sizes, kind="stable")
        kept = kept[real[kept] > 0]
        return cls(starts[kept], sizes[kept], real[kept], columns[order], context[kept])


def _sample_size(width: int) -> int:
    return int(np.clip(_MOST_CELLS // width, _LEAST_ROWS, _MOST_ROWS))


def _links(missing: Array, rows: float) -> Array:
    """Return (column, parent) pairs, parents first: a forest of columns that go missing together.

    It is the Chow-Liu forest of the (columns, rows) marks, without the links that chance could
    explain. `rows` also counts the rows with no hole, which `missing` leaves out.
    """
    marks = missing.astype(np.float32)
    both = marks @ marks.T
    counts = both.diagonal().astype(float)
    least = 2 * np.log(len(marks)) + _EVIDENCE
    chance, spread = np.outer(counts, counts / rows), counts * (1 - counts / rows)
    # A loose chi-square screen spares most pairs their logarithms.
    excess = np.maximum(both - chance, 0)
    left, right = np.nonzero(excess**2 * rows > least * np.outer(spread, spread) + 1e-6)
    shared, ones, others = both[left, right], counts[left], counts[right]
    table = _x_log_x(shared, ones - shared, others - shared, rows - ones - others + shared)
    margins = _x_log_x(ones, rows - ones, others, rows - others)
    evidence = table - margins + rows * np.log(rows)
    strong = (evidence > least) & (left != right)
    strength = np.zeros(both.shape)
    strength[left[strong], right[strong]] = evidence[strong]

    waiting = strength.max(axis=1) > 0
    best, parents, links = np.zeros(len(marks)), np.zeros(len(marks), np.int64), []
    while waiting.any():  # Prim's algorithm
        column = np.where(waiting, best, -1).argmax()
        if best[column]:
            links.append((column, parents[column]))
        waiting[column] = False
        parents[strength[column] > best] = column
        best = np.maximum(best, strength[column])
    return np.array(links, np.int64).reshape(-1, 2)


def _x_log_x(*counts: Array) -> Array:
    return np.asarray(sum(x * np.log(np.maximum(x, 1e-9), dtype=float) for x in counts))


@dataclass(frozen=True, eq=False)
class Forms:
    """The columns that each column is never observed with, as on the forms of a split ballot.

    Nothing in the data shows how such columns are related, and no held-out cell could test it.
    """

    of_column: Array  # (columns,) a line of `apart`, or -1
    apart: Array  # (forms, columns) bool

    @classmethod
    def find(cls, codes: Array) -> Self | None:
        """Return the forms of (rows, columns) codes, or None if no columns are kept apart."""
        size = min(_sample_size(codes.shape[1]), len(codes))
        seen = codes[np.random.default_rng(0).choice(len(codes), size, replace=False)] >= 0
        shares = seen.mean(axis=0)
        odds = shares / np.maximum(1 - shares, 1e-9)
        open_ = np.flatnonzero(shares > 0)
        open_ = open_[shares[open_] + shares[open_].min(initial=1) <= 1 + _OVERLAP]
        if len(open_) < 2:
            return None
        probes = np.unique(np.linspace(0, len(open_) - 1, _PROBES).astype(int))
        marks, shares, odds = seen[:, open_].astype(np.float32), shares[open_], odds[open_]
        apart = marks[:, probes].T @ marks <= _OVERLAP * size * np.outer(shares[probes], shares)
        apart &= size * np.outer(odds[probes], odds) >= _CERTAINTY
        # Columns that are apart from the same probes are on one form.
        _, kinds = np.unique(np.packbits(apart.T, axis=1), axis=0, return_inverse=True)
        leaders = np.flatnonzero(apart.any(axis=1))
        found, firsts = np.unique(kinds[probes[leaders]], return_index=True)
        if not len(found):
            return None
        lines = np.full(len(open_), -1)
        lines[found] = np.arange(len(found))
        of_column = np.full(codes.shape[1], -1, np.int32)
        whole = np.zeros((len(found), codes.shape[1]), bool)
        of_column[open_], whole[:, open_] = lines[kinds], apart[leaders[firsts]]
        return cls(of_column, whole)

    def of_cells(self, codes: Array, rows: Array, columns: Array) -> Array:
        """Return each cell's form if its row of `codes` shows a column apart from it, or -1."""
        forms = np.where((columns < 0) | (rows < 0), -1, self.of_column[columns])
        asked = np.flatnonzero(forms >= 0)
        distinct, lines = np.unique(rows[asked], return_inverse=True)
        shown = (codes[distinct] >= 0).astype(np.float32) @ self.apart.T
        forms[asked[shown[lines, forms[asked]] == 0]] = -1
        return forms

    def record(self) -> Fields:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record, columns: int) -> Self:
        apart = record.array("apart", bool, None, columns)
        return cls(record.indices("of_column", range(-1, len(apart)), columns), apart)


def count_untested(codes: Array, holes: Array) -> int:
    """Count the holes whose fills no held-out cell can test.

    Their column has too few cells, or their row has cells only in columns apart from theirs.
    """
    seen = codes >= 0
    untested: Array = holes & (np.count_nonzero(seen, axis=0) < LEAST_CELLS)
    if (forms := Forms.find(codes)) is not None:
        counts = np.count_nonzero(seen, axis=1)
        for form, apart in enumerate(forms.apart):
            rows = (np.count_nonzero(seen[:, apart], axis=1) == counts) & (counts > 0)
            block = np.ix_(rows, forms.of_column == form)
            untested[block] = holes[block]
    return int(np.count_nonzero(untested))


def describe_untested(count: int) -> str:
    """Return the sentence that tells a user of such holes."""
    return (
        f"{count:,} of the fills cannot be tested: no other row answers their column together with "
        "anything in their row. They are guesses from the column's frequencies."
    )
