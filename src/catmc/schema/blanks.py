"""Finding the columns that are blank in a set of rows, and the chance that they would be."""

from functools import cached_property
from typing import Any

import numpy as np

from catmc.runtime.jit import Array


class Blanks:
    """Which cells of some columns are blank, packed so that all columns are screened at once."""

    def __init__(self, by_column: Array) -> None:
        self.by_column = by_column  # (columns, rows) bool
        self._by_row = np.packbits(np.ascontiguousarray(by_column.T), axis=1)

    def screen(self, groups: Array) -> Array:
        """Return (sets, columns), true where a column is blank throughout any group of a set.

        `groups` is (sets, groups, rows).
        """
        blank = np.bitwise_and.reduce(self._by_row[groups.transpose(2, 1, 0)], axis=0)
        packed = np.bitwise_or.reduce(blank, axis=0)
        return np.unpackbits(packed, axis=1, count=len(self.by_column)).view(bool)

    def among(self, columns: Array, rows: Array) -> Array:
        """Return the blanks of each of these columns among the rows that a mask marks."""
        return np.asarray(np.bitwise_count(self._bits[columns] & _words(rows)).sum(1, np.int64))

    def log_chance(self, count: Any, answers: Any, blanks: Any, total: Any) -> Any:
        """Return a bound on the log probability of so few answers among `count` rows.

        The rows are drawn from `total` rows, of which `blanks` are blank, so the number of
        answers is hypergeometric. Below its mean, each term of the tail is at most the last.
        """
        last = (
            self._log_choose(total - blanks, answers)
            + self._log_choose(blanks, count - answers)
            - self._log_choose(total, count)
        )
        return np.where(answers * total < count * (total - blanks), last + np.log1p(answers), 0.0)

    def _log_choose(self, top: Any, chosen: Any) -> Any:
        table = self._log_factorials
        return table[top] - table[chosen] - table[top - chosen]

    @cached_property
    def _log_factorials(self) -> Array:
        return np.append(0.0, np.log(np.arange(1, self.by_column.shape[1] + 1)).cumsum())

    @cached_property
    def _bits(self) -> Array:
        return _words(self.by_column)


def _words(mask: Array) -> Array:
    """Return the last axis of a mask as 64-bit words."""
    packed = np.packbits(mask, axis=-1)
    words = np.zeros((*packed.shape[:-1], -(-packed.shape[-1] // 8) * 8), np.uint8)
    words[..., : packed.shape[-1]] = packed
    return words.view(np.uint64)
