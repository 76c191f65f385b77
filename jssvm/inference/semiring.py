"""Max-product and sum-product differ only in how they reduce log-scores over a node's states."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.mrf import finite

Reduce = Callable[[Array, int], Array]


def maximum(scores: Array, axis: int) -> Array:
    """The reduction of max-product."""
    return scores.max(axis)


def log_sum_exp(scores: Array, axis: int) -> Array:
    """The reduction of sum-product. Where all scores are −∞, its gradient is 0 and not NaN."""
    peak = jax.lax.stop_gradient(scores.max(axis, keepdims=True))
    total = jnp.exp(scores - finite(peak)).sum(axis)
    return jnp.log(jnp.where(total > 0, total, 1)) + peak.squeeze(axis)


def normalise(scores: Array, axis: int = -1) -> Array:
    """The scores less their maximum, so that long sums of them keep their precision."""
    return scores - finite(scores.max(axis, keepdims=True))
