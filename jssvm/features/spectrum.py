"""An upper bound on XᵀX that is cheap to invert, worked out once on the host.

Solvers take their steps in this metric, which makes them blind to the scale and the correlation
of the features. One factoring serves every C, step size and set of sample weights.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features.base import Features
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, matmul
from jssvm.runtime.pytree import Leaf, pytree

MAX_EXACT_WIDTH = 2048  # wider features keep only their leading directions


@pytree
class Spectrum:
    """XᵀX ⪯ basis · diag(values) · basisᵀ + tail · I."""

    basis: Leaf  # [width, rank], orthonormal
    values: Leaf  # [rank]
    tail: Leaf  # []

    def solve(self, scale: Array, vectors: Array) -> Array:
        """(I + scale · XᵀX)⁻¹ `vectors`, with the bound standing in for XᵀX.

        `vectors` is [width, K], and `scale` a number or [K].
        """
        if not vectors.size:
            return vectors
        scale = scale.reshape(-1, 1)
        along = matmul(vectors.T, self.basis)
        shrink = 1 / (1 + scale * (self.values + self.tail))
        if self.basis.shape[0] == self.basis.shape[1]:
            return matmul(self.basis, (along * shrink).T)
        rest = 1 / (1 + scale * self.tail)
        return rest.T * vectors + matmul(self.basis, (along * (shrink - rest)).T)


def _spectrum(basis: np.ndarray, values: np.ndarray, tail: float) -> Spectrum:
    arrays = basis, np.maximum(values, 0), np.asarray(tail)
    return Spectrum(*(np.ascontiguousarray(a, default_float()).reshape(a.shape) for a in arrays))


def _exact(square: np.ndarray) -> Spectrum:
    values, basis = np.linalg.eigh(square)
    # The margin covers what rounding the basis to the working precision mixes into each direction.
    margin = np.finfo(default_float()).eps * (np.diag(square) @ basis**2)
    return _spectrum(basis, values + 8 * margin, 0.0)


def _leading(times: Callable[[np.ndarray], np.ndarray], width: int, rank: int) -> Spectrum:
    """A Nyström approximation from below, and the largest eigenvalue of what it leaves."""

    def orthonormal(vectors: np.ndarray, square: np.ndarray) -> np.ndarray:
        values, rotation = np.linalg.eigh(square)
        return vectors @ (rotation / np.sqrt(np.maximum(values, 1e-12 * values.max() + 1e-300)))

    random = np.random.default_rng(0)
    sketch = times(random.standard_normal((width, rank)))
    sketch = orthonormal(sketch, sketch.T @ sketch)
    image = times(sketch)
    shift = 1e-6 * np.linalg.norm(image, axis=0).max()  # keeps rounding errors from being inverted
    image += shift * sketch
    factor = orthonormal(image, sketch.T @ image + shift * np.eye(rank))
    values, rotation = np.linalg.eigh(factor.T @ factor)
    basis = factor @ (rotation / np.sqrt(np.maximum(values, 1e-12 * values.max() + 1e-300)))
    probe = random.standard_normal((width, 4))
    for _ in range(10):
        probe /= np.linalg.norm(probe, axis=0) + 1e-300
        probe = times(probe) - factor @ (factor.T @ probe)
    # Power iteration approaches from below; the floor keeps `solve` clear of cancellation.
    return _spectrum(basis, values, 1.2 * np.linalg.norm(probe, axis=0).max() + 1e-6 * values.max())


def explicit_spectrum(matrix: Matrix, mesh: Mesh | None) -> Spectrum:
    """The spectrum of XᵀX, for the rows that all hosts hold between them."""
    matrix, width = matrix.astype(float), matrix.shape[1]
    if width > MAX_EXACT_WIDTH:
        return _leading(
            lambda v: devices.over_hosts(mesh, matrix.T @ (matrix @ v)).sum(0), width, 64
        )
    square = matrix.T @ matrix
    square = square.toarray() if scipy.sparse.issparse(square) else square
    return _exact(devices.over_hosts(mesh, square).sum(0))


def kernel_spectrum(features: Features, real: np.ndarray) -> Spectrum:
    """The spectrum of the Gram matrix, which is what XᵀX does to a kernel's coefficients."""

    def times(vectors: np.ndarray) -> np.ndarray:
        product = _dot(features, (vectors * real[:, None]).astype(default_float()))
        return np.array(product, float) * real[:, None]

    width = features.shape[1]
    return _leading(times, width, 256) if width > MAX_EXACT_WIDTH else _exact(times(np.eye(width)))


@devices.compiled()
def _dot(features: Features, weights: Array) -> Array:
    return features.dot(weights)
