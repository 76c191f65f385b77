"""Array helpers: the working precision, rounded sizes, and computing in chunks."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.pytree import Leaf, Tree

Matrix = Any  # on the host: a NumPy array or a SciPy CSR matrix


def default_float() -> np.dtype:
    """float32, or float64 when JAX's x64 switch is on."""
    return jax.dtypes.canonicalize_dtype(float)


def is_traced(tree: Tree) -> bool:
    """Whether any array is a tracer, as under `jit`, `vmap` or `grad`, and so has no value yet."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def namespace(*trees: Tree) -> ModuleType:
    """`jax.numpy` for tracers, and else NumPy, which packs data without compiling anything."""
    return jnp if is_traced(trees) else np


def tiny(like: Leaf) -> float:
    """A safe divisor to use in place of 0. Its square is the smallest normal number."""
    return float(jnp.finfo(like.dtype).tiny) ** 0.5


def round_up(size: int, bits: int = 4) -> int:
    """Rounds up to `bits` significant bits, so that similar sizes share a compiled program."""
    unit = 1 << max(int(size).bit_length() - bits, 0)
    return -(-int(size) // unit) * unit


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` in full precision. An accelerator's default is too coarse for a valid bound."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def inner(first: Tree, second: Tree) -> Array:
    """The inner product of two pytrees.

    It uses `sum`, which XLA adds up as a tree, with about one rounding error however many terms
    there are. A `dot` keeps running sums, whose error can exceed what the bounds allow for.
    """
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return sum((jnp.sum(a * b) for a, b in pairs), jnp.zeros((), default_float()))


def finite(scores: Array) -> Array:
    """The scores with 0 in place of −∞."""
    return jnp.where(scores == -jnp.inf, 0, scores)


def take(tree: Tree, rows: Leaf) -> Tree:
    """Indexes the first axis of every array with `rows`."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def in_chunks(function: Callable[[Array], Tree], count: int, size: int) -> Tree:
    """Calls `function(rows)` for the rows 0 to `count` − 1, at most `size` at a time.

    The function is compiled once. Its results have an entry for each row, and are concatenated.
    """
    chunks = -(-count // size)
    rows = jnp.arange(chunks * -(-count // chunks)).reshape(chunks, -1) % count
    if chunks == 1:
        return function(rows[0])
    result = jax.lax.map(function, rows)
    return jax.tree.map(lambda leaf: leaf.reshape(rows.size, *leaf.shape[2:])[:count], result)
