"""Node scores from feature rows, with nothing compiled for their number or their non-zeros."""

from collections.abc import Callable
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array

from jssvm.features import Kernel
from jssvm.features.kernels import gram_matrix
from jssvm.features.maps import FeatureMap
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, matmul, round_up
from jssvm.runtime.pytree import Leaf

_CELLS_AT_ONCE = 2**22  # of a temporary in float64
# Rows in a call of a compiled kernel: enough for a fast product, and few for one row to wait for.
_CPU_ROWS, _ACCELERATOR_ROWS = 64, 1024


class NodeScores:
    """The function from feature rows to [rows, K]. See `Predictor` for the arguments."""

    def __init__(
        self,
        node: np.ndarray,
        intercept: bool,
        kernel: Kernel | None,
        support: Matrix | None,
        feature_map: FeatureMap | None,
    ) -> None:
        self.states = node.shape[1]
        self.bias = node[-1] if intercept and not kernel else 0
        weights = np.ascontiguousarray(node if kernel else node[: len(node) - intercept])
        self.product: Callable[[Matrix], np.ndarray]
        if kernel and support is not None:
            self.width, self.cells = support.shape[1], support.shape[0]
            self.product = _KernelProduct(kernel, support, weights, intercept)
        elif feature_map and feature_map.landmarks is not None:
            landmarks, mixing = feature_map.landmarks, feature_map.mixing
            self.width, self.cells = landmarks.shape[1], landmarks.shape[0]
            weights = mixing @ weights.astype(float)
            self.product = _KernelProduct(feature_map.kernel, landmarks, weights, False)
        elif feature_map:
            self.width, self.cells = feature_map.mixing.shape
            self.product = lambda rows: _product(feature_map(rows), weights)
        else:
            self.width, self.cells = len(weights), 1
            self.product = lambda rows: _product(rows, weights)

    def __call__(self, matrix: Matrix) -> np.ndarray:
        count, width = matrix.shape
        if width != self.width:
            raise ValueError(f"there are {width} features, but the model has {self.width}")
        scores = np.empty((count, self.states), default_float())
        cells = max(self.cells, self.states, 0 if scipy.sparse.issparse(matrix) else width)
        at_once = max(_CELLS_AT_ONCE // cells // _CPU_ROWS, 1) * _CPU_ROWS
        for start in range(0, count, at_once):
            rows = matrix if count <= at_once else matrix[start : start + at_once]
            some = self.product(rows) + self.bias
            if not np.abs(some).max(initial=0) <= np.finfo(scores.dtype).max:
                raise ValueError(
                    "the scores overflow: these features are far larger than in training"
                )
            scores[start : start + at_once] = some
        return scores


def _product(rows: Matrix, weights: np.ndarray) -> np.ndarray:
    """Dense rows in float64, because in float32 BLAS would round a row differently by its place."""
    return rows @ (weights if scipy.sparse.issparse(rows) else weights.astype(float))


class _KernelProduct:
    """k(rows, support) · weights."""

    def __init__(self, kernel: Kernel, support: Matrix, weights: np.ndarray, ones: bool) -> None:
        self.kernel, self.weights, self.ones = kernel, weights.astype(float), ones
        self.support, self.dense = support, not scipy.sparse.issparse(support)
        if callable(kernel.function) or not len(weights):
            return
        if not self.dense:
            self.support = scipy.sparse.csr_array(support, dtype=float)
            self.transposed, self.squares = self.support.T.tocsr(), _squares(self.support)
            return
        # Distances do not change, and no longer drown in the rounding of large coordinates.
        self.centre = support.mean(axis=0) * (kernel.function == "rbf")
        # Padding with weight 0 lets similar models share a compiled program.
        padding = [(0, round_up(len(weights), 3) - len(weights)), (0, 0)]
        parts: tuple = np.pad(support - self.centre, padding), np.pad(weights, padding)
        parts += (_squares(parts[0]), kernel.gamma, kernel.coef0, ones)
        self.on_device = jax.device_put([np.asarray(part, default_float()) for part in parts])

    def __call__(self, rows: Matrix) -> np.ndarray:
        kernel, count = self.kernel, rows.shape[0]
        if not len(self.weights):
            return np.zeros((count, self.weights.shape[1]))
        if not (self.dense or callable(kernel.function)):
            rows = scipy.sparse.csr_array(rows, dtype=float)
            inner, squares = (rows @ self.transposed).toarray(), (_squares(rows), self.squares)
            shape: tuple = kernel.function, kernel.degree, kernel.gamma, kernel.coef0
            return (_values(np, inner, *squares, *shape) + self.ones) @ self.weights
        size = _CPU_ROWS if devices.on_cpu() else _ACCELERATOR_ROWS
        starts = range(0, count, size)
        found = [self._block(rows[np.arange(start, start + size) % count]) for start in starts]
        return np.concatenate(found)[:count]

    def _block(self, rows: Matrix) -> Leaf:
        if callable(self.kernel.function):
            return (
                np.asarray(gram_matrix(self.kernel, rows, self.support, self.ones)) @ self.weights
            )
        rows = (rows.toarray() if scipy.sparse.issparse(rows) else rows) - self.centre
        shape = {"function": self.kernel.function, "degree": int(self.kernel.degree)}
        return _dense_product(None, rows.astype(default_float()), *self.on_device, **shape)


def _squares(rows: Matrix) -> Leaf:
    return (rows * rows).sum(axis=1)


def _values(
    xp: ModuleType,
    inner: Leaf,
    first: Leaf,
    second: Leaf,
    function: str,
    degree: int,
    gamma: Leaf,
    coef0: Leaf,
) -> Leaf:
    """A named kernel [a, b], from inner products and squared norms. `xp` is NumPy or JAX's."""
    if function == "rbf":
        return xp.exp(-gamma * xp.maximum(first[:, None] + second - 2 * inner, 0))
    return (gamma * inner + coef0) ** degree if function == "poly" else inner


@devices.program
def _dense_product(
    rows: Array, support: Array, weights: Array, *numbers: Array, function: str, degree: int
) -> Array:
    squares, gamma, coef0, ones = numbers
    inner = matmul(rows, support.T)
    values = _values(jnp, inner, _squares(rows), squares, function, degree, gamma, coef0)
    return matmul(values + ones, weights)
