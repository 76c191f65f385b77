"""The working precision, shapes that recur, and work cut into chunks."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Matrix = Any  # on the host: a NumPy array or a SciPy CSR matrix


def default_float() -> np.dtype:
    """float32, or float64 when JAX's x64 switch is on."""
    return jax.dtypes.canonicalize_dtype(float)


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


def runs(sizes: np.ndarray, capacities: Sequence[int]) -> np.ndarray:
    """[n]: the run of each item, where a run takes items in order while their `sizes` [n, d] fit
    within the `capacities` [d]. Every item must fit by itself."""
    ends = np.cumsum(sizes, axis=0)
    limits = zip(ends.T, (ends - sizes + capacities).T, strict=True)
    after = np.min([np.searchsorted(*pair, "right") for pair in limits], axis=0).tolist()
    starts, item = np.zeros(len(sizes), int), 0
    while item < len(after):
        starts[item], item = 1, after[item]
    return np.cumsum(starts) - 1
