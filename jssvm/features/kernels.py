"""Kernels. The weights are Σⱼ Wⱼ φ(xⱼ) over the training rows, and only W is stored."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax import Array
from jax.sharding import Mesh

from jssvm.features.base import BlockSize
from jssvm.features.explicit import Dense, Sparse, explicit
from jssvm.runtime import devices
from jssvm.runtime.arrays import Matrix, default_float, in_chunks, is_traced, matmul
from jssvm.runtime.options import FUNCTION, POSITIVE, check, one_of
from jssvm.runtime.pytree import Leaf, pytree, static

MAX_STORED_GRAM = 2**28  # entries; a larger Gram matrix is recomputed, a block at a time
_BLOCK = 2**22  # the most entries of a block, or of the dense rows that it is computed from
_BLOCK_ROWS, _BLOCK_COLUMNS = 256, 1024  # a block of this shape stays in a CPU's cache
# A dual coefficient below this fraction of the largest one is rounding error.
_NEGLIGIBLE = 1e-6
# For conjugate gradients in `pruned`. A few steps suffice, as the shift lies in a few directions.
_SHIFT_TOL, _SHIFT_STEPS = 1e-3, 12


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A kernel on the node features.

    The built-in kernels are `"linear"`, x·z; `"poly"`, (gamma x·z + coef0)^degree; and `"rbf"`,
    exp(−gamma ‖x − z‖²).

    Attributes:
      function: The name of a built-in kernel, or a function that maps matrices `[a, d]` and
        `[b, d]` to their Gram matrix `[a, b]`. Beyond 16,384 training rows, JAX must be able to
        trace the function.
      degree: The degree of `"poly"`, a whole number of at least 1.
      gamma: The scale of `"poly"` and `"rbf"`. It is a positive number, `"scale"` for 1 / (d × the
        variance of the features), or `"auto"` for 1 / d.
      coef0: The constant term of `"poly"`, at least 0.
    """

    function: str | Callable[[Any, Any], Any] = "rbf"
    _: dataclasses.KW_ONLY
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0

    def __post_init__(self) -> None:
        check(one_of("linear", "poly", "rbf") | FUNCTION, kernel=self.function)
        check(POSITIVE | one_of("scale", "auto"), gamma=self.gamma)
        if self.function == "poly" and not (
            self.degree == int(self.degree) >= 1 and 0 <= self.coef0 < np.inf
        ):
            raise ValueError(
                "a polynomial kernel needs a whole degree >= 1 and coef0 >= 0 to be an inner "
                f"product, but got degree={self.degree} and coef0={self.coef0}"
            )

    def fitted_to(self, matrix: Matrix) -> "Kernel":
        """Returns the kernel with `gamma` resolved to a number, for the features `matrix`."""
        if not isinstance(self.gamma, str):
            return self
        if self.function not in ("poly", "rbf"):  # it has no use for gamma
            return dataclasses.replace(self, gamma=1.0)
        if is_traced(matrix):
            raise TypeError(
                f'gamma="{self.gamma}" cannot be computed from traced features: give a number'
            )
        matrix = matrix.astype(float)
        sparse = scipy.sparse.issparse(matrix)
        variance = matrix.multiply(matrix).mean() - matrix.mean() ** 2 if sparse else matrix.var()
        scale = variance if self.gamma == "scale" and variance > 0 else 1.0
        return dataclasses.replace(self, gamma=float(1 / (matrix.shape[1] * scale)))


class _Coefficients:
    """The operations that stored and recomputed kernels share. `ids` indexes the training rows."""

    ids: Leaf
    shape: tuple[int, int]

    def dot(self, weights: Array) -> Array:
        raise NotImplementedError

    def among_themselves(self) -> Array:
        """The Gram matrix of these rows with each other."""
        raise NotImplementedError

    def transpose(self, change: Array) -> Array:
        return self.add(jnp.zeros((self.shape[1], change.shape[1]), change.dtype), change)

    def add(self, weights: Array, change: Array) -> Array:
        return weights.at[self.ids].add(change)

    def gram(self) -> Callable[[Array], Array]:
        return functools.partial(matmul, self.among_themselves())

    def image(self, weights: Array, scores: Array) -> Array:
        return devices.joined(scores)

    def pruned(self, weights: Array, dual: Array) -> Array:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # jaxopt says it is unmaintained
            from jaxopt.linear_solve import solve_cg

        size = jnp.abs(dual).max(axis=1, keepdims=True)
        support = size > _NEGLIGIBLE * size.max()

        def scores(some: Array) -> Array:
            return support * devices.joined(self.dot(some))

        # Many tiny coefficients add up to a shift in all scores. Adjust the support vectors'
        # coefficients to reproduce that shift.
        change = solve_cg(scores, scores(weights * ~support), tol=_SHIFT_TOL, maxiter=_SHIFT_STEPS)
        return support * weights + jnp.where(jnp.isfinite(change).all(), change, 0)


@pytree
class Gram(_Coefficients):
    """`Features` for a Gram matrix that fits in memory."""

    matrix: Array  # [N, training rows]
    ids: Leaf  # [N]

    block_size = BlockSize(rows=128, parts=1536, moves=16)

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.matrix.shape[0], self.matrix.shape[1]

    def dot(self, weights: Array) -> Array:
        return matmul(self.matrix, weights)

    def lengths(self) -> Array:
        return self.matrix[jnp.arange(len(self.ids)), self.ids]

    def take(self, rows: Array) -> "Gram":
        return Gram(self.matrix[rows], self.ids[rows])

    def joined(self) -> "Gram":
        return devices.joined(self)

    def among_themselves(self) -> Array:
        return self.matrix[:, self.ids]


@pytree
class Streamed(_Coefficients):
    """`Features` whose Gram matrix is too large to store.

    Each product recomputes it, a block at a time, against the rows with non-zero coefficients only.
    """

    rows: Dense | Sparse  # [N, d]
    support: Dense | Sparse  # [training rows, d]
    ids: Leaf  # [N]
    gamma: Leaf  # [1]
    coef0: Leaf  # [1]
    function: str | Callable = static()
    degree: int = static()
    intercept: bool = static()

    # Each row of a block costs a row of the Gram matrix, so allow enough parts to use every row.
    block_size = BlockSize(rows=_BLOCK_ROWS, parts=16 * _BLOCK_ROWS, moves=96)
    recomputed = True

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.ids), self.support.shape[0]

    def between(self, many: Dense | Sparse, few: Dense | Sparse) -> Array:
        """The Gram matrix [many, few]. For a built-in kernel, only `few` is made dense."""
        if callable(self.function):
            return self.function(many.written_out(), few.written_out()) + self.intercept
        values = many.dot(few.written_out().T)
        if self.function == "poly":
            values = (self.gamma * values + self.coef0) ** self.degree
        elif self.function == "rbf":
            distances = many.lengths()[:, None] + few.lengths() - 2 * values
            values = jnp.exp(-self.gamma * jnp.maximum(distances, 0))
        return values + self.intercept

    def _against(self, few: Dense | Sparse, then: Callable[[Array], Array]) -> Array:
        """Applies `then` to the Gram matrix of each block of these rows against `few`."""
        few = Dense(few.written_out())
        return in_chunks(
            lambda rows: then(self.between(self.rows.take(rows), few)), len(self.ids), _BLOCK_ROWS
        )

    @property
    def _columns(self) -> int:
        """The number of columns in a block of the Gram matrix, which is lower for wide features."""
        row = jax.eval_shape(lambda: self.rows.take(jnp.zeros(1, int)))
        gathered = _BLOCK_ROWS * row.columns.size if isinstance(row, Sparse) else 0
        return min(max(_BLOCK // max(row.shape[1], gathered), 8), _BLOCK_COLUMNS, self.shape[1])

    def dot(self, weights: Array) -> Array:
        active, size = jnp.any(weights != 0, axis=1), self._columns
        blocks = jnp.flatnonzero(active, size=-(-len(active) // size) * size, fill_value=-1)

        def add(index: Array, scores: Array) -> Array:
            some = blocks.reshape(-1, size)[index]
            coefficients = jnp.where(some[:, None] >= 0, weights[some], 0)
            few = self.support.take(jnp.maximum(some, 0))
            return scores + self._against(few, lambda block: matmul(block, coefficients))

        zeros = jnp.zeros((len(self.ids), weights.shape[1]), weights.dtype)
        return jax.lax.fori_loop(0, -(-active.sum() // size), add, zeros)

    def transposed_gram(self) -> Array:
        """The whole Gram matrix, [training rows, N]."""
        return in_chunks(
            lambda some: self._against(self.support.take(some), lambda block: block).T,
            self.shape[1],
            self._columns,
        )

    def lengths(self) -> Array:
        return in_chunks(
            lambda rows: self.take(rows).among_themselves().diagonal(), len(self.ids), 32
        )

    def take(self, rows: Array) -> "Streamed":
        return dataclasses.replace(self, rows=self.rows.take(rows), ids=self.ids[rows])

    def joined(self) -> "Streamed":
        return dataclasses.replace(self, rows=self.rows.joined(), ids=devices.joined(self.ids))

    def among_themselves(self) -> Array:
        return self.between(self.rows, self.rows)


def streamed(
    kernel: Kernel, matrix: Matrix, support: Matrix, intercept: bool, mesh: Mesh | None = None
) -> Streamed:
    """The kernel between the rows of `matrix` and of `support`, plus 1 for an intercept."""
    if kernel.function == "rbf" and not any(map(scipy.sparse.issparse, (matrix, support))):
        # Centring keeps the distances, and avoids the rounding error of large coordinates.
        centre = support.mean(axis=0)
        matrix, support = matrix - centre, support - centre
    return Streamed(
        rows=explicit(matrix, mesh),
        support=devices.copies(mesh, explicit(support)),
        ids=np.arange(matrix.shape[0], dtype=np.int32),
        gamma=np.full(devices.local_shards(mesh), kernel.gamma, default_float()),
        coef0=np.full(devices.local_shards(mesh), kernel.coef0, default_float()),
        function=kernel.function,
        degree=int(kernel.degree),
        intercept=intercept,
    )


def gram_matrix(kernel: Kernel, matrix: Matrix, support: Matrix, intercept: bool) -> Array:
    """The Gram matrix [rows, support rows]. A user's kernel runs on the host, and may use NumPy."""
    if not callable(kernel.function):
        gram = _gram(None, streamed(kernel, support, matrix, intercept))
    else:
        with jax.default_matmul_precision("highest"):
            values = kernel.function(matrix, support)
        values = values.toarray() if scipy.sparse.issparse(values) else values
        gram = jnp.asarray(values, default_float()) + intercept
        if gram.shape != (matrix.shape[0], support.shape[0]):
            raise ValueError(f"a kernel must map [a, d] and [b, d] to [a, b], not {gram.shape}")
    if not is_traced(gram) and not np.isfinite(np.asarray(gram).sum(dtype=float)):
        raise ValueError("the kernel overflows or gives NaN: scale the features, or lower gamma")
    return gram


_gram = devices.program(Streamed.transposed_gram)


def kernel_features(
    kernel: Kernel, matrix: Matrix, intercept: bool, mesh: Mesh | None = None
) -> Gram | Streamed:
    """`Features` for training on the rows of `matrix`."""
    if matrix.shape[0] ** 2 <= MAX_STORED_GRAM:
        ids = np.arange(matrix.shape[0], dtype=np.int32)
        return Gram(gram_matrix(kernel, matrix, matrix, intercept), ids)
    features = streamed(kernel, matrix, matrix, intercept, mesh)
    try:
        jax.eval_shape(Streamed.lengths, streamed(kernel, matrix[:2], matrix[:2], intercept))
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "this Gram matrix is too large to store, so the kernel runs in compiled code: "
            "write it with jax.numpy, or use a Nystroem feature map"
        ) from error
    return features
