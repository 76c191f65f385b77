"""Explicit features, stored as a dense or a sparse matrix."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features.base import BlockSize
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, matmul, namespace, round_up
from jssvm.runtime.pytree import Leaf, pytree, static

# Entries per piece: a row wastes half a piece on average, and each piece costs a scatter.
_PIECE = 8
_LONGEST_PIECE = 32  # rows of similar length, up to this many entries, are one piece each
# Up to this many columns, and from this density on, a dense product is faster than a sparse one.
_NARROW, _DENSE_SHARE = 2048, 0.05
# Keep at least this many columns. Fewer would save no time, and small data sets would each compile.
_LEAST_COLUMNS = 64
_MOST_COPIED = 2**26  # the most entries of a densified or transposed copy of the features
_MOST_SPREAD = 2**21  # the most entries of the dense matrix in `Sparse.gram`, to fit a cache


class _Explicit:
    # Computing a block's scores costs as much as a few products with its Gram matrix, so a few
    # updates per visit make up for that cost.
    block_size = BlockSize(rows=128, parts=1536, moves=4)

    def joined(self) -> Self:
        return devices.joined(self)

    def image(self, weights: Array, scores: Array) -> Array:
        return weights

    def pruned(self, weights: Array, dual: Array) -> Array:
        return weights


@pytree
class Dense(_Explicit):
    """`Features` in a plain matrix."""

    matrix: Array  # [N, width]
    transposed: Leaf = None  # an optional copy of matrix.T, which makes products faster on a CPU

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    def dot(self, weights: Array) -> Array:
        if self.transposed is None:
            return matmul(self.matrix, weights)
        # The barriers keep XLA from folding the transposes back into the product.
        barrier = jax.lax.optimization_barrier
        return barrier(matmul(barrier(weights.T), self.transposed)).T

    def transpose(self, change: Array) -> Array:
        if self.transposed is None:
            return matmul(change.T, self.matrix).T
        return matmul(self.transposed, change)

    def lengths(self) -> Array:
        return jnp.sum(self.matrix**2, axis=1)

    def take(self, rows: Array) -> "Dense":
        return Dense(self.matrix[rows])

    def add(self, weights: Array, change: Array) -> Array:
        return weights + self.transpose(change)

    def gram(self) -> Callable[[Array], Array]:
        return lambda change: self.dot(self.transpose(change))

    def written_out(self) -> Array:
        """The rows as a dense matrix."""
        return self.matrix


@pytree
class Sparse(_Explicit):
    """`Features` whose rows are cut into pieces of equally many entries, padded with zeros.

    Pieces keep the arrays rectangular without padding every row to the longest.
    """

    columns: Leaf  # [P, piece]
    values: Leaf  # [P, piece]
    owner: Leaf  # [P], the row of each piece; None if rows are one piece each
    first: Array | None  # [N], the first piece of each row
    width: int = static()
    most_pieces: int = static(default=1)
    transposed: "Sparse | None" = None  # gathering through it is faster than scattering

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns if self.first is None else self.first), self.width

    def _by_row(self, pieces: Array) -> Array:
        if self.owner is None:
            return pieces
        return jax.ops.segment_sum(pieces, self.owner, self.shape[0], indices_are_sorted=True)

    def _entries(self, change: Array) -> Array:
        change = change if self.owner is None else change[self.owner]
        return self.values[:, :, None] * change[:, None, :]

    def dot(self, weights: Array) -> Array:
        # Gather a few entries of every piece at a time, to bound the memory. Use at least 2 rounds:
        # with 1, XLA would recompute the weights inside each gather.
        count, entries = self.columns.shape
        rounds = max(-(-entries // _PIECE), 2)
        widths = [(0, 0), (0, -entries % rounds)]
        columns, values = (
            jnp.pad(a, widths).reshape(count, rounds, -1) for a in (self.columns, self.values)
        )

        def add(turn: Array, total: Array) -> Array:
            return total + sum(
                values[:, turn, k, None] * weights[columns[:, turn, k]]
                for k in range(values.shape[2])
            )

        zeros = jnp.zeros((count, weights.shape[1]), weights.dtype)
        return self._by_row(jax.lax.fori_loop(0, rounds, add, zeros))

    def transpose(self, change: Array) -> Array:
        if self.transposed:
            return self.transposed.dot(change)
        return self.add(jnp.zeros((self.width, change.shape[1]), change.dtype), change)

    def add(self, weights: Array, change: Array) -> Array:
        return weights.at[self.columns].add(self._entries(change))

    def lengths(self) -> Array:
        return self._by_row(jnp.sum(self.values**2, axis=1))

    def take(self, rows: Array) -> "Sparse":
        if self.owner is None or self.first is None:
            return Sparse(self.columns[rows], self.values[rows], None, None, self.width)
        pieces = self.first[rows][:, None] + jnp.arange(self.most_pieces)
        own = self.owner.at[pieces].get(mode="fill", fill_value=-1) == rows[:, None]
        columns = self.columns[pieces].reshape(len(rows), -1)
        values = (self.values[pieces] * own[:, :, None]).reshape(len(rows), -1)
        return Sparse(columns, values, None, None, self.width)

    def gram(self) -> Callable[[Array], Array]:
        # Renumber each column by the index of one of its entries. That makes the matrix narrow
        # without a sort.
        size, kind = self.columns.size, jnp.int16 if self.columns.size < 2**15 else jnp.int32
        numbers = jnp.arange(size, dtype=kind).reshape(self.columns.shape)
        columns = jnp.empty(self.width, kind).at[self.columns].set(numbers)[self.columns]
        narrow = dataclasses.replace(
            self, columns=columns.astype(jnp.int32), width=size, transposed=None
        )
        if size * len(columns) > _MOST_SPREAD:
            return lambda change: narrow.dot(narrow.transpose(change))
        places = narrow.columns, jnp.arange(len(columns))[:, None]
        spread = jnp.zeros((size, len(columns)), self.values.dtype).at[places].add(self.values)
        return functools.partial(matmul, narrow.dot(spread))

    def written_out(self) -> Array:
        """The rows as a dense matrix."""
        rows = jnp.arange(len(self.columns)) if self.owner is None else self.owner
        zeros = jnp.zeros(self.shape, self.values.dtype)
        return zeros.at[rows[:, None], self.columns].add(self.values)


def with_ones(matrix: Matrix) -> Matrix:
    """The matrix with the intercept's constant feature as its last column."""
    ones = np.ones((matrix.shape[0], 1), matrix.dtype)
    if scipy.sparse.issparse(matrix):
        return scipy.sparse.hstack([matrix, scipy.sparse.csr_array(ones)], format="csr")
    return namespace(matrix).hstack([matrix, ones])


def explicit(matrix: Matrix, mesh: Mesh | None = None) -> Dense | Sparse:
    """Packs `matrix` as dense or sparse features, with its rows split evenly over local devices."""
    if not scipy.sparse.issparse(matrix):
        return Dense(matrix.astype(default_float(), copy=False))
    entries, rows = devices.over_hosts(mesh, [matrix.nnz, matrix.shape[0]]).sum(0)
    cells = rows * matrix.shape[1]
    if matrix.shape[1] <= _NARROW and entries >= _DENSE_SHARE * cells and cells <= _MOST_COPIED:
        return Dense(matrix.astype(default_float()).toarray())
    return _in_pieces(scipy.sparse.csr_array(matrix), mesh)


def for_training(matrix: Matrix, mesh: Mesh | None) -> Dense | Sparse:
    """Like `explicit`, with a transposed copy that makes `transpose` fast."""
    features = explicit(matrix, mesh)
    rows = matrix.shape[0] // devices.local_shards(mesh)
    if isinstance(features, Dense):
        if not (devices.on_cpu() and 0 < features.matrix.size <= _MOST_COPIED):
            return features
        parts = np.reshape(features.matrix, (-1, rows, matrix.shape[1]))
        return Dense(features.matrix, np.ascontiguousarray(parts.mT).reshape(-1, rows))
    shards = [matrix[start : start + rows].T for start in range(0, matrix.shape[0], rows)]
    transposed = _in_pieces(scipy.sparse.vstack(shards, format="csr"), mesh)
    return dataclasses.replace(features, transposed=transposed)


def used_columns(matrix: Matrix, mesh: Mesh | None) -> np.ndarray:
    """The columns to train on, ascending. Most all-zero columns are dropped: they get weight 0."""
    width = matrix.shape[1]
    if not scipy.sparse.issparse(matrix):
        return np.arange(width)
    used = devices.over_hosts(mesh, np.bincount(matrix.indices, minlength=width) > 0).any(0)
    return np.sort(np.argsort(~used, kind="stable")[: round_up(max(used.sum(), _LEAST_COLUMNS))])


def _in_pieces(matrix: Matrix, mesh: Mesh | None) -> Sparse:
    counts, width = np.diff(matrix.indptr), matrix.shape[1]
    totals = devices.over_hosts(mesh, [counts.max(), matrix.nnz, len(counts)])
    longest, (entries, rows) = max(totals[:, 0].max(), 1), totals[:, 1:].sum(0)
    uniform = longest <= np.clip(1.5 * entries / rows, _PIECE, _LONGEST_PIECE)
    piece = int(longest) if uniform else _PIECE
    shards = devices.local_shards(mesh)
    pieces = np.maximum(-(-counts // piece), 1).reshape(shards, -1)
    room = int(devices.over_hosts(mesh, pieces.sum(1).max()).max())
    room = room if uniform else round_up(room)
    first = np.cumsum(pieces, axis=1) - pieces
    start = (first + room * np.arange(shards)[:, None]).ravel() * piece
    places = np.arange(matrix.nnz) + np.repeat(start - matrix.indptr[:-1], counts)
    columns = np.zeros((shards * room, piece), np.int32)
    values = np.zeros(columns.shape, default_float())
    columns.flat[places], values.flat[places] = matrix.indices, matrix.data
    if uniform:
        return Sparse(columns, values, None, None, width)
    owner = np.concatenate([np.searchsorted(row, np.arange(room), "right") - 1 for row in first])
    most_pieces = round_up(-(-longest // piece), 2)
    return Sparse(
        columns, values, owner.astype(np.int32), first.ravel().astype(np.int32), width, most_pieces
    )
