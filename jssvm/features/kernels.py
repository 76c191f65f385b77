"""Kernels: the weights are Σⱼ Wⱼ φ(xⱼ) over the training rows, and only W is held."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.scipy.sparse.linalg import cg

from jssvm.features.explicit import Dense, Sparse, explicit
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, matmul, round_up
from jssvm.runtime.pytree import Leaf, pytree, static

MAX_STORED_GRAM = 2**28  # entries; a larger Gram matrix is recomputed, a block at a time
_BLOCK = 2**22  # entries
_NAMES = ("linear", "poly", "rbf")


@dataclasses.dataclass(frozen=True)
class Kernel:
    """x·z, (gamma x·z + coef0)^degree, exp(−gamma ‖x − z‖²), or a function.

    Attributes:
      function: "linear", "poly", "rbf", or a function from rows [a, d] and [b, d] to [a, b].
      gamma: a number; "scale" is 1 / (d × the variance of the features) and "auto" is 1 / d.
    """

    function: str | Callable[[Any, Any], Any] = "rbf"
    _: dataclasses.KW_ONLY
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0

    def __post_init__(self) -> None:
        if not callable(self.function) and self.function not in _NAMES:
            raise ValueError(
                f"kernel must be one of {', '.join(_NAMES)} or a function, not {self.function!r}"
            )
        named = isinstance(self.gamma, str)
        if not (self.gamma in ("scale", "auto") if named else 0 < float(self.gamma) < np.inf):
            raise ValueError(f'gamma must be positive, "scale" or "auto", not {self.gamma!r}')
        if self.function == "poly" and not (
            self.degree == int(self.degree) >= 1 and 0 <= self.coef0 < np.inf
        ):
            raise ValueError(
                "a polynomial kernel needs a whole degree >= 1 and coef0 >= 0, or it is no inner "
                f"product; got degree={self.degree} and coef0={self.coef0}"
            )

    def fitted_to(self, matrix: Matrix) -> "Kernel":
        """The kernel with a number for `gamma`."""
        if not isinstance(self.gamma, str):
            return self
        matrix = matrix.astype(float)
        sparse = scipy.sparse.issparse(matrix)
        variance = matrix.multiply(matrix).mean() - matrix.mean() ** 2 if sparse else matrix.var()
        scale = variance if self.gamma == "scale" and variance > 0 else 1.0
        return dataclasses.replace(self, gamma=float(1 / (matrix.shape[1] * scale)))


class _Coefficients:
    """Operations that need only to know which training row each row is."""

    ids: Leaf
    shape: tuple[int, int]

    def dot(self, weights: Array) -> Array:
        raise NotImplementedError

    def transpose(self, change: Array) -> Array:
        return jnp.zeros((self.shape[1], change.shape[1]), change.dtype).at[self.ids].add(change)

    def covector(self, weights: Array, scores: Array) -> Array:
        return scores

    def among_themselves(self) -> Array:
        raise NotImplementedError

    def push(self, change: Array) -> tuple[Array, Callable[[Array, Array], Array]]:
        norm = jnp.sum(change * matmul(self.among_themselves(), change))
        return norm, lambda weights, step: weights.at[self.ids].add(step * change)

    def prune(self, weights: Array, dual: Array) -> Array:
        size = jnp.abs(dual).max(axis=1, keepdims=True)
        kept = size > 1e-6 * size.max()
        # Tiny coefficients add up to a shift of all scores, so the kept rows take over their part.
        dropped = kept * self.dot(weights * ~kept)
        change, _ = cg(lambda some: kept * self.dot(some), dropped, tol=1e-3, maxiter=12)
        return kept * weights + jnp.where(jnp.isfinite(change).all(), change, 0)


@pytree
class Gram(_Coefficients):
    """`Features` for a Gram matrix that fits in memory."""

    matrix: Array  # [N, training rows]
    ids: Leaf  # [N]

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.matrix.shape[0], self.matrix.shape[1]

    def dot(self, weights: Array) -> Array:
        return matmul(self.matrix, weights)

    def lengths(self) -> Array:
        return self.matrix[jnp.arange(len(self.ids)), self.ids]

    def take(self, rows: Array) -> "Gram":
        return Gram(self.matrix[rows], self.ids[rows])

    def among_themselves(self) -> Array:
        """The kernel between these rows."""
        return self.matrix[:, self.ids]


@pytree
class Streamed(_Coefficients):
    """`Features` whose Gram matrix is computed again for each product, a block at a time."""

    rows: Dense | Sparse  # [N, d]
    support: Dense | Sparse  # [training rows, d]
    ids: Leaf  # [N]
    gamma: Leaf
    coef0: Leaf
    function: str | Callable = static()
    degree: int = static()
    intercept: bool = static()

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.ids), self.support.shape[0]

    def between(self, many: Dense | Sparse, few: Dense | Sparse) -> Array:
        """The kernel [many, few]. Only the few rows are written out."""
        if callable(self.function):
            return self.function(many.written_out(), few.written_out()) + self.intercept
        values = many.dot(few.written_out().T)
        if self.function == "poly":
            values = (self.gamma * values + self.coef0) ** self.degree
        elif self.function == "rbf":
            distances = many.lengths()[:, None] + few.lengths() - 2 * values
            values = jnp.exp(-self.gamma * jnp.maximum(distances, 0))
        return values + self.intercept

    def _in_blocks(self, function: Callable[[Dense | Sparse], Array], size: int) -> Array:
        count = len(self.ids)
        blocks = -(-count // size)
        rows = jnp.arange(blocks * -(-count // blocks)).reshape(blocks, -1) % count
        result = jax.lax.map(lambda some: function(self.rows.take(some)), rows)
        return result.reshape(-1, *result.shape[2:])[:count]

    @property
    def _block_rows(self) -> int:
        support = self.support
        footprint = support.columns.size if isinstance(support, Sparse) else support.shape[0]
        return max(_BLOCK // max(footprint, support.shape[1]), 8)

    def dot(self, weights: Array) -> Array:
        return self._in_blocks(
            lambda rows: matmul(weights.T, self.between(self.support, rows)).T, self._block_rows
        )

    def gram(self) -> Array:
        """The whole Gram matrix, [N, training rows]."""
        return self._in_blocks(lambda rows: self.between(self.support, rows).T, self._block_rows)

    def lengths(self) -> Array:
        return self._in_blocks(lambda rows: jnp.diagonal(self.between(rows, rows)), 32)

    def take(self, rows: Array) -> "Streamed":
        return dataclasses.replace(self, rows=self.rows.take(rows), ids=self.ids[rows])

    def among_themselves(self) -> Array:
        """The kernel between these rows."""
        return self.between(self.rows, self.rows)


def streamed(kernel: Kernel, matrix: Matrix, support: Matrix, intercept: bool) -> Streamed:
    """The kernel between the rows of `matrix` and of `support`, plus 1 for an intercept."""
    if kernel.function == "rbf" and not any(map(scipy.sparse.issparse, (matrix, support))):
        # Distances do not change, and no longer drown in the rounding of large coordinates.
        centre = support.mean(axis=0)
        matrix, support = matrix - centre, support - centre
    return Streamed(
        rows=explicit(matrix),
        support=explicit(support),
        ids=np.arange(matrix.shape[0], dtype=np.int32),
        gamma=np.asarray(kernel.gamma, default_float()),
        coef0=np.asarray(kernel.coef0, default_float()),
        function=kernel.function,
        degree=int(kernel.degree),
        intercept=intercept,
    )


def gram_matrix(kernel: Kernel, matrix: Matrix, support: Matrix, intercept: bool) -> Array:
    """[rows, support rows]. A user's function is called on the host here, so NumPy will do."""
    if not callable(kernel.function):
        gram = _gram(streamed(kernel, matrix, support, intercept))
    else:
        values = kernel.function(matrix, support)
        values = values.toarray() if scipy.sparse.issparse(values) else values
        gram = jnp.asarray(values, default_float()) + intercept
        if gram.shape != (matrix.shape[0], support.shape[0]):
            raise ValueError(f"a kernel must map [a, d] and [b, d] to [a, b], not {gram.shape}")
    if not np.isfinite(np.asarray(gram).sum(dtype=float)):
        raise ValueError("the kernel overflows or gives NaN: scale the features, or lower gamma")
    return gram


_gram = devices.compiled()(Streamed.gram)
_dot = devices.compiled()(Streamed.dot)


def kernel_scores(
    kernel: Kernel, matrix: Matrix, support: Matrix, weights: np.ndarray, intercept: bool
) -> np.ndarray:
    """k(matrix, support) · weights, in bounded memory."""
    count = support.shape[0]
    if not count:
        return np.zeros((matrix.shape[0], weights.shape[1]))
    if callable(kernel.function):
        size = max(_BLOCK // count, 1)
        blocks = (matrix[start : start + size] for start in range(0, matrix.shape[0], size))
        return np.concatenate(
            [np.asarray(gram_matrix(kernel, b, support, intercept)) @ weights for b in blocks]
        )
    # Repeats with weight 0 round the shapes up, so that similar models share a compiled program.
    rows, vectors = (np.arange(round_up(size)) % size for size in (matrix.shape[0], count))
    weights = np.pad(weights, [(0, len(vectors) - count), (0, 0)]).astype(default_float())
    features = streamed(kernel, matrix[rows], support[vectors], intercept)
    return np.asarray(_dot(features, weights))[: matrix.shape[0]]


def kernel_features(kernel: Kernel, matrix: Matrix, intercept: bool) -> Gram | Streamed:
    """`Features` for training on the rows of `matrix`."""
    if matrix.shape[0] ** 2 <= MAX_STORED_GRAM:
        ids = np.arange(matrix.shape[0], dtype=np.int32)
        return Gram(gram_matrix(kernel, matrix, matrix, intercept), ids)
    features = streamed(kernel, matrix, matrix, intercept)
    try:
        jax.eval_shape(Streamed.lengths, features)
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "this Gram matrix is too large to store, so the kernel runs in compiled code: "
            "write it with jax.numpy, or use a Nystroem feature map"
        ) from error
    return features
