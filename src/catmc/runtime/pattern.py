"""A fixed set of cells, and products with a sparse matrix on it whose values keep changing.

Padded float32 arrays take the vector kernels; float64 arrays, of any width, take exact ones.
A pattern that covers much of its matrix is multiplied by BLAS, zeros and all.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from catmc.runtime import products
from catmc.runtime.compressed import Compressed, pointers_of
from catmc.runtime.jit import Array, kernel
from catmc.runtime.pool import Pool, even_edges
from catmc.runtime.products import dot

_BLOCK = 512


@dataclass(frozen=True, eq=False)
class Pattern:
    """Cells in row order, each row's columns rising."""

    rows: Array  # (cells,) int32
    columns: Array  # (cells,) int32
    shape: tuple[int, int]

    @classmethod
    def from_keys(cls, keys: Array, shape: tuple[int, int]) -> Self:
        rows, columns = np.divmod(keys, shape[1])
        return cls(rows.astype(np.int32), columns.astype(np.int32), shape)

    def __len__(self) -> int:
        return len(self.rows)

    def keys(self) -> Array:
        """Each cell's position in the flattened matrix, in rising order."""
        return np.asarray(self.rows * np.int64(self.shape[1]) + self.columns)

    @cached_property
    def pointers(self) -> Array:
        return pointers_of(np.bincount(self.rows, minlength=self.shape[0]))

    @cached_property
    def _transpose(self) -> Compressed:
        """The cells by column; the values are their places in row order."""
        flipped = self.matrix(np.arange(len(self), dtype=np.int32)).tocsc()
        return Compressed(
            flipped.indptr.astype(np.int64), flipped.indices.astype(np.int32), flipped.data
        )

    def matrix(self, values: Array) -> Any:
        """A SciPy sparse array with these values."""
        from scipy.sparse import csr_array

        return csr_array((values, self.columns, self.pointers.astype(np.int32)), self.shape)

    def sample(self, left: Array, right: Array, pool: Pool) -> Array:
        """`left @ right.T` at the cells."""
        if not self._is_full:
            return sample(self.rows, self.columns, left, right, pool)
        whole = np.empty(self.shape, left.dtype)
        pool.blocks(
            lambda a, b: np.matmul(left[a:b], right.T, whole[a:b]), even_edges(len(left), _BLOCK)
        )
        return whole.take(self._keys).astype(np.float64, copy=False)

    def add_product(self, values: Array, dense: Array, out: Array, pool: Pool) -> None:
        """`out += S @ dense`, where S has these values."""
        if self._is_full:
            _add_dense(self._spread(values), dense, out, pool)
        elif dense.dtype == np.float64:
            out += self.matrix(values) @ dense
        else:
            products.multiply(Compressed(self.pointers, self.columns, values), dense, pool, out)

    def add_transposed_product(self, values: Array, dense: Array, out: Array, pool: Pool) -> None:
        """`out += S.T @ dense`."""
        if self._is_full:
            _add_dense(self._spread(values).T, dense, out, pool)
        elif dense.dtype == np.float64:
            out += self.matrix(values).T @ dense
        else:
            pointers, rows, places = self._transpose
            products.multiply(Compressed(pointers, rows, values.take(places)), dense, pool, out)

    @property
    def _is_full(self) -> bool:
        return 3 * len(self) > self.shape[0] * self.shape[1]

    @cached_property
    def _keys(self) -> Array:
        return self.keys()

    def _spread(self, values: Array) -> Array:
        whole = np.zeros(self.shape, values.dtype)
        whole.reshape(-1)[self._keys] = values
        return whole


def _add_dense(whole: Array, dense: Array, out: Array, pool: Pool) -> None:
    pool.blocks(
        lambda a, b: np.add(out[a:b], whole[a:b] @ dense, out[a:b]), even_edges(len(out), _BLOCK)
    )


def sample(rows: Array, columns: Array, left: Array, right: Array, pool: Pool) -> Array:
    """`left[rows[n]] @ right[columns[n]]` for each n, as float64."""
    out = np.empty(len(rows))
    dots = _exact_dots if left.dtype == np.float64 else _vector_dots
    pool.blocks(
        lambda a, b: dots(rows[a:b], columns[a:b], left, right, out[a:b]),
        even_edges(len(rows), 1 << 15),
    )
    return out


@kernel
def _vector_dots(rows: Array, columns: Array, left: Array, right: Array, out: Array) -> None:
    for cell in range(len(rows)):
        out[cell] = dot(left, rows[cell], right, columns[cell])


@kernel
def _exact_dots(rows: Array, columns: Array, left: Array, right: Array, out: Array) -> None:
    for cell in range(len(rows)):
        row, column = rows[cell], columns[cell]
        total = 0.0
        for k in range(left.shape[1]):
            total += left[row, k] * right[column, k]
        out[cell] = total
