"""Features that are written out, as a dense or a sparse matrix."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm import devices
from jssvm.features.base import Matrix, default_float, round_up
from jssvm.mrf import matmul
from jssvm.pytree import pytree, static

_PIECE = 16


class _Explicit:
    def covector(self, weights: Array, scores: Array) -> Array:
        return weights

    def prune(self, weights: Array, dual: Array) -> Array:
        return weights


@pytree
class Dense(_Explicit):
    """`Features` in a plain matrix."""

    matrix: Array  # [N, width]

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    def dot(self, weights: Array) -> Array:
        return matmul(self.matrix, weights)

    def transpose(self, change: Array) -> Array:
        return matmul(change.T, self.matrix).T

    def lengths(self) -> Array:
        return jnp.sum(self.matrix**2, axis=1)

    def take(self, rows: Array) -> "Dense":
        return Dense(self.matrix[rows])

    def push(self, change: Array) -> tuple[Array, Callable[[Array, Array], Array]]:
        update = self.transpose(change)
        return jnp.sum(update**2), lambda weights, step: weights + step * update

    def written_out(self) -> Array:
        """The rows as a dense matrix."""
        return self.matrix


@pytree
class Sparse(_Explicit):
    """`Features` whose rows are cut into pieces of equally many entries, padded with zeros.

    Pieces keep the arrays rectangular without padding every row to the longest.
    """

    columns: Array  # [P, piece]
    values: Array  # [P, piece]
    owner: Array | None  # [P], the row of each piece; None if rows are one piece each
    first: Array | None  # [N], the first piece of each row
    width: int = static()
    most_pieces: int = static(default=1)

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
        return self._by_row(matmul(self.values[:, None, :], weights[self.columns])[:, 0])

    def transpose(self, change: Array) -> Array:
        zeros = jnp.zeros((self.width, change.shape[1]), change.dtype)
        return zeros.at[self.columns].add(self._entries(change))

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

    def push(self, change: Array) -> tuple[Array, Callable[[Array, Array], Array]]:
        columns, entries = self.columns.ravel(), self._entries(change).reshape(-1, change.shape[1])
        # Entries of one column meet at whichever of them wrote last: no sort, no dense update.
        meeting = jnp.zeros(self.width, int).at[columns].set(jnp.arange(len(columns)))[columns]
        update = jnp.zeros_like(entries).at[meeting].add(entries)
        return jnp.sum(update**2), lambda weights, step: weights.at[columns].add(step * update)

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
    return np.hstack([matrix, ones])


def explicit(matrix: Matrix, mesh: Mesh | None = None) -> Dense | Sparse:
    """Host arrays for the rows of `matrix`, an equal share of which goes to each local device."""
    if not scipy.sparse.issparse(matrix):
        return Dense(matrix.astype(default_float(), copy=False))
    counts = np.diff(matrix.indptr)
    totals = devices.over_hosts(mesh, [counts.max(), matrix.nnz, len(counts), matrix.shape[1]])
    longest, (entries, rows) = max(totals[:, 0].max(), 1), totals[:, 1:3].sum(0)
    width = matrix.shape[1]
    # A matrix product beats gathering until only a few entries in a hundred are set.
    if width <= 2048 and entries >= 0.03 * rows * width and rows * width <= 2**26:
        return Dense(matrix.astype(default_float()).toarray())
    uniform = longest <= max(1.5 * entries / rows, _PIECE)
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
