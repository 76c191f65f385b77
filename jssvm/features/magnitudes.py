"""Bounds on the size of the terms in a product with the features, which set its rounding error."""

from typing import Self

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features.kernels import Kernel
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, is_traced, namespace
from jssvm.runtime.pytree import Leaf, pytree


@pytree
class Magnitudes:
    """Bounds on the entries of a matrix X, over all hosts."""

    columns: Leaf  # [width]: the largest squared entry of each column
    entries: Leaf  # the largest number of stored entries in a row
    longest_row: Leaf  # the largest ‖x‖

    @classmethod
    def of(cls, matrix: Matrix, mesh: Mesh | None) -> Self:
        """The bounds for a matrix of explicit features."""
        if is_traced(matrix):
            squares = matrix**2
            return cls(squares.max(0), float(matrix.shape[1]), jnp.sqrt(squares.sum(1).max()))
        if scipy.sparse.issparse(matrix):
            squares, columns = np.square(matrix.data), np.zeros(matrix.shape[1], matrix.dtype)
            np.maximum.at(columns, matrix.indices, squares)
            counts = np.diff(matrix.indptr)
            entries, rows = counts.max(), np.add.reduceat(squares, matrix.indptr[:-1][counts > 0])
        else:
            columns = np.maximum(matrix.max(0, initial=0), -matrix.min(0, initial=0)) ** 2
            entries, rows = matrix.shape[1], np.einsum("ij,ij->i", matrix, matrix)
        own = np.array([entries, rows.max(initial=0)], float)
        entries, longest = devices.over_hosts(mesh, own).max(0).tolist()
        return cls(devices.over_hosts(mesh, columns).max(0), entries, longest**0.5)

    @classmethod
    def uniform(cls, width: int, entry: Leaf, longest_row: Leaf) -> Self:
        """The bounds for a matrix with no entry larger than `entry`."""
        return cls(
            namespace(entry).full(width, entry**2, default_float()), float(width), longest_row
        )

    def terms(self, weights: Array) -> Array:
        """A bound on √Σⱼ (xⱼ Wⱼₖ)² for every row x and every column k of the `weights` W."""
        if not weights.size:
            return jnp.zeros(())
        squares = weights.reshape(len(self.columns), -1) ** 2 * self.columns[:, None]
        return jnp.sqrt(jnp.minimum(squares.sum(0).max(), self.entries * squares.max()))


def of_kernel(kernel: Kernel, matrix: Matrix, intercept: bool) -> Magnitudes:
    """The bounds for a built-in kernel's Gram matrix, whose largest entry is on its diagonal."""
    square, gamma = Magnitudes.of(matrix, None).longest_row ** 2, float(kernel.gamma)
    if kernel.function == "rbf":
        # An entry is at most 1, but its rounding error grows with the size of the coordinates.
        diagonal, entry = 1.0, namespace(square).maximum(1.0, (gamma * square) ** 0.5 / 2)
    else:
        poly = kernel.function == "poly"
        diagonal = entry = (gamma * square + kernel.coef0) ** kernel.degree if poly else square
    return Magnitudes.uniform(matrix.shape[0], entry + intercept, (diagonal + intercept) ** 0.5)
