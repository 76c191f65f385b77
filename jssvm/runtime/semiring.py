"""Max-product and sum-product differ only in how they reduce log-scores over a node's states."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jssvm.runtime.arrays import finite

Reduce = Callable[[Array, int], Array]


def maximum(scores: Array, axis: int) -> Array:
    """The reduction of max-product. It skips NaN checks, so on small arrays it beats `jnp.max`."""
    lowest = np.array(-np.inf, scores.dtype)
    return jax.lax.reduce(scores, lowest, lambda a, b: jax.lax.select(a > b, a, b), (axis,))


def argmax(scores: Array) -> Array:
    """The first index of the maximum of `scores` [K]. Unlike `jnp.argmax`, two maxima vectorise."""
    countdown = jnp.arange(len(scores), 0, -1, dtype=scores.dtype)
    first = maximum(jnp.where(scores >= maximum(scores, 0), countdown, 1), 0)
    return len(scores) - first.astype(jnp.int32)


def log_sum_exp(scores: Array, axis: int) -> Array:
    """The reduction of sum-product. Where all scores are −∞, its gradient is 0 and not NaN."""
    peak = jax.lax.stop_gradient(scores.max(axis, keepdims=True))
    total = jnp.exp(scores - finite(peak)).sum(axis)
    return jnp.log(jnp.where(total > 0, total, 1)) + peak.squeeze(axis)


def normalise(scores: Array, axis: int = -1) -> Array:
    """Subtracts the maximum from the scores, so that long sums of them keep their precision."""
    return scores - finite(scores.max(axis, keepdims=True))
