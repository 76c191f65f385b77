"""The QP of the 1-slack method.

    primal: minimise ½‖w‖² + maxⱼ (lossⱼ + slopeⱼ·w)      dual: maximise loss·β − ½‖w(β)‖²

Here β is on the simplex, and w(β) = −Σⱼ βⱼ slopeⱼ, clipped at 0 where a weight must not be
negative.

That sum can cancel to a millionth of its terms, as it does on images. So w is never recomputed from
β. It is updated with each change of β, and the violations are computed from it.
"""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jssvm.runtime.arrays import matmul, tiny
from jssvm.runtime.loops import indices, while_loop
from jssvm.runtime.pytree import pytree

# Both are in machine epsilons. The ridge is added to the Gram matrix, which is singular if there
# are more planes than weights. The QP is solved once its gap is below the second share of the loss.
_RIDGE, _VIOLATED = 8, 32
_MOST_ITERATIONS = 64  # a warm start needs a few, and the next solve goes on from the last
_HALVINGS = 12  # halvings tried for a step that changes which weights are held at 0


@pytree
class Planes:
    """M planes with their dual variables β. Plane 0 is all zeros, and so is an empty slot."""

    losses: Array  # [M]
    slopes: Array  # [M, weights]
    images: Array | None  # `MarginProblem.image` of each slope, if that is not the slope itself
    gram: Array  # [M, M]
    beta: Array  # [M]
    weights: Array  # w(β), before any sign constraints
    idle: Array  # [M]: the number of solves since each plane last had β > 0

    @classmethod
    def empty(cls, count: int, size: int, *, kernel: bool) -> Self:
        """Room for `count` planes of `size` weights."""
        zeros, slopes = jnp.zeros(count), jnp.zeros((count, size))
        idle = jnp.full(count, 2**20, jnp.int32)
        gram, beta = jnp.zeros((count, count)), zeros.at[0].set(1)
        return cls(zeros, slopes, slopes if kernel else None, gram, beta, jnp.zeros(size), idle)

    def add(self, loss: Array, slope: Array, image: Array) -> Self:
        """Puts a new plane in the slot of the least useful one.

        If the old plane has β > 0, it is merged into the next least useful, so w(β) does not
        change.
        """
        usefulness = jnp.where(self.beta > 0, self.beta, -self.idle).at[0].set(jnp.inf)
        slot = jnp.argmin(usefulness)
        other = jnp.argmin(usefulness.at[slot].set(jnp.inf))
        beta = self.beta.at[other].add(self.beta[slot]).at[slot].set(0)
        share = self.beta[slot] / jnp.maximum(beta[other], tiny(beta))

        def joined(rows: Array) -> Array:
            return rows.at[other].add(share * (rows[slot] - rows[other]))

        slopes = joined(self.slopes).at[slot].set(slope)
        products = matmul(slopes, image)
        return dataclasses.replace(
            self,
            losses=joined(self.losses).at[slot].set(loss),
            slopes=slopes,
            images=None if self.images is None else joined(self.images).at[slot].set(image),
            gram=joined(joined(self.gram).T).at[slot].set(products).at[:, slot].set(products),
            beta=beta,
            idle=self.idle.at[slot].set(0),
        )

    def solved(self, signed: Array | None) -> Self:
        """Solves the QP for β by an active-set method. The `signed` weights must not be negative.

        While the same weights are held at 0, the dual is quadratic. So each iteration is a Newton
        step on the planes with β > 0 and the most violated plane.
        """
        images = self.slopes if self.images is None else self.images
        eps = jnp.finfo(self.beta.dtype).eps

        def iterate(loop: tuple) -> tuple:
            left, beta, weights, may_free = loop
            moving = True if signed is None else ~signed | (weights > 0)
            gram = self.gram if signed is None else matmul(self.slopes * moving, images.T)
            violations = self.losses + matmul(images, weights * moving)
            worst = jnp.argmax(violations)
            violations -= violations[worst]
            gap = -matmul(violations, beta)
            solved = gap <= _VIOLATED * eps * jnp.abs(matmul(self.losses, beta))
            free = (beta > 0) | (may_free & (indices(len(beta)) == worst))
            change = _newton_step(gram, violations, free)
            shift, image = -matmul(change, self.slopes), -matmul(change, images)
            rise, curvature = matmul(violations, change), jnp.sum(shift * moving * image)

            def gain(step: Array) -> Array:
                """Returns the dual's gain, corrected for weights that reach or leave 0."""
                moved = weights + step * shift
                bend = jnp.where(signed, jnp.maximum(moved, 0) ** 2 - moving * moved**2, 0)  # type: ignore[arg-type]
                return step * rise - step**2 * curvature / 2 - bend.sum() / 2

            room = jnp.where(change < 0, beta / -change, jnp.inf)
            step = jnp.minimum(room.min(), rise / jnp.maximum(curvature, tiny(rise)))
            if signed is not None:
                steps = step * 0.5 ** jnp.arange(_HALVINGS, dtype=beta.dtype)
                step = steps[jnp.argmax(jax.vmap(gain)(steps))]
            moved = jnp.where(room <= step, 0, jnp.maximum(beta + step * change, 0))
            done = solved | ~(rise > 0) | ~jnp.isfinite(step)
            beta = jnp.where(done, beta, moved / moved.sum())
            weights = jnp.where(done, weights, weights + step * shift)
            left = (left - 1) * ~(solved | (done & may_free))
            return left, beta, weights, done | (room.min() > step)

        start = jnp.int32(_MOST_ITERATIONS), self.beta, self.weights, jnp.bool_(True)
        _, beta, weights, _ = while_loop(lambda loop: loop[0] > 0, iterate, start)
        return dataclasses.replace(
            self, beta=beta, weights=weights, idle=jnp.where(beta > 0, 0, self.idle + 1)
        )


def _newton_step(gram: Array, slope: Array, free: Array) -> Array:
    """Returns the Newton step in the `free` coordinates of β that keeps their sum unchanged.

    One pivot coordinate is eliminated by that constraint. The others are scaled by the lengths of
    their planes, which conditions the system.
    """
    lengths = gram.diagonal()
    pivot = jnp.argmin(jnp.where(free, lengths, jnp.inf))
    others = free & (indices(len(free)) != pivot)
    unit = others / jnp.sqrt(jnp.maximum(jnp.abs(lengths), tiny(gram)))
    reduced = gram - gram[pivot] - gram[pivot][:, None] + gram[pivot, pivot]
    ridge = jnp.where(others, _RIDGE * jnp.finfo(gram.dtype).eps, 1)
    factor = jax.scipy.linalg.cho_factor(unit[:, None] * reduced * unit + jnp.diag(ridge))
    change = unit * jax.scipy.linalg.cho_solve(factor, unit * (slope - slope[pivot]))
    return change.at[pivot].set(-change.sum())
