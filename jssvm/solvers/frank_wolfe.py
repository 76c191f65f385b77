"""Block-coordinate Frank-Wolfe with pairwise steps and gap sampling.

Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013); Osokin and others (2016).
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm.features.base import Features
from jssvm.features.kernels import Gram, Streamed
from jssvm.models.base import Weights
from jssvm.problems.batching import Examples, put
from jssvm.problems.objective import Objective, Report, squared_norm
from jssvm.runtime import devices
from jssvm.runtime.arrays import take, tiny
from jssvm.runtime.pytree import pytree
from jssvm.solvers.base import Solver, State, setting
from jssvm.solvers.working_set import (
    WorkingSet,
    empty_sets,
    grow,
    mean_violation,
    stretched,
    violations,
)
from jssvm.structures import MRF

_VISITED = 4  # a round visits one example in this many
_KERNEL_MOVES = {Gram: 4, Streamed: 16}  # in one visit


@pytree
class _Walk:
    """The iterates w₁ to wₖ, kept so that a sparse move updates their mean sparsely too."""

    weights: Weights
    lag: Weights  # Σⱼ (j − 1)(wⱼ − wⱼ₋₁)
    moves: Array  # k

    def mean(self) -> Weights:
        return optax.tree.add_scale(self.weights, -1 / self.moves, self.lag)

    def with_nodes(self, weights: Array, lag: Array) -> "_Walk":
        return _Walk(self.weights._replace(node=weights), self.lag._replace(node=lag), self.moves)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrankWolfe(Solver):
    """Ascends the dual a few examples at a time, with an exact line search.

    A visit calls the oracle, and moves weight to its answer from the worst of the example's earlier
    ones. Examples with large gaps are visited most. The cost of a visit does not depend on the
    number of features, so this suits wide sparse data and large kernels.

    Attributes:
      batch_size: the examples that share one line search, on each device.
      set_size: the answers kept for each example; by default 12 to 96, more for few examples.
      rounds: the rounds in a step. Each visits a quarter of the examples.
    """

    batch_size: int | None = setting(None, 1)
    set_size: int | None = setting(None, 3)
    rounds: int = setting(8, 1)

    name = "frank_wolfe"
    default_max_iter = 3000

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        """The weights follow from the dual, so the starting ones are not used."""
        sets = empty_sets(objective, self.set_size)
        gaps = [jnp.ones_like(group.share) for group in objective.groups]
        return State(optax.tree.zeros_like(weights), key, None, (list(sets), gaps))

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        stiffness, visit = _stiffness(objective), functools.partial(_visit, objective)

        def one_round(carry: tuple, draws: list[tuple[Array, Array]]) -> tuple[tuple, None]:
            walk, sets, gaps = carry
            for index, group in enumerate(objective.groups):
                rows = self._draw(group.share * gaps[index], *draws[index])
                # Rows go in and out of the scan: updating them in its carry costs O(n) a move.
                batches = take((group, sets[index], stiffness[index]), rows)
                walk, moved = jax.lax.scan(visit, walk, batches)
                sets[index], gaps[index] = put((sets[index], gaps[index]), rows, moved)
            return (walk, sets, gaps), None

        key, subkey = jax.random.split(state.key)
        sizes = [len(group.share) for group in objective.groups]
        uniform = jax.random.uniform(objective.own_key(subkey), (self.rounds, 2, max(sizes)))
        draws = [(uniform[:, 0, :size], uniform[:, 1, :size]) for size in sizes]
        sets, gaps = state.split
        lag, moves = optax.tree.zeros_like((state.weights, objective.C))
        walk = _Walk(self._weights(objective, sets)[1], lag, moves)
        (walk, sets, _), _ = jax.lax.scan(one_round, (walk, sets, gaps), draws)

        sets = [kept.with_alpha(kept.alpha) for kept in sets]
        loss, weights = self._weights(objective, sets)
        dual = objective.dual(loss, objective.at(weights).norm)

        def measure(mrf: MRF, example: Examples, kept: WorkingSet) -> tuple[Array, Array, Array]:
            (_, proven, found), known = objective.separate(mrf, example), kept.violations(mrf)
            seen = jnp.maximum(found, known.max())
            return proven, seen, seen - jnp.sum(kept.alpha * known)

        # The mean of the iterates has a far better primal value than the last one.
        mean = objective.at(walk.mean())
        point, _ = stretched(objective, mean, tuple(sets))
        proven, seen, gaps = zip(*objective.each(measure, point, sets, chunked=True), strict=True)
        report = objective.report(point, proven, seen, dual)
        return State(weights, key, None, (sets, list(gaps))), report

    def _weights(self, objective: Objective, sets: list[WorkingSet]) -> tuple[Array, Weights]:
        """Σᵢ cᵢ Δᵢ and w(α), afresh: C may have changed, and rounding errors must not pile up."""
        loss, slope = objective.plane(mean_violation, sets, [kept.alpha for kept in sets])
        return loss, optax.tree.scale(-1, slope)

    def _draw(self, gaps: Array, luck: Array, order: Array) -> Array:
        """[batches, size] different examples in random order, drawn in proportion to their gaps."""
        size = min(self.batch_size or (16 if devices.on_cpu() else 128), len(gaps))
        batches = max(len(gaps) // (_VISITED * size), 1)
        odds = jnp.maximum(gaps, 0) + 0.05 * jnp.maximum(gaps, 0).mean() + tiny(gaps)
        _, rows = jax.lax.top_k(jnp.log(luck) * odds.max() / odds, batches * size)
        return rows[jnp.argsort(order[: len(rows)])].reshape(batches, size)


def _stiffness(objective: Objective) -> list[Array]:
    """About how fast each example's violations fall as its own μ moves: cᵢ (mean ‖x‖² + 1)."""
    lengths = objective.data.by_group(objective.data.features.lengths()[:, None])
    return [
        objective.C * g.share * (length.sum((1, 2)) / jnp.maximum((g.rows >= 0).sum(1), 1) + 1)
        for g, length in zip(objective.groups, lengths, strict=True)
    ]


def _visit(
    objective: Objective, walk: _Walk, given: tuple[Examples, WorkingSet, Array]
) -> tuple[_Walk, tuple[WorkingSet, Array]]:
    """Improves a minibatch's dual variables. Returns them, and the gaps found on arrival."""
    batch, kept, stiffness = given
    features, scores = objective.data.batch(walk.weights.node, batch)
    if not isinstance(features, Gram | Streamed):
        walk, kept, gaps = _move(objective, walk, features, scores, batch, kept, stiffness)
        return walk, (kept, gaps)

    # A kernel's scores cost far more than a move, so the batch's own Gram matrix updates them.
    gram = features.among_themselves()
    own, real = Gram(gram, jnp.arange(len(gram))), (batch.rows >= 0)[..., None]

    def again(carry: tuple, _: None) -> tuple:
        local, kept = carry
        current = scores + own.dot(local.weights.node).reshape(scores.shape) * real
        local, kept, gaps = _move(objective, local, own, current, batch, kept, stiffness)
        return (local, kept), gaps

    zeros = jnp.zeros_like(batch.by_row(scores))
    start = walk.with_nodes(zeros, zeros), kept
    (local, kept), gaps = jax.lax.scan(again, start, length=_KERNEL_MOVES[type(features)])
    weights = walk.weights.node.at[features.ids].add(local.weights.node)
    lag = walk.lag.node.at[features.ids].add(local.lag.node)
    return local.with_nodes(weights, lag), (kept, gaps[0])


def _move(
    objective: Objective,
    walk: _Walk,
    features: Features,
    scores: Array,
    batch: Examples,
    kept: WorkingSet,
    stiffness: Array,
) -> tuple[_Walk, WorkingSet, Array]:
    """Each example proposes a change of its α, and one exact line search scales them all."""

    def each(function: Callable, kept: WorkingSet, scores: Array, edge: Any) -> Any:
        def one(scores: Array, example: Examples, kept: WorkingSet) -> Any:
            return function(objective.mrf(scores, edge, example), example, kept)

        return jax.vmap(one)(scores, batch, kept)

    weights = walk.weights
    found = each(functools.partial(grow, objective, epsilon=0), kept, scores, weights.edge)
    kept = found.kept
    known, transpose = jax.vjp(functools.partial(each, violations, kept), scores, weights.edge)
    gains = known / jnp.maximum(stiffness, tiny(stiffness))[:, None]
    change = jax.vmap(lambda k, g: k.improved(k.alpha, g, steps=2))(kept, gains) - kept.alpha
    weighted = objective.C * batch.share[:, None] * change
    node, edge = transpose(-weighted)
    slope, edge = objective.total((jnp.sum(weighted * (known - known.max(1, keepdims=True))), edge))
    features, node = objective.joined((features, batch.by_row(node)))
    curvature, advance = features.push(node)
    step = jnp.clip(slope / jnp.maximum(curvature + squared_norm(edge), tiny(slope)), 0, 1)

    def moved(start: Weights, length: Array) -> Weights:
        return Weights(advance(start.node, length), optax.tree.add_scale(start.edge, length, edge))

    walk = _Walk(moved(weights, step), moved(walk.lag, walk.moves * step), walk.moves + 1)
    return walk, dataclasses.replace(kept, alpha=kept.alpha + step * change), found.gap
