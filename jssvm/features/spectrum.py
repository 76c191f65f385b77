"""An upper bound on XᵀX that is cheap to invert, worked out once on the host.

Solvers take their steps in this metric, which makes them blind to the scale and the correlation
of the features. One factoring serves every C, step size and set of sample weights.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features.base import Features
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, matmul
from jssvm.runtime.pytree import Leaf, pytree

MAX_EXACT_WIDTH = 2048  # wider features keep only their leading directions
_RANK, _KERNEL_RANK = 64, 256  # of those directions; a kernel's eigenvalues fall more slowly
_ROUNDINGS = 8  # allowed for in each eigenvalue, so that it stays an upper bound in float32
_LEAST_SHARE = 1e-6  # of the largest eigenvalue: below it lie only float32's rounding errors
# Power iteration from so many vectors, for so many steps, approaches the largest eigenvalue from
# below. This factor puts it above.
_PROBES, _POWER_STEPS, _POWER_MARGIN = 4, 10, 1.2


@pytree
class Diagonal:
    """A preconditioner with a bound for each weight. Sign constraints need one: in any other
    metric, the nearest allowed weights are not found by clipping."""

    values: Leaf  # shaped like the weights

    def solve(self, scale: Array, gradient: Array) -> Array:
        """(I + scale · bound)⁻¹ `gradient`."""
        return gradient / (1 + scale * self.values)

    def diagonal(self, shape: tuple[int, ...]) -> "Diagonal":
        """A diagonal bound for weights of this shape."""
        return self


@pytree
class Spectrum:
    """The preconditioner XᵀX ⪯ basis · diag(values) · basisᵀ + tail · I, for each column of the
    weights, times that column's factor."""

    basis: Leaf  # [width, rank], orthonormal
    values: Leaf  # [rank]
    tail: Leaf  # []
    factors: Leaf  # [columns or 1]

    def times(self, factors: Any) -> "Spectrum":
        """The bound times a number, or one for each column."""
        return dataclasses.replace(self, factors=np.ravel(factors).astype(default_float()))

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

    def diagonal(self, shape: tuple[int, ...]) -> Diagonal:
        """A diagonal bound for weights of this shape: the diagonal, scaled up as far as needed."""
        basis, values, tail, factors = devices.fetch(jax.tree.leaves(self))
        root = basis * np.sqrt(values)
        lengths = np.linalg.norm(root, axis=1, keepdims=True)
        scale = np.linalg.norm(root / np.where(lengths > 0, lengths, 1), 2) ** 2
        bounds = (scale * lengths**2 + tail) * factors
        columns = math.prod(shape) // len(root)
        return Diagonal(np.broadcast_to(bounds, (len(root), columns)).reshape(shape))


def solve(preconditioner: Any, scale: Array, gradient: Any) -> Any:
    """(I + scale · bound)⁻¹ `gradient`, with a `Spectrum` or `Diagonal` for each of its arrays."""
    return jax.tree.map(lambda part, bound: bound.solve(scale, part), gradient, preconditioner)


def _spectrum(basis: np.ndarray, values: np.ndarray, tail: float) -> Spectrum:
    arrays = basis, np.maximum(values, 0), np.asarray(tail), np.ones(1)
    return Spectrum(*(np.ascontiguousarray(a, default_float()).reshape(a.shape) for a in arrays))


def _exact(square: np.ndarray) -> Spectrum:
    values, basis = np.linalg.eigh(square)
    # The margin covers what rounding the basis to the working precision mixes into each direction.
    margin = np.finfo(default_float()).eps * (np.diag(square) @ basis**2)
    return _spectrum(basis, values + _ROUNDINGS * margin, 0.0)


def _leading(times: Callable[[np.ndarray], np.ndarray], width: int, rank: int) -> Spectrum:
    """A Nyström approximation from below, and the largest eigenvalue of what it leaves."""

    tiny = np.finfo(float).tiny

    def orthonormal(vectors: np.ndarray, square: np.ndarray) -> np.ndarray:
        values, rotation = np.linalg.eigh(square)
        least = _LEAST_SHARE**2 * values.max() + tiny
        return vectors @ (rotation / np.sqrt(np.maximum(values, least)))

    random = np.random.default_rng(0)
    sketch = times(random.standard_normal((width, rank)))
    sketch = orthonormal(sketch, sketch.T @ sketch)
    image = times(sketch)
    shift = _LEAST_SHARE * np.linalg.norm(image, axis=0).max()  # or rounding would be inverted
    image += shift * sketch
    factor = orthonormal(image, sketch.T @ image + shift * np.eye(rank))
    square = factor.T @ factor
    values, basis = np.linalg.eigvalsh(square), orthonormal(factor, square)
    probe = random.standard_normal((width, _PROBES))
    for _ in range(_POWER_STEPS):
        probe /= np.linalg.norm(probe, axis=0) + tiny
        probe = times(probe) - factor @ (factor.T @ probe)
    rest = _POWER_MARGIN * np.linalg.norm(probe, axis=0).max()
    return _spectrum(basis, values, rest + _LEAST_SHARE * values.max())  # or `solve` would cancel


def explicit_spectrum(matrix: Matrix, mesh: Mesh | None) -> Spectrum:
    """The spectrum of XᵀX, for the rows that all hosts hold between them."""
    matrix, width = matrix.astype(float), matrix.shape[1]
    if width > MAX_EXACT_WIDTH:
        return _leading(
            lambda v: devices.over_hosts(mesh, matrix.T @ (matrix @ v)).sum(0), width, _RANK
        )
    square = matrix.T @ matrix
    square = square.toarray() if scipy.sparse.issparse(square) else square
    return _exact(devices.over_hosts(mesh, square).sum(0))


def kernel_spectrum(features: Features, real: np.ndarray, mesh: Mesh | None) -> Spectrum:
    """The spectrum of the Gram matrix, which is what XᵀX does to a kernel's coefficients."""

    def times(vectors: np.ndarray) -> np.ndarray:
        product = _dot(mesh, features, (vectors * real[:, None]).astype(default_float()))
        return np.array(product, float) * real[:, None]

    width = len(real)
    return (
        _leading(times, width, _KERNEL_RANK)
        if width > MAX_EXACT_WIDTH
        else _exact(times(np.eye(width)))
    )


@devices.program(devices.SHARDED, devices.REPLICATED, out=devices.SHARDED)
def _dot(features: Features, weights: Array) -> Array:
    return features.dot(weights)
