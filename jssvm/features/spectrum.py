"""A preconditioner: an upper bound on XᵀX that is cheap to invert.

Solvers take their steps in this metric, which makes them insensitive to the scale and the
correlation of the features. It is computed once, and serves every C, step size and set of sample
weights. It is computed in NumPy and float64, or in JAX if the features are traced.
"""

import dataclasses
from collections.abc import Callable
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features.base import Features
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, matmul, namespace
from jssvm.runtime.devices import PerDevice
from jssvm.runtime.pytree import Leaf, Tree, pytree

MAX_EXACT_WIDTH = 2048  # wider features keep only their leading directions
_RANK, _KERNEL_RANK = 64, 256  # leading directions; a kernel's eigenvalues decay more slowly
_ROUNDINGS = 8  # rounding errors added to each eigenvalue, to keep it an upper bound in float32
_LEAST_SHARE = 1e-6  # eigenvalues below this fraction of the largest are float32 rounding error
# Power iteration, with this many vectors and steps, approaches the largest eigenvalue from below.
# The margin turns that estimate into an upper bound.
_PROBES, _POWER_STEPS, _POWER_MARGIN = 4, 10, 1.2


@pytree
class Diagonal:
    """A diagonal preconditioner.

    Non-negative weights need one, because clipping is a projection only in a diagonal metric.
    """

    values: Leaf  # they broadcast to the shape of the weights

    def times(self, factors: Leaf) -> "Diagonal":
        """The bound multiplied by one factor, or by a factor for each column."""
        return Diagonal(self.values * jnp.asarray(factors, default_float()))

    def solve(self, scale: Array, gradient: Array) -> Array:
        """(I + scale · bound)⁻¹ `gradient`."""
        return gradient / (1 + scale * self.values)


@pytree
class Spectrum:
    """The preconditioner XᵀX ⪯ basis · diag(values) · basisᵀ + tail · I.

    For each column of the weights, the bound is multiplied by that column's entry in `factors`.
    """

    basis: Leaf  # [width, rank], orthonormal
    values: Leaf  # [rank]
    tail: Leaf  # []
    factors: Leaf  # [columns or 1]

    def times(self, factors: Leaf) -> "Spectrum":
        """The bound multiplied by one factor, or by a factor for each column."""
        return dataclasses.replace(
            self, factors=self.factors * jnp.ravel(jnp.asarray(factors, default_float()))
        )

    def solve(self, scale: Array, gradient: Array) -> Array:
        """(I + scale · bound)⁻¹ `gradient`, whose entries are [width, columns] in any shape."""
        if not gradient.size:
            return gradient
        vectors, scale = gradient.reshape(len(self.basis), -1), scale * self.factors[:, None]
        along = matmul(vectors.T, self.basis)
        shrink = 1 / (1 + scale * (self.values + self.tail))
        if self.basis.shape[0] == self.basis.shape[1]:
            return matmul(self.basis, (along * shrink).T).reshape(gradient.shape)
        rest = 1 / (1 + scale * self.tail)
        solved = rest.T * vectors + matmul(self.basis, (along * (shrink - rest)).T)
        return solved.reshape(gradient.shape)

    def diagonal(self) -> Diagonal:
        """A diagonal bound, [width, 1]: the diagonal, scaled up as far as needed."""
        xp = namespace(self)
        root = self.basis * xp.sqrt(self.values)
        lengths = xp.linalg.norm(root, axis=1, keepdims=True)
        scale = xp.linalg.norm(root / xp.where(lengths > 0, lengths, 1), 2) ** 2
        return Diagonal((scale * lengths**2 + self.tail) * self.factors)


def solve(preconditioner: Tree, scale: Array, gradient: Tree) -> Tree:
    """(I + scale · bound)⁻¹ `gradient`, with a `Spectrum` or `Diagonal` for each of its arrays."""
    return jax.tree.map(lambda part, bound: bound.solve(scale, part), gradient, preconditioner)


def _spectrum(basis: Leaf, values: Leaf, tail: Leaf) -> Spectrum:
    xp = namespace(basis)
    arrays = basis, xp.maximum(values, 0), tail, np.ones(1)
    return Spectrum(*(xp.asarray(array, default_float()).copy() for array in arrays))


def _exact(square: Leaf, xp: ModuleType) -> Spectrum:
    values, basis = xp.linalg.eigh(square)
    # The margin covers the error of rounding the basis to the working precision, and the error of
    # the eigendecomposition itself.
    margin = np.finfo(default_float()).eps * (xp.diag(square) @ basis**2)
    return _spectrum(
        basis, values + _ROUNDINGS * margin + np.finfo(square.dtype).eps * values[-1], 0.0
    )


def _leading(times: Callable[[Leaf], Leaf], width: int, rank: int, xp: ModuleType) -> Spectrum:
    """A low-rank Nyström approximation from below, plus the largest eigenvalue of the remainder."""
    limits = np.finfo(float if xp is np else default_float())
    least_share = max(_LEAST_SHARE, float(limits.eps) ** 0.5)

    def orthonormal(vectors: Leaf, square: Leaf) -> Leaf:
        values, rotation = xp.linalg.eigh(square)
        least = least_share**2 * values.max() + limits.tiny
        return vectors @ (rotation / xp.sqrt(xp.maximum(values, least)))

    def normal(columns: int) -> Leaf:
        if xp is np:
            return np.random.default_rng(columns).standard_normal((width, columns))
        return jax.random.normal(jax.random.key(columns), (width, columns))

    sketch = times(normal(rank))
    sketch = orthonormal(sketch, sketch.T @ sketch)
    image = times(sketch)
    shift = least_share * xp.linalg.norm(image, axis=0).max()  # avoids inverting noise
    image += shift * sketch
    factor = orthonormal(image, sketch.T @ image + shift * xp.eye(rank))
    square = factor.T @ factor
    values, basis = xp.linalg.eigvalsh(square), orthonormal(factor, square)
    probe = normal(_PROBES)
    for _ in range(_POWER_STEPS):
        probe /= xp.linalg.norm(probe, axis=0) + limits.tiny
        probe = times(probe) - factor @ (factor.T @ probe)
    rest = _POWER_MARGIN * xp.linalg.norm(probe, axis=0).max()
    # The last term prevents catastrophic cancellation in `solve`.
    return _spectrum(basis, values, rest + least_share * values.max())


def of_product(
    times: Callable[[Leaf], Leaf], width: int, xp: ModuleType, *, kernel: bool
) -> Spectrum:
    """The spectrum of a matrix M, given `times`, which computes M V for V [width, k] in `xp`."""
    if width <= MAX_EXACT_WIDTH:
        return _exact(times(xp.eye(width)), xp)
    return _leading(times, width, _KERNEL_RANK if kernel else _RANK, xp)


def explicit_spectrum(matrix: Matrix, mesh: Mesh | None) -> Spectrum:
    """The spectrum of XᵀX, over the rows of all hosts. It runs on the host."""
    matrix, width = matrix.astype(float), matrix.shape[1]
    if width > MAX_EXACT_WIDTH:
        return _leading(
            lambda v: devices.over_hosts(mesh, matrix.T @ (matrix @ v)).sum(0), width, _RANK, np
        )
    square = matrix.T @ matrix
    square = square.toarray() if scipy.sparse.issparse(square) else square
    return _exact(devices.over_hosts(mesh, square).sum(0), np)


def kernel_spectrum(features: Features, real: np.ndarray, mesh: Mesh | None) -> Spectrum:
    """The spectrum of the Gram matrix, which plays the role of XᵀX under a kernel."""

    def times(vectors: np.ndarray) -> np.ndarray:
        product = _dot(mesh, PerDevice(features), (vectors * real[:, None]).astype(default_float()))
        return np.array(product.rows, float) * real[:, None]

    return of_product(times, len(real), np, kernel=True)


@devices.program
def _dot(features: PerDevice, weights: Array) -> PerDevice:
    return PerDevice(features.rows.dot(weights))
