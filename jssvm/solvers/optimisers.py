"""The general-purpose optimisers taken from jaxopt, which is imported here alone, and lazily."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.runtime.arrays import matmul, tiny

_QP_ITERATIONS = 100  # each QP starts from the last one's answer


def _jaxopt() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # it announces its retirement
        import jaxopt
    return jaxopt


def simplex_qp(gram: Array, linear: Array, start: Array) -> Array:
    """Approaches the minimum of ½ βᵀ gram β − linear·β on the simplex, from `start`.

    The unknown is the change from `start`, whose slope float32 can resolve. Each coordinate is
    scaled by its distance from `start`, because planes differ in length by orders of magnitude.
    """
    pull = matmul(gram, start)
    slope = pull - linear
    slope -= matmul(start, slope)
    centred = gram - pull - pull[:, None] + matmul(start, pull)
    lengths = jnp.diagonal(centred)
    scale = jax.lax.rsqrt(jnp.maximum(lengths, 1e-6 * jnp.diagonal(gram).mean() + tiny(gram)))
    centred, slope, floor = centred * scale * scale[:, None], slope * scale, -start / scale

    def project(point: Array, _: None) -> Array:
        """On {x ≥ floor, scale·x = 0}: lower every coordinate by τ · scale, for the right τ."""

        def raised(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            free = point - carry[1] * scale > floor
            moved = jnp.sum(scale * jnp.where(free, point, floor))
            return carry[1], moved / jnp.maximum(jnp.sum(free * scale**2), tiny(scale))

        # Newton's method on a convex piecewise-linear function rises to its root, and stops there.
        lowest = jnp.array(-jnp.inf, point.dtype)
        shift = jax.lax.while_loop(lambda c: c[1] > c[0], raised, raised((lowest, lowest)))[1]
        return jnp.maximum(point - scale * shift, floor)

    def power(_: int, vector: Array) -> Array:
        return matmul(centred, vector / (jnp.linalg.norm(vector) + tiny(vector)))

    uneven = 1 + jnp.cos(jnp.arange(len(start), dtype=start.dtype))
    curvature = 1.2 * jnp.linalg.norm(jax.lax.fori_loop(0, 8, power, uneven)) + 1
    solver = _jaxopt().ProjectedGradient(
        fun=lambda x: matmul(x, slope + matmul(centred, x) / 2),
        projection=project,
        stepsize=lambda _: 1 / curvature,
        maxiter=_QP_ITERATIONS,
        tol=0,
        implicit_diff=True,
    )
    change = solver.run(jnp.zeros_like(start), None).params
    beta = jnp.where(change > floor, start + scale * change, 0).clip(0)
    return beta / beta.sum()
