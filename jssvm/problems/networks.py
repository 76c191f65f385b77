"""A device's examples as Markov networks: the compiled code that builds and queries their MRFs."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.inference.result import ask
from jssvm.losses.nonlinear import AnyCosts
from jssvm.problems.layout import Examples
from jssvm.problems.margin import Update
from jssvm.problems.score_maps import RowScores, ScoreMap, Scores, project
from jssvm.runtime import devices
from jssvm.runtime.arrays import take
from jssvm.runtime.devices import REPLICATED, SHARDED
from jssvm.runtime.pytree import Leaf, pytree, static
from jssvm.structures import MRF, Marginals

# One example's MRF, from its rows of the scores, the shared scores and its `Examples.structure`.
Build = Callable[[Array, Array, Any], MRF]


@pytree
class Networks:
    """The second protocol of a margin problem, for solvers that need the MRFs themselves."""

    score_map: RowScores
    groups: tuple[Examples, ...]
    prices: tuple[Leaf, ...]  # cᵢ, [n] for each group
    costs: AnyCosts
    build: Build = static()

    def mrf(self, own: Array, shared: Array, example: Examples) -> MRF:
        """One example's loss-augmented MRF."""
        mrf = self.build(own, shared, example.structure)
        return self.costs.augment(mrf, example.labels, example.costs)

    def without_loss(self) -> "Networks":
        """The networks whose MRFs are the model's own."""
        groups = tuple(dataclasses.replace(group, costs=None) for group in self.groups)
        return dataclasses.replace(self, groups=groups, costs=optax.tree.zeros_like(self.costs))

    def each(self, function: Callable[[MRF, Examples], Any], scores: Scores, axis: int = 0) -> list:
        """`function(mrf, example)` for every example, stacked along `axis` for each group."""

        def one(own: Array, example: Examples) -> Any:
            return function(self.mrf(own, scores.shared, example), example)

        return [jax.vmap(one, out_axes=axis)(g.own(scores.rows), g) for g in self.groups]

    def origin(self) -> Scores:
        """The scores at w = 0."""
        rows, width, shared = self.score_map.shape
        dtype = self.prices[0].dtype
        return Scores(jnp.zeros((rows, width), dtype), jnp.zeros(shared, dtype))

    def tangent(self, function: Callable[[Scores], Array], scores: Scores) -> tuple[Array, Any]:
        """The value at `scores` of a function of them, and its slope in w, summed over devices."""
        value, slope = jax.value_and_grad(function)(scores)
        return devices.total((value, self.score_map.transpose(slope)))


def constraint(
    build: Build,
    costs: AnyCosts,
    own: Array,
    example: Examples,
    shared: Array,
    marginals: Marginals,
) -> tuple[Array, Array, Scores]:
    """For an output's marginals: its loss, its violation at w = 0, and its δ.

    The two differ only if a user's model has scores that no weight sets.
    """

    def gain(scores: Scores) -> tuple[Array, Array]:
        mrf = build(*scores, example.structure)
        change = optax.tree.sub(marginals, mrf.indicators(example.truth))
        loss, factor = costs.terms(mrf, example.labels, change.node, example.costs)
        return factor * optax.tree.sum(optax.tree.mul(mrf.gradient(), change)), loss

    zeros = optax.tree.zeros_like(Scores(own, shared))
    (offset, loss), change = jax.value_and_grad(gain, has_aux=True)(zeros)
    real = example.rows[:, None] >= 0
    return loss, loss + offset, Scores(jnp.where(real, change.rows, 0), change.shared)


def most_violated(
    mrf: MRF, costs: AnyCosts, example: Examples, oracle: Any
) -> tuple[Marginals, Array]:
    """The oracle's answer, and how much more the best output may score."""
    answer = ask(costs.separation(oracle, example.labels, example.costs), mrf)
    allowed = answer.score > -jnp.inf  # a forbidden answer is no constraint, so the truth stands in
    marginals = optax.tree.where(allowed, answer.marginals, mrf.indicators(example.truth))
    return marginals, answer.bound - jnp.where(allowed, answer.score, mrf.score(example.truth))


@devices.program(*[SHARDED] * 4, REPLICATED, REPLICATED, out=SHARDED)
def separate(
    group: Examples,
    chunk: Array,
    costs: AnyCosts,
    parts: Array,
    oracle: Any,
    scale: Array,
    *,
    build: Build,
    shape: tuple,
) -> tuple[Array, Array, Array]:
    """For a chunk of a group: each constraint's loss, its δ with the example's own rows first, and
    how much more the most violated one may be."""
    rows, width, _ = shape
    examples, shared = take(group, chunk), scale * parts[rows * width :]

    def one(own: Array, example: Examples) -> tuple[Array, Array, Array]:
        mrf = costs.augment(build(own, shared, example.structure), example.labels, example.costs)
        marginals, excess = most_violated(mrf, costs, example, oracle)
        _, loss, change = constraint(build, costs, own, example, shared, marginals)
        return loss, change.flat(), excess

    return jax.vmap(one)(scale * examples.own(parts[: rows * width].reshape(rows, width)), examples)


@devices.program(*[SHARDED] * 4, REPLICATED, out=SHARDED)
def prediction_losses(
    group: Examples,
    chunk: Array,
    costs: AnyCosts,
    parts: Array,
    oracle: Any,
    *,
    build: Build,
    shape: tuple,
) -> Array:
    """For a chunk of a group: the loss of each prediction."""
    rows, width, _ = shape
    examples, shared = take(group, chunk), parts[rows * width :]

    def one(own: Array, example: Examples) -> Array:
        mrf = build(own, shared, example.structure)
        return costs.between(mrf, example.labels, ask(oracle, mrf).labels, example.costs)

    return jax.vmap(one)(examples.own(parts[: rows * width].reshape(rows, width)), examples)


@devices.program(SHARDED, *[REPLICATED] * 5, out=REPLICATED)
def epoch(
    networks: Networks,
    oracle: Any,
    floor: Any,
    weights: Any,
    carried: Any,
    seed: Array,
    *,
    update: Update,
    size: int,
) -> tuple[Any, Any, Any, tuple[Array, Any]]:
    """`MarginProblem.epoch`, with the oracle inside the compiled loop."""
    counts = [-(-len(group.rows) // size) for group in networks.groups]

    def visit(carry: tuple, batch: tuple[Examples, Array]) -> tuple[tuple, None]:
        weights, carried, sums = carry
        plane = _batch_plane(networks, oracle, weights, *batch)
        weights, carried = update(weights, carried, optax.tree.scale(sum(counts), plane[1]))
        weights = project(weights, floor)
        return (weights, carried, optax.tree.add(sums, (weights, plane))), None

    carry = weights, carried, optax.tree.zeros_like((weights, (networks.prices[0][0], weights)))
    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), devices.index()), len(counts))
    for group, prices, count, key in zip(
        networks.groups, networks.prices, counts, keys, strict=True
    ):
        total = len(prices)
        rows = jax.random.permutation(key, count * -(-total // count)).reshape(count, -1)
        batches = take(group, rows % total), jnp.where(rows < total, prices[rows % total], 0)
        carry, _ = jax.lax.scan(visit, carry, batches)
    weights, carried, (summed, plane) = carry
    return weights, carried, optax.tree.scale(1 / sum(counts), summed), plane


def _batch_plane(
    networks: Networks, oracle: Any, weights: Any, batch: Examples, prices: Array
) -> tuple[Array, Any]:
    """Σ cᵢ Δ and Σ cᵢ Aᵀδ of the oracle's answers for a minibatch on every device."""
    block = networks.score_map.take(jnp.maximum(batch.rows, 0).ravel())
    rows, shared = block.scores(weights)
    own = jnp.where(batch.rows[..., None] >= 0, rows.reshape(*batch.rows.shape, -1), 0)

    def one(own: Array, example: Examples, price: Array) -> tuple[Array, Scores]:
        mrf = networks.mrf(own, shared, example)
        marginals, _ = most_violated(mrf, networks.costs, example, oracle)
        found = constraint(networks.build, networks.costs, own, example, shared, marginals)
        return optax.tree.scale(price, found[1:])

    losses, change = jax.vmap(one)(own, batch, prices)
    slope = block.transpose(Scores(change.rows.reshape(rows.shape), change.shared.sum(0)))
    return devices.total((losses.sum(), slope))


@devices.program(SHARDED, REPLICATED, out=SHARDED)
def scores(score_map: ScoreMap, weights: Any) -> Array:
    """θ = Aw, [parts]."""
    return score_map.scores(weights).flat()


@devices.program(SHARDED, SHARDED, out=REPLICATED)
def transpose(score_map: ScoreMap, change: Array) -> Any:
    """Aᵀδ for δ [parts], summed over devices."""
    return devices.total(score_map.transpose(score_map.unflatten(change)))


@devices.program(SHARDED, REPLICATED, REPLICATED, out=REPLICATED)
def pruned(score_map: ScoreMap, weights: Any, dual_weights: Any) -> Any:
    """`MarginProblem.pruned`."""
    return score_map.pruned(weights, dual_weights)
