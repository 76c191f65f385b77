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
import numpy as np
import optax
from jax import Array

from jssvm.models.base import Weights
from jssvm.problems.batching import Examples
from jssvm.problems.objective import Objective, Point, squared_norm
from jssvm.runtime.arrays import tiny
from jssvm.runtime.pytree import pytree
from jssvm.structures import MRF

RELAXATION = 1.8  # iterates move this far along each step; below 2 converges


@pytree
class Pace:
    """The step lengths."""

    sigma: Array
    reviews: Array  # how often σ has been adapted to this C
    record: Array  # the least gap that those reviews saw, the first few aside
    C: Array
    edge: Any  # a diagonal bound on AᵀA for the edge weights

    def of(self, objective: Objective, examples: Examples) -> Array:
        """σᵢ. With cᵢσᵢ the same for all, one factoring serves any sample weights."""
        return self.sigma / jnp.where(examples.share > 0, examples.share * objective.count, 1)

    def descend(self, objective: Objective, weights: Weights, slope: Weights, node: Any) -> Weights:
        """w⁺, where `slope` is −w(μ̄) and node marginals move by `node` · σ."""
        assert objective.spectrum is not None
        scale = self.sigma * objective.C / objective.count
        gradient = optax.tree.add(weights, slope)
        edge = jax.tree.map(lambda g, bound: g / (1 + scale * bound), gradient.edge, self.edge)
        change = Weights(objective.spectrum.solve(scale * node, gradient.node), edge)
        return optax.tree.sub(weights, change)

    def review(
        self,
        objective: Objective,
        weights: Weights,
        point: Point,
        slack: Sequence[Array],
        plane: tuple[Array, Weights],
        travel: Sequence[Sequence[Array]],
        least: float = 0.0,
    ) -> tuple[Array, Array, "Pace"]:
        """The dual bound and the gap, from `point`'s `slack` and μ's `plane`, and a better σ.

        Two things should balance. One is the two parts of the gap: long steps leave ½‖w − w(μ)‖²
        large, and short ones leave μ far from the best answer to w. The other is each example's
        `travel` since the last review, squared, in μ and in σθ. σ changes ever less, so it settles.
        If the gap stalls, σ at unit cost is brought back up to `least`.
        """
        loss, slope = plane
        norm, small = objective.at(slope).norm, tiny(loss)
        gap = point.norm / 2 + objective.weighted(slack) - (loss - norm / 2)
        mismatch = objective.at(optax.tree.add(weights, slope)).norm / 2
        moved, pushed = map(objective.weighted, travel)
        by_gap = 1.5 * (jnp.maximum(gap - mismatch, 0) + small) / (mismatch + small)
        by_travel = 0.5 * (moved + small) / (pushed + small)
        reviews = jnp.where(objective.C == self.C, self.reviews, 0)
        # Near the optimum the first part vanishes faster whatever σ is, so its vote is capped.
        ratio = jnp.clip(jnp.clip(by_gap, 1 / 16, 4) * by_travel, 1 / 256, 256)
        # Long steps leave μ swinging, which votes for longer ones. So σ rises only on progress.
        record = jnp.where(reviews < 10, jnp.inf, self.record)
        short = self.sigma * _unit_cost(objective) < least
        ratio = jnp.where(gap < record, ratio, jnp.where(short, 16, jnp.minimum(ratio, 1)))
        sigma = jnp.clip(self.sigma * ratio ** (0.125 / (1 + reviews / 20)), 1e-6, 1e6)
        adapted = Pace(sigma, reviews + 1, jnp.minimum(gap, record), objective.C, self.edge)
        return objective.dual(loss, norm), gap, adapted


def relax(old: Any, new: Any) -> Any:
    """Goes past `new`, as seen from `old`."""
    return jax.tree.map(lambda a, b: a + RELAXATION * (b - a), old, new)


def first_pace(objective: Objective, sigma: float, edge: Any) -> Pace:
    """Starts with the bound `edge` on the edge weights' AᵀA, and σ = `sigma` at unit cost."""
    zero = jnp.zeros_like(objective.C)
    return Pace(sigma / _unit_cost(objective), zero, zero, objective.C, edge)


def _unit_cost(objective: Objective) -> Array:
    """The typical loss of one wrong node. It sets the scale of the scores, and so of a step σθ."""
    table = objective.costs.table
    cost = jnp.where(table.any(), table.sum() / jnp.maximum(jnp.count_nonzero(table), 1), 1)
    if not objective.costs.mean:
        return cost
    nodes = [(group.labels >= 0).sum(1) for group in objective.groups]
    return cost / jnp.maximum(objective.weighted(nodes) / objective.C, 1)


def identity_curvature(objective: Objective, step: float) -> Array:
    """`edge_curvature` where the edge scores are the edge weights, and μ moves by `step`."""
    examples = objective.total(sum(len(group.rows) for group in objective.groups))
    return jnp.zeros_like(objective.zeros.edge) + step * examples


def edge_curvature(objective: Objective, scores: Callable[[MRF], Any]) -> Any:
    """A diagonal bound on AᵀA, where A maps the edge weights to every example's `scores`.

    Random signs estimate the diagonal, and power iteration scales it up to a bound.
    """
    origin = objective.origin()
    zeros, key = origin.weights.edge, jax.random.key(0)

    def summed(function: Callable[[Callable, Array], Any]) -> Any:
        """Σᵢ function(Aᵢ, keyᵢ), over a bounded number of examples at a time."""

        def one(node: Array, example: Examples, index: Array) -> Any:
            _, linear = jax.linearize(lambda e: scores(objective.mrf(node, e, example)), zeros)
            return function(linear, jax.random.fold_in(key, index))

        def add(total: Any, chunk: tuple) -> tuple[Any, None]:
            return jax.tree.map(lambda t, part: t + part.sum(0), total, jax.vmap(one)(*chunk)), None

        total = zeros
        for node, group in zip(origin.scores, objective.groups, strict=True):
            rows = node, group, jnp.arange(len(node))
            total, _ = jax.lax.scan(add, total, _chunks(rows, 2**22 // optax.tree.size((zeros, 0))))
        return objective.total(total)

    def probe(index: int, total: Any) -> Any:
        def squared(linear: Callable, key: Array) -> Any:
            key = jax.random.fold_in(key, index)
            signs = optax.tree.random_like(key, linear(zeros), jax.random.rademacher)
            return jax.tree.map(jnp.square, jax.linear_transpose(linear, zeros)(signs)[0])

        return optax.tree.add(total, summed(squared))

    # One large example can outweigh the rest, and a single draw for it is off a hundredfold.
    examples = sum(len(group.rows) for group in objective.groups)
    diagonal = jax.lax.fori_loop(0, 64 if examples <= 256 else 8, probe, zeros)
    root = jax.tree.map(lambda d: jnp.where(d > 0, jax.lax.rsqrt(d), 0), diagonal)

    def power(_: int, vector: Any) -> Any:
        unit = optax.tree.scale(jax.lax.rsqrt(squared_norm(vector) + tiny(objective.C)), vector)
        unit = optax.tree.mul(root, unit)
        image = summed(lambda linear, _: jax.linear_transpose(linear, zeros)(linear(unit))[0])
        return optax.tree.mul(root, image)

    leading = jax.lax.fori_loop(0, 10, power, optax.tree.random_like(key, root))
    return optax.tree.scale(1.2 * jnp.sqrt(squared_norm(leading)), diagonal)


def _chunks(rows: Any, most: int) -> Any:
    """The arrays cut into equal chunks of at most `most` rows."""
    count = len(jax.tree.leaves(rows)[0])
    sizes = np.arange(1, max(min(count, most), 1) + 1)
    size = sizes[count % sizes == 0][-1]
    return jax.tree.map(lambda leaf: leaf.reshape(count // size, size, *leaf.shape[1:]), rows)
