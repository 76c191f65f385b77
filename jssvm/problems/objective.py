"""The training objective and its two bounds, as pure functions.

With H(μ) = Δ(y, μ) + ⟨θ(w), μ − y⟩ the violation of a constraint, and cᵢ = C · shareᵢ:

    primal(w) = ½‖w‖² + Σᵢ cᵢ max over μ of Hᵢ(μ)
    dual(μ)   = Σᵢ cᵢ Δ(yᵢ, μᵢ) − ½‖w(μ)‖²,   where w(μ) = Σᵢ cᵢ [Ψ(xᵢ, yᵢ) − Ψ(xᵢ, μᵢ)]

and dual(μ) ≤ optimum ≤ primal(w) for every w and every feasible μ.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.features.spectrum import Spectrum
from jssvm.inference import Inference
from jssvm.inference.result import ask
from jssvm.losses.hamming import Costs
from jssvm.models.base import Weights
from jssvm.problems.batching import Data, Examples, chunk_size, in_chunks
from jssvm.runtime import devices
from jssvm.runtime.arrays import take, tiny
from jssvm.runtime.pytree import pytree, static
from jssvm.structures import MRF

# Something computed for one example from its loss-augmented MRF and what a solver keeps for it.
PerExample = Callable[..., Any]

_STRETCHES = (0, 2e-4, 1e-3, 3e-3, 0.015, 0.1)


@pytree
class Point:
    """Weights, with the product that everything else about them needs."""

    weights: Weights
    scores: tuple[Array, ...]  # node scores [n, rows, K] for each group
    norm: Array  # ‖w‖²

    def times(self, scale: Array) -> "Point":
        """The point of the scaled weights."""
        weights, scores = optax.tree.scale(scale, (self.weights, self.scores))
        return Point(weights, scores, scale**2 * self.norm)


@pytree
class Report:
    """What is known after a solver's step."""

    weights: Weights
    primal: Array  # proven for `weights`; +∞ if the oracle proves nothing
    estimate: Array  # the objective at `weights` as the oracle sees it
    dual: Array
    finished: Array  # whether the solver's own stopping rule holds
    slack: tuple[Array, ...]  # [n] for each group


@pytree
class Objective:
    """One device's examples, with everything else that defines the problem."""

    data: Data
    C: Array
    count: Array  # of the examples with a share, on all devices
    costs: Costs
    zeros: Weights
    spectrum: Spectrum | None
    oracle: Callable[[MRF], Inference] = static()
    axis: str | None = static()  # of the devices, if there are several

    @property
    def groups(self) -> tuple[Examples, ...]:
        return self.data.groups

    def specs(self) -> "Objective":
        """Which arrays are split over devices."""
        return dataclasses.replace(jax.tree.map(lambda _: devices.WHOLE, self), data=devices.SPLIT)  # type: ignore[arg-type]

    def without_loss(self) -> "Objective":
        """The objective whose MRFs are the model's own, not loss-augmented."""
        return dataclasses.replace(self, costs=optax.tree.zeros_like(self.costs))

    def total(self, tree: Any) -> Any:
        """The sum over devices."""
        return tree if self.axis is None else jax.lax.psum(tree, self.axis)

    def joined(self, tree: Any) -> Any:
        """All devices' rows, one after another."""
        return tree if self.axis is None else jax.lax.all_gather(tree, self.axis, tiled=True)

    def own_key(self, key: Array) -> Array:
        """A random key that differs between devices."""
        return key if self.axis is None else jax.random.fold_in(key, jax.lax.axis_index(self.axis))

    def weighted(self, values: Sequence[Array]) -> Array:
        """Σᵢ cᵢ valueᵢ over all examples."""
        pairs = zip(self.groups, values, strict=True)
        return self.C * self.total(
            sum(jnp.sum(jnp.where(g.share > 0, v, 0) * g.share) for g, v in pairs)
        )

    def mrf(self, scores: Array, edge: Any, example: Examples) -> MRF:
        """One example's loss-augmented MRF."""
        return self.costs.augment(self.data.mrf(scores, edge, example), example.labels)

    def at(self, weights: Weights) -> Point:
        """Multiplies the features by the weights."""
        scores = self.data.features.dot(weights.node)
        norm = jnp.sum(
            weights.node * self.data.features.covector(weights.node, scores)
        ) + squared_norm(weights.edge)
        # Rounding can leave a kernel indefinite, and a negative norm would flatter both bounds.
        return Point(weights, self.data.by_group(scores), jnp.abs(norm))

    def pruned(self, weights: Weights, slope: Weights) -> Weights:
        """With a kernel, drops the rows that the dual has dropped, leaving the support vectors."""
        return weights._replace(node=self.data.features.prune(weights.node, slope.node))

    def origin(self) -> Point:
        """The point w = 0."""
        scores = jnp.zeros((1, self.zeros.node.shape[1]), self.zeros.node.dtype)
        zeros = optax.tree.zeros_like(self.zeros)
        return Point(zeros, self.data.by_group(scores), jnp.zeros((), scores.dtype))

    def each(self, function: PerExample, point: Point, *kept: Any, chunked: bool = False) -> tuple:
        """`function(mrf, example, *kept)` for every example, stacked for each group."""

        def one(scores: Array, example: Examples, *rest: Any) -> Any:
            return function(self.mrf(scores, point.weights.edge, example), example, *rest)

        def group(scores: Array, examples: Examples, *rest: Any) -> Any:
            if not chunked:
                return jax.vmap(one)(scores, examples, *rest)
            shape = jax.eval_shape(self.mrf, scores[0], point.weights.edge, take(examples, 0))
            return in_chunks(one, chunk_size(shape), scores, examples, *rest)

        return tuple(group(*parts) for parts in zip(point.scores, self.groups, *kept, strict=True))

    def affine(self, function: Callable[[Point], Array]) -> tuple[Array, Weights]:
        """The constant and the slope of a function that is affine in w, summed over devices."""

        def of_layers(scores: Array, edge: Any) -> Array:
            weights = Weights(self.zeros.node, edge)
            return function(Point(weights, self.data.by_group(scores), jnp.zeros(())))

        features, zeros = self.data.features, optax.tree.zeros_like(self.zeros)
        scores = jnp.zeros((features.shape[0], zeros.node.shape[1]), zeros.node.dtype)
        constant, (node, edge) = jax.value_and_grad(of_layers, (0, 1))(scores, zeros.edge)
        return self.total((constant, Weights(features.transpose(node), edge)))

    def plane(self, violation: PerExample, *kept: Any) -> tuple[Array, Weights]:
        """Σᵢ cᵢ Δ(yᵢ, μᵢ) and −w(μ), where `violation` computes Hᵢ(μᵢ)."""

        def summed(point: Point) -> Array:
            pairs = zip(self.groups, self.each(violation, point, *kept), strict=True)
            return self.C * sum(jnp.sum(group.share * value) for group, value in pairs)

        return self.affine(summed)

    def dual(self, loss: Array, norm: Array) -> Array:
        """The lower bound from Σᵢ cᵢ Δ(yᵢ, μᵢ) and ‖w(μ)‖².

        Moving every μᵢ towards yᵢ stays feasible and scales both terms, so take the best scale.
        """
        scale = jnp.clip(loss / jnp.maximum(norm, tiny(norm)), 0, 1)
        return scale * loss * (1 - _rounding(loss)) - scale**2 * norm / 2

    def stretched(self, point: Point, slack: Callable[[Array], list]) -> tuple[Point, list]:
        """The best of some multiples s·w, s > 1, with its `slack(s)`.

        When the data are separable and C is large, the last traces of slack cost a great deal, and
        slightly longer weights remove them for next to nothing. Even the least s puts
        the tight constraints clear of rounding, which could hide a slack that C magnifies.
        """
        scales = 1 + 8 * _rounding(point.norm) + jnp.asarray(_STRETCHES, point.norm.dtype)
        slacks = jax.lax.map(slack, scales)
        best = jnp.argmin(scales**2 * point.norm / 2 + jax.vmap(self.weighted)(slacks))
        return point.times(scales[best]), take(slacks, best)

    def report(
        self,
        point: Point,
        proven: Sequence[Array],
        seen: Sequence[Array],
        dual: Array,
        finished: Array | bool = False,
    ) -> Report:
        """The bounds at `point`, from each example's `proven` and largest `seen` violation."""
        seen = [jnp.maximum(value, 0) for value in seen]
        proven = [jnp.maximum(*pair) for pair in zip(proven, seen, strict=True)]
        primal, estimate = (point.norm / 2 + self.weighted(values) for values in (proven, seen))
        slack = tuple(jnp.where(p < jnp.inf, p, s) for p, s in zip(proven, seen, strict=True))
        primal *= 1 + _rounding(primal)
        return Report(point.weights, primal, estimate, dual, jnp.asarray(finished), slack)

    def separate(self, mrf: MRF, example: Examples) -> tuple[Inference, Array, Array]:
        """The separation oracle: its answer, the violation it proves and the one it found."""
        answer, truth = ask(self.oracle, mrf), mrf.allowed_score(example.truth)
        return answer, answer.bound - truth, answer.score - truth


def squared_norm(tree: Any) -> Array:
    """The sum of the squares of all entries."""
    return optax.tree.vdot(tree, tree)


def _rounding(like: Array) -> float:
    """What the sums behind a bound may have lost, as a fraction of it."""
    return 16 * float(jnp.finfo(like.dtype).eps)
