"""The working precision, shapes that recur, and work cut into chunks."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Matrix = Any  # on the host: a NumPy array or a SciPy CSR matrix


def default_float() -> np.dtype:
    """float32, or float64 when JAX's x64 switch is on."""
    return jax.dtypes.canonicalize_dtype(float)


def is_traced(tree: Any) -> bool:
    """Whether any array is a tracer, as under `jit`, `vmap` or `grad`, and so has no value yet."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def namespace(*trees: Any) -> ModuleType:
    """`jax.numpy` for tracers, and else NumPy, which packs data without compiling anything."""
    return jnp if is_traced(trees) else np


def tiny(like: Any) -> float:
    """A divisor that stands in for 0: the root of the least number, so that its square exists."""
    return float(jnp.finfo(like.dtype).tiny) ** 0.5


def round_up(size: int, bits: int = 4) -> int:
    """The next size with so few significant bits, so that similar data share a compiled program."""
    unit = 1 << max(int(size).bit_length() - bits, 0)
    return -(-int(size) // unit) * unit


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` in full precision: accelerators round the default product too far for a bound."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(first: Any, second: Any) -> Array:
    """The sum of the products of all entries of two pytrees.

    XLA adds up a `sum` as a tree, which loses about one unit of rounding however many terms there
    are. A `dot` keeps running sums, which can lose more than a bound allows for.
    """
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return sum((jnp.sum(a * b) for a, b in pairs), jnp.zeros((), default_float()))


def finite(scores: Array) -> Array:
    """The scores with 0 in place of −∞."""
    return jnp.where(scores == -jnp.inf, 0, scores)


def take(tree: Any, rows: Any) -> Any:
    """Those rows of every array."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def in_chunks(function: Callable[[Array], Any], count: int, size: int) -> Any:
    """`function(rows)` for the rows 0 to `count` − 1, at most `size` at a time, compiled once.

    The results, which have an entry for each row, are joined.
    """
    chunks = -(-count // size)
    rows = jnp.arange(chunks * -(-count // chunks)).reshape(chunks, -1) % count
    if chunks == 1:
        return function(rows[0])
    result = jax.lax.map(function, rows)
    return jax.tree.map(lambda leaf: leaf.reshape(rows.size, *leaf.shape[2:])[:count], result)
