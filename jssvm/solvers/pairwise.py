"""The QP on a simplex, by pairwise steps: maximise a concave quadratic over α ≥ 0 with Σ α = 1."""

import jax.numpy as jnp
from jax import Array

from jssvm.runtime.arrays import tiny
from jssvm.runtime.loops import indices, repeat


def pairwise_step(alpha: Array, slope: Array, gram: Array) -> tuple[Array, Array]:
    """Moves weight from the constraint with the lowest `slope` and α > 0 to that with the highest.

    The amount comes from an exact line search, with the curvature in `gram` [S, S]. Returns the new
    α [S] and the slope there.
    """
    best, worst = jnp.argmax(slope), jnp.argmin(jnp.where(alpha > 0, slope, jnp.inf))
    bend, slots = gram[best] - gram[worst], indices(len(alpha))
    # For two nearly equal constraints, the curvature can be lost in rounding.
    least = jnp.finfo(gram.dtype).eps * gram[best, best] + tiny(gram)
    curvature = jnp.maximum(bend[best] - bend[worst], least)
    moved = jnp.minimum((slope[best] - slope[worst]) / curvature, alpha[worst])
    return alpha + moved * (slots == best) - moved * (slots == worst), slope - moved * bend


def pairwise_steps(alpha: Array, slope: Array, gram: Array, steps: int) -> Array:
    """Returns α after `steps` pairwise steps."""
    return repeat(steps, lambda _, at: pairwise_step(*at, gram), (alpha, slope))[0]
