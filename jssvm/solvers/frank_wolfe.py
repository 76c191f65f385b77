"""Block-coordinate Frank-Wolfe with pairwise steps, cached answers and gap sampling.

Lacoste-Julien, Jaggi, Schmidt and Pletscher (2013); Osokin and others (2016).
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jssvm import devices
from jssvm.batching import Examples, put, take
from jssvm.models.base import Weights
from jssvm.objective import Objective, Report, squared_norm, tiny
from jssvm.solvers.base import Solver, State, setting
from jssvm.solvers.working_set import WorkingSet, empty_sets, mean_violation, stretched, survey

_VISITED = 4  # a round visits one example in this many


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrankWolfe(Solver):
    """Ascends the dual a few examples at a time, with an exact line search.

    A step calls the oracle once on every example and keeps the answers. Cheap rounds then move
    weight among the kept answers, most often for the examples with the largest gaps. The cost of a
    move does not depend on the number of features, so this suits wide sparse data and kernels.

    Attributes:
      batch_size: the examples that share one line search, on each device.
      set_size: the answers kept for each example; by default 12 to 96, more for few examples.
      rounds: the rounds in a step. Each visits a quarter of the examples.
    """

    batch_size: int | None = setting(None, 1)
    set_size: int | None = setting(None, 3)
    rounds: int = setting(12, 1)

    name = "frank_wolfe"
    default_max_iter = 2000

    def init(self, objective: Objective, weights: Weights, key: Array) -> State:
        return State(weights, key, None, empty_sets(objective, self.set_size))

    def step(self, objective: Objective, state: State, tol: Array) -> tuple[State, Report]:
        point, _ = stretched(objective, objective.at(state.weights), state.split)
        found = survey(objective, point, state.split)
        sets = tuple(f.kept for f in found)
        # The weights are rebuilt from α, so rounding errors never pile up.
        loss, slope = objective.plane(mean_violation, sets, [kept.alpha for kept in sets])
        dual = objective.dual(loss, objective.at(slope).norm)
        report = objective.report(point, [f.proven for f in found], [f.seen for f in found], dual)
        stiffness = _stiffness(objective)

        def one_round(carry: tuple, key: Array) -> tuple[tuple, None]:
            weights, total, alphas, gaps = carry
            alphas, gaps = list(alphas), list(gaps)
            for index, group in enumerate(objective.groups):
                rows = self._draw(jax.random.fold_in(key, index), group.share * gaps[index])
                # Rows go in and out of the scan: updating them in its carry costs O(n) a move.
                kept = dataclasses.replace(sets[index], alpha=alphas[index])
                batches = take((group, kept, stiffness[index]), rows)
                weights, moved = jax.lax.scan(
                    lambda w, b: _move(objective, w, *b), weights, batches
                )
                alphas[index], gaps[index] = put((alphas[index], gaps[index]), rows, moved)
            return (weights, optax.tree.add(total, weights), alphas, gaps), None

        key, subkey = jax.random.split(state.key)
        keys = jax.random.split(objective.own_key(subkey), self.rounds)
        zeros = optax.tree.zeros_like(slope)
        start = optax.tree.sub(zeros, slope), zeros, [s.alpha for s in sets], [f.gap for f in found]
        (_, total, alphas, _), _ = jax.lax.scan(one_round, start, keys)
        sets = tuple(kept.with_alpha(alpha) for kept, alpha in zip(sets, alphas, strict=True))
        # The mean of the iterates has a far better primal value than the last one.
        return State(optax.tree.scale(1 / self.rounds, total), key, None, sets), report

    def _draw(self, key: Array, gaps: Array) -> Array:
        """[batches, size] different examples in random order, drawn in proportion to their gaps."""
        size = min(self.batch_size or (16 if devices.on_cpu() else 128), len(gaps))
        batches = max(len(gaps) // (_VISITED * size), 1)
        odds = jnp.maximum(gaps, 0) + 0.05 * jnp.maximum(gaps, 0).mean() + tiny(gaps)
        draw, order = jax.random.uniform(key, (2, len(gaps)), gaps.dtype)
        _, rows = jax.lax.top_k(jnp.log(draw) * odds.max() / odds, batches * size)
        return rows[jnp.argsort(order[: len(rows)])].reshape(batches, size)


def _stiffness(objective: Objective) -> list[Array]:
    """About how fast each example's violations fall as its own μ moves: cᵢ (mean ‖x‖² + 1)."""
    lengths = objective.data.by_group(objective.data.features.lengths()[:, None])
    return [
        objective.C * g.share * (length.sum((1, 2)) / jnp.maximum((g.rows >= 0).sum(1), 1) + 1)
        for g, length in zip(objective.groups, lengths, strict=True)
    ]


def _move(
    objective: Objective, weights: Weights, batch: Examples, kept: WorkingSet, stiffness: Array
) -> tuple[Weights, tuple[Array, Array]]:
    """Each example proposes a change of its α, and one exact line search scales them all."""

    def violations(scores: Array, edge: Any) -> Array:
        return jax.vmap(lambda s, x, k: k.violations(objective.mrf(s, edge, x)))(
            scores, batch, kept
        )

    features, scores = objective.data.batch(weights.node, batch)
    known, transpose = jax.vjp(violations, scores, weights.edge)
    gains = known / jnp.maximum(stiffness, tiny(stiffness))[:, None]
    change = jax.vmap(lambda k, g: k.improved(k.alpha, g, steps=2))(kept, gains) - kept.alpha
    weighted = objective.C * batch.share[:, None] * change
    node, edge = transpose(-weighted)
    slope, edge = objective.total((jnp.sum(weighted * (known - known.max(1, keepdims=True))), edge))
    features, node = objective.joined((features, batch.by_row(node)))
    curvature, advance = features.push(node)
    step = jnp.clip(slope / jnp.maximum(curvature + squared_norm(edge), tiny(slope)), 0, 1)
    weights = Weights(advance(weights.node, step), optax.tree.add_scale(weights.edge, step, edge))
    return weights, (kept.alpha + step * change, known.max(1) - jnp.sum(kept.alpha * known, 1))
