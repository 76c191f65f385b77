"""The QP on a simplex, by pairwise steps: maximise a concave quadratic over α ≥ 0 with Σ α = 1."""

import jax.numpy as jnp
from jax import Array

from jssvm.runtime.arrays import tiny
from jssvm.runtime.loops import indices, repeat


def pairwise_step(alpha: Array, slope: Array, gram: Array) -> tuple[Array, Array]:
    """α [S] and the `slope` there, after weight has moved from the worst constraint that has any
    to the best, as far as it pays. `gram` [S, S] is the curvature."""
    best, worst = jnp.argmax(slope), jnp.argmin(jnp.where(alpha > 0, slope, jnp.inf))
    bend, slots = gram[best] - gram[worst], indices(len(alpha))
    # Two like constraints differ by less than the rounding of their lengths.
    least = jnp.finfo(gram.dtype).eps * gram[best, best] + tiny(gram)
    curvature = jnp.maximum(bend[best] - bend[worst], least)
    moved = jnp.minimum((slope[best] - slope[worst]) / curvature, alpha[worst])
    return alpha + moved * (slots == best) - moved * (slots == worst), slope - moved * bend


def pairwise_steps(alpha: Array, slope: Array, gram: Array, steps: int) -> Array:
    """α after so many steps."""
    return repeat(steps, lambda _, at: pairwise_step(*at, gram), (alpha, slope))[0]
