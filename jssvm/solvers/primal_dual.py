"""The weights' half of a preconditioned primal-dual iteration (Chambolle and Pock, 2011).

Training is the saddle point min over w, max over μ of ½‖w‖² + Σᵢ cᵢ Hᵢ(μᵢ). Every example takes a
projected step of length σ in μ, all at once. Then, with μ̄ = 2μ⁺ − μ and A the map from w to θ,

    w⁺ = w − (I + σ c AᵀA)⁻¹ (w − w(μ̄)).

With the exact AᵀA this is ADMM and the inverse is a ridge solve; any upper bound converges too.
w is a variable of its own and never formed from μ, which keeps float32 safe on unscaled features.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.batching import Examples
from jssvm.models.base import Weights
from jssvm.mrf import MRF
from jssvm.objective import Objective, Point, squared_norm, tiny
from jssvm.pytree import pytree

RELAXATION = 1.8  # iterates move this far along each step; below 2 converges


@pytree
class Pace:
    """The step lengths."""

    sigma: Array
    changes: Array  # how often σ has been adapted to this problem
    C: Array  # the C that it was adapted to
    edge: Any  # a diagonal bound on AᵀA for the edge weights

    def of(self, objective: Objective, examples: Examples) -> Array:
        """σᵢ. With cᵢσᵢ the same for all, one factoring serves any sample weights."""
        return self.sigma / jnp.where(examples.share > 0, examples.share * objective.count, 1)

    def descend(
        self, objective: Objective, weights: Weights, slope: Weights, node: float
    ) -> Weights:
        """w⁺, where `slope` is −w(μ̄) and node marginals move by `node` · σ."""
        assert objective.spectrum is not None
        scale = self.sigma * objective.C / objective.count
        gradient = optax.tree.add(weights, slope)
        edge = jax.tree.map(lambda g, bound: g / (1 + scale * bound), gradient.edge, self.edge)
        return optax.tree.sub(
            weights, Weights(objective.spectrum.solve(scale * node, gradient.node), edge)
        )

    def review(
        self,
        objective: Objective,
        point: Point,
        slack: Sequence[Array],
        loss: Array,
        slope: Weights,
    ) -> tuple[Array, Array, "Pace"]:
        """The dual bound and the gap, from w's `slack` and μ's `Objective.plane`, and a better σ.

        The gap has two parts. Long steps leave ½‖w − w(μ)‖² large. Short steps leave μ far from the
        best answer to w. σ moves to balance them, ever less, so that it settles.
        """
        norm = objective.at(slope).norm
        gap = point.norm / 2 + objective.weighted(slack) - (loss - norm / 2)
        mismatch = objective.at(optax.tree.add(point.weights, slope)).norm / 2
        changes = jnp.where(objective.C == self.C, self.changes, 0)
        ratio = BALANCE * jnp.maximum(gap - mismatch, 0) / jnp.maximum(mismatch, tiny(gap))
        factor = jnp.clip(ratio, 1 / 16, 16) ** (0.25 / (1 + changes / FADE))
        pace = Pace(jnp.clip(self.sigma * factor, 1e-6, 1e6), changes + 1, objective.C, self.edge)
        return objective.dual(loss, norm), gap, pace


BALANCE = 1.5
FADE = 20


def first_pace(objective: Objective, sigma: float, scores: Callable[[MRF], Any]) -> Pace:
    """Starts at σ = `sigma`. `scores` gives an example's θ, scaled so that μ moves by σθ."""
    origin, key = objective.origin(), jax.random.key(0)

    def of_edge(edge: Any, node: Array, example: Examples) -> Any:
        return scores(objective.mrf(node, edge, example))

    def over_examples(function: Callable[[Callable, Callable, Array], Any]) -> Any:
        """The sum of function(A, Aᵀ, key), with A the map from edge weights to an example's θ."""

        def one(node: Array, example: Examples, index: Array) -> Any:
            _, forward = jax.linearize(lambda e: of_edge(e, node, example), origin.weights.edge)
            backward = jax.linear_transpose(forward, origin.weights.edge)
            return function(
                forward, lambda theta: backward(theta)[0], jax.random.fold_in(key, index)
            )

        def add(total: Any, chunk: tuple) -> tuple[Any, None]:
            return jax.tree.map(lambda t, part: t + part.sum(0), total, jax.vmap(one)(*chunk)), None

        total = origin.weights.edge
        for node, group in zip(origin.scores, objective.groups, strict=True):
            size = _divisor(len(node), 2**22 // max(optax.tree.size(total), 1))
            rows = node, group, jnp.arange(len(node))
            chunks = jax.tree.map(
                lambda a, size=size: a.reshape(len(a) // size, size, *a.shape[1:]), rows
            )
            total, _ = jax.lax.scan(add, total, chunks)
        return objective.total(total)

    def squared_probe(forward: Callable, backward: Callable, key: Array) -> Any:
        signs = optax.tree.random_like(key, forward(origin.weights.edge), jax.random.rademacher)
        return jax.tree.map(jnp.square, backward(signs))

    # Random signs estimate the diagonal, and power iteration scales it to a bound.
    diagonal = over_examples(squared_probe)
    root = jax.tree.map(lambda d: jnp.where(d > 0, jax.lax.rsqrt(d), 0), diagonal)

    def power(_: int, vector: Any) -> Any:
        unit = optax.tree.scale(jax.lax.rsqrt(squared_norm(vector) + tiny(objective.C)), vector)
        unit = optax.tree.mul(root, unit)
        return optax.tree.mul(root, over_examples(lambda forward, back, _: back(forward(unit))))

    largest = jnp.sqrt(
        squared_norm(jax.lax.fori_loop(0, 8, power, optax.tree.random_like(key, root)))
    )
    zero = jnp.zeros_like(objective.C)
    return Pace(zero + sigma, zero, objective.C, optax.tree.scale(1.1 * largest, diagonal))


def _divisor(count: int, most: int) -> int:
    return max(size for size in range(1, max(min(count, most), 1) + 1) if count % size == 0)


def relax(old: Any, new: Any) -> Any:
    """Goes past `new`, as seen from `old`."""
    return jax.tree.map(lambda a, b: a + RELAXATION * (b - a), old, new)
